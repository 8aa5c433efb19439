//! Stanch's custom resources, queue messages and routing.
//!
//! Doc comments on resource fields become the descriptions that `kubectl explain` prints.
#![allow(
    clippy::duplicated_attributes,
    reason = "it misreads kube's printcolumn lists"
)]

mod action;
mod analysis;
mod channel;
mod condition;
mod conventions;
pub mod crds;
mod detection_policy;
mod duration;
mod finding;
pub mod generated;
mod incident;
mod incident_progress;
mod investigation_policy;
mod llm_endpoint;
mod managed;
mod message;
pub mod metrics;
pub mod names;
mod object_ref;
mod policy;
mod quantity;
mod reason;
mod request;
mod request_status;
mod routing;
mod schema;
mod settings;
mod signal;
mod silence;
mod sre_watch;
mod wake;

pub use action::*;
pub use analysis::*;
pub use channel::*;
pub use condition::*;
pub use conventions::*;
pub use detection_policy::*;
pub use duration::*;
pub use finding::*;
pub use incident::*;
pub use incident_progress::*;
pub use investigation_policy::*;
pub use llm_endpoint::*;
pub use managed::*;
pub use message::*;
pub use object_ref::*;
pub use policy::*;
pub use quantity::*;
pub use reason::*;
pub use request::*;
pub use request_status::*;
pub use routing::*;
pub use settings::*;
pub use signal::*;
pub use silence::*;
pub use sre_watch::*;
pub use wake::*;
