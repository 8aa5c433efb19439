//! `stanch locate`.

use std::process::ExitCode;

use stanch_gitops::{Error, Field, Location, offline};

use super::{Output, explain, print, print_json, selection::Selection};

/// Find the line that really sets a container's memory limit, or an autoscaler's ceiling
#[derive(Debug, clap::Args)]
pub struct Locate {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Locate {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.locate().await {
            Ok(location) if self.output == Output::Json => print_json(&location),
            Ok(Location {
                file,
                line,
                value,
                also_feeds,
                ..
            }) => {
                let others = also_feeds
                    .iter()
                    .map(|other| format!("  also feeds {other}\n"));
                print(
                    &[format!("{file}:{line}: {value}\n")]
                        .into_iter()
                        .chain(others)
                        .collect::<String>(),
                )
            }
            Err(error) => explain(error),
        }
    }

    async fn locate(&self) -> Result<Location, Error> {
        let selection = &self.selection;
        let limit = |_| {
            selection
                .container()
                .map(|container| Field::MemoryLimit { container })
        };
        let field = selection.ceiling().or_else(limit)?;
        let (checkout, options) = selection.repository.open().await?;
        offline::locate(
            &checkout,
            &selection.root(),
            &selection.target(),
            &field,
            &options,
        )
        .await
    }
}
