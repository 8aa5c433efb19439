//! Turns a failing Kubernetes workload into one proven pull request.

mod connection;
pub mod control;
pub mod embedded;
pub mod incidents;
mod output;
pub mod replay;
pub mod repo;
pub mod run;

pub use connection::Connection;
