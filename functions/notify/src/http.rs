//! Posting JSON to an address that may itself be a credential.

use std::time::Duration;

use jiff::SignedDuration;
use reqwest::{Client, StatusCode, Url, header};
use secrecy::{ExposeSecret, SecretString};
use stanch_http::CaBundle;

use crate::failure::Failure;

const TIMEOUT: Duration = Duration::from_secs(10);

/// It has no `Debug`, and its errors leave out the address and whatever the receiver answered,
/// which may quote it.
pub struct Receiver {
    url: Url,
    ca_bundle: CaBundle,
    client: tokio::sync::OnceCell<Client>,
}

impl Receiver {
    pub fn new(url: &SecretString, ca_bundle: Option<&str>) -> Result<Self, Failure> {
        let url = Url::parse(url.expose_secret()).ok().filter(is_private);
        let url = url.ok_or_else(|| {
            let cure = "the URL must start with https://, or with http:// for a Service of the cluster or localhost";
            Failure::new("InvalidURL", cure)
        })?;
        let ca_bundle = CaBundle::parse(ca_bundle)
            .map_err(|error| Failure::new("InvalidCABundle", error.to_string()))?;
        Ok(Self {
            url,
            ca_bundle,
            client: tokio::sync::OnceCell::new(),
        })
    }

    /// Made at the first message, since loading the system's certificates costs more than a check.
    async fn client(&self) -> reqwest::Result<&Client> {
        let build = || async {
            stanch_http::client(self.ca_bundle.clone())
                .timeout(TIMEOUT)
                .build()
        };
        self.client.get_or_try_init(build).await
    }

    pub async fn post(&self, body: String, headers: &[(&str, String)]) -> Result<(), Failure> {
        let client = self.client().await.map_err(unreachable)?;
        let mut request = client.post(self.url.clone());
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        let request = request.header(header::CONTENT_TYPE, "application/json");
        let response = request.body(body).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let (reason, cure) = match status.as_u16() {
            429 => ("RateLimited", ""),
            300..400 => ("Redirected", ": put the final URL in the Secret"),
            401 | 403 | 404 | 410 => ("Rejected", ": check the URL or key, which may be revoked"),
            400..500 => (
                "Refused",
                ": check the key, and that the format is the receiver's",
            ),
            _ => ("ReceiverFailed", ""),
        };
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
        Err(Failure {
            wait: seconds.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok()),
            is_about_message: matches!(
                status,
                StatusCode::BAD_REQUEST
                    | StatusCode::PAYLOAD_TOO_LARGE
                    | StatusCode::UNPROCESSABLE_ENTITY
            ),
            ..Failure::new(reason, format!("the receiver answered {status}{cure}"))
        })
    }
}

/// Whether nobody outside the cluster can read what is sent there.
fn is_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let is_near = ["localhost", "127.0.0.1", "[::1]"].contains(&host)
        || [".svc", ".svc.cluster.local"]
            .iter()
            .any(|end| host.ends_with(end));
    url.scheme() == "https" || (url.scheme() == "http" && is_near)
}

fn unreachable(error: reqwest::Error) -> Failure {
    let cause = stanch_http::Failure::from(error);
    Failure::new(
        "Unreachable",
        format!("the receiver cannot be reached: {cause}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_inside_the_cluster() {
        for (url, is_allowed) in [
            ("https://chat.example/hook", true),
            ("http://relay.ops.svc:8080/hook", true),
            ("http://127.0.0.1:9/hook", true),
            ("http://chat.example/hook", false),
            ("http://relay.svc.example/hook", false),
            ("chat.example/hook", false),
            ("file:///hook", false),
        ] {
            let receiver = Receiver::new(&url.into(), None);
            assert_eq!(receiver.is_ok(), is_allowed, "{url}");
            assert!(!format!("{:?}", receiver.err()).contains("hook"));
        }
    }
}
