//! The rule for a container that runs out of memory.

mod kills;
mod raise;

use kube::ResourceExt;
use serde_json::Value;
use stanch_api::PolicyAction;

use self::{kills::Kill, raise::raise};
use super::{Capacity, Diagnosis, Escalation, Situation};
use crate::{
    detection::LIMIT_TOO_LOW,
    evidence::Event,
    rules::cause_of_kill,
    workload::{self, Limit, Memory, Workload, memory_limit},
};

const KILLS_SHOWN: usize = 5;

/// What the memory rule needs besides the workload.
#[derive(Clone, Debug, Default)]
pub struct MemoryFacts {
    pub capacity: Capacity,
    pub vertical_autoscalers: Vec<Value>,
    /// The kubelets' SystemOOM Events and, if there are any, their Starting Events.
    pub node_events: Vec<Event>,
}

pub(super) fn diagnose(situation: &Situation, allowed: Option<&PolicyAction>) -> Option<Diagnosis> {
    let target = situation.target;
    let workload = target
        .workload
        .as_ref()
        .filter(|_| target.autoscaler.is_none())?;
    match &situation.incident.spec.container {
        Some(name) => killed(situation, allowed, workload, name),
        None if situation.incident.spec.reason == LIMIT_TOO_LOW => {
            // Once the limit is enough for a sandbox, the incident takes in the program's own kills.
            too_low_to_start(situation, allowed, workload).or_else(|| {
                let mut all = workload::containers(workload.spec());
                all.find_map(|container| killed(situation, allowed, workload, &container.name))
            })
        }
        None => None,
    }
}

fn killed(
    situation: &Situation,
    allowed: Option<&PolicyAction>,
    workload: &Workload,
    name: &str,
) -> Option<Diagnosis> {
    let (kills, spec) = (kills::kills(workload, name), workload.spec()?);
    let latest = kills.first()?;
    let limit = Limit::of(spec, name);
    let at_limit: Vec<_> = kills
        .iter()
        .filter(|kill| limit.is_some() && kill.limit == limit)
        .collect();
    let killed = format!("The container {name} was OOM-killed");
    let escalate =
        |cause: String, next_step: &str| (cause, Err(Escalation::Other(next_step.to_owned())));
    let is_the_nodes = kills::are_the_nodes(&kills, &situation.memory.node_events);

    let (cause, fix) = match (workload.container(name), limit) {
        (None, _) => escalate(
            format!("{killed}. It is injected into the pod, and is not in the pod template."),
            "Raise its limit where the injector is configured.",
        ),
        _ if is_the_nodes => escalate(
            format!(
                "{killed} because the node {} ran out of memory, not at its own limit.",
                latest.node().unwrap_or_default()
            ),
            "A higher limit would not help. Raise the memory requests of the pods on that node, or add capacity.",
        ),
        _ if is_managed_by_vpa(workload, name, &situation.memory.vertical_autoscalers) => escalate(
            format!("{killed}, and a VerticalPodAutoscaler sets its memory."),
            "It would override a change in Git. Raise its minAllowed or maxAllowed instead.",
        ),
        (_, None) => escalate(
            match latest.limit.map(Limit::bytes) {
                Some(default) => format!(
                    "{killed} at {default}, the namespace's default: the pod template sets no memory limit."
                ),
                None => {
                    format!("{killed} with no memory limit set, so the node ran out of memory.")
                }
            },
            "Set a memory request and limit that fit what it needs.",
        ),
        (Some(container), Some(limit)) if let Some(kill) = at_limit.first() => {
            let who = format!("The container {name}");
            let why = format!(
                "The container was killed at {}. A kill hides how much more it needs.",
                limit.bytes()
            );
            (
                cause_of_kill(&who, kill.what, Some(limit), spec, container),
                raise(situation, allowed, (workload, spec, container), limit, why),
            )
        }
        (_, Some(limit)) => {
            let (cause, next_step) = at_another_limit(workload, latest, limit);
            escalate(format!("{killed} {cause}"), &next_step)
        }
    };
    let awaits_evidence = is_the_nodes || (limit.is_some() && at_limit.is_empty());
    let mut shown = if at_limit.is_empty() {
        kills.iter().collect()
    } else {
        at_limit
    };
    let mut pods = std::collections::BTreeSet::new();
    shown.retain(|kill| pods.insert(kill.pod.name_any()));
    let mut evidence: Vec<_> = shown
        .iter()
        .take(KILLS_SHOWN)
        .map(|kill| kill.describe())
        .collect();
    evidence.push(format!(
        "{} of {} pods show an OOM kill of {name}",
        shown.len(),
        workload.pods.len()
    ));
    Some(Diagnosis {
        cause,
        evidence,
        fix,
        awaits_evidence,
    })
}

