//! What goes to and comes from a Git host, in terms that fit them all. Commits are full hex ids.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use stanch_redact::Redacted;

#[derive(Clone, Debug)]
pub struct NewCommit {
    /// Starts with [`crate::BRANCH_PREFIX`].
    pub branch: String,
    pub base_commit: String,
    /// A branch that was at `base_commit` a moment ago, if one was. It is never written to.
    pub base_branch: Option<String>,
    pub message: Redacted,
    pub files: Vec<FileChange>,
}

/// A whole file. Its bytes are the repository's own and are sent as they are.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    /// The content at the base commit, or `None` for a new file.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub parents: Vec<String>,
    /// A rename counts under both names. Hosts cut the list off after 100 files or more.
    pub changed_paths: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct NewPullRequest {
    pub branch: String,
    pub base_branch: String,
    pub title: Redacted,
    pub body: Redacted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    /// The host's own id for it.
    pub id: String,
    pub url: String,
    pub author: String,
    pub state: PullRequestState,
    pub head_commit: String,
    pub base_branch: String,
    /// The commit that the merge left on the base branch, by any method. It can show late.
    pub merge_commit: Option<String>,
    pub merged_by: Option<String>,
    /// When it was merged or closed.
    pub closed_at: Option<Timestamp>,
    pub mergeable: Mergeable,
    /// `None` where it takes another call: see [`crate::Forge::auto_merge_enabled`].
    pub auto_merge: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PullRequestState {
    #[default]
    Open,
    Merged,
    /// Closed without a merge.
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mergeable {
    /// The host is still working it out.
    #[default]
    Unknown,
    Conflict,
    /// The repository's rules are not met yet.
    Blocked,
    /// A check that no rule requires is running or has failed, or the branch must be updated first.
    Unchecked,
    /// Nothing is known to stand in the way.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeOutcome {
    Merged,
    /// The host will merge it once the repository's rules are met.
    Queued,
    /// The host can do neither just now. Read the pull request again later, and repeat.
    NotYet,
}

/// Names an issue without its number, so that nothing has to be stored to find it again.
#[derive(Clone, Debug)]
pub struct IssueKey {
    pub marker: String,
    /// A time before which the issue cannot have existed. It bounds the search.
    pub since: Timestamp,
}

/// An issue that this credential opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub author: String,
    pub is_open: bool,
}

/// Where a comment goes.
#[derive(Clone, Copy, Debug)]
pub enum Thread<'a> {
    PullRequest(u64),
    Issue(&'a Issue),
}

impl Thread<'_> {
    pub(crate) fn number(self) -> u64 {
        match self {
            Self::PullRequest(number) => number,
            Self::Issue(issue) => issue.number,
        }
    }
}

/// A commit id in a host's answer. Anything else in its place makes the answer nonsense.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Sha(pub String);

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_id =
            matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id {
            Ok(Self(text))
        } else {
            Err("not a commit id")
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct DefaultBranch {
    pub default_branch: String,
}

/// A person or bot in a host's answer.
#[derive(Deserialize)]
pub(crate) struct User {
    pub login: Option<String>,
    pub username: Option<String>,
}

/// The account's name, which is empty for a deleted one.
pub(crate) fn name_of(user: Option<User>) -> String {
    user.and_then(|user| user.login.or(user.username))
        .unwrap_or_default()
}

/// A comment, or an issue, in the words of any of the hosts.
#[derive(Deserialize)]
pub struct Post {
    #[serde(alias = "description")]
    pub(crate) body: Option<String>,
    #[serde(alias = "author")]
    pub(crate) user: Option<User>,
}

#[derive(Deserialize)]
pub struct IssuePost {
    #[serde(alias = "iid")]
    number: u64,
    #[serde(alias = "web_url")]
    pub(crate) html_url: String,
    state: String,
    #[serde(flatten)]
    pub(crate) post: Post,
}

impl From<IssuePost> for Issue {
    fn from(issue: IssuePost) -> Self {
        Self {
            number: issue.number,
            url: issue.html_url,
            author: name_of(issue.post.user),
            is_open: issue.state != "closed",
        }
    }
}
