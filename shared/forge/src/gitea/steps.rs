//! Gitea's single steps.

use async_trait::async_trait;
use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use stanch_redact::Redacted;

use super::{Gitea, wire};
use crate::error::failure;
use crate::forge::{MarkedBody, Steps, check_parent};
use crate::http::{encode, encode_path};
use crate::model::{IssuePost, Post, name_of};
use crate::{MergeOutcome, NewCommit, NewPullRequest, PullRequest, Result, Thread, WriteGuard};

/// The id that Git gives `content`, in a repository whose ids are as long as `commit`.
fn blob_id(content: &[u8], commit: &str) -> String {
    let algorithm = if commit.len() == 64 {
        &digest::SHA256
    } else {
        &digest::SHA1_FOR_LEGACY_USE_ONLY
    };
    let mut hash = digest::Context::new(algorithm);
    hash.update(format!("blob {}\0", content.len()).as_bytes());
    hash.update(content);
    hex::encode(hash.finish())
}

impl Gitea {
    /// Commits on top of the branch `from`, and puts the result on the commit's own branch.
    async fn post_files(
        &self,
        commit: &NewCommit,
        from: &str,
        guard: &dyn WriteGuard,
    ) -> Result<wire::Committed> {
        let files = commit.files.iter().map(|file| {
            json!({
                "operation": if file.before.is_some() { "update" } else { "create" },
                "path": file.path,
                "sha": file.before.as_ref().map(|before| blob_id(before, &commit.base_commit)),
                "content": BASE64_STANDARD.encode(&file.after),
            })
        });
        let body = json!({"branch": from, "new_branch": commit.branch, "message": commit.message, "files": files.collect::<Value>()});
        self.api
            .write(Method::POST, "/contents", body, guard)
            .json()
            .await
    }

    /// Gitea merges past running and failed checks, even when told to wait for them, unless the
    /// base branch requires checks.
    async fn would_skip_checks(&self, pull: &PullRequest) -> Result<bool> {
        let checks: wire::Checks = self
            .api
            .get(&format!("/commits/{}/status", pull.head_commit))
            .json()
            .await?;
        if checks.total_count == 0 || matches!(checks.state.as_str(), "success" | "skipped") {
            return Ok(false);
        }
        let base: wire::Branch = self
            .api
            .get(&format!("/branches/{}", encode_path(&pull.base_branch)))
            .json()
            .await?;
        Ok(!base.enable_status_check)
    }
}

#[async_trait]
impl Steps for Gitea {
    async fn start_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<Option<String>> {
        // Gitea takes as long to make a branch as a commit. It does both at once only from another
        // branch's head, which may have moved since it was read.
        if let Some(base_branch) = &commit.base_branch {
            match self.post_files(commit, base_branch, guard).await {
                Ok(made) if check_parent(commit, &made.commit.parent_ids()).is_ok() => {
                    return Ok(Some(made.commit.sha.0));
                }
                Ok(made) => {
                    self.remove_branch(&commit.branch, &made.commit.sha.0, guard)
                        .await?
                }
                Err(error) if error.is_rejection() => {}
                Err(error) => return Err(error),
            }
        }
        let body = json!({"new_branch_name": commit.branch, "old_ref_name": commit.base_commit});
        self.api
            .write(Method::POST, "/branches", body, guard)
            .json::<wire::Branch>()
            .await
            .map(|_| None)
    }

    async fn commit_on_branch(&self, commit: &NewCommit, guard: &dyn WriteGuard) -> Result<String> {
        let made = self.post_files(commit, &commit.branch, guard).await?;
        check_parent(commit, &made.commit.parent_ids())?;
        Ok(made.commit.sha.0)
    }

    async fn remove_branch(&self, branch: &str, _head: &str, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::DELETE,
                &format!("/branches/{}", encode_path(branch)),
                Value::Null,
                guard,
            )
            .done()
            .await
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
        if self.would_skip_checks(pull).await? {
            return Ok(MergeOutcome::NotYet);
        }
        let repository: wire::Repository = self.api.get("").json().await?;
        let path = format!("/pulls/{}/merge", pull.number);
        let merge = |is_queued: bool| {
            let body = json!({
                "Do": repository.default_merge_style,
                "head_commit_id": pull.head_commit,
                "merge_when_checks_succeed": is_queued,
            });
            self.api.write(Method::POST, &path, body, guard).send()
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
            _ => reply.success().map(|_| MergeOutcome::Merged),
        }
    }

    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::DELETE,
                &format!("/pulls/{}/merge", pull.number),
                Value::Null,
                guard,
            )
            .done()
            .await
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

    async fn own_name(&self) -> Result<String> {
        self.api
            .get(&format!("{}/user", self.api.root))
            .json()
            .await
            .map(name_of)
    }

    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>> {
        // This list has no pages.
        self.api
            .get(&format!("/issues/{}/comments", thread.number()))
            .json()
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
        // A token for issues alone may not ask who it is, but may search for what it created.
        let search = format!(
            "{}/repos/issues/search?created=true&type=issues&state=all&since={}",
            self.api.root,
            encode(&since.to_string())
        );
        let found: Vec<wire::FoundIssue> = self.api.list(&search).await?;
        let here = found
            .into_iter()
            .filter(|found| found.repository.full_name.eq_ignore_ascii_case(&self.path));
        let issues: Vec<_> = here.map(|found| found.issue).collect();
        if issues.is_empty() {
            // The search is also empty when the repository cannot be seen.
            self.api.get("/issues?limit=1").done().await?;
        }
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
