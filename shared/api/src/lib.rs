//! Stanch's custom resources, queue messages and routing.
