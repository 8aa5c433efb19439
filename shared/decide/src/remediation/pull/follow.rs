//! Following a pull request: reviews, a person's commits, a target branch that moves, and the merge.

use jiff::SignedDuration;
use stanch_api::{
    Reason, RemediationPhase as Phase,
    request_condition::{APPROVED, CONVENTIONS_FOLLOWED, PLAN_FRESH, PULL_REQUEST_OPENED},
};
use stanch_pulls::{Mergeable, PullRequest, Review};

use super::{Look, Next, Read, Ready, Update, Wait, Write, is_ours};
use crate::remediation::{
    Delay, Why, description,
    ending::Ending,
    phases::{REMIND_AFTER, time_in_phase},
    plan,
};

/// With a webhook, polling only covers a call that was lost.
const POLL_WITH_WEBHOOK: SignedDuration = SignedDuration::from_mins(1);
const LASTING_CONFLICT: SignedDuration = SignedDuration::from_mins(1);
const MAX_QUOTED_BYTES: usize = 300;

fn foreign_commits() -> Why {
    let message = "Someone else has changed this branch or its base, so the edit is no longer the one that Stanch proved. \
        Stanch will not merge, change or delete it. If it is merged, Stanch verifies what was merged.";
    Why::new(Reason::ForeignCommits, message)
}

fn standing(review: &Review) -> Why {
    if !review.changes_requested.is_empty() {
        let objections = review.changes_requested.iter().map(|request| {
            let comment = request.comment.truncated(MAX_QUOTED_BYTES);
            match comment.split_whitespace().collect::<Vec<_>>().join(" ") {
                words if words.is_empty() => format!("{} asked for changes.", request.by),
                words => format!("{} asked for changes: \"{words}\"", request.by),
            }
        });
        let message = objections.collect::<Vec<_>>().join(" ");
        Why::new(Reason::ChangesRequested, message)
    } else if review.is_approved() {
        let names = review.approved_by.join(", ");
        let message = format!("{names} approved the pull request; it waits to be merged.");
        Why::new(Reason::Approved, message)
    } else {
        Why::new(
            Reason::AwaitingReview,
            "The pull request waits for a review.",
        )
    }
}

