//! From a merge to Succeeded, Failed or Expired.

mod blame;
mod merged;
mod neighbours;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Action, ConditionStatus, Function, Managed, Reason, RemediationPhase as Phase,
    RemediationRequest, RemediationRequestSpec, Verification, VerificationCheck as Check,
    VerificationStatus, names,
    request_condition::{DELIVERED, PLAN_FRESH, VERIFIED},
};
use stanch_redact::Redacted;

use self::blame::Suspect;
pub use self::{
    blame::{Carries, FailedDelivery},
    merged::{Files, Planned},
};
use super::{
    Target, Why,
    checks::{self, Shortfall, Subject},
    phases::{CARRY_ON, Step, is_overdue},
};
use crate::{propose::Capacity, workload::Autoscaler};

/// How many looks one `stableFor` gets. Restart counts show what happens between them.
const LOOKS_PER_WINDOW: i32 = 6;
/// A look that comes this long after it was due shows that Stanch was not running.
const LATE: SignedDuration = SignedDuration::from_mins(5);
const GRACE: SignedDuration = SignedDuration::from_mins(1);

/// What Flux or Argo CD reports.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a fact of its own, and any may hold with any other"
)]
pub struct Delivery {
    pub deliverer: String,
    /// A commit that it has applied and that contains the merge.
    pub revision: Option<String>,
    /// It calls that commit applied, rather than only attempted.
    pub is_confirmed: bool,
    /// A Helm upgrade is under way, so what is live may yet be rolled back.
    pub is_upgrading: bool,
    pub suspended: bool,
    pub manual_sync: bool,
    /// The change that Git shows at the merge, where [`needs_merged_value`].
    pub merged: Option<Action>,
    pub failed: Option<FailedDelivery>,
}

/// What to compare with later, to tell whether a change helped or harmed.
pub fn baseline(target: &Target) -> VerificationStatus {
    let mut seen = VerificationStatus::default();
    measure(&mut seen, target);
    let pods = target.workload.iter().flat_map(|workload| &workload.pods);
    neighbours::note_kills(&mut seen.killed_before, pods);
    seen
}

fn measure(seen: &mut VerificationStatus, target: &Target) {
    seen.available_before = target.workload.as_ref().map(|it| it.replicas.available);
    seen.backlog_peak = target.autoscaler.as_ref().and_then(Autoscaler::backlog);
}

/// Whether a reviewer may have merged another value than the planned one, which is not yet known.
pub fn needs_merged_value(request: &RemediationRequest) -> bool {
    let status = request.state();
    status.conditions.reason(PLAN_FRESH) == Some(Reason::ForeignCommits.as_str())
        && !status.conditions.is_true(DELIVERED)
        && (status.verification.as_ref()).is_none_or(|seen| seen.merged.is_none())
}

/// Whether the next look needs the deliverer's report. A change that is live speaks for itself
/// until its verdict is due, except a revert, whose value may never have left the cluster.
pub fn needs_delivery(request: &RemediationRequest, target: &Target, now: Timestamp) -> bool {
    let status = request.state();
    let stable_since = (status.verification.as_ref()).and_then(|seen| seen.stable_since.as_ref());
    !status.conditions.is_true(DELIVERED)
        || stable_since.is_some_and(|since| since.0 + request.spec.verification.stable_for.0 <= now)
        || !checks::is_live(request.merged_action(), target)
        || request.spec.revert_of.is_some()
        || is_overdue(status, now)
}

/// One look at a merged change.
struct Look<'a> {
    /// With the action as it was merged.
    spec: RemediationRequestSpec,
    target: &'a Target,
    neighbours: Vec<String>,
    /// False where a reviewer set the request apart from the limit, which no one action puts back.
    can_be_undone: bool,
    /// A failure of the deliverer that keeps the change from the cluster.
    obstacle: Option<Why>,
    is_upgrading: bool,
}

