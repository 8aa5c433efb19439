//! `kubectl stanch`: kubectl finds a plugin by this name on PATH.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    let stanch = env::current_exe()
        .and_then(std::fs::canonicalize)
        .unwrap_or_default()
        .with_file_name("stanch");
    let error = Command::new(&stanch).args(env::args_os().skip(1)).exec();
    eprintln!(
        "error: cannot run {} ({error}): install stanch beside kubectl-stanch",
        stanch.display()
    );
    ExitCode::FAILURE
}
