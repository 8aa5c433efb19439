//! Stanch's notify function.
