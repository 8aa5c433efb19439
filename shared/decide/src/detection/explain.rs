//! Naming a symptom after its real cause, where the kubelet tells the two apart: it reports a probe's
//! kill as a plain exit, and a limit that is too small as trouble with a sandbox or a volume.

use stanch_api::{Origin, Shape, Source};
use stanch_quantity::Bytes;
use stanch_redact::Redacted;

use super::{
    Snapshot,
    observe::Sighting,
    pod::{CRASHING, HOOK_FAILED, failed_hook},
    seen::{Container, Seen, SeenEvent},
};
use crate::workload::{OomKill, scant_pod_limit};

pub const PROBE_FAILED: &str = "Unhealthy";
pub const LIMIT_TOO_LOW: &str = "MemoryLimitTooLow";
/// Below this, runc was seen to fail some or all of its tries at a sandbox.
const SURELY_SCANT: Bytes = Bytes(8 * Bytes::MI.0);
/// How long a stop is taken to have lasted, once the pod no longer shows when the run began.
const USUAL_STOP_SECONDS: i64 = 60;

/// Whether the kubelet may have ended this run itself, which only its Killing Events can tell.
pub fn may_be_kubelets_kill(shape: &Shape, pod: &Seen) -> bool {
    let container = shape
        .container
        .as_ref()
        .and_then(|name| pod.container(name));
    shape.reason.as_str() == CRASHING
        && shape.exit_code.is_some()
        && container.is_some_and(has_probe_or_hook)
}

/// Whether that could hold for any symptom of the pod.
pub fn may_be_stopped_by_kubelet(pod: &Seen) -> bool {
    let mut containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    containers.any(has_probe_or_hook)
}

fn has_probe_or_hook(container: &Container) -> bool {
    container.liveness_probe.is_some()
        || container.startup_probe.is_some()
        || container.lifecycle.post_start.is_some()
}

/// The same occurrence in the words of its cause, if it has another than it names.
pub fn explained(
    shape: &Shape,
    source: &Source,
    pod: &Seen,
    snapshot: &Snapshot,
) -> Option<Sighting> {
    let (reason, symptom) = match shape.origin {
        Origin::Status if may_be_kubelets_kill(shape, pod) => {
            kubelets_kill(shape.container.as_deref()?, source, pod, snapshot)?
        }
        Origin::Event => (LIMIT_TOO_LOW, limit_too_low(shape, pod)?),
        Origin::Status | Origin::Alert => return None,
    };
    let symptom = Redacted::new(symptom);
    Some(Sighting {
        shape: Shape {
            reason: reason.into(),
            symptom: symptom.clone(),
            exit_code: None,
            ..shape.clone()
        },
        message: symptom,
        secrets: Vec::new(),
        source: source.clone(),
        standing: false,
    })
}

fn kubelets_kill(
    name: &str,
    exit: &Source,
    pod: &Seen,
    snapshot: &Snapshot,
) -> Option<(&'static str, String)> {
    let started = pod
        .container_status(name)
        .and_then(|status| status.exit_at(exit.last)?.started)
        .map_or(exit.last - USUAL_STOP_SECONDS, jiff::Timestamp::as_second);
    // One Event counts every kill for its reason, so only its span can be compared with the run.
    let is_in_this_run = |kill: &&SeenEvent| {
        let (first, last) = kill.span();
        kill.container() == Some(name) && first <= exit.last && last >= started
    };
    let mut kills = snapshot.kills_of(pod).iter().filter(is_in_this_run);
    kills.find_map(|kill| {
        let by = |probe: &str| format!("{probe} probe failed, so container {name} was restarted");
        Some(match kill.message.as_str() {
            said if said.contains("failed liveness probe") => (PROBE_FAILED, by("Liveness")),
            said if said.contains("failed startup probe") => (PROBE_FAILED, by("Startup")),
            "FailedPostStartHook" => (HOOK_FAILED, failed_hook(name)),
            _ => return None,
        })
    })
}

/// Anyone can write the Event, so the pod's own limit must bear it out.
fn limit_too_low(event: &Shape, pod: &Seen) -> Option<String> {
    let spec = &pod.spec;
    let limit = scant_pod_limit(
        spec.resources.memory_limit(),
        spec.containers.iter().map(|c| c.resources.memory_limit()),
    )?;
    let is_the_cause = match event.reason.as_str() {
        "FailedCreatePodSandBox" | "FailedCreatePodContainer" => {
            // What the runtime says depends on the moment at which it is killed.
            let is_the_runtimes = ["OCI runtime", "container task", "containerd task", "shim"]
                .iter()
                .any(|part| event.symptom.contains(part));
            limit < Bytes::MI
                || OomKill::is_told_in(&event.symptom)
                || (limit < SURELY_SCANT && is_the_runtimes)
        }
        // The tmpfs that holds a token, a Secret or a downward API volume is no larger than the limit.
        "FailedMount" => limit < Bytes::MI && event.symptom.contains("no space left on device"),
        _ => false,
    };
    is_the_cause.then(|| "the memory limit is too low for the pod to start".to_owned())
}
