//! The I/O that the functions of a remediation share.

mod objects;
mod repository;
mod requests;
mod setback;
mod target;

pub use objects::ClusterObjects;
pub use repository::{PauseGuard, connect, read_settings};
pub use requests::{advance, open_requests, read_request, requests_for, stand_down};
pub use setback::Setback;
pub use target::read_target;
