//! What commands print, and how they end.

use std::{
    io::{self, Write},
    process::ExitCode,
};

pub const REFUSED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

/// A reader that stops early, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<ExitCode> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(cause.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<ExitCode> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Prints an object that was read from a cluster, with that cluster's name as its first field.
pub async fn print_json_of(
    cluster: &stanch_runtime::Cluster,
    fields: &(impl serde::Serialize + Sync),
) -> anyhow::Result<ExitCode> {
    #[derive(serde::Serialize)]
    struct Named<T> {
        cluster: Option<String>,
        #[serde(flatten)]
        fields: T,
    }
    let cluster = cluster.name().await?;
    print_json(&Named { cluster, fields })
}
