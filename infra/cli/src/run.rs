//! `stanch run`.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Context as _;
use kube::api::ListParams;
use stanch_api::Incident;
use stanch_runtime::{Clock, Cluster, logging};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{Connection, embedded};

/// Run all of Stanch in this process, with no AWS
#[derive(clap::Args)]
pub struct Run {
    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:9090
    #[arg(long, env = "STANCH_METRICS_ADDRESS", value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
    /// Serve the webhook's /git and /alertmanager here, such as 0.0.0.0:8080
    #[arg(long, env = "STANCH_WEBHOOK_ADDRESS", value_name = "ADDRESS")]
    webhook_address: Option<SocketAddr>,
    #[command(flatten)]
    connection: Connection,
}

async fn listen(address: Option<SocketAddr>, flag: &str) -> anyhow::Result<Option<TcpListener>> {
    let Some(address) = address else {
        return Ok(None);
    };
    let listener = TcpListener::bind(address).await;
    listener
        .map(Some)
        .with_context(|| format!("cannot listen on {address}; choose another {flag}"))
}

/// With older CRDs `detect` could look up no incident, and nobody would be paged.
async fn require_current_crds(cluster: &Cluster) -> anyhow::Result<()> {
    let by_newest_field = ListParams::default().fields("spec.subject.namespace=-");
    match cluster.list_with::<Incident>(None, by_newest_field).await {
        Err(error) if error.to_string().contains("field label not supported") => {
            anyhow::bail!(
                "Stanch's CRDs are older than this program: upgrade them with `stanch install` or the Helm chart"
            )
        }
        // The forwarder names any other cause.
        _ => Ok(()),
    }
}

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.connect().await?;
        require_current_crds(&cluster).await?;
        let mut options = embedded::Options::default();
        options.forwarder.listener = listen(self.metrics_address, "--metrics-address").await?;
        options.webhook = listen(self.webhook_address, "--webhook-address").await?;
        logging::init();
        // Stopping at any line is safe, so there is nothing to drain.
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = embedded::run(cluster, Clock::default(), options) => outcome?,
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(ExitCode::SUCCESS)
    }
}
