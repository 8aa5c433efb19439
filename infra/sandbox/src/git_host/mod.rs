//! One set of controls over a repository on any Git host, so that a test can run on each.
//!
//! Gitea is real. GitHub and GitLab are stand-ins: their APIs over a real git repository.

mod bare;
mod gitea;
mod github;
mod gitlab;
mod settings;
mod stand_in;
mod state;
mod traffic;

use anyhow::Result;
use async_trait::async_trait;

pub use self::github::{App, schema_violations};
pub use self::stand_in::StandIn;
pub use self::traffic::{Call, Fault, Traffic};
pub use crate::gitea::{BOT, Merge, PullRequest, REVIEWER, Review};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    GitHub,
    GitLab,
    Gitea,
}

/// What Stanch is told of a repository. Both URLs are under [`crate::tls::ca_pem`].
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub provider: Provider,
    pub clone_url: String,
    /// Calls to this URL pass through [`HostedRepository::traffic`].
    pub api_url: String,
    pub token: String,
    /// May write only issues.
    pub issues_token: String,
    /// Of an account that may write, but may itself only read.
    pub read_token: String,
}

/// Whom a pull request has been brought to. Each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    pub labels: Vec<String>,
    /// Who has been asked for a review.
    pub reviewers: Vec<String>,
    /// GitLab has none: it can ask only people.
    pub teams: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub open: bool,
}

/// What the people around a repository can see and do. None of it counts as [`Traffic`].
#[async_trait]
pub trait HostedRepository: Send + Sync {
    fn endpoint(&self) -> &Endpoint;

    /// Counts Stanch's calls, and makes them fail.
    fn traffic(&self) -> &Traffic;

    /// The controls that only GitHub and GitLab have.
    fn stand_in(&self) -> Option<&StandIn> {
        None
    }

    /// Adds or replaces (path, content) files on a branch. Returns the commit.
    async fn commit(&self, branch: &str, message: &str, files: &[(&str, &str)]) -> Result<String>;
    async fn create_branch(&self, branch: &str, commit: &str) -> Result<()>;
    /// Force-pushes `commit` to a branch or, with `as_root`, a copy of it that has no history.
    async fn force_push(&self, branch: &str, commit: &str, as_root: bool) -> Result<()>;
    async fn read(&self, branch: &str, path: &str) -> Result<String>;
    async fn head(&self, branch: &str) -> Result<String>;
    async fn commit_message(&self, commit: &str) -> Result<String>;
    async fn branches(&self) -> Result<Vec<String>>;

    /// Open and closed ones, oldest first.
    async fn pull_requests(&self) -> Result<Vec<PullRequest>>;
    async fn pull_request(&self, number: u64) -> Result<PullRequest>;
    async fn diff(&self, number: u64) -> Result<String>;
    /// Opens a pull request into `main` from a fork's branch of this name.
    async fn open_from_fork(&self, branch: &str) -> Result<u64>;
    async fn review(&self, number: u64, review: Review) -> Result<()>;
    /// Asks for changes, with (path, text) comments on files. Gitea takes no empty summary.
    async fn request_changes(
        &self,
        number: u64,
        summary: &str,
        comments: &[(&str, &str)],
    ) -> Result<()>;
    async fn routing(&self, number: u64) -> Result<Routing>;
    /// Returns the resulting commit on the base branch.
    async fn merge(&self, number: u64, merge: Merge) -> Result<String>;
    async fn close(&self, number: u64) -> Result<()>;

    /// Oldest first.
    async fn issues(&self) -> Result<Vec<Issue>>;
    /// Those on a pull request or an issue.
    async fn comments(&self, number: u64) -> Result<Vec<String>>;
    /// Comments as the reviewer.
    async fn comment(&self, number: u64, body: &str) -> Result<()>;

    /// Requires approvals and passing checks for a merge.
    async fn protect(&self, branch: &str, approvals: u32, checks: &[&str]) -> Result<()>;
    /// Lets only a branch that is up to date be merged. It comes after [`Self::protect`].
    async fn require_up_to_date(&self, branch: &str) -> Result<()>;
    async fn create_label(&self, name: &str) -> Result<()>;
    async fn labels(&self) -> Result<Vec<String>>;
    /// A team, or a subgroup, that may write. On Gitea it takes [`create_in_organisation`], and
    /// members who have an account, such as [`REVIEWER`].
    async fn create_team(&self, name: &str, members: &[&str]) -> Result<()>;
    /// The endpoint keeps the old name, from which the host leads reads on to the new one.
    async fn rename(&self, name: &str) -> Result<()>;
    /// Reports a check on a commit: `pending`, `success` or `failure`.
    async fn set_check(&self, commit: &str, check: &str, state: &str) -> Result<()>;
    /// Sends signed push, pull request and review events to a loopback URL. On GitLab, a secret
    /// that starts with `whsec_` is a signing token.
    async fn add_webhook(&self, url: &str, secret: &str) -> Result<()>;
}

/// A new private repository with these (path, content) files on `main`. The delivery stand-ins
/// can read it by its clone URL.
pub async fn create(
    provider: Provider,
    files: &[(&str, &str)],
) -> Result<Box<dyn HostedRepository>> {
    Ok(match provider {
        Provider::GitHub => Box::new(StandIn::github(files).await?),
        Provider::GitLab => Box::new(StandIn::gitlab(files).await?),
        Provider::Gitea => Box::new(gitea::Relayed::create(files, false).await?),
    })
}

/// Like [`create`], but owned by an organisation, as a stand-in's repository always is.
pub async fn create_in_organisation(
    provider: Provider,
    files: &[(&str, &str)],
) -> Result<Box<dyn HostedRepository>> {
    match provider {
        Provider::Gitea => Ok(Box::new(gitea::Relayed::create(files, true).await?)),
        Provider::GitHub | Provider::GitLab => create(provider, files).await,
    }
}
