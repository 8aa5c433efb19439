//! Gitea's single steps.

use async_trait::async_trait;
use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Gitea, branch_path, wire};
use crate::host::Scope;
use crate::http::{Api, encode};
use crate::model::{IssuePost, Post};
use crate::steps::{Steps, check_parent, title_with};
use crate::{Access, Checked, NewCommit, NewPullRequest, PullRequest, Result, Thread, WriteGuard};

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
        self.api.post("/contents", body, guard).json().await
    }

    /// A token for issues alone may not read the repository, but is led to its new name.
    async fn check_issues(&self) -> Result<Checked> {
        let reply = self.api.peek("/issues").await?;
        let answered_for = reply
            .call
            .strip_suffix("/issues")
            .and_then(|call| call.split_once("/api/v1/repos/"));
        if let Some((_, path)) = answered_for {
            self.scope.check_name(path)?;
        }
        Ok(Checked::ExceptWriting)
    }

    /// A token cannot read its own scopes. But Gitea wants the scope to write for every POST,
    /// even for one that only renders Markdown.
    async fn check_write_scope(&self) -> Result<Checked> {
        let reply = self
            .api
            .query("/markdown", json!({"Text": "."}))
            .send()
            .await?;
        if reply.status.is_success() {
            Ok(Checked::Fully)
        } else if reply.says("scope") {
            Err(self.scope.read_only("give it the write:repository scope"))
        } else if reply.error().is_transient() {
            Err(reply.error())
        } else {
            Ok(Checked::ExceptWriting)
        }
    }
}

#[async_trait]
impl Steps for Gitea {
    fn api(&self) -> &Api {
        &self.api
    }

    fn scope(&self) -> &Scope {
        &self.scope
    }

    async fn check_credential(&self) -> Result<Checked> {
        let scope = &self.scope;
        if scope.access == Access::Issues {
            return self.check_issues().await;
        }
        let repository = self.repository().await?;
        scope.check_name(&repository.full_name)?;
        if scope.access == Access::Read {
            return Ok(Checked::Fully);
        }
        let me = self.own_name().await?;
        if repository.archived {
            Err(scope.archived())
        } else if repository.permissions.push {
            self.check_write_scope().await
        } else {
            Err(scope.read_only(&format!("give {me} write access")))
        }
    }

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
            .post("/branches", body, guard)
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
        self.api.delete(&branch_path(branch), guard).done().await
    }

    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        let body = json!({"head": new.branch, "base": new.base_branch, "title": title_with("WIP: ", new), "body": new.body});
        self.api
            .post("/pulls", body, guard)
            .json()
            .await
            .map(wire::Pull::into_pull_request)
    }

    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>> {
        // This list has no pages.
        self.api
            .get(&format!("/issues/{}/comments", thread.number()))
            .json()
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
        let here = found.into_iter().filter(|found| {
            found
                .repository
                .full_name
                .eq_ignore_ascii_case(&self.scope.path)
        });
        let issues: Vec<_> = here.map(|found| found.issue).collect();
        if issues.is_empty() {
            // The search is also empty when the repository cannot be seen.
            self.api.peek("/issues").await?;
        }
        Ok(issues)
    }
}
