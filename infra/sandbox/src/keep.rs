//! Leaves a sandbox running after the command that started it has returned.
//!
//! The stand-ins are tasks in the process that started them, so that process has to live on. The
//! program therefore runs as a copy of itself, while the original only relays what it prints.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

const IS_COPY: &str = "STANCH_SANDBOX_KEPT";
const HOW_TO_STOP: &str = "The sandbox is still running. Stop it with: kill ";

/// Call first in `main`. Returns only in the copy; the original exits when the copy ends, with its
/// status, or when the copy calls [`stay`], with 0.
pub fn run_in_background() -> Result<()> {
    if std::env::var_os(IS_COPY).is_some() {
        return Ok(());
    }
    // A file and not a pipe, so that the copy can still print once nobody reads.
    let (writer, reader) = {
        let file = tempfile::NamedTempFile::new()?;
        (file.reopen()?, file.reopen()?)
    };
    let mut copy = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(IS_COPY, "1")
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let (mut reader, mut line) = (BufReader::new(reader), String::new());
    loop {
        let ended = copy.try_wait()?;
        reader.read_line(&mut line)?;
        if line.ends_with('\n') {
            print!("{line}");
            if line.starts_with(HOW_TO_STOP) {
                std::process::exit(0);
            }
            line.clear();
        } else if let Some(status) = ended {
            print!("{line}");
            std::process::exit(status.code().unwrap_or(1));
        } else {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Prints how to stop the sandbox, and then keeps everything that the caller holds running.
pub async fn stay() {
    println!("{HOW_TO_STOP}{}", std::process::id());
    std::future::pending::<()>().await;
}
