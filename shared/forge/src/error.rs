//! What can go wrong, sorted by what the caller should do about it.

use std::time::Duration;

use stanch_redact::Redacted;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each prints as one line that names the cause and the cure, and never a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The write guard stopped a write before it was sent.
    #[error("Stanch is paused, so nothing was written; `stanch resume` carries on")]
    Paused,
    #[error("{host} is limiting requests; it can be asked again in {} s", wait.as_secs())]
    RateLimited { host: String, wait: Duration },
    /// The host is down or answers nonsense. A write may or may not have happened: repeat it.
    #[error("{0}")]
    Unavailable(Redacted),
    #[error("{0}")]
    BadCredential(Redacted),
    /// Hosts answer alike for what does not exist and what the credential may not see.
    #[error("{0}")]
    NotFound(Redacted),
    /// The branch or pull request is not as the caller last saw it.
    #[error("{0}")]
    Conflict(Redacted),
    /// The repository's rules or settings forbid it.
    #[error("{0}")]
    Refused(Redacted),
    /// The configuration or an argument is wrong, or something is past a size limit.
    #[error("{0}")]
    Invalid(Redacted),
}

impl Error {
    /// Whether the same call can succeed later with nobody doing anything.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Unavailable(_))
    }

    /// A stable name for the `reason` of a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Paused => "Paused",
            Self::RateLimited { .. } => "RateLimited",
            Self::Unavailable(_) => "GitHostUnavailable",
            Self::BadCredential(_) => "BadCredential",
            Self::NotFound(_) => "NotFoundOrNoAccess",
            Self::Conflict(_) => "Conflict",
            Self::Refused(_) => "RefusedByRepository",
            Self::Invalid(_) => "Invalid",
        }
    }

    /// Whether it says nothing of the call itself, which has to wait like any other.
    pub(crate) fn is_delay(&self) -> bool {
        self.is_transient() || *self == Self::Paused
    }

    /// Whether the host understood a write and said no, as it does when the write was done before.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Refused(_))
    }
}

/// Formats the one redacted line that an [`Error`] holds.
macro_rules! failure {
    ($variant:ident, $($format:tt)+) => {
        $crate::Error::$variant($crate::error::one_line(&format!($($format)+)))
    };
}
pub(crate) use failure;

pub(crate) fn one_line(text: &str) -> Redacted {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Redacted::new(
        words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// An error with its causes, which is where libraries keep the useful part.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
