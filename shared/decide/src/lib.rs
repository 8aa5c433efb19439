//! Stanch's decisions, free of I/O.

pub mod budget;
pub mod rules;
