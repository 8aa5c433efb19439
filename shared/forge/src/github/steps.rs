//! GitHub's single steps.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::graphql::{data, succeeded};
use super::{GitHub, wire};
use crate::error::failure;
use crate::host::Scope;
use crate::http::{Api, encode};
use crate::model::{IssuePost, Post, Sha};
use crate::steps::Steps;
use crate::{Access, Checked, NewCommit, NewPullRequest, PullRequest, Result, Thread, WriteGuard};

#[async_trait]
impl Steps for GitHub {
    fn api(&self) -> &Api {
        &self.api
    }

    fn scope(&self) -> &Scope {
        &self.scope
    }

    async fn check_credential(&self) -> Result<Checked> {
        let (scope, reply) = (&self.scope, self.api.get("").send().await?);
        let repository: wire::Repository = reply.json()?;
        scope.check_name(&repository.full_name)?;
        // This is the account's role, not what its token may do. For an App it means nothing.
        let can_push = repository.permissions.is_some_and(|role| role.push);
        match scope.access {
            Access::Read => return Ok(Checked::Fully),
            _ if repository.archived => return Err(scope.archived()),
            Access::Write if !can_push && !self.is_app => {
                return Err(scope.read_only("give its account write access"));
            }
            Access::Write => {}
            Access::Issues if !repository.has_issues => {
                return Err(failure!(
                    Refused,
                    "{} has issues turned off; turn them on",
                    scope.path
                ));
            }
            Access::Issues => drop(self.api.peek("/issues").await?),
        }
        let suffices = |name: &str| name == "repo" || name == "public_repo" && !repository.private;
        match reply.header("x-oauth-scopes") {
            // An App that lacked a permission would have got no token.
            _ if self.is_app => Ok(Checked::Fully),
            // Only a classic token has scopes. Nothing shows what a fine-grained one may do.
            None => Ok(Checked::ExceptWriting),
            Some(scopes) if scopes.split(',').map(str::trim).any(suffices) => Ok(Checked::Fully),
            Some(_) => Err(scope.read_only("give it the repo scope")),
        }
    }

    async fn start_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<Option<String>> {
        let body =
            json!({"ref": format!("refs/heads/{}", commit.branch), "sha": commit.base_commit});
        self.api
            .post("/git/refs", body, guard)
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
            "branch": {"repositoryNameWithOwner": self.scope.path, "branchName": commit.branch},
            "expectedHeadOid": commit.base_commit,
            "message": {"headline": headline, "body": body.trim()},
            "fileChanges": {"additions": additions.collect::<Value>()},
        });
        let reply = self
            .mutate_for("createCommitOnBranch", input, "commit { oid }", guard)
            .await?;
        data::<Sha>(&reply, "/createCommitOnBranch/commit/oid").map(|sha| sha.0)
    }

    async fn remove_branch(&self, branch: &str, head: &str, guard: &dyn WriteGuard) -> Result<()> {
        let repository: wire::Repository = self.api.get("").json().await?;
        let update = json!({"name": format!("refs/heads/{branch}"), "beforeOid": head, "afterOid": "0".repeat(head.len())});
        let input = json!({"repositoryId": repository.node_id, "refUpdates": [update]});
        succeeded(&self.mutate("updateRefs", input, guard).await?)
    }

    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        let create = |is_draft: bool| {
            let body = json!({
                "head": new.branch,
                "base": new.base_branch,
                "title": new.title,
                "body": new.body,
                "draft": is_draft,
            });
            self.api.post("/pulls", body, guard).send()
        };
        let mut reply = create(new.is_draft).await?;
        if new.is_draft && reply.says("draft pull requests are not supported") {
            reply = create(false).await?;
        }
        reply.json().map(wire::Pull::into_pull_request)
    }

    /// REST's `/user` is closed to an App.
    async fn own_name(&self) -> Result<String> {
        data(
            &self.query("query { viewer { login } }", json!({})).await?,
            "/viewer/login",
        )
    }

    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>> {
        self.api
            .list(&format!("/issues/{}/comments", thread.number()))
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
}
