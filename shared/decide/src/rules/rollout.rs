//! Rollouts that break a workload or do not finish, and Jobs that fail.

use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::Value;

use super::{Diagnosis, admission, of_the_pod, signs::excerpt};
use crate::evidence::{
    Facts, conditions,
    describe::{describe_condition, joined},
    text,
};
use crate::workload::{Updates, container, is_ready, revision_hash};

pub(super) const BLAME: &str = "It began with the rollout after revision";
const CHANGES_NAMED: usize = 3;
/// A fault that begins this soon after a rollout is worth mentioning it for, though it proves nothing.
const SOON_AFTER: SignedDuration = SignedDuration::from_mins(15);

/// Adds the rollout that began a fault. Where pods of the old revision are still ready and none of
/// the new, that is a cause even if no rule understands the crash itself.
pub(super) fn blame(facts: &Facts, mut diagnosis: Diagnosis) -> Diagnosis {
    let Some(change) = &facts.change else {
        return diagnosis;
    };
    // A restart changes only an annotation, and shows a fault that was waiting for one.
    let is_real = |line: &&String| !line.starts_with("metadata") || line.contains("checksum");
    let real: Vec<_> = change.differences.iter().filter(is_real).collect();
    let began = facts
        .first_seen
        .map(|at| at.duration_since(change.rolled_out));
    let is_soon = began.is_some_and(|after| !after.is_negative() && after <= SOON_AFTER);
    // A new image does not explain why a database refuses connections, though a new address may.
    let is_plausible =
        |line: &&String| diagnosis.allows_action || !diagnosis.is_sure || !line.contains(".image:");
    if !real.iter().any(is_plausible) || !(change.was_healthy || is_soon) {
        return diagnosis;
    }
    let mut named = joined(real.iter().take(CHANGES_NAMED), "; ");
    if real.len() > CHANGES_NAMED {
        named = format!("{named}; and {} more", real.len() - CHANGES_NAMED);
    }
    let revision = change.since_revision;
    if change.was_healthy && !diagnosis.is_sure {
        let next_step = format!("Revert the change in Git: revision {revision} is still healthy.");
        diagnosis = diagnosis.resolved("bad-rollout", next_step);
    }
    let sentence = format!("{BLAME} {revision} ({named}).");
    let diagnosis = diagnosis.adding(Some(sentence));
    diagnosis.quoting(real.into_iter().take(CHANGES_NAMED))
}

/// Whether the pod is not ready, and belongs to a workload that therefore does not replace it.
pub(super) fn would_outlast_a_fix(facts: &Facts) -> bool {
    let both = facts.workload.as_ref().zip(facts.pod());
    both.is_some_and(|(workload, pod)| {
        workload.updates == Updates::InOrder
            && !is_ready(pod)
            && pod.metadata.deletion_timestamp.is_none()
    })
}

/// A pod that fails with a template which has since been replaced, and which its StatefulSet waits for.
pub(super) fn outdated_pod(facts: &Facts) -> Option<Diagnosis> {
    let (workload, pod) = facts.workload.as_ref().zip(facts.pod())?;
    let name = facts.container_name()?;
    let is_stuck = would_outlast_a_fix(facts) && workload.has_replaced(pod.labels());
    // Where the container is as it was, the new template would fail in the same way.
    let (current, earlier) = workload.revisions.split_last().filter(|_| is_stuck)?;
    let hash = revision_hash(pod)?;
    let own = earlier
        .iter()
        .find(|revision| revision.name.ends_with(hash))?;
    if container(own.template.spec.as_ref(), name)
        == container(current.template.spec.as_ref(), name)
    {
        return None;
    }
    let (kind, pod_name) = (workload.kind.name, pod.name_any());
    let diagnosis = Diagnosis::sure(
        "rollout-stuck",
        format!(
            "The pod {pod_name} fails with an earlier template. The template has changed since, but a {kind} does not replace a pod that is not ready."
        ),
        format!(
            "If the present template is the fix, delete the pod {pod_name}: it is then made again from that."
        ),
    );
    let why = of_the_pod(facts)
        .filter(|why| why.is_sure)
        .map(|why| why.cause);
    Some(
        diagnosis
            .adding(why)
            .quoting(crate::evidence::describe_pod(pod)),
    )
}

pub(super) fn stalled(facts: &Facts) -> Option<Diagnosis> {
    let subject = facts.subject.as_ref();
    let progress = subject.into_iter().flat_map(|subject| {
        let bad = conditions(subject)
            .iter()
            .filter(|c| c["status"] == "False");
        bad.map(move |condition| describe_condition(subject, condition))
    });
    let diagnosis = admission::diagnose(facts).or_else(|| of_the_pod(facts))?;
    Some(diagnosis.quoting(progress))
}

pub(super) fn job(facts: &Facts) -> Option<Diagnosis> {
    let mut jobs = facts.subject.iter().chain(&facts.controllers);
    let failure = jobs.find_map(|job| {
        let is_failure = |c: &&Value| c["status"] == "True" && text(&c["type"]).starts_with("Fail");
        Some((job, conditions(job).iter().find(is_failure)?))
    });
    let of_pods = of_the_pod(facts).or_else(|| admission::diagnose(facts));
    let Some((job, failure)) = failure else {
        return missed_schedule(facts).or(of_pods);
    };
    let (name, spec) = (text(&job["metadata"]["name"]), &job["spec"]);
    let diagnosis = match (text(&failure["reason"]), of_pods) {
        // The deadline kills the pods, so how they ended says nothing.
        ("DeadlineExceeded", of_pods) => {
            let seconds = &spec["activeDeadlineSeconds"];
            let stuck = of_pods.filter(|pods| pods.is_sure && pods.by != "rule/killed");
            Diagnosis::sure(
                "job-deadline",
                format!("The Job {name} did not finish within its deadline of {seconds} seconds."),
                "Find what made it slow, or raise activeDeadlineSeconds.",
            )
            .adding(
                stuck
                    .filter(|_| facts.logs.is_empty())
                    .map(|pods| pods.cause),
            )
        }
        (_, Some(of_pods)) => of_pods,
        (_, None) => Diagnosis::unsure(
            "job-failed",
            format!(
                "The Job {name} failed, and its pods are gone: {}.",
                excerpt(text(&failure["message"]))
            ),
            "Set restartPolicy: Never, which keeps failed pods and their logs.",
        ),
    };
    Some(diagnosis.quoting([describe_condition(job, failure)]))
}

fn missed_schedule(facts: &Facts) -> Option<Diagnosis> {
    let (cause, next_step) = match facts.incident.reason.as_str() {
        "TooManyMissedTimes" | "MissSchedule" => (
            "missed the time to start",
            "Set or raise startingDeadlineSeconds, and check whether an earlier run holds it up under concurrencyPolicy: Forbid.",
        ),
        "UnparseableSchedule" | "InvalidSchedule" | "UnknownTimeZone" => (
            "has a schedule or time zone that is not valid",
            "Correct schedule and timeZone.",
        ),
        _ => return None,
    };
    let cause = format!("The CronJob {} {cause}.", facts.incident.subject.name);
    Some(Diagnosis::sure("cron-schedule", cause, next_step).quoting([facts.describe_incident()]))
}
