//! Incident: one fault of one workload, from its first symptom to its verdict.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

use crate::{
    ActionType, Conditions, Notification, ObjectRef, Ownership, RemediationSummary, TimelineEntry,
    WakeAt,
    managed::{display_as_debug, managed},
    schema,
};

/// What the incident is about. It cannot be edited.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "Incident",
    namespaced,
    status = "IncidentStatus",
    category = "stanch",
    selectable = ".spec.subject.namespace",
    selectable = ".status.phase",
    selectable = ".status.remediation.name",
    selectable = ".status.unsent",
    doc = "One fault of one workload, however often its symptoms repeat.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Severity", type_ = "string", json_path = ".status.severity"),
    printcolumn(
        name = "Namespace",
        type_ = "string",
        json_path = ".spec.subject.namespace"
    ),
    printcolumn(name = "Subject", type_ = "string", json_path = ".spec.subject.name"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason"),
    printcolumn(name = "Count", type_ = "integer", json_path = ".status.count"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.outcome"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Cause",
        type_ = "string",
        json_path = ".status.hypothesis.cause",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self == oldSelf", "message": "spec is immutable; a different symptom is a new Incident" }
]))]
pub struct IncidentSpec {
    /// The hash of the cluster, subject, reason, reporter and symptom.
    #[schemars(with = "schema::Digest")]
    pub fingerprint: String,
    /// The object that has the fault: the top owner, where there is one.
    pub subject: ObjectRef,
    /// The reason that Kubernetes gave, such as OOMKilled or FailedScheduling.
    #[schemars(length(min = 1, max = 128))]
    pub reason: String,
    /// The type of the Event.
    #[serde(default)]
    pub r#type: EventType,
    /// The component that reported the symptom.
    #[schemars(length(max = 253))]
    pub reporting_controller: Option<String>,
    /// The symptom, without its variable parts and without secrets.
    #[schemars(length(max = 1024))]
    pub symptom: Option<Redacted>,
    /// The kind of fault.
    pub signal_class: Option<SignalClass>,
    /// The container that has the fault, where it is one container's.
    #[serde(default)]
    #[schemars(with = "Option<schema::Name>")]
    pub container: Option<String>,
}

managed!(Incident, IncidentStatus);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    Normal,
    #[default]
    Warning,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum SignalClass {
    Memory,
    CrashLoop,
    ImagePull,
    ContainerConfig,
    Probe,
    Scheduling,
    Volume,
    Eviction,
    Quota,
    Rollout,
    Job,
    Autoscaler,
    Node,
    Delivery,
    Alert,
    Other,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum IncidentPhase {
    #[default]
    Detected,
    Suppressed,
    ManualReviewRequired,
    Investigating,
    Hypothesized,
    Resolved,
    PostMortemed,
}

impl IncidentPhase {
    pub const ALL: [Self; 7] = [
        Self::Detected,
        Self::Suppressed,
        Self::ManualReviewRequired,
        Self::Investigating,
        Self::Hypothesized,
        Self::Resolved,
        Self::PostMortemed,
    ];

    /// The phases that may follow this one. The CRD's rules are generated from this table.
    pub fn successors(self) -> &'static [Self] {
        use IncidentPhase as P;
        match self {
            P::Detected => &[
                P::Suppressed,
                P::ManualReviewRequired,
                P::Investigating,
                P::Resolved,
            ],
            P::Suppressed => &[P::Detected, P::Investigating, P::Resolved],
            P::ManualReviewRequired => &[P::Detected, P::Resolved],
            P::Investigating => &[P::Hypothesized, P::Resolved],
            P::Hypothesized => &[P::Investigating, P::Resolved],
            P::Resolved => &[P::PostMortemed],
            P::PostMortemed => &[],
        }
    }

    pub fn is_closed(self) -> bool {
        matches!(self, Self::Resolved | Self::PostMortemed)
    }
}

fn status_rules() -> serde_json::Value {
    let transitions = IncidentPhase::ALL.map(|from| {
        let names: Vec<_> = from.successors().iter().map(ToString::to_string).collect();
        let allowed: Vec<_> = [from]
            .iter()
            .chain(from.successors())
            .map(|to| format!("'{to}'"))
            .collect();
        let message = match names.as_slice() {
            [] => format!("{from} is terminal"),
            _ => format!("{from} can only be followed by {}", names.join(", ")),
        };
        let rule = format!(
            "oldSelf.phase != '{from}' || self.phase in [{}]",
            allowed.join(", ")
        );
        (rule, message)
    });
    let rank = "{'Low': 0, 'Medium': 1, 'High': 2, 'Critical': 3}";
    let others = [
        (
            format!(
                "!has(oldSelf.severity) || (has(self.severity) && {rank}[self.severity] >= {rank}[oldSelf.severity])"
            ),
            "severity never falls".to_owned(),
        ),
        (
            "!(self.phase in ['Resolved', 'PostMortemed']) || has(self.verdict)".to_owned(),
            "Resolved needs a verdict".to_owned(),
        ),
    ];
    let rules = transitions.into_iter().chain(others);
    rules
        .map(|(rule, message)| serde_json::json!({ "rule": rule, "message": message }))
        .collect()
}

