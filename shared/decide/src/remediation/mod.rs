//! The decisions that take a RemediationRequest from Pending to its end.

pub mod bounds;
pub mod checks;
pub mod claims;
pub mod description;
pub mod follow;
pub mod paths;
pub mod permission;
pub mod phases;
pub mod plan;
pub mod review;
pub mod source;
#[cfg(test)]
mod tests;
pub mod verification;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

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
    pub reason: String,
    pub message: String,
}

impl Why {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
        }
    }
}

/// The reasons that another function acts on.
pub mod reason {
    /// The new limit was exceeded too, so the next raise is due.
    pub const KILLED_AGAIN: &str = "KilledAgain";
    /// A lowered limit was exceeded, so it is put back.
    pub const KILLED_AFTER_DECREASE: &str = "KilledAfterDecrease";
    /// A person closed the pull request unmerged.
    pub const REJECTED: &str = "Rejected";
    pub const ALREADY_IN_GIT: &str = "AlreadyInGit";
    pub const GIT_DIFFERS: &str = "GitDiffers";
    pub const WAITING_FOR_SLOT: &str = "WaitingForSlot";
    pub const TARGET_LOCKED: &str = "TargetLocked";
    pub const PAUSED: &str = "Paused";
    pub const FOREIGN_COMMITS: &str = "ForeignCommits";
}
