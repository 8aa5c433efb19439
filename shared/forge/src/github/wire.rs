//! The parts of GitHub's answers that Stanch reads.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{Sha, User, name_of};
use crate::{Mergeable, PullRequest, PullRequestState};

#[derive(Deserialize)]
pub struct Repository {
    pub node_id: String,
    pub full_name: String,
    pub private: bool,
    pub archived: bool,
    pub has_issues: bool,
    pub permissions: Option<Permissions>,
    allow_squash_merge: Option<bool>,
    allow_merge_commit: Option<bool>,
    allow_rebase_merge: Option<bool>,
}

impl Repository {
    /// A token may not be shown the settings.
    pub fn allows(&self, method: &str) -> bool {
        let setting = match method {
            "squash" => self.allow_squash_merge,
            "merge" => self.allow_merge_commit,
            _ => self.allow_rebase_merge,
        };
        setting != Some(false)
    }
}

/// One rule of a ruleset that is in force.
#[derive(Deserialize)]
pub struct Rule {
    #[serde(rename = "type")]
    kind: String,
    parameters: Option<RuleParameters>,
}

#[derive(Deserialize)]
struct RuleParameters {
    allowed_merge_methods: Option<Vec<String>>,
}

impl Rule {
    pub fn allows(&self, method: &str) -> bool {
        let listed = self
            .parameters
            .as_ref()
            .and_then(|given| given.allowed_merge_methods.as_ref());
        match listed {
            Some(methods) => methods.iter().any(|allowed| allowed == method),
            None => self.kind != "required_linear_history" || method != "merge",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    #[serde(rename = "isMergeQueueEnabled")]
    pub is_enabled: bool,
    #[serde(rename = "isInMergeQueue")]
    pub holds_it: bool,
    pub merged: bool,
    pub auto_merge_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Requested {
    #[serde(default)]
    pub requested_reviewers: Vec<Option<User>>,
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
    #[serde(default)]
    draft: bool,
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
        let is_open = self.state != "closed";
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
            is_draft: self.draft,
            head_commit: self.head.sha.0,
            base_branch: self.base.branch,
            merge_commit: None,
            merged_by: None,
            closed_at: self.closed_at,
            mergeable: match self.mergeable_state.as_deref() {
                Some("clean" | "has_hooks" | "unstable") if self.draft => Mergeable::Blocked,
                Some("clean" | "has_hooks") => Mergeable::Ready,
                Some("unstable") => Mergeable::Unchecked,
                // Auto-merge never updates the branch, so it would wait for ever.
                Some("behind") if is_open => Mergeable::Behind,
                Some("blocked" | "draft") => Mergeable::Blocked,
                Some("dirty") => Mergeable::Conflict,
                _ => Mergeable::Unknown,
            },
            // Without auto-merge, an open one may still be in a merge queue.
            auto_merge: if is_open {
                self.auto_merge.map(|_| true)
            } else {
                Some(false)
            },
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
    pub id: u64,
    pub body: Option<String>,
    pub user: Option<User>,
    pub state: String,
    pub commit_id: Option<String>,
}
