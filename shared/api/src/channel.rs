//! NotificationChannel: where people are told of incidents.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::{
    CustomResource,
    core::{ParseExpressionError, Selector},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Conditions, Duration, GitProvider, SecretKeyRef, Severity, Thread, WakeAt,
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
    /// A Slack incoming webhook, or a Slack app's bot.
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
    /// Only the incidents of workloads with these labels, on themselves or on their pod template.
    pub selector: Option<LabelSelector>,
    /// Only the incidents of workloads in namespaces with these labels.
    pub namespace_selector: Option<LabelSelector>,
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

    pub fn is_pager(&self) -> bool {
        self.r#type == ChannelType::PagerDuty
    }

    /// Whether a first message opens something, an alert or an issue, that Stanch must close.
    pub fn must_close(&self) -> bool {
        matches!(self.r#type, ChannelType::PagerDuty | ChannelType::GitIssue)
    }

    pub fn webhook_format(&self) -> Option<WebhookFormat> {
        self.webhook.as_ref().map(|webhook| webhook.format)
    }

    pub fn has_selectors(&self) -> bool {
        self.selector.is_some() || self.namespace_selector.is_some()
    }

    /// The namespace selector and the workload selector.
    pub fn selectors(&self) -> Result<(Selector, Selector), ParseExpressionError> {
        let parse =
            |selector: &Option<LabelSelector>| selector.clone().unwrap_or_default().try_into();
        Ok((parse(&self.namespace_selector)?, parse(&self.selector)?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChannelType {
    Slack,
    PagerDuty,
    Webhook,
    GitIssue,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.urlSecretRef) != has(self.bot)",
    "message": "exactly one of urlSecretRef and bot must be set"
}]))]
pub struct SlackChannel {
    /// An incoming webhook's URL, which is a credential. Each piece of news is a new message.
    pub url_secret_ref: Option<SecretKeyRef>,
    /// A bot, which keeps one thread for each incident and updates its first message.
    pub bot: Option<SlackBot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlackBot {
    /// The bot's token, with the scope `chat:write`.
    pub token_secret_ref: SecretKeyRef,
    /// The ID or name of a Slack channel that the bot has been invited to.
    #[schemars(length(min = 1, max = 100))]
    pub channel: String,
    /// The root of Slack's Web API. GovSlack uses `https://slack-gov.com/api`.
    #[serde(default = "default_slack_api", rename = "apiURL")]
    #[schemars(length(max = 512), pattern("^https?://[^@\\s]+$"))]
    pub api_url: String,
}

fn default_slack_api() -> String {
    "https://slack.com/api".to_owned()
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
    /// How long after a digest the next message waits, unless it is more severe or Critical.
    /// On PagerDuty, how long a page takes in further faults of its cause.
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
    /// The pages of the last interval, which faults of the same cause join.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub recent_pages: Vec<SentPage>,
    /// The last round of sending. Whoever raises its number is the only one to send.
    pub round: Option<SendingRound>,
    /// A hash of the silences that were in force, while any of them holds a message back.
    pub muted_by: Option<String>,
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

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SentPage {
    /// When it was opened.
    pub at: Time,
    /// Whether its faults are Critical.
    pub critical: bool,
    /// A hash of the cause that its faults share. Left out where no other fault can share it.
    pub cause: Option<String>,
    /// Its alert.
    pub thread: Thread,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendingRound {
    /// How many rounds have begun.
    pub number: u64,
    /// When another sender may take over. Left out once the round has ended.
    pub until: Option<Time>,
}

display_as_debug!(ChannelType);
