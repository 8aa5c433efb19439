//! The interface, and the logic that makes each write safe to repeat on any host.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use stanch_redact::Redacted;

use crate::error::failure;
use crate::http::encode;
use crate::model::{DefaultBranch, Post, name_of};
use crate::routing::{self, RoutingSteps};
use crate::steps::{MAX_TITLE_BYTES, MarkedBody, MergeSteps, Steps, behind};
use crate::{
    Checked, Commit, Error, Issue, IssueKey, MergeOutcome, Mergeable, NewCommit, NewPullRequest,
    PullRequest, PullRequestState, Result, Review, Routing, Thread,
};

/// The smallest limit among the hosts, less room for a marker.
const MAX_BODY_BYTES: usize = 64_000;

const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// The kill switch. It is asked right before each writing request, retries included.
#[async_trait]
pub trait WriteGuard: Send + Sync {
    /// Any error stops the write and is passed on: [`Error::Paused`], or
    /// [`Error::Unavailable`] when the switch cannot be read.
    async fn before_write(&self) -> Result<()>;
}

#[async_trait]
impl<F, Answer> WriteGuard for F
where
    F: Fn() -> Answer + Send + Sync,
    Answer: Future<Output = Result<()>> + Send,
{
    async fn before_write(&self) -> Result<()> {
        self().await
    }
}

/// One repository on a Git host.
#[async_trait]
pub trait Forge: Steps + MergeSteps + RoutingSteps {
    /// Whether the repository is still at its URL and has `target_branch`, and whether the
    /// credential, and its signer, give the configured [`crate::Access`]. It writes nothing.
    async fn check_access(&self, target_branch: Option<&str>) -> Result<Checked> {
        let checked = self.check_credential().await?;
        if let Some(branch) = target_branch
            && self.branch_head(branch).await?.is_none()
        {
            return Err(failure!(
                NotFound,
                "the target branch {branch} does not exist in {}, whose default branch is {}",
                self.scope().path,
                self.default_branch().await?
            ));
        }
        Ok(checked)
    }

    async fn default_branch(&self) -> Result<String> {
        let found: DefaultBranch = self.api().get("").json().await?;
        Ok(found.default_branch)
    }

    async fn branch_head(&self, branch: &str) -> Result<Option<String>>;

    /// The tree at `commit` as a tar.gz with one top-level folder.
    async fn archive(&self, commit: &str) -> Result<Vec<u8>>;

