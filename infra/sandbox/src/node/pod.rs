//! The life of one pod: the order of its containers, its phase, conditions and Events.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container as Spec, Pod as Object};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::behaviour::{ANNOTATION, Behaviour, Rule};
use super::container::{Container, Notice, Restart, Role};
use super::references::{Need, User};
use crate::{sha256, stamp};

const LOOK_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(1);

pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub containers: Vec<Container>,
    /// The write that the API server has not taken yet. The pod stands still until it has.
    pub unwritten: Option<Report>,
    node: String,
    ip: String,
    since: Timestamp,
    annotation: Vec<Rule>,
    /// Emptied once all are met.
    needs: Vec<Need>,
    look_at: Timestamp,
    can_mount: bool,
    /// How many init containers and sidecars have let the next container start.
    initialised: usize,
    deleting: bool,
    eviction: Option<String>,
    changed: bool,
    notices: Vec<Notice>,
    /// Count and first time, by Event name.
    events: HashMap<String, (i64, Timestamp)>,
    /// Value and time of the last change, by type.
    conditions: HashMap<&'static str, (bool, Timestamp)>,
}

/// What to write after a step.
#[derive(Clone)]
pub struct Report {
    pub status: Option<Value>,
    pub events: Vec<Value>,
    pub delete: bool,
}

impl Pod {
    pub fn new(object: &Object, ip: String, now: Timestamp) -> Self {
        let spec = object.spec.clone().unwrap_or_default();
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let uid = object.uid().unwrap_or_default();
        let policy = match spec.restart_policy.as_deref() {
            Some("Never") => Restart::Never,
            Some("OnFailure") => Restart::OnFailure,
            _ => Restart::Always,
        };
        let inits = spec.init_containers.unwrap_or_default();
        let waiting = if inits.is_empty() {
            "ContainerCreating"
        } else {
            "PodInitializing"
        };
        let container = |spec: Spec, role, restart| {
            Container::new(
                spec,
                role,
                restart,
                format!("{name}_{namespace}({uid})"),
                ip.clone(),
                waiting,
            )
        };
        let inits = inits
            .into_iter()
            .map(|spec| match (spec.restart_policy.as_deref(), policy) {
                (Some("Always"), _) => container(spec, Role::Sidecar, Restart::Always),
                (_, Restart::Never) => container(spec, Role::Init, Restart::Never),
                _ => container(spec, Role::Init, Restart::OnFailure),
            });
        let mains = spec
            .containers
            .into_iter()
            .map(|spec| container(spec, Role::Main, policy));
        let containers: Vec<_> = inits.chain(mains).collect();
        let mut needs: Vec<_> = spec
            .volumes
            .iter()
            .flatten()
            .filter_map(Need::of_volume)
            .collect();
        needs.extend(
            containers
                .iter()
                .flat_map(|container| Need::of_container(&container.spec)),
        );
        let rules = object
            .annotations()
            .get(ANNOTATION)
            .map(|yaml| Rule::parse_all(yaml));
        let (annotation, eviction) = match rules.transpose() {
            Ok(rules) => (rules.unwrap_or_default(), None),
            // Running healthily instead would let a mistyped test pass.
            Err(error) => {
                let message = format!("The {ANNOTATION} annotation is invalid: {error:#}");
                eprintln!("sandbox: pod {namespace}/{name}: {message}");
                (Vec::new(), Some(message))
            }
        };
        Self {
            namespace,
            name,
            uid,
            containers,
            unwritten: None,
            node: spec.node_name.unwrap_or_default(),
            ip,
            since: now,
            annotation,
            can_mount: needs.is_empty(),
            needs,
            look_at: now,
            initialised: 0,
            deleting: false,
            eviction,
            changed: true,
            notices: Vec::new(),
            events: HashMap::new(),
            conditions: HashMap::new(),
        }
    }

    /// Whether it has this name, or was generated from it.
    pub fn belongs_to(&self, namespace: &str, name: &str) -> bool {
        let rest = self.name.strip_prefix(name);
        self.namespace == namespace
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }

    /// Takes its behaviour from its annotation and then from these rules.
    pub fn behave(&mut self, rules: &[Rule]) {
        let rules = [&self.annotation, rules].concat();
        for container in &mut self.containers {
            container.behaviour =
                Behaviour::of(&container.spec, container.role != Role::Main, &rules);
        }
    }

    pub fn delete(&mut self) {
        self.changed |= !self.deleting;
        self.deleting = true;
    }

    pub fn evict(&mut self, message: &str) {
        self.notices
            .push(Notice::warning("Evicted", message.into()));
        (self.eviction, self.changed) = (Some(message.into()), true);
    }

    /// The ConfigMaps and Secrets to look for now.
    pub fn needs_due(&mut self, now: Timestamp) -> Option<Vec<Need>> {
        (!self.needs.is_empty() && now >= self.look_at).then(|| {
            self.look_at = now + LOOK_AGAIN_AFTER;
            self.needs.clone()
        })
    }

    pub fn found(&mut self, faults: &[(User, String)]) {
        for container in &mut self.containers {
            let user = User::Container(container.spec.name.clone());
            container.config_fault = faults
                .iter()
                .find(|fault| fault.0 == user)
                .map(|fault| fault.1.clone());
        }
        self.can_mount = true;
        for (user, fault) in faults {
            if let User::Volume(volume) = user {
                self.can_mount = false;
                let message = format!("MountVolume.SetUp failed for volume {volume:?} : {fault}");
                self.notices.push(Notice::warning("FailedMount", message));
            }
        }
        if faults.is_empty() {
            self.needs.clear();
        }
    }

