//! The decisions that take a RemediationRequest from Pending to its end.

pub mod bounds;
pub mod checks;
pub mod claims;
mod delay;
pub mod description;
pub mod follow;
pub mod paths;
pub mod permission;
pub mod phases;
pub mod plan;
pub mod result;
pub mod review;
pub mod source;
#[cfg(test)]
mod tests;
pub mod verification;

use std::collections::BTreeMap;

pub use delay::Delay;
use serde::Deserialize;
use serde_json::Value;
use stanch_api::Reason;

use crate::workload::{Autoscaler, Workload};

/// A request's target as the cluster has it now.
#[derive(Clone, Debug)]
pub struct Target {
    pub object: Value,
    /// The target itself or, for an autoscaler, what it scales. Its revisions are sure to be read
    /// only where an image rollback is in question.
    pub workload: Option<Workload>,
    pub autoscaler: Option<Autoscaler>,
}

impl Target {
    /// The object alone, for decisions that need no more.
    pub fn bare(object: Value) -> Self {
        Self {
            object,
            workload: None,
            autoscaler: None,
        }
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self.object["metadata"]["labels"]).unwrap_or_default()
    }
}

/// Why a request is where it is: a word for programs, and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
}

impl Why {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
