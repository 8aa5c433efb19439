//! The parts of GitLab's answers that Stanch reads.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::{Sha, User, name_of};
use crate::{Mergeable, PullRequest, PullRequestState};

#[derive(Deserialize)]
pub struct Project {
    pub path_with_namespace: String,
    merge_method: Option<String>,
    squash_option: Option<String>,
    /// Only plans that have trains show it.
    merge_trains_enabled: Option<bool>,
    #[serde(default)]
    pub archived: bool,
    shared_with_groups: Option<Vec<Share>>,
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

#[derive(Deserialize)]
struct Share {
    group_full_path: String,
}

impl Project {
    /// The token's highest access level.
    pub fn role(&self) -> Option<u8> {
        let granted = self.permissions.as_ref()?;
        let roles = [&granted.project_access, &granted.group_access];
        roles
            .into_iter()
            .flatten()
            .map(|role| role.access_level)
            .max()
    }

    pub fn fast_forwards(&self) -> bool {
        self.merge_method.as_deref() == Some("ff")
    }

    pub fn always_squashes(&self) -> bool {
        self.squash_option.as_deref() == Some("always")
    }

    pub fn has_trains(&self) -> bool {
        self.merge_trains_enabled == Some(true)
    }

    pub fn is_shared_with(&self, group: &str) -> bool {
        let mut shares = self.shared_with_groups.iter().flatten();
        shares.any(|share| share.group_full_path.eq_ignore_ascii_case(group))
    }
}

#[derive(Deserialize)]
pub struct Token {
    pub scopes: Vec<String>,
}

#[derive(Deserialize)]
pub struct Account {
    pub id: u64,
    pub username: String,
    state: Option<String>,
}

impl Account {
    /// The account of a group's access token is a member of that group.
    pub fn can_review(&self) -> bool {
        let is_token = self.username.starts_with("group_") && self.username.contains("_bot");
        !is_token && self.state.as_deref().is_none_or(|state| state == "active")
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
    title: Option<String>,
    authored_date: Option<Timestamp>,
}

impl Commit {
    /// A rebase keeps both.
    pub fn may_be_copy_of(&self, other: &Self) -> bool {
        (&self.title, self.authored_date) == (&other.title, other.authored_date)
    }
}

#[derive(Deserialize)]
pub struct Diff {
    pub old_path: String,
    pub new_path: String,
}

#[derive(Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "the fields are GitLab's")]
pub struct MergeRequest {
    id: u64,
    pub iid: u64,
    web_url: String,
    author: Option<User>,
    state: String,
    #[serde(default)]
    draft: bool,
    reviewers: Option<Vec<Account>>,
    pub sha: Sha,
    pub target_branch: String,
    merge_commit_sha: Option<Sha>,
    #[serde(default)]
    pub squash_on_merge: bool,
    pub squash_commit_sha: Option<Sha>,
    merge_user: Option<User>,
    pub merged_at: Option<Timestamp>,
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

    pub fn reviewer_ids(&self) -> Vec<u64> {
        self.reviewers
            .iter()
            .flatten()
            .map(|account| account.id)
            .collect()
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
            ("need_rebase", _) => Mergeable::Behind,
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
            is_draft: self.draft,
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

#[derive(Deserialize)]
pub struct Note {
    author: Option<Account>,
    body: String,
    /// `DiffNote` for a comment on a line.
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    system: bool,
    /// Not for everyone who can see the merge request.
    #[serde(default)]
    internal: bool,
}

impl Note {
    /// Whether it asks for changes, if it is GitLab's own record of a verdict.
    fn objects(&self) -> Option<bool> {
        let objects = self.body.starts_with("requested changes");
        (self.system && (objects || self.body.starts_with("approved this"))).then_some(objects)
    }
}

/// Whose last verdict asks for changes, from notes that are oldest first.
pub fn objectors(notes: &[Note]) -> impl Iterator<Item = String> {
    let verdicts = notes
        .iter()
        .filter_map(|note| Some((&note.author.as_ref()?.username, note.objects()?)));
    let last: std::collections::BTreeMap<_, _> = verdicts.collect();
    last.into_iter()
        .filter(|(_, objects)| *objects)
        .map(|(name, _)| name.clone())
}

/// What a reviewer wrote in asking for changes, from notes that are oldest first. A review is no
/// object here: it is the notes around the one in which GitLab records the verdict.
pub fn words_of_review<'a>(notes: &'a [Note], reviewer: &str) -> &'a str {
    let is_theirs = |note: &&Note| {
        note.author
            .as_ref()
            .is_some_and(|author| author.username == reviewer)
    };
    let is_verdict = |note: &&Note| note.objects().is_some();
    let theirs: Vec<&Note> = notes.iter().filter(is_theirs).collect();
    let mut rounds = theirs.rsplit(is_verdict).map(|round| {
        round
            .iter()
            .copied()
            .filter(|note| !note.system && !note.internal)
            .collect::<Vec<_>>()
    });
    let (after, before) = (
        rounds.next().unwrap_or_default(),
        rounds.next().unwrap_or_default(),
    );
    let is_summary = |note: &&&Note| note.kind.as_deref() != Some("DiffNote");
    let summary = before
        .iter()
        .rfind(is_summary)
        .or(after.iter().find(is_summary));
    summary
        .or(before.first())
        .or(after.first())
        .map_or("", |note| &note.body)
}
