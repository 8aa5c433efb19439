//! The Events that a kubelet records.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{sha256, stamp, text};

/// An Event to record, `count` more times.
pub struct Notice {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
    pub count: i64,
}

impl Notice {
    pub fn warning(reason: &'static str, message: String) -> Self {
        Self {
            warning: true,
            reason,
            message,
            count: 1,
        }
    }

    pub fn normal(reason: &'static str, message: String) -> Self {
        Self {
            warning: false,
            ..Self::warning(reason, message)
        }
    }
}

/// Makes the Events about one object.
pub struct Recorder {
    node: String,
    subject: Value,
    /// Count and first time, by Event name.
    seen: HashMap<String, (i64, Timestamp)>,
}

impl Recorder {
    pub fn new(node: &str, subject: Value) -> Self {
        Self {
            node: node.into(),
            subject,
            seen: HashMap::new(),
        }
    }

    /// A repeat raises the count of the same Event, as with the kubelet's recorder.
    pub fn event(&mut self, field_path: Option<&str>, notice: &Notice, now: Timestamp) -> Value {
        let mut subject = self.subject.clone();
        subject["fieldPath"] = field_path.unwrap_or_default().into();
        let digest = sha256(&format!("{subject}{}", notice.message));
        let name = format!("{}.{}", text(&subject, "/name"), &digest[..16]);
        let (count, first) = self.seen.entry(name.clone()).or_insert((0, now));
        *count += notice.count;
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": subject["namespace"].as_str().unwrap_or("default"), "name": name},
            "involvedObject": subject,
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": notice.message,
            "count": count,
            "firstTimestamp": stamp(*first),
            "lastTimestamp": stamp(now),
            "source": {"component": "kubelet", "host": self.node},
            "reportingComponent": "kubelet",
            "reportingInstance": self.node,
        })
    }
}

/// Seconds as the kubelet's messages spell them.
pub fn go_duration(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        _ => format!("{}m{}s", seconds / 60, seconds % 60),
    }
}
