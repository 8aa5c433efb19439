//! Stanch's decisions, free of I/O.

pub mod budget;
pub mod detection;
pub mod notify;
pub mod rules;
pub mod triage;
