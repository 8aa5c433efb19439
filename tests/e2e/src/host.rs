//! The ways in which Stanch can be run against a sandbox.

use std::sync::Once;

use anyhow::Result;
use stanch::embedded;
use stanch_api::Function;
use stanch_runtime::{Clock, Cluster};
use stanch_sandbox::{LambdaHost, Process, lambda, process::product_command};
use tokio::{net::TcpListener, task::JoinSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    /// The library behind `stanch run`, on the scenario's own clock.
    #[value(skip)]
    InProcess,
    /// The `stanch run` binary.
    Embedded,
    /// The forwarder's and the functions' binaries, with SQS between them.
    Lambda,
}

/// Stanch, for as long as this is held. Dropping it is a crash.
#[derive(Default)]
pub struct Running {
    _tasks: JoinSet<()>,
    /// `stanch run`, or the forwarder.
    pub process: Option<Process>,
    pub lambda: Option<LambdaHost>,
    /// The webhook's root. The `Embedded` host serves none.
    pub webhook_url: String,
    /// The root of /metrics, for the `InProcess` host.
    pub metrics_url: String,
}

async fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

impl Host {
    pub(crate) async fn start(
        self,
        sandbox: &stanch_sandbox::Cluster,
        cluster: &Cluster,
        clock: &Clock,
    ) -> Result<Running> {
        match self {
            Self::InProcess => in_process(cluster, clock).await,
            Self::Embedded => {
                let mut command = product_command("stanch")?;
                command.arg("run").env("KUBECONFIG", sandbox.kubeconfig());
                Ok(Running {
                    process: Some(Process::spawn(command)?),
                    ..Running::default()
                })
            }
            Self::Lambda => on_lambda(sandbox).await,
        }
    }
}

async fn in_process(cluster: &Cluster, clock: &Clock) -> Result<Running> {
    static LOGS: Once = Once::new();
    LOGS.call_once(|| {
        drop(
            tracing_subscriber::fmt()
                .with_env_filter("error,stanch=info")
                .with_test_writer()
                .try_init(),
        )
    });
    // The renderers are found on PATH, which `make test` sets.
    for renderer in ["kustomize", "helm"] {
        stanch_sandbox::tool(renderer)?;
    }
    let ((webhook, webhook_url), (metrics, metrics_url)) = (listen().await?, listen().await?);
    let mut options = embedded::Options {
        webhook: Some(webhook),
        ..embedded::Options::default()
    };
    options.forwarder.listener = Some(metrics);
    let stanch = embedded::run(cluster.clone(), clock.clone(), options);
    let mut tasks = JoinSet::new();
    tasks.spawn(async { eprintln!("Stanch stopped: {:?}", Box::pin(stanch).await) });
    Ok(Running {
        _tasks: tasks,
        webhook_url,
        metrics_url,
        ..Running::default()
    })
}

async fn on_lambda(sandbox: &stanch_sandbox::Cluster) -> Result<Running> {
    let mut functions = Vec::new();
    for function in Function::CONSUMERS.into_iter().chain([Function::Webhook]) {
        let mut binary = lambda::Function::named(&format!("stanch-{function}"))?
            .env("KUBECONFIG", sandbox.kubeconfig());
        binary.queue.take_if(|_| function == Function::Webhook);
        functions.push(binary);
    }
    let lambda = LambdaHost::start(&functions).await?;
    let mut forwarder = product_command("stanch-forwarder")?;
    forwarder
        .envs(lambda.env())
        .env("KUBECONFIG", sandbox.kubeconfig());
    Ok(Running {
        process: Some(Process::spawn(forwarder)?),
        webhook_url: format!("{}/lambda-url/stanch-webhook", lambda.url),
        lambda: Some(lambda),
        ..Running::default()
    })
}
