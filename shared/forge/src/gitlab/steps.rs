//! GitLab's single steps.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use stanch_redact::Redacted;

use super::{GitLab, branch_path, wire};
use crate::error::failure;
use crate::forge::{MarkedBody, Steps, check_parent};
use crate::http::encode;
use crate::model::{IssuePost, Post, name_of};
use crate::{
    MergeOutcome, Mergeable, NewCommit, NewPullRequest, PullRequest, PullRequestState, Result,
    Thread, WriteGuard,
};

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
            .write(Method::POST, "/repository/commits", body, guard)
            .json()
            .await?;
        check_parent(commit, &made.parent_ids.unwrap_or_default())?;
        Ok(made.id.0)
    }
}

#[async_trait]
impl Steps for GitLab {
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
        self.api
            .write(Method::DELETE, &branch_path(branch), Value::Null, guard)
            .done()
            .await
    }

    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        let body = json!({
            "source_branch": new.branch,
            "target_branch": new.base_branch,
            "title": new.title,
            "description": without_quick_actions(&new.body),
        });
        self.api
            .write(Method::POST, "/merge_requests", body, guard)
            .json()
            .await
            .map(wire::MergeRequest::into_pull_request)
    }

    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome> {
        // The flag has one name before GitLab 17.11 and another since.
        let waits = pull.mergeable != Mergeable::Ready;
        let body = json!({"sha": pull.head_commit, "auto_merge": waits, "merge_when_pipeline_succeeds": waits});
        let reply = self
            .api
            .write(
                Method::PUT,
                &format!("/merge_requests/{}/merge", pull.number),
                body,
                guard,
            )
            .send()
            .await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            return Err(failure!(
                Refused,
                "the token may not merge into {}; allow its role to, or merge {} by hand",
                pull.base_branch,
                pull.url
            ));
        }
        let now = reply.json::<wire::MergeRequest>()?.into_pull_request();
        Ok(match (now.state, now.auto_merge) {
            (PullRequestState::Merged, _) => MergeOutcome::Merged,
            (_, Some(true)) => MergeOutcome::Queued,
            _ => MergeOutcome::NotYet,
        })
    }

    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        let path = format!(
            "/merge_requests/{}/cancel_merge_when_pipeline_succeeds",
            pull.number
        );
        let answer: Value = self
            .api
            .write(Method::POST, &path, Value::Null, guard)
            .json()
            .await?;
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

    async fn close(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        self.api
            .write(
                Method::PUT,
                &format!("/merge_requests/{number}"),
                json!({"state_event": "close"}),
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
        self.api.list(&notes_path(thread)).await
    }

    async fn post_comment(
        &self,
        thread: Thread<'_>,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<()> {
        self.api
            .write(
                Method::POST,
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
        self.api
            .write(Method::POST, "/issues", body, guard)
            .json()
            .await
    }
}
