//! A channel with its credentials read and checked.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use stanch_api::{NotificationChannelSpec, Thread, WebhookFormat};
use stanch_decide::notify::{Notice, format};
use stanch_runtime::Cluster;

use crate::{
    failure::{Error, Failure},
    http::Receiver,
    issues::Issues,
};

const ROUTING_KEY_LENGTH: usize = 32;

pub enum Sender {
    Slack(Receiver),
    PagerDuty(Receiver, SecretString),
    Webhook(Receiver, WebhookFormat, Option<SecretString>),
    Issues(Issues),
}

impl Sender {
    /// Calls nobody but the API server.
    pub async fn new(cluster: &Cluster, spec: &NotificationChannelSpec) -> Result<Self, Error> {
        let ca_bundle = spec.ca_bundle.as_deref();
        let at = |url: SecretString| Receiver::new(&url, ca_bundle);
        if let Some(slack) = &spec.slack {
            Ok(Self::Slack(at(cluster
                .secret(&slack.url_secret_ref)
                .await?)?))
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
            let receiver = at(cluster.secret(&webhook.url_secret_ref).await?)?;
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
            _ => Ok(()),
        }
    }

    /// `is_first` says that nothing has been sent to `thread` yet.
    pub async fn send(
        &self,
        notice: &Notice,
        thread: &Thread,
        is_first: bool,
        now: Timestamp,
    ) -> Result<(), Error> {
        let (receiver, body) = match self {
            Self::Issues(issues) => return issues.send(notice, thread, is_first).await,
            Self::Slack(receiver) => (receiver, format::slack(notice)),
            Self::PagerDuty(receiver, key) => {
                let mut event = format::pager_duty(notice, thread);
                event["routing_key"] = key.expose_secret().into();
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
        Ok(receiver.post(body, &headers).await?)
    }
}
