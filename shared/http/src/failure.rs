//! Naming why an exchange failed.

use std::error::Error;

/// It prints as its cause, and never holds the URL, which may be a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub kind: FailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The client or the request could not be made from what was configured.
    Unusable,
    UnknownAuthority,
    /// The certificate has expired, or is for another name.
    InvalidCertificate,
    /// No connection was made, so the server has seen nothing.
    Unreachable,
    /// The server took the connection, and did not finish its reply in time.
    TimedOut,
    /// The connection broke after it was made.
    Dropped,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        // rustls's error arrives wrapped in I/O errors that hide its type.
        let says = |word| causes(&error).any(|cause| cause.to_string().contains(word));
        let kind = if error.is_builder() {
            FailureKind::Unusable
        } else if error.is_connect() {
            if says("UnknownIssuer") || says("BadSignature") {
                FailureKind::UnknownAuthority
            } else if says("certificate") {
                FailureKind::InvalidCertificate
            } else {
                FailureKind::Unreachable
            }
        } else if error.is_timeout() {
            FailureKind::TimedOut
        } else {
            FailureKind::Dropped
        };
        let cause = match kind {
            FailureKind::UnknownAuthority => {
                "its certificate is from an authority that is not in the CA bundle".to_owned()
            }
            _ => innermost_cause(&error),
        };
        Self { kind, cause }
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&outer| outer.source())
}

/// Of a network failure's errors, only the innermost says what happened.
pub fn innermost_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
