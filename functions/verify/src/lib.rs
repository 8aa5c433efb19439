//! Stanch's verify function.
