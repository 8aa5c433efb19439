//! Following an open pull request: reviews, auto-merge, a person's commits, and the merge.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    Function, Managed, RemediationPhase as Phase,
    request_condition::{APPROVED, PLAN_FRESH},
};
use stanch_decide::remediation::{
    Why, description,
    follow::Ending,
    phases::{REMIND_AFTER, Step, poll_interval, time_in_phase},
    reason,
};
use stanch_forge::{MergeOutcome, Mergeable, PullRequest, Review, Thread};
use stanch_remediation::Setback;

use crate::session::Session;

/// With a webhook, polling only covers a call that was lost.
const POLL_WITH_WEBHOOK: SignedDuration = SignedDuration::from_mins(1);
/// How long a host may be unable to either merge or queue before a person is asked.
const AUTO_MERGE_PATIENCE: SignedDuration = SignedDuration::from_mins(30);

fn approval(review: &Review) -> Why {
    if !review.changes_requested_by.is_empty() {
        Why::new(
            "ChangesRequested",
            format!(
                "{} asked for changes.",
                review.changes_requested_by.join(", ")
            ),
        )
    } else if review.is_approved() {
        Why::new(
            "Approved",
            format!(
                "{} approved the pull request; it waits to be merged.",
                review.approved_by.join(", ")
            ),
        )
    } else {
        Why::new("AwaitingReview", "The pull request waits for a review.")
    }
}

