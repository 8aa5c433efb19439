//! Stanch's pull-request function.
