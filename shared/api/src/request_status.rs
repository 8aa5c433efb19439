//! The progress of a RemediationRequest.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

use crate::{
    Action, Conditions, Function, Reason, RemediationRequest, WakeAt, managed::display_as_debug,
    schema,
};

/// The condition types of a RemediationRequest.
pub mod request_condition {
    pub const POLICY_ALLOWED: &str = "PolicyAllowed";
    pub const PULL_REQUEST_OPENED: &str = "PullRequestOpened";
    pub const APPROVED: &str = "Approved";
    pub const DELIVERED: &str = "Delivered";
    pub const VERIFIED: &str = "Verified";
    pub const PLAN_FRESH: &str = "PlanFresh";
    pub const CONVENTIONS_FOLLOWED: &str = "ConventionsFollowed";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RemediationPhase {
    #[default]
    Pending,
    PolicyChecked,
    PRCreated,
    AwaitingApproval,
    AutoMergeQueued,
    Merged,
    WaitingForDelivery,
    Verifying,
    Succeeded,
    Denied,
    Failed,
    Expired,
    Cancelled,
    Superseded,
    NeedsIntervention,
}

display_as_debug!(RemediationPhase);

impl RemediationPhase {
    pub const TERMINAL: [Self; 6] = [
        Self::Succeeded,
        Self::Denied,
        Self::Failed,
        Self::Expired,
        Self::Cancelled,
        Self::Superseded,
    ];

    pub fn is_terminal(self) -> bool {
        Self::TERMINAL.contains(&self)
    }

    /// The function that moves a request on from this phase.
    pub fn owner(self, has_pull_request: bool) -> Option<Function> {
        match self {
            Self::NeedsIntervention if has_pull_request => Some(Function::PullRequest),
            Self::Pending | Self::NeedsIntervention => Some(Function::Policy),
            Self::PolicyChecked
            | Self::PRCreated
            | Self::AwaitingApproval
            | Self::AutoMergeQueued => Some(Function::PullRequest),
            Self::Merged | Self::WaitingForDelivery | Self::Verifying => Some(Function::Verify),
            _ => None,
        }
    }
}

/// The request's progress. Only Stanch writes it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend(
    "default" = { "phase": "Pending" },
    "x-kubernetes-validations" = [{
        "rule": "self.phase == oldSelf.phase || \
            !(oldSelf.phase in ['Succeeded', 'Denied', 'Failed', 'Expired', 'Cancelled', 'Superseded'])",
        "message": "a terminal phase never changes"
    }]
))]
pub struct RemediationRequestStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Where the request is.
    #[serde(default)]
    pub phase: RemediationPhase,
    /// When the request entered this phase.
    pub phase_since: Option<Time>,
    /// Why the request is in this phase, as one CamelCase word.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// Why the request is in this phase, and what a person can do about it.
    pub message: Option<Redacted>,
    /// Whether a person must review, as policy decided.
    pub effective_approval_required: Option<bool>,
    /// Where in Git the change is made.
    pub source: Option<ResolvedSource>,
    /// The proven edit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub edits: Vec<Edit>,
    /// What rendering before and after the edit showed.
    pub proof: Option<Proof>,
    /// Covers the action, target UID, source, repository, policy and edits. If one of them
    /// changes, the request is Superseded.
    #[serde(default)]
    #[schemars(with = "Option<schema::Digest>")]
    pub plan_digest: Option<String>,
    /// The repository that the plan was made for. Stanch cleans up in no other.
    pub plan_repository: Option<PlanRepository>,
    /// The policy that allowed the plan, as name/generation.
    #[schemars(length(max = 128))]
    pub policy_revision: Option<String>,
    /// That policy's UID.
    #[serde(default, rename = "policyUID")]
    #[schemars(with = "Option<schema::Uid>")]
    pub policy_uid: Option<String>,
    /// The newest commit of the target branch against which the plan was tried.
    #[serde(default)]
    #[schemars(with = "Option<schema::GitSha>")]
    pub checked_commit: Option<String>,
    /// A hash of the Flux or Argo CD specs with which the plan was last tried.
    pub checked_delivery: Option<String>,
    /// The pull request, once it exists.
    pub pull_request: Option<PullRequestStatus>,
    /// What verification has seen so far.
    pub verification: Option<VerificationStatus>,
    /// When the current step gives up.
    pub deadline: Option<Time>,
    /// PolicyAllowed, PlanFresh, PullRequestOpened, ConventionsFollowed, Approved, Delivered and Verified.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When each function must next look at this request.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

