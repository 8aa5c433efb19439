//! Failures of the cluster API, each as one line with its cause and cure.

use std::error::Error;

use kube::config::KubeconfigError;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster to talk to ({0}): set KUBECONFIG to a kubeconfig file, or run in a pod")]
    NoConfig(String),
    #[error(
        "cannot reach the API server at {server} ({cause}): check the kubeconfig and the network"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "the API server at {server} rejected the credentials: renew the token or certificate in the kubeconfig"
    )]
    Unauthorized { server: String },
    #[error("{0}: grant this in the identity's RBAC role")]
    Forbidden(String),
    #[error(
        "the cluster does not serve {0}: install Stanch's CRDs with `stanch install` or the Helm chart"
    )]
    NotServed(String),
    #[error("{0}")]
    NotFound(String),
    /// Someone else wrote or created the object first.
    #[error("{0}")]
    Conflict(String),
    #[error("the API server refused the request: {message}")]
    Refused { code: u16, message: String },
    #[error("an object cannot be encoded or decoded: {0}")]
    Malformed(String),
}

impl ClusterError {
    /// A kubeconfig that is missing or unusable. A parser's message is left out, as it may quote a credential.
    pub fn no_config(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |&outer| outer.source());
        Self::NoConfig(match causes.find_map(|cause| cause.downcast_ref()) {
            Some(KubeconfigError::Parse(_)) => {
                "the kubeconfig is not valid YAML of that kind".to_owned()
            }
            Some(cause) => cause.to_string(),
            None => root_cause(error),
        })
    }

    pub(crate) fn new(error: kube::Error, server: &str, path: &str) -> Self {
        let server = server.to_owned();
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Self::Unauthorized { server },
                403 => Self::Forbidden(status.message),
                // Only the absence of one object names it; the absence of its kind does not.
                404 if status.details.is_some_and(|d| !d.name.is_empty()) => {
                    Self::NotFound(status.message)
                }
                404 => Self::NotServed(path.to_owned()),
                409 => Self::Conflict(status.message),
                code => Self::Refused {
                    code,
                    message: status.message,
                },
            },
            kube::Error::SerdeError(error) => error.into(),
            other => Self::Unreachable {
                server,
                cause: root_cause(&other),
            },
        }
    }
}

impl From<serde_json::Error> for ClusterError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<kube::core::request::Error> for ClusterError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// The innermost error, which for network failures is the only one that says what happened.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&outer| outer.source()).last();
    innermost.unwrap_or(error).to_string()
}
