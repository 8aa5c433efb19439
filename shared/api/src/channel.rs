//! NotificationChannel: where people are told of incidents.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Conditions, Duration, GitProvider, SecretKeyRef, Severity, WakeAt,
    managed::{display_as_debug, managed},
    schema,
};

/// Where messages go, and which.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "NotificationChannel",
    status = "NotificationChannelStatus",
    category = "stanch",
    doc = "A chat room, pager, webhook or issue tracker that is told of incidents.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Last-Sent", type_ = "date", json_path = ".status.lastSentAt"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "(self.type == 'Slack') == has(self.slack)", "message": "slack must be set if and only if type is Slack" },
    { "rule": "(self.type == 'PagerDuty') == has(self.pagerDuty)", "message": "pagerDuty must be set if and only if type is PagerDuty" },
    { "rule": "(self.type == 'Webhook') == has(self.webhook)", "message": "webhook must be set if and only if type is Webhook" },
    { "rule": "(self.type == 'GitIssue') == has(self.gitIssue)", "message": "gitIssue must be set if and only if type is GitIssue" }
]))]
pub struct NotificationChannelSpec {
    /// The kind of channel. The member of the same name holds its settings.
    pub r#type: ChannelType,
    /// A Slack incoming webhook.
    pub slack: Option<SlackChannel>,
    /// A PagerDuty service, through the Events API v2.
    pub pager_duty: Option<PagerDutyChannel>,
    /// Any HTTP receiver, Microsoft Teams or Discord.
    pub webhook: Option<WebhookChannel>,
    /// Issues in a repository.
    pub git_issue: Option<GitIssueChannel>,
    /// Incidents below this severity are left out. High for PagerDuty, otherwise Medium.
    pub min_severity: Option<Severity>,
    /// Whether the channel serves every SREWatch that names no channels.
    #[serde(default = "yes")]
    pub default: bool,
    /// When many messages become one.
    #[serde(default)]
    pub digest: DigestSettings,
    /// PEM certificates of a private authority that signed the receiver's certificate.
    #[schemars(length(max = 65536))]
    pub ca_bundle: Option<String>,
}

managed!(NotificationChannel, NotificationChannelStatus);

fn yes() -> bool {
    true
}

impl NotificationChannelSpec {
    pub fn min_severity(&self) -> Severity {
        self.min_severity.unwrap_or(match self.r#type {
            ChannelType::PagerDuty => Severity::High,
            _ => Severity::Medium,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChannelType {
    Slack,
    PagerDuty,
    Webhook,
    GitIssue,
}

impl ChannelType {
    /// Whether a first message opens something, an alert or an issue, that Stanch must close.
    pub fn has_threads(self) -> bool {
        matches!(self, Self::PagerDuty | Self::GitIssue)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlackChannel {
    /// The incoming webhook's URL, which is a credential.
    pub url_secret_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PagerDutyChannel {
    /// The service's integration key, of 32 characters.
    pub routing_key_secret_ref: SecretKeyRef,
    /// The Events API. Accounts in the EU use `https://events.eu.pagerduty.com/v2/enqueue`.
    #[serde(default = "default_events_url")]
    #[schemars(length(max = 512), pattern("^https?://[^@\\s]+$"))]
    pub url: String,
}

fn default_events_url() -> String {
    "https://events.pagerduty.com/v2/enqueue".to_owned()
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.format != 'Generic' || has(self.signingSecretRef)",
    "message": "the Generic format needs a signingSecretRef"
}]))]
pub struct WebhookChannel {
    /// The receiver's URL, which is often a credential.
    pub url_secret_ref: SecretKeyRef,
    /// The shape of the body.
    #[serde(default)]
    pub format: WebhookFormat,
    /// The key of the HMAC in the X-Stanch-Signature-256 header.
    pub signing_secret_ref: Option<SecretKeyRef>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WebhookFormat {
    #[default]
    Generic,
    Teams,
    Discord,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitIssueChannel {
    /// The HTTPS URL of the repository whose issues are used.
    #[schemars(with = "schema::HttpsUrl")]
    pub url: String,
    /// The kind of Git host.
    pub provider: GitProvider,
    /// A token that may write issues and nothing else.
    pub token_secret_ref: SecretKeyRef,
    /// The root of the host's API, where it is not at the provider's usual place.
    #[serde(default, rename = "apiURL")]
    #[schemars(with = "Option<schema::HttpsUrl>")]
    pub api_url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "duration(self.interval) >= duration('10s') && duration(self.interval) <= duration('24h')",
    "message": "interval must be between 10s and 24h"
}]))]
pub struct DigestSettings {
    /// More incidents than this at once, or twice as many in one interval, make a digest.
    #[schemars(range(min = 1, max = 20))]
    pub above: usize,
    /// How long after a digest the next message waits, unless it is more severe.
    pub interval: Duration,
}

impl Default for DigestSettings {
    fn default() -> Self {
        Self {
            above: 3,
            interval: Duration::minutes(5),
        }
    }
}

/// Whether the channel works, and what it has lately sent.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotificationChannelStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, which names what is wrong with the settings or the last delivery.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When a message was last delivered.
    pub last_sent_at: Option<Time>,
    /// When the messages of the last interval were delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub recent: Vec<Time>,
    /// The last digest, which holds back further messages for one interval.
    pub last_digest: Option<SentDigest>,
    /// How many messages have been delivered.
    pub delivered: Option<u64>,
    /// How many attempts have failed since the last delivery.
    pub failures: Option<u32>,
    /// When a failed delivery is tried again.
    pub retry_at: Option<Time>,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SentDigest {
    /// When it was delivered.
    pub at: Time,
    /// The highest severity in it.
    pub severity: Severity,
}

display_as_debug!(ChannelType);
