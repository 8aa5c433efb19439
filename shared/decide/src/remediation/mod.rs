//! The decisions that take a RemediationRequest from Pending to its end.

pub mod admission;
pub mod bounds;
pub mod checks;
pub mod claims;
pub mod conventions;
mod delay;
pub mod description;
pub mod ending;
pub mod paths;
pub mod permission;
pub mod phases;
pub mod plan;
pub mod proof;
pub mod pull;
pub mod recheck;
pub mod rejection;
pub mod result;
pub mod review;
pub mod source;
#[cfg(test)]
mod tests;
pub mod verification;
mod windows;

use std::collections::BTreeMap;

pub use delay::Delay;
use serde::Deserialize;
use serde_json::Value;
use stanch_api::{ConditionStatus, Reason, RemediationRequestStatus};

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

    /// What one of a request's conditions says.
    pub fn of_condition(
        status: &RemediationRequestStatus,
        r#type: &str,
    ) -> Option<(ConditionStatus, Self)> {
        let condition = status.conditions.get(r#type)?;
        let why = Self::new(status.reason_of(r#type)?, condition.message.as_str());
        Some((condition.status, why))
    }
}
