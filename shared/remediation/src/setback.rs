//! What each failure of the cluster or a Git host means for a request.

use stanch_api::Reason;
use stanch_decide::remediation::Delay;
use stanch_forge::Error;
use stanch_runtime::{ClusterError, SecretError};

/// A failed read or write, as the delay that it causes.
#[derive(Clone, Debug)]
pub struct Setback(pub Delay);

impl Setback {
    pub fn new(reason: Reason, message: &dyn std::fmt::Display) -> Self {
        Self(Delay::new(reason, message.to_string()))
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::RateLimited { wait, .. } => {
                return Self(Delay::new(Reason::RateLimited, error.to_string()).lasting(wait));
            }
            Error::Paused => return Self(Delay::paused()),
            Error::Unavailable(_) => Reason::GitHostUnavailable,
            Error::BadCredential(_) => Reason::BadCredential,
            Error::NotFound(_) => Reason::NotFoundOrNoAccess,
            Error::Conflict(_) => Reason::Conflict,
            Error::Refused(_) => Reason::RefusedByRepository,
            Error::Invalid(_) => Reason::Invalid,
        };
        Self::new(reason, &error)
    }
}

impl From<SecretError> for Setback {
    fn from(error: SecretError) -> Self {
        Self::new(Reason::CredentialUnavailable, &error)
    }
}

impl From<ClusterError> for Setback {
    fn from(error: ClusterError) -> Self {
        Self::new(Reason::ClusterLookupFailed, &error)
    }
}
