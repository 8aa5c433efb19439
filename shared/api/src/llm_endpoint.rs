//! LLMEndpoint: a model that may be asked where no rule has an answer.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Conditions, Duration, Managed, SecretKeyRef, WakeAt,
    managed::{display_as_debug, managed},
};

/// Where the model is, and how to sign in.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "LLMEndpoint",
    status = "LLMEndpointStatus",
    category = "stanch",
    doc = "A model that an InvestigationPolicy may ask where no rule has an answer.",
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.provider"),
    printcolumn(name = "Model", type_ = "string", json_path = ".spec.model"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "has(self.url) || self.provider == 'Bedrock'", "message": "url is required" },
    {
        "rule": "has(self.region) == (self.provider == 'Bedrock')",
        "message": "region must be set if and only if provider is Bedrock"
    },
    {
        "rule": "self.provider != 'Bedrock' || !has(self.apiKeySecretRef)",
        "message": "Bedrock is called as the function's IAM role and takes no apiKeySecretRef"
    },
    {
        "rule": "duration(self.healthCheckPeriod) >= duration('30s') && duration(self.healthCheckPeriod) <= duration('24h')",
        "message": "healthCheckPeriod must be between 30s and 24h"
    },
    {
        "rule": "duration(self.timeout) >= duration('1s') && duration(self.timeout) <= duration('4m')",
        "message": "timeout must be between 1s and 4m"
    }
]))]
pub struct LLMEndpointSpec {
    /// The protocol. `OpenAI` also serves Ollama, vLLM, llama.cpp and other compatible servers.
    pub provider: ModelProvider,
    /// The root of the API, such as `http://ollama.ai.svc:11434/v1`. Bedrock needs one only for a
    /// private endpoint.
    #[schemars(
        length(max = 512),
        pattern(r"^https?://([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[A-Za-z0-9_.~%/-]*)?$")
    )]
    pub url: Option<String>,
    /// The model's name; for Azure the deployment's; for Bedrock a model or inference profile ID or ARN.
    #[schemars(
        length(min = 1, max = 200),
        pattern("^[A-Za-z0-9/][A-Za-z0-9_.:/@+-]*$")
    )]
    pub model: String,
    /// The API key, where the server wants one.
    pub api_key_secret_ref: Option<SecretKeyRef>,
    /// The AWS region of a Bedrock model.
    #[schemars(length(max = 32), pattern("^[a-z]+(-[a-z]+)+-[0-9]+$"))]
    pub region: Option<String>,
    /// PEM certificates of a private authority that signed the server's certificate.
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
    /// How often the endpoint is checked.
    #[serde(default = "default_period")]
    pub health_check_period: Duration,
    /// How long one investigation may spend with the model, over all its calls.
    #[serde(default = "default_timeout")]
    pub timeout: Duration,
    /// The most tokens that one reply may have, a reasoning model's thinking included.
    #[serde(default = "default_output")]
    #[schemars(range(min = 64, max = 65536))]
    pub max_output_tokens: u32,
}

managed!(LLMEndpoint, LLMEndpointStatus);

fn default_period() -> Duration {
    Duration::minutes(5)
}

fn default_timeout() -> Duration {
    Duration::minutes(2)
}

fn default_output() -> u32 {
    4096
}

impl LLMEndpoint {
    /// Whether the last check passed, and was of the spec as it now stands.
    pub fn is_ready(&self) -> bool {
        let status = self.state();
        status.phase == EndpointPhase::Ready
            && status.observed_generation == self.metadata.generation
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModelProvider {
    OpenAI,
    AzureOpenAI,
    Anthropic,
    Bedrock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EndpointPhase {
    Ready,
    NotReady,
    #[default]
    Unknown,
}

display_as_debug!(ModelProvider, EndpointPhase);

/// What the last check found.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = { "phase": "Unknown" }))]
pub struct LLMEndpointStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Whether the model can be asked. Unknown means that the check could not be made.
    #[serde(default)]
    pub phase: EndpointPhase,
    /// What the model was seen to accept.
    pub capabilities: Option<Capabilities>,
    /// When the endpoint was last checked.
    pub last_check_time: Option<Time>,
    /// `Ready`, with the problem when it is not true.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    /// It can call tools.
    pub tools: bool,
    /// It accepts a JSON schema for its answer.
    pub structured_output: bool,
    /// It wants the limit on a reply as `max_completion_tokens`, as OpenAI's reasoning models do.
    pub max_completion_tokens: bool,
}
