//! One view of a workload and its pods, for every kind in [`stanch_kinds`], and of what scales it.

pub mod autoscaler;
mod exit;
mod health;
mod memory;
mod pods;
mod revisions;
mod steady;
#[cfg(test)]
mod tests;

pub use autoscaler::Autoscaler;
pub use exit::{Exit, OomKill, SIGKILL, SIGTERM};
pub use health::{Outage, Replicas, Unhealthy};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
pub use memory::*;
pub use pods::*;
pub use revisions::{Revision, revision_hash};
use serde::Deserialize;
use serde_json::Value;
use stanch_api::{Labels, ObjectRef};
pub use stanch_kinds::{History, KINDS, Kind, Runs};
pub use steady::steady_at;

/// What a Job's `backoffLimit` is unless it says otherwise.
pub const DEFAULT_RETRIES: u32 = 6;

#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: &'static Kind,
    pub reference: ObjectRef,
    pub template: PodTemplateSpec,
    /// A CronJob has none: its pods are found through its Jobs.
    pub selector: Option<LabelSelector>,
    pub replicas: Replicas,
    pub updates: Updates,
    /// How often a Job may fail before it gives up.
    pub retries: Option<u32>,
    pub last_success: Option<Timestamp>,
    pub is_suspended: bool,
    /// What the revision label of an up-to-date pod says, for the kinds that tell.
    current_revision: Option<String>,
    /// Those that are not being deleted. Empty until a reader fills them in.
    pub pods: Vec<Pod>,
    /// In rising order. Empty until a reader fills them in.
    pub revisions: Vec<Revision>,
}

/// How a new template reaches the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Updates {
    /// Pods are replaced. With `needs_surge`, an extra one must start before an old one may stop.
    Rolling { needs_surge: bool },
    /// Pods are replaced one by one, and only while all are ready.
    InOrder,
    /// Some or all pods stay until something else starts or deletes them.
    Lazily,
}

impl Updates {
    fn of(kind: &Kind, spec: &Value, desired: i32) -> Self {
        let strategy = &spec["updateStrategy"];
        if !kind.rolls_out()
            || spec["paused"] == true
            || strategy["type"] == "OnDelete"
            || strategy["rollingUpdate"]["partition"].as_i64() > Some(0)
        {
            return Self::Lazily;
        }
        if spec["podManagementPolicy"] == "OrderedReady" {
            return Self::InOrder;
        }
        let max_unavailable = &spec["strategy"]["rollingUpdate"]["maxUnavailable"];
        let percent = max_unavailable
            .as_str()
            .and_then(|text| text.trim_end_matches('%').parse::<i64>().ok());
        let may_stop = percent.map_or(max_unavailable.as_i64(), |percent| {
            Some(percent * i64::from(desired) / 100)
        });
        Self::Rolling {
            needs_surge: may_stop == Some(0),
        }
    }
}

/// The reference to an object that was read as JSON.
pub fn reference_to(object: &Value) -> Option<ObjectRef> {
    let text = |pointer| object.pointer(pointer)?.as_str().map(str::to_owned);
    Some(ObjectRef {
        api_version: text("/apiVersion")?,
        kind: text("/kind")?,
        namespace: text("/metadata/namespace"),
        name: text("/metadata/name")?,
        uid: text("/metadata/uid"),
    })
}

impl Workload {
    /// Gives `None` for a kind that is not in the table.
    pub fn from_object(object: &Value) -> Option<Self> {
        Self::of(reference_to(object)?, object)
    }

    /// For an object out of a list, which may not say what it is.
    pub fn of(reference: ObjectRef, object: &Value) -> Option<Self> {
        let kind = Kind::of(&reference.api_version, &reference.kind)?;
        let at = |pointer| object.pointer(pointer).unwrap_or(&Value::Null);
        let spec = &object["spec"];
        let replicas = Replicas::of(kind, object);
        Some(Self {
            kind,
            reference,
            template: Option::deserialize(at(kind.template))
                .ok()?
                .unwrap_or_default(),
            selector: Option::deserialize(&spec["selector"]).ok()?,
            replicas,
            updates: Updates::of(kind, spec, replicas.desired),
            retries: match kind.runs {
                Runs::Once { retries } => {
                    Some(u32::deserialize(at(retries)).unwrap_or(DEFAULT_RETRIES))
                }
                Runs::Always(_) | Runs::OnSchedule { .. } => None,
            },
            last_success: Timestamp::deserialize(&object["status"]["lastSuccessfulTime"]).ok(),
            is_suspended: spec["suspend"] == true,
            current_revision: match kind.history {
                History::ControllerRevisions { current, .. } => {
                    at(current).as_str().map(str::to_owned)
                }
                History::None | History::ReplicaSets { .. } => None,
            },
            pods: Vec::new(),
            revisions: Vec::new(),
        })
    }

    pub fn is_scheduled(&self) -> bool {
        matches!(self.kind.runs, Runs::OnSchedule { .. })
    }

    pub fn spec(&self) -> Option<&PodSpec> {
        self.template.spec.as_ref()
    }

    /// The template's container or init container of that name.
    pub fn container(&self, name: &str) -> Option<&Container> {
        container(self.spec(), name)
    }

    /// Whether a pod's labels show that it was made from an earlier template. A pod of a ReplicaSet
    /// or a Job does not show it: compare that owner's template instead.
    pub fn has_replaced(&self, pod_labels: &Labels) -> bool {
        let History::ControllerRevisions { label, .. } = self.kind.history else {
            return false;
        };
        let revisions = pod_labels.get(label).zip(self.current_revision.as_ref());
        revisions.is_some_and(|(own, current)| own != current)
    }
}

pub fn containers(spec: Option<&PodSpec>) -> impl Iterator<Item = &Container> {
    spec.into_iter().flat_map(|spec| {
        spec.containers
            .iter()
            .chain(spec.init_containers.iter().flatten())
    })
}

pub fn container<'a>(spec: Option<&'a PodSpec>, name: &str) -> Option<&'a Container> {
    containers(spec).find(|container| container.name == name)
}
