//! DetectionPolicy: how much of a symptom it takes to open an incident, and what never does.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Duration, PolicyStatus, Severity, SignalClass, managed::managed};

/// Thresholds and ignores. Every field has a default.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "DetectionPolicy",
    status = "PolicyStatus",
    category = "stanch",
    doc = "What opens an incident. The one named default applies where an SREWatch names none.",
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
pub struct DetectionPolicySpec {
    /// Replaces the built-in thresholds of a class.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["class"]))]
    pub thresholds: Vec<Threshold>,
    /// A symptom that matches any entry opens no incident and is not counted.
    #[schemars(length(max = 128))]
    pub ignore: Vec<Ignore>,
    /// How long after a container starts its probes may fail.
    pub startup_grace: Duration,
    /// A container that was killed longer ago than this, and has run since, opens nothing.
    pub lookback: Duration,
}

managed!(DetectionPolicy, PolicyStatus);

impl Default for DetectionPolicySpec {
    fn default() -> Self {
        Self {
            thresholds: Vec::new(),
            ignore: Vec::new(),
            startup_grace: Duration::minutes(2),
            lookback: Duration::hours(1),
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Threshold {
    /// The class that this entry is for.
    pub class: SignalClass,
    /// How often the symptom must have occurred, over the whole workload.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub min_count: Option<u64>,
    /// How long the symptom must have lasted.
    pub r#for: Option<Duration>,
    /// The severity to give, however much of the workload is down.
    pub severity: Option<Severity>,
}

/// Matches a symptom if every field that is set matches. In text, `*` stands for anything.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct Ignore {
    /// The symptom's class.
    pub class: Option<SignalClass>,
    /// The reason, such as FailedScheduling, or an alert's name.
    #[schemars(length(min = 1, max = 128))]
    pub reason: Option<String>,
    /// The workload's namespace.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// The workload's kind.
    #[schemars(length(min = 1, max = 63))]
    pub kind: Option<String>,
    /// The workload's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// The container's name.
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// Text anywhere in the message.
    #[schemars(length(min = 1, max = 256))]
    pub message: Option<String>,
}
