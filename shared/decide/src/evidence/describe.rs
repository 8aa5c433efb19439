//! Facts as lines of text. Rules quote these same lines.

use std::{collections::BTreeMap, fmt::Write};

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStatus, Node, PersistentVolumeClaim, Pod, Probe,
        ResourceQuota, Taint,
    },
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Event, Evidence, Facts, Section, conditions, items, text};
use crate::workload::{container_statuses, pod_phase};

const MAX_NODES: usize = 10;

impl Facts {
    pub fn evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        let mut add = |title: &str, lines: Vec<String>| evidence.add(Section::new(title, lines));
        let subject = &self.incident.subject;
        add("Incident", vec![self.describe_incident()]);
        let owners = self.subject.iter().chain(&self.controllers);
        let objects = owners.chain(&self.source).flat_map(describe_object);
        add("Status", objects.collect());
        let pods = self.pods.iter().take(3).flat_map(describe_pod);
        let (ready, all) = (self.ready_count, self.pod_count);
        add(&format!("Pods ({ready} of {all} ready)"), pods.collect());
        let container = self.container().map(describe_container);
        add("Container", container.unwrap_or_default());
        let events = self.events.iter().map(Event::describe);
        add("Events, newest first", events.collect());
        if let Some(change) = &self.change {
            let title = format!("Changes since revision {}", change.since_revision);
            add(&title, change.differences.clone());
        }
        let nodes = self.nodes.iter().take(MAX_NODES).flat_map(describe_node);
        add(&format!("Nodes ({})", self.nodes.len()), nodes.collect());
        add("Storage", self.describe_storage());
        let config_maps = self.config_maps.iter().map(|(name, keys)| match keys {
            Some(keys) => format!("ConfigMap {name} has the keys: {}", keys.join(", ")),
            None => format!("ConfigMap {name} does not exist"),
        });
        add("ConfigMaps", config_maps.collect());
        let quotas = self.quotas.iter().map(describe_quota);
        add("Quotas", quotas.collect());
        if subject.kind != "HorizontalPodAutoscaler" {
            let autoscaler = self.autoscaler.iter().map(|hpa| json!(hpa));
            let lines = autoscaler.flat_map(|hpa| describe_object(&hpa));
            add("Autoscaler", lines.collect());
        }
        add("Could not be read", self.unread.clone());
        for log in &self.logs {
            evidence.add(Section::new(&log.title(), &log.lines).keeping_the_end());
        }
        evidence
    }

    pub fn describe_incident(&self) -> String {
        let (subject, reason) = (&self.incident.subject, &self.incident.reason);
        let line = format!("{subject}: {reason}: {}", self.symptom());
        line.trim_end_matches([':', ' ']).to_owned()
    }

    pub fn describe_storage(&self) -> Vec<String> {
        let claims = self.claims.iter().map(|(name, claim)| match claim {
            Some(claim) => describe_claim(claim),
            None => format!("PersistentVolumeClaim {name} does not exist"),
        });
        let classes = self.storage_classes.iter().flatten().map(|class| {
            let (name, provisioner) = (class.name_any(), &class.provisioner);
            format!("StorageClass {name}: provisioner {provisioner}")
        });
        claims.chain(classes).collect()
    }
}

impl Event {
    pub fn describe(&self) -> String {
        let Self {
            kind,
            name,
            reason,
            count,
            message,
            ..
        } = self;
        format!("Event on {kind} {name}: {reason} (x{count}): {message}")
    }
}

pub(crate) fn describe_condition(object: &Value, condition: &Value) -> String {
    let line = format!(
        "{} {}: {}={} {}: {}",
        text(&object["kind"]),
        text(&object["metadata"]["name"]),
        text(&condition["type"]),
        text(&condition["status"]),
        text(&condition["reason"]),
        text(&condition["message"]),
    );
    line.trim_end_matches([':', ' ']).to_owned()
}

