//! One module for each benchmark. Each checks that the work was done before it gives a figure.

pub mod cold_start;
pub mod flood;
pub mod forwarder;
pub mod idle;
pub mod incidents;
pub mod plan;
pub mod pull_request;
pub mod remediation;
pub mod scaling;
pub mod storm;
