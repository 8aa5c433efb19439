//! Reading pods and containers.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};
use stanch_quantity::Bytes;

use super::{Exit, OomKill};

pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod
        .status
        .iter()
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    lists.flatten().flatten()
}

pub fn status_of<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerStatus> {
    container_statuses(pod).find(|status| status.name == container)
}

/// The ends of the container's last two runs, newest first. The kubelet forgets one whenever it has
/// removed the dead container, so a restarted container may show none.
pub fn exits(status: &ContainerStatus) -> impl Iterator<Item = Exit<'_>> {
    let runs = status.state.iter().chain(&status.last_state);
    runs.filter_map(|run| run.terminated.as_ref().map(Exit::from))
}

/// How the container last ended, whether or not it has been started again.
pub fn last_exit(status: &ContainerStatus) -> Option<Exit<'_>> {
    exits(status).next()
}

/// The OOM kills that the container's status shows, newest first.
pub fn oom_kills(status: &ContainerStatus) -> impl Iterator<Item = (OomKill, Timestamp)> {
    exits(status).filter_map(|exit| Some((exit.oom_kill()?, exit.finished.unwrap_or_default())))
}

pub fn was_oom_killed(status: &ContainerStatus) -> bool {
    oom_kills(status).next().is_some()
}

/// When the container began its present run.
pub fn running_since(status: &ContainerStatus) -> Option<Timestamp> {
    let running = status.state.as_ref()?.running.as_ref()?;
    Some(running.started_at.as_ref()?.0)
}

pub fn waiting_reason(status: &ContainerStatus) -> Option<&str> {
    status.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

pub fn pod_phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

pub fn pod_condition<'a>(pod: &'a Pod, r#type: &str) -> Option<&'a PodCondition> {
    pod.status
        .as_ref()?
        .conditions
        .as_ref()?
        .iter()
        .find(|condition| condition.type_ == r#type)
}

pub fn is_ready(pod: &Pod) -> bool {
    pod_condition(pod, "Ready").is_some_and(|condition| condition.status == "True")
}

/// The scheduler's explanation, for a pod that it cannot place.
pub fn unschedulable(pod: &Pod) -> Option<&str> {
    let condition =
        pod_condition(pod, "PodScheduled").filter(|condition| condition.status == "False")?;
    Some(condition.message.as_deref().unwrap_or("no node fits"))
}

/// Whether the pod is on a node, and none of its containers has ever been created.
pub fn is_awaiting_sandbox(pod: &Pod) -> bool {
    let is_uncreated = |status: &ContainerStatus| {
        let reason = waiting_reason(status);
        status.restart_count == 0 && matches!(reason, Some("ContainerCreating" | "PodInitializing"))
    };
    container_statuses(pod).next().is_some() && container_statuses(pod).all(is_uncreated)
}

/// A quantity as the API server spells it, which is never with a decimal point, in thousandths.
pub fn thousandths(quantity: &str) -> Option<u64> {
    match quantity.strip_suffix('m') {
        Some(milli) => milli.parse().ok(),
        None => quantity.parse::<Bytes>().ok()?.0.checked_mul(1000),
    }
}

/// Such a pod may linger, as after an eviction, and is no longer one of the replicas.
pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod_phase(pod), "Succeeded" | "Failed")
}
