//! Whether a change that policy allows may also merge without a review.
//!
//! Only a built-in rule's proposal may. Whoever made the request is not believed: the symptom, the
//! value and the target's history are all checked here again.

use jiff::Timestamp;
use stanch_api::{
    Action, ApprovalMode, Managed, Reason, RemediationPhase, RemediationPolicy, RemediationRequest,
    request_condition::APPROVED,
};

use super::{
    Target,
    bounds::{Bounds, numbers, same_change},
    phases::is_recent,
};
use crate::workload::{self, Limit, Memory};

/// How many changes to one target may merge in a week before a person has to look.
const MAX_MERGES_PER_WEEK: usize = 3;

/// Why a person must review a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Review {
    #[error("the policy requires a review")]
    PolicyRequires,
    #[error("the request asks for a review")]
    Requested,
    #[error("a draft is always reviewed")]
    Draft,
    #[error("a revert is always reviewed")]
    Revert,
    #[error("an image rollback is always reviewed")]
    Rollback,
    #[error("a change to a pod's own memory limit is always reviewed")]
    PodLimit,
    #[error("only the value that a built-in rule computes may merge unreviewed")]
    NotTheRulesValue,
    #[error("the target does not show the symptom that would let it merge unreviewed")]
    NoSymptom,
    #[error(
        "this change was recently merged and undone, or left to a person, so it needs a review"
    )]
    SeenBefore,
    #[error("the target was changed {MAX_MERGES_PER_WEEK} times in 7 days, so it needs a review")]
    ChangedOften,
}

/// For a raise within `bounds`. `history` holds the other requests for the target.
pub(super) fn needed(
    request: &RemediationRequest,
    policy: &RemediationPolicy,
    bounds: Bounds,
    target: &Target,
    history: &[RemediationRequest],
    now: Timestamp,
) -> Option<Review> {
    let action = &request.spec.action;
    let is_rules_value = numbers(action)
        .is_some_and(|(previous, desired)| bounds.largest_raise(previous) == Some(desired));
    let recent = || {
        history
            .iter()
            .filter(|earlier| is_recent(earlier.state(), now))
    };
    [
        (
            policy.spec.approval == ApprovalMode::Required,
            Review::PolicyRequires,
        ),
        (request.spec.approval_required, Review::Requested),
        (
            matches!(action, Action::SetContainerMemoryLimit(m) if m.is_of_pod() || m.pod_limits().is_some()),
            Review::PodLimit,
        ),
        (
            !is_rules_value || !keeps_request_in_step(action, target),
            Review::NotTheRulesValue,
        ),
        (!shows_symptom(action, target), Review::NoSymptom),
        (
            recent().any(|earlier| {
                same_change(&earlier.spec.action, action) && involved_a_person(earlier)
            }),
            Review::SeenBefore,
        ),
        (
            recent()
                .filter(|earlier| earlier.state().is_merged())
                .count()
                >= MAX_MERGES_PER_WEEK,
            Review::ChangedOften,
        ),
    ]
    .into_iter()
    .find_map(|(applies, review)| applies.then_some(review))
}

/// A merged change that is needed again was undone by someone. Any other pull request counts too,
/// unless Stanch itself withdrew it while it was still on its way to an unreviewed merge.
fn involved_a_person(earlier: &RemediationRequest) -> bool {
    let status = earlier.state();
    let was_only_outdated = status.phase == RemediationPhase::Superseded
        && status.reason_of(APPROVED).is_none_or(|reason| {
            matches!(reason, Reason::NotRequired | Reason::OutsideMergeWindow)
        });
    status.pull_request.is_some() && !was_only_outdated
}

fn shows_symptom(action: &Action, target: &Target) -> bool {
    let Action::SetContainerMemoryLimit(memory) = action else {
        return target
            .autoscaler
            .as_ref()
            .is_some_and(workload::Autoscaler::is_held_at_max);
    };
    target
        .workload
        .iter()
        .flat_map(|workload| &workload.pods)
        .any(|pod| {
            let limit = (pod.spec.as_ref()).and_then(|spec| Limit::of(spec, &memory.container));
            limit == Some(Limit::Container(memory.previous.bytes()))
                && workload::status_of(pod, &memory.container).is_some_and(workload::was_oom_killed)
        })
}

/// Whether the action changes the memory request exactly where the rule would.
fn keeps_request_in_step(action: &Action, target: &Target) -> bool {
    let Action::SetContainerMemoryLimit(memory) = action else {
        return true;
    };
    let container = target
        .workload
        .as_ref()
        .and_then(|workload| workload.container(&memory.container));
    container
        .map(Memory::of_container)
        .is_some_and(Memory::requests_its_limit)
        == memory.desired_request.is_some()
}
