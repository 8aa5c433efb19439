//! A workload's earlier pod templates.

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    core::v1::{Pod, PodTemplateSpec},
};
use kube::ResourceExt;
use serde::Deserialize;

use super::{Workload, is_ready};

const HASH_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub number: i64,
    pub created: Timestamp,
    /// Without the hash label that the controller adds.
    pub template: PodTemplateSpec,
    /// The ReplicaSet or ControllerRevision. Its name ends with the hash that its pods carry.
    pub name: String,
}

impl Revision {
    pub fn of_replica_set(set: &ReplicaSet) -> Option<Self> {
        let mut template = set.spec.as_ref()?.template.clone()?;
        template
            .metadata
            .as_mut()?
            .labels
            .as_mut()?
            .remove(HASH_LABELS[0]);
        Some(Self {
            number: set
                .annotations()
                .get("deployment.kubernetes.io/revision")?
                .parse()
                .ok()?,
            created: set.creation_timestamp()?.0,
            template,
            name: set.name_any(),
        })
    }

    pub fn of_controller_revision(revision: &ControllerRevision) -> Option<Self> {
        Some(Self {
            number: revision.revision,
            created: revision.creation_timestamp()?.0,
            template: PodTemplateSpec::deserialize(&revision.data.as_ref()?.0["spec"]["template"])
                .ok()?,
            name: revision.name_any(),
        })
    }

    pub fn pods<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Pod> {
        workload.pods.iter().filter(|pod| {
            let mut hashes = HASH_LABELS
                .iter()
                .filter_map(|label| pod.labels().get(*label));
            hashes.any(|hash| self.name.ends_with(hash))
        })
    }

    pub fn has_ready_pod(&self, workload: &Workload) -> bool {
        self.pods(workload).any(is_ready)
    }
}

/// The current revision and the last healthy one before it, from revisions in rising order.
///
/// That is the newest earlier revision that still has a ready pod. Where a rollout has left none,
/// as `Recreate` does, it is the one just before.
pub fn last_healthy<'a>(
    workload: &Workload,
    revisions: &'a [Revision],
) -> Option<(&'a Revision, &'a Revision)> {
    let (current, earlier) = revisions.split_last()?;
    let serving = earlier
        .iter()
        .rfind(|revision| revision.has_ready_pod(workload));
    Some((current, serving.or(earlier.last())?))
}