/// The incident's state. It holds no logs.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Without the default, the first write would have no old value and so escape the transition rules.
#[schemars(extend("default" = { "phase": "Detected" }, "x-kubernetes-validations" = status_rules()))]
pub struct IncidentStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Where the incident is.
    pub phase: IncidentPhase,
    /// How bad it is. It never falls.
    pub severity: Option<Severity>,
    /// When the first symptom was seen.
    pub first_seen: Option<Time>,
    /// When the latest symptom was seen.
    pub last_seen: Option<Time>,
    /// How many times the symptom has occurred.
    pub count: Option<u64>,
    /// The symptom's latest message, as Kubernetes worded it but without secrets.
    #[schemars(length(max = 1024))]
    pub latest_message: Option<Redacted>,
    /// Other symptoms of the same fault, which would otherwise have been incidents of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 320)))]
    pub related_symptoms: Vec<Redacted>,
    /// How far each source has been counted, so that none counts twice. Only `detect` reads it.
    #[schemars(length(max = 65536))]
    pub marks: Option<String>,
    /// When the incident was last handed to the investigator.
    pub dispatched_at: Option<Time>,
    /// The investigator that is at work. Another takes over if its heartbeat stops.
    pub investigator: Option<Investigator>,
    /// When the last investigation ended. The cooldown counts from here.
    pub last_analysis_time: Option<Time>,
    /// What the last investigation concluded.
    pub hypothesis: Option<Hypothesis>,
    /// Whether the last investigation proposed a fix or handed the incident to a person.
    pub outcome: Option<Outcome>,
    /// The RemediationPolicy that the last investigation weighed its fix against. If that policy
    /// stopped the fix and then changes, the fix is proposed again.
    pub policy_basis: Option<PolicyBasis>,
    /// How often a changed RemediationPolicy has had it investigated again.
    pub policy_retries: Option<u32>,
    /// The newest stored records of investigations, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<schema::RecordId>", length(max = 20), extend("x-kubernetes-list-type" = "atomic"))]
    pub analysis_records: Vec<String>,
    /// The newest requests made for this incident, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<schema::Name>", length(max = 20), extend("x-kubernetes-list-type" = "atomic"))]
    pub remediation_requests: Vec<String>,
    /// How the incident ended. Writing one resolves it.
    pub verdict: Option<Verdict>,
    /// When the incident was resolved. Retention counts from here.
    pub resolved_at: Option<Time>,
    /// How often new signals have had it investigated again. Each time doubles the cooldown.
    pub reinvestigations: Option<u32>,
    /// When the fault last came back while the condition Recovered was True.
    pub relapsed_at: Option<Time>,
    /// The relapses so far. Each makes the next recovery take longer to be believed.
    pub relapses: Option<Relapses>,
    /// The request that is under way, or else the last to finish.
    pub remediation: Option<RemediationSummary>,
    /// The newest things that happened, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub timeline: Vec<TimelineEntry>,
    /// Who answers for the workload, and its runbook.
    pub ownership: Option<Ownership>,
    /// What each NotificationChannel has been told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Notification>,
    /// Whether any channel is owed a message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsent: bool,
    /// Why the incident is in this phase.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When each function must next look at this incident.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

/// How long an Incident may lack its first status before it counts as left by a crash of `detect`.
pub const HALF_MADE_FOR: jiff::SignedDuration = jiff::SignedDuration::from_hours(24);

/// The most entries that `analysisRecords` and `remediationRequests` keep.
pub const MAX_INCIDENT_REFERENCES: usize = 20;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Relapses {
    /// How many there have been.
    pub count: u32,
    /// A digest of the workload's pod template at the last one.
    #[schemars(length(max = 64))]
    pub template: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Investigator {
    /// Tells this investigator from any other.
    #[schemars(length(max = 64))]
    pub id: String,
    /// When it last showed that it is alive.
    pub heartbeat_at: Time,
    /// How many investigators have claimed this dispatch, itself included.
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hypothesis {
    /// The likely cause, in a sentence or two.
    #[schemars(length(max = 2048))]
    pub cause: Redacted,
    /// The observations that support it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 12), inner(length(max = 1024)))]
    pub evidence: Vec<Redacted>,
    /// What to do next.
    #[schemars(length(max = 4096))]
    pub next_step: Redacted,
    /// The rule or model that reached it.
    #[schemars(length(max = 256))]
    pub by: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyBasis {
    /// The action that a policy has to allow.
    pub action: ActionType,
    /// The policy that covered it, as `name/uid/generation`. Left out if none did.
    #[schemars(length(max = 320))]
    pub policy: Option<String>,
    /// The request that was made under it. Left out if none was.
    #[schemars(length(max = 253))]
    pub request: Option<String>,
    /// Present if a model picked the action: its value, kept so that the model is not asked again.
    #[schemars(length(max = 256))]
    pub model_value: Option<Redacted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Proposed,
    Escalated,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// People write Confirmed or Rejected. Stanch writes Fixed or Quiet.
    pub decision: Decision,
    /// Who decided.
    #[schemars(length(max = 256))]
    pub by: Option<Redacted>,
    /// Why.
    #[schemars(length(max = 2048))]
    pub note: Option<Redacted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Decision {
    Confirmed,
    Rejected,
    Fixed,
    Quiet,
}

display_as_debug!(
    EventType,
    SignalClass,
    Severity,
    IncidentPhase,
    Outcome,
    Decision
);