impl Session<'_> {
    pub fn has_foreign_commits(&self, pull: &PullRequest) -> bool {
        self.request
            .state()
            .pull_request
            .as_ref()
            .is_some_and(|ours| ours.head_sha != pull.head_commit)
            || pull.base_branch != self.source.target_branch
    }

    async fn wait_in(
        &mut self,
        phase: Phase,
        why: &Why,
        also: impl Fn(&mut Step) + Send + Sync,
    ) -> Result<(), Setback> {
        let has_webhook = self.repository.webhook_secret_ref.is_some() && phase != Phase::PRCreated;
        let least = if has_webhook {
            POLL_WITH_WEBHOOK
        } else {
            SignedDuration::ZERO
        };
        self.write(|step| {
            also(step.enter(phase, why));
            step.look_again_in(poll_interval(step.status, step.now).max(least));
        })
        .await
    }

    async fn await_review(&mut self, review: &Review) -> Result<(), Setback> {
        let why = approval(review);
        self.wait_in(Phase::AwaitingApproval, &why, |step| {
            step.condition(APPROVED, review.is_approved(), &why);
        })
        .await
    }

    fn may_auto_merge(&self) -> bool {
        let status = self.request.state();
        status.effective_approval_required == Some(false)
            && matches!(status.phase, Phase::PRCreated | Phase::AutoMergeQueued)
    }

    /// The first step for a pull request that was opened just now, and so has no reviews to read.
    pub async fn hand_to_reviewers(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        if self.may_auto_merge() {
            // The next look reads the pull request afresh, as a merge requires.
            let why = Why::new(
                "Opened",
                format!("The pull request {} may merge unreviewed.", pull.url),
            );
            return self
                .write(|step| _ = step.explain(&why).look_again_in(SignedDuration::ZERO))
                .await;
        }
        self.await_review(&Review::default()).await
    }

    pub async fn follow(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        if self.has_foreign_commits(pull) || self.request.state().phase == Phase::NeedsIntervention
        {
            return self.step_back(pull).await;
        }
        if pull.mergeable == Mergeable::Conflict && self.is_lasting_conflict().await? {
            let why = Why::new(
                "MergeConflict",
                format!("The edit now conflicts with {}.", pull.base_branch),
            );
            return self
                .close(
                    Some(pull.clone()),
                    &Ending {
                        phase: Phase::Superseded,
                        why,
                    },
                )
                .await;
        }
        let is_proven = self.is_proven_at_head().await?;
        let review = self.forge.review(pull).await?;
        if self.may_auto_merge() {
            if review.changes_requested_by.is_empty() {
                return self.auto_merge(pull, is_proven).await;
            }
            self.stop_auto_merge(pull).await?;
        }
        self.await_review(&review).await?;
        self.remind(pull).await
    }

    /// A branch cannot conflict with the commit that it was made from, whatever a host says while
    /// it is still checking.
    async fn is_lasting_conflict(&self) -> Result<bool, Setback> {
        Ok(self
            .forge
            .branch_head(&self.source.target_branch)
            .await?
            .is_some_and(|head| head != self.source.base_commit))
    }

    async fn stop_auto_merge(&self, pull: &PullRequest) -> stanch_forge::Result<()> {
        if self.forge.auto_merge_enabled(pull).await? {
            self.forge.disable_auto_merge(pull, &self.guard).await?;
        }
        Ok(())
    }

    async fn auto_merge(&mut self, pull: &PullRequest, is_proven: bool) -> Result<(), Setback> {
        let status = self.request.state();
        let is_queued = status.phase == Phase::AutoMergeQueued;
        let has_waited = time_in_phase(status, self.context.now()) > AUTO_MERGE_PATIENCE;
        let outcome = if is_queued {
            // Only a person or the host turns it off, and neither is to be overruled.
            let is_on = self.forge.auto_merge_enabled(pull).await?;
            if is_on {
                Ok(MergeOutcome::Queued)
            } else {
                Err("Auto-merge was turned off.".to_owned())
            }
        } else if is_proven {
            match self
                .forge
                .merge_or_queue(pull, &pull.head_commit, &self.guard)
                .await
            {
                Err(stanch_forge::Error::Refused(cause)) => Err(format!(
                    "The repository does not allow an unreviewed merge: {cause}."
                )),
                outcome => Ok(outcome?),
            }
        } else {
            Ok(MergeOutcome::NotYet)
        };
        let unreviewed = Why::new(
            "NotRequired",
            "The policy lets a built-in rule's change merge unreviewed.",
        );
        let waive = |step: &mut Step| _ = step.condition(APPROVED, true, &unreviewed);
        let to_a_person = match outcome {
            Ok(MergeOutcome::Merged) => {
                self.write(waive).await?;
                let merged = self.forge.pull_request(pull.number).await?;
                return self.merged(&merged).await;
            }
            Ok(MergeOutcome::Queued) => {
                let why = Why::new(
                    "AutoMergeEnabled",
                    "The host merges the pull request once the repository's rules are met.",
                );
                return self.wait_in(Phase::AutoMergeQueued, &why, waive).await;
            }
            Ok(MergeOutcome::NotYet) if !has_waited => {
                let why = Why::new(
                    "NotMergeableYet",
                    "The pull request cannot be merged or queued yet.",
                );
                return self.wait_in(Phase::PRCreated, &why, |_| {}).await;
            }
            Ok(MergeOutcome::NotYet) => {
                "The pull request could not be merged or queued.".to_owned()
            }
            Err(cause) => cause,
        };
        let why = Why::new(
            "AutoMergeUnavailable",
            format!("{to_a_person} It waits for a person."),
        );
        self.wait_in(Phase::AwaitingApproval, &why, |step| {
            _ = step.condition(APPROVED, false, &why)
        })
        .await
    }

    async fn remind(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        let status = self.request.state();
        let was_reminded = status
            .pull_request
            .as_ref()
            .is_some_and(|ours| ours.reminded_at.is_some());
        let Some(deadline) = status
            .deadline
            .as_ref()
            .filter(|_| !was_reminded && time_in_phase(status, self.context.now()) >= REMIND_AFTER)
        else {
            return Ok(());
        };
        let message = format!(
            "Stanch closes it at {} unless it is merged.",
            deadline.0.strftime("%F %H:%M UTC")
        );
        let note = description::note("This fix is still waiting.", &message);
        self.forge
            .comment_once(
                Thread::PullRequest(pull.number),
                "reminder",
                &note,
                &self.guard,
            )
            .await?;
        self.write(|step| {
            step.explain(&Why::new(
                "ReviewOverdue",
                format!("The pull request has waited for two days. {message}"),
            ));
            step.status
                .pull_request
                .iter_mut()
                .for_each(|ours| ours.reminded_at = Some(Time(step.now)));
            step.status.wake_at.set(Function::Triage, step.now);
        })
        .await
    }

    /// A person has taken over the branch: Stanch stops writing, and only watches for the merge.
    async fn step_back(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        let message = "Someone else has changed this branch or its base, so the edit is no longer the one that Stanch proved. \
            Stanch will not merge, change or delete it. If it is merged, Stanch still verifies the planned value.";
        if self.request.state().phase != Phase::NeedsIntervention {
            self.stop_auto_merge(pull).await?;
            let note = description::note("Automation has stopped.", message);
            self.forge
                .comment_once(
                    Thread::PullRequest(pull.number),
                    "stopped",
                    &note,
                    &self.guard,
                )
                .await?;
        }
        let why = Why::new(reason::FOREIGN_COMMITS, message);
        self.wait_in(Phase::NeedsIntervention, &why, |step| {
            _ = step.condition(PLAN_FRESH, false, &why)
        })
        .await
    }

    pub async fn merged(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        let Some(commit) = &pull.merge_commit else {
            return Err(Setback::new(
                "MergeCommitPending",
                &"The pull request is merged, and the host has not named the merge commit yet.",
            ));
        };
        let by = pull
            .merged_by
            .as_ref()
            .map(|name| format!(" by {name}"))
            .unwrap_or_default();
        let why = Why::new(
            "Merged",
            format!("The pull request was merged{by} as {commit}."),
        );
        let is_as_planned = !self.has_foreign_commits(pull);
        self.write(|step| {
            step.status
                .pull_request
                .iter_mut()
                .for_each(|ours| ours.merge_commit = Some(commit.clone()));
            if !step.status.conditions.is_true(APPROVED) {
                step.condition(APPROVED, true, &why);
            }
            // Our own merge makes the plan look stale to a proof that runs just after it.
            if is_as_planned && !step.status.conditions.is_true(PLAN_FRESH) {
                step.condition(PLAN_FRESH, true, &why);
            }
            step.enter(Phase::Merged, &why);
        })
        .await?;
        if let Err(error) = self.delete_branch(pull).await {
            tracing::info!(%error, "the merged branch stays");
        }
        Ok(())
    }

    /// Deletes the branch, unless it holds a person's work.
    pub async fn delete_branch(&self, pull: &PullRequest) -> stanch_forge::Result<()> {
        if !self.has_foreign_commits(pull) {
            self.forge
                .delete_branch(&self.request.branch(), &pull.head_commit, &self.guard)
                .await?;
        }
        Ok(())
    }
}
