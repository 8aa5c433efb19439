//! Stanch's investigate function.
