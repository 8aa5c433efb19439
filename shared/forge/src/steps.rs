//! The single steps from which [`crate::Forge`] builds its operations.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::json;
use stanch_redact::Redacted;

use crate::error::failure;
use crate::host::Scope;
use crate::http::Api;
use crate::model::{IssuePost, Post, name_of};
use crate::{
    Checked, Error, MergeOutcome, NewCommit, NewPullRequest, PullRequest, Result, Thread,
    WriteGuard,
};

/// The smallest limit among the hosts.
pub const MAX_TITLE_BYTES: usize = 250;

/// Redacted text with a hidden marker at its end.
pub struct MarkedBody(pub(crate) String);

/// A step has a default where most hosts agree.
#[async_trait]
pub trait Steps: Send + Sync {
    fn api(&self) -> &Api;
    fn scope(&self) -> &Scope;

    /// Whether the repository is where it is said to be, and the credential gives its access.
    async fn check_credential(&self) -> Result<Checked>;

    /// Makes the branch at the base, or with its commit, which is then returned, if the host can.
    async fn start_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<Option<String>>;
    async fn commit_on_branch(&self, commit: &NewCommit, guard: &dyn WriteGuard) -> Result<String>;
    async fn remove_branch(&self, branch: &str, head: &str, guard: &dyn WriteGuard) -> Result<()>;
    async fn create_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest>;
    async fn own_issues(&self, since: Timestamp) -> Result<Vec<IssuePost>>;
    async fn comments(&self, thread: Thread<'_>) -> Result<Vec<Post>>;

    async fn own_name(&self) -> Result<String> {
        let api = self.api();
        api.get(&format!("{}/user", api.root))
            .json()
            .await
            .map(name_of)
    }

    async fn close(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        let (path, body) = (format!("/pulls/{number}"), json!({"state": "closed"}));
        self.api().patch(&path, body, guard).done().await
    }

    async fn post_comment(
        &self,
        thread: Thread<'_>,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<()> {
        let path = format!("/issues/{}/comments", thread.number());
        self.api()
            .post(&path, json!({"body": body.0}), guard)
            .done()
            .await
    }

    async fn create_issue(
        &self,
        title: &Redacted,
        body: &MarkedBody,
        guard: &dyn WriteGuard,
    ) -> Result<IssuePost> {
        let issue = json!({"title": title, "body": body.0});
        self.api().post("/issues", issue, guard).json().await
    }
}

#[async_trait]
pub trait MergeSteps: Send + Sync {
    /// Merges or queues a pull request that is ready or blocked, but only at its head commit.
    async fn merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<MergeOutcome>;
    /// Also takes it out of a queue.
    async fn cancel_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()>;

    /// Asked of an open pull request that does not itself show whether the host will merge it.
    async fn look_up_auto_merge(&self, _pull: &PullRequest) -> Result<bool> {
        Ok(false)
    }
}

/// The title, on a host that knows a draft by a prefix.
pub fn title_with(draft_prefix: &str, new: &NewPullRequest) -> String {
    let prefix = if new.is_draft { draft_prefix } else { "" };
    format!(
        "{prefix}{}",
        new.title.truncated(MAX_TITLE_BYTES - prefix.len())
    )
}

pub fn behind(pull: &PullRequest) -> Error {
    failure!(
        Refused,
        "{} is behind {}, and must be brought up to date before it can be merged",
        pull.url,
        pull.base_branch
    )
}

/// For hosts with no head guard: the commit they made must sit directly on the base.
pub fn check_parent(commit: &NewCommit, parents: &[String]) -> Result<()> {
    if parents == [commit.base_commit.as_str()] {
        Ok(())
    } else {
        Err(failure!(
            Conflict,
            "someone pushed to {} while Stanch was committing",
            commit.branch
        ))
    }
}
