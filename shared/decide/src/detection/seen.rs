//! The few fields of Kubernetes objects that detection reads. Decoding skips all the others.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::Value;
use stanch_api::{Labels, ObjectRef};
use stanch_quantity::Bytes;

use crate::workload::{Exit, Kind, Workload, autoscaler::Scaling};

/// An object of any kind that detection knows. Each kind fills its own fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Seen {
    /// A list may leave these two out, so whoever reads one fills them in.
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
    /// Filled in by [`Seen::decode`] alone: the forwarder has no use for a template.
    #[serde(skip)]
    pub workload: Option<Box<Workload>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub labels: Labels,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Option<String>,
    pub controller: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub restart_policy: String,
    pub node_name: String,
    pub resources: Resources,
    pub replicas: Option<i32>,
    pub min_replicas: Option<u32>,
    pub max_replicas: Option<u32>,
    pub suspend: bool,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub resources: Resources,
    /// Where it is given, it overrides the pod's.
    pub restart_policy: String,
    pub liveness_probe: Option<IgnoredAny>,
    pub startup_probe: Option<IgnoredAny>,
    pub lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    limits: Limits,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Limits {
    memory: Option<String>,
}

impl Resources {
    pub fn memory_limit(&self) -> Option<Bytes> {
        self.limits.memory.as_ref()?.parse().ok()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub start_time: Option<Timestamp>,
    pub nominated_node_name: String,
    pub conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub current_replicas: u32,
    /// Argo CD's.
    pub health: Report,
    pub sync: Report,
    pub operation_state: Report,
    #[serde(deserialize_with = "if_a_list")]
    pub resources: Vec<DeliveredResource>,
}

/// A pod's status can have `resources` too, as a map.
fn if_a_list<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<DeliveredResource>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Field {
        List(Vec<DeliveredResource>),
        Other(IgnoredAny),
    }
    Ok(match Field::deserialize(field)? {
        Field::List(resources) => resources,
        Field::Other(_) => Vec::new(),
    })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    #[serde(alias = "phase")]
    pub status: String,
    pub message: String,
    #[serde(alias = "finishedAt")]
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeliveredResource {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub health: Option<Box<Report>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub started: Option<bool>,
    pub restart_count: u32,
    pub state: State,
    pub last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct State {
    pub waiting: Option<Box<Spell>>,
    pub running: Option<Box<Spell>>,
    pub terminated: Option<Box<Spell>>,
}

/// A container's time in one state.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spell {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Spell {
    pub fn exit(&self) -> Exit<'_> {
        Exit {
            reason: &self.reason,
            code: self.exit_code,
            message: &self.message,
            started: self.started_at,
            finished: self.finished_at,
        }
    }
}

impl ContainerStatus {
    /// The run that ended in this second, while the status still shows it.
    pub fn exit_at(&self, second: i64) -> Option<Exit<'_>> {
        let ends = self
            .state
            .terminated
            .iter()
            .chain(&self.last_state.terminated);
        ends.map(|end| end.exit())
            .find(|exit| exit.finished.is_some_and(|at| at.as_second() == second))
    }

    /// How many of its runs have ended.
    pub fn deaths(&self) -> u32 {
        let is_between_runs = self.state.terminated.is_some() || super::pod::is_backing_off(self);
        self.restart_count.saturating_add(is_between_runs.into())
    }
}

impl Seen {
    /// Decodes an object, with its view as a workload if it is one.
    pub fn decode(api_version: &str, kind: &str, object: &Value) -> serde_json::Result<Self> {
        let mut seen = Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            ..Self::deserialize(object)?
        };
        if Kind::of(api_version, kind).is_some() {
            seen.workload = Workload::of(seen.reference(), object).map(Box::new);
        }
        Ok(seen)
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
        }
    }

    /// Its controller, or else its first owner. The node that owns a static pod is not its workload.
    pub fn owner(&self) -> Option<ObjectRef> {
        let owners = &self.metadata.owner_references;
        let controller = owners.iter().find(|owner| owner.controller);
        let owner = controller
            .or(owners.first())
            .filter(|owner| owner.kind != "Node")?;
        Some(ObjectRef {
            api_version: owner.api_version.clone(),
            kind: owner.kind.clone(),
            namespace: self.metadata.namespace.clone(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        })
    }

    pub fn condition(&self, r#type: &str, status: &str) -> Option<&Condition> {
        let mut conditions = self.status.conditions.iter();
        conditions.find(|condition| condition.r#type == r#type && condition.status == status)
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        let status = &self.status;
        status
            .init_container_statuses
            .iter()
            .chain(&status.container_statuses)
    }

    pub fn container_status(&self, name: &str) -> Option<&ContainerStatus> {
        self.container_statuses().find(|status| status.name == name)
    }

    /// What an HPA's conditions say.
    pub fn scaling(&self) -> Scaling {
        Scaling::of(|r#type, status| Some(self.condition(r#type, status)?.reason.as_str()))
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        let spec = &self.spec;
        let mut containers = spec.containers.iter().chain(&spec.init_containers);
        containers.find(|container| container.name == name)
    }

    /// Whether it is being deleted, drained or preempted, so that its containers are meant to die.
    pub fn is_stopping(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
            || self.condition("DisruptionTarget", "True").is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it is a pod that should be ready and is not.
    pub fn is_unwell(&self) -> bool {
        let statuses = &self.status.container_statuses;
        let ready = !statuses.is_empty() && statuses.iter().all(|status| status.ready);
        self.kind == "Pod"
            && !(self.is_stopping() || self.is_finished())
            && !(ready || (statuses.is_empty() && self.condition("Ready", "True").is_some()))
    }
}

/// An Event of either API: core/v1 or events.k8s.io/v1.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeenEvent {
    pub metadata: Metadata,
    #[serde(alias = "regarding")]
    pub involved_object: Involved,
    pub r#type: String,
    pub reason: String,
    #[serde(alias = "note")]
    pub message: String,
    #[serde(alias = "deprecatedCount")]
    pub count: Option<i64>,
    pub series: Option<Series>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    pub first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    pub last_timestamp: Option<Timestamp>,
    pub event_time: Option<Timestamp>,
    #[serde(alias = "reportingController")]
    pub reporting_component: String,
    #[serde(alias = "deprecatedSource")]
    pub source: EventSource,
}

impl SeenEvent {
    /// Its first and its latest occurrence, in Unix seconds; 0 if it gives none.
    pub fn span(&self) -> (i64, i64) {
        let first = self.first_timestamp.or(self.event_time);
        let first = first.or(self.metadata.creation_timestamp);
        let in_series = self.series.as_ref().and_then(|s| s.last_observed_time);
        let last = first.max(self.last_timestamp).max(in_series);
        let second = |time: Option<Timestamp>| time.map_or(0, Timestamp::as_second);
        (second(first), second(last))
    }

    /// The container that it is about.
    pub fn container(&self) -> Option<&str> {
        self.involved_object.field_path.split(['{', '}']).nth(1)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Involved {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub field_path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Series {
    pub count: i64,
    pub last_observed_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EventSource {
    pub component: String,
}
