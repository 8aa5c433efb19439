//! The rule for a rollout that fails and changed nothing but one image.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodSpec};
use kube::ResourceExt;
use stanch_api::{
    Action, DEFAULT_MAX_ROLLOUT_AGE, Duration, Managed, PolicyAction, RollbackImage, SignalClass,
};

use super::{Diagnosis, Fix, NoRemedy, Situation};
use crate::{
    remediation::Target,
    workload::{self, Revision},
};

/// Trouble that starts later than this after a finished rollout probably has another cause.
const BLAME_WINDOW: SignedDuration = SignedDuration::from_mins(30);

/// Without a readiness probe, a crashing container is ready for the moments in which it runs. This
/// covers the kubelet's longest back-off and such a moment.
const CRASH_CYCLE: SignedDuration = SignedDuration::from_mins(6);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRollback {
    #[error("the workload has no earlier revision to go back to")]
    NoEarlierRevision,
    #[error(
        "the rollout is not failing: the container does not crash or fail to pull in every new pod"
    )]
    NotFailing,
    #[error("the container fails in the earlier revision too")]
    EarlierFailsToo,
    #[error("the last healthy revision differs in more than this container's image, or not in it")]
    NotOnlyTheImage,
    #[error("the rollout is older than the policy's maxRolloutAge of {0}")]
    TooOld(Duration),
}

pub struct Rollback<'a> {
    pub action: RollbackImage,
    current: &'a Revision,
    healthy: &'a Revision,
    symptom: String,
}

fn failure(status: &ContainerStatus, now: Timestamp) -> Option<String> {
    if let Some(reason @ ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName")) =
        workload::waiting_reason(status)
    {
        return Some(format!("its image cannot be pulled ({reason})"));
    }
    let end = workload::last_exit(status)?;
    let ended_just_now = end
        .finished
        .is_some_and(|at| now.duration_since(at) < CRASH_CYCLE);
    // An OOM kill is the memory rule's to answer.
    let is_crashing = status.restart_count > 0
        && (!status.ready || ended_just_now)
        && !workload::was_oom_killed(status);
    is_crashing.then(|| format!("it keeps exiting with code {}", end.code))
}

/// The kubelet may have forgotten how the last run ended, but it still counts the restart.
fn has_just_restarted(status: &ContainerStatus, now: Timestamp) -> bool {
    let since = workload::running_since(status);
    status.restart_count > 0 && since.is_some_and(|since| now.duration_since(since) < CRASH_CYCLE)
}

/// The pod spec with another image in one container. Labels and annotations are not compared, as
/// charts put the version in them, except for checksums, which stand for a changed configuration.
fn with_image(
    revision: &Revision,
    container: &str,
    image: &str,
) -> (Option<PodSpec>, Vec<(String, String)>) {
    let mut spec = revision.template.spec.clone();
    let lists = spec.iter_mut().flat_map(|spec| {
        spec.containers
            .iter_mut()
            .chain(spec.init_containers.iter_mut().flatten())
    });
    for found in lists.filter(|other| other.name == container) {
        found.image = Some(image.to_owned());
    }
    let annotations = revision
        .template
        .metadata
        .iter()
        .filter_map(|meta| meta.annotations.clone())
        .flatten();
    (
        spec,
        annotations
            .filter(|(key, _)| key.contains("checksum"))
            .collect(),
    )
}

/// The one rollback that the cluster's own history supports. `policy` checks requests against it.
pub fn rollback_for<'a>(
    target: &'a Target,
    container: &str,
    max_age: Duration,
    now: Timestamp,
) -> Result<Rollback<'a>, NoRollback> {
    let workload = target
        .workload
        .as_ref()
        .ok_or(NoRollback::NoEarlierRevision)?;
    let (current, healthy) = workload
        .last_healthy()
        .ok_or(NoRollback::NoEarlierRevision)?;
    let failure_in = |pod: &Pod| {
        let status = workload::status_of(pod, container)?;
        Some(format!("pod {}: {}", pod.name_any(), failure(status, now)?))
    };
    let one_works = |revision: &Revision| {
        let mut pods = revision.pods(workload);
        pods.any(|pod| {
            let status = workload::status_of(pod, container);
            workload::is_ready(pod)
                && failure_in(pod).is_none()
                && !status.is_some_and(|status| has_just_restarted(status, now))
        })
    };
    let symptom_of = |revision: &Revision| {
        let symptom = revision.pods(workload).find_map(failure_in);
        symptom.filter(|_| !one_works(revision))
    };
    if symptom_of(healthy).is_some() {
        return Err(NoRollback::EarlierFailsToo);
    }
    let image = |revision: &Revision| {
        workload::container(revision.template.spec.as_ref(), container)?
            .image
            .clone()
    };
    let (previous, desired) = image(current)
        .zip(image(healthy))
        .ok_or(NoRollback::NotOnlyTheImage)?;
    if previous == desired
        || with_image(current, container, &desired) != with_image(healthy, container, &desired)
    {
        return Err(NoRollback::NotOnlyTheImage);
    }
    if now.duration_since(current.created) > max_age.0 {
        return Err(NoRollback::TooOld(max_age));
    }
    // Last, as it is the one refusal that the next crash may lift.
    let symptom = symptom_of(current).ok_or(NoRollback::NotFailing)?;
    Ok(Rollback {
        action: RollbackImage {
            container: container.to_owned(),
            previous,
            desired,
        },
        current,
        healthy,
        symptom,
    })
}

