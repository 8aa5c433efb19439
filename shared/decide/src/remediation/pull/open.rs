//! Committing the proven edit, opening its pull request, and bringing that to the right people.

use stanch_api::{
    ConditionStatus, PullRequestStatus, Reason, RemediationPhase as Phase,
    request_condition::CONVENTIONS_FOLLOWED,
};
use stanch_pulls::PullRequest;

use super::{Look, Next, Read, Ready, Update, Write};
use crate::remediation::{
    Delay, Why, conventions, description, ending::Ending, plan, proof::ProofState,
};

impl Look<'_> {
    pub(super) fn open(&self) -> Ready<Next> {
        self.require_unpaused()?;
        let (facts, conventions) = (self.facts, &self.facts.inputs.conventions);
        let head = facts.target_head.as_ref().ok_or(Read::AllForOpening)?;
        if self.is_base_dropped()? {
            return self.end_unopened(Ending::superseded(plan::base_dropped(self.source)));
        }
        let proof = self.proof()?;
        if proof != ProofState::Current {
            let mut message =
                "The target branch has moved, so the edit is being proven again.".to_owned();
            if let ProofState::Unavailable(why) = proof {
                message = format!("{message} {}", why.message);
            }
            return Ok(self.delayed(Delay::new(Reason::BranchMoved, message)));
        }
        if let Err(path) = facts.fits.as_ref().ok_or(Read::Fits)? {
            let message = format!(
                "{path} differs between the repository and its archive, as .gitattributes can make it: edit it by hand."
            );
            return self.fail(Why::new(Reason::ArchiveDiffers, message));
        }
        if !self.request.is_held_for_cleanup() {
            self.write(Write::HoldForCleanup)?;
        }
        self.write_or_fail(Write::Commit {
            message: conventions::commit_message(self.request, conventions),
            is_at_base: head.as_ref() == Some(&self.source.base_commit),
        })?;
        let background = facts.background.as_ref().ok_or(Read::Background)?;
        self.write_or_fail(Write::Open {
            title: conventions::title(self.request, conventions),
            body: description::body(self.request, background),
            is_draft: conventions.draft == Some(true),
        })?;
        Err(Read::PullRequestOfBranch.into())
    }

    /// Has `policy` asked for a proof at the target branch's head, where one is due.
    pub(super) fn proof(&self) -> Ready<ProofState> {
        let head = self.facts.target_head.as_ref().ok_or(Read::TargetHead)?;
        let delivery_id = self.facts.inputs.delivery_id.as_deref();
        let state = ProofState::of(self.status, head.as_deref(), delivery_id);
        if state == ProofState::Due {
            self.update(Update::AskForProof)?;
        }
        Ok(state)
    }

    /// A host that has understood and said no will say it again, and a person has to be told.
    fn write_or_fail(&self, write: Write) -> Ready<()> {
        let Err(delay) = self.attempt(write)? else {
            return Ok(());
        };
        Err(match delay.why.reason {
            Reason::Conflict => self.fail(Why::new(Reason::BranchTaken, delay.why.message))?,
            Reason::RefusedByRepository | Reason::Invalid => self.fail(delay.why)?,
            _ => self.delayed(delay),
        })
    }

    fn fail(&self, why: Why) -> Ready<Next> {
        let phase = Phase::Failed;
        self.end_unopened(Ending { phase, why })
    }

    /// Also takes up a pull request that an earlier look opened and did not record.
    pub(super) fn record_opened(&self, pull: &PullRequest) -> Ready<Next> {
        let head = pull.head_commit.clone();
        let head_sha = match (&self.facts.committed, self.facts.is_own_head) {
            (Some(committed), _) => committed.clone(),
            (None, None) => return Err(Read::IsOwnHead { head }.into()),
            (None, Some(true)) => head,
            // A person has pushed since, so no commit of the branch is Stanch's for sure.
            (None, Some(false)) => "0".repeat(40),
        };
        Ok(Next::Update(Update::Opened(PullRequestStatus {
            number: pull.number,
            url: pull.url.clone(),
            head_sha,
            merge_commit: None,
            reminded_at: None,
            conflict_since: None,
        })))
    }

    /// Sets labels and reviewers once, so that a person may take them off. Whatever goes wrong here
    /// shows in a condition, and stops nothing.
    pub(super) fn route(&self, pull: &PullRequest) -> Ready<()> {
        let (inputs, conditions) = (&self.facts.inputs, &self.status.conditions);
        if conditions.is_true(CONVENTIONS_FOLLOWED) || conditions.is_false(CONVENTIONS_FOLLOWED) {
            return Ok(());
        }
        let mut unmet = inputs.routing_problems.clone();
        if self.facts.has_just_opened() && inputs.conventions.draft == Some(true) && !pull.is_draft
        {
            unmet.push("the repository allows no drafts".to_owned());
        }
        if inputs.routing.is_empty() && unmet.is_empty() {
            return Ok(());
        }
        let routed = if inputs.routing.is_empty() {
            Ok(())
        } else {
            self.attempt_aside(Write::Route(inputs.routing.clone()))?
        };
        unmet.extend_from_slice(&self.facts.unrouted);
        let (status, why) = match routed {
            Err(delay) => (ConditionStatus::Unknown, delay.why),
            Ok(()) if unmet.is_empty() => {
                let message = "The pull request has its labels and reviewers.";
                (true.into(), Why::new(Reason::ConventionsMet, message))
            }
            Ok(()) => {
                let message = format!("Not all could be set: {}.", unmet.join("; "));
                (false.into(), Why::new(Reason::ConventionsUnmet, message))
            }
        };
        self.update(Update::Condition(CONVENTIONS_FOLLOWED, status, why))
    }
}
