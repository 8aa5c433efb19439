//! Child processes that have a clean environment and a log file, and end with this process.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::{binary, eventually, lock, scratch, tool, workspace};

/// What keeps an AWS client away from real accounts and from the metadata service.
const NO_AWS: [(&str, &str); 8] = [
    ("AWS_ACCESS_KEY_ID", "sandbox"),
    ("AWS_SECRET_ACCESS_KEY", "sandbox"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    ("AWS_CONFIG_FILE", "/dev/null"),
    ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("SAM_CLI_TELEMETRY", "0"),
];

/// A folder that serves as the children's home, temporary folder and restricted `PATH`.
fn home() -> Result<PathBuf> {
    static HOME: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut home = lock(&HOME);
    if let Some(home) = &*home {
        return Ok(home.clone());
    }
    let dir = scratch::dir("home")?.keep();
    std::fs::create_dir(dir.join("bin"))?;
    for renderer in ["kustomize", "helm"] {
        std::os::unix::fs::symlink(tool(renderer)?, dir.join("bin").join(renderer))?;
    }
    Ok(home.insert(dir).clone())
}

/// A command that inherits only `PATH`, and is killed at the latest when this process ends.
pub fn command(program: impl AsRef<Path>) -> Result<Command> {
    let home = home()?;
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .envs(NO_AWS)
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("HOME", &home)
        .env("TMPDIR", &home)
        .stdin(Stdio::null())
        .process_group(scratch::process_group()?);
    Ok(command)
}

/// A [`command`] for a program in `.tools/bin`.
pub fn tool_command(name: &str) -> Result<Command> {
    let mut command = command(tool(name)?)?;
    // Most are Go programs, which start and idle for much less CPU when they collect less often.
    command.env("GOGC", "400").env("GOMAXPROCS", "2");
    command.env("__SAM_CLI_APP_DIR", workspace().join(".tools/sam"));
    Ok(command)
}

/// A [`command`] whose `PATH` holds kustomize and helm and nothing else, as in Lambda.
pub fn restricted_command(program: impl AsRef<Path>) -> Result<Command> {
    let mut command = command(program)?;
    command.env("PATH", home()?.join("bin"));
    Ok(command)
}

/// A [`restricted_command`] for one of the workspace's binaries.
pub fn product_command(name: &str) -> Result<Command> {
    restricted_command(binary(name)?)
}

fn name_of(command: &Command) -> String {
    let program = Path::new(command.get_program());
    program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Runs a command to its end, whatever its exit status.
pub async fn output(command: Command) -> Result<Output> {
    let name = name_of(&command);
    let output = tokio::process::Command::from(command)
        .kill_on_drop(true)
        .output()
        .await;
    output.with_context(|| format!("could not run {name}"))
}

/// Runs a command and returns what it printed. A failure carries its standard error.
pub async fn run(command: Command) -> Result<String> {
    let name = name_of(&command);
    let output = output(command).await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed: {}", errors.trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// A running child, killed when it is dropped. Its output goes to a log file.
pub struct Process {
    command: Command,
    child: Child,
    logs: TempDir,
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let name = name_of(&command);
        let logs = scratch::dir(&name)?;
        let log = File::create(logs.path().join("log"))?;
        command.stdout(log.try_clone()?).stderr(log);
        let child = command
            .spawn()
            .with_context(|| format!("could not start {name}"))?;
        Ok(Self {
            command,
            child,
            logs,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> PathBuf {
        self.logs.path().join("log")
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Ends it with SIGKILL, as a crash would.
    pub fn kill(&mut self) {
        // Both fail only if it has ended already.
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Kills it if it runs, and starts the same command again.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    /// Waits until `probe` succeeds. If the process ends first, fails with the end of its log.
    pub async fn ready<T, F>(&mut self, probe: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let name = name_of(&self.command);
        let what = format!("{name} is ready");
        let outcome = eventually(&what, || {
            let (ended, attempt) = (self.exit_status().is_some(), probe());
            async move {
                if ended {
                    Ok(None)
                } else {
                    attempt.await.map(Some)
                }
            }
        })
        .await;
        let cause = match outcome {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => format!("{name} ended as it started"),
            Err(error) => format!("{error:#}"),
        };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        bail!(
            "{cause}\n{}",
            lines[lines.len().saturating_sub(20)..].join("\n")
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
