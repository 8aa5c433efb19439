//! What an investigation knows: the live facts that rules reason over, and their bounded, redacted
//! text for people and models.

mod change;
pub(crate) mod describe;
mod log;
pub mod pod;
mod text;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{
        self as core, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec, ResourceQuota,
    },
    storage::v1::StorageClass,
};
use serde_json::Value;
use stanch_api::{IncidentSpec, SignalClass};
use stanch_redact::Redacted;

use crate::workload::Workload;

pub use change::Change;
pub use describe::{describe_container, describe_pod};
pub use log::{Log, redact_messages};
pub use text::{Evidence, Section};

/// A snapshot of the subject and what surrounds it. What could not be read is named in `unread` and
/// is otherwise left out, so an entry that says "does not exist" can be trusted.
#[derive(Clone, Debug)]
pub struct Facts {
    pub incident: IncidentSpec,
    pub first_seen: Option<Timestamp>,
    /// The newest symptom, with the particulars that the spec's leaves out.
    pub latest_message: Option<Redacted>,
    pub subject: Option<Value>,
    /// The subject, or what it scales, with its revisions and one ready pod of each.
    pub workload: Option<Workload>,
    /// A few of the subject's pods, those that show the fault first.
    pub pods: Vec<Pod>,
    pub pod_count: usize,
    pub ready_count: usize,
    /// The newest ReplicaSets or Jobs between the subject and its pods, newest first.
    pub controllers: Vec<Value>,
    /// Newest first.
    pub events: Vec<Event>,
    pub logs: Vec<Log>,
    pub change: Option<Change>,
    /// The first pod's node or, for a scheduling fault, every node.
    pub nodes: Vec<Node>,
    /// By name; `None` does not exist.
    pub claims: BTreeMap<String, Option<PersistentVolumeClaim>>,
    pub volumes: Vec<PersistentVolume>,
    pub storage_classes: Option<Vec<StorageClass>>,
    /// The keys of each ConfigMap that the pod refers to; `None` does not exist.
    pub config_maps: BTreeMap<String, Option<Vec<String>>>,
    pub quotas: Vec<ResourceQuota>,
    pub autoscaler: Option<HorizontalPodAutoscaler>,
    /// What a Flux object fetches from.
    pub source: Option<Value>,
    pub unread: Vec<String>,
}

impl Facts {
    pub fn new(incident: IncidentSpec) -> Self {
        Self {
            incident,
            first_seen: None,
            latest_message: None,
            subject: None,
            workload: None,
            pods: Vec::new(),
            pod_count: 0,
            ready_count: 0,
            controllers: Vec::new(),
            events: Vec::new(),
            logs: Vec::new(),
            change: None,
            nodes: Vec::new(),
            claims: BTreeMap::new(),
            volumes: Vec::new(),
            storage_classes: None,
            config_maps: BTreeMap::new(),
            quotas: Vec::new(),
            autoscaler: None,
            source: None,
            unread: Vec::new(),
        }
    }

    pub fn class(&self) -> SignalClass {
        self.incident.signal_class.unwrap_or(SignalClass::Other)
    }

    /// The pod that shows the fault best.
    pub fn pod(&self) -> Option<&Pod> {
        self.pods.first()
    }

    /// That pod's spec or, where there is no pod, the template.
    pub fn spec(&self) -> Option<&PodSpec> {
        let of_pod = self.pod().and_then(|pod| pod.spec.as_ref());
        of_pod.or_else(|| self.workload.as_ref()?.spec())
    }

    /// The container that has the fault: the incident's, else the worst off in the first pod.
    pub fn container_name(&self) -> Option<&str> {
        let named = self.incident.container.as_deref();
        named.or_else(|| pod::most_troubled(self.pod()?))
    }

    pub fn container(&self) -> Option<&core::Container> {
        crate::workload::container(self.spec(), self.container_name()?)
    }

    pub fn container_status(&self) -> Option<&core::ContainerStatus> {
        crate::workload::status_of(self.pod()?, self.container_name()?)
    }

    /// The node that the subject is, or that the first pod is on.
    pub fn node(&self) -> Option<&Node> {
        let name = match self.incident.subject.kind.as_str() {
            "Node" => &self.incident.subject.name,
            _ => self.spec()?.node_name.as_ref()?,
        };
        let is_it = |node: &&Node| node.metadata.name.as_ref() == Some(name);
        self.nodes.iter().find(is_it)
    }

    pub fn symptom(&self) -> &str {
        let message = self
            .latest_message
            .as_ref()
            .or(self.incident.symptom.as_ref());
        message.map_or("", Redacted::as_str)
    }
}

/// A Kubernetes Event, whichever of its two recorders wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub kind: String,
    pub name: String,
    pub container: Option<String>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i32,
    pub last_seen: Timestamp,
}

impl From<core::Event> for Event {
    fn from(event: core::Event) -> Self {
        let series = event.series.unwrap_or_default();
        let times = [
            series.last_observed_time.map(|time| time.0),
            event.last_timestamp.map(|time| time.0),
            event.event_time.map(|time| time.0),
            event.metadata.creation_timestamp.map(|time| time.0),
        ];
        let about = event.involved_object;
        let container = about.field_path.as_deref().and_then(|path| {
            let (_, name) = path.strip_suffix('}')?.split_once('{')?;
            Some(name.to_owned())
        });
        let message = Redacted::new(event.message.unwrap_or_default());
        let message = message.trim_start_matches("(combined from similar events): ");
        Self {
            kind: about.kind.unwrap_or_default(),
            name: about.name.unwrap_or_default(),
            container,
            warning: event.type_.as_deref() == Some("Warning"),
            reason: event.reason.unwrap_or_default(),
            message: message.trim().to_owned(),
            count: series.count.or(event.count).unwrap_or(1),
            last_seen: times.into_iter().flatten().next().unwrap_or_default(),
        }
    }
}

/// The elements of a JSON array; none, if it is not one.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A JSON string; empty, if it is not one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn conditions(object: &Value) -> &[Value] {
    items(&object["status"]["conditions"])
}
