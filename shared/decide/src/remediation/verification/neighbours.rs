//! The other containers of a pod that were being OOM-killed before the change. Each has an incident
//! of its own, whose fix waits for this one to end, so this one cannot wait for them to be well.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use stanch_api::{Action, VerificationStatus};

use crate::{
    remediation::{Target, checks},
    workload::{self, Limit, Workload},
};

/// A kill this long before the request is history, and excuses no new one.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// Keeps the last kill of each container, since the kubelet may forget it and the pod will go.
pub fn note_kills<'a>(kills: &mut BTreeMap<String, Time>, pods: impl IntoIterator<Item = &'a Pod>) {
    for status in pods.into_iter().flat_map(workload::container_statuses) {
        for (_, at) in workload::oom_kills(status) {
            let last = kills.entry(status.name.clone()).or_insert(Time(at));
            last.0 = last.0.max(at);
        }
    }
}

/// Adds the kills in pods that do not have the change, which it cannot have caused.
pub fn note_unchanged(seen: &mut VerificationStatus, action: &Action, target: &Target) {
    if let Some(workload) = &target.workload {
        let pods = workload.pods.iter();
        let unchanged = pods.filter(|pod| !checks::has_change(action, pod));
        note_kills(&mut seen.killed_before, unchanged);
    }
}

/// The containers whose kills say nothing about the change.
pub fn failing(
    seen: &VerificationStatus,
    action: &Action,
    target: &Target,
    requested_at: Timestamp,
) -> Vec<String> {
    let (Action::SetContainerMemoryLimit(change), Some(spec)) =
        (action, target.workload.as_ref().and_then(Workload::spec))
    else {
        return Vec::new();
    };
    // A container that is killed at the pod's limit shares its memory with the changed one.
    let is_apart = |name: &str| {
        !change.is_of_pod()
            && name != change.container
            && matches!(Limit::of(spec, name), Some(Limit::Container(_)))
    };
    (seen.killed_before.iter())
        .filter(|(name, at)| at.0 + RECENT >= requested_at && is_apart(name))
        .map(|(name, _)| name.clone())
        .collect()
}
