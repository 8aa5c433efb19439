//! GitLab's single steps.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};
use stanch_redact::Redacted;

use super::{GitLab, branch_path, wire};
use crate::host::Scope;
use crate::http::{Api, encode};
use crate::model::{IssuePost, Post};
use crate::steps::{MarkedBody, Steps, check_parent, title_with};
use crate::{Access, Checked, NewCommit, NewPullRequest, PullRequest, Result, Thread, WriteGuard};

const DEVELOPER: u8 = 30;

/// GitLab runs a line such as `/merge` as a command. Indented, it is text; the first line would
/// lose its indent, and is escaped.
fn without_quick_actions(text: &str) -> String {
    let text = text.trim_start().replace('\r', "").replace("\n/", "\n /");
    if text.starts_with('/') {
        format!("\\{text}")
    } else {
        text
    }
}

fn notes_path(thread: Thread<'_>) -> String {
    match thread {
        Thread::PullRequest(number) => format!("/merge_requests/{number}/notes"),
        Thread::Issue(issue) => format!("/issues/{}/notes", issue.number),
    }
}

impl GitLab {
    /// Empty for a kind of token that cannot describe itself, such as one from OAuth.
    async fn token_scopes(&self) -> Result<Vec<String>> {
        let url = format!("{}/personal_access_tokens/self", self.api.root);
        match self.api.get(&url).json::<wire::Token>().await {
            Err(error) if error.is_transient() => Err(error),
            token => Ok(token.map(|token| token.scopes).unwrap_or_default()),
        }
    }

    async fn create_commit(
        &self,
        commit: &NewCommit,
        is_new_branch: bool,
        guard: &dyn WriteGuard,
    ) -> Result<String> {
        let actions = commit.files.iter().map(|file| {
            json!({
                "action": if file.before.is_some() { "update" } else { "create" },
                "file_path": file.path,
                "encoding": "base64",
                "content": BASE64_STANDARD.encode(&file.after),
            })
        });
        let mut body = json!({"branch": commit.branch, "commit_message": commit.message, "actions": actions.collect::<Value>()});
        if is_new_branch {
            body["start_sha"] = commit.base_commit.as_str().into();
        }
        let made: wire::Commit = self
            .api
            .post("/repository/commits", body, guard)
            .json()
            .await?;
        check_parent(commit, &made.parent_ids.unwrap_or_default())?;
        Ok(made.id.0)
    }
}

#[async_trait]
impl Steps for GitLab {
    fn api(&self) -> &Api {
        &self.api
    }

    fn scope(&self) -> &Scope {
        &self.scope
    }

    async fn check_credential(&self) -> Result<Checked> {
        let (scope, project) = (&self.scope, self.project().await?);
        scope.check_name(&project.path_with_namespace)?;
        // No role shows for an administrator or a member of an invited group, who may well write.
        let role = project.role();
        match scope.access {
            Access::Read => {
                self.api.peek("/repository/branches").await?;
                return Ok(Checked::Fully);
            }
            _ if project.archived => return Err(scope.archived()),
            Access::Write if role.is_some_and(|role| role < DEVELOPER) => {
                return Err(scope.read_only("give it the Developer role"));
            }
            Access::Write => {}
            Access::Issues => drop(self.api.peek("/issues").await?),
        }
        let scopes = self.token_scopes().await?;
        let has = |wanted| scopes.iter().any(|name| name == wanted);
        match (has("api"), role) {
            (true, Some(_)) => Ok(Checked::Fully),
            (false, _) if has("read_api") => Err(scope.read_only("give it the api scope")),
            _ => Ok(Checked::ExceptWriting),
        }
    }

    async fn start_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<Option<String>> {
        self.create_commit(commit, true, guard).await.map(Some)
    }

    async fn commit_on_branch(&self, commit: &NewCommit, guard: &dyn WriteGuard) -> Result<String> {
        self.create_commit(commit, false, guard).await
    }

    async fn remove_branch(&self, branch: &str, _head: &str, guard: &dyn WriteGuard) -> Result<()> {
        self.api.delete(&branch_path(branch), guard).done().await
    }

    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        let body = json!({
            "source_branch": new.branch,
            "target_branch": new.base_branch,
            "title": title_with("Draft: ", new),
            "description": without_quick_actions(&new.body),
        });
        self.api
            .post("/merge_requests", body, guard)
            .json()
            .await
            .map(wire::MergeRequest::into_pull_request)
    }

    async fn close(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .put(
                &format!("/merge_requests/{number}"),
                json!({"state_event": "close"}),
                guard,
            )
            .done()
            .await
    }

    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>> {
        self.api.list(&notes_path(thread)).await
    }

    async fn post_comment(
        &self,
        thread: Thread<'_>,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<()> {
        self.api
            .post(
                &notes_path(thread),
                json!({"body": without_quick_actions(&body.0)}),
                guard,
            )
            .done()
            .await
    }

    async fn own_issues(&self, since: Timestamp) -> Result<Vec<IssuePost>> {
        self.api
            .list(&format!(
                "/issues?scope=created_by_me&state=all&updated_after={}",
                encode(&since.to_string())
            ))
            .await
    }

    async fn create_issue(
        &self,
        title: &Redacted,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<IssuePost> {
        let body = json!({"title": title, "description": without_quick_actions(&body.0)});
        self.api.post("/issues", body, guard).json().await
    }
}
