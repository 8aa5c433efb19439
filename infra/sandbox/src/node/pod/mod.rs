//! The life of one pod: the order of its containers, its phase, conditions and Events.

mod sandbox;
mod status;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container as Spec, Pod as Object};
use kube::ResourceExt;
use serde_json::{Value, json};

use self::sandbox::{Sandbox, failed_mount};
use super::Shutdown;
use super::behaviour::{ANNOTATION, Behaviour, Rule};
use super::container::{Container, PodInfo, Restart, Role};
use super::events::{Notice, Recorder};
use super::references::{Need, User};

const LOOK_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(1);

pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub containers: Vec<Container>,
    /// The write that the API server has not taken yet. The pod stands still until it has.
    pub unwritten: Option<Report>,
    pub node: String,
    sandbox: Sandbox,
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
    recorder: Recorder,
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
        let (node, sandbox) = (
            spec.node_name.clone().unwrap_or_default(),
            Sandbox::new(&spec),
        );
        let subject = json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid});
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
        let info = PodInfo {
            name: format!("{name}_{namespace}({uid})"),
            ip: ip.clone(),
            grace: SignedDuration::from_secs(spec.termination_grace_period_seconds.unwrap_or(30)),
            waiting,
        };
        let container =
            |spec: Spec, role, restart| Container::new(spec, role, restart, info.clone());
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
            recorder: Recorder::new(&node, subject),
            node,
            sandbox,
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
        // The kubelet ends each sentence of this message with a space.
        let message = format!("{} ", message.trim_end());
        self.notices
            .push(Notice::warning("Evicted", message.clone()));
        (self.eviction, self.changed) = (Some(message), true);
    }

    pub fn reboot(&mut self, shutdown: Shutdown, now: Timestamp) {
        if self.has_ended() || !self.has_sandbox() {
            return;
        }
        self.notices
            .extend(self.sandbox.after_boot(&self.namespace));
        self.initialised = 0;
        for container in &mut self.containers {
            container.reboot(shutdown, now);
        }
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
                self.notices.push(failed_mount(volume, fault));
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

    /// Init containers that run again after a reboot do not undo this.
    fn is_initialised(&self) -> bool {
        self.initialised == self.with_role(false).count()
            || self.with_role(true).any(|container| container.runs > 0)
    }

    fn has_sandbox(&self) -> bool {
        self.can_mount && self.sandbox.fits()
    }

    /// Whether this container takes the pod over its limit, and is the largest in it.
    fn is_overfilled_by(&self, index: usize) -> bool {
        let need = self.containers[index].behaviour.memory();
        let others = (self.containers.iter().enumerate())
            .filter(|(other, container)| *other != index && container.is_running())
            .map(|(_, container)| container.behaviour.memory());
        let total = need + others.clone().sum::<f64>();
        self.sandbox.memory_limit.is_some_and(|limit| total > limit)
            && others.fold(0.0, f64::max) <= need
    }

    /// Moves on by one step, and leaves in `unwritten` whatever that changed.
    pub fn step(&mut self, now: Timestamp) {
        if !self.has_ended() {
            self.notices.extend(self.sandbox.failure(&self.uid, now));
            if self.has_sandbox() {
                self.step_containers(now);
            }
        }
        if self.has_ended() {
            self.needs.clear();
            let is_initialised = self.is_initialised();
            for container in &mut self.containers {
                if self.eviction.is_some() && container.is_running() {
                    container.remove(now);
                } else {
                    container.stop(now, is_initialised);
                }
            }
        }
        self.report(now);
    }

    fn step_containers(&mut self, now: Timestamp) {
        for index in 0..self.containers.len() {
            let overfills_pod = self.is_overfilled_by(index);
            let container = &mut self.containers[index];
            container.step(now, overfills_pod);
            if container.role != Role::Main && index == self.initialised {
                let sidecar_started = container.role == Role::Sidecar && container.started;
                if !sidecar_started && container.outcome() != Some(0) {
                    break;
                }
                self.initialised += 1;
            }
        }
    }

    fn report(&mut self, now: Timestamp) {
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
                .map(|(path, notice)| self.recorder.event(path.as_deref(), notice, now))
                .collect();
            let status = changed.then(|| self.status(now));
            self.unwritten = Some(Report {
                status,
                events,
                delete: self.deleting,
            });
        }
    }
}
