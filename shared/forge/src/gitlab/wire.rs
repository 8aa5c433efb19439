//! The parts of GitLab's answers that Stanch reads.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::{Sha, User, name_of};
use crate::{Mergeable, PullRequest, PullRequestState};

const DEVELOPER: u8 = 30;

#[derive(Deserialize)]
pub struct Project {
    pub path_with_namespace: String,
    pub merge_method: Option<String>,
    #[serde(default)]
    archived: bool,
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    project_access: Option<Role>,
    group_access: Option<Role>,
}

#[derive(Deserialize)]
struct Role {
    access_level: u8,
}

impl Project {
    /// No role shows for an administrator or a member of an invited group, who may well write.
    pub fn is_writable(&self) -> bool {
        let roles = self
            .permissions
            .iter()
            .flat_map(|granted| [&granted.project_access, &granted.group_access])
            .flatten();
        !self.archived
            && roles
                .map(|role| role.access_level)
                .max()
                .is_none_or(|level| level >= DEVELOPER)
    }
}

#[derive(Deserialize)]
pub struct Branch {
    pub commit: Commit,
}

#[derive(Deserialize)]
pub struct Commit {
    pub id: Sha,
    pub parent_ids: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Diff {
    pub old_path: String,
    pub new_path: String,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    id: u64,
    iid: u64,
    web_url: String,
    author: Option<User>,
    state: String,
    sha: Sha,
    target_branch: String,
    merge_commit_sha: Option<Sha>,
    #[serde(default)]
    squash_on_merge: bool,
    squash_commit_sha: Option<Sha>,
    merge_user: Option<User>,
    merged_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    detailed_merge_status: String,
    #[serde(default)]
    has_conflicts: bool,
    merge_when_pipeline_succeeds: bool,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    status: String,
}

/// No more than tells whose it is, so that an odd request from a fork cannot spoil the list.
#[derive(Deserialize)]
pub struct Listed {
    pub iid: u64,
    source_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
}

impl Listed {
    pub fn is_from(&self, branch: &str) -> bool {
        self.source_branch == branch && self.source_project_id == Some(self.target_project_id)
    }
}

impl MergeRequest {
    pub fn lacks_merge_commit(&self) -> bool {
        self.state == "merged" && self.merge_commit_sha.is_none()
    }

    /// What a fast-forward put on the target branch.
    pub fn landed_commit(&self) -> Option<String> {
        let unsquashed = (!self.squash_on_merge).then_some(&self.sha);
        self.squash_commit_sha
            .as_ref()
            .or(unsquashed)
            .map(|sha| sha.0.clone())
    }

    fn mergeable(&self) -> Mergeable {
        let pipeline = self
            .head_pipeline
            .as_ref()
            .map(|pipeline| pipeline.status.as_str());
        match (self.detailed_merge_status.as_str(), pipeline) {
            ("checking" | "unchecked" | "preparing" | "approvals_syncing" | "not_open", _) => {
                Mergeable::Unknown
            }
            (status, _) if status == "conflict" || self.has_conflicts => Mergeable::Conflict,
            ("mergeable", None | Some("success" | "skipped")) => Mergeable::Ready,
            ("mergeable", _) => Mergeable::Unchecked,
            _ => Mergeable::Blocked,
        }
    }

    pub fn into_pull_request(self) -> PullRequest {
        // A request is "locked" for the moment in which it is being merged.
        let (state, closed_at) = match self.state.as_str() {
            "merged" => (PullRequestState::Merged, self.merged_at),
            "closed" => (PullRequestState::Closed, self.closed_at),
            _ => (PullRequestState::Open, None),
        };
        let is_merged = state == PullRequestState::Merged;
        PullRequest {
            mergeable: self.mergeable(),
            number: self.iid,
            id: self.id.to_string(),
            url: self.web_url,
            author: name_of(self.author),
            state,
            head_commit: self.sha.0,
            base_branch: self.target_branch,
            merge_commit: self.merge_commit_sha.filter(|_| is_merged).map(|sha| sha.0),
            merged_by: is_merged.then(|| name_of(self.merge_user)),
            closed_at,
            auto_merge: Some(self.merge_when_pipeline_succeeds && state == PullRequestState::Open),
        }
    }
}

#[derive(Deserialize)]
pub struct Approvals {
    pub approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
pub struct Approval {
    pub user: Option<User>,
    pub approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Reviewer {
    pub user: Option<User>,
    pub state: String,
}

#[derive(Deserialize)]
pub struct Version {
    head_commit_sha: String,
    created_at: Timestamp,
}

/// When `head` replaced another commit, or `None` if the request has never had another.
pub fn last_push(versions: &[Version], head: &str) -> Option<Timestamp> {
    let (current, earlier): (Vec<_>, Vec<_>) = versions
        .iter()
        .partition(|version| version.head_commit_sha == head);
    let replaced = earlier.iter().map(|version| version.created_at).max()?;
    let pushed = current
        .iter()
        .map(|version| version.created_at)
        .filter(|at| *at >= replaced)
        .min();
    Some(pushed.unwrap_or(Timestamp::MAX))
}
