//! The `stanch` command. Exit status: 0 done, 1 failure, 2 usage, 3 a reasoned refusal.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use stanch::{Connection, control, doctor, incidents, output, redact, replay, repo, run, setup};

#[derive(Parser)]
#[command(name = "stanch", version, about)]
enum Command {
    Install(setup::Install),
    Uninstall(setup::Uninstall),
    Doctor(doctor::Doctor),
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
    Redact(redact::Redact),

    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "stanch", &mut script);
    output::print(&String::from_utf8(script)?)
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Install(command) => command.run().await,
        Command::Uninstall(command) => command.run().await,
        Command::Doctor(command) => command.run().await,
        Command::Run(command) => command.run().await,

        Command::Incidents(command) => Box::pin(command.run()).await,

        Command::Pause(connection) => control::set_paused(&connection, true).await,
        Command::Resume(connection) => control::set_paused(&connection, false).await,
        Command::Cancel(command) => command.run().await,

        Command::Locate(command) => command.run().await,
        Command::Plan(command) => command.run().await,
        Command::Coverage(command) => command.run().await,
        Command::Replay(command) => command.run(),
        Command::Redact(command) => command.run(),

        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| stanch_runtime::logging::give_up(&error))
}
