//! An HTTPS proxy in front of a loopback service, which records calls and injects faults.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::Notify;

use crate::lock;
use crate::tls::{self, TlsServer};

#[derive(Debug, Clone)]
pub enum Fault {
    /// Waits, and then passes the call on.
    Delay(Duration),
    /// Holds the call until [`Proxy::heal`], and then passes it on.
    Hang,
    /// Answers without passing the call on.
    Answer {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Passes the call on, and then breaks the connection.
    LoseReply,
}

impl Fault {
    pub fn status(status: u16) -> Self {
        Self::Answer {
            status,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub fn rate_limit(retry_after_seconds: u32) -> Self {
        let headers = vec![("retry-after", retry_after_seconds.to_string())];
        Self::Answer {
            status: 429,
            headers,
            body: String::new(),
        }
    }

    /// A success that is no API's answer, as a captive portal gives.
    pub fn nonsense() -> Self {
        let headers = vec![("content-type", "text/html".into())];
        Self::Answer {
            status: 200,
            headers,
            body: "<html>Please sign in</html>".into(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    /// With the query.
    pub path: String,
    pub body: Bytes,
    /// Whether a fault was applied to it.
    pub faulted: bool,
}

struct Injection {
    method: String,
    path: String,
    remaining: usize,
    fault: Fault,
}

struct Shared {
    upstream: String,
    http: reqwest::Client,
    injections: Mutex<Vec<Injection>>,
    calls: Mutex<Vec<Call>>,
    healed: Notify,
}

pub struct Proxy {
    shared: Arc<Shared>,
    server: TlsServer,
}

impl Proxy {
    /// `upstream` is `SCHEME://HOST:PORT`.
    pub async fn start(upstream: &str) -> Result<Self> {
        let shared = Arc::new(Shared {
            upstream: upstream.trim_end_matches('/').to_owned(),
            http: tls::client()?,
            injections: Mutex::default(),
            calls: Mutex::default(),
            healed: Notify::new(),
        });
        let router = axum::Router::new()
            .fallback(handle)
            .with_state(shared.clone());
        Ok(Self {
            shared,
            server: tls::serve(router).await?,
        })
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Applies a fault to the next `times` calls that have this method and whose path contains
    /// `path`. An empty method or path matches all. The earliest matching fault is used.
    pub fn inject(&self, method: &str, path: &str, times: usize, fault: Fault) {
        let injection = Injection {
            method: method.into(),
            path: path.into(),
            remaining: times,
            fault,
        };
        lock(&self.shared.injections).push(injection);
    }

    /// Removes every fault, and lets held calls go on.
    pub fn heal(&self) {
        lock(&self.shared.injections).clear();
        self.shared.healed.notify_waiters();
    }

    /// Every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.shared.calls).clone()
    }
}

impl Shared {
    fn take_fault(&self, method: &str, path: &str) -> Option<Fault> {
        let mut injections = lock(&self.injections);
        let injection = injections.iter_mut().find(|it| {
            it.remaining > 0
                && (it.method.is_empty() || it.method == method)
                && path.contains(&it.path)
        })?;
        injection.remaining -= 1;
        Some(injection.fault.clone())
    }

    async fn relay(&self, request: Request) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        let method = parts.method.to_string();
        let path = parts
            .uri
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default();
        let host = parts.headers.remove(header::HOST);
        let host = host
            .as_ref()
            .and_then(|host| host.to_str().ok())
            .or(parts.uri.authority().map(AsRef::as_ref));
        let own_url = format!("https://{}", host.unwrap_or_default());
        let url = format!("{}{path}", self.upstream);
        // Made before the fault is taken, so that a `heal` in between is not missed.
        let healed = self.healed.notified();
        let fault = self.take_fault(&method, &path);
        lock(&self.calls).push(Call {
            method,
            path,
            body: body.clone(),
            faulted: fault.is_some(),
        });
        match &fault {
            Some(Fault::Delay(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::Hang) => healed.await,
            Some(Fault::Answer {
                status,
                headers,
                body,
            }) => {
                let answer = Response::builder().status(*status);
                let answer = headers
                    .iter()
                    .fold(answer, |answer, (name, value)| answer.header(*name, value));
                return Ok(answer.body(body.clone().into())?);
            }
            Some(Fault::LoseReply) | None => {}
        }
        let reply = self
            .http
            .request(parts.method, url)
            .headers(parts.headers)
            .body(body)
            .send()
            .await?;
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        let body = reply.bytes().await?;
        if matches!(fault, Some(Fault::LoseReply)) {
            let broken = futures::stream::iter([Err::<Bytes, _>("the reply was lost")]);
            return Ok((StatusCode::BAD_GATEWAY, Body::from_stream(broken)).into_response());
        }
        headers.remove(header::TRANSFER_ENCODING);
        // Redirects and further pages have to come through here too.
        for name in [header::LOCATION, header::LINK] {
            if let Some(value) = headers.get_mut(name) {
                *value = HeaderValue::try_from(value.to_str()?.replace(&self.upstream, &own_url))?;
            }
        }
        Ok((status, headers, body).into_response())
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let relayed = shared.relay(request).await;
    relayed.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response())
}
