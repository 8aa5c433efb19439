use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use stanch_sandbox::lambda::Queues;
use stanch_sandbox::{eventually, keep, scratch};

const AS_VICTIM: &str = "STANCH_SANDBOX_VICTIM";

#[tokio::test]
async fn a_killed_process_leaves_no_child_and_no_folder() -> Result<()> {
    if std::env::var_os(AS_VICTIM).is_some() {
        let (queues, dir) = (Queues::start().await?, scratch::dir("victim")?);
        println!("\nstarted {} {}", queues.sqs.endpoint, dir.path().display());
        std::io::stdin().read_to_end(&mut Vec::new())?;
        return Ok(());
    }
    let mut victim = Command::new(std::env::current_exe()?)
        .args([
            "a_killed_process_leaves_no_child_and_no_folder",
            "--nocapture",
        ])
        .env(AS_VICTIM, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(victim.stdout.take().context("no output")?).lines();
    let line = lines.find_map(|line| Some(line.ok()?.strip_prefix("started http://")?.to_owned()));
    let line = line.context("the victim did not start")?;
    let (address, dir) = line.split_once(' ').context("no folder")?;
    let root = Path::new(dir).parent().context("no parent")?;
    assert!(root.exists() && std::net::TcpStream::connect(address).is_ok());

    victim.kill()?;
    victim.wait()?;

    eventually("all is gone", || async {
        ensure!(
            std::net::TcpStream::connect(address).is_err(),
            "the child still listens"
        );
        ensure!(!root.exists(), "the folder is still there");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_kept_sandbox_outlives_its_command_until_it_is_stopped() -> Result<()> {
    if std::env::var_os(AS_VICTIM).is_some() {
        keep::run_in_background()?;
        let dir = scratch::dir("kept")?;
        println!("\nfolder: {}", dir.path().display());
        keep::stay().await;
    }
    let output = Command::new(std::env::current_exe()?)
        .args(["a_kept_sandbox_outlives_its_command", "--nocapture"])
        .env(AS_VICTIM, "1")
        .output()?;
    let printed = String::from_utf8(output.stdout)?;
    let after = |words| {
        printed
            .lines()
            .find_map(|line| line.split_once(words))
            .map(|it| it.1)
    };
    let dir = Path::new(after("folder: ").context("it named no folder")?);
    let was_there = dir.exists();

    let stop = after("Stop it with: ").context("it did not say how to stop")?;
    assert!(Command::new("sh").args(["-c", stop]).status()?.success());

    assert!(output.status.success() && was_there);
    eventually("the folder is gone", || async {
        ensure!(!dir.exists(), "it is still there");
        Ok(())
    })
    .await
}
