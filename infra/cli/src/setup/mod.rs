//! `stanch install` and `uninstall`, from the same files as the Helm chart.

mod install;
pub(crate) mod manifests;
mod uninstall;

pub use install::Install;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::ResourceExt;
use stanch_runtime::{Cluster, ClusterError};
pub use uninstall::Uninstall;

/// The Helm release that installed Stanch, as Helm's own arguments name it.
async fn helm_release(cluster: &Cluster) -> Result<Option<String>, ClusterError> {
    let role: Option<ClusterRole> = cluster.get(None, "stanch-function").await?;
    Ok(role.and_then(|role| {
        let name = role.annotations().get("meta.helm.sh/release-name")?;
        let namespace = role.annotations().get("meta.helm.sh/release-namespace")?;
        Some(format!("{name} --namespace {namespace}"))
    }))
}
