//! Reading pods and containers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod, PodCondition},
    apimachinery::pkg::api::resource::Quantity,
};
use stanch_quantity::Bytes;

const SIGKILL_EXIT: i32 = 137;

pub fn bytes_of(resources: Option<&BTreeMap<String, Quantity>>, name: &str) -> Option<Bytes> {
    resources?.get(name)?.0.parse().ok()
}

pub fn memory_limit(container: &Container) -> Option<Bytes> {
    bytes_of(container.resources.as_ref()?.limits.as_ref(), "memory")
}

pub fn memory_request(container: &Container) -> Option<Bytes> {
    bytes_of(container.resources.as_ref()?.requests.as_ref(), "memory")
}

pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod
        .status
        .iter()
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    lists.flatten().flatten()
}

/// When the container was last OOM-killed, if that is how it last ended. The label alone is not
/// enough: a runtime also puts it on a clean exit that follows a child's kill.
pub fn oom_killed_at(status: &ContainerStatus) -> Option<Timestamp> {
    let ends = [&status.state, &status.last_state].into_iter().flatten();
    ends.filter_map(|state| state.terminated.as_ref())
        .find(|end| end.reason.as_deref() == Some("OOMKilled") && end.exit_code == SIGKILL_EXIT)
        .map(|end| {
            end.finished_at
                .as_ref()
                .map_or(Timestamp::UNIX_EPOCH, |time| time.0)
        })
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

fn pod_condition<'a>(pod: &'a Pod, r#type: &str) -> Option<&'a PodCondition> {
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

/// Whether the container spells out a memory request equal to its limit, as a Guaranteed pod's does.
pub fn requests_its_limit(container: &Container) -> bool {
    memory_request(container).is_some_and(|request| memory_limit(container) == Some(request))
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
