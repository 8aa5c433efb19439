//! What a look at a pull request can learn, and what it can do to the Git host.

use serde_json::Value;
use stanch_api::{
    Conventions, Incident, Managed, Reason, RemediationPolicy, RemediationRequest,
    RemediationSettings,
};
use stanch_pulls::{MergeOutcome, PullRequest, Review, Routing};
use stanch_redact::Redacted;

use super::Update;
use crate::remediation::{Delay, Target, Why, conventions, ending::Ending, plan};

/// What the cluster says about a plan. It is read at the start of every look.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub paused: bool,
    /// Whether the settings still say how to reach the plan's repository.
    pub is_listed: bool,
    pub has_webhook: bool,
    /// The input of the plan that has changed, if one has.
    pub changed: Option<Why>,
    /// `None` if it cannot be read. Nothing merges then, but a merge or a cancellation is still seen.
    pub delivery_id: Option<String>,
    pub conventions: Conventions,
    pub routing: Routing,
    pub routing_problems: Vec<String>,
    /// Read only for a withdrawn request, whose closing comment quotes the verdict.
    pub incident: Option<Incident>,
}

/// Where the target is delivered from now.
#[derive(Clone, Debug)]
pub enum Origin {
    Known {
        is_planned_repository: bool,
        /// `None` if the deliverer follows the repository's default branch.
        branch: Option<String>,
        deliverer: String,
        delivery_id: String,
    },
    Untraceable(String),
    Unreadable,
}

impl Inputs {
    /// `scaled` is the workload of a target that is an autoscaler.
    pub fn of(
        request: &RemediationRequest,
        policy: Option<&RemediationPolicy>,
        settings: Option<&RemediationSettings>,
        target: Option<(&Target, &Origin)>,
        scaled: Option<&Value>,
    ) -> Self {
        let (target, origin) = target.unzip();
        let repository = settings.and_then(|settings| plan::recorded_repository(request, settings));
        let conventions = repository
            .map(|repository| conventions::effective(repository, policy))
            .unwrap_or_default();
        let annotated = target.map(|target| &target.object).into_iter();
        let annotated: Vec<_> = annotated.chain(scaled).collect();
        let (routing, routing_problems) = conventions::routing(&conventions, &annotated);
        Self {
            paused: settings.is_some_and(|settings| settings.spec.paused),
            is_listed: repository.is_some(),
            has_webhook: repository.is_some_and(|entry| entry.webhook_secret_ref.is_some()),
            changed: plan::changed_input(request, policy, settings, target)
                .or_else(|| origin?.change(request)),
            delivery_id: match origin {
                Some(Origin::Known { delivery_id, .. }) => Some(delivery_id.clone()),
                _ => None,
            },
            conventions,
            routing,
            routing_problems,
            incident: None,
        }
    }
}

impl Origin {
    fn change(&self, request: &RemediationRequest) -> Option<Why> {
        let source = request.state().source.as_ref()?;
        let how = match self {
            Self::Known {
                is_planned_repository: true,
                branch,
                deliverer,
                ..
            } if branch.as_ref().is_none_or(|it| *it == source.target_branch)
                && Some(deliverer) == source.delivered_by.as_ref() =>
            {
                return None;
            }
            Self::Known { deliverer, .. } => {
                format!("it now comes through {deliverer}, from another source")
            }
            Self::Untraceable(cause) => cause.clone(),
            Self::Unreadable => return None,
        };
        let message = format!("The target is no longer delivered as it was: {how}.");
        Some(Why::new(Reason::SourceChanged, message))
    }
}

/// What one look has learnt and done. A field is `None` until it has been read.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub inputs: Inputs,
    pub pull: Option<Option<PullRequest>>,
    pub target_head: Option<Option<String>>,
    /// Whether the plan's base is in the history of `target_head`.
    pub is_base_kept: Option<bool>,
    /// `Err` names a file of the host's that the recorded edits do not fit.
    pub fits: Option<Result<(), String>>,
    pub background: Option<Background>,
    pub own_branch: Option<OwnBranch>,
    /// Whether the head of `pull` is exactly the planned commit.
    pub is_own_head: Option<bool>,
    pub review: Option<Review>,
    pub is_auto_merge_on: Option<bool>,

    /// The commit that [`Write::Commit`] made.
    pub committed: Option<String>,
    /// What [`Write::Route`] could not set.
    pub unrouted: Vec<String>,
    pub merge: Option<MergeOutcome>,
    pub writes: Vec<(Write, Result<(), Delay>)>,
    pub updates: Vec<Update>,
}

impl Facts {
    pub fn new(inputs: Inputs) -> Self {
        Self {
            inputs,
            ..Self::default()
        }
    }

    pub(super) fn outcome_of(&self, write: &Write) -> Option<&Result<(), Delay>> {
        let tried = self.writes.iter().find(|(tried, _)| tried == write);
        tried.map(|(_, outcome)| outcome)
    }

    pub(super) fn close_begun(&self) -> Option<&Ending> {
        self.updates.iter().find_map(|update| match update {
            Update::Closing(ending) => Some(ending),
            _ => None,
        })
    }

    pub(super) fn has_just_opened(&self) -> bool {
        (self.writes.iter()).any(|done| matches!(done, (Write::Open { .. }, Ok(()))))
    }
}

/// What a pull request's description tells besides the request.
#[derive(Clone, Debug, Default)]
pub struct Background {
    pub cluster: Option<String>,
    pub incident: Option<Incident>,
    /// The other requests for the target.
    pub history: Vec<RemediationRequest>,
}

/// The request's branch, where it has no pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnBranch {
    Absent,
    /// At the plan's base or at the planned commit, which is this.
    Untouched(String),
    Taken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    PullRequest(u64),
    PullRequestOfBranch,
    TargetHead,
    /// `target_head` and, at the same time and only if they can be had, `fits` and `background`.
    AllForOpening,
    IsBaseKept {
        head: String,
    },
    Fits,
    Background,
    OwnBranch,
    IsOwnHead {
        head: String,
    },
    Review,
    IsAutoMergeOn,
}

/// Each is safe to repeat. One that changes the pull request leaves `pull` as it then is, or unread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Adds the finalizer. It comes before the first write to Git, so a request without it has
    /// nothing on the host.
    HoldForCleanup,
    Commit {
        message: Redacted,
        /// Whether the target branch was at the plan's base a moment ago.
        is_at_base: bool,
    },
    Open {
        title: Redacted,
        body: Redacted,
        is_draft: bool,
    },
    Route(Routing),
    /// Merges the pull request or has the host do so, provided that this is its head.
    Merge {
        head: String,
    },
    StopAutoMerge,
    /// Once for each marker, ever.
    Comment {
        marker: &'static str,
        body: Redacted,
    },
    Close,
    /// Provided that this is its head.
    DeleteBranch {
        head: String,
    },
}
