//! InvestigationPolicy: which incidents are investigated, how, and how long they are kept.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Duration, PolicyStatus, Severity, Verification, managed::managed, schema};

/// How incidents are investigated. Every field has a default.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "InvestigationPolicy",
    status = "PolicyStatus",
    category = "stanch",
    doc = "How incidents are investigated. The one named default applies where an SREWatch names none.",
    printcolumn(
        name = "Min-Severity",
        type_ = "string",
        json_path = ".spec.minSeverityForInvestigation"
    ),
    printcolumn(name = "Rules", type_ = "string", json_path = ".spec.rules"),
    printcolumn(name = "Model", type_ = "string", json_path = ".spec.llmEndpointRef"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(default, rename_all = "camelCase")]
pub struct InvestigationPolicySpec {
    /// Incidents below this severity are Suppressed.
    pub min_severity_for_investigation: Severity,
    /// What an active SensitiveDataFinding on the workload does. `ManualReviewOnly` holds its
    /// incidents for a person; `RulesOnly` investigates them without a model.
    pub on_sensitive_data_active: OnSensitiveData,
    /// Whether the built-in rules answer before the model is asked.
    pub rules: Rules,
    /// The LLMEndpoint to ask where no rule has an answer. Without one, no model is used.
    #[schemars(with = "Option<schema::Subdomain>")]
    pub llm_endpoint_ref: Option<String>,
    /// The most model tokens, in and out, that one investigation may use.
    #[schemars(range(min = 8000, max = 1_000_000))]
    pub max_tokens_per_investigation: u64,
    /// The most model tokens that the investigations under this policy may use in one UTC day.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub max_tokens_per_day: u64,
    /// The least time between two investigations of one incident that new signals cause.
    pub cooldown: Duration,
    /// Whether Stanch resolves an incident that was fixed or has gone quiet.
    pub auto_resolve: bool,
    /// The verification that proposed requests get. Rules lengthen `timeout` where delivery is slow.
    pub verification: Verification,
    /// How often one container's memory limit may be raised in 7 days before a leak is suspected.
    #[schemars(range(min = 1, max = 20))]
    pub max_raises_per_week: u32,
    /// Days from Resolved to PostMortemed.
    #[schemars(range(min = 0, max = 3650))]
    pub closed_incident_retention_days: u32,
    /// Days from PostMortemed to deletion, with the incident's evidence and requests.
    #[schemars(range(min = 0, max = 3650))]
    pub post_mortem_retention_days: u32,
}

managed!(InvestigationPolicy, PolicyStatus);

impl Default for InvestigationPolicySpec {
    fn default() -> Self {
        Self {
            min_severity_for_investigation: Severity::Medium,
            on_sensitive_data_active: OnSensitiveData::ManualReviewOnly,
            rules: Rules::Enabled,
            llm_endpoint_ref: None,
            max_tokens_per_investigation: 60_000,
            max_tokens_per_day: 1_000_000,
            cooldown: Duration::minutes(30),
            auto_resolve: true,
            verification: Verification::default(),
            max_raises_per_week: 3,
            closed_incident_retention_days: 7,
            post_mortem_retention_days: 30,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnSensitiveData {
    ManualReviewOnly,
    RulesOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Rules {
    Enabled,
    Disabled,
}
