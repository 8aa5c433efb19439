//! The `stanch` command. Exit status: 0 done, 1 failure, 2 usage, 3 a reasoned refusal.

use std::process::ExitCode;

use clap::Parser;
use stanch::{Connection, control, incidents, replay, repo, run};

#[derive(Parser)]
#[command(name = "stanch", version, about)]
enum Command {
    Run(run::Run),

    #[command(flatten)]
    Incidents(incidents::Command),

    /// Stop every write to a Git host
    Pause(Connection),
    /// Allow writes again after a pause
    Resume(Connection),
    Cancel(control::Cancel),

    Locate(repo::Locate),
    Plan(repo::Plan),
    Coverage(repo::Coverage),
    Replay(replay::Replay),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(command) => command.run().await,

        Command::Incidents(command) => Box::pin(command.run()).await,

        Command::Pause(connection) => control::set_paused(&connection, true).await,
        Command::Resume(connection) => control::set_paused(&connection, false).await,
        Command::Cancel(command) => command.run().await,

        Command::Locate(command) => command.run().await,
        Command::Plan(command) => command.run().await,
        Command::Coverage(command) => command.run().await,
        Command::Replay(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| stanch_runtime::logging::give_up(&error))
}