/// Numbers and conditions only: any other field of an unknown kind could hold anything.
fn describe_object(object: &Value) -> Vec<String> {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    if matches!(kind, "Pod" | "Node") {
        return Vec::new();
    }
    let numbers = ["spec", "status"].into_iter().flat_map(|part| {
        let members = object[part].as_object().into_iter().flatten();
        members
            .filter(|(_, value)| value.is_number() || value.is_boolean())
            .map(move |(key, value)| format!(" {part}.{key}={value}"))
    });
    let mut lines = vec![format!("{kind} {name}:{}", numbers.collect::<String>())];
    let conditions = conditions(object).iter();
    lines.extend(conditions.map(|condition| describe_condition(object, condition)));
    let metrics = items(&object["status"]["currentMetrics"]).iter();
    lines.extend(metrics.map(|metric| format!("{kind} {name}: current metric {metric}")));
    lines
}

pub fn describe_pod(pod: &Pod) -> Vec<String> {
    let mut lines = vec![describe_phase(pod)];
    let conditions = pod
        .status
        .iter()
        .flat_map(|s| s.conditions.iter().flatten());
    lines.extend(conditions.filter_map(|condition| {
        let (name, message) = (pod.name_any(), condition.message.as_ref()?);
        let (what, status) = (&condition.type_, &condition.status);
        (!what.contains("Ready")).then(|| format!("Pod {name}: {what}={status}: {message}"))
    }));
    lines.extend(container_statuses(pod).map(|status| describe_status(pod, status)));
    lines
}

pub(crate) fn describe_phase(pod: &Pod) -> String {
    let mut line = format!("Pod {} is {}", pod.name_any(), pod_phase(pod));
    if let Some(node) = pod.spec.as_ref().and_then(|s| s.node_name.as_ref()) {
        let _ = write!(line, " on node {node}");
    }
    if pod.metadata.deletion_timestamp.is_some() {
        line.push_str(", and is being deleted");
    }
    let status = pod.status.iter();
    for part in status.flat_map(|s| [&s.reason, &s.message]).flatten() {
        let _ = write!(line, ": {}", part.trim());
    }
    line
}

pub(crate) fn describe_status(pod: &Pod, status: &ContainerStatus) -> String {
    let ready = if status.ready { "ready" } else { "not ready" };
    let mut line = format!(
        "Container {} in pod {}: {ready}, {} restarts",
        status.name,
        pod.name_any(),
        status.restart_count
    );
    for (when, state) in [("now", &status.state), ("before", &status.last_state)] {
        if let Some(state) = state.as_ref().and_then(describe_state) {
            let _ = write!(line, "; {when} {state}");
        }
    }
    line
}

fn describe_state(state: &ContainerState) -> Option<String> {
    let (what, reason, message) = match (&state.waiting, &state.terminated, &state.running) {
        (Some(waiting), ..) => ("waiting".to_owned(), &waiting.reason, &waiting.message),
        (_, Some(exit), _) => (
            format!("ended with exit code {}", exit.exit_code),
            &exit.reason,
            &exit.message,
        ),
        (.., running) => return running.as_ref().map(|_| "running".to_owned()),
    };
    let parts = [reason, message].into_iter().flatten();
    Some(parts.fold(what, |line, part| format!("{line}: {}", part.trim())))
}

/// The container's settings. Variables appear by name only.
pub fn describe_container(container: &Container) -> Vec<String> {
    let resources = container.resources.clone().unwrap_or_default();
    let command = container.command.iter().chain(&container.args).flatten();
    let ports = container.ports.iter().flatten();
    let variables = container.env.iter().flatten();
    let mounts = container.volume_mounts.iter().flatten();
    let probes = [
        ("startup probe", &container.startup_probe),
        ("liveness probe", &container.liveness_probe),
        ("readiness probe", &container.readiness_probe),
    ];
    let settings = [
        ("image", container.image.clone().unwrap_or_default()),
        ("command", joined(command, " ")),
        ("requests", describe_amounts(resources.requests.as_ref())),
        ("limits", describe_amounts(resources.limits.as_ref())),
        ("ports", joined(ports.map(|p| p.container_port), ", ")),
        ("variables", joined(variables.map(|v| &v.name), ", ")),
        ("mounts", joined(mounts.map(|m| &m.mount_path), ", ")),
    ];
    let probes = probes.map(|(kind, p)| (kind, p.as_ref().map(describe_probe).unwrap_or_default()));
    let settings = settings.into_iter().chain(probes);
    settings
        .filter(|(_, value)| !value.is_empty())
        .map(|(what, value)| format!("Container {} has {what} {value}", container.name))
        .collect()
}

