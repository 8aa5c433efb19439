//! GitHub's single steps.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use stanch_redact::Redacted;

use super::{GitHub, data, wire};
use crate::forge::{MarkedBody, Steps};
use crate::http::{Reply, encode};
use crate::model::{IssuePost, Post, Sha};
use crate::{
    MergeOutcome, Mergeable, NewCommit, NewPullRequest, PullRequest, Result, Thread, WriteGuard,
};

impl GitHub {
    /// Runs the mutation `name`, whose input type GitHub names after it.
    async fn mutate(
        &self,
        name: &str,
        input: Value,
        selection: &str,
        guard: &dyn WriteGuard,
    ) -> Result<Reply> {
        let input_type = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
        let query = format!(
            "mutation($input: {input_type}!) {{ {name}(input: $input) {{ {selection} }} }}"
        );
        self.graphql(&query, json!({"input": input}), Some(guard))
            .await
    }
}

#[async_trait]
impl Steps for GitHub {
    async fn start_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<Option<String>> {
        let body =
            json!({"ref": format!("refs/heads/{}", commit.branch), "sha": commit.base_commit});
        self.api
            .write(Method::POST, "/git/refs", body, guard)
            .json::<wire::Ref>()
            .await
            .map(|_| None)
    }

    async fn commit_on_branch(&self, commit: &NewCommit, guard: &dyn WriteGuard) -> Result<String> {
        let (headline, body) = commit
            .message
            .split_once('\n')
            .unwrap_or((&commit.message, ""));
        let additions = commit.files.iter().map(
            |file| json!({"path": file.path, "contents": BASE64_STANDARD.encode(&file.after)}),
        );
        let input = json!({
            "branch": {"repositoryNameWithOwner": self.path, "branchName": commit.branch},
            "expectedHeadOid": commit.base_commit,
            "message": {"headline": headline, "body": body.trim()},
            "fileChanges": {"additions": additions.collect::<Value>()},
        });
        let reply = self
            .mutate("createCommitOnBranch", input, "commit { oid }", guard)
            .await?;
        data::<Sha>(&reply, "/createCommitOnBranch/commit/oid").map(|sha| sha.0)
    }

    async fn remove_branch(&self, branch: &str, head: &str, guard: &dyn WriteGuard) -> Result<()> {
        let repository: wire::Repository = self.api.get("").json().await?;
        let update = json!({"name": format!("refs/heads/{branch}"), "beforeOid": head, "afterOid": "0".repeat(head.len())});
        let input = json!({"repositoryId": repository.node_id, "refUpdates": [update]});
        data::<IgnoredAny>(
            &self
                .mutate("updateRefs", input, "clientMutationId", guard)
                .await?,
            "/updateRefs",
        )
        .map(drop)
    }

    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        let body = json!({"head": new.branch, "base": new.base_branch, "title": new.title, "body": new.body});
        self.api
            .write(Method::POST, "/pulls", body, guard)
            .json()
            .await
            .map(wire::Pull::into_pull_request)
    }

    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        let method = self
            .api
            .get("")
            .json::<wire::Repository>()
            .await?
            .merge_method();
        // A blocked merge is never just tried: an administrator's token would get past the rules.
        if pull.mergeable == Mergeable::Ready {
            let body = json!({"sha": pull.head_commit, "merge_method": method});
            let reply = self
                .api
                .write(
                    Method::PUT,
                    &format!("/pulls/{}/merge", pull.number),
                    body,
                    guard,
                )
                .send()
                .await?;
            if reply.says("base branch was modified") {
                return Ok(MergeOutcome::NotYet);
            }
            if !reply.says("merge queue") {
                return reply.json::<wire::Object>().map(|_| MergeOutcome::Merged);
            }
        }
        let input = json!({"pullRequestId": pull.id, "expectedHeadOid": pull.head_commit, "mergeMethod": method.to_uppercase()});
        let reply = self
            .mutate(
                "enablePullRequestAutoMerge",
                input,
                "clientMutationId",
                guard,
            )
            .await?;
        if reply.says("clean status") || reply.says("unstable status") {
            return Ok(MergeOutcome::NotYet);
        }
        data::<IgnoredAny>(&reply, "/enablePullRequestAutoMerge").map(|_| MergeOutcome::Queued)
    }

    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        let reply = self
            .mutate(
                "disablePullRequestAutoMerge",
                json!({"pullRequestId": pull.id}),
                "clientMutationId",
                guard,
            )
            .await?;
        data::<IgnoredAny>(&reply, "/disablePullRequestAutoMerge").map(drop)
    }

    async fn close(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::PATCH,
                &format!("/pulls/{number}"),
                json!({"state": "closed"}),
                guard,
            )
            .done()
            .await
    }

    /// REST's `/user` is closed to an App.
    async fn own_name(&self) -> Result<String> {
        data(
            &self
                .graphql("query { viewer { login } }", json!({}), None)
                .await?,
            "/viewer/login",
        )
    }

    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>> {
        self.api
            .list(&format!("/issues/{}/comments", thread.number()))
            .await
    }

    async fn post_comment(
        &self,
        thread: Thread<'_>,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<()> {
        let path = format!("/issues/{}/comments", thread.number());
        self.api
            .write(Method::POST, &path, json!({"body": body.0}), guard)
            .done()
            .await
    }

    async fn own_issues(&self, since: Timestamp) -> Result<Vec<IssuePost>> {
        let (me, since) = (encode(&self.own_name().await?), encode(&since.to_string()));
        let mut issues: Vec<IssuePost> = self
            .api
            .list(&format!("/issues?state=all&creator={me}&since={since}"))
            .await?;
        // GitHub lists pull requests among issues.
        issues.retain(|issue| issue.html_url.rsplit('/').nth(1) != Some("pull"));
        Ok(issues)
    }

    async fn create_issue(
        &self,
        title: &Redacted,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<IssuePost> {
        self.api
            .write(
                Method::POST,
                "/issues",
                json!({"title": title, "body": body.0}),
                guard,
            )
            .json()
            .await
    }
}
