//! Stanch's triage function.
