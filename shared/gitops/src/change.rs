//! What to change, and where that is in an object.

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use stanch_kinds::Kind;
use stanch_quantity::Bytes;

use crate::{
    error::{Reason, Result},
    object::ObjectId,
    yaml::{Route, Step},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Target {
    pub kind: String,
    /// Empty matches any namespace.
    pub namespace: String,
    pub name: String,
}

/// A container is found by name among containers and init containers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    MemoryLimit {
        container: String,
    },
    MemoryRequest {
        container: String,
    },
    /// In the pod's own `resources`, which its containers share.
    PodMemoryLimit,
    PodMemoryRequest,
    Image {
        container: String,
    },
    KedaMaxReplicas,
    HpaMaxReplicas,
}

/// Values are a quantity, a whole image reference or a count. Quantities compare by size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub field: Field,
    pub previous: String,
    pub desired: String,
}

const KEDA_DEFAULT_MAX_REPLICAS: &str = "100";

impl Target {
    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::new(&self.kind, &self.namespace, &self.name)
    }
}

impl Change {
    /// What a file that sets the value is likely to hold.
    pub fn words(&self) -> [String; 2] {
        [self.field.word(), self.previous.clone()]
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MemoryLimit { container } => write!(f, "memory limit of container {container}"),
            Self::MemoryRequest { container } => {
                write!(f, "memory request of container {container}")
            }
            Self::PodMemoryLimit => f.write_str("pod's memory limit"),
            Self::PodMemoryRequest => f.write_str("pod's memory request"),
            Self::Image { container } => write!(f, "image of container {container}"),
            Self::KedaMaxReplicas => f.write_str("maxReplicaCount"),
            Self::HpaMaxReplicas => f.write_str("maxReplicas"),
        }
    }
}

/// The route to the pod's spec, or `None` for a kind whose template Stanch does not edit.
fn pod_spec(object: &Value) -> Option<Route> {
    let kind = Kind::named(object["kind"].as_str()?).filter(|kind| kind.is_editable())?;
    Some(Route::keys(&kind.template[1..].replace('/', ".")).key("spec"))
}

/// Each container's name and route, or `None` for a kind that has no pod template.
pub(crate) fn containers(object: &Value) -> Option<Vec<(&str, Route)>> {
    let pod = pod_spec(object)?;
    let mut found = Vec::new();
    for list in ["containers", "initContainers"].map(|key| pod.key(key)) {
        let items = list.get(object).and_then(Value::as_array);
        for name in items
            .into_iter()
            .flatten()
            .filter_map(|item| item["name"].as_str())
        {
            found.push((name, list.then(Step::Named(name.to_owned()))));
        }
    }
    Some(found)
}

impl Field {
    pub(crate) fn route(&self, object: &Value) -> Result<Route> {
        let kind = object["kind"].as_str().unwrap_or_default();
        let wrong_kind = || {
            Reason::Unsupported.because(format!(
                "Stanch cannot change the {self} in a {kind}; change it by hand"
            ))
        };
        let in_pod = |keys| {
            Ok(pod_spec(object)
                .ok_or_else(wrong_kind)?
                .join(&Route::keys(keys)))
        };
        let (container, keys) = match (self, kind) {
            (Self::PodMemoryLimit, _) => return in_pod("resources.limits.memory"),
            (Self::PodMemoryRequest, _) => return in_pod("resources.requests.memory"),
            (Self::MemoryLimit { container }, _) => (container, "resources.limits.memory"),
            (Self::MemoryRequest { container }, _) => (container, "resources.requests.memory"),
            (Self::Image { container }, _) => (container, "image"),
            (Self::KedaMaxReplicas, "ScaledObject") => {
                return Ok(Route::keys("spec.maxReplicaCount"));
            }
            (Self::HpaMaxReplicas, "HorizontalPodAutoscaler") => {
                return Ok(Route::keys("spec.maxReplicas"));
            }
            _ => return Err(wrong_kind()),
        };
        let all = containers(object).ok_or_else(wrong_kind)?;
        let Some((_, route)) = all.iter().find(|(name, _)| name == container) else {
            let names: Vec<_> = all.iter().map(|(name, _)| *name).collect();
            return Err(Reason::TargetNotFound.because(format!(
                "the {kind} in Git has no container {container}; it has {}",
                names.join(", ")
            )));
        };
        Ok(route.join(&Route::keys(keys)))
    }

    /// A part of the key that sets it, in most manifests and values.
    pub(crate) fn word(&self) -> String {
        match self {
            Self::MemoryLimit { .. }
            | Self::MemoryRequest { .. }
            | Self::PodMemoryLimit
            | Self::PodMemoryRequest => "memory",
            Self::Image { .. } => "image",
            Self::KedaMaxReplicas | Self::HpaMaxReplicas => "maxReplica",
        }
        .to_owned()
    }

    /// What the cluster takes the field to be when it is left out.
    pub(crate) fn default_value(&self) -> Option<&'static str> {
        (*self == Self::KedaMaxReplicas).then_some(KEDA_DEFAULT_MAX_REPLICAS)
    }

    pub(crate) fn is_memory(&self) -> bool {
        matches!(
            self,
            Self::MemoryLimit { .. }
                | Self::MemoryRequest { .. }
                | Self::PodMemoryLimit
                | Self::PodMemoryRequest
        )
    }

    pub(crate) fn is_count(&self) -> bool {
        matches!(self, Self::KedaMaxReplicas | Self::HpaMaxReplicas)
    }

    pub(crate) fn same(&self, a: &str, b: &str) -> bool {
        a == b || (self.is_memory() && a.parse::<Bytes>().is_ok_and(|size| b.parse() == Ok(size)))
    }

    /// The desired value is spliced into files, so it may hold nothing that YAML or a template reads.
    pub(crate) fn check(&self, desired: &str) -> Result<()> {
        let valid = match self {
            Self::MemoryLimit { .. }
            | Self::MemoryRequest { .. }
            | Self::PodMemoryLimit
            | Self::PodMemoryRequest => desired.parse::<Bytes>().is_ok(),
            Self::KedaMaxReplicas | Self::HpaMaxReplicas => desired
                .parse::<u32>()
                .is_ok_and(|count| count.to_string() == desired),
            Self::Image { .. } => {
                let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
                desired.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && desired.chars().all(allowed)
            }
        };
        if valid {
            return Ok(());
        }
        Err(Reason::InvalidChange.because(format!("{desired:?} is not a valid {self}")))
    }
}

/// The repository, tag and digest of an image reference. A missing one is empty.
pub(crate) fn image_parts(image: &str) -> [&str; 3] {
    let (named, digest) = image.split_once('@').unwrap_or((image, ""));
    let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (repository, tag) = tagged.unwrap_or((named, ""));
    [repository, tag, digest]
}
