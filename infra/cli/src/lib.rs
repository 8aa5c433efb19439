//! Turns a failing Kubernetes workload into one proven pull request.

pub mod repo;
