//! The ConfigMaps and Secrets that a pod cannot start without.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Container, Volume};
use serde_json::{Value, json};

use crate::cluster::objects::{Objects, reference};
use crate::{items, text};

#[derive(Debug, Clone)]
pub struct Need {
    /// The container whose environment reads it, or the volume that mounts it.
    pub user: User,
    kind: &'static str,
    name: String,
    key: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum User {
    Container(String),
    Volume(String),
}

impl Need {
    fn new(user: &User, kind: &'static str, source: &Value, name_field: &str) -> Option<Self> {
        let name = source[name_field]
            .as_str()
            .filter(|_| source["optional"] != true)?
            .to_owned();
        Some(Self {
            user: user.clone(),
            kind,
            name,
            key: source["key"].as_str().map(str::to_owned),
        })
    }

    pub fn of_container(container: &Container) -> Vec<Self> {
        let (user, spec) = (User::Container(container.name.clone()), json!(container));
        let whole = items(&spec, "/envFrom").iter().flat_map(|from| {
            [
                ("ConfigMap", &from["configMapRef"]),
                ("Secret", &from["secretRef"]),
            ]
        });
        let keys = items(&spec, "/env")
            .iter()
            .map(|variable| &variable["valueFrom"])
            .flat_map(|from| {
                [
                    ("ConfigMap", &from["configMapKeyRef"]),
                    ("Secret", &from["secretKeyRef"]),
                ]
            });
        whole
            .chain(keys)
            .filter_map(|(kind, source)| Self::new(&user, kind, source, "name"))
            .collect()
    }

    pub fn of_volume(volume: &Volume) -> Option<Self> {
        let (user, spec) = (User::Volume(volume.name.clone()), json!(volume));
        Self::new(&user, "ConfigMap", &spec["configMap"], "name")
            .or_else(|| Self::new(&user, "Secret", &spec["secret"], "secretName"))
    }

    /// The kubelet's complaint, if the object or its key is missing.
    pub async fn fault(&self, objects: &Objects, namespace: &str) -> Result<Option<String>> {
        let Self { kind, name, .. } = self;
        let Some(object) = objects.get(&reference("v1", kind, namespace, name)).await? else {
            return Ok(Some(format!("{} {name:?} not found", kind.to_lowercase())));
        };
        let missing = self
            .key
            .as_ref()
            .filter(|key| object["data"].get(key).is_none());
        let namespace = text(&object, "/metadata/namespace");
        Ok(missing.map(|key| format!("couldn't find key {key} in {kind} {namespace}/{name}")))
    }
}