    fn with_role(&self, main: bool) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(move |container| (container.role == Role::Main) == main)
    }

    fn phase(&self) -> &'static str {
        let failed = |container: &Container| container.outcome().is_some_and(|code| code != 0);
        let init_failed = self
            .containers
            .iter()
            .any(|it| it.role == Role::Init && failed(it));
        let all_ended = self
            .with_role(true)
            .all(|container| container.outcome().is_some());
        if all_ended && self.eviction.is_none() && !self.with_role(true).any(failed) {
            "Succeeded"
        } else if all_ended || init_failed || self.deleting || self.eviction.is_some() {
            "Failed"
        } else if self.with_role(true).any(|container| container.runs == 0) {
            "Pending"
        } else {
            "Running"
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Moves on by one step, and leaves in `unwritten` whatever that changed.
    pub fn step(&mut self, now: Timestamp) {
        if !self.has_ended() && self.can_mount {
            for (index, container) in self.containers.iter_mut().enumerate() {
                container.step(now);
                if container.role != Role::Main && index == self.initialised {
                    let sidecar_started = container.role == Role::Sidecar && container.started;
                    if !sidecar_started && container.outcome() != Some(0) {
                        break;
                    }
                    self.initialised += 1;
                }
            }
        }
        if self.has_ended() {
            self.needs.clear();
            for container in &mut self.containers {
                let code = if self.eviction.is_some() {
                    137
                } else {
                    container.behaviour.exit_code_on_stop
                };
                container.stop(now, code);
            }
        }
        let mut changed = std::mem::take(&mut self.changed);
        let mut notices: Vec<_> = self
            .notices
            .drain(..)
            .map(|notice| (None, notice))
            .collect();
        for container in &mut self.containers {
            changed |= std::mem::take(&mut container.changed);
            let list = if container.role == Role::Main {
                "containers"
            } else {
                "initContainers"
            };
            let path = || Some(format!("spec.{list}{{{}}}", container.spec.name));
            notices.extend(container.notices.drain(..).map(|notice| (path(), notice)));
        }
        if changed || !notices.is_empty() {
            let events = notices
                .iter()
                .map(|(path, notice)| self.event(path.as_deref(), notice, now))
                .collect();
            let status = changed.then(|| self.status(now));
            self.unwritten = Some(Report {
                status,
                events,
                delete: self.deleting,
            });
        }
    }

    /// A repeat raises the count of the same Event, as with the kubelet's recorder.
    fn event(&mut self, field_path: Option<&str>, notice: &Notice, now: Timestamp) -> Value {
        let digest = sha256(&format!("{}{field_path:?}{}", self.uid, notice.message));
        let name = format!("{}.{}", self.name, &digest[..16]);
        let (count, first) = self.events.entry(name.clone()).or_insert((0, now));
        *count += notice.count;
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": self.namespace, "name": name},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": self.namespace,
                "name": self.name,
                "uid": self.uid,
                "fieldPath": field_path.unwrap_or_default(),
            },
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

    fn condition(
        &mut self,
        kind: &'static str,
        holds: bool,
        why_not: &(&str, String),
        now: Timestamp,
    ) -> Value {
        let entry = self.conditions.entry(kind).or_insert((holds, now));
        if entry.0 != holds {
            *entry = (holds, now);
        }
        let why_not = (!holds).then_some(why_not);
        json!({
            "type": kind,
            "status": if holds { "True" } else { "False" },
            "lastTransitionTime": stamp(entry.1),
            "reason": why_not.map(|why| why.0),
            "message": why_not.map(|why| &why.1),
        })
    }

    fn status(&mut self, now: Timestamp) -> Value {
        let names = |containers: &mut dyn Iterator<Item = &Container>| {
            containers
                .map(|container| container.spec.name.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let pending = names(&mut self.with_role(false).skip(self.initialised));
        let unready = names(
            &mut self
                .containers
                .iter()
                .filter(|it| it.role != Role::Init && !it.ready),
        );
        let uninitialised = (
            "ContainersNotInitialized",
            format!("containers with incomplete status: [{pending}]"),
        );
        let not_ready = match self.phase() {
            "Succeeded" => ("PodCompleted", String::new()),
            "Failed" => ("PodFailed", String::new()),
            _ => (
                "ContainersNotReady",
                format!("containers with unready status: [{unready}]"),
            ),
        };
        let no_reason = ("", String::new());
        let conditions = [
            self.condition(
                "PodReadyToStartContainers",
                self.can_mount && !self.has_ended(),
                &no_reason,
                now,
            ),
            self.condition("Initialized", pending.is_empty(), &uninitialised, now),
            self.condition("Ready", unready.is_empty(), &not_ready, now),
            self.condition("ContainersReady", unready.is_empty(), &not_ready, now),
            self.condition("PodScheduled", true, &no_reason, now),
        ];
        let statuses = |main| {
            self.with_role(main)
                .map(Container::status)
                .collect::<Vec<_>>()
        };
        json!({
            "phase": self.phase(),
            "reason": self.eviction.as_ref().map(|_| "Evicted"),
            "message": self.eviction,
            "startTime": stamp(self.since),
            "hostIP": "127.0.0.1",
            "podIP": self.ip,
            "conditions": conditions,
            "initContainerStatuses": statuses(false),
            "containerStatuses": statuses(true),
        })
    }
}
