//! Stanch's webhook function.
