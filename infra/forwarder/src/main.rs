use std::{net::SocketAddr, process::ExitCode, sync::Arc};

use anyhow::Context as _;
use clap::Parser;
use stanch_forwarder::Options;
use stanch_runtime::{Clock, Cluster, logging, queue::SqsQueues};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

/// Watches the cluster and wakes Stanch's functions through their SQS queues.
///
/// The cluster is KUBECONFIG's, or the pod's own. A function's queue is at STANCH_QUEUE_URL_PREFIX,
/// followed by the function's name and .fifo.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:9090
    #[arg(long, env = "STANCH_METRICS_ADDRESS", value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::init();
    let outcome = run(arguments).await;
    outcome.map_or_else(|error| logging::give_up(&error), |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let cluster = Cluster::from_environment().await?;
    let queues = SqsQueues::from_environment().await?;
    cluster.check_installed().await?;
    queues.check().await?;
    let mut options = Options::default();
    if let Some(address) = arguments.metrics_address {
        let listener = TcpListener::bind(address).await;
        options.listener = Some(listener.with_context(|| {
            format!("cannot listen on {address}; choose another --metrics-address")
        })?);
    }
    // A container's first process ignores the signal unless it asks for it.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = stanch_forwarder::run(cluster, Arc::new(queues), Clock::default(), options) => outcome,
        _ = terminate.recv() => Ok(()),
    }
}
