//! A workload's earlier pod templates.

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    core::v1::{Pod, PodTemplateSpec},
};
use kube::ResourceExt;
use serde::Deserialize;

use super::{History, KINDS, Kind, Workload, is_ready};

const CONTROLLER_REVISION_HASH: &str = "controller-revision-hash";

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub number: i64,
    pub created: Timestamp,
    /// Without the hash label that the controller adds.
    pub template: PodTemplateSpec,
    /// The ReplicaSet or ControllerRevision. Its name ends with the hash that its pods carry.
    pub name: String,
}

/// The hash of the template that a pod was made from.
pub fn revision_hash(pod: &Pod) -> Option<&String> {
    KINDS.iter().find_map(|kind| match kind.history {
        History::ReplicaSets { hash, .. } => pod.labels().get(hash),
        History::ControllerRevisions { .. } => pod.labels().get(CONTROLLER_REVISION_HASH),
        History::None => None,
    })
}

impl Revision {
    pub fn of_replica_set(owner: &Kind, set: &ReplicaSet) -> Option<Self> {
        let History::ReplicaSets { number, hash } = owner.history else {
            return None;
        };
        let mut template = set.spec.as_ref()?.template.clone()?;
        template.metadata.as_mut()?.labels.as_mut()?.remove(hash);
        Some(Self {
            number: set.annotations().get(number)?.parse().ok()?,
            created: set.creation_timestamp()?.0,
            template,
            name: set.name_any(),
        })
    }

    pub fn of_controller_revision(owner: &Kind, revision: &ControllerRevision) -> Option<Self> {
        let template = revision.data.as_ref()?.0.pointer(owner.template)?;
        Some(Self {
            number: revision.revision,
            created: revision.creation_timestamp()?.0,
            template: PodTemplateSpec::deserialize(template).ok()?,
            name: revision.name_any(),
        })
    }

    pub fn pods<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Pod> {
        let is_own = |pod: &&Pod| revision_hash(pod).is_some_and(|hash| self.name.ends_with(hash));
        workload.pods.iter().filter(is_own)
    }

    pub fn has_ready_pod(&self, workload: &Workload) -> bool {
        self.pods(workload).any(is_ready)
    }
}

impl Workload {
    pub fn set_revisions(&mut self, revisions: impl IntoIterator<Item = Revision>) {
        self.revisions = revisions.into_iter().collect();
        self.revisions.sort_by_key(|revision| revision.number);
    }

    /// The current revision and the last healthy one before it.
    ///
    /// That is the newest earlier revision that still has a ready pod. Where a rollout has left none,
    /// as `Recreate` does, it is the one just before.
    pub fn last_healthy(&self) -> Option<(&Revision, &Revision)> {
        let (current, earlier) = self.revisions.split_last()?;
        let serving = earlier
            .iter()
            .rfind(|revision| revision.has_ready_pod(self));
        Some((current, serving.or(earlier.last())?))
    }
}
