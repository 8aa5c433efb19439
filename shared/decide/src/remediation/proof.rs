//! The proof of a request's edit, and the exchange by which `pull-request` has `policy` renew it.
//!
//! The exchange is stored as the PlanFresh condition, the commit and delivery that were last tried,
//! and `policy`'s wake. [`ProofState::of`] reads it, and [`ask`] and [`answer`] move it on.

use jiff::SignedDuration;
use stanch_api::{
    ConditionStatus, Edit, Function, Proof, Reason, RemediationRequestStatus,
    request_condition::PLAN_FRESH,
};

use super::{Delay, Why, phases::Step};

const RETRY: SignedDuration = SignedDuration::from_mins(1);

/// All that a proof depends on: a commit of the target branch, and the specs of what delivers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Basis {
    pub commit: String,
    pub delivery_id: String,
}

impl Basis {
    pub fn last_tried(status: &RemediationRequestStatus) -> Option<Self> {
        Some(Self {
            commit: status.checked_commit.clone()?,
            delivery_id: status.checked_delivery.clone()?,
        })
    }

    pub fn record(tried: Option<&Self>, status: &mut RemediationRequestStatus) {
        status.checked_commit = tried.map(|basis| basis.commit.clone());
        status.checked_delivery = tried.map(|basis| basis.delivery_id.clone());
    }
}

/// An edit that rendering has proven.
#[derive(Clone, Debug)]
pub struct ProvenEdit {
    pub basis: Basis,
    pub delivered_by: String,
    pub edits: Vec<Edit>,
    pub proof: Proof,
}

impl ProvenEdit {
    pub fn mark_fresh(&self, step: &mut Step) {
        let message = format!("The edit is proven at {}.", self.basis.commit);
        step.condition(PLAN_FRESH, true, &Why::new(Reason::Proven, message));
        Basis::record(Some(&self.basis), step.status);
    }
}

#[derive(Clone, Debug)]
pub enum Unproven {
    /// Git no longer holds what the plan was made against.
    Stale(Why),
    /// A person must change the repository or the settings, or make the edit.
    Refused(Why),
    /// The repository does not render at this commit, which says nothing about the edit.
    Unrenderable(Why),
    Delayed(Delay),
}

/// Where the exchange stands for the target branch and the delivery as they are now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProofState {
    /// The edit is proven for them.
    Current,
    /// They have not been tried, and `policy` has not been asked to.
    Due,
    /// The last proof held, and the next is on its way.
    Awaited,
    /// `policy` has tried and cannot tell.
    Unavailable(Why),
    /// The edit no longer does what was planned. That is final.
    Stale(Why),
}

impl ProofState {
    /// `head` is `None` if the target branch is gone, and `delivery_id` if it cannot be read.
    pub fn of(
        status: &RemediationRequestStatus,
        head: Option<&str>,
        delivery_id: Option<&str>,
    ) -> Self {
        let is_head_tried = head.is_some() && head == status.checked_commit.as_deref();
        let is_delivery_tried =
            delivery_id.map(|id| status.checked_delivery.as_deref() == Some(id));
        let is_new = !is_head_tried || is_delivery_tried == Some(false);
        match Why::of_condition(status, PLAN_FRESH) {
            Some((ConditionStatus::False, why)) => Self::Stale(why),
            _ if is_new && !is_asked(status) => Self::Due,
            Some((ConditionStatus::Unknown, why)) => Self::Unavailable(why),
            Some(_) if is_head_tried && is_delivery_tried == Some(true) => Self::Current,
            _ => Self::Awaited,
        }
    }
}

pub fn ask(step: &mut Step) {
    step.status.wake_at.set(Function::Policy, step.now);
}

pub fn is_asked(status: &RemediationRequestStatus) -> bool {
    status.wake_at.get(Function::Policy).is_some()
}

/// Records how proving the same edit again went, and wakes `pull-request` if that is news.
pub fn answer(step: &mut Step, outcome: &Result<ProvenEdit, Unproven>, tried: Option<&Basis>) {
    let before = Why::of_condition(step.status, PLAN_FRESH).map(|(status, _)| status);
    step.status.wake_at.clear(Function::Policy);
    match outcome {
        _ if before == Some(ConditionStatus::False) => {}
        Ok(proven) => proven.mark_fresh(step),
        Err(Unproven::Stale(why) | Unproven::Refused(why)) => {
            step.condition(PLAN_FRESH, false, why);
        }
        Err(Unproven::Unrenderable(why)) => {
            step.condition(PLAN_FRESH, ConditionStatus::Unknown, why);
            Basis::record(tried, step.status);
        }
        Err(Unproven::Delayed(delay)) => {
            step.condition(PLAN_FRESH, ConditionStatus::Unknown, &delay.why);
            let retry = step.now + delay.wait.unwrap_or(RETRY);
            step.status.wake_at.set(Function::Policy, retry);
            if before == Some(ConditionStatus::Unknown) {
                return;
            }
        }
    }
    step.look_again_at(step.now);
}

/// Has a failed proof tried again at the same commit, as new settings may let it pass.
pub fn forget_failure(status: &mut RemediationRequestStatus) -> bool {
    !status.conditions.is_true(PLAN_FRESH) && status.checked_commit.take().is_some()
}
