//! Stanch's policy function.
