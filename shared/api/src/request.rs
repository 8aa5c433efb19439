//! RemediationRequest: one proposed change to one object.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Action, Duration, IncidentRef, ObjectRef, RemediationRequestStatus,
    managed::{display_as_debug, managed},
    names, schema,
};

/// The plan. It says what to change; Stanch finds where. It cannot be edited, so a review never
/// carries over to a different plan.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "RemediationRequest",
    namespaced,
    shortname = "rr",
    status = "RemediationRequestStatus",
    category = "stanch",
    selectable = ".spec.incidentRef.name",
    selectable = ".spec.targetRef.name",
    selectable = ".status.phase",
    doc = "One proposed fix, which becomes a pull request if a RemediationPolicy allows it.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.targetRef.name"),
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action.type"),
    printcolumn(
        name = "Pull-Request",
        type_ = "string",
        json_path = ".status.pullRequest.url"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self == oldSelf", "message": "spec is immutable; a changed plan is a new RemediationRequest" },
    {
        "rule": "self.action.type != 'AdjustKedaMaxReplicas' || \
            (self.targetRef.apiVersion.startsWith('keda.sh/') && self.targetRef.kind == 'ScaledObject')",
        "message": "AdjustKedaMaxReplicas can only target a keda.sh ScaledObject"
    },
    {
        "rule": "self.action.type != 'SetContainerMemoryLimit' || \
            (self.targetRef.apiVersion == 'apps/v1' && self.targetRef.kind in ['Deployment', 'StatefulSet', 'DaemonSet']) || \
            (self.targetRef.apiVersion == 'batch/v1' && self.targetRef.kind == 'CronJob')",
        "message": "SetContainerMemoryLimit can only target an apps/v1 Deployment, StatefulSet or DaemonSet, or a batch/v1 CronJob"
    },
    {
        "rule": "self.action.type != 'AdjustHpaMaxReplicas' || \
            (self.targetRef.apiVersion.startsWith('autoscaling/') && self.targetRef.kind == 'HorizontalPodAutoscaler')",
        "message": "AdjustHpaMaxReplicas can only target a HorizontalPodAutoscaler"
    },
    {
        "rule": "self.action.type != 'RollbackImage' || \
            (self.targetRef.apiVersion == 'apps/v1' && self.targetRef.kind in ['Deployment', 'StatefulSet', 'DaemonSet'])",
        "message": "RollbackImage can only target an apps/v1 Deployment, StatefulSet or DaemonSet"
    }
]))]
pub struct RemediationRequestSpec {
    /// The incident that this plan answers.
    pub incident_ref: IncidentRef,
    /// The live object that the change is about.
    #[schemars(extend("x-kubernetes-validations" = [
        { "rule": "has(self.uid) && size(self.uid) > 0", "message": "targetRef.uid is required" },
        { "rule": "has(self.__namespace__) && size(self.__namespace__) > 0", "message": "targetRef.namespace is required" }
    ]))]
    pub target_ref: ObjectRef,
    /// How the plan is carried out: always by a pull request.
    #[serde(default)]
    pub mode: RemediationMode,
    /// False asks to merge without review. Policy and the repository's rules may still require one.
    #[serde(default = "yes")]
    pub approval_required: bool,
    /// The RemediationPolicy that must allow the plan.
    #[schemars(with = "schema::Name")]
    pub policy_ref: String,
    /// The change.
    pub action: Action,
    /// When the change counts as a success.
    #[serde(default)]
    pub verification: Verification,
    /// The failed request, in the same namespace, that this one exactly undoes.
    #[serde(default)]
    #[schemars(with = "Option<schema::Subdomain>")]
    pub revert_of: Option<String>,
    /// The observations that led to the plan. Shown as plain text in the pull request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 1024)))]
    pub evidence: Vec<stanch_redact::Redacted>,
    /// Why the proposer chose this value, and what a reviewer should know. Shown as plain text in
    /// the pull request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 1024)))]
    pub rationale: Vec<stanch_redact::Redacted>,
}

managed!(RemediationRequest, RemediationRequestStatus);

fn yes() -> bool {
    true
}

impl RemediationRequest {
    /// The branch that carries this request. It derives from the request alone, so a retry finds
    /// what an earlier attempt left, and the UID keeps two clusters or two lives of a name apart.
    pub fn branch(&self) -> String {
        let uid = self.uid().unwrap_or_default().replace('-', "");
        let unique = uid.get(..12).unwrap_or(&uid);
        let target = &self.spec.target_ref.name;
        format!(
            "{}{}",
            self.branch_prefix(),
            names::dns_label(target, unique)
        )
    }

    /// The prefix is fixed with the plan, so that a change of the settings loses no branch.
    pub fn branch_prefix(&self) -> &str {
        let source = self
            .status
            .as_ref()
            .and_then(|status| status.source.as_ref());
        source
            .and_then(|source| source.branch_prefix.as_deref())
            .unwrap_or(names::BRANCH_PREFIX)
    }

    /// Whether it has the finalizer, without which it has nothing on the Git host.
    pub fn is_held_for_cleanup(&self) -> bool {
        (self.finalizers().iter()).any(|finalizer| finalizer == names::CLOSE_FINALIZER)
    }

    /// Whether a person has cancelled or deleted the request.
    pub fn is_withdrawn(&self) -> bool {
        let cancel = self.annotations().get(names::CANCEL_ANNOTATION);
        self.metadata.deletion_timestamp.is_some() || cancel.is_some_and(|value| value == "true")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemediationMode {
    #[default]
    GitOps,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "duration(self.stableFor) >= duration('1m')", "message": "stableFor must be at least 1m" },
    { "rule": "duration(self.timeout) <= duration('24h')", "message": "timeout must be at most 24h" },
    { "rule": "duration(self.timeout) > duration(self.stableFor)", "message": "timeout must be longer than stableFor" }
]))]
pub struct Verification {
    /// How long after the merge to wait for delivery and stability.
    pub timeout: Duration,
    /// How long all checks must hold without a lapse.
    pub stable_for: Duration,
    /// Checks to run besides those that the action always gets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<VerificationCheck>", length(max = 8))]
    pub checks: Vec<VerificationCheck>,
}

impl Verification {
    pub const MAX_TIMEOUT: Duration = Duration::hours(24);
}

impl Default for Verification {
    fn default() -> Self {
        Self {
            timeout: Duration::minutes(10),
            stable_for: Duration::minutes(3),
            checks: Vec::new(),
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum VerificationCheck {
    DeliveryRevisionApplied,
    WorkloadHealthy,
    KedaReady,
    QueueBacklogDecreasing,
    NoNewOOMKills,
}

display_as_debug!(VerificationCheck);
