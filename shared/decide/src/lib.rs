//! Stanch's decisions, free of I/O.

pub mod answer;
pub mod budget;
pub mod claim;
pub mod detection;
pub mod evidence;
pub mod markdown;
pub mod notify;
pub mod propose;
pub mod remediation;
pub mod rules;
pub mod triage;
pub mod workload;
