//! What the functions share: cluster client, queues and the Lambda host.
//!
//! A function is `async fn handle(Context, Message) -> anyhow::Result<()>`. It returns an error only
//! for the unexpected: a failed message is delivered again and blocks its group meanwhile. A failure
//! that it expects, such as a Git host being down, it records in status with a `wakeAt` entry.

mod access;
mod clock;
mod cluster;
mod cluster_error;
mod context;
mod embedded_metrics;
pub mod lambda;
pub mod logging;
pub mod queue;
mod secret;
mod silence;
mod status;
mod watches;

pub use clock::Clock;
pub use cluster::Cluster;
pub use cluster_error::ClusterError;
pub use context::{Context, Handler};
pub use secret::SecretError;
pub use watches::Governance;
