//! Reading and applying objects of any kind, as JSON.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use crate::{eventually, items, lock, text};

/// Splits YAML into its documents, leaving out empty ones.
pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).context("invalid YAML")?;
    Ok(documents
        .into_iter()
        .filter(|document| !document.is_null())
        .collect())
}

/// The least of an object that names it. `namespace` is ignored for cluster-scoped kinds.
pub fn reference(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

/// An admin client that finds each kind's URL by discovery.
#[derive(Clone)]
pub struct Objects {
    pub client: kube::Client,
    discovered: Arc<Mutex<HashMap<String, Vec<APIResource>>>>,
}

impl Objects {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            discovered: Arc::default(),
        }
    }

    async fn resource(&self, object: &Value) -> Result<APIResource> {
        let (version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        let known = || {
            let is_it = |found: &&APIResource| found.kind == kind && !found.name.contains('/');
            lock(&self.discovered)
                .get(version)?
                .iter()
                .find(is_it)
                .cloned()
        };
        let unknown = || format!("the cluster has no kind {kind:?} in {version:?}");
        if known().is_none() {
            let list = if version.contains('/') {
                self.client.list_api_group_resources(version).await
            } else {
                self.client.list_core_api_resources(version).await
            };
            let resources = list.with_context(unknown)?.resources;
            lock(&self.discovered).insert(version.to_owned(), resources);
        }
        known().with_context(unknown)
    }

    async fn collection(&self, object: &Value) -> Result<Request> {
        let resource = self.resource(object).await?;
        let version = text(object, "/apiVersion");
        let root = if version.contains('/') { "apis" } else { "api" };
        let scope = match text(object, "/metadata/namespace") {
            namespace if resource.namespaced && !namespace.is_empty() => {
                format!("/namespaces/{namespace}")
            }
            _ => String::new(),
        };
        Ok(Request::new(format!(
            "/{root}/{version}{scope}/{}",
            resource.name
        )))
    }

    /// Gives a namespaced object without a namespace this one, and takes it from any other.
    pub async fn place(&self, object: &mut Value, namespace: &str) -> Result<()> {
        if !self.resource(object).await?.namespaced {
            object["metadata"]
                .as_object_mut()
                .and_then(|metadata| metadata.remove("namespace"));
        } else if text(object, "/metadata/namespace").is_empty() {
            object["metadata"]["namespace"] = namespace.into();
        }
        Ok(())
    }

    pub async fn get(&self, object: &Value) -> Result<Option<Value>> {
        let name = text(object, "/metadata/name");
        let request = self
            .collection(object)
            .await?
            .get(name, &GetParams::default())?;
        match self.client.request(request).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    pub async fn list(&self, kind: &Value) -> Result<Vec<Value>> {
        let request = self.collection(kind).await?.list(&ListParams::default())?;
        Ok(items(&self.client.request(request).await?, "/items").to_vec())
    }

    pub async fn delete(&self, object: &Value) -> Result<()> {
        let name = text(object, "/metadata/name");
        let request = self
            .collection(object)
            .await?
            .delete(name, &DeleteParams::background())?;
        match self.client.request_text(request).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    /// Merges `patch` into the object.
    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<()> {
        let (name, patch) = (text(object, "/metadata/name"), Patch::Merge(patch));
        let request =
            self.collection(object)
                .await?
                .patch(name, &PatchParams::default(), &patch)?;
        Ok(self.client.request_text(request).await.map(drop)?)
    }

    /// Merges `status` into the object's status subresource.
    pub async fn patch_status(&self, object: &Value, status: &Value) -> Result<()> {
        let (name, patch) = (
            text(object, "/metadata/name"),
            Patch::Merge(json!({"status": status})),
        );
        let collection = self.collection(object).await?;
        let request =
            collection.patch_subresource("status", name, &PatchParams::default(), &patch)?;
        Ok(self.client.request_text(request).await.map(drop)?)
    }

    /// Applies one placed object on the server, taking over conflicting fields.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<()> {
        let (kind, name) = (text(object, "/kind"), text(object, "/metadata/name"));
        let params = PatchParams::apply(manager).force();
        let request = self
            .collection(object)
            .await?
            .patch(name, &params, &Patch::Apply(object))?;
        let applied = self.client.request_text(request).await;
        applied
            .map(drop)
            .with_context(|| format!("could not apply {kind} {name}"))
    }

    /// What the server would say to [`Self::apply`], if it would refuse.
    pub async fn objection(
        &self,
        object: &Value,
        manager: &str,
    ) -> Result<Option<Box<kube::core::Status>>> {
        let name = text(object, "/metadata/name");
        let params = PatchParams::apply(manager).force().dry_run();
        let collection = self.collection(object).await?;
        let request = collection.patch(name, &params, &Patch::Apply(object))?;
        match self.client.request_text(request).await {
            Err(kube::Error::Api(status)) => Ok(Some(status)),
            other => Ok(other.map(|_| None)?),
        }
    }

    /// Applies namespaces and CRDs, waits until they can be used, and then applies the rest.
    /// Returns the objects as they were sent.
    pub async fn apply_all(
        &self,
        objects: Vec<Value>,
        namespace: &str,
        manager: &str,
    ) -> Result<Vec<Value>> {
        let comes_first = |object: &Value| {
            matches!(
                text(object, "/kind"),
                "Namespace" | "CustomResourceDefinition"
            )
        };
        let (mut first, mut rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(comes_first);
        for stage in [&mut first, &mut rest] {
            for object in stage.iter_mut() {
                self.place(object, namespace).await?;
                self.apply(object, manager).await?;
            }
            for object in stage.iter().filter(|object| comes_first(object)) {
                let what = format!("{} can be used", text(object, "/metadata/name"));
                eventually(&what, || self.usable(object)).await?;
            }
        }
        first.append(&mut rest);
        Ok(first)
    }

    pub(super) async fn usable(&self, object: &Value) -> Result<()> {
        if object["kind"] == "Namespace" {
            // A pod made before its ServiceAccount would leave a FailedCreate warning.
            let account = reference(
                "v1",
                "ServiceAccount",
                text(object, "/metadata/name"),
                "default",
            );
            ensure!(
                self.get(&account).await?.is_some(),
                "it has no default ServiceAccount"
            );
            return Ok(());
        }
        for version in items(object, "/spec/versions")
            .iter()
            .filter(|version| version["served"] == true)
        {
            let version = format!("{}/{}", text(object, "/spec/group"), text(version, "/name"));
            self.list(&reference(
                &version,
                text(object, "/spec/names/kind"),
                "",
                "",
            ))
            .await?;
        }
        Ok(())
    }
}