impl Look<'_> {
    pub(super) fn follow(&self, pull: &PullRequest) -> Ready<Next> {
        // A pull request that was opened just now has nothing to read yet.
        if self.facts.has_just_opened() {
            self.route(pull)?;
            return Ok(Next::Finish(if self.may_auto_merge() {
                self.before_merging(pull)
                    .unwrap_or_else(|| self.let_checks_start())
            } else {
                self.await_review(&Review::default())
            }));
        }
        if self.is_foreign(pull) || self.is_in(Phase::NeedsIntervention) {
            return self.step_back(pull);
        }
        if self.is_closing() && self.facts.close_begun().is_none() {
            let message = "The cause for closing it has passed, and the pull request stays open.";
            let why = Why::new(Reason::Opened, message);
            self.update(Update::Condition(PULL_REQUEST_OPENED, true.into(), why))?;
        }
        if self.has_lasting_conflict(pull)? {
            let message = format!("The edit now conflicts with {}.", pull.base_branch);
            let why = Why::new(Reason::MergeConflict, message);
            return self.close(pull, Ending::superseded(why));
        }
        let base_dropped = || Ending::superseded(plan::base_dropped(self.source));
        // A merge that the host holds must be stopped even if the reviews cannot be read.
        if self.is_in(Phase::AutoMergeQueued) && self.is_base_dropped()? {
            return self.close(pull, base_dropped());
        }
        self.route(pull)?;
        let review = self.facts.review.as_ref().ok_or(Read::Review)?;
        let is_auto_merge_on = self.may_auto_merge() && self.is_auto_merge_on(pull)?;
        // No host can be told which base to merge onto, so the head is the last thing to be read.
        if self.is_base_dropped()? {
            return self.close(pull, base_dropped());
        }
        let proof = self.proof()?;
        let update = if !review.changes_requested.is_empty() {
            self.answer_objection(is_auto_merge_on)?;
            self.await_review(review)
        } else if self.may_auto_merge() {
            self.auto_merge(pull, &proof, is_auto_merge_on)?
        } else {
            self.await_review(review)
        };
        self.remind_after(update)
    }

    /// `policy` checks this too, but nothing here waits for it or rests on it.
    pub(super) fn is_base_dropped(&self) -> Ready<bool> {
        let head = self.facts.target_head.clone().ok_or(Read::TargetHead)?;
        match head.filter(|head| *head != self.source.base_commit) {
            Some(head) => Ok(!self.facts.is_base_kept.ok_or(Read::IsBaseKept { head })?),
            None => Ok(false),
        }
    }

    /// Gitea reports a conflict while it is still checking, so one report is not enough.
    fn has_lasting_conflict(&self, pull: &PullRequest) -> Ready<bool> {
        let ours = self.status.pull_request.as_ref();
        let since = ours.and_then(|ours| ours.conflict_since.as_ref());
        let is_reported = pull.mergeable == Mergeable::Conflict;
        if is_reported != since.is_some() {
            self.update(Update::Conflict(is_reported))?;
        }
        Ok(
            is_reported
                && since.is_some_and(|at| self.now.duration_since(at.0) >= LASTING_CONFLICT),
        )
    }

    fn answer_objection(&self, is_auto_merge_on: bool) -> Ready<()> {
        if is_auto_merge_on {
            self.write(Write::StopAutoMerge)?;
        }
        let message = "Stanch does not revise a pull request, and will not merge this one. Push your change to \
            this branch and merge it, and Stanch verifies what was merged. Close it to reject the fix.";
        // The status matters more than the reply, which the next look tries again.
        self.attempt_aside(comment("changes", "Changes were requested.", message))
            .map(drop)
    }

    fn await_review(&self, review: &Review) -> Update {
        let why = match (standing(review), Why::of_condition(self.status, APPROVED)) {
            // Why it did not merge by itself stays in sight until a reviewer has spoken.
            (now, Some((_, before)))
                if now.reason == Reason::AwaitingReview
                    && matches!(
                        before.reason,
                        Reason::AutoMergeUnavailable | Reason::BehindBase
                    ) =>
            {
                before
            }
            (now, _) => now,
        };
        Update::Wait(self.await_person(why, review.is_approved()))
    }

    pub(super) fn await_person(&self, why: Why, is_approved: bool) -> Wait {
        let unmet = Why::of_condition(self.status, CONVENTIONS_FOLLOWED)
            .filter(|(_, unmet)| unmet.reason == Reason::ConventionsUnmet);
        let message = match unmet {
            Some((_, unmet)) => format!("{} {}", why.message, unmet.message),
            None => why.message.clone(),
        };
        let shown = Why::new(why.reason, message);
        Wait {
            condition: Some((APPROVED, is_approved, why)),
            ..self.wait_in(Phase::AwaitingApproval, shown)
        }
    }

    pub(super) fn wait_in(&self, phase: Phase, why: Why) -> Wait {
        let has_webhook = self.facts.inputs.has_webhook && phase != Phase::PRCreated;
        Wait {
            phase,
            why,
            condition: None,
            shortest_poll: if has_webhook {
                POLL_WITH_WEBHOOK
            } else {
                SignedDuration::ZERO
            },
            until: None,
        }
    }

    fn remind_after(&self, update: Update) -> Ready<Next> {
        let ours = self.status.pull_request.as_ref();
        let is_due = ours.is_some_and(|ours| ours.reminded_at.is_none())
            && time_in_phase(self.status, self.now) >= REMIND_AFTER
            && matches!(&update, Update::Wait(wait) if self.is_in(wait.phase) && wait.why.reason != Reason::OutsideMergeWindow);
        let Some(deadline) = self.status.deadline.as_ref().filter(|_| is_due) else {
            return Ok(Next::Finish(update));
        };
        let deadline = deadline.0.strftime("%F %H:%M UTC");
        let message = format!("Stanch closes it at {deadline} unless it is merged.");
        self.update(update)?;
        self.write(comment("reminder", "This fix is still waiting.", &message))?;
        let message = format!("The pull request has waited for two days. {message}");
        let why = Why::new(Reason::ReviewOverdue, message);
        Ok(Next::Finish(Update::Reminded(why)))
    }

    /// A person has taken over the branch: Stanch stops writing, and only watches for the merge.
    pub(super) fn step_back(&self, pull: &PullRequest) -> Ready<Next> {
        let why = foreign_commits();
        if !self.is_in(Phase::NeedsIntervention) {
            if self.is_auto_merge_on(pull)? {
                self.write(Write::StopAutoMerge)?;
            }
            self.write(comment("stopped", "Automation has stopped.", &why.message))?;
        }
        Ok(Next::Finish(Update::Wait(Wait {
            condition: Some((PLAN_FRESH, false, why.clone())),
            ..self.wait_in(Phase::NeedsIntervention, why)
        })))
    }

    pub(super) fn merged(&self, pull: &PullRequest) -> Ready<Next> {
        let Some(commit) = pull.merge_commit.clone() else {
            let message =
                "The pull request is merged, and the host has not named the merge commit yet.";
            return Ok(self.delayed(Delay::new(Reason::MergeCommitPending, message)));
        };
        if !is_ours(self.request) {
            // A branch that stays does no harm.
            _ = self.delete_branch(pull)?;
            return Ok(Next::Done);
        }
        let by = pull.merged_by.as_ref();
        let by = by.map(|name| format!(" by {name}")).unwrap_or_default();
        let message = format!("The pull request was merged{by} as {commit}.");
        let why = Why::new(Reason::Merged, message);
        Ok(Next::Update(Update::Merged {
            commit,
            why,
            foreign: self.is_foreign(pull).then(foreign_commits),
        }))
    }
}

pub(super) fn comment(marker: &'static str, heading: &str, message: &str) -> Write {
    let body = description::note(heading, message);
    Write::Comment { marker, body }
}
