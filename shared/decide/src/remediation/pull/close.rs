//! Ending a request before its merge. The pull request is closed first, so that a merge that wins
//! the race is still seen and verified.

use stanch_api::{Reason, RemediationPhase as Phase, request_condition::PULL_REQUEST_OPENED};
use stanch_pulls::PullRequest;

use super::{Look, Next, OwnBranch, Read, Ready, Update, Write, follow::comment};
use crate::remediation::{Delay, Why, ending::Ending};

impl Look<'_> {
    pub(super) fn close(&self, pull: &PullRequest, ending: Ending) -> Ready<Next> {
        // Only a cancellation closes what a person is working on.
        if ending.phase != Phase::Cancelled && self.is_foreign(pull) {
            if !self.is_in(Phase::NeedsIntervention) {
                return self.step_back(pull);
            }
            let message = format!("{} {} stays open.", ending.why.message, pull.url);
            let why = Why::new(ending.why.reason, message);
            return Ok(Next::Finish(Update::Leave(Ending { why, ..ending })));
        }
        self.require_unpaused()?;
        self.update(Update::Closing(ending))?;
        self.write(Write::Close)?;
        let message = "The pull request still shows as open after it was closed.";
        Ok(self.delayed(Delay::new(Reason::GitHostUnavailable, message)))
    }

    pub(super) fn is_closing(&self) -> bool {
        self.status.reason_of(PULL_REQUEST_OPENED) == Some(Reason::Closing)
    }

    pub(super) fn found_closed(&self, pull: &PullRequest, ending: Option<Ending>) -> Ready<Next> {
        if !self.is_closing() {
            // The branch stays, so that the person can reopen the pull request.
            let message = "A person closed the pull request. The same change is not proposed again for 7 days.";
            let (phase, why) = (Phase::Cancelled, Why::new(Reason::Rejected, message));
            return Ok(Next::Finish(Update::End(Ending { phase, why })));
        }
        // After a crash, what the host showed is gone, and the condition has only its words.
        let ending = self
            .facts
            .close_begun()
            .cloned()
            .or(ending)
            .unwrap_or_else(|| {
                let words = Why::of_condition(self.status, PULL_REQUEST_OPENED);
                let message = words.map(|(_, why)| why.message).unwrap_or_default();
                Ending::superseded(Why::new(Reason::InputChanged, message))
            });
        let heading = format!("{}.", ending.phase);
        self.write(comment("closed", &heading, &ending.why.message))?;
        self.require_deletion(self.delete_branch(pull)?)?;
        Ok(Next::Finish(Update::End(ending)))
    }

    /// Removes a branch that a look made before it could open the pull request.
    pub(super) fn end_unopened(&self, ending: Ending) -> Ready<Next> {
        if self.request.is_held_for_cleanup()
            && let OwnBranch::Untouched(head) =
                self.facts.own_branch.clone().ok_or(Read::OwnBranch)?
        {
            self.require_deletion(self.attempt(Write::DeleteBranch { head })?)?;
        }
        Ok(Next::Finish(Update::End(ending)))
    }

    /// Deletes the branch, unless it holds a person's work.
    pub(super) fn delete_branch(&self, pull: &PullRequest) -> Ready<Result<(), Delay>> {
        if self.is_foreign(pull) {
            return Ok(Ok(()));
        }
        let head = pull.head_commit.clone();
        self.attempt(Write::DeleteBranch { head })
    }

    /// A repository may forbid deleting branches.
    fn require_deletion(&self, outcome: Result<(), Delay>) -> Ready<()> {
        match outcome {
            Err(delay) if delay.why.reason != Reason::RefusedByRepository => {
                Err(self.delayed(delay))
            }
            _ => Ok(()),
        }
    }
}
