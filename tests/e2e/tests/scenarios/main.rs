//! End-to-end scenarios. They are one binary so that they share clusters and one Gitea.
#![allow(
    clippy::unwrap_used,
    clippy::large_futures,
    reason = "a test may panic, and runs once"
)]

mod actions;
mod api_rules;
mod auto_merge;
mod configuration;
mod conventions;
mod deliverers;
mod denials;
mod failed_fixes;
mod git_faults;
mod host_rules;
mod incidents;
mod kubelet_habits;
mod model;
mod pull_requests;
mod shipping;
mod sizing;
mod slots;
mod sources;
mod story;
mod undelivered;
mod verification;
mod webhook;
