//! Stanch's config function.
