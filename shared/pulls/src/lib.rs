//! What a Git host shows of a pull request, in terms that fit every host. Commits are full hex ids.
//!
//! It is plain data, so that the code that decides can read it without linking a host.

use jiff::Timestamp;
use stanch_redact::Redacted;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    /// The host's own id for it.
    pub id: String,
    pub url: String,
    pub author: String,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub head_commit: String,
    pub base_branch: String,
    /// The commit that the merge left on the base branch, by any method. It can show late.
    pub merge_commit: Option<String>,
    pub merged_by: Option<String>,
    /// When it was merged or closed.
    pub closed_at: Option<Timestamp>,
    pub mergeable: Mergeable,
    /// Whether the host will merge it unasked: by auto-merge, from a merge queue or from a merge
    /// train. `None` where it takes another call to tell.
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
    /// A rule wants the branch up to date with its base, it is not, and the host will not update it.
    Behind,
    /// The repository's rules are not met yet.
    Blocked,
    /// A check that no rule requires is running or has failed.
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

/// The standing of a pull request with those whose review counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// Who approved the present head commit.
    pub approved_by: Vec<String>,
    /// Made at any commit, by someone who has not approved since.
    pub changes_requested: Vec<ChangeRequest>,
}

impl Review {
    pub fn is_approved(&self) -> bool {
        !self.approved_by.is_empty() && self.changes_requested.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeRequest {
    pub by: String,
    /// The review's summary or else its first comment. Empty if the reviewer wrote nothing.
    pub comment: Redacted,
}

/// What brings a pull request to the right people.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
    /// Each is a team's own name, or that after its organisation's or parent group's and a slash.
    pub teams: Vec<String>,
}

impl Routing {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
