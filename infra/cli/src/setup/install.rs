use std::{process::ExitCode, time::Duration};

use anyhow::Context as _;
use futures::future::try_join_all;
use serde_json::{Value, json};
use stanch_api::{crds, names::SYSTEM_NAMESPACE};
use stanch_runtime::{Cluster, ClusterError};

use super::{helm_release, manifests};
use crate::{Connection, output::REFUSED};

const TIME_TO_SERVE: Duration = Duration::from_mins(1);

/// Install or upgrade the CRDs, roles and admission policies, and add the defaults
#[derive(clap::Args)]
pub struct Install {
    /// Install or upgrade only the CRDs
    #[arg(long)]
    crds_only: bool,
    #[command(flatten)]
    connection: Connection,
}

async fn apply_all(cluster: &Cluster, objects: &[Value]) -> anyhow::Result<()> {
    let applied = objects.iter().map(async |object| {
        let what = || {
            format!(
                "cannot apply the {} {}",
                manifests::text(&object["kind"]),
                manifests::name(object)
            )
        };
        manifests::apply(cluster, object).await.with_context(what)
    });
    try_join_all(applied).await.map(drop)
}

/// Leaves alone any that exists, as it may have been edited.
async fn add_missing(cluster: &Cluster, objects: &[Value]) -> anyhow::Result<()> {
    for object in objects {
        if manifests::live(cluster, object).await?.is_none() {
            apply_all(cluster, std::slice::from_ref(object)).await?;
        }
    }
    Ok(())
}

async fn wait_until_served(cluster: &Cluster) -> anyhow::Result<()> {
    let served = async {
        loop {
            match cluster.check_installed().await {
                Err(ClusterError::NotServed(_)) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                other => return other,
            }
        }
    };
    let late = "the API server does not serve the CRDs: `kubectl describe crd incidents.stanch.dev` may say why";
    Ok(tokio::time::timeout(TIME_TO_SERVE, served)
        .await
        .context(late)??)
}

impl Install {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        if !self.crds_only
            && let Some(release) = helm_release(&cluster).await?
        {
            eprintln!(
                "refused: Helm installed Stanch here; upgrade it with `helm upgrade {release}`"
            );
            return Ok(REFUSED.into());
        }
        apply_all(&cluster, &crds::all()).await?;
        wait_until_served(&cluster).await?;
        if self.crds_only {
            println!("The CRDs are up to date.");
            return Ok(ExitCode::SUCCESS);
        }
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": SYSTEM_NAMESPACE } });
        add_missing(&cluster, &[namespace]).await?;
        // The policies narrow what the roles grant, so they come first.
        apply_all(&cluster, &manifests::admission_policies()).await?;
        apply_all(&cluster, &manifests::roles()).await?;
        add_missing(&cluster, &manifests::defaults()).await?;
        println!("Installed the CRDs, roles, admission policies and defaults.");
        println!(
            "Next, `stanch run` watches and diagnoses. It writes to Git only once a RemediationPolicy allows it."
        );
        Ok(ExitCode::SUCCESS)
    }
}
