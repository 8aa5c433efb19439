//! The stored record of one investigation.
//!
//! Each name in an Incident's `analysisRecords` is a ConfigMap in the Incident's namespace, which
//! the Incident owns. It holds the record and the evidence as they were at the time.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

use crate::{Hypothesis, ModelProvider, Outcome};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnalysisRecord {
    pub started_at: Timestamp,
    pub milliseconds: u64,
    pub hypothesis: Hypothesis,
    pub outcome: Outcome,
    /// The RemediationRequest that it made.
    pub request: Option<String>,
    /// Absent where no model was asked.
    pub model: Option<ModelRecord>,
}

impl AnalysisRecord {
    /// The ConfigMap's key for the record, as JSON.
    pub const RECORD_KEY: &str = "record.json";
    /// The ConfigMap's key for the evidence, as text under headings.
    pub const EVIDENCE_KEY: &str = "evidence.txt";

    pub fn from_config_map(stored: &ConfigMap) -> Option<Self> {
        serde_json::from_str(stored.data.as_ref()?.get(Self::RECORD_KEY)?).ok()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRecord {
    /// The LLMEndpoint's name.
    pub endpoint: String,
    pub provider: ModelProvider,
    pub model: String,
    pub calls: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub milliseconds: u64,
    pub tool_calls: Vec<ToolCallRecord>,
    /// The model's last words, as it gave them.
    pub answer: Option<Redacted>,
    /// Why its answer, or its proposal, was not used.
    pub rejected: Option<Redacted>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCallRecord {
    pub tool: Redacted,
    pub arguments: Redacted,
    pub result: Redacted,
}
