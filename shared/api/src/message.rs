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

/// "Look at this object". It carries no state, so a duplicate or a late copy is harmless.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Look {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

impl Look {
    pub fn at<K: Managed>(object: &K) -> Self {
        Self {
            kind: K::KIND,
            namespace: object.namespace(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
        }
    }
}
