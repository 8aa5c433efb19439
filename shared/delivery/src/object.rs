//! Kubernetes objects as JSON.

use std::{fmt, sync::Arc};

use aws_lc_rs::digest;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectId {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Whether the name is `part`, with or without words before and after it.
    pub fn has_in_name(&self, part: &str) -> bool {
        format!("-{}-", self.name).contains(&format!("-{part}-"))
    }

    /// A manifest may leave its namespace to whoever applies it.
    pub fn may_be(&self, other: &Self) -> bool {
        let open = self.namespace.is_empty() || other.namespace.is_empty();
        self.kind == other.kind
            && self.name == other.name
            && (open || self.namespace == other.namespace)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// The kinds that render or generate other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deliverer {
    Kustomization,
    HelmRelease,
    Application,
    ApplicationSet,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub id: ObjectId,
    pub body: Arc<Value>,
}

impl Object {
    pub fn new(body: Value) -> Self {
        let id = ObjectId::new(
            body.text("/kind"),
            body.text("/metadata/namespace"),
            body.text("/metadata/name"),
        );
        let body = Arc::new(body);
        Self { id, body }
    }

    pub fn group(&self) -> &str {
        let api_version = self.body.text("/apiVersion");
        api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn deliverer(&self) -> Option<Deliverer> {
        match (self.group(), self.id.kind.as_str()) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Deliverer::Kustomization),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Some(Deliverer::HelmRelease),
            ("argoproj.io", "Application") => Some(Deliverer::Application),
            ("argoproj.io", "ApplicationSet") => Some(Deliverer::ApplicationSet),
            _ => None,
        }
    }

    /// Of a kind that an operator adds, other than the deliverers.
    pub fn is_custom_resource(&self) -> bool {
        self.group().contains('.')
            && !self.group().ends_with(".k8s.io")
            && self.deliverer().is_none()
    }

    /// What a `{kind, name, namespace}` reference in this object points to.
    pub fn reference(&self, reference: &Value) -> ObjectId {
        ObjectId::new(
            reference.text("/kind"),
            reference.text_or("/namespace", &self.id.namespace),
            reference.text("/name"),
        )
    }

    /// The Flux source of a Kustomization, HelmRelease or HelmChart.
    pub fn flux_source(&self) -> Option<ObjectId> {
        [
            "/spec/sourceRef",
            "/spec/chartRef",
            "/spec/chart/spec/sourceRef",
        ]
        .iter()
        .find_map(|pointer| self.body.pointer(pointer))
        .map(|reference| self.reference(reference))
    }

    /// The ConfigMaps that a Flux object takes values or variables from.
    pub fn config_maps(&self) -> impl Iterator<Item = ObjectId> {
        ["/spec/valuesFrom", "/spec/postBuild/substituteFrom"]
            .iter()
            .flat_map(|pointer| self.body.items(pointer))
            .map(|reference| self.reference(reference))
            .filter(|id| id.kind == "ConfigMap")
    }

    /// The sources of an Argo CD Application.
    pub fn argo_sources(&self) -> &[Value] {
        match self.body.items("/spec/sources") {
            [] => self
                .body
                .pointer("/spec/source")
                .map_or(&[], std::slice::from_ref),
            sources => sources,
        }
    }

    pub fn controller(&self) -> Option<ObjectId> {
        let owners = self.body.items("/metadata/ownerReferences");
        let owner = owners.iter().find(|owner| owner.is_true("/controller"))?;
        Some(self.reference(owner))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.body["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.body["metadata"]["annotations"][key].as_str()
    }
}

const MAX_RELEASE_NAME: usize = 53;

/// The name of a HelmRelease's release, shortened as helm-controller does it.
pub fn release_name(release: &Object) -> String {
    let name = match (
        release.body.text("/spec/releaseName"),
        release.body.text("/spec/targetNamespace"),
    ) {
        ("", "") => release.id.name.clone(),
        ("", namespace) => format!("{namespace}-{}", release.id.name),
        (name, _) => name.to_owned(),
    };
    let Some(start) = name.get(..40).filter(|_| name.len() > MAX_RELEASE_NAME) else {
        return name;
    };
    format!(
        "{start}-{}",
        hex::encode(&digest::digest(&digest::SHA256, name.as_bytes()).as_ref()[..6])
    )
}

/// Reads by JSON pointer, where absent means empty, as it does in Kubernetes.
pub trait Fields {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    fn is_true(&self, pointer: &str) -> bool;

    fn text_or<'a>(&'a self, pointer: &str, default: &'a str) -> &'a str {
        match self.text(pointer) {
            "" => default,
            text => text,
        }
    }

    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.items(pointer).iter().filter_map(Value::as_str)
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or("")
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn is_true(&self, pointer: &str) -> bool {
        self.pointer(pointer) == Some(&Value::Bool(true))
    }
}

/// A string or number as text.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
