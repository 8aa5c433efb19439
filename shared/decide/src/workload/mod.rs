//! One view of the kinds that run pods from a template, and of what scales them.

mod autoscaler;
mod pods;
mod revisions;

pub use autoscaler::Autoscaler;
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
pub use pods::*;
pub use revisions::{Revision, last_healthy};
use serde::Deserialize;
use serde_json::Value;
use stanch_api::ObjectRef;

/// A Deployment, StatefulSet, DaemonSet or CronJob, with its pods.
#[derive(Clone, Debug)]
pub struct Workload {
    pub reference: ObjectRef,
    pub template: PodTemplateSpec,
    /// A CronJob has none: its pods are found through its Jobs.
    pub selector: Option<LabelSelector>,
    pub replicas: Replicas,
    /// Whether a rollout must start an extra pod before it may stop an old one.
    pub needs_surge: bool,
    /// Whether a new template reaches pods only when something else starts or deletes them.
    pub rolls_out_lazily: bool,
    /// Those that are not being deleted.
    pub pods: Vec<Pod>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    pub desired: i32,
    pub existing: i32,
    pub updated: i32,
    pub available: i32,
    /// Whether the counts describe the current spec.
    pub is_current: bool,
}

impl Replicas {
    pub fn are_rolled_out(self) -> bool {
        self.is_current
            && self.updated >= self.desired.max(self.existing)
            && self.available >= self.desired
    }
}

fn count(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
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
    /// Gives `None` for any other kind. The caller fills in `pods`.
    pub fn from_object(object: &Value) -> Option<Self> {
        let reference = reference_to(object)?;
        let (spec, status) = (&object["spec"], &object["status"]);
        let counted = |field: &str| count(&status[field]).unwrap_or_default();
        let is_current = status["observedGeneration"] == object["metadata"]["generation"];
        let (template, replicas) = match (reference.api_version.as_str(), reference.kind.as_str()) {
            ("apps/v1", "Deployment" | "StatefulSet") => (
                &spec["template"],
                Replicas {
                    desired: count(&spec["replicas"]).unwrap_or(1),
                    existing: counted("replicas"),
                    updated: counted("updatedReplicas"),
                    available: counted("availableReplicas"),
                    is_current,
                },
            ),
            ("apps/v1", "DaemonSet") => (
                &spec["template"],
                Replicas {
                    desired: counted("desiredNumberScheduled"),
                    existing: counted("currentNumberScheduled"),
                    updated: counted("updatedNumberScheduled"),
                    available: counted("numberAvailable"),
                    is_current,
                },
            ),
            ("batch/v1", "CronJob") => {
                let job = &spec["jobTemplate"]["spec"];
                let desired = count(&job["parallelism"]).unwrap_or(1);
                (
                    &job["template"],
                    Replicas {
                        desired,
                        ..Replicas::default()
                    },
                )
            }
            _ => return None,
        };
        let max_unavailable = &spec["strategy"]["rollingUpdate"]["maxUnavailable"];
        let percent = max_unavailable
            .as_str()
            .and_then(|text| text.trim_end_matches('%').parse::<i64>().ok());
        let may_stop = percent.map_or(max_unavailable.as_i64(), |p| {
            Some(p * i64::from(replicas.desired) / 100)
        });
        Some(Self {
            template: PodTemplateSpec::deserialize(template).ok()?,
            selector: Option::deserialize(&spec["selector"]).ok()?,
            replicas,
            needs_surge: may_stop == Some(0),
            rolls_out_lazily: reference.kind == "CronJob"
                || spec["updateStrategy"]["type"] == "OnDelete"
                || spec["paused"] == true,
            pods: Vec::new(),
            reference,
        })
    }

    pub fn is_cron_job(&self) -> bool {
        self.reference.kind == "CronJob"
    }

    /// The template's container or init container of that name.
    pub fn container(&self, name: &str) -> Option<&Container> {
        container(self.template.spec.as_ref(), name)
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
