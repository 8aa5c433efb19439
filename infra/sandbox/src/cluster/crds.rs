//! The CRDs of the controllers that Stanch works with.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::objects::{Objects, documents};
use crate::process::{run, tool_command};
use crate::{eventually, sha256, text};

/// Flux's own CRDs, from its CLI.
async fn flux() -> Result<&'static Vec<Value>> {
    static CRDS: OnceCell<Vec<Value>> = OnceCell::const_new();
    CRDS.get_or_try_init(|| async {
        let mut command = tool_command("flux")?;
        command.args(["install", "--export"]);
        command.arg("--components=source-controller,kustomize-controller,helm-controller");
        let mut objects = documents(&run(command).await?)?;
        objects.retain(|object| object["kind"] == "CustomResourceDefinition");
        Ok(objects)
    })
    .await
}

/// A namespaced `v1alpha1` CRD that accepts any fields.
pub fn schemaless(group: &str, kind: &str, subresources: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// The CRDs that a cluster was last given. Parsing and applying them is the dearest part of
/// setting one up, so it is skipped while they stand as they were left.
#[derive(Default)]
pub struct Installed {
    digest: String,
    revisions: HashMap<String, Revision>,
}

/// UID, generation, and whether it is being deleted.
type Revision = (Option<String>, Option<i64>, bool);

fn revision(crd: &ObjectMeta) -> Revision {
    (
        crd.uid.clone(),
        crd.generation,
        crd.deletion_timestamp.is_some(),
    )
}

impl Installed {
    /// Leaves the cluster with Flux's CRDs and those in `yaml`, and no others.
    pub async fn restore(&mut self, objects: &Objects, yaml: &str) -> Result<()> {
        let api = Api::<CustomResourceDefinition>::all(objects.client.clone());
        let revisions = || async {
            let list = api.list_metadata(&ListParams::default()).await?.into_iter();
            let revisions = list.map(|crd| (crd.name_any(), revision(&crd.metadata)));
            anyhow::Ok(revisions.collect::<HashMap<_, _>>())
        };
        let (digest, mut kept) = (sha256(yaml), revisions().await?);
        if digest == self.digest && kept == self.revisions {
            return Ok(());
        }
        let mut wanted = [flux().await?.clone(), documents(yaml)?].concat();
        for (name, revision) in kept.clone() {
            let is_flux = name.ends_with(".fluxcd.io");
            if self.revisions.get(&name) != Some(&revision) || !(is_flux || digest == self.digest) {
                api.delete_opt(&name, &DeleteParams::default()).await?;
                kept.remove(&name);
            }
        }
        eventually("changed and added CRDs are gone", || async {
            ensure!(revisions().await? == kept, "some are still there");
            Ok(())
        })
        .await?;
        wanted.retain(|crd| {
            crd["kind"] == "CustomResourceDefinition"
                && !kept.contains_key(text(crd, "/metadata/name"))
        });
        objects.apply_all(wanted, "", "sandbox").await?;
        *self = Self {
            digest,
            revisions: revisions().await?,
        };
        Ok(())
    }
}
