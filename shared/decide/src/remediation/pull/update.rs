//! The changes that `pull-request` makes to a request's status.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    ConditionStatus, Function, PullRequestStatus, Reason, RemediationPhase as Phase,
    RemediationRequest,
    request_condition::{APPROVED, PLAN_FRESH, PULL_REQUEST_OPENED},
};

use crate::remediation::{
    Delay, Why,
    ending::Ending,
    phases::{CARRY_ON, REVIEW_TIME, Step, poll_interval},
    proof,
};

/// How long past the opening of a merge window a request that waits for it may live.
const TIME_TO_USE_WINDOW: SignedDuration = SignedDuration::from_hours(1);
/// A merge that the host holds may have to be taken back, as when a window is about to close.
const RETRY_WHILE_HELD: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Opened(PullRequestStatus),
    Condition(&'static str, ConditionStatus, Why),
    /// Whether the host reports a merge conflict.
    Conflict(bool),
    AskForProof,
    Wait(Wait),
    /// Stays in its phase for this long.
    Stay(Why, SignedDuration),
    Reminded(Why),
    Merged {
        commit: String,
        why: Why,
        /// Why the branch did not hold just the proven edit, if it did not.
        foreign: Option<Why>,
    },
    /// Comes just before the close, and tells that from a person's rejection after a crash.
    Closing(Ending),
    End(Ending),
    /// Ends the request while its pull request stays open for the person who took it over.
    Leave(Ending),
    /// Ends a request whose pull request is out of reach. `orphan` names what is left behind.
    Abandon {
        ending: Ending,
        orphan: String,
    },
    /// With the time at which a deleted request gives up.
    Delayed(Delay, Option<Timestamp>),
}

/// Entering a phase, or staying in it, until the next poll.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub phase: Phase,
    pub why: Why,
    pub condition: Option<(&'static str, bool, Why)>,
    pub shortest_poll: SignedDuration,
    /// When a merge window opens or closes.
    pub until: Option<Timestamp>,
}

impl Update {
    pub fn record(&self, request: &mut RemediationRequest, now: Timestamp) {
        let step = &mut Step::on(request, now);
        self.apply(step);
        // A request that leaves this function keeps a wake until its finalizer is off.
        if step.status.owner() != Some(Function::PullRequest) {
            (step.status.wake_at).set(Function::PullRequest, now + CARRY_ON);
        }
    }

    fn apply(&self, step: &mut Step) {
        let now = Time(step.now);
        match self {
            Self::Opened(opened) => {
                let message = format!("The pull request {} is open.", opened.url);
                let why = Why::new(Reason::Opened, message);
                step.status.pull_request = Some(opened.clone());
                step.enter(Phase::PRCreated, &why)
                    .condition(PULL_REQUEST_OPENED, true, &why)
                    .look_again_in(CARRY_ON);
            }
            Self::Condition(r#type, status, why) => _ = step.condition(r#type, *status, why),
            Self::Conflict(is_reported) => change_pull(step, |pull| {
                let since = pull.conflict_since.take().unwrap_or(now);
                pull.conflict_since = is_reported.then_some(since);
            }),
            Self::AskForProof => proof::ask(step),
            Self::Wait(wait) => wait.apply(step),
            Self::Stay(why, time) => _ = step.explain(why).look_again_in(*time),
            Self::Reminded(why) => {
                change_pull(step, |pull| pull.reminded_at = Some(now));
                // Any other reason says more about what the pull request waits for.
                if step.status.reason == Some(Reason::AwaitingReview) {
                    step.explain(why);
                }
                step.tell_triage();
            }
            Self::Merged {
                commit,
                why,
                foreign,
            } => {
                change_pull(step, |pull| pull.merge_commit = Some(commit.clone()));
                if !step.status.conditions.is_true(APPROVED) {
                    step.condition(APPROVED, true, why);
                }
                match foreign {
                    Some(foreign) => _ = step.condition(PLAN_FRESH, false, foreign),
                    // Our own merge makes the plan look stale to a proof that runs just after it.
                    None if !step.status.conditions.is_true(PLAN_FRESH) => {
                        step.condition(PLAN_FRESH, true, why);
                    }
                    None => {}
                }
                step.enter(Phase::Merged, why);
            }
            Self::Closing(ending) => {
                let why = Why::new(Reason::Closing, &ending.why.message);
                step.condition(PULL_REQUEST_OPENED, true, &why);
            }
            Self::End(Ending { phase, why }) => {
                end(step, *phase, why).condition(PULL_REQUEST_OPENED, false, why);
            }
            Self::Leave(Ending { phase, why }) => _ = step.enter(*phase, why),
            Self::Abandon { ending, orphan } => {
                let message = format!("{} {orphan}", ending.why.message);
                end(step, ending.phase, &Why::new(ending.why.reason, message));
            }
            Self::Delayed(delay, give_up) => {
                delay.record(step);
                let planned = step.status.wake_at.get(Function::PullRequest);
                let is_held = step.status.phase == Phase::AutoMergeQueued && delay.wait.is_none();
                let sooner = give_up.or(is_held.then(|| step.now + RETRY_WHILE_HELD));
                if let Some(at) = sooner.filter(|&at| Some(at) < planned) {
                    step.look_again_at(at);
                }
            }
        }
    }
}

impl Wait {
    fn apply(&self, step: &mut Step) {
        let approval = Why::of_condition(step.status, APPROVED);
        step.enter(self.phase, &self.why);
        if let Some((r#type, holds, why)) = &self.condition {
            step.condition(r#type, *holds, why);
        }
        if Why::of_condition(step.status, APPROVED) != approval {
            step.tell_triage();
        }
        // A person gets a whole review's time, however long the request had waited for a window.
        if approval.is_some_and(|(_, why)| why.reason == Reason::OutsideMergeWindow)
            && self.phase == Phase::AwaitingApproval
            && self.until.is_none()
        {
            step.keep_time(REVIEW_TIME);
        }
        let poll = step.now + poll_interval(step.status, step.now).max(self.shortest_poll);
        if let Some(opens) = self.until.filter(|_| self.phase == Phase::AwaitingApproval) {
            step.keep_time(opens.duration_since(step.now) + TIME_TO_USE_WINDOW);
        }
        step.look_again_at(self.until.map_or(poll, |until| until.min(poll)));
    }
}

fn change_pull(step: &mut Step, change: impl FnOnce(&mut PullRequestStatus)) {
    step.status.pull_request.as_mut().map(change);
}

fn end<'a, 'b>(step: &'a mut Step<'b>, phase: Phase, why: &Why) -> &'a mut Step<'b> {
    if phase == Phase::Superseded {
        step.condition(PLAN_FRESH, false, why);
    }
    step.enter(phase, why)
}
