//! One HTTPS exchange, bounded in time and size.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use stanch_http::{CaBundle, FailureKind};

use super::{MAX_REPLY_BYTES, MIB, Reply};
use crate::error::{failure, with_causes};
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(20);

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
    let ca_bundle = CaBundle::parse(ca_bundle).map_err(|error| failure!(Invalid, "{error}"))?;
    stanch_http::client(ca_bundle)
        .https_only(true)
        .timeout(TIMEOUT)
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
    let body = stanch_http::read_body(&mut response, limit).await;
    let mut body = body.map_err(broken)?.ok_or_else(too_large)?;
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
    let stanch_http::Failure { kind, cause } = error.into();
    let what = match kind {
        FailureKind::UnknownAuthority => format!(
            "the certificate of {host} is from an unknown authority; give that authority as the repository's CA bundle"
        ),
        FailureKind::InvalidCertificate => format!(
            "the certificate of {host} is not valid ({cause}); check the URL and the CA bundle"
        ),
        FailureKind::TimedOut => {
            format!("{host} did not answer in time; check that it is up and reachable from here")
        }
        FailureKind::Unreachable | FailureKind::Unusable => {
            format!("cannot reach {host} over HTTPS ({cause}); check the URL and the network")
        }
        FailureKind::Dropped => {
            return Failure::Dropped(failure!(
                Unavailable,
                "the connection to {host} broke ({cause}); it is safe to try again"
            ));
        }
    };
    failure!(Unavailable, "{what}").into()
}
