//! RemediationPolicy: what may be changed, where, and by how much.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    ActionType, Conventions, PolicyStatus, Quantity, action::one_member_per_type, managed::managed,
    names, schema,
};

/// The actions that are allowed, on which targets, within which bounds, and in which files.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "RemediationPolicy",
    status = "PolicyStatus",
    category = "stanch",
    doc = "Allows Stanch to propose certain changes. Editing it supersedes the open requests that use it.",
    printcolumn(
        name = "Namespaces",
        type_ = "string",
        json_path = ".spec.targets.namespaces"
    ),
    printcolumn(
        name = "Repository",
        type_ = "string",
        json_path = ".spec.gitOps.repositoryRef"
    ),
    printcolumn(name = "Approval", type_ = "string", json_path = ".spec.approval"),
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
#[serde(rename_all = "camelCase")]
pub struct RemediationPolicySpec {
    /// The namespaces whose RemediationRequests may use this policy.
    #[serde(default = "system_namespace_only")]
    #[schemars(with = "schema::Set<schema::Name>", length(min = 1, max = 16))]
    pub request_namespaces: Vec<String>,
    /// The objects that the policy covers.
    pub targets: PolicyTargets,
    /// The allowed actions, at most one entry for each type.
    #[schemars(
        length(min = 1, max = 4),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"])
    )]
    pub actions: Vec<PolicyAction>,
    /// Where in Git changes may go.
    pub git_ops: PolicyGitOps,
    /// `Required`: a person reviews every change. `Optional`: a built-in rule's change may merge
    /// unreviewed, if the repository's own rules allow it.
    #[serde(default)]
    pub approval: ApprovalMode,
}

managed!(RemediationPolicy, PolicyStatus);

fn system_namespace_only() -> Vec<String> {
    vec![names::SYSTEM_NAMESPACE.to_owned()]
}

impl RemediationPolicySpec {
    pub fn action(&self, r#type: ActionType) -> Option<&PolicyAction> {
        self.actions.iter().find(|action| action.r#type == r#type)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApprovalMode {
    #[default]
    Required,
    Optional,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTargets {
    /// The covered namespaces. Each must be named; there is no wildcard.
    #[schemars(with = "schema::Set<schema::Name>", length(min = 1, max = 64))]
    pub namespaces: Vec<String>,
    /// Narrows the targets by their own labels.
    pub object_selector: Option<LabelSelector>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyGitOps {
    /// The name of an entry in the RemediationSettings' `repositories`.
    #[schemars(with = "schema::Name")]
    pub repository_ref: String,
    /// Globs, from the repository's root, of which every touched file must match one. `*` stays
    /// within a segment and `**` crosses segments; neither matches a segment that starts with a dot.
    #[schemars(
        with = "schema::Set<schema::GitPathPattern>",
        length(min = 1, max = 32)
    )]
    pub allowed_paths: Vec<String>,
    /// Overrides the repository's `pullRequests`, field by field.
    pub pull_requests: Option<Conventions>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_member_per_type)]
pub struct PolicyAction {
    /// The allowed action. The member of the same name holds its bounds.
    pub r#type: ActionType,
    /// Bounds for a ScaledObject's `maxReplicaCount`.
    pub adjust_keda_max_replicas: Option<MaxReplicasBounds>,
    /// Bounds for a container's memory limit.
    pub set_container_memory_limit: Option<MemoryLimitBounds>,
    /// Bounds for a HorizontalPodAutoscaler's `maxReplicas`.
    pub adjust_hpa_max_replicas: Option<MaxReplicasBounds>,
    /// Bounds for image rollbacks.
    pub rollback_image: Option<RollbackImageBounds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.min <= self.max", "message": "min must not be greater than max" }
]))]
pub struct MaxReplicasBounds {
    /// The lowest maximum allowed.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 1000))]
    pub min: u32,
    /// The highest maximum allowed.
    #[schemars(range(min = 1, max = 1000))]
    pub max: u32,
    #[serde(flatten)]
    pub step: Step,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "quantity(string(self.min)).compareTo(quantity('1Mi')) >= 0", "message": "min must be at least 1Mi" },
    { "rule": "quantity(string(self.max)).compareTo(quantity('1Ti')) <= 0", "message": "max must be at most 1Ti" },
    {
        "rule": "quantity(string(self.min)).compareTo(quantity(string(self.max))) <= 0",
        "message": "min must not be greater than max"
    }
]))]
pub struct MemoryLimitBounds {
    /// The lowest limit allowed.
    pub min: Quantity,
    /// The highest limit allowed.
    pub max: Quantity,
    #[serde(flatten)]
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The largest single increase, as a percentage of the previous value.
    #[serde(default = "default_increase")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_increase_percent: u32,
    /// The largest single decrease, as a percentage of the previous value. 0 allows none.
    #[serde(default)]
    #[schemars(range(min = 0, max = 90))]
    pub max_decrease_percent: u32,
}

pub const DEFAULT_MAX_INCREASE_PERCENT: u32 = 50;

fn default_increase() -> u32 {
    DEFAULT_MAX_INCREASE_PERCENT
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackImageBounds {
    /// The age of the oldest failing rollout that may be undone. An image that has run for longer
    /// may have migrated data that the one before it cannot read.
    #[serde(default = "default_rollout_age")]
    pub max_rollout_age: crate::Duration,
}

pub const DEFAULT_MAX_ROLLOUT_AGE: crate::Duration = crate::Duration::hours(24);

fn default_rollout_age() -> crate::Duration {
    DEFAULT_MAX_ROLLOUT_AGE
}
