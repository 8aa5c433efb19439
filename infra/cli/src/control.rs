//! `stanch pause`, `resume` and `cancel`.

use std::process::ExitCode;

use anyhow::Context as _;
use serde_json::json;
use stanch_api::{Function, Managed, RemediationPhase, RemediationRequest, names};
use stanch_requests::{open_requests, read_settings};

use crate::{Connection, output::REFUSED};

pub async fn set_paused(connection: &Connection, paused: bool) -> anyhow::Result<ExitCode> {
    let cluster = connection.connect().await?;
    let missing = "there are no RemediationSettings, so Stanch writes to no repository";
    let settings = read_settings(&cluster).await?.context(missing)?;
    cluster
        .patch(&settings, json!({ "spec": { "paused": paused } }))
        .await?
        .context(missing)?;
    if !paused {
        println!("Resumed: waiting requests carry on.");
        return Ok(ExitCode::SUCCESS);
    }
    println!(
        "Paused: Stanch writes nothing to a Git host until `stanch resume`. Diagnosis goes on."
    );
    for request in open_requests(&cluster).await? {
        let status = request.state();
        if let Some(pull) = status
            .pull_request
            .as_ref()
            .filter(|_| status.phase == RemediationPhase::AutoMergeQueued)
        {
            println!(
                "The host may still merge {}: it has auto-merge on, or is in a merge queue or train. Only the host can stop that now.",
                pull.url
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Cancel a RemediationRequest and close its pull request
#[derive(clap::Args)]
pub struct Cancel {
    /// The request's name
    request: String,
    /// The request's namespace
    #[arg(short, long, default_value = names::SYSTEM_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    connection: Connection,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self {
            request: name,
            namespace,
            connection,
        } = self;
        let cluster = connection.connect().await?;
        let missing = || {
            format!(
                "there is no RemediationRequest {name} in {namespace}; `kubectl get rr -A` lists them"
            )
        };
        let request: RemediationRequest = cluster
            .get(Some(&namespace), &name)
            .await?
            .with_context(missing)?;
        let status = request.state();
        match status.owner() {
            None => eprintln!("refused: {name} has already ended as {}", status.phase),
            Some(Function::Verify) => {
                eprintln!("refused: {name} is already merged; revert the commit to undo it")
            }
            Some(_) => {
                let annotate =
                    json!({ "metadata": { "annotations": { names::CANCEL_ANNOTATION: "true" } } });
                cluster
                    .patch(&request, annotate)
                    .await?
                    .with_context(missing)?;
                let closes = status
                    .pull_request
                    .as_ref()
                    .map(|pull| format!(" Stanch closes {}.", pull.url));
                println!("Cancelling {name}.{}", closes.unwrap_or_default());
                return Ok(ExitCode::SUCCESS);
            }
        }
        Ok(REFUSED.into())
    }
}
