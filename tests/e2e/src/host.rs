//! The ways in which Stanch can be run against a sandbox, each under the chart's own identities.

use std::{path::Path, process::Command, sync::Once};

use anyhow::Result;
use k8s_openapi::api::core::v1::Container;
use stanch::embedded;
use stanch_api::Function;
use stanch_runtime::Clock;
use stanch_sandbox::{
    Cluster, LambdaHost, Process, lambda::OneSecret, process::product_command, scratch,
};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    chart::{Denials, Mode},
    template::Template,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    /// The library behind `stanch run`, on the scenario's own clock.
    #[value(skip)]
    InProcess,
    /// The `stanch run` binary.
    Embedded,
    /// The forwarder's and the functions' binaries, with SQS between them, as template.yaml has them.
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
    /// The root of /metrics.
    pub metrics_url: String,
    /// Only the `InProcess` host records them.
    pub denials: Denials,
    _kubeconfigs: Vec<OneSecret>,
}

async fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

impl Host {
    pub(crate) async fn start(self, sandbox: &Cluster, clock: &Clock) -> Result<Running> {
        match self {
            Self::InProcess => in_process(sandbox, clock).await,
            Self::Embedded => {
                let kubeconfig = Mode::Embedded.install_access(sandbox).await?;
                let (command, metrics_url) = pod_command(Mode::Embedded, &kubeconfig).await?;
                Ok(Running {
                    process: Some(Process::spawn(command)?),
                    metrics_url,
                    ..Running::default()
                })
            }
            Self::Lambda => on_lambda(sandbox).await,
        }
    }
}

/// What the chart's pod runs, and where its metrics then are.
async fn pod_command(mode: Mode, kubeconfig: &Path) -> Result<(Command, String)> {
    let container: Container = serde_json::from_value(mode.pod().await?["containers"][0].clone())?;
    let mut command = product_command(&container.name)?;
    let variables = container.env.into_iter().flatten();
    let address = format!("127.0.0.1:{}", scratch::free_port()?);
    command
        .args(container.args.unwrap_or_default())
        .envs(variables.filter_map(|variable| Some((variable.name, variable.value?))))
        .env("STANCH_METRICS_ADDRESS", &address)
        .env("KUBECONFIG", kubeconfig);
    Ok((command, format!("http://{address}")))
}

async fn in_process(sandbox: &Cluster, clock: &Clock) -> Result<Running> {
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
    let denials = Denials::default();
    let forwarder = Mode::Lambda.install_access(sandbox).await?;
    let forwarder = denials.client(&forwarder, sandbox.url()).await?;
    for function in Function::CONSUMERS.into_iter().chain([Function::Webhook]) {
        let group = format!("stanch:{function}");
        let kubeconfig = sandbox
            .user_kubeconfig(function.name(), Some(&group))
            .await?;
        let client = denials.client(&kubeconfig, sandbox.url()).await?;
        options.identities.insert(function, client);
    }
    let stanch = embedded::run(forwarder, clock.clone(), options);
    let mut tasks = JoinSet::new();
    tasks.spawn(async { eprintln!("Stanch stopped: {:?}", Box::pin(stanch).await) });
    Ok(Running {
        _tasks: tasks,
        webhook_url,
        metrics_url,
        denials,
        ..Running::default()
    })
}

async fn on_lambda(sandbox: &Cluster) -> Result<Running> {
    let kubeconfig = Mode::Lambda.install_access(sandbox).await?;
    let (mut binaries, mut secrets) = (Vec::new(), Vec::new());
    for function in Template::read()?.functions()? {
        let own = sandbox.user_kubeconfig(&function.binary.name, Some(&function.group));
        let own = std::fs::read_to_string(own.await?)?;
        let secret = OneSecret::start(function.kubeconfig_secret, own).await?;
        binaries.push(
            function
                .binary
                .env("AWS_ENDPOINT_URL_SECRETS_MANAGER", &secret.endpoint),
        );
        secrets.push(secret);
    }
    let lambda = LambdaHost::start(&binaries).await?;
    let (mut forwarder, metrics_url) = pod_command(Mode::Lambda, &kubeconfig).await?;
    forwarder.env("AWS_ENDPOINT_URL_SQS", &lambda.queues.sqs.endpoint);
    Ok(Running {
        process: Some(Process::spawn(forwarder)?),
        webhook_url: format!("{}/lambda-url/stanch-webhook", lambda.url),
        metrics_url,
        lambda: Some(lambda),
        _kubeconfigs: secrets,
        ..Running::default()
    })
}
