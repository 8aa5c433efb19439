//! What travels on the queues.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{Kind, Managed, Signals, names};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    Look(Look),
    Signals(Signals),
}

impl Message {
    /// The FIFO group: messages of one group are never handled at the same time.
    pub fn group(&self) -> String {
        match self {
            Self::Look(look) => look.uid.clone(),
            // SQS allows a group 128 characters, which a namespace and a name can exceed.
            Self::Signals(signals) => names::sha256_hex(signals.workload.as_bytes()),
        }
    }

    /// Whether it takes its function's urgent queue. The two queues run side by side, so that nothing
    /// in the ordinary one holds it up, and a group may have a message under way in each.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Look(look) => look.urgent,
            Self::Signals(signals) => signals.urgent,
        }
    }

    /// What the message is about, for logs.
    pub fn subject(&self) -> String {
        match self {
            Self::Look(Look {
                kind,
                namespace: Some(namespace),
                name,
                ..
            }) => format!("{kind} {namespace}/{name}"),
            Self::Look(Look { kind, name, .. }) => format!("{kind} {name}"),
            Self::Signals(signals) => format!("signals of {}", signals.workload),
        }
    }
}

/// "Look at this object". It carries only hints, so a duplicate or a late copy is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Look {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent: bool,
    /// For an SREWatch, how many of its incidents the forwarder knows to be open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_incidents: Option<u64>,
}

impl Look {
    pub fn new(kind: Kind, namespace: Option<String>, name: String, uid: String) -> Self {
        Self {
            kind,
            namespace,
            name,
            uid,
            urgent: false,
            open_incidents: None,
        }
    }

    pub fn at<K: Managed>(object: &K) -> Self {
        let uid = object.uid().unwrap_or_default();
        Self::new(K::KIND, object.namespace(), object.name_any(), uid)
    }
}