/// Without a ready pod to show for it, a revision counts as healthy only if its pods had no incident,
/// and this one began with the rollout.
fn was_healthy_until_the_rollout(situation: &Situation, rollback: &Rollback) -> bool {
    let (from, until) = (rollback.healthy.created, rollback.current.created);
    let troubled_before = situation.incidents.iter().any(|incident| {
        let status = incident.state();
        matches!(
            incident.spec.signal_class,
            Some(
                SignalClass::CrashLoop
                    | SignalClass::ImagePull
                    | SignalClass::Probe
                    | SignalClass::ContainerConfig
                    | SignalClass::Memory
                    | SignalClass::Rollout
            )
        ) && status
            .first_seen
            .as_ref()
            .is_some_and(|first| first.0 < until)
            && status.last_seen.as_ref().is_some_and(|last| last.0 >= from)
    });
    let began = situation
        .incident
        .state()
        .first_seen
        .as_ref()
        .map_or(situation.now, |time| time.0);
    !troubled_before && began.duration_since(until) <= BLAME_WINDOW
}

pub(super) fn diagnose(
    situation: &Situation,
    allowed: Option<&PolicyAction>,
) -> Result<Diagnosis, NoRemedy> {
    let (container, workload) = (
        &situation.incident.spec.container,
        &situation.target.workload,
    );
    let (container, workload) = container
        .as_ref()
        .zip(workload.as_ref())
        .ok_or(NoRemedy::DoesNotApply)?;
    let bounds = allowed.and_then(|allowed| allowed.rollback_image.as_ref());
    let max_age = bounds.map_or(DEFAULT_MAX_ROLLOUT_AGE, |bounds| bounds.max_rollout_age);
    let rollback =
        rollback_for(situation.target, container, max_age, situation.now).map_err(|refusal| {
            match refusal {
                NoRollback::NotFailing => NoRemedy::NotYet,
                _ => NoRemedy::DoesNotApply,
            }
        })?;
    let (new, old) = (rollback.current.number, rollback.healthy.number);
    let basis = if rollback.healthy.has_ready_pod(workload) {
        format!("revision {old} still has ready pods")
    } else if was_healthy_until_the_rollout(situation, &rollback) {
        format!("revision {old} ran until this rollout with no incident in its pods")
    } else {
        return Err(NoRemedy::DoesNotApply);
    };
    let RollbackImage {
        previous, desired, ..
    } = &rollback.action;
    Ok(Diagnosis {
        awaits_evidence: false,
        cause: format!(
            "The rollout of the image {previous} fails in the container {container}. Only that image changed since the last healthy revision, which ran {desired}."
        ),
        evidence: vec![
            rollback.symptom.clone(),
            format!("no pod of revision {new} stays up"),
            basis,
        ],
        fix: Ok(Fix {
            rationale: vec![format!(
                "{desired} is exactly the image of revision {old}, the last healthy one, and nothing else in the pod's spec has changed since."
            )],
            action: Action::RollbackImage(rollback.action),
            checks: Vec::new(),
        }),
    })
}