/// Takes one look. `delivery` matters only where [`needs_delivery`].
pub fn advance(
    request: &mut RemediationRequest,
    target: Option<&Target>,
    delivery: &Delivery,
    now: Timestamp,
) {
    let mut spec = request.spec.clone();
    let requested_at = request.creation_timestamp().map_or(now, |time| time.0);
    let step = &mut Step::on(request, now);
    let Some(target) = target else {
        let message = format!(
            "{} was deleted or replaced, so the change cannot be verified.",
            spec.target_ref
        );
        return finish(step, Phase::Failed, &Why::new(Reason::TargetGone, message));
    };
    let overdue = is_overdue(step.status, now);
    let seen = step.status.verification.get_or_insert_default();
    seen.merged = seen.merged.take().or_else(|| delivery.merged.clone());
    let moved_request = sets_request(&spec.action);
    spec.action = seen.merged.clone().unwrap_or(spec.action);
    neighbours::note_unchanged(seen, &spec.action, target);
    let mut look = Look {
        neighbours: neighbours::failing(seen, &spec.action, target, requested_at),
        can_be_undone: spec.revert_of.is_none() && sets_request(&spec.action) == moved_request,
        spec,
        target,
        obstacle: None,
        is_upgrading: delivery.is_upgrading,
    };
    let is_live = checks::is_live(&look.spec.action, target);
    if let Some(failed) = &delivery.failed {
        if failed.is_earlier() {
            seen.delivery_failed_before = Some(true);
        }
        let blame = failed.blame(&Suspect {
            spec: &look.spec,
            seen,
            requested_at,
            has_failing_neighbour: !look.neighbours.is_empty(),
        });
        // Helm's retries may outlast the deadline, with the value live during each of them.
        let is_settled = if is_live {
            overdue && seen.pods_unhealthy == Some(true)
        } else {
            overdue || failed.failure.is_final
        };
        if let Some(why) = blame.as_ref().ok().filter(|_| is_settled) {
            seen.worse = Some(look.can_be_undone);
            return finish(step, Phase::Failed, why);
        }
        let is_unconfirmed_revert = look.spec.revert_of.is_some()
            && !delivery.is_confirmed
            && failed.commit != Carries::NotTheMerge;
        look.obstacle = (!is_live || is_unconfirmed_revert).then(|| {
            let outlook = blame.map_or_else(
                |doubt| format!("Stanch proposes no revert, because {doubt}."),
                |_| "It will try again.".to_owned(),
            );
            let message = format!("{}. {outlook}", failed.quote());
            Why::new(Reason::DeliveryFailed, message)
        });
    }
    if step.status.conditions.is_true(DELIVERED) || look.has_arrived(step, delivery, is_live) {
        look.run_checks(step);
    }
}

