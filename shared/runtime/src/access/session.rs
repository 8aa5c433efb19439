//! A client that replaces its credentials and connections when they may be stale. No task runs
//! while a function is frozen, so each request checks for itself, by the wall clock.

use std::sync::Arc;

use aws_config::SdkConfig;
use http::{Method, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use tokio::sync::Mutex;
use tower::BoxError;

use super::Source;
use crate::{Clock, Cluster};

/// An EKS token lasts 15 minutes. A rotated kubeconfig is picked up as often.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// A connection that was dropped on the way gives no error, only silence.
const RECONNECT_AFTER: SignedDuration = SignedDuration::from_secs(30);

struct Session {
    config: kube::Config,
    client: kube::Client,
    signed_in_at: Timestamp,
    used_at: Timestamp,
}

struct Sessions {
    source: Source,
    aws: SdkConfig,
    clock: Clock,
    current: Mutex<Option<Session>>,
}

pub(super) fn cluster(source: Source, aws: SdkConfig, clock: Clock) -> Cluster {
    let server = source.describe();
    let sessions = Arc::new(Sessions {
        source,
        aws,
        clock,
        current: Mutex::default(),
    });
    let service = tower::service_fn(move |request| {
        let sessions = Arc::clone(&sessions);
        async move { sessions.send(request).await }
    });
    Cluster::with_client(kube::Client::new(service, "default"), &server)
}

impl Sessions {
    async fn client(&self) -> Result<kube::Client, BoxError> {
        let (mut current, now) = (self.current.lock().await, self.clock.now());
        let signed_in = current
            .take()
            .filter(|session| now < session.signed_in_at + RENEW_AFTER);
        let mut session = if let Some(session) = signed_in {
            session
        } else {
            let config = self.source.config(&self.aws, now).await?;
            Session {
                client: config.clone().try_into()?,
                config,
                signed_in_at: now,
                used_at: now,
            }
        };
        if now >= session.used_at + RECONNECT_AFTER {
            session.client = session.config.clone().try_into()?;
        }
        session.used_at = now;
        Ok(current.insert(session).client.clone())
    }

    /// Tries once more, afresh, where the first try cannot have changed anything.
    async fn send(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let is_read = head.method == Method::GET;
        let copy = body.try_clone().map(|body| (head.clone(), body));
        let client = self.client().await?;
        let reply = client.send(Request::from_parts(head, body)).await;
        let may_repeat = match &reply {
            Ok(response) if response.status() != StatusCode::UNAUTHORIZED => return Ok(reply?),
            Ok(_) => true,
            Err(_) => is_read,
        };
        *self.current.lock().await = None;
        let Some((head, body)) = copy.filter(|_| may_repeat) else {
            return Ok(reply?);
        };
        let client = self.client().await?;
        Ok(client.send(Request::from_parts(head, body)).await?)
    }
}
