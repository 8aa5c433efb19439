//! The parts of GitHub's answers that Stanch reads.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{Sha, User, name_of};
use crate::{Mergeable, PullRequest, PullRequestState};

#[derive(Deserialize)]
pub struct Repository {
    pub node_id: String,
    pub archived: bool,
    pub has_issues: bool,
    pub permissions: Option<Permissions>,
    allow_squash_merge: Option<bool>,
    allow_merge_commit: Option<bool>,
}

impl Repository {
    /// Squashing comes first: it suits a linear history, and GitHub signs the result.
    pub fn merge_method(&self) -> &'static str {
        match (self.allow_squash_merge, self.allow_merge_commit) {
            (Some(false), Some(false)) => "rebase",
            (Some(false), _) => "merge",
            _ => "squash",
        }
    }
}

#[derive(Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Deserialize)]
pub struct Permission {
    pub permission: String,
}

#[derive(Deserialize)]
pub struct Ref {
    pub object: Object,
}

#[derive(Deserialize)]
pub struct Object {
    pub sha: Sha,
}

#[derive(Deserialize)]
pub struct Commit {
    pub parents: Vec<Object>,
    pub files: Vec<File>,
}

#[derive(Deserialize)]
pub struct File {
    pub filename: String,
    pub previous_filename: Option<String>,
}

#[derive(Deserialize)]
pub struct Comparison {
    pub ahead_by: u64,
}

#[derive(Deserialize)]
pub struct Pull {
    pub number: u64,
    node_id: String,
    html_url: String,
    user: Option<User>,
    state: String,
    merged_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    mergeable_state: Option<String>,
    auto_merge: Option<IgnoredAny>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: Sha,
    repo: Option<RepositoryId>,
}

#[derive(Deserialize, PartialEq)]
struct RepositoryId {
    id: u64,
}

impl Pull {
    /// An owner can have a fork of its own repository, so the filter by owner is not enough.
    pub fn is_from(&self, branch: &str) -> bool {
        self.head.branch == branch && self.head.repo == self.base.repo
    }

    pub fn into_pull_request(self) -> PullRequest {
        PullRequest {
            number: self.number,
            id: self.node_id,
            url: self.html_url,
            author: name_of(self.user),
            state: match self.state.as_str() {
                _ if self.merged_at.is_some() => PullRequestState::Merged,
                "closed" => PullRequestState::Closed,
                _ => PullRequestState::Open,
            },
            head_commit: self.head.sha.0,
            base_branch: self.base.branch,
            merge_commit: None,
            merged_by: None,
            closed_at: self.closed_at,
            mergeable: match self.mergeable_state.as_deref() {
                Some("clean" | "has_hooks") => Mergeable::Ready,
                // GitHub never updates a branch that is behind, so queueing it would wait for ever.
                Some("unstable" | "behind") => Mergeable::Unchecked,
                Some("blocked" | "draft") => Mergeable::Blocked,
                Some("dirty") => Mergeable::Conflict,
                _ => Mergeable::Unknown,
            },
            auto_merge: Some(self.auto_merge.is_some()),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merge {
    pub merge_commit: Option<Oid>,
    pub merged_by: Option<User>,
}

#[derive(Deserialize)]
pub struct Oid {
    pub oid: Sha,
}

#[derive(Deserialize)]
pub struct Review {
    pub user: Option<User>,
    pub state: String,
    pub commit_id: Option<String>,
}
