//! Reaching the cluster from Lambda, where credentials age and connections die between invocations.

mod eks;
mod session;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use aws_config::{SdkConfig, timeout::TimeoutConfig};
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use stanch_api::Function;

use crate::{Clock, Cluster, ClusterError, cluster_error::root_cause};

/// The name of an EKS cluster in the function's own region.
const EKS_CLUSTER: &str = "STANCH_EKS_CLUSTER";
/// A function's kubeconfig is the Secrets Manager secret of this name, followed by its own.
const KUBECONFIG_SECRET_PREFIX: &str = "STANCH_KUBECONFIG_SECRET_PREFIX";

/// Leaves time within one cluster request's own limit for the request itself.
const AWS_TIMEOUT: Duration = Duration::from_secs(8);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the API server's address and the function's credentials come from.
enum Source {
    Eks { cluster: String },
    Secret { id: String },
}

/// The cluster that the environment names: through AWS, or else as for any other program. Makes
/// no call yet.
pub(crate) async fn cluster_for(function: Function, clock: &Clock) -> anyhow::Result<Cluster> {
    // CloudFormation sets a parameter that was left out to the empty string.
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let source = match (variable(EKS_CLUSTER), variable(KUBECONFIG_SECRET_PREFIX)) {
        (None, None) => return Ok(Cluster::from_environment().await?),
        (Some(cluster), None) => Source::Eks { cluster },
        (None, Some(prefix)) => Source::Secret {
            id: format!("{prefix}{function}"),
        },
        (Some(_), Some(_)) => bail!("set only one of {EKS_CLUSTER} and {KUBECONFIG_SECRET_PREFIX}"),
    };
    let timeouts = TimeoutConfig::builder().operation_timeout(AWS_TIMEOUT);
    let aws = aws_config::from_env().timeout_config(timeouts.build());
    Ok(session::cluster(source, aws.load().await, clock.clone()))
}

impl Source {
    fn describe(&self) -> String {
        match self {
            Self::Eks { cluster } => format!("the EKS cluster {cluster}"),
            Self::Secret { id } => format!("the address in the secret {id}"),
        }
    }

    /// An error is one whole line, as only the innermost cause reaches a [`ClusterError`].
    async fn config(&self, aws: &SdkConfig, now: Timestamp) -> anyhow::Result<kube::Config> {
        let kubeconfig = match self {
            Self::Eks { cluster } => eks::kubeconfig(aws, cluster, now).await?,
            Self::Secret { id } => stored_kubeconfig(aws, id).await?,
        };
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|error| unusable(&error))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        Ok(config)
    }
}

async fn stored_kubeconfig(aws: &SdkConfig, id: &str) -> anyhow::Result<Kubeconfig> {
    let client = aws_sdk_secretsmanager::Client::new(aws);
    let secret = client.get_secret_value().secret_id(id).send().await;
    let text = secret
        .map_err(|error| refused("secretsmanager:GetSecretValue", &error))?
        .secret_string
        .context("the secret is binary: store the kubeconfig as text")?;
    Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).map_err(|error| unusable(&error))
}

fn unusable(error: &kube::config::KubeconfigError) -> anyhow::Error {
    match ClusterError::no_config(error) {
        ClusterError::NoConfig(cause) => anyhow!(cause),
        other => other.into(),
    }
}

fn refused(
    action: &str,
    error: &(impl ProvideErrorMetadata + std::error::Error + 'static),
) -> anyhow::Error {
    let cause = error
        .message()
        .map_or_else(|| root_cause(error), str::to_owned);
    anyhow!("{action} failed: {cause}")
}
