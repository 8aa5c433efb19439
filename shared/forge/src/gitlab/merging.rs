//! Merging on GitLab: at once, by auto-merge, or on a merge train.

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{GitLab, request_path, wire};
use crate::error::failure;
use crate::http::Reply;
use crate::steps::MergeSteps;
use crate::{MergeOutcome, Mergeable, PullRequest, PullRequestState, Result, WriteGuard};

/// GitLab answers 401 to a good token whose role may not merge.
fn check_role(reply: &Reply, pull: &PullRequest) -> Result<()> {
    if reply.status == StatusCode::UNAUTHORIZED {
        return Err(failure!(
            Refused,
            "the token may not merge into {}; allow its role to, or merge {} by hand",
            pull.base_branch,
            pull.url
        ));
    }
    Ok(())
}

impl GitLab {
    async fn add_to_train(
        &self,
        pull: &PullRequest,
        mut body: Value,
        guard: &dyn WriteGuard,
    ) -> Result<MergeOutcome> {
        body["when_pipeline_succeeds"] = body["auto_merge"].clone();
        let path = format!("/merge_trains/merge_requests/{}", pull.number);
        let reply = self.api.post(&path, body, guard).send().await?;
        check_role(&reply, pull)?;
        match reply.status.as_u16() {
            409 if reply.says("already set to auto-merge") => Ok(MergeOutcome::Queued),
            400 | 403 | 404 if !reply.error().is_transient() => Err(failure!(
                Refused,
                "GitLab does not add {} to the merge train ({}), and Stanch does not merge past it",
                pull.url,
                reply.summary()
            )),
            _ => reply.success().map(|_| MergeOutcome::Queued),
        }
    }

    async fn accept(
        &self,
        pull: &PullRequest,
        mut body: Value,
        guard: &dyn WriteGuard,
    ) -> Result<MergeOutcome> {
        body["merge_when_pipeline_succeeds"] = body["auto_merge"].clone();
        let path = format!("{}/merge", request_path(pull.number));
        let reply = self.api.put(&path, body, guard).send().await?;
        check_role(&reply, pull)?;
        let now = reply.json::<wire::MergeRequest>()?.into_pull_request();
        Ok(match (now.state, now.auto_merge) {
            (PullRequestState::Merged, _) => MergeOutcome::Merged,
            (_, Some(true)) => MergeOutcome::Queued,
            _ => MergeOutcome::NotYet,
        })
    }
}

#[async_trait]
impl MergeSteps for GitLab {
    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        let project = self.project().await?;
        // Before GitLab 17.11 each endpoint has a name of its own for `auto_merge`.
        let mut body =
            json!({"sha": pull.head_commit, "auto_merge": pull.mergeable != Mergeable::Ready});
        // A squash that is required must still be asked for. A rule of the target branch that
        // requires one shows only in the merge request.
        if project.always_squashes() || self.merge_request(pull.number).await?.squash_on_merge {
            body["squash"] = true.into();
        }
        // An ordinary merge would go past the train.
        if project.has_trains() {
            self.add_to_train(pull, body, guard).await
        } else {
            self.accept(pull, body, guard).await
        }
    }

    // A place on a train is one kind of auto-merge, and is given up like the others.
    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        let path = format!(
            "{}/cancel_merge_when_pipeline_succeeds",
            request_path(pull.number)
        );
        let answer: Value = self.api.post(&path, Value::Null, guard).json().await?;
        // A failure can come with a status of success.
        if answer["status"] == "error" {
            return Err(failure!(
                Refused,
                "GitLab does not cancel the auto-merge of {}; cancel it by hand",
                pull.url
            ));
        }
        Ok(())
    }
}
