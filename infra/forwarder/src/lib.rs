//! Watches the cluster and wakes Stanch's functions.
