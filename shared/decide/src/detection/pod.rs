//! The symptoms in a pod's status. A container's OOM kill shows nowhere else.

use super::{
    observe::Report,
    seen::{ContainerStatus, Seen, Spell},
};
use crate::workload::{OomKill, SIGKILL};

pub const EVICTION: &str = "evicted";
pub const OOM_KILLED: &str = "OOMKilled";
pub const CRASHING: &str = "CrashLoopBackOff";
pub const CANNOT_PULL: &str = "ImagePullBackOff";
pub const HOOK_FAILED: &str = "PostStartHookError";
pub const UNCONFIRMED_KILL: &str = "an OOM kill is not confirmed";
const KUBELET: &str = "kubelet";

pub fn reports(pod: &Seen) -> Vec<Report<'_>> {
    let status = &pod.status;
    if status.reason == "Evicted" {
        let changes = status
            .conditions
            .iter()
            .map(|condition| condition.last_transition_time);
        return vec![Report {
            reason: "Evicted",
            reporter: KUBELET,
            message: status.message.clone(),
            occurrence: EVICTION.into(),
            at: changes.max().flatten().or(status.start_time),
            past: true,
            ..Report::default()
        }];
    }
    if pod.is_stopping() || (pod.is_finished() && !status.reason.is_empty()) {
        return Vec::new();
    }
    let unschedulable = pod
        .condition("PodScheduled", "False")
        .filter(|c| c.reason == "Unschedulable");
    let mut reports = Vec::from_iter(unschedulable.map(|condition| Report {
        reason: "FailedScheduling",
        uncounted: true,
        ..Report::of(condition, "default-scheduler")
    }));
    for container in pod.container_statuses() {
        let (now, before) = (
            &container.state.terminated,
            &container.last_state.terminated,
        );
        let down = !pod.is_finished();
        reports.extend(
            now.as_ref()
                .and_then(|end| death(pod, container, end, down)),
        );
        let down = down && is_backing_off(container);
        reports.extend(
            before
                .as_ref()
                .and_then(|end| death(pod, container, end, down)),
        );
        reports.extend(held_back(pod, container));
    }
    reports
}

pub fn is_backing_off(container: &ContainerStatus) -> bool {
    let waiting = container.state.waiting.as_ref();
    waiting.is_some_and(|wait| {
        matches!(
            wait.reason.as_str(),
            CRASHING | "RunContainerError" | HOOK_FAILED
        )
    })
}

pub fn failed_hook(container: &str) -> String {
    format!("the postStart hook of container {container} fails")
}

fn death<'a>(
    pod: &Seen,
    container: &'a ContainerStatus,
    end: &Spell,
    down: bool,
) -> Option<Report<'a>> {
    let (name, exit, code) = (&container.name, end.exit(), end.exit_code);
    let waiting = container.state.waiting.as_ref();
    // Its owner replaces it, and fails if that does not help. A container's own rules may restart it.
    let is_final = pod.spec.restart_policy == "Never"
        && pod.owner().is_some()
        && (pod.is_finished() || container.restart_count == 0);
    let (reason, exit_code, symptom) = if let Some(kill) = exit.oom_kill() {
        let how = match kill {
            OomKill::MainProcess | OomKill::Child { .. } => "and was killed",
            OomKill::Runtime => "before it could start",
        };
        let symptom = format!("container {name} ran out of memory {how}");
        (OOM_KILLED, None, symptom)
    } else if is_final
        || (code == 0 && !is_backing_off(container))
        // A sidecar is killed when its Job is done.
        || pod.status.phase == "Succeeded"
        || exit.is_unobserved()
    {
        return None;
    } else if waiting.is_some_and(|wait| wait.reason == HOOK_FAILED) {
        (HOOK_FAILED, None, failed_hook(name))
    } else if code == SIGKILL {
        let symptom = format!("container {name} was killed with exit code 137; {UNCONFIRMED_KILL}");
        (CRASHING, Some(code), symptom)
    } else {
        (
            CRASHING,
            Some(code),
            format!("container {name} exits with code {code}"),
        )
    };
    let last_words = end.message.trim();
    Some(Report {
        reason,
        reporter: KUBELET,
        container: Some(name),
        exit_code,
        message: if last_words.is_empty() {
            symptom.clone()
        } else {
            format!("{symptom}: {last_words}")
        },
        symptom: Some(symptom),
        // The restart count moves on at a different moment from the state, so it cannot be used.
        occurrence: format!(
            "{} {:?} {:?}",
            end.container_id, end.started_at, end.finished_at
        ),
        at: end.finished_at,
        past: !down,
        uncounted: false,
    })
}

/// Why a container cannot start.
fn held_back<'a>(pod: &'a Seen, container: &'a ContainerStatus) -> Option<Report<'a>> {
    let wait = container.state.waiting.as_ref()?;
    let name = &container.name;
    let (reason, symptom) = match wait.reason.as_str() {
        "ErrImagePull"
        | CANNOT_PULL
        | "InvalidImageName"
        | "ErrImageNeverPull"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => {
            let image = pod
                .container(name)
                .map_or(&container.image, |spec| &spec.image);
            (CANNOT_PULL, Some(format!("cannot pull image {image}")))
        }
        reason @ ("CreateContainerConfigError" | "CreateContainerError") => (reason, None),
        HOOK_FAILED if container.last_state.terminated.is_none() => {
            (HOOK_FAILED, Some(failed_hook(name)))
        }
        _ if is_backing_off(container) && container.last_state.terminated.is_none() => {
            (CRASHING, Some(format!("container {name} keeps failing")))
        }
        _ => return None,
    };
    Some(Report {
        reason,
        reporter: KUBELET,
        container: Some(name),
        message: if wait.message.is_empty() {
            symptom.clone().unwrap_or_default()
        } else {
            wait.message.clone()
        },
        symptom,
        occurrence: reason.to_owned(),
        at: pod.status.start_time,
        ..Report::default()
    })
}
