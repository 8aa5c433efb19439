//! Posting JSON to an address that may itself be a credential.

use std::time::Duration;

use jiff::SignedDuration;
use reqwest::{Client, Response, StatusCode, Url, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use stanch_decide::notify::RATE_LIMITED;
use stanch_http::CaBundle;

use crate::failure::Failure;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// It has no `Debug`, and its errors leave out the address and whatever the receiver answered,
/// which may quote it.
pub struct Receiver {
    url: Url,
    authorization: Option<header::HeaderValue>,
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
            authorization: None,
            ca_bundle,
            client: tokio::sync::OnceCell::new(),
        })
    }

    pub fn with_bearer(mut self, token: &SecretString) -> Result<Self, Failure> {
        let value = header::HeaderValue::try_from(format!("Bearer {}", token.expose_secret()));
        let mut value = value
            .map_err(|_| Failure::new("InvalidToken", "the token must be one line of text"))?;
        value.set_sensitive(true);
        self.authorization = Some(value);
        Ok(self)
    }

    /// The address that Discord hands out names no API version, and the one that it then assumes
    /// counts `Retry-After` in milliseconds. Without `wait`, a message that it drops is no error.
    pub fn for_discord(mut self) -> Self {
        let path = self.url.path().to_owned();
        if let Some((root, rest)) = path.split_once("/api/")
            && let Some((_version, hook)) = rest.split_once("webhooks/")
        {
            self.url
                .set_path(&format!("{root}/api/v10/webhooks/{hook}"));
        }
        let kept = self.url.query_pairs().into_owned();
        let kept: Vec<_> = kept.filter(|(name, _)| name != "wait").collect();
        self.url
            .query_pairs_mut()
            .clear()
            .extend_pairs(kept)
            .append_pair("wait", "true");
        self
    }

    /// Where PagerDuty takes change events, if this is where it takes alerts.
    pub fn for_change_events(&self) -> Option<Self> {
        let root = self
            .url
            .path()
            .trim_end_matches('/')
            .strip_suffix("/enqueue")?;
        let mut url = self.url.clone();
        url.set_path(&format!("{root}/change/enqueue"));
        Some(Self {
            url,
            authorization: None,
            ca_bundle: self.ca_bundle.clone(),
            client: self.client.clone(),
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
        self.send(self.url.clone(), body, headers).await.map(drop)
    }

    /// Posts to a method under the address. A reply that is not JSON is null.
    pub async fn call(&self, method: &str, body: String) -> Result<Value, Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!(
            "{}/{method}",
            self.url.path().trim_end_matches('/')
        ));
        let mut response = self.send(url, body, &[]).await?;
        let mut reply = Vec::new();
        while reply.len() < MAX_REPLY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(unreachable)?
        {
            reply.extend(chunk);
        }
        Ok(serde_json::from_slice(&reply).unwrap_or_default())
    }

    async fn send(
        &self,
        url: Url,
        body: String,
        headers: &[(&str, String)],
    ) -> Result<Response, Failure> {
        let client = self.client().await.map_err(unreachable)?;
        let mut request = client.post(url);
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        if let Some(value) = &self.authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let request = request.header(header::CONTENT_TYPE, "application/json");
        let response = request.body(body).send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let (reason, cure) = match status.as_u16() {
            429 => (RATE_LIMITED, ""),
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
    fn discord_is_asked_for_version_10_and_to_confirm_each_message() {
        for (given, used) in [
            ("/api/webhooks/1/t", "/api/v10/webhooks/1/t?wait=true"),
            ("/api/v6/webhooks/1/t", "/api/v10/webhooks/1/t?wait=true"),
            (
                "/api/v10/webhooks/1/t?wait=false&thread_id=2",
                "/api/v10/webhooks/1/t?thread_id=2&wait=true",
            ),
            ("/relay", "/relay?wait=true"),
        ] {
            let receiver = Receiver::new(&format!("https://chat.example{given}").into(), None);
            let url = receiver.unwrap().for_discord().url;
            assert_eq!(url.as_str(), format!("https://chat.example{used}"));
        }
    }

    #[test]
    fn change_events_go_beside_the_alerts() {
        for (given, used) in [
            ("/v2/enqueue", Some("/v2/change/enqueue")),
            ("/relay", None),
        ] {
            let receiver = Receiver::new(&format!("https://pager.example{given}").into(), None);
            let changes = receiver.unwrap().for_change_events();
            assert_eq!(changes.as_ref().map(|it| it.url.path()), used);
        }
    }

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
