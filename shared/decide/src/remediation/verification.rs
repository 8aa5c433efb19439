//! From a merge to Succeeded, Failed or Expired.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Action, ConditionStatus, Function, Managed, Reason, RemediationPhase as Phase,
    RemediationRequest, RemediationRequestSpec, Verification, VerificationStatus, names,
    request_condition::{DELIVERED, VERIFIED},
};
use stanch_redact::Redacted;

use super::{
    Target, Why,
    checks::{self, Shortfall, Subject},
    phases::{CARRY_ON, Step, is_overdue},
};
use crate::{
    propose::Capacity,
    workload::{self, Autoscaler},
};

/// How many looks one `stableFor` gets. Restart counts show what happens between them.
const LOOKS_PER_WINDOW: i32 = 6;
/// A look that comes this long after it was due shows that Stanch was not running.
const LATE: SignedDuration = SignedDuration::from_mins(5);
const GRACE: SignedDuration = SignedDuration::from_mins(1);

/// What Flux or Argo CD reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    pub deliverer: String,
    /// A commit that it has applied and that contains the merge.
    pub revision: Option<String>,
    pub suspended: bool,
    pub manual_sync: bool,
}

/// What to compare with later, to tell whether a change helped or harmed.
pub fn baseline(target: &Target) -> VerificationStatus {
    VerificationStatus {
        available_before: target
            .workload
            .as_ref()
            .map(|workload| workload.replicas.available),
        backlog_peak: target.autoscaler.as_ref().and_then(Autoscaler::backlog),
        ..VerificationStatus::default()
    }
}

/// Takes one look. `delivery` matters only until the change is delivered.
pub fn advance(
    request: &mut RemediationRequest,
    target: Option<&Target>,
    delivery: &Delivery,
    now: Timestamp,
) {
    let spec = request.spec.clone();
    let step = &mut Step::on(request, now);
    let Some(target) = target else {
        let message = format!(
            "{} was deleted or replaced, so the change cannot be verified.",
            spec.target_ref
        );
        return finish(step, Phase::Failed, &Why::new(Reason::TargetGone, message));
    };
    if !step.status.conditions.is_true(DELIVERED) {
        let is_live = checks::is_live(&spec.action, target);
        match delivered(delivery, is_live) {
            Ok(why) => step.condition(DELIVERED, true, &why),
            Err(why) => return await_delivery(step, &why, (!is_live).then(|| baseline(target))),
        };
        // A backlog from before the review says nothing now, unless the autoscaler has caught up since.
        if target
            .autoscaler
            .as_ref()
            .is_some_and(Autoscaler::is_limited_by_max)
            && step.status.phase == Phase::Merged
        {
            step.status
                .verification
                .get_or_insert_default()
                .backlog_peak = None;
        }
    }
    run_checks(step, &spec, target);
}

fn delivered(delivery: &Delivery, is_live: bool) -> Result<Why, Why> {
    let by = &delivery.deliverer;
    Err(match &delivery.revision {
        Some(revision) if is_live => {
            return Ok(Why::new(
                Reason::Applied,
                format!("{by} applied {revision}, and the new value is live."),
            ));
        }
        _ if delivery.suspended => Why::new(
            Reason::DeliverySuspended,
            format!("{by} or its source is suspended: resume it."),
        ),
        Some(revision) => Why::new(
            Reason::ValueNotLive,
            format!(
                "{by} applied {revision}, which contains the merge, but the live value differs."
            ),
        ),
        None if delivery.manual_sync => Why::new(
            Reason::AwaitingSync,
            format!("{by} does not sync by itself: sync it."),
        ),
        None => Why::new(
            Reason::NotApplied,
            format!("{by} has not applied the merge yet."),
        ),
    })
}

fn await_delivery(step: &mut Step, why: &Why, fresh_baseline: Option<VerificationStatus>) {
    step.condition(DELIVERED, false, why);
    if is_overdue(step.status, step.now) {
        return finish(
            step,
            Phase::Expired,
            &Why::new(
                why.reason,
                format!("Not delivered in time. {}", why.message),
            ),
        );
    }
    // The review may have taken days, so the last look before delivery is the fairest baseline.
    step.status.verification = fresh_baseline.or(step.status.verification.take());
    step.enter(Phase::WaitingForDelivery, why).poll();
}