/// The rest of the cause, and the next step, for a kill at another limit than the template's.
fn at_another_limit(workload: &Workload, kill: &Kill, template: Limit) -> (String, String) {
    let (template, pod) = (template.bytes(), kill.pod.name_any());
    let own = kill.limit.map(Limit::bytes);
    let Some(own) = own.filter(|_| workload.kind.rolls_out() && workload.replicas.are_updated())
    else {
        return (
            format!("only in pods that do not have the template's present limit of {template}."),
            "Let the rollout finish: no pod has been killed at the present limit.".to_owned(),
        );
    };
    // A pod's generation counts the changes to its spec, from Kubernetes 1.33 on.
    let how = match kill.pod.metadata.generation {
        Some(2..) => "was resized in place",
        Some(_) => "was given another limit at admission",
        None => "was resized in place, or given another limit at admission",
    };
    let next_step = if own < template {
        format!(
            "Undo that change, and stop whatever made it: no pod has been killed at {template}."
        )
    } else {
        format!(
            "Even {own} is too little: set the limit in Git above that, and stop whatever changed the pod."
        )
    };
    (
        format!("at {own}, not at the template's limit of {template}: the pod {pod} {how}."),
        next_step,
    )
}

/// Only an Event says why a sandbox failed, so a pod of the present template must be waiting for one.
fn too_low_to_start(
    situation: &Situation,
    allowed: Option<&PolicyAction>,
    workload: &Workload,
) -> Option<Diagnosis> {
    let spec = workload.spec()?;
    let whole = |spec: &k8s_openapi::api::core::v1::PodSpec| {
        workload::scant_pod_limit(
            Memory::of_pod(spec).limit,
            spec.containers.iter().map(memory_limit),
        )
    };
    let scant = whole(spec)?;
    let current = || {
        workload
            .pods
            .iter()
            .filter(|pod| pod.spec.as_ref().and_then(whole) == Some(scant))
    };
    let stuck = current().find(|pod| workload::is_awaiting_sandbox(pod))?;
    if current().any(workload::is_ready) {
        return None;
    }
    let container = spec
        .containers
        .iter()
        .rev()
        .max_by_key(|c| memory_limit(c))?;
    let limit = match Memory::of_pod(spec).limit {
        Some(pod) => Limit::Pod(pod),
        None => Limit::Container(memory_limit(container)?),
    };
    let why = "The runtime was killed before the program had started, so this may still be too little for the program.".to_owned();
    Some(Diagnosis {
        cause: format!(
            "The pod cannot start: its memory limit of {scant} is too low even for its sandbox."
        ),
        evidence: vec![format!(
            "pod {}: the runtime is OOM-killed while it makes the sandbox, and no container has been created",
            stuck.name_any()
        )],
        fix: raise(situation, allowed, (workload, spec, container), limit, why),
        awaits_evidence: false,
    })
}

fn is_managed_by_vpa(workload: &Workload, container: &str, autoscalers: &[Value]) -> bool {
    autoscalers
        .iter()
        .map(|autoscaler| &autoscaler["spec"])
        .any(|spec| {
            let policies = spec["resourcePolicy"]["containerPolicies"]
                .as_array()
                .map(Vec::as_slice)
                .unwrap_or_default();
            let named = |name: &str| {
                policies
                    .iter()
                    .find(|policy| policy["containerName"] == name)
            };
            let policy = named(container)
                .or_else(|| named("*"))
                .unwrap_or(&Value::Null);
            spec["targetRef"]["kind"] == workload.reference.kind
                && spec["targetRef"]["name"] == workload.reference.name
                && spec["updatePolicy"]["updateMode"] != "Off"
                && policy["mode"] != "Off"
                && policy["controlledValues"] != "RequestsOnly"
                && policy["controlledResources"]
                    .as_array()
                    .is_none_or(|names| names.iter().any(|name| name == "memory"))
        })
}
