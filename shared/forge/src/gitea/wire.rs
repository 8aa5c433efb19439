//! The parts of Gitea's answers that Stanch reads. Go writes an empty list as null.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::{IssuePost, Sha, User, name_of};
use crate::{Mergeable, PullRequest, PullRequestState};

#[derive(Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub archived: bool,
    pub permissions: Permissions,
    pub default_merge_style: String,
}

#[derive(Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Deserialize)]
pub struct Branch {
    pub commit: BranchCommit,
    pub protected: bool,
    pub required_approvals: usize,
    pub enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
    #[serde(default)]
    pub effective_branch_protection_name: String,
}

#[derive(Deserialize)]
pub struct Protection {
    pub block_on_outdated_branch: bool,
}

#[derive(Deserialize)]
pub struct BranchCommit {
    pub id: Sha,
}

#[derive(Deserialize)]
pub struct Commit {
    pub sha: Sha,
    parents: Option<Vec<Head>>,
    pub files: Option<Vec<File>>,
}

impl Commit {
    pub fn parent_ids(&self) -> Vec<String> {
        self.parents
            .iter()
            .flatten()
            .map(|parent| parent.sha.0.clone())
            .collect()
    }
}

#[derive(Deserialize)]
pub struct Committed {
    pub commit: Commit,
}

#[derive(Deserialize)]
pub struct File {
    pub filename: String,
}

#[derive(Deserialize)]
pub struct Comparison {
    pub commits: Option<Vec<Commit>>,
}

#[derive(Deserialize)]
pub struct Checks {
    state: String,
    pub total_count: u64,
    statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    updated_at: Timestamp,
}

impl Checks {
    pub fn have_passed(&self) -> bool {
        matches!(self.state.as_str(), "success" | "skipped")
    }

    /// Whether all have passed, and none that `base` requires by name has yet to report. What it
    /// requires by a pattern is taken to have reported.
    pub fn satisfy(&self, base: &Branch) -> bool {
        let has_reported = |name: &String| {
            name.contains(['*', '?', '[', '{'])
                || self
                    .statuses
                    .iter()
                    .flatten()
                    .any(|status| status.context == *name)
        };
        !base.enable_status_check
            || self.have_passed()
                && base
                    .status_check_contexts
                    .iter()
                    .flatten()
                    .all(has_reported)
    }

    pub fn last_change(&self) -> Option<Timestamp> {
        self.statuses
            .iter()
            .flatten()
            .map(|status| status.updated_at)
            .max()
    }
}

#[derive(Deserialize)]
pub struct Pull {
    id: u64,
    number: u64,
    html_url: String,
    user: Option<User>,
    state: String,
    #[serde(default)]
    draft: bool,
    merged: bool,
    mergeable: bool,
    merge_commit_sha: Option<Sha>,
    merged_by: Option<User>,
    closed_at: Option<Timestamp>,
    head: Head,
    pub base: Base,
    pub merge_base: String,
}

#[derive(Deserialize)]
struct Head {
    sha: Sha,
}

#[derive(Deserialize)]
pub struct Base {
    label: String,
    pub sha: String,
}

impl Pull {
    pub fn into_pull_request(self) -> PullRequest {
        PullRequest {
            number: self.number,
            id: self.id.to_string(),
            url: self.html_url,
            author: name_of(self.user),
            state: match self.state.as_str() {
                _ if self.merged => PullRequestState::Merged,
                "closed" => PullRequestState::Closed,
                _ => PullRequestState::Open,
            },
            is_draft: self.draft,
            head_commit: self.head.sha.0,
            base_branch: self.base.label,
            merge_commit: self
                .merge_commit_sha
                .filter(|_| self.merged)
                .map(|sha| sha.0),
            merged_by: self.merged_by.map(|user| name_of(Some(user))),
            closed_at: self.closed_at,
            mergeable: if self.mergeable {
                Mergeable::Ready
            } else if self.draft {
                Mergeable::Blocked
            } else {
                Mergeable::Unknown
            },
            auto_merge: None,
        }
    }
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    pub body: String,
    pub team: Option<Team>,
    pub submitted_at: Timestamp,
    pub user: Option<User>,
    pub state: String,
    pub commit_id: String,
    /// Whether the repository's rules count this reviewer.
    official: bool,
    dismissed: bool,
}

impl Review {
    pub fn counts(&self) -> bool {
        self.official && !self.dismissed
    }
}

#[derive(Deserialize)]
pub struct Team {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct FoundIssue {
    pub repository: IssueRepository,
    #[serde(flatten)]
    pub issue: IssuePost,
}

#[derive(Deserialize)]
pub struct IssueRepository {
    pub full_name: String,
}