fn run_checks(step: &mut Step, spec: &RemediationRequestSpec, target: &Target) {
    let now = step.now;
    let delivered_at = step
        .status
        .conditions
        .get(DELIVERED)
        .map_or(now, |c| c.last_transition_time.0);
    let seen = step.status.verification.get_or_insert_default();
    seen.backlog_peak = seen
        .backlog_peak
        .max(target.autoscaler.as_ref().and_then(Autoscaler::backlog));
    let subject = Subject {
        action: &spec.action,
        target,
        delivered_at,
        backlog_peak: seen.backlog_peak,
    };
    let required = checks::required(spec);
    // Once the change is overwritten, nothing that the pods do says anything about it.
    let overwritten = subject
        .run(stanch_api::VerificationCheck::DeliveryRevisionApplied)
        .err();
    let shortfalls = required
        .iter()
        .filter_map(|&check| subject.run(check).err());
    let worst = overwritten.or_else(|| shortfalls.max_by_key(|(shortfall, _)| *shortfall));

    let restarts = restarts(&spec.action, target);
    let restarted = seen
        .restarts
        .replace(restarts)
        .is_some_and(|before| restarts > before)
        && spec.revert_of.is_none();
    if worst.is_some() || restarted {
        seen.stable_since = None;
    }
    let stable_for = spec.verification.stable_for;
    // After Stanch was down, one sample at the deadline is no fair ground for a verdict.
    let is_late = step
        .status
        .wake_at
        .get(Function::Verify)
        .is_some_and(|due| now.duration_since(due) > LATE);
    if is_late
        && worst
            .as_ref()
            .is_none_or(|(shortfall, _)| *shortfall == Shortfall::Lapsed)
    {
        step.keep_time(stable_for.0 + GRACE);
    }
    let overdue = is_overdue(step.status, now);
    let seen = step.status.verification.get_or_insert_default();
    let Some((shortfall, why)) = worst else {
        let stable_at = seen.stable_since.get_or_insert(Time(now)).0 + stable_for.0;
        let names = required
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        if stable_at <= now {
            return finish(
                step,
                Phase::Succeeded,
                &Why::new(Reason::Stable, format!("{names} held for {stable_for}.")),
            );
        }
        if overdue {
            let message = format!(
                "The checks hold, but had not held for {stable_for} when the timeout came."
            );
            let why = Why::new(Reason::NotStableInTime, message);
            return finish(step, Phase::Expired, &why);
        }
        let why = Why::new(
            Reason::Holding,
            format!("{names} hold, and must for {stable_for}."),
        );
        let next = stable_at
            .min(now + (stable_for.0 / LOOKS_PER_WINDOW).min(SignedDuration::from_mins(5)));
        step.enter(Phase::Verifying, &why)
            .condition(VERIFIED, ConditionStatus::Unknown, &why)
            .look_again_at(next);
        return;
    };
    match shortfall {
        Shortfall::Broken => {
            let is_harm = why.reason == Reason::KilledAfterDecrease && spec.revert_of.is_none();
            seen.worse = is_harm.then_some(true);
            finish(step, Phase::Failed, &why);
        }
        Shortfall::NoEvidence if overdue => finish(step, Phase::Expired, &why),
        Shortfall::Lapsed if overdue => {
            seen.worse = Some(is_worse(spec, target, seen, &why));
            finish(step, Phase::Failed, &why);
        }
        _ => {
            // Polling from the start of the phase would back off too far to see a rollout finish.
            let soon = (now.duration_since(delivered_at) / 2)
                .clamp(SignedDuration::from_secs(2), stable_for.0 / 2);
            step.enter(Phase::Verifying, &why)
                .condition(VERIFIED, ConditionStatus::Unknown, &why)
                .look_again_in(soon);
        }
    }
}

fn restarts(action: &Action, target: &Target) -> i32 {
    let pods = target
        .workload
        .iter()
        .flat_map(|workload| checks::changed_pods(action, workload));
    pods.flat_map(workload::container_statuses)
        .fold(0, |sum, status| sum.saturating_add(status.restart_count))
}

/// A change that did not help, or is only slow to roll out, is left in place.
fn is_worse(
    spec: &RemediationRequestSpec,
    target: &Target,
    seen: &VerificationStatus,
    why: &Why,
) -> bool {
    let Some(workload) = target
        .workload
        .as_ref()
        .filter(|_| spec.revert_of.is_none())
    else {
        return false;
    };
    // A limit alone plays no part in scheduling.
    let raised_request = matches!(&spec.action, Action::SetContainerMemoryLimit(memory)
        if workload.spec().is_some_and(|spec| Capacity::moves_request(spec, memory)));
    let mut statuses =
        checks::changed_pods(&spec.action, workload).flat_map(workload::container_statuses);
    let serves_less = seen
        .available_before
        .is_some_and(|before| workload.replicas.available < before.min(workload.replicas.desired));
    (raised_request && why.reason == Reason::PodsPending)
        || (serves_less && statuses.any(|status| !status.ready && status.restart_count > 0))
}

/// Ends the request. `verify` keeps its entry until the result is on the pull request.
pub fn finish(step: &mut Step, phase: Phase, why: &Why) {
    step.enter(phase, why)
        .condition(VERIFIED, phase == Phase::Succeeded, why);
    step.status
        .wake_at
        .set(Function::Verify, step.now + CARRY_ON);
}

/// The one request that undoes a change that made things worse. Its name derives from the failed one.
pub fn revert_for(failed: &RemediationRequest) -> Option<RemediationRequest> {
    let status = failed.state();
    if !status.made_things_worse() {
        return None;
    }
    let harm = format!(
        "The change made things worse. {}",
        status.message.as_deref().unwrap_or_default()
    );
    let spec = RemediationRequestSpec {
        action: failed.spec.action.inverse(),
        approval_required: true,
        revert_of: Some(failed.name_any()),
        verification: Verification {
            checks: Vec::new(),
            ..failed.spec.verification.clone()
        },
        rationale: vec![
            Redacted::new(harm).truncated(1000),
            Redacted::new("This puts back exactly the value that Git held before."),
        ],
        ..failed.spec.clone()
    };
    let unique = &names::sha256_hex(failed.uid()?.as_bytes())[..8];
    let mut revert = RemediationRequest::new(
        &names::dns_label(&failed.spec.target_ref.name, &format!("revert-{unique}")),
        spec,
    );
    revert.metadata.namespace = failed.namespace();
    revert
        .metadata
        .owner_references
        .clone_from(&failed.metadata.owner_references);
    Some(revert)
}
