//! One HTTPS exchange, bounded in time and size.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Certificate, Client, Method, RequestBuilder, redirect, retry};
use secrecy::{ExposeSecret, SecretString};

use super::{MAX_REPLY_BYTES, MIB, Reply};
use crate::error::{failure, with_causes};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(20);
/// Shorter than the time for which servers and load balancers keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// The client is made on first use, because making one reads the system's certificates.
pub struct Transport {
    ca_bundle: Option<String>,
    client: OnceLock<Result<Client>>,
}

pub enum Failure {
    /// The connection broke after it was made.
    Dropped(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Dropped(error) | Failure::Other(error)) = failure;
        error
    }
}

impl Transport {
    pub fn new(ca_bundle: Option<String>) -> Self {
        Self {
            ca_bundle,
            client: OnceLock::new(),
        }
    }

    pub fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        let client = self
            .client
            .get_or_init(|| client(self.ca_bundle.as_deref()));
        Ok(client.as_ref().map_err(Clone::clone)?.request(method, url))
    }

    /// For the services that hand out credentials.
    pub async fn send(request: RequestBuilder, token: Option<&SecretString>) -> Result<Reply> {
        Ok(send(request, token, MAX_REPLY_BYTES).await?)
    }
}

fn client(ca_bundle: Option<&str>) -> Result<Client> {
    let roots = match ca_bundle.map(|pem| pem.trim_start_matches('\u{feff}')) {
        None => Vec::new(),
        Some(pem) => Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty()).ok_or_else(|| {
            failure!(Invalid, "the CA bundle holds no PEM certificate; give the text that starts with BEGIN CERTIFICATE")
        })?,
    };
    // Redirects and retries are done by hand, so that each is checked and passes the write guard.
    Client::builder()
        .user_agent(concat!("stanch/", env!("CARGO_PKG_VERSION")))
        .https_only(true)
        .tls_certs_merge(roots)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build()
        .map_err(|error| {
            failure!(
                Invalid,
                "cannot set up TLS ({}); check the CA bundle",
                with_causes(&error)
            )
        })
}

pub async fn send(
    mut request: RequestBuilder,
    token: Option<&SecretString>,
    limit: usize,
) -> Result<Reply, Failure> {
    if let Some(token) = token {
        request = request.bearer_auth(token.expose_secret());
    }
    let (client, request) = request.build_split();
    let request = request.map_err(|error| {
        failure!(
            Invalid,
            "cannot make a request: {}",
            with_causes(&error.without_url())
        )
    })?;
    // The query is left out: that of a download link is a credential.
    let host = request.url().authority().to_owned();
    let call = format!("{} {}", request.method(), request.url().path());
    let broken = |error| explain(&host, error);
    let mut response = client.execute(request).await.map_err(broken)?;
    let too_large = || {
        failure!(
            Invalid,
            "{host} answers {call} with more than the {} MiB that Stanch reads",
            limit / MIB
        )
    };
    if response.content_length() > Some(limit as u64) {
        return Err(too_large().into());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > limit {
            return Err(too_large().into());
        }
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    if let Some(token) = token.filter(|_| !status.is_success()) {
        // Some hosts quote the token that they refuse.
        body = String::from_utf8_lossy(&body)
            .replace(token.expose_secret(), stanch_redact::MASK)
            .into_bytes();
    }
    tracing::debug!(host, call, status = status.as_u16(), "Git host call");
    Ok(Reply {
        status,
        headers: std::mem::take(response.headers_mut()),
        body,
        host,
        call,
    })
}

fn explain(host: &str, error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes = with_causes(&error);
    let cause = causes.rsplit(": ").next().unwrap_or_default();
    if causes.contains("UnknownIssuer") || causes.contains("BadSignature") {
        failure!(Unavailable, "the certificate of {host} is from an unknown authority; give that authority as the repository's CA bundle").into()
    } else if causes.contains("certificate") {
        failure!(
            Unavailable,
            "the certificate of {host} is not valid ({cause}); check the URL and the CA bundle"
        )
        .into()
    } else if error.is_timeout() {
        failure!(
            Unavailable,
            "{host} did not answer in time; check that it is up and reachable from here"
        )
        .into()
    } else if error.is_connect() || error.is_builder() {
        failure!(
            Unavailable,
            "cannot reach {host} over HTTPS ({cause}); check the URL and the network"
        )
        .into()
    } else {
        Failure::Dropped(failure!(
            Unavailable,
            "the connection to {host} broke ({cause}); it is safe to try again"
        ))
    }
}
