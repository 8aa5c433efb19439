//! Following an open pull request: reviews, auto-merge, a person's commits, and the merge.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    Function, Managed, Reason, RemediationPhase as Phase,
    request_condition::{APPROVED, PLAN_FRESH, PULL_REQUEST_OPENED},
};
use stanch_decide::remediation::{
    Why, description,
    follow::Ending,
    phases::{REMIND_AFTER, Step, poll_interval, time_in_phase},
    plan,
};
use stanch_forge::{Mergeable, PullRequest, Review, Thread};
use stanch_remediation::Setback;

use crate::session::Session;

/// With a webhook, polling only covers a call that was lost.
const POLL_WITH_WEBHOOK: SignedDuration = SignedDuration::from_mins(1);
const LASTING_CONFLICT: SignedDuration = SignedDuration::from_mins(1);

fn approval(review: &Review) -> Why {
    if !review.changes_requested.is_empty() {
        Why::new(
            Reason::ChangesRequested,
            format!(
                "{} asked for changes.",
                review
                    .changes_requested
                    .iter()
                    .map(|request| request.by.as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        )
    } else if review.is_approved() {
        Why::new(
            Reason::Approved,
            format!(
                "{} approved the pull request; it waits to be merged.",
                review.approved_by.join(", ")
            ),
        )
    } else {
        Why::new(
            Reason::AwaitingReview,
            "The pull request waits for a review.",
        )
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

    pub async fn wait_in(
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

    /// The first step for a pull request that was opened just now, and so has no reviews to read.
    pub async fn hand_to_reviewers(&mut self) -> Result<(), Setback> {
        if self.may_auto_merge() {
            return self.let_checks_start().await;
        }
        self.await_review(&Review::default()).await
    }

    pub async fn follow(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        if self.has_foreign_commits(pull) || self.request.state().phase == Phase::NeedsIntervention
        {
            return self.step_back(pull).await;
        }
        if self.request.state().reason_of(PULL_REQUEST_OPENED) == Some(Reason::Closing) {
            let why = Why::new(
                Reason::Opened,
                "The cause for closing it has passed, and the pull request stays open.",
            );
            self.write(|step| _ = step.condition(PULL_REQUEST_OPENED, true, &why))
                .await?;
        }
        if self.has_lasting_conflict(pull).await? {
            let why = Why::new(
                Reason::MergeConflict,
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
        let head = self.forge.branch_head(&self.source.target_branch).await?;
        // `policy` checks this too, but a merge that needs no person must not wait for it or rest on it.
        if let Some(head) = head.as_ref().filter(|_| self.may_auto_merge())
            && !self
                .forge
                .is_ancestor(&self.source.base_commit, head)
                .await?
        {
            let ending = Ending {
                phase: Phase::Superseded,
                why: plan::base_dropped(&self.source),
            };
            return self.close(Some(pull.clone()), &ending).await;
        }
        let is_proven = self.is_proven_at(head).await?;
        let review = self.forge.review(pull).await?;
        if !self.may_auto_merge() {
            self.await_review(&review).await?;
        } else if review.changes_requested.is_empty() {
            self.auto_merge(pull, is_proven).await?;
        } else {
            self.stop_auto_merge(pull).await?;
            self.await_review(&review).await?;
        }
        self.remind(pull).await
    }

    /// Gitea reports a conflict while it is still checking, so one report is not enough.
    async fn has_lasting_conflict(&mut self, pull: &PullRequest) -> Result<bool, Setback> {
        let now = self.context.now();
        let recorded = self
            .request
            .state()
            .pull_request
            .as_ref()
            .and_then(|ours| ours.conflict_since.clone());
        let since =
            (pull.mergeable == Mergeable::Conflict).then(|| recorded.clone().unwrap_or(Time(now)));
        if since != recorded {
            self.write(|step| {
                step.status
                    .pull_request
                    .iter_mut()
                    .for_each(|ours| ours.conflict_since.clone_from(&since))
            })
            .await?;
        }
        Ok(since.is_some_and(|since| now.duration_since(since.0) >= LASTING_CONFLICT))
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
                Reason::ReviewOverdue,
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
        let why = Why::new(Reason::ForeignCommits, message);
        self.wait_in(Phase::NeedsIntervention, &why, |step| {
            _ = step.condition(PLAN_FRESH, false, &why)
        })
        .await
    }

    pub async fn merged(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        let Some(commit) = &pull.merge_commit else {
            return Err(Setback::new(
                Reason::MergeCommitPending,
                &"The pull request is merged, and the host has not named the merge commit yet.",
            ));
        };
        let by = pull
            .merged_by
            .as_ref()
            .map(|name| format!(" by {name}"))
            .unwrap_or_default();
        let why = Why::new(
            Reason::Merged,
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
}
