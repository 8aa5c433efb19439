//! `stanch plan`.

use std::process::ExitCode;

use stanch_gitops::{Difference, Error, Field, Proof, offline};
use stanch_quantity::{Bytes, QuantityError};

use super::{Output, explain, print, print_json, selection::Selection};

/// Print a proven diff that changes one value; pipe it to `git apply`
#[derive(Debug, clap::Args)]
pub struct Plan {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    desired: Desired,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Desired {
    /// The container's new memory limit, such as 512Mi
    #[arg(long, value_name = "QUANTITY", value_parser = parse_quantity)]
    memory: Option<String>,
    /// The container's new image
    #[arg(long, value_name = "REFERENCE")]
    image: Option<String>,
    /// The autoscaler's new ceiling
    #[arg(long, value_name = "COUNT")]
    max_replicas: Option<String>,
}

fn parse_quantity(text: &str) -> Result<String, QuantityError> {
    text.parse::<Bytes>().map(|_| text.to_owned())
}

impl Plan {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.prove().await {
            Ok(proof) if self.output == Output::Json => print_json(&proof),
            Ok(proof) => {
                summarise(&proof);
                print(&proof.diff)
            }
            Err(error) => explain(error),
        }
    }

    async fn prove(&self) -> Result<Proof, Error> {
        let Self {
            selection, desired, ..
        } = self;
        let (field, value) = match desired {
            Desired {
                memory: Some(memory),
                ..
            } => (
                Field::MemoryLimit {
                    container: selection.container()?,
                },
                memory.as_str(),
            ),
            Desired {
                image: Some(image), ..
            } => (
                Field::Image {
                    container: selection.container()?,
                },
                image.as_str(),
            ),
            Desired { max_replicas, .. } => (
                selection.ceiling()?,
                max_replicas.as_deref().unwrap_or_default(),
            ),
        };
        let (checkout, options) = selection.repository.open().await?;
        offline::plan(
            &checkout,
            &selection.root(),
            &selection.target(),
            &field,
            value,
            &options,
        )
        .await
    }
}

/// On standard error, so that standard output is the diff alone.
fn summarise(proof: &Proof) {
    for (label, differences) in [("proven", &proof.planned), ("follows", &proof.derived)] {
        for Difference {
            object,
            path,
            before,
            after,
        } in differences
        {
            let [before, after] = [before, after].map(|value| value.as_deref().unwrap_or("unset"));
            eprintln!("{label}: {object}: {path}: {before} → {after}");
        }
    }
    for location in proof.locations.iter().filter(|_| proof.override_added) {
        eprintln!(
            "override added: {}:{} stays as it is",
            location.file, location.line
        );
        for other in &location.also_feeds {
            eprintln!("  it also feeds {other}");
        }
    }
    for note in &proof.notes {
        eprintln!("note: {note}");
    }
}
