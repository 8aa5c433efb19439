//! What goes to and comes from a Git host, in terms that fit them all. Commits are full hex ids.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use stanch_redact::Redacted;

#[derive(Clone, Debug)]
pub struct NewCommit {
    /// Starts with [`crate::Config::branch_prefix`].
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
    /// Where the host has no drafts, an ordinary pull request is opened.
    pub is_draft: bool,
}

/// How much of a credential's access was found to be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checked {
    Fully,
    /// It can read. Only a write would show whether it can write.
    ExceptWriting,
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

/// Hosts ignore case in the name of an account.
pub(crate) fn is_named(user: Option<User>, name: &str) -> bool {
    name_of(user).eq_ignore_ascii_case(name)
}

#[derive(Deserialize)]
pub(crate) struct Label {
    pub name: String,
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
