//! The `stanch` command.

use std::process::ExitCode;

use clap::Parser;
use stanch::repo::{Coverage, Locate, Plan};

#[derive(Parser)]
#[command(name = "stanch", version, about)]
enum Command {
    Locate(Locate),
    Plan(Plan),
    Coverage(Coverage),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Locate(command) => command.run().await,
        Command::Plan(command) => command.run().await,
        Command::Coverage(command) => command.run().await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
