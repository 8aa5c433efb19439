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
pub mod crds;
mod duration;
mod incident;
mod incident_progress;
mod investigation_policy;
mod llm_endpoint;
mod managed;
mod message;
pub mod names;
mod object_ref;
mod policy;
mod quantity;
mod request;
mod request_status;
mod schema;
mod settings;
mod silence;
mod wake;

pub use action::*;
pub use analysis::*;
pub use channel::*;
pub use condition::*;
pub use duration::*;
pub use incident::*;
pub use incident_progress::*;
pub use investigation_policy::*;
pub use llm_endpoint::*;
pub use managed::*;
pub use message::*;
pub use object_ref::*;
pub use policy::*;
pub use quantity::*;
pub use request::*;
pub use request_status::*;
pub use settings::*;
pub use silence::*;
pub use wake::*;
