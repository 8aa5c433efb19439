//! Choosing a cluster, with kubectl's flags.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig};
use stanch_runtime::{Cluster, ClusterError};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig file. Default: KUBECONFIG, ~/.kube/config, or the pod's service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context. Default: the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    /// A client, without a check that the cluster answers.
    pub async fn open(&self) -> Result<Cluster, ClusterError> {
        let file = match (&self.kubeconfig, &self.context) {
            (None, None) => return Cluster::from_environment().await,
            (None, Some(_)) => Kubeconfig::read(),
            (Some(path), _) => Kubeconfig::read_from(path),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = async { kube::Config::from_custom_kubeconfig(file?, &options).await }.await;
        Cluster::new(config.map_err(|error| ClusterError::no_config(&error))?)
    }

    /// A client for a cluster that answers and has Stanch's CRDs.
    pub async fn connect(&self) -> Result<Cluster, ClusterError> {
        let cluster = self.open().await?;
        cluster.check_installed().await?;
        Ok(cluster)
    }
}