fn sets_request(action: &Action) -> bool {
    matches!(action, Action::SetContainerMemoryLimit(memory) if memory.desired_request.is_some())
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

impl Look<'_> {
    /// Records whether the change is delivered, and waits for it or gives up if it is not.
    fn has_arrived(&self, step: &mut Step, delivery: &Delivery, is_live: bool) -> bool {
        let obstacle = self.obstacle.clone().filter(|_| !delivery.suspended);
        let arrival = obstacle.map_or_else(|| delivered(delivery, is_live), Err);
        let (Ok(why) | Err(why)) = &arrival;
        step.condition(DELIVERED, arrival.is_ok(), why);
        let is_first_look = step.status.phase == Phase::Merged;
        let overdue = is_overdue(step.status, step.now);
        let seen = step.status.verification.get_or_insert_default();
        if arrival.is_ok() {
            // A backlog from before the review says nothing now, unless the autoscaler has caught up since.
            let autoscaler = self.target.autoscaler.as_ref();
            if is_first_look && autoscaler.is_some_and(Autoscaler::is_limited_by_max) {
                seen.backlog_peak = None;
            }
        } else if overdue {
            let message = format!("Not delivered in time. {}", why.message);
            finish(step, Phase::Expired, &Why::new(why.reason, message));
        } else {
            // The review may have taken days, so the last look before delivery is the fairest baseline.
            if !is_live {
                measure(seen, self.target);
            }
            step.enter(Phase::WaitingForDelivery, why).poll();
        }
        arrival.is_ok()
    }

    fn run_checks(&self, step: &mut Step) {
        let (spec, now) = (&self.spec, step.now);
        let delivered = step.status.conditions.get(DELIVERED);
        let delivered_at = delivered.map_or(now, |it| it.last_transition_time.0);
        let seen = step.status.verification.get_or_insert_default();
        let backlog = self
            .target
            .autoscaler
            .as_ref()
            .and_then(Autoscaler::backlog);
        seen.backlog_peak = seen.backlog_peak.max(backlog);
        let subject = Subject {
            action: &spec.action,
            target: self.target,
            delivered_at,
            backlog_peak: seen.backlog_peak,
            neighbours: &self.neighbours,
        };
        let worst = self.sample(&subject, seen);

        let stable_for = spec.verification.stable_for.0;
        // After Stanch was down, one sample at the deadline is no fair ground for a verdict.
        let due = step.status.wake_at.get(Function::Verify);
        if due.is_some_and(|due| now.duration_since(due) > LATE)
            && (worst.as_ref()).is_none_or(|(shortfall, _)| *shortfall == Shortfall::Lapsed)
        {
            step.keep_time(stable_for + GRACE);
        }
        let Some((shortfall, why)) = worst else {
            return self.hold(step, &subject);
        };
        let overdue = is_overdue(step.status, now);
        let seen = step.status.verification.get_or_insert_default();
        match shortfall {
            Shortfall::Broken => {
                let is_harm = why.reason == Reason::KilledAfterDecrease && self.can_be_undone;
                seen.worse = is_harm.then_some(true);
                finish(step, Phase::Failed, &why);
            }
            Shortfall::NoEvidence if overdue => finish(step, Phase::Expired, &why),
            Shortfall::Lapsed if overdue => {
                seen.worse = Some(self.can_be_undone && is_worse(&subject, seen, &why));
                finish(step, Phase::Failed, &why);
            }
            _ => {
                // Polling from the start of the phase would back off too far to see a rollout finish.
                let soon = (now.duration_since(delivered_at) / 2)
                    .clamp(SignedDuration::from_secs(2), stable_for / 2);
                step.enter(Phase::Verifying, &why)
                    .condition(VERIFIED, ConditionStatus::Unknown, &why)
                    .look_again_in(soon);
            }
        }
    }

    /// Runs the checks and notes what they show. Gives the worst that does not hold.
    fn sample(&self, subject: &Subject, seen: &mut VerificationStatus) -> Option<(Shortfall, Why)> {
        let obstacle = self
            .obstacle
            .clone()
            .map(|why| (Shortfall::NoEvidence, why));
        // Once the change is overwritten, nothing that the pods do says anything about it.
        let absent = obstacle.or_else(|| subject.run(Check::DeliveryRevisionApplied).err());
        let worst = absent.or_else(|| {
            let required = checks::required(&self.spec).into_iter();
            let shortfalls = required.filter_map(|check| subject.run(check).err());
            let worst = shortfalls.max_by_key(|(shortfall, _)| *shortfall);
            seen.pods_unhealthy = match &worst {
                None => Some(false),
                Some((Shortfall::NoEvidence, _)) => seen.pods_unhealthy,
                Some(_) => Some(true),
            };
            worst
        });
        let restarts = (subject.containers()).fold(0, |sum: i32, status| {
            sum.saturating_add(status.restart_count)
        });
        let restarted = seen
            .restarts
            .replace(restarts)
            .is_some_and(|before| restarts > before);
        if worst.is_some() || (restarted && self.spec.revert_of.is_none()) {
            seen.stable_since = None;
        }
        worst
    }

    /// Every check holds now.
    fn hold(&self, step: &mut Step, subject: &Subject) {
        let (stable_for, now) = (self.spec.verification.stable_for, step.now);
        let seen = step.status.verification.get_or_insert_default();
        let stable_at = seen.stable_since.get_or_insert(Time(now)).0 + stable_for.0;
        let required = checks::required(&self.spec);
        let names: Vec<_> = required.iter().map(ToString::to_string).collect();
        let names = names.join(", ");
        let pause = (stable_for.0 / LOOKS_PER_WINDOW).min(SignedDuration::from_mins(5));
        // An upgrade cannot end while a neighbour is down, and that one's fix waits for this verdict.
        if stable_at <= now && self.is_upgrading && subject.killed_neighbour().is_none() {
            let message =
                "The checks hold, but Helm has not finished its upgrade, and may yet roll it back.";
            let why = Why::new(Reason::UpgradeUnfinished, message);
            if is_overdue(step.status, now) {
                return finish(step, Phase::Expired, &why);
            }
            step.explain(&why).look_again_in(pause);
            return;
        }
        if stable_at <= now {
            let aside = subject.killed_neighbour().map(|name| {
                format!(" The container {name} is still being OOM-killed, as it was before the change, and needs a fix of its own.")
            });
            let message = format!(
                "{names} held for {stable_for}.{}",
                aside.unwrap_or_default()
            );
            return finish(step, Phase::Succeeded, &Why::new(Reason::Stable, message));
        }
        if is_overdue(step.status, now) {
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
        step.enter(Phase::Verifying, &why)
            .condition(VERIFIED, ConditionStatus::Unknown, &why)
            .look_again_at(stable_at.min(now + pause));
    }
}

/// A change that did not help, or is only slow to roll out, is left in place.
fn is_worse(subject: &Subject, seen: &VerificationStatus, why: &Why) -> bool {
    let Some(workload) = &subject.target.workload else {
        return false;
    };
    // A limit alone plays no part in scheduling.
    let raised_request = matches!(subject.action, Action::SetContainerMemoryLimit(memory)
        if workload.spec().is_some_and(|spec| Capacity::moves_request(spec, memory)));
    let serves_less = seen
        .available_before
        .is_some_and(|before| workload.replicas.available < before.min(workload.replicas.desired));
    let crashes = (subject.containers()).any(|status| !status.ready && status.restart_count > 0);
    (raised_request && why.reason == Reason::PodsPending) || (serves_less && crashes)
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
        action: failed.merged_action().inverse(),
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
