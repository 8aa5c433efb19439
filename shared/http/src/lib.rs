//! The HTTP client for Git hosts, chart repositories, models and notification channels.
//!
//! It never follows a redirect and never repeats a request. Either could carry a credential to a
//! host that no admin chose, or a write past a guard, so a caller that wants one does it by hand.

mod failure;

use std::time::Duration;

pub use failure::{Failure, FailureKind, innermost_cause};
use reqwest::{Certificate, Client, ClientBuilder, Response, redirect, retry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the time for which servers and load balancers keep an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Certificate authorities to trust beside the system's.
#[derive(Clone, Debug, Default)]
pub struct CaBundle(Vec<Certificate>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the CA bundle holds no PEM certificate; give the text that starts with BEGIN CERTIFICATE")]
pub struct NoCertificate;

impl CaBundle {
    /// Reads the certificates in `pem`, and passes over any other text. `None` adds no authority.
    pub fn parse(pem: Option<impl AsRef<[u8]>>) -> Result<Self, NoCertificate> {
        let Some(pem) = pem else {
            return Ok(Self::default());
        };
        // The parser silently skips a certificate whose first line does not begin with its dashes.
        // Bundles are files joined together, each with its own byte-order mark, and pasted into YAML.
        let text = String::from_utf8_lossy(pem.as_ref()).replace('\u{feff}', "\n");
        let text = text.replace("----------BEGIN", "-----\n-----BEGIN");
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        match Certificate::from_pem_bundle(lines.join("\n").as_bytes()) {
            Ok(certificates) if !certificates.is_empty() => Ok(Self(certificates)),
            _ => Err(NoCertificate),
        }
    }
}

/// A client with everything set but the time that a whole exchange may take.
///
/// Building one reads the system's certificates, so callers do that at their first request.
pub fn client(ca_bundle: CaBundle) -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("stanch/", env!("CARGO_PKG_VERSION")))
        .tls_certs_merge(ca_bundle.0)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
}

/// The reply's body, or `None` as soon as it is known to be longer than `limit` bytes.
pub async fn read_body(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length() > Some(limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
