use std::{process::ExitCode, time::Duration};

use anyhow::Context as _;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Function, Incident, Managed, RemediationRequest, crds, names};
use stanch_decide::budget::LEDGER;
use stanch_runtime::{Cluster, ClusterError};

use super::{helm_release, manifests};
use crate::{Connection, output::REFUSED};

const TIME_TO_DELETE: Duration = Duration::from_mins(5);

/// Remove the roles, admission policies and finalizers, and list the pull requests left open
#[derive(clap::Args)]
pub struct Uninstall {
    /// Also delete the CRDs, and with them every incident, request, policy and setting
    #[arg(long)]
    purge: bool,
    /// Remove only what `helm uninstall` cannot. The chart's hook passes this
    #[arg(long, conflicts_with = "purge")]
    after_helm: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Uninstall {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        if !self.after_helm {
            if let Some(release) = helm_release(&cluster).await? {
                eprintln!(
                    "refused: Helm installed Stanch here; run `helm uninstall {release}` first"
                );
                return Ok(REFUSED.into());
            }
            // Without their roles, the functions cannot put a finalizer back.
            for object in [manifests::roles(), manifests::admission_policies()].concat() {
                manifests::delete(&cluster, &object).await?;
            }
        }
        list_open_pull_requests(&release(&cluster, names::CLOSE_FINALIZER).await?);
        release::<Incident>(&cluster, names::ALERT_FINALIZER).await?;
        if self.purge {
            let late =
                "the CRDs are still being deleted: `kubectl get stanch -A` shows what holds them";
            tokio::time::timeout(TIME_TO_DELETE, delete_crds(&cluster))
                .await
                .context(late)??;
        }
        for name in [names::WATCHES_CONFIG_MAP, LEDGER] {
            let metadata = json!({ "name": name, "namespace": names::SYSTEM_NAMESPACE });
            let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata });
            manifests::delete(&cluster, &map).await?;
        }
        if self.purge {
            println!(
                "Uninstalled. The namespace {} stays, as your Secrets are in it.",
                names::SYSTEM_NAMESPACE
            );
        } else {
            println!("Uninstalled. The CRDs and incidents stay until `stanch uninstall --purge`.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Takes Stanch's finalizer off every object of a kind, and gives them all.
async fn release<K: Managed>(cluster: &Cluster, ours: &str) -> Result<Vec<K>, ClusterError> {
    loop {
        let objects: Vec<K> = match cluster.list(None, "").await {
            Err(ClusterError::NotServed(_)) => Vec::new(),
            listed => listed?,
        };
        let mut has_raced = false;
        for object in &objects {
            let mut others = object.finalizers().to_vec();
            others.retain(|finalizer| finalizer != ours);
            if others.len() == object.finalizers().len() {
                continue;
            }
            let metadata =
                json!({ "finalizers": others, "resourceVersion": object.resource_version() });
            match cluster.patch(object, json!({ "metadata": metadata })).await {
                Err(ClusterError::Conflict(_)) => has_raced = true,
                patched => drop(patched?),
            }
        }
        if !has_raced {
            return Ok(objects);
        }
    }
}

fn list_open_pull_requests(requests: &[RemediationRequest]) {
    let mut is_first = true;
    for request in requests {
        let status = request.state();
        // The finalizer comes off once the pull request is merged or closed.
        let is_held = request
            .finalizers()
            .iter()
            .any(|f| f == names::CLOSE_FINALIZER);
        let is_unmerged = matches!(
            status.owner(),
            Some(Function::Policy | Function::PullRequest)
        );
        let place = match &status.pull_request {
            Some(pull) if is_unmerged => pull.url.clone(),
            None if is_held => format!("any from the branch {}", request.branch()),
            _ => continue,
        };
        if std::mem::take(&mut is_first) {
            println!("Nothing follows these pull requests now. Merge or close them yourself:");
        }
        println!("  {place} ({}, {})", request.spec.target_ref, status.phase);
    }
}

async fn delete_crds(cluster: &Cluster) -> Result<(), ClusterError> {
    let crds = crds::all();
    for crd in &crds {
        manifests::delete(cluster, crd).await?;
    }
    for crd in &crds {
        while manifests::live(cluster, crd).await?.is_some() {
            // A `stanch run` with an admin's credentials may have added one since.
            release::<RemediationRequest>(cluster, names::CLOSE_FINALIZER).await?;
            release::<Incident>(cluster, names::ALERT_FINALIZER).await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    Ok(())
}
