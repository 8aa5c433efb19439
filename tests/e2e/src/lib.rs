//! The harness of the demo and the end-to-end tests: Stanch, running against the sandbox.

pub mod chart;
pub mod fixtures;
mod host;
mod real_node;
mod requests;
pub mod template;
mod waits;
mod world;

pub use host::Host;
pub use requests::{merge_json, raise, why};
pub use world::{Setup, World, crds};