impl RemediationRequest {
    /// The spec's action, unless a reviewer merged another value.
    pub fn merged_action(&self) -> &Action {
        let seen = self.status.as_ref().and_then(|it| it.verification.as_ref());
        (seen.and_then(|seen| seen.merged.as_ref())).unwrap_or(&self.spec.action)
    }
}

impl RemediationRequestStatus {
    pub fn is_merged(&self) -> bool {
        self.pull_request
            .as_ref()
            .is_some_and(|pull| pull.merge_commit.is_some())
    }

    /// The reason of one of its conditions.
    pub fn reason_of(&self, condition: &str) -> Option<Reason> {
        let stored = self.conditions.reason(condition)?;
        Some(stored.parse().unwrap_or(Reason::Unknown))
    }

    pub fn made_things_worse(&self) -> bool {
        self.verification
            .as_ref()
            .is_some_and(|seen| seen.worse == Some(true))
    }

    pub fn owner(&self) -> Option<Function> {
        self.phase.owner(self.pull_request.is_some())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResolvedSource {
    /// The entry of the RemediationSettings that holds the repository.
    #[schemars(with = "schema::Name")]
    pub repository_ref: String,
    /// The branch that the pull request goes to.
    #[schemars(with = "schema::GitBranch")]
    pub target_branch: String,
    /// The file that is edited; the first of them, if there are several.
    #[schemars(with = "schema::GitFilePath")]
    pub path: String,
    /// The commit that the edit was made against. Later commits do not change it.
    #[schemars(with = "schema::GitSha")]
    pub base_commit: String,
    /// The Flux or Argo CD object that delivers the target.
    pub delivered_by: Option<String>,
    /// What the name of the request's branch starts with, if not `stanch/`.
    #[schemars(length(max = 37))]
    pub branch_prefix: Option<String>,
}

/// A replacement of some bytes of one file.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    /// The file, from the repository's root.
    #[schemars(with = "schema::GitFilePath")]
    pub path: String,
    /// The Git blob that the offsets refer to. Left out for a new file.
    #[serde(default)]
    #[schemars(with = "Option<schema::GitSha>")]
    pub blob: Option<String>,
    /// The offset of the first replaced byte.
    pub start: usize,
    /// The offset after the last replaced byte.
    pub end: usize,
    /// The new text.
    #[schemars(length(max = 16384))]
    pub replacement: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// Every rendered field that the edit changes.
    pub differences: Vec<RenderedDifference>,
    /// How the value was found, and the limits of the proof.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Redacted>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RenderedDifference {
    /// The field's path in the rendered object.
    pub field: Redacted,
    /// Its value before the edit, if it had one.
    pub before: Option<Redacted>,
    /// Its value after the edit, if it has one.
    pub after: Option<Redacted>,
    /// Whether it follows from the planned field, as a checksum does.
    pub derived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanRepository {
    /// The repository's URL.
    #[schemars(length(max = 512))]
    pub url: String,
    /// The GitHub App installation, or 0 where a token is used.
    #[serde(default, rename = "installationID")]
    pub installation_id: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestStatus {
    /// The pull request's number.
    #[schemars(range(min = 1))]
    pub number: u64,
    /// The pull request's web address.
    #[schemars(length(max = 2048), pattern("^https://"))]
    pub url: String,
    /// The commit that Stanch pushed. Any other head stops automation.
    #[serde(rename = "headSHA")]
    #[schemars(with = "schema::GitSha")]
    pub head_sha: String,
    /// The commit by which the change reached the target branch.
    #[serde(default)]
    #[schemars(with = "Option<schema::GitSha>")]
    pub merge_commit: Option<String>,
    /// When the one reminder to review was posted.
    pub reminded_at: Option<Time>,
    /// Since when the host has reported a merge conflict.
    pub conflict_since: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerificationStatus {
    /// The change as it was merged, where someone else had pushed to the branch. It is verified,
    /// and reverted, in place of the spec's.
    pub merged: Option<Action>,
    /// When each container was last OOM-killed in a pod without the change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub killed_before: BTreeMap<String, Time>,
    /// Whether Flux or Argo CD was seen to fail on the target without the merge.
    pub delivery_failed_before: Option<bool>,
    /// Whether the changed pods were unhealthy when the change was last seen live.
    pub pods_unhealthy: Option<bool>,
    /// How many replicas were available before the change.
    pub available_before: Option<i32>,
    /// The autoscaler's highest total backlog around and since the change, in thousandths.
    pub backlog_peak: Option<u64>,
    /// Since when all checks have held.
    pub stable_since: Option<Time>,
    /// How many containers of the changed pods had restarted at the last look.
    pub restarts: Option<i32>,
    /// Whether the change made things worse, so that a revert is proposed.
    pub worse: Option<bool>,
}
