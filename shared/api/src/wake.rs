//! The functions, and the timers by which each is told to look at an object again.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::schema::literal_schema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Function {
    Detect,
    Triage,
    Investigate,
    Policy,
    PullRequest,
    Verify,
    Notify,
    Config,
    Webhook,
}

impl Function {
    /// The functions that read a queue: all but `webhook`.
    pub const CONSUMERS: [Self; 8] = [
        Self::Detect,
        Self::Triage,
        Self::Investigate,
        Self::Policy,
        Self::PullRequest,
        Self::Verify,
        Self::Notify,
        Self::Config,
    ];

    /// The functions between a fault and its page. Each has a second queue, for urgent messages.
    pub const WITH_URGENT_QUEUE: [Self; 4] =
        [Self::Detect, Self::Triage, Self::Investigate, Self::Notify];

    pub fn has_urgent_queue(self) -> bool {
        Self::WITH_URGENT_QUEUE.contains(&self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Detect => "detect",
            Self::Triage => "triage",
            Self::Investigate => "investigate",
            Self::Policy => "policy",
            Self::PullRequest => "pull-request",
            Self::Verify => "verify",
            Self::Notify => "notify",
            Self::Config => "config",
            Self::Webhook => "webhook",
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// When each function must next look at an object. An empty map means that the object is finished.
///
/// Times keep their fraction of a second, so that setting an entry again is always a visible change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WakeAt(pub BTreeMap<Function, Timestamp>);

literal_schema!(WakeAt, {
    "type": "object",
    "maxProperties": 16,
    "additionalProperties": { "type": "string", "format": "date-time" }
});

impl WakeAt {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, function: Function) -> Option<Timestamp> {
        self.0.get(&function).copied()
    }

    pub fn set(&mut self, function: Function, at: Timestamp) {
        self.0.insert(function, at);
    }

    pub fn clear(&mut self, function: Function) {
        self.0.remove(&function);
    }
}
