//! Merging without a review, as far as the repository's own rules allow.

use jiff::SignedDuration;
use stanch_api::{
    Managed, Reason, RemediationPhase as Phase,
    request_condition::{APPROVED, PLAN_FRESH},
};
use stanch_decide::remediation::{
    Why,
    phases::{Step, time_in_phase},
};
use stanch_forge::{Error, MergeOutcome, PullRequest};
use stanch_remediation::Setback;

use crate::session::Session;

/// Until CI has registered its checks, a host calls a new pull request ready to merge.
const CHECKS_START_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// How long a host may be unable to either merge or queue before a person is asked.
const PATIENCE: SignedDuration = SignedDuration::from_mins(30);

fn waive_review(step: &mut Step) {
    let why = Why::new(
        Reason::NotRequired,
        "The policy lets a built-in rule's change merge unreviewed.",
    );
    step.condition(APPROVED, true, &why);
}

impl Session<'_> {
    pub fn may_auto_merge(&self) -> bool {
        let status = self.request.state();
        status.effective_approval_required == Some(false)
            && matches!(status.phase, Phase::PRCreated | Phase::AutoMergeQueued)
    }

    pub async fn stop_auto_merge(&self, pull: &PullRequest) -> stanch_forge::Result<()> {
        if self.forge.auto_merge_enabled(pull).await? {
            self.forge.disable_auto_merge(pull, &self.guard).await?;
        }
        Ok(())
    }

    pub async fn let_checks_start(&mut self) -> Result<(), Setback> {
        let why = Why::new(
            Reason::AwaitingChecks,
            "The pull request may merge unreviewed, once the repository's checks have had time to start.",
        );
        self.write(|step| {
            let remaining = CHECKS_START_WITHIN - time_in_phase(step.status, step.now);
            step.explain(&why).look_again_in(remaining);
        })
        .await
    }

    pub async fn auto_merge(&mut self, pull: &PullRequest, is_proven: bool) -> Result<(), Setback> {
        let status = self.request.state();
        let waited = time_in_phase(status, self.context.now());
        if status.phase == Phase::AutoMergeQueued {
            return self.watch_queued(pull).await;
        }
        if waited < CHECKS_START_WITHIN {
            return self.let_checks_start().await;
        }
        let outcome = if is_proven {
            self.forge
                .merge_or_queue(pull, &pull.head_commit, &self.guard)
                .await
        } else {
            Ok(MergeOutcome::NotYet)
        };
        match outcome {
            Ok(MergeOutcome::Merged) => {
                self.write(waive_review).await?;
                let merged = self.forge.pull_request(pull.number).await?;
                self.merged(&merged).await
            }
            Ok(MergeOutcome::Queued) => self.wait_in_queue().await,
            Ok(MergeOutcome::NotYet) | Err(Error::Conflict(_)) if waited < PATIENCE => {
                let why = Why::new(
                    Reason::NotMergeableYet,
                    "The pull request cannot be merged or queued yet.",
                );
                self.write(|step| {
                    _ = step.explain(&why).look_again_in(
                        (waited - CHECKS_START_WITHIN).max(SignedDuration::from_secs(4)) / 2,
                    )
                })
                .await
            }
            Ok(MergeOutcome::NotYet) | Err(Error::Conflict(_)) => {
                self.leave_to_a_person("The pull request could not be merged or queued.")
                    .await
            }
            Err(Error::Refused(cause)) => {
                self.leave_to_a_person(&format!(
                    "The repository does not allow an unreviewed merge: {cause}."
                ))
                .await
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn watch_queued(&mut self, pull: &PullRequest) -> Result<(), Setback> {
        // Only a person or the host turns it off, and neither is to be overruled.
        if !self.forge.auto_merge_enabled(pull).await? {
            return self.leave_to_a_person("Auto-merge was turned off.").await;
        }
        if self.request.state().conditions.is_true(PLAN_FRESH) {
            return self.wait_in_queue().await;
        }
        self.forge.disable_auto_merge(pull, &self.guard).await?;
        let why = Why::new(
            Reason::NotProven,
            "Auto-merge is off until the edit is proven at the head of the target branch.",
        );
        self.wait_in(Phase::PRCreated, &why, |_| {}).await
    }

    async fn wait_in_queue(&mut self) -> Result<(), Setback> {
        let why = Why::new(
            Reason::AutoMergeEnabled,
            "The host merges the pull request once the checks and reviews that the repository requires are there.",
        );
        self.wait_in(Phase::AutoMergeQueued, &why, waive_review)
            .await
    }

    async fn leave_to_a_person(&mut self, cause: &str) -> Result<(), Setback> {
        let why = Why::new(
            Reason::AutoMergeUnavailable,
            format!("{cause} It waits for a person."),
        );
        self.wait_in(Phase::AwaitingApproval, &why, |step| {
            _ = step.condition(APPROVED, false, &why)
        })
        .await
    }
}
