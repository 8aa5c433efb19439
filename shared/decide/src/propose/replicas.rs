//! The rule for an autoscaler that is held at its maximum.

use kube::ResourceExt;
use stanch_api::{Action, ActionType, AdjustMaxReplicas, PolicyAction, VerificationCheck};

use super::{Diagnosis, Escalation, Fix, Situation};
use crate::{
    remediation::bounds::Unit,
    workload::{self, Autoscaler},
};

pub(super) fn diagnose(
    situation: &Situation,
    action: ActionType,
    allowed: Option<&PolicyAction>,
) -> Option<Diagnosis> {
    let autoscaler = situation.target.autoscaler.as_ref()?;
    let (max, current) = (autoscaler.max_replicas(), autoscaler.current_replicas());
    let backlog = autoscaler.backlog().filter(|&backlog| backlog > 0);
    if !autoscaler.is_held_at_max()
        || autoscaler.is_keda() != (action == ActionType::AdjustKedaMaxReplicas)
    {
        return None;
    }
    let subject = &situation.incident.spec.subject;
    let mut evidence = vec![format!(
        "ScalingLimited is True with the reason TooManyReplicas, at {current} of {max} replicas"
    )];
    evidence
        .extend(backlog.map(|backlog| format!("the external metrics total {}", backlog / 1000)));
    Some(Diagnosis {
        cause: format!(
            "The {} {} wants more than its maximum of {max} replicas.",
            subject.kind, subject.name
        ),
        evidence,
        fix: raise(situation, autoscaler, allowed),
        awaits_evidence: false,
    })
}

fn raise(
    situation: &Situation,
    autoscaler: &Autoscaler,
    allowed: Option<&PolicyAction>,
) -> Result<Fix, Escalation> {
    if let Some(owner) = autoscaler.keda_owner() {
        return Err(Escalation::Other(format!(
            "KEDA owns this HorizontalPodAutoscaler: raise maxReplicaCount of the ScaledObject {owner}."
        )));
    }
    let mut pods = situation
        .target
        .workload
        .iter()
        .flat_map(|workload| &workload.pods);
    if let Some(pod) = pods.find(|pod| workload::unschedulable(pod).is_some()) {
        return Err(Escalation::Other(format!(
            "A higher maximum would not help while the pod {} cannot be scheduled: add capacity first.",
            pod.name_any()
        )));
    }
    let previous = autoscaler.max_replicas();
    let (desired, why) = situation.raise(allowed, Unit::Replicas, previous)?;
    let count =
        |value: u64| u32::try_from(value).map_err(|error| Escalation::Other(error.to_string()));
    let change = AdjustMaxReplicas {
        previous_value: count(previous)?,
        desired_value: count(desired)?,
    };
    let rationale = vec![
        why,
        "Check that what the replicas depend on, such as a database, can take that many."
            .to_owned(),
    ];
    Ok(if autoscaler.is_keda() {
        let (by_backlog, has_workload) = (
            autoscaler.follows_backlog(),
            situation.target.workload.is_some(),
        );
        let checks = [
            by_backlog.then_some(VerificationCheck::QueueBacklogDecreasing),
            (has_workload || !by_backlog).then_some(VerificationCheck::WorkloadHealthy),
        ];
        let checks = checks.into_iter().flatten().collect();
        Fix {
            action: Action::AdjustKedaMaxReplicas(change),
            rationale,
            checks,
        }
    } else {
        Fix {
            action: Action::AdjustHpaMaxReplicas(change),
            rationale,
            checks: Vec::new(),
        }
    })
}
