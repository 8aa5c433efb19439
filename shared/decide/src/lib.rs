//! Stanch's decisions, free of I/O.
