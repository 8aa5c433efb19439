//! The commands that need only a checkout, so that a team can try Stanch before granting it anything.

mod coverage;
mod locate;
mod plan;
mod selection;

use std::process::ExitCode;

pub use coverage::Coverage;
pub use locate::Locate;
pub use plan::Plan;
use stanch_gitops::{Error, Reason};

use crate::output::{Output, REFUSED, print, print_json};

const USAGE: u8 = 2;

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
