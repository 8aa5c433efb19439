//! Merging without a review, as far as the team's windows and the repository's own rules allow.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{
    Reason, RemediationPhase as Phase,
    request_condition::{APPROVED, PULL_REQUEST_OPENED},
};
use stanch_pulls::{MergeOutcome, Mergeable, PullRequest};

use super::{Look, Read, Ready, Update, Wait, Write};
use crate::remediation::{Why, phases::time_in_phase, proof::ProofState, windows::Window};

/// Until CI has registered its checks, a host calls a new pull request ready to merge.
const CHECKS_START_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// How long a host may be unable to either merge or queue before a person is asked.
const PATIENCE: SignedDuration = SignedDuration::from_mins(30);
/// A window counts as closed this much early, so that the host's auto-merge is off by its end.
const CLOSING_MARGIN: SignedDuration = SignedDuration::from_mins(1);
/// Each window restarts the deadline, so this ends the waiting of a change that none lets through.
const LONGEST_WAIT_FOR_WINDOWS: SignedDuration = SignedDuration::from_hours(8 * 24);

pub(super) fn waiver() -> Why {
    let message = "The policy lets a built-in rule's change merge unreviewed.";
    Why::new(Reason::NotRequired, message)
}

impl Look<'_> {
    /// Once it has been left to a person, it stays theirs.
    pub(super) fn may_auto_merge(&self) -> bool {
        let is_on_its_way = match self.status.phase {
            Phase::PRCreated | Phase::AutoMergeQueued => true,
            Phase::AwaitingApproval => {
                self.status.reason_of(APPROVED) == Some(Reason::OutsideMergeWindow)
            }
            _ => false,
        };
        is_on_its_way && self.status.effective_approval_required == Some(false)
    }

    pub(super) fn is_auto_merge_on(&self, pull: &PullRequest) -> Ready<bool> {
        let known = pull.auto_merge.or(self.facts.is_auto_merge_on);
        Ok(known.ok_or(Read::IsAutoMergeOn)?)
    }

    pub(super) fn auto_merge(
        &self,
        pull: &PullRequest,
        proof: &ProofState,
        is_on: bool,
    ) -> Ready<Update> {
        // While it waits for a window, only a person can have turned it on, which is their review.
        let is_ours = is_on && !self.is_in(Phase::AwaitingApproval);
        let is_unproven = is_ours && matches!(proof, ProofState::Unavailable(_));
        let obstacle = self.before_merging(pull).or_else(|| {
            let message =
                "Auto-merge is off until the edit is proven at the head of the target branch.";
            let why = Why::new(Reason::NotProven, message);
            is_unproven.then(|| Update::Wait(self.wait_in(Phase::PRCreated, why)))
        });
        if self.is_in(Phase::AutoMergeQueued) && !is_on && pull.mergeable != Mergeable::Behind {
            // Only a person or the host turns it off, and neither is to be overruled.
            let cause = "Auto-merge was turned off, or the pull request left the merge queue.";
            return Ok(self.leave_to_a_person(cause));
        }
        if let Some(obstacle) = obstacle {
            if is_ours {
                self.write(Write::StopAutoMerge)?;
            }
            return Ok(obstacle);
        }
        if is_ours {
            return Ok(self.wait_in_queue());
        }
        if self.is_in(Phase::AwaitingApproval) {
            let why = Why::new(Reason::AwaitingChecks, "A merge window has opened.");
            return Ok(Update::Wait(self.wait_in(Phase::PRCreated, why)));
        }
        self.merge(pull, proof)
    }

    /// What keeps the pull request from an unreviewed merge, whatever its proof and its checks say.
    pub(super) fn before_merging(&self, pull: &PullRequest) -> Option<Update> {
        if pull.is_draft {
            return Some(self.leave_to_a_person("The pull request is a draft."));
        }
        if pull.mergeable == Mergeable::Behind {
            let message = format!(
                "The repository merges only a branch that is up to date, and {} has moved on. Update the branch and merge it.",
                pull.base_branch
            );
            let why = Why::new(Reason::BehindBase, message);
            return Some(Update::Wait(self.await_person(why, false)));
        }
        let opened = self.status.conditions.get(PULL_REQUEST_OPENED);
        let opened = opened.map_or(self.now, |opened| opened.last_transition_time.0);
        match self.window() {
            Window::Always | Window::OpenUntil(_) => None,
            Window::ClosedUntil(opens) if opens < opened + LONGEST_WAIT_FOR_WINDOWS => {
                Some(self.await_window(opens))
            }
            Window::ClosedUntil(_) => {
                Some(self.leave_to_a_person("It did not merge in a week's merge windows."))
            }
            Window::Never => Some(self.leave_to_a_person(
                "No merge window opens, as Stanch knows none of their time zones.",
            )),
        }
    }

    fn window(&self) -> Window {
        let windows = self.facts.inputs.conventions.merge_windows.as_deref();
        let at = |time| Window::at(windows.unwrap_or_default(), time);
        match at(self.now) {
            Window::OpenUntil(end) if end <= self.now + CLOSING_MARGIN => at(end),
            Window::OpenUntil(end) => Window::OpenUntil(end - CLOSING_MARGIN),
            other => other,
        }
    }

    fn await_window(&self, opens: Timestamp) -> Update {
        let message = format!(
            "The pull request merges by itself in the next merge window, from {}. A person may merge it sooner.",
            opens.strftime("%F %H:%M UTC")
        );
        Update::Wait(Wait {
            until: Some(opens),
            ..self.await_person(Why::new(Reason::OutsideMergeWindow, message), false)
        })
    }

    pub(super) fn let_checks_start(&self) -> Update {
        let message = "The pull request may merge unreviewed, once the repository's checks have had time to start.";
        let remaining = CHECKS_START_WITHIN - time_in_phase(self.status, self.now);
        Update::Stay(Why::new(Reason::AwaitingChecks, message), remaining)
    }

    fn merge(&self, pull: &PullRequest, proof: &ProofState) -> Ready<Update> {
        let waited = time_in_phase(self.status, self.now);
        if waited < CHECKS_START_WITHIN {
            return Ok(self.let_checks_start());
        }
        if *proof == ProofState::Current {
            let head = pull.head_commit.clone();
            match self.attempt(Write::Merge { head })? {
                Ok(()) if self.facts.merge == Some(MergeOutcome::Queued) => {
                    return Ok(self.wait_in_queue());
                }
                Err(delay) if delay.why.reason == Reason::RefusedByRepository => {
                    let cause = delay.why.message;
                    return Ok(self.leave_to_a_person(&format!(
                        "The repository does not allow an unreviewed merge: {cause}."
                    )));
                }
                Err(delay) if delay.why.reason != Reason::Conflict => {
                    return Err(self.delayed(delay));
                }
                Ok(()) | Err(_) => {}
            }
        }
        if waited >= PATIENCE {
            return Ok(self.leave_to_a_person("The pull request could not be merged or queued."));
        }
        let message = "The pull request cannot be merged or queued yet.";
        let wait = (waited - CHECKS_START_WITHIN).max(SignedDuration::from_secs(4)) / 2;
        Ok(Update::Stay(
            Why::new(Reason::NotMergeableYet, message),
            wait,
        ))
    }

    fn wait_in_queue(&self) -> Update {
        let message = "The host merges the pull request once the checks and reviews that the repository requires are there.";
        let why = Why::new(Reason::AutoMergeEnabled, message);
        Update::Wait(Wait {
            condition: Some((APPROVED, true, waiver())),
            until: match self.window() {
                Window::OpenUntil(closes) => Some(closes),
                _ => None,
            },
            ..self.wait_in(Phase::AutoMergeQueued, why)
        })
    }

    fn leave_to_a_person(&self, cause: &str) -> Update {
        let message = format!("{cause} It waits for a person.");
        let why = Why::new(Reason::AutoMergeUnavailable, message);
        Update::Wait(self.await_person(why, false))
    }
}
