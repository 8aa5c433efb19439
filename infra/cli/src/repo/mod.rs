//! The commands that need only a checkout, so that a team can try Stanch before granting it anything.

mod coverage;
mod locate;
mod plan;
mod selection;

use std::{
    io::{self, Write},
    process::ExitCode,
};

pub use coverage::Coverage;
pub use locate::Locate;
pub use plan::Plan;
use stanch_gitops::{Error, Reason};

const USAGE: u8 = 2;
const REFUSED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

/// Says why a command gave no answer, and turns that into its exit status.
fn explain(error: Error) -> anyhow::Result<ExitCode> {
    let Error::Refused(refusal) = error else {
        return Err(error.into());
    };
    if refusal.reason == Reason::InvalidChange {
        eprintln!("error: {refusal}");
        return Ok(USAGE.into());
    }
    eprintln!("refused: {refusal}");
    if let Some(file) = &refusal.file {
        eprintln!("look at: {file}");
    }
    Ok(REFUSED.into())
}

/// A reader that stops early, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<ExitCode> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}
