//! Reaching a repository of the RemediationSettings, for the functions that hold a Git credential.

mod repository;
mod setback;

pub use repository::{PauseGuard, connect, connect_for};
pub use setback::Setback;
