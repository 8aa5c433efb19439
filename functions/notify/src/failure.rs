//! Why a channel could not deliver.

pub use stanch_decide::notify::Failure;
use stanch_runtime::{ClusterError, SecretError};

#[derive(Debug)]
pub enum Error {
    Channel(Failure),
    Cluster(ClusterError),
    /// Another sender has begun a round, or the channel was edited or deleted.
    Overtaken,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Channel(failure)
    }
}

impl From<ClusterError> for Error {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

impl From<SecretError> for Error {
    fn from(error: SecretError) -> Self {
        match error {
            SecretError::Unreadable(ClusterError::Forbidden(_)) => {
                Failure::new("SecretForbidden", error.to_string()).into()
            }
            SecretError::Unreadable(error) => error.into(),
            _ => Failure::new("SecretMissing", error.to_string()).into(),
        }
    }
}

impl From<stanch_forge::Error> for Error {
    fn from(error: stanch_forge::Error) -> Self {
        use stanch_forge::Error as E;
        let mut failure = Failure::new(error.reason(), error.to_string());
        failure.is_about_message = matches!(error, E::Conflict(_) | E::Refused(_));
        if let E::RateLimited { wait, .. } = error {
            failure.wait = wait.try_into().ok();
        }
        failure.into()
    }
}
