//! Whether pods that are up have stayed up for long enough to be believed.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::{Unhealthy, has_ended, last_exit, pod_condition, running_since, waiting_reason};

/// The kubelet forgets a container's back-off once it has run for this long.
const BACK_OFF_RESET: SignedDuration = SignedDuration::from_mins(10);

/// When the pods will have been ready for `settle`, with none of them merely between two crashes.
pub fn steady_at(pods: &[&Pod], settle: SignedDuration) -> Result<Timestamp, Unhealthy> {
    Unhealthy::among(pods.iter().copied()).map_or(Ok(()), Err)?;
    let mut at = Timestamp::UNIX_EPOCH;
    for pod in pods.iter().filter(|pod| !has_ended(pod)) {
        let ready = pod_condition(pod, "Ready").and_then(|c| c.last_transition_time.as_ref());
        at = at.max(ready.map_or(at, |since| since.0 + settle));
        for container in super::container_statuses(pod) {
            // The pod's Ready condition can lag behind its containers.
            if waiting_reason(container).is_some() {
                return Err(Unhealthy::PodNotReady(pod.name_any()));
            }
            if let Some(since) = running_since(container) {
                at = at.max(since + settle.max(run_to_outlast(pod, container, since)));
            }
        }
    }
    Ok(at)
}

/// How long a restarted container must run before its last crash is unlikely to repeat.
fn run_to_outlast(pod: &Pod, container: &ContainerStatus, since: Timestamp) -> SignedDuration {
    let last_run = last_exit(container).and_then(|exit| {
        let run = exit.finished?.duration_since(exit.started?);
        Some((run, run.saturating_mul(2)))
    });
    // Without `lastState` only the average is known, which the waits between runs have lengthened.
    let average = || {
        let started = pod.status.as_ref()?.start_time.as_ref()?.0;
        let run = (since.duration_since(started)).checked_div(container.restart_count)?;
        Some((run, run))
    };
    match last_run.or_else(average) {
        Some((run, to_outlast)) if run < BACK_OFF_RESET => to_outlast.min(BACK_OFF_RESET),
        _ => SignedDuration::ZERO,
    }
}
