//! Which pod and container show a fault, and what they refer to.

use k8s_openapi::api::core::v1::{ContainerStateWaiting, ContainerStatus, Pod, PodSpec};
use stanch_api::{IncidentSpec, SignalClass};

use crate::workload::{
    container_statuses, containers, is_awaiting_sandbox, is_ready, last_exit, pod_condition,
    pod_phase, unschedulable, waiting_reason, was_oom_killed,
};

pub fn waiting(status: &ContainerStatus) -> Option<&ContainerStateWaiting> {
    status.state.as_ref()?.waiting.as_ref()
}

pub fn is_pull_failure(reason: &str) -> bool {
    reason.contains("Image")
        || matches!(reason, "RegistryUnavailable" | "SignatureValidationFailed")
}

pub fn was_evicted(pod: &Pod) -> bool {
    let reason = pod.status.as_ref().and_then(|s| s.reason.as_deref());
    matches!(reason, Some("Evicted" | "Preempting"))
        || pod_condition(pod, "DisruptionTarget").is_some_and(|target| target.status == "True")
}

/// How badly off a container is. One that only waits its turn behind an init container is not.
fn trouble(status: &ContainerStatus) -> u8 {
    let failed = last_exit(status).is_some_and(|exit| exit.code != 0);
    match waiting_reason(status) {
        Some("PodInitializing" | "ContainerCreating") => 0,
        None => 2 * u8::from(!status.ready) + u8::from(failed),
        Some(_) => 4,
    }
}

pub fn most_troubled(pod: &Pod) -> Option<&str> {
    let worst = container_statuses(pod).min_by_key(|status| std::cmp::Reverse(trouble(status)));
    let first = || Some(pod.spec.as_ref()?.containers.first()?.name.as_str());
    worst.map(|status| status.name.as_str()).or_else(first)
}

/// Orders pods by how well they show this incident's fault, best first: one workload can have
/// several faults at once, each with its own incident.
pub fn rank(pod: &Pod, incident: &IncidentSpec) -> impl Ord + use<> {
    use SignalClass as C;
    let is_named = |s: &&ContainerStatus| incident.container.as_ref().is_none_or(|c| *c == s.name);
    let any = |test: &dyn Fn(&ContainerStatus) -> bool| {
        container_statuses(pod).filter(is_named).any(test)
    };
    let shows_it = match incident.signal_class {
        Some(C::Memory) if incident.container.is_none() && is_awaiting_sandbox(pod) => true,
        Some(C::Memory) => any(&was_oom_killed),
        Some(C::CrashLoop) => any(&|s| last_exit(s).is_some()),
        Some(C::ImagePull) => any(&|s| waiting_reason(s).is_some_and(is_pull_failure)),
        Some(C::ContainerConfig) => {
            any(&|s| waiting_reason(s).is_some_and(|r| r.ends_with("Error")))
        }
        Some(C::Probe) => pod_phase(pod) == "Running" && any(&|s| trouble(s) > 0),
        Some(C::Scheduling) => unschedulable(pod).is_some(),
        Some(C::Volume) => pod_phase(pod) == "Pending",
        Some(C::Eviction) => was_evicted(pod),
        Some(C::Job) => pod_phase(pod) == "Failed",
        _ => false,
    };
    std::cmp::Reverse((
        shows_it,
        !is_ready(pod) && pod_phase(pod) != "Succeeded",
        pod.metadata.deletion_timestamp.is_none(),
        container_statuses(pod).map(trouble).max().unwrap_or(0),
        pod.metadata.creation_timestamp.clone(),
    ))
}

/// The names of the ConfigMaps that a pod's environment and volumes refer to.
pub fn config_maps(spec: &PodSpec) -> Vec<&str> {
    let mut names = Vec::new();
    for container in containers(Some(spec)) {
        let values = container.env.iter().flatten();
        let keys = values.filter_map(|v| v.value_from.as_ref()?.config_map_key_ref.as_ref());
        names.extend(keys.map(|key| key.name.as_str()));
        let sources = container.env_from.iter().flatten();
        names.extend(sources.filter_map(|s| Some(s.config_map_ref.as_ref()?.name.as_str())));
    }
    let volumes = spec.volumes.iter().flatten();
    names.extend(volumes.filter_map(|volume| Some(volume.config_map.as_ref()?.name.as_str())));
    names.sort_unstable();
    names.dedup();
    names
}

/// The names of a pod's PersistentVolumeClaims, those made for ephemeral volumes included.
pub fn claims(pod: &Pod) -> Vec<String> {
    let volumes = pod.spec.iter().flat_map(|s| s.volumes.iter().flatten());
    let pod_name = pod.metadata.name.as_deref().unwrap_or_default();
    volumes
        .filter_map(|volume| match &volume.persistent_volume_claim {
            Some(claim) => Some(claim.claim_name.clone()),
            None => (volume.ephemeral.as_ref()).map(|_| format!("{pod_name}-{}", volume.name)),
        })
        .collect()
}