    async fn read_file(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>>;

    async fn commit(&self, commit: &str) -> Result<Commit>;

    /// Whether `descendant` is `ancestor` or has it in its history.
    async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool>;

    /// Whether `head` is what `wanted` makes: the same parent, paths and content.
    async fn is_own_commit(&self, head: &str, wanted: &NewCommit) -> Result<bool> {
        let found = self.commit(head).await?;
        let paths = wanted.files.iter().map(|file| file.path.clone()).collect();
        if found.parents != [wanted.base_commit.as_str()] || found.changed_paths != paths {
            return Ok(false);
        }
        for file in &wanted.files {
            if self.read_file(head, &file.path).await?.as_ref() != Some(&file.after) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the branch, with one commit on top of the base, and returns that commit. What an
    /// earlier attempt left is finished or adopted. A branch that holds anything else is left
    /// alone and gives [`Error::Conflict`].
    async fn commit_to_new_branch(
        &self,
        commit: &NewCommit,
        guard: &dyn WriteGuard,
    ) -> Result<String> {
        let branch = self.scope().own_branch(&commit.branch)?;
        if commit.files.is_empty()
            || commit
                .files
                .iter()
                .any(|file| file.before.as_ref() == Some(&file.after))
        {
            return Err(failure!(
                Invalid,
                "the commit for {branch} must change every file it names, and at least one"
            ));
        }
        let mut attempt = self.start_branch(commit, guard).await;
        let mut has_committed = false;
        loop {
            attempt = match attempt {
                Ok(Some(head)) => return Ok(head),
                Ok(None) => {
                    has_committed = true;
                    self.commit_on_branch(commit, guard).await.map(Some)
                }
                Err(error) if error.is_rejection() => match self.branch_head(branch).await? {
                    None => return Err(error),
                    Some(head) if head == commit.base_commit && has_committed => return Err(error),
                    Some(head) if head == commit.base_commit => Ok(None),
                    Some(head) if self.is_own_commit(&head, commit).await? => Ok(Some(head)),
                    Some(head) => {
                        return Err(failure!(
                            Conflict,
                            "branch {branch} is at {head}, which Stanch did not commit, so it is left alone"
                        ));
                    }
                },
                Err(error) => return Err(error),
            };
        }
    }

    /// Deletes a branch of Stanch's if it is still at `head`. Returns whether it is now gone.
    async fn delete_branch(
        &self,
        branch: &str,
        head: &str,
        guard: &dyn WriteGuard,
    ) -> Result<bool> {
        match self.branch_head(self.scope().own_branch(branch)?).await? {
            Some(found) if found == head => {}
            other => return Ok(other.is_none()),
        }
        match self.remove_branch(branch, head, guard).await {
            // GitHub reports a failed head guard as an internal error, so only the branch can tell.
            Err(error) if !matches!(error, Error::Paused | Error::RateLimited { .. }) => {
                match self.branch_head(branch).await? {
                    Some(found) if found == head => Err(error),
                    other => Ok(other.is_none()),
                }
            }
            removed => removed.map(|()| true),
        }
    }

    /// The first pull request from this repository's `branch`, in any state. Forks do not count.
    async fn find_pull_request(
        &self,
        branch: &str,
        base_branch: &str,
    ) -> Result<Option<PullRequest>>;

    /// Opens a pull request, unless the branch has ever had one, which is returned in its place.
    async fn open_pull_request(
        &self,
        new: &NewPullRequest,
        guard: &dyn WriteGuard,
    ) -> Result<PullRequest> {
        if let Some(found) = self
            .find_pull_request(&new.branch, &new.base_branch)
            .await?
        {
            return Ok(found);
        }
        let new = NewPullRequest {
            title: new.title.truncated(MAX_TITLE_BYTES),
            body: new.body.truncated(MAX_BODY_BYTES),
            ..new.clone()
        };
        match self.create_pull_request(&new, guard).await {
            Err(error) if error.is_rejection() => self
                .find_pull_request(&new.branch, &new.base_branch)
                .await?
                .ok_or(error),
            created => created,
        }
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest>;

    async fn review(&self, pull: &PullRequest) -> Result<Review>;

    /// Adds labels and asks for reviews, keeping what is there and creating no label. Returns a
    /// phrase for each name that could not be set. Only a pause, a rate limit or a host that is
    /// unavailable is an error.
    async fn route(
        &self,
        pull: &PullRequest,
        routing: &Routing,
        guard: &dyn WriteGuard,
    ) -> Result<Vec<String>> {
        routing::route(self, pull, routing, guard).await
    }

    /// Whether the host will merge it unasked: by auto-merge, from a queue or from a train.
    async fn auto_merge_enabled(&self, pull: &PullRequest) -> Result<bool> {
        match pull.auto_merge {
            _ if pull.state != PullRequestState::Open => Ok(false),
            Some(is_on) => Ok(is_on),
            None => self.look_up_auto_merge(pull).await,
        }
    }

    /// Merges `pull`, which must just have been read, if its head is `head` and the repository's
    /// rules allow it, or else has the host merge it once they do. A draft, and a branch that has
    /// to be brought up to date, give [`Error::Refused`].
    async fn merge_or_queue(
        &self,
        pull: &PullRequest,
        head: &str,
        guard: &dyn WriteGuard,
    ) -> Result<MergeOutcome> {
        let url = &pull.url;
        match (pull.state, pull.mergeable) {
            _ if pull.head_commit != head => Err(failure!(
                Conflict,
                "{url} has moved from {head} to {}, so Stanch does not merge it",
                pull.head_commit
            )),
            (PullRequestState::Merged, _) => Ok(MergeOutcome::Merged),
            (PullRequestState::Closed, _) => Err(failure!(
                Conflict,
                "{url} is closed, so it cannot be merged"
            )),
            (_, Mergeable::Conflict) => Err(failure!(
                Conflict,
                "{url} conflicts with {}",
                pull.base_branch
            )),
            _ if pull.is_draft => Err(failure!(Refused, "{url} is a draft")),
            (_, Mergeable::Behind) => Err(behind(pull)),
            _ if pull.auto_merge == Some(true) => Ok(MergeOutcome::Queued),
            (_, Mergeable::Unknown | Mergeable::Unchecked) => {
                Ok(if self.auto_merge_enabled(pull).await? {
                    MergeOutcome::Queued
                } else {
                    MergeOutcome::NotYet
                })
            }
            (_, Mergeable::Blocked | Mergeable::Ready) => match self.merge(pull, guard).await {
                Err(error) if error.is_rejection() => match self.pull_request(pull.number).await? {
                    now if now.state == PullRequestState::Merged && now.head_commit == head => {
                        Ok(MergeOutcome::Merged)
                    }
                    _ => Err(error),
                },
                outcome => outcome,
            },
        }
    }

    /// Also takes it out of a merge queue or train. Succeeds also if auto-merge was not on.
    async fn disable_auto_merge(&self, pull: &PullRequest, guard: &dyn WriteGuard) -> Result<()> {
        match self.cancel_auto_merge(pull, guard).await {
            Err(error) if error.is_rejection() || matches!(error, Error::NotFound(_)) => {
                let now = self.pull_request(pull.number).await?;
                if self.auto_merge_enabled(&now).await? {
                    Err(error)
                } else {
                    Ok(())
                }
            }
            cancelled => cancelled,
        }
    }

    /// Closes it and returns it as it now stands, which is merged if a merge came first.
    async fn close_pull_request(&self, number: u64, guard: &dyn WriteGuard) -> Result<PullRequest> {
        let refusal = match self.close(number, guard).await {
            Ok(()) => failure!(
                Unavailable,
                "pull request {number} still shows as open after it was closed"
            ),
            Err(error) if error.is_rejection() => error,
            Err(error) => return Err(error),
        };
        let now = self.pull_request(number).await?;
        if now.state == PullRequestState::Open {
            Err(refusal)
        } else {
            Ok(now)
        }
    }

    /// Comments, unless this credential has already done so with `marker`. Returns whether it did.
    async fn comment_once(
        &self,
        thread: Thread<'_>,
        marker: &str,
        body: &Redacted,
        guard: &dyn WriteGuard,
    ) -> Result<bool> {
        let mut marked = self.comments(thread).await?;
        marked.retain(|comment| has_marker(comment, marker));
        if !marked.is_empty() {
            let me = match thread {
                Thread::Issue(issue) => issue.author.clone(),
                Thread::PullRequest(_) => self.own_name().await?,
            };
            if marked
                .into_iter()
                .any(|comment| name_of(comment.user) == me)
            {
                return Ok(false);
            }
        }
        self.post_comment(thread, &with_marker(body, marker), guard)
            .await?;
        Ok(true)
    }

    /// The issue that this credential opened under `key`, in any state.
    async fn find_issue(&self, key: &IssueKey) -> Result<Option<Issue>> {
        let since = key.since.checked_sub(CLOCK_SKEW).unwrap_or(key.since);
        let since = Timestamp::from_second(since.as_second()).unwrap_or(since);
        let issues = self.own_issues(since).await?.into_iter();
        let marked = issues.filter(|issue| has_marker(&issue.post, &key.marker));
        Ok(marked.map(Issue::from).min_by_key(|issue| issue.number))
    }

    async fn open_issue_once(
        &self,
        key: &IssueKey,
        title: &Redacted,
        body: &Redacted,
        guard: &dyn WriteGuard,
    ) -> Result<Issue> {
        if let Some(found) = self.find_issue(key).await? {
            return Ok(found);
        }
        let title = title.truncated(MAX_TITLE_BYTES);
        Ok(self
            .create_issue(&title, &with_marker(body, &key.marker), guard)
            .await?
            .into())
    }

    async fn close_issue(&self, number: u64, guard: &dyn WriteGuard) -> Result<()> {
        let (path, body) = (format!("/issues/{number}"), json!({"state": "closed"}));
        self.api().patch(&path, body, guard).done().await
    }
}

fn hidden(marker: &str) -> String {
    format!("<!-- stanch {} -->", encode(marker))
}

fn with_marker(body: &Redacted, marker: &str) -> MarkedBody {
    MarkedBody(format!(
        "{}\n\n{}",
        body.truncated(MAX_BODY_BYTES),
        hidden(marker)
    ))
}

/// Only the very end counts, because the body may quote a workload that imitates a marker.
fn has_marker(post: &Post, marker: &str) -> bool {
    post.body
        .as_ref()
        .is_some_and(|body| body.trim_end().ends_with(&hidden(marker)))
}
