use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;
use stanch_http::{Failure, FailureKind};
use stanch_redact::Redacted;

const MAX_DETAIL_BYTES: usize = 400;

/// Why there is no reply, as one line with the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error("{0}")]
    Misconfigured(Redacted),
    #[error("cannot reach the model's server ({0}): check url, caBundle and the network")]
    Unreachable(Redacted),
    #[error("the model's server did not finish its reply ({0})")]
    Interrupted(Redacted),
    #[error("the model's server refused the credentials ({0}): check the API key or the IAM role")]
    Unauthorized(Redacted),
    #[error("the model's server has no such model or path ({0}): check model and url")]
    NotFound(Redacted),
    #[error("the provider's quota is used up ({0}): check the account's plan and billing")]
    QuotaSpent(Redacted),
    #[error("the model's server is busy or failing ({detail})")]
    Busy {
        detail: Redacted,
        retry_after: Option<Duration>,
    },
    #[error("the model's server rejected the request ({0})")]
    Rejected(Redacted),
    #[error("the server's reply is not in the provider's format ({0}): check provider and url")]
    Malformed(Redacted),
}

impl ModelError {
    /// The reason for a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Misconfigured(_) => "Misconfigured",
            Self::Unreachable(_) => "Unreachable",
            Self::Interrupted(_) => "Interrupted",
            Self::Unauthorized(_) => "Unauthorized",
            Self::NotFound(_) => "ModelNotFound",
            Self::QuotaSpent(_) => "QuotaSpent",
            Self::Busy { .. } => "Busy",
            Self::Rejected(_) => "RequestRejected",
            Self::Malformed(_) => "MalformedReply",
        }
    }

    /// Whether the provider may have done the work, and charged for it, all the same.
    pub fn may_have_cost(&self) -> bool {
        matches!(self, Self::Interrupted(_) | Self::Malformed(_))
    }

    pub(crate) fn from_reply(
        status: StatusCode,
        retry_after: Option<Duration>,
        body: &str,
    ) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let message = ["/error/message", "/error", "/message", "/Message"]
            .into_iter()
            .find_map(|path| json.pointer(path)?.as_str());
        let code = status.as_u16();
        let detail = detail(format!("HTTP {code}: {}", message.unwrap_or(body).trim()));
        match code {
            300..=399 => Self::Misconfigured(
                format!("the server redirects (HTTP {code}): set url to the final address").into(),
            ),
            401 | 403 => Self::Unauthorized(detail),
            404 | 405 => Self::NotFound(detail),
            402 => Self::QuotaSpent(detail),
            429 if body.contains("insufficient_quota") => Self::QuotaSpent(detail),
            408 | 424 | 429 | 500.. => Self::Busy {
                detail,
                retry_after,
            },
            _ => Self::Rejected(detail),
        }
    }
}

impl From<reqwest::Error> for ModelError {
    fn from(error: reqwest::Error) -> Self {
        let Failure { kind, cause } = error.into();
        let cause = detail(cause);
        match kind {
            FailureKind::Unusable => Self::Misconfigured(
                format!("url, caBundle or the API key is unusable: {cause}").into(),
            ),
            FailureKind::UnknownAuthority
            | FailureKind::InvalidCertificate
            | FailureKind::Unreachable => Self::Unreachable(cause),
            FailureKind::TimedOut | FailureKind::Dropped => Self::Interrupted(cause),
        }
    }
}

pub(crate) fn detail(text: impl AsRef<str>) -> Redacted {
    Redacted::new(text).truncated(MAX_DETAIL_BYTES)
}
