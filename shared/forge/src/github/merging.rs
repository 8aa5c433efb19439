//! Merging on GitHub: at once, by auto-merge, or through the merge queue.

use async_trait::async_trait;
use serde_json::json;

use super::graphql::{data, succeeded};
use super::{GitHub, wire};
use crate::error::failure;
use crate::http::encode_path;
use crate::steps::MergeSteps;
use crate::{Error, MergeOutcome, Mergeable, PullRequest, Result, WriteGuard};

/// Squashing comes first: it suits a linear history, and GitHub signs the result.
const METHODS: [&str; 3] = ["squash", "merge", "rebase"];

impl GitHub {
    /// REST shows nothing of a queue: `auto_merge` is null for a pull request that is in one.
    pub(super) async fn queue(&self, pull: &PullRequest) -> Result<wire::Queue> {
        let fields = "isMergeQueueEnabled isInMergeQueue merged autoMergeRequest { enabledAt }";
        let reply = self.query_pull(&pull.id, fields).await?;
        // GitHub Enterprise Server has had queues since 3.12.
        if reply.says("mergequeue") && reply.says("doesn't exist on type") {
            return Ok(wire::Queue::default());
        }
        data(&reply, "/node")
    }

    /// The first method that both the repository's settings and the branch's rulesets allow.
    async fn merge_method(&self, branch: &str) -> Result<&'static str> {
        let repository: wire::Repository = self.api.get("").json().await?;
        let path = format!("/rules/branches/{}", encode_path(branch));
        let rules: Vec<wire::Rule> = match self.api.list(&path).await {
            // Some plans and older servers have no rulesets.
            Err(Error::NotFound(_)) => Vec::new(),
            listed => listed?,
        };
        let is_allowed = |method: &&str| {
            repository.allows(method) && rules.iter().all(|rule| rule.allows(method))
        };
        METHODS.into_iter().find(is_allowed).ok_or_else(|| {
            failure!(
                Refused,
                "no merge method is allowed both by the settings of {} and by the rulesets of {branch}",
                self.scope.path
            )
        })
    }

    async fn merge_now(
        &self,
        pull: &PullRequest,
        method: &str,
        guard: &dyn WriteGuard,
    ) -> Result<MergeOutcome> {
        let path = format!("/pulls/{}/merge", pull.number);
        let body = json!({"sha": pull.head_commit, "merge_method": method});
        let reply = self.api.put(&path, body, guard).send().await?;
        if reply.says("base branch was modified") {
            return Ok(MergeOutcome::NotYet);
        }
        reply.json::<wire::Object>().map(|_| MergeOutcome::Merged)
    }

    /// A queue has its own method. Gives `NotYet` if there is no rule left to wait for.
    async fn enable_auto_merge(
        &self,
        pull: &PullRequest,
        method: Option<&str>,
        guard: &dyn WriteGuard,
    ) -> Result<MergeOutcome> {
        let mut input = json!({"pullRequestId": pull.id, "expectedHeadOid": pull.head_commit});
        if let Some(method) = method {
            input["mergeMethod"] = method.to_uppercase().into();
        }
        let reply = self
            .mutate("enablePullRequestAutoMerge", input, guard)
            .await?;
        if reply.says("clean status") || reply.says("unstable status") {
            return Ok(MergeOutcome::NotYet);
        }
        succeeded(&reply).map(|()| MergeOutcome::Queued)
    }

    async fn enqueue(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        let input = json!({"pullRequestId": pull.id, "expectedHeadOid": pull.head_commit});
        let reply = self.mutate("enqueuePullRequest", input, guard).await?;
        succeeded(&reply).map(|()| MergeOutcome::Queued)
    }
}

#[async_trait]
impl MergeSteps for GitHub {
    // An administrator's token would get past a rule or a queue, so a merge is never just tried.
    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        let queue = self.queue(pull).await?;
        let is_ready = pull.mergeable == Mergeable::Ready;
        if queue.holds_it {
            return Ok(MergeOutcome::Queued);
        }
        if queue.is_enabled {
            // Auto-merge puts it in the queue once the other rules are met.
            if !is_ready && self.enable_auto_merge(pull, None, guard).await? == MergeOutcome::Queued
            {
                return Ok(MergeOutcome::Queued);
            }
            return self.enqueue(pull, guard).await;
        }
        let method = self.merge_method(&pull.base_branch).await?;
        if is_ready {
            self.merge_now(pull, method, guard).await
        } else {
            self.enable_auto_merge(pull, Some(method), guard).await
        }
    }

    // Auto-merge goes first, or it could put the pull request in the queue after that was read.
    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        let input = json!({"pullRequestId": pull.id});
        let disabled = succeeded(
            &self
                .mutate("disablePullRequestAutoMerge", input, guard)
                .await?,
        );
        let must_wait = matches!(disabled, Err(Error::RateLimited { .. }));
        if must_wait || !self.queue(pull).await?.holds_it {
            return disabled;
        }
        succeeded(
            &self
                .mutate("dequeuePullRequest", json!({"id": pull.id}), guard)
                .await?,
        )
    }

    async fn look_up_auto_merge(&self, pull: &PullRequest) -> Result<bool> {
        let queue = self.queue(pull).await?;
        // One that has left the queue by being merged, since it was read, was not turned off.
        Ok(queue.holds_it || queue.merged || queue.auto_merge_request.is_some())
    }
}