fn describe_probe(probe: &Probe) -> String {
    let action = match (&probe.http_get, &probe.tcp_socket, &probe.grpc, &probe.exec) {
        (Some(http), ..) => {
            let path = http.path.as_deref().unwrap_or("/");
            format!("GET {path} on port {}", port_text(&http.port))
        }
        (_, Some(tcp), ..) => format!("TCP on port {}", port_text(&tcp.port)),
        (_, _, Some(grpc), _) => format!("gRPC on port {}", grpc.port),
        (.., exec) => joined(exec.iter().flat_map(|e| e.command.iter().flatten()), " "),
    };
    format!(
        "{action}, initialDelaySeconds {}, periodSeconds {}, timeoutSeconds {}, failureThreshold {}",
        probe.initial_delay_seconds.unwrap_or(0),
        probe.period_seconds.unwrap_or(10),
        probe.timeout_seconds.unwrap_or(1),
        probe.failure_threshold.unwrap_or(3),
    )
}

pub(crate) fn port_text(port: &IntOrString) -> String {
    match port {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name.clone(),
    }
}

pub(crate) fn joined(parts: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    let parts: Vec<_> = parts.into_iter().map(|part| part.to_string()).collect();
    parts.join(between)
}

fn describe_amounts(amounts: Option<&BTreeMap<String, Quantity>>) -> String {
    let amounts = amounts.into_iter().flatten();
    joined(amounts.map(|(name, q)| format!("{name}={}", q.0)), ", ")
}

pub(crate) fn describe_taint(taint: &Taint) -> String {
    match taint.value.as_deref() {
        None | Some("") => format!("{}:{}", taint.key, taint.effect),
        Some(value) => format!("{}={value}:{}", taint.key, taint.effect),
    }
}

pub(crate) fn describe_node(node: &Node) -> Vec<String> {
    let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
    let allocatable = describe_amounts(status.and_then(|s| s.allocatable.as_ref()));
    let mut line = format!("Node {}: allocatable {allocatable}", node.name_any());
    for taint in spec.iter().flat_map(|s| s.taints.iter().flatten()) {
        let _ = write!(line, "; taint {}", describe_taint(taint));
    }
    if let Some(architecture) = node.labels().get("kubernetes.io/arch") {
        let _ = write!(line, "; {architecture}");
    }
    let object = json!({ "kind": "Node", "metadata": { "name": node.name_any() } });
    let conditions = status.iter().flat_map(|s| s.conditions.iter().flatten());
    let bad = conditions.filter(|c| (c.type_ == "Ready") != (c.status == "True"));
    let bad = bad.map(|condition| describe_condition(&object, &json!(condition)));
    [line].into_iter().chain(bad).collect()
}

fn describe_claim(claim: &PersistentVolumeClaim) -> String {
    let spec = claim.spec.clone().unwrap_or_default();
    let phase = claim.status.as_ref().and_then(|s| s.phase.as_deref());
    format!(
        "PersistentVolumeClaim {} is {}: storageClassName {}, {}, {}",
        claim.name_any(),
        phase.unwrap_or("Pending"),
        spec.storage_class_name.as_deref().unwrap_or("not set"),
        describe_amounts(spec.resources.unwrap_or_default().requests.as_ref()),
        spec.access_modes.unwrap_or_default().join(" "),
    )
}

pub(crate) fn describe_quota(quota: &ResourceQuota) -> String {
    let status = quota.status.clone().unwrap_or_default();
    format!(
        "ResourceQuota {}: used {}; hard {}",
        quota.name_any(),
        describe_amounts(status.used.as_ref()),
        describe_amounts(status.hard.as_ref())
    )
}
