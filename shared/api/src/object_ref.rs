//! References from Stanch's resources to other objects.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Labels, names, schema};

/// One Kubernetes object. With a UID, another object of the same name is never taken for it.
#[skip_serializing_none]
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// The object's API version, such as apps/v1.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?v[0-9]+((alpha|beta)[0-9]+)?$")
    )]
    pub api_version: String,
    /// The object's kind.
    #[schemars(length(min = 1, max = 63), pattern("^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// The object's namespace. Left out for a cluster-scoped object.
    #[serde(default)]
    #[schemars(with = "Option<schema::Name>")]
    pub namespace: Option<String>,
    /// The object's name.
    #[schemars(with = "schema::Subdomain")]
    pub name: String,
    /// The object's UID.
    #[serde(default)]
    #[schemars(with = "Option<schema::Uid>")]
    pub uid: Option<String>,
}

impl ObjectRef {
    /// Of a kind that Kubernetes does not define, and that Stanch may have no right to read.
    pub fn is_custom(&self) -> bool {
        let group = self
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        group.contains('.') && !group.ends_with(".k8s.io")
    }

    /// The reference as an Incident may hold it, if it can. Events and alerts name what they like;
    /// the kubelet, for one, gives a node's name as its UID.
    pub fn into_valid(mut self) -> Option<Self> {
        self.uid = self.uid.filter(|uid| {
            uid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && uid
                    .bytes()
                    .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f' | b'-'))
        });
        let (group, version) = self
            .api_version
            .rsplit_once('/')
            .unwrap_or(("core", &self.api_version));
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let is_version = version.strip_prefix('v').is_some_and(|rest| {
            let stage = rest.split_once("alpha").or(rest.split_once("beta"));
            stage.map_or(is_number(rest), |(major, minor)| {
                is_number(major) && is_number(minor)
            })
        });
        let valid = is_version
            && self.api_version.len() <= 253
            && names::is_dns_subdomain(group)
            && self.kind.len() <= 63
            && self.kind.starts_with(|c: char| c.is_ascii_uppercase())
            && self.kind.bytes().all(|b| b.is_ascii_alphanumeric())
            && self.namespace.as_deref().is_none_or(names::is_dns_label)
            && names::is_dns_subdomain(&self.name);
        valid.then_some(self)
    }

    /// Whether both have one kind, namespace and name, whatever their UIDs.
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind && self.namespace == other.namespace
    }

    /// The labels that the incidents and findings about this object carry.
    pub fn workload_labels(&self) -> Labels {
        Labels::from([
            (names::WORKLOAD_LABEL.into(), names::label_value(&self.name)),
            (names::WORKLOAD_KIND_LABEL.into(), self.kind.clone()),
        ])
    }

    /// Selects those labels. A namesake in another namespace has them too.
    pub fn workload_selector(&self) -> String {
        kube::core::Selector::from_iter(self.workload_labels()).to_string()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// An Incident in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IncidentRef {
    /// The Incident's name.
    #[schemars(with = "schema::Subdomain")]
    pub name: String,
    /// The Incident's UID.
    #[schemars(with = "schema::Uid")]
    pub uid: String,
}

/// One key of a Secret in the stanch-system namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(with = "schema::Subdomain")]
    pub name: String,
    /// The key that holds the value.
    #[serde(default = "default_key")]
    #[schemars(length(min = 1, max = 253), pattern("^[A-Za-z0-9_.-]+$"))]
    pub key: String,
}

fn default_key() -> String {
    "token".to_owned()
}
