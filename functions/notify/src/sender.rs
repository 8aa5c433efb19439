//! A channel with its credentials read and checked.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use stanch_api::{NotificationChannelSpec, WebhookFormat};
use stanch_decide::notify::{Message, Notice, Purpose, RATE_LIMITED, format};
use stanch_runtime::Cluster;

use crate::{
    failure::{Error, Failure},
    http::Receiver,
    issues::Issues,
    slack::Bot,
};

const ROUTING_KEY_LENGTH: usize = 32;

pub enum Sender {
    Slack(Receiver),
    SlackBot(Bot),
    PagerDuty(Receiver, SecretString),
    Webhook(Receiver, WebhookFormat, Option<SecretString>),
    Issues(Issues),
}

impl Sender {
    /// Calls nobody but the API server.
    pub async fn new(cluster: &Cluster, spec: &NotificationChannelSpec) -> Result<Self, Error> {
        let ca_bundle = spec.ca_bundle.as_deref();
        let at = |url: SecretString| Receiver::new(&url, ca_bundle);
        let slack = spec.slack.as_ref();
        if let Some(url) = slack.and_then(|slack| slack.url_secret_ref.as_ref()) {
            Ok(Self::Slack(at(cluster.secret(url).await?)?))
        } else if let Some(bot) = slack.and_then(|slack| slack.bot.as_ref()) {
            let token = cluster.secret(&bot.token_secret_ref).await?;
            Ok(Self::SlackBot(Bot::new(bot, &token, ca_bundle)?))
        } else if let Some(pager) = &spec.pager_duty {
            let key = cluster.secret(&pager.routing_key_secret_ref).await?;
            let text = key.expose_secret();
            if text.len() != ROUTING_KEY_LENGTH || !text.bytes().all(|b| b.is_ascii_alphanumeric())
            {
                let cure = "the routing key must be 32 letters and digits: use the Integration Key of an Events API v2 integration";
                return Err(Failure::new("InvalidRoutingKey", cure).into());
            }
            Ok(Self::PagerDuty(at(pager.url.as_str().into())?, key))
        } else if let Some(webhook) = &spec.webhook {
            let mut receiver = at(cluster.secret(&webhook.url_secret_ref).await?)?;
            if webhook.format == WebhookFormat::Discord {
                receiver = receiver.for_discord();
            }
            let key = match &webhook.signing_secret_ref {
                Some(key) => Some(cluster.secret(key).await?),
                None => None,
            };
            Ok(Self::Webhook(receiver, webhook.format, key))
        } else if let Some(issues) = &spec.git_issue {
            Ok(Self::Issues(
                Issues::connect(cluster, issues, ca_bundle).await?,
            ))
        } else {
            let cure = format!("the settings of its type, {}, are missing", spec.r#type);
            Err(Failure::new("Invalid", cure).into())
        }
    }

    /// Tries the credential where that can be done without sending a message.
    pub async fn check(&self) -> Result<(), Error> {
        match self {
            Self::Issues(issues) => issues.check().await,
            Self::SlackBot(bot) => Ok(bot.check().await?),
            _ => Ok(()),
        }
    }

    /// Gives the first message of a Slack thread, if this starts one.
    pub async fn send(
        &self,
        notice: &Notice,
        message: &Message<'_>,
        now: Timestamp,
    ) -> Result<Option<String>, Error> {
        let (thread, purpose) = (&message.thread, message.purpose);
        let (receiver, body) = match self {
            Self::Issues(issues) => {
                return issues.send(notice, thread, purpose).await.map(|()| None);
            }
            Self::SlackBot(bot) => return Ok(bot.send(notice, thread).await?),
            Self::Slack(receiver) => (receiver, format::slack(notice)),
            Self::PagerDuty(receiver, key) => {
                let mut event = format::pager_duty(notice, purpose, thread, now);
                event["routing_key"] = key.expose_secret().into();
                if purpose == Purpose::Update {
                    send_change_event(receiver, event.to_string()).await?;
                    return Ok(None);
                }
                (receiver, event)
            }
            Self::Webhook(receiver, WebhookFormat::Generic, _) => {
                (receiver, format::generic(notice, now))
            }
            Self::Webhook(receiver, WebhookFormat::Teams, _) => (receiver, format::teams(notice)),
            Self::Webhook(receiver, WebhookFormat::Discord, _) => {
                (receiver, format::discord(notice))
            }
        };
        let body = body.to_string();
        let mut headers = vec![("X-Stanch-Delivery", notice.id.clone())];
        if let Self::Webhook(_, _, Some(key)) = self {
            let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose_secret().as_bytes());
            let signature = hex::encode(hmac::sign(&key, body.as_bytes()));
            headers.push(("X-Stanch-Signature-256", format!("sha256={signature}")));
        }
        receiver.post(body, &headers).await?;
        Ok(None)
    }
}

/// A key or a relay that takes no change events still takes pages, so that is no fault of the channel.
async fn send_change_event(alerts: &Receiver, event: String) -> Result<(), Failure> {
    let Some(changes) = alerts.for_change_events() else {
        tracing::warn!("left out a change event, as the channel's URL does not end in /enqueue");
        return Ok(());
    };
    match changes.post(event, &[]).await {
        Err(failure)
            if ![RATE_LIMITED, "Unreachable", "ReceiverFailed"].contains(&failure.reason) =>
        {
            tracing::warn!(problem = %failure.message, "a change event was refused");
            Ok(())
        }
        sent => sent,
    }
}
