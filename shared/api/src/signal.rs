//! Symptoms, as the forwarder and `webhook` hand them to `detect`.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::{Redacted, SecretKind};

use crate::{ObjectRef, Severity};

/// The signals of one workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signals {
    /// The sender's guess at the workload, as namespace/name. It only groups messages.
    pub workload: String,
    /// Whether they may turn out to be a Critical fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    pub signals: Vec<Signal>,
}

/// One symptom, and everywhere that it was seen.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Signal {
    pub shape: Shape,
    /// One of its messages, as it was written.
    pub message: Redacted,
    /// The kinds of secret that were taken out of its messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretKind>,
    /// An alert's own severity.
    pub severity: Option<Severity>,
    /// When the sender first saw it. Age is judged from here, so a slow queue loses nothing.
    pub observed_at: Timestamp,
    pub sources: Vec<Source>,
}

/// What stays the same when a symptom repeats.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    pub origin: Origin,
    pub reason: Redacted,
    pub reporter: Redacted,
    pub container: Option<String>,
    /// How a container that was not OOM-killed ended.
    pub exit_code: Option<i32>,
    /// The message without its variable parts.
    pub symptom: Redacted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// An object's status, which only its controller writes.
    Status,
    /// A Warning Event, which anyone in the namespace can write.
    Event,
    Alert,
}

/// One Event, one kill, one spell of a condition or one firing of an alert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A hash of its UID, or of what else tells it from any other.
    pub id: u64,
    pub about: Arc<About>,
    /// How often it has occurred in all, never a difference: hearing it twice changes nothing.
    pub count: u32,
    /// Its first and latest occurrence, in Unix seconds by its reporter's clock; 0 if it gave none.
    pub first: i64,
    pub last: i64,
}

/// The object that showed a symptom.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct About {
    pub object: ObjectRef,
    /// Its controller, which still leads to the workload once the object is gone.
    pub owner: Option<Arc<ObjectRef>>,
}
