//! SensitiveDataFinding: a workload has shown a secret. The finding never holds it.

use kube::{CustomResource, api::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::{Redacted, SecretKind};

use crate::{
    Conditions, ObjectRef, WakeAt,
    managed::{display_as_debug, managed},
    names,
};

/// What was found, and where. Only `acknowledgement` can be edited.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "SensitiveDataFinding",
    namespaced,
    shortname = "sdf",
    status = "FindingStatus",
    category = "stanch",
    doc = "A workload has shown a secret. It blocks that workload's incidents until a person has looked.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Namespace",
        type_ = "string",
        json_path = ".spec.subject.namespace"
    ),
    printcolumn(name = "Subject", type_ = "string", json_path = ".spec.subject.name"),
    printcolumn(name = "Source", type_ = "string", json_path = ".spec.source"),
    printcolumn(name = "Kinds", type_ = "string", json_path = ".spec.kinds"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.subject == oldSelf.subject && self.source == oldSelf.source && self.kinds == oldSelf.kinds",
    "message": "only acknowledgement can be edited"
}]))]
pub struct SensitiveDataFindingSpec {
    /// The workload that showed the secret.
    pub subject: ObjectRef,
    /// Where it showed.
    pub source: FindingSource,
    /// The sorts of secret.
    #[schemars(length(min = 1, max = 32))]
    pub kinds: Vec<SecretKind>,
    /// A person's answer. Once it is set, the finding blocks nothing.
    pub acknowledgement: Option<Acknowledgement>,
}

managed!(SensitiveDataFinding, FindingStatus);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum FindingSource {
    Event,
    Status,
    Alert,
    Log,
    Spec,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    /// True if it was no secret.
    #[serde(default)]
    pub false_positive: bool,
    /// Who looked.
    #[schemars(length(max = 256))]
    pub by: Option<Redacted>,
    /// What they found, or did about it.
    #[schemars(length(max = 2048))]
    pub note: Option<Redacted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FindingPhase {
    #[default]
    Active,
    Acknowledged,
    FalsePositive,
}

display_as_debug!(FindingSource, FindingPhase);

/// Whether the finding still blocks.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FindingStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Active until a person has looked.
    #[serde(default)]
    pub phase: FindingPhase,
    /// What the finding has done.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

impl SensitiveDataFinding {
    /// The finding for these kinds of secret. Its name derives from what it says, so the same leak
    /// is one finding and stays acknowledged, and nothing in it derives from the secret.
    pub fn of(
        namespace: &str,
        subject: &ObjectRef,
        source: FindingSource,
        kinds: &[SecretKind],
    ) -> Self {
        let mut kinds = kinds.to_vec();
        kinds.sort_unstable();
        kinds.dedup();
        let digest = names::sha256_hex(format!("{subject} {source} {kinds:?}").as_bytes());
        Self {
            metadata: ObjectMeta {
                name: Some(names::dns_label(&subject.name, &digest[..10])),
                namespace: Some(namespace.to_owned()),
                labels: Some(subject.workload_labels()),
                ..ObjectMeta::default()
            },
            spec: SensitiveDataFindingSpec {
                subject: subject.clone(),
                source,
                kinds,
                acknowledgement: None,
            },
            status: None,
        }
    }

    /// The phase that the spec calls for. `status.phase` follows it.
    pub fn phase(&self) -> FindingPhase {
        match &self.spec.acknowledgement {
            None => FindingPhase::Active,
            Some(answer) if answer.false_positive => FindingPhase::FalsePositive,
            Some(_) => FindingPhase::Acknowledged,
        }
    }

    pub fn is_active(&self) -> bool {
        self.phase() == FindingPhase::Active
    }
}
