//! From what the cluster shows to incidents.
//!
//! 1. [`observe`] trims an object or an Event to its symptoms, in the forwarder.
//! 2. [`judge`] checks them against a [`Snapshot`] of live status and groups them into faults.
//! 3. [`episode`] counts a fault into an incident, or opens one.

pub mod alert;
mod blame;
mod classify;
pub mod episode;
mod explain;
pub mod family;
mod fault;
pub mod judge;
mod marks;
pub mod mask;
pub mod observe;
mod pod;
mod probe;
pub mod replay;
pub mod seen;
mod severity;
mod snapshot;
pub mod storm;
#[cfg(test)]
mod tests;
mod weigh;

pub use episode::class_now;
pub use explain::LIMIT_TOO_LOW;
pub use fault::{Fault, Reservation};
pub use severity::is_urgent;
pub use snapshot::{Snapshot, guess_workload, is_readable};
