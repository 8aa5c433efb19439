//! Reading RemediationRequests and their targets from the cluster, and writing their progress.
//! Nothing here reaches a Git host.

mod objects;
mod requests;
mod target;

pub use objects::ClusterObjects;
pub use requests::{advance, open_requests, read_request, read_settings, requests_for, stand_down};
pub use target::read_target;
