//! The parts of an Incident's status in which `triage` and `notify` keep its story.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

use crate::{Incident, Reason, RemediationPhase, Severity, names};

/// The condition types of an Incident.
pub mod incident_condition {
    pub const DETECTED: &str = "Detected";
    pub const BUDGET_AVAILABLE: &str = "BudgetAvailable";
    pub const NO_LLM_ENDPOINT: &str = "NoLLMEndpoint";
    pub const LLM_ENDPOINT_UNAVAILABLE: &str = "LLMEndpointUnavailable";
    pub const SENSITIVE_DATA_BLOCKING: &str = "SensitiveDataBlocking";
    pub const VERDICT_RECEIVED: &str = "VerdictReceived";
    pub const BUDGET_EXCEEDED: &str = "BudgetExceeded";
    pub const REINVESTIGATED: &str = "Reinvestigated";
    /// The diagnosis or its fix may change with the next occurrence, so that is looked at soon.
    pub const AWAITING_EVIDENCE: &str = "AwaitingEvidence";
    pub const HELD: &str = "Held";
    pub const SILENCED: &str = "Silenced";
    /// The subject's name now belongs to another object.
    pub const SUBJECT_REPLACED: &str = "SubjectReplaced";
    pub const QUIET: &str = "Quiet";
    /// The workload works again. True ends the page, and False after that is a relapse.
    pub const RECOVERED: &str = "Recovered";
}

/// The most entries that `timeline` keeps.
pub const MAX_TIMELINE: usize = 32;
/// The most news that is remembered for one channel.
pub const MAX_TOLD: usize = 32;

impl Incident {
    /// The field selector for incidents that are not yet resolved.
    pub const OPEN: &str = "status.phase!=Resolved,status.phase!=PostMortemed";

    /// Whether a person has taken the incident out of Stanch's hands.
    pub fn is_held(&self) -> bool {
        self.is_marked(names::HOLD_ANNOTATION)
    }

    pub fn is_marked(&self, annotation: &str) -> bool {
        let value = self.annotations().get(annotation);
        value.is_some_and(|value| value == "true")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimelineEntry {
    /// When it happened.
    pub at: Time,
    /// What happened, as one CamelCase word: the new phase, where it changed.
    #[schemars(length(max = 128))]
    pub reason: String,
    /// What happened, for people.
    #[schemars(length(max = 1024))]
    pub message: Redacted,
}

/// A copy of what a person needs to know of a RemediationRequest.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemediationSummary {
    /// The request's name.
    pub name: String,
    /// The change that it makes.
    pub change: Redacted,
    /// Whether it undoes an earlier request.
    #[serde(default)]
    pub is_revert: bool,
    /// Its phase when it last had news.
    pub phase: RemediationPhase,
    /// When it entered that phase.
    pub since: Time,
    /// Why, as one CamelCase word.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// Why, for people.
    pub message: Option<Redacted>,
    /// Its pull request.
    #[serde(rename = "pullRequestURL")]
    pub pull_request_url: Option<String>,
    /// Whether reviewers have been reminded.
    #[serde(default)]
    pub reminded: bool,
}

impl RemediationSummary {
    /// Why an open pull request needs more of a person than a review, if it does.
    pub fn obstacle(&self) -> Option<Reason> {
        let is_obstacle = |reason: &Reason| {
            matches!(
                reason,
                Reason::ChangesRequested | Reason::BehindBase | Reason::AutoMergeUnavailable
            )
        };
        self.reason.filter(|reason| {
            self.phase == RemediationPhase::AwaitingApproval && is_obstacle(reason)
        })
    }

    /// Whether Stanch is only waiting for the right moment to merge the pull request unreviewed.
    pub fn merges_later(&self) -> bool {
        use Reason as R;
        matches!(
            (self.phase, self.reason),
            (
                RemediationPhase::AwaitingApproval,
                Some(R::OutsideMergeWindow)
            ) | (
                RemediationPhase::PRCreated,
                Some(R::NotRequired | R::AwaitingChecks | R::NotMergeableYet | R::NotProven)
            )
        )
    }
}

/// What one NotificationChannel has been told of an incident.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    /// The channel's name.
    pub channel: String,
    /// The news that it has had, oldest first. Each begins with the phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<String>,
    /// Since when it is owed a message.
    pub owed_since: Option<Time>,
    /// When that message goes, unless further news comes first.
    pub due_at: Option<Time>,
    /// The open alert or issue, or the Slack thread, that covers the incident.
    pub thread: Option<Thread>,
    /// Whether the workload was failing when the channel last heard of it.
    pub failing: Option<bool>,
    /// The severity that it last heard of.
    pub severity: Option<Severity>,
    /// How many alerts, issues or threads have covered the incident.
    pub threads: Option<u32>,
}

/// Who answers for a workload, as its annotations or its namespace's say.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ownership {
    /// The annotation `stanch.dev/owner`.
    #[schemars(length(max = 256))]
    pub owner: Option<Redacted>,
    /// The annotation `stanch.dev/runbook`, if it is a web address.
    #[schemars(length(max = 500))]
    pub runbook: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Thread {
    /// PagerDuty's dedup key, or the marker in the body.
    pub key: String,
    /// The first message of a Slack thread, as its channel's ID, a slash and its timestamp.
    pub message: Option<String>,
    /// A time before which it did not exist.
    pub since: Time,
    /// Whether it may cover other incidents too, so that it ends with the last of them.
    #[serde(default)]
    pub shared: bool,
}
