//! A host's answer, and what a failing one means.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stanch_redact::Redacted;
use url::Url;

use crate::error::{failure, one_line};
use crate::{Error, Result};

const MAX_QUOTED_BYTES: usize = 240;
/// For a host that names no wait.
const DEFAULT_WAIT_SECONDS: u64 = 60;
/// No host's window is longer.
const MAX_WAIT_SECONDS: u64 = 3600;

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub host: String,
    /// The method and path.
    pub call: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.parse().ok()
    }

    pub fn is_json(&self) -> bool {
        self.header("content-type")
            .is_some_and(|kind| kind.contains("json"))
    }

    /// Only the query is taken, since a host behind a proxy may not know its own address.
    pub fn next_page_query(&self) -> Option<String> {
        let link = self
            .header("link")?
            .split('<')
            .find(|link| link.contains("rel=\"next\""))?;
        Url::parse(link.split_once('>')?.0)
            .ok()?
            .query()
            .map(str::to_owned)
    }

    pub fn success(&self) -> Result<&Self> {
        if !self.status.is_success() {
            Err(self.error())
        } else if self
            .header("content-type")
            .is_some_and(|kind| kind.starts_with("text/html"))
        {
            Err(self.nonsense("a web page"))
        } else {
            Ok(self)
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's message is left out, as it can quote a value from a token's reply.
        serde_json::from_slice(&self.success()?.body)
            .map_err(|_| self.nonsense("not the JSON that its API documents"))
    }

    pub fn nonsense(&self, what: &str) -> Error {
        let Self { host, call, .. } = self;
        failure!(
            Unavailable,
            "the answer of {host} to {call} is {what} (HTTP {}); if this lasts, check the provider, the API URL and any proxy",
            self.status.as_u16()
        )
    }

    /// What the host says went wrong, from wherever in the body it keeps that.
    pub fn message(&self) -> Redacted {
        fn collect<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
            match value {
                Value::String(text) => texts.push(text),
                Value::Array(items) => items.iter().for_each(|item| collect(item, texts)),
                Value::Object(fields) => {
                    ["message", "errors", "error", "error_description", "base"]
                        .iter()
                        .filter_map(|name| fields.get(*name))
                        .for_each(|field| collect(field, texts));
                }
                _ => {}
            }
        }
        let body = serde_json::from_slice(&self.body).unwrap_or_default();
        let mut texts = Vec::new();
        collect(&body, &mut texts);
        texts.dedup();
        one_line(&texts.join("; ")).truncated(MAX_QUOTED_BYTES)
    }

    /// Whether the message holds `phrase`, which is in lower case.
    pub fn says(&self, phrase: &str) -> bool {
        self.message().to_lowercase().contains(phrase)
    }

    /// The status and the host's own words.
    pub fn summary(&self) -> String {
        let message = self.message();
        let separator = if message.is_empty() { "" } else { ": " };
        format!("HTTP {}{separator}{message}", self.status.as_u16())
    }

    /// The seconds until a spent quota is reset, by the headers whose names start with `prefix`.
    pub fn until_reset(&self, prefix: &str) -> Option<u64> {
        let reset = self.number(&format!("{prefix}-reset"))?;
        (self.number(&format!("{prefix}-remaining"))? == 0)
            .then(|| reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()))
    }

    pub fn rate_limited(&self, until_reset: Option<u64>) -> Error {
        let seconds = self
            .number("retry-after")
            .or(until_reset)
            .unwrap_or(DEFAULT_WAIT_SECONDS);
        Error::RateLimited {
            host: self.host.clone(),
            wait: Duration::from_secs(seconds.clamp(1, MAX_WAIT_SECONDS)),
        }
    }

    pub fn error(&self) -> Error {
        let (Self { host, call, .. }, said) = (self, self.summary());
        let is_limit = || self.headers.contains_key("retry-after") || self.says("rate limit");
        let is_rule = || {
            ["protected", "rule", "archived", "not allowed to push"]
                .iter()
                .any(|phrase| self.says(phrase))
        };
        match self.status.as_u16() {
            429 => self.rate_limited(None),
            403 | 503 if is_limit() => self.rate_limited(None),
            401 => failure!(
                BadCredential,
                "{host} rejects the token ({said}); it is wrong, expired or revoked, so put a new one in its Secret"
            ),
            403 if !is_rule() => failure!(
                NotFound,
                "{host} forbids {call} ({said}); give the credential the permissions in docs/git-hosts.md"
            ),
            404 | 410 => failure!(
                NotFound,
                "{host} finds nothing at {call} ({said}); check the repository URL, and that the credential may see it"
            ),
            409 => failure!(Conflict, "{host} reports a conflict at {call} ({said})"),
            400 | 403 | 405 | 406 | 412 | 422 | 423 => failure!(
                Refused,
                "{host} refuses {call} ({said}); check the repository's rules and settings"
            ),
            300..=399 => failure!(
                NotFound,
                "{host} redirects {call}; if the repository has moved, update its URL"
            ),
            _ => failure!(
                Unavailable,
                "{host} failed at {call} ({said}); it is safe to try again"
            ),
        }
    }
}
