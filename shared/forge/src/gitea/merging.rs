//! Merging on Gitea: at once, or by a scheduled merge.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use reqwest::StatusCode;
use serde_json::json;

use super::{Gitea, branch_path, wire};
use crate::error::failure;
use crate::http::encode;
use crate::steps::{MergeSteps, behind};
use crate::{MergeOutcome, PullRequest, Result, WriteGuard};

/// Gitea acts on a scheduled merge within a moment of the last rule being met.
const MERGES_WITHIN: SignedDuration = SignedDuration::from_secs(15);

impl Gitea {
    async fn base_of(&self, pull: &PullRequest) -> Result<wire::Branch> {
        self.api.get(&branch_path(&pull.base_branch)).json().await
    }

    async fn checks_of(&self, pull: &PullRequest) -> Result<wire::Checks> {
        let path = format!("/commits/{}/status", pull.head_commit);
        self.api.get(&path).json().await
    }

    /// Gitea merges past running and failed checks, even when told to wait for them, unless the
    /// base branch requires checks.
    async fn would_skip_checks(&self, pull: &PullRequest) -> Result<bool> {
        let checks = self.checks_of(pull).await?;
        Ok(checks.total_count > 0
            && !checks.have_passed()
            && !self.base_of(pull).await?.enable_status_check)
    }

    /// When the merge that is now scheduled was scheduled.
    async fn scheduled_at(&self, pull: &PullRequest) -> Result<Option<Timestamp>> {
        // Only the timeline tells. It is null while empty, and whole when no page is asked for.
        let path = format!("/issues/{}/timeline", pull.number);
        let events: Option<Vec<wire::Event>> = self.api.get(&path).json().await?;
        let last = events
            .into_iter()
            .flatten()
            .rfind(|event| event.kind.ends_with("scheduled_merge"));
        Ok(last
            .filter(|event| event.kind == "pull_scheduled_merge")
            .map(|event| event.created_at))
    }

    /// Whether a pull request that is behind its base cannot be merged for that reason.
    pub(super) async fn must_be_up_to_date(&self, pull: &PullRequest) -> Result<bool> {
        if self.repository().await?.default_merge_style == "fast-forward-only" {
            return Ok(true);
        }
        let base = self.base_of(pull).await?;
        match base.effective_branch_protection_name.as_str() {
            _ if !base.protected => Ok(false),
            // Only an administrator is shown the rule. To anyone else it shows in its effect.
            "" => self.is_overdue(pull, &base).await,
            name => {
                let path = format!("/branch_protections/{}", encode(name));
                let rule: wire::Protection = self.api.get(&path).json().await?;
                Ok(rule.block_on_outdated_branch)
            }
        }
    }

    /// Whether a scheduled merge has not happened, though every rule that shows has been met.
    async fn is_overdue(&self, pull: &PullRequest, base: &wire::Branch) -> Result<bool> {
        let Some(scheduled_at) = self.scheduled_at(pull).await? else {
            return Ok(false);
        };
        let (checks, mut reviews) = (
            self.checks_of(pull).await?,
            self.reviews(pull.number).await?,
        );
        reviews.retain(wire::Review::counts);
        let count = |state| {
            reviews
                .iter()
                .filter(|review| review.state == state)
                .count()
        };
        let are_rules_met = checks.satisfy(base)
            && count("APPROVED") >= base.required_approvals
            && count("REQUEST_CHANGES") + count("REQUEST_REVIEW") == 0;
        let last_change = reviews
            .iter()
            .map(|review| review.submitted_at)
            .chain(checks.last_change())
            .fold(scheduled_at, Timestamp::max);
        Ok(are_rules_met && last_change.duration_until(Timestamp::now()) > MERGES_WITHIN)
    }
}

#[async_trait]
impl MergeSteps for Gitea {
    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        if self.would_skip_checks(pull).await? {
            return Ok(MergeOutcome::NotYet);
        }
        let repository = self.repository().await?;
        let path = format!("/pulls/{}/merge", pull.number);
        let merge = |is_queued: bool| {
            let body = json!({
                "Do": repository.default_merge_style,
                "head_commit_id": pull.head_commit,
                "merge_when_checks_succeed": is_queued,
            });
            self.api.post(&path, body, guard).send()
        };
        let mut reply = merge(false).await?;
        let is_unmet_rule = [
            "approvals",
            "status check",
            "requested changes",
            "review requests",
        ];
        if reply.status == StatusCode::METHOD_NOT_ALLOWED
            && is_unmet_rule.iter().any(|phrase| reply.says(phrase))
        {
            // Gitea ignores the head guard when it queues.
            let now: wire::Pull = self
                .api
                .get(&format!("/pulls/{}", pull.number))
                .json()
                .await?;
            if now.into_pull_request().head_commit != pull.head_commit {
                return Err(failure!(
                    Conflict,
                    "someone pushed to {}, so Stanch does not merge it",
                    pull.url
                ));
            }
            reply = merge(true).await?;
        }
        match reply.status {
            StatusCode::CREATED => Ok(MergeOutcome::Queued),
            StatusCode::CONFLICT if reply.says("already scheduled") => Ok(MergeOutcome::Queued),
            StatusCode::METHOD_NOT_ALLOWED if reply.says("try again later") => {
                Ok(MergeOutcome::NotYet)
            }
            StatusCode::METHOD_NOT_ALLOWED if reply.says("behind the base") => Err(behind(pull)),
            _ => reply.success().map(|_| MergeOutcome::Merged),
        }
    }

    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .delete(&format!("/pulls/{}/merge", pull.number), guard)
            .done()
            .await
    }

    async fn look_up_auto_merge(&self, pull: &PullRequest) -> Result<bool> {
        Ok(self.scheduled_at(pull).await?.is_some())
    }
}
