//! Credentials from Secrets, in a type that cannot be printed.

use k8s_openapi::api::core::v1::Secret;
use secrecy::SecretString;
use stanch_api::{SecretKeyRef, names::SYSTEM_NAMESPACE};

use crate::{Cluster, ClusterError};

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the Secret {SYSTEM_NAMESPACE}/{0} does not exist: create it")]
    Missing(String),
    #[error("the Secret {SYSTEM_NAMESPACE}/{} has no text under the key {}: add it, or name another key", .0.name, .0.key)]
    NoValue(SecretKeyRef),
    #[error(transparent)]
    Unreadable(#[from] ClusterError),
}

impl Cluster {
    /// The value, without the line end or byte order mark that a file or `echo` adds.
    pub async fn secret(&self, to: &SecretKeyRef) -> Result<SecretString, SecretError> {
        let secret: Option<Secret> = self.get(Some(SYSTEM_NAMESPACE), &to.name).await?;
        let data = secret
            .ok_or_else(|| SecretError::Missing(to.name.clone()))?
            .data
            .unwrap_or_default();
        data.get(&to.key)
            .and_then(|value| str::from_utf8(&value.0).ok())
            .map(|text| text.trim_start_matches('\u{feff}').trim())
            .filter(|text| !text.is_empty())
            .map(SecretString::from)
            .ok_or_else(|| SecretError::NoValue(to.clone()))
    }
}
