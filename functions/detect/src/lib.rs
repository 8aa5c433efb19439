//! Stanch's detect function.
