//! Turns a failing Kubernetes workload into one proven pull request.

mod connection;
pub mod control;
pub mod doctor;
pub mod embedded;
pub mod incidents;
pub mod output;
pub mod redact;
pub mod replay;
pub mod repo;
pub mod run;
pub mod setup;

pub use connection::Connection;
