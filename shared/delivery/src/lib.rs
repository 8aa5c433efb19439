//! Reads from a cluster's Flux and Argo CD objects what delivers a workload, and how far it has got.
//!
//! It reaches no repository and runs no renderer, so a function that calls a model may link it.

mod error;
mod failure;
mod lineage;
pub mod object;
mod progress;
mod source;

use async_trait::async_trait;
pub use error::{Error, LookupError, Reason};
pub use failure::{Cause, Failure};
pub use lineage::{Deliverers, Lineage, require_updates};
pub use progress::{Progress, progress};
use serde_json::Value;
pub use source::{GitSource, host_and_path, same_repository};

/// Read access to a cluster. Secrets are never asked for.
///
/// A kind or version that the cluster does not serve reads as `None` or an empty list. Any other
/// failure is an error, never absence.
#[async_trait]
pub trait Objects: Send + Sync {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, LookupError>;

    async fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, LookupError>;
}
