//! Stanch's decisions, free of I/O.

pub mod budget;
pub mod detection;
pub mod notify;
pub mod rules;
pub mod triage;

pub mod markdown;
pub mod propose;
pub mod remediation;
pub mod workload;
