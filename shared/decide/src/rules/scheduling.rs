//! What keeps a pod off every node.
//!
//! The scheduler counts each node under the first filter that it fails. Most clusters have nodes
//! that a pod was never meant for, so the cause lies with the nodes that got furthest.

use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, PodSpec, Taint};
use kube::ResourceExt;
use stanch_quantity::Bytes;

use super::{
    Diagnosis,
    signs::{Known, Said, between, excerpt, first, in_events, in_incident, known, shows},
    volume,
};
use crate::{
    evidence::{
        Facts,
        describe::{describe_node, describe_taint, joined},
    },
    workload::{containers, thousandths, unschedulable},
};

const OPENING: &str = "The pod cannot be scheduled:";

/// The filters after the one for resources, last first.
const LATE_FILTERS: &[Known] = known! {
    "anti-affinity": "match pod anti-affinity rules"
        => "every node that it could use already has a pod that its required anti-affinity forbids",
        "Add nodes, lower the replicas or maxSurge, or make the anti-affinity preferred.";
    "anti-affinity": "existing pods anti-affinity"
        => "on every node that it could use, another pod's anti-affinity forbids it",
        "Add nodes, or narrow that other pod's anti-affinity.";
    "pod-affinity": "match pod affinity"
        => "no node that it could use has the pods that its required pod affinity asks for",
        "Start those pods, or correct the affinity's selector.";
    "topology-spread": "topology spread constraints (missing required label)"
        => "the nodes lack the label that its topology spread constraint names",
        "Correct topologyKey, or label the nodes.";
    "topology-spread": "topology spread constraints"
        => "its topology spread constraint allows only zones or nodes that have no room for it",
        "Add capacity where the fewest of its pods run, or raise maxSkew.";
    "volume-elsewhere": "volume node affinity conflict|persistentvolume's node affinity|no available volume zone"
        => "its volume is tied to a zone or node where it cannot run (volume node affinity)",
        "Make a node available where the volume is, or move the data.";
    "no-volume": "available persistent volumes to bind"
        => "no PersistentVolume that fits its claim is available",
        "Create a PersistentVolume of that class and size.";
    "no-storage-capacity": "enough free storage"
        => "no node has enough free storage for its claim",
        "Add storage, or claim less.";
    "too-many-volumes": "max volume count"
        => "every node that it could use has as many volumes attached as it can",
        "Add nodes.";
    "volume-in-use": "readwriteoncepod"
        => "another pod is using its ReadWriteOncePod volume",
        "Use the Recreate strategy, or give each pod its own claim.";
    "no-device": "cannot allocate all claims"
        => "no node has the devices that its ResourceClaims ask for",
        "Add such devices, or free some.";
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let live = facts.pod().and_then(|pod| {
        let text = unschedulable(pod)?;
        let line = format!("Pod {}: PodScheduled=False: {text}", pod.name_any());
        Some(Said { text, line })
    });
    let events = in_events(facts, &["FailedScheduling"]).chain(in_incident(facts));
    first(live.into_iter().chain(events), |message| {
        let filters = message.split(" preemption:").next().unwrap_or(message);
        Some(explain(facts, filters).unwrap_or_else(|| {
            let seen = format!("{OPENING} {}.", excerpt(filters));
            Diagnosis::unsure(
                "scheduling",
                seen,
                "Compare the pod's demands with the nodes.",
            )
        }))
    })
}

fn sure(rule: &str, cause: &str, next_step: &str) -> Diagnosis {
    Diagnosis::sure(rule, format!("{OPENING} {cause}."), next_step)
}

fn explain(facts: &Facts, message: &str) -> Option<Diagnosis> {
    let says = |signs| shows(message, signs);
    if says("persistentvolumeclaim|binding volumes")
        && let Some(diagnosis) = volume::claims(facts)
    {
        return Some(diagnosis);
    }
    if says("no nodes available to schedule") {
        return Some(sure("no-nodes", "the cluster has no nodes", "Add a node."));
    }
    let scarce = insufficient(facts, message);
    if let Some(known) = Known::find(LATE_FILTERS, message) {
        let diagnosis = known.diagnosis(OPENING);
        // The nodes that would satisfy the rule may be exactly those that are full.
        let lacking = joined(lacking(message), " and ");
        let others = format!("Other nodes have too little free {lacking} for it.");
        return Some(diagnosis.adding(scarce.is_some().then_some(others)));
    }
    if scarce.is_some() {
        return scarce;
    }
    if says("too many pods") {
        let cause = "every node that it could use runs as many pods as it may";
        return Some(sure(
            "too-many-pods",
            cause,
            "Add nodes, or raise the kubelets' maxPods.",
        ));
    }
    if says("free ports") {
        let ports = containers(facts.spec()).flat_map(|c| c.ports.iter().flatten());
        let ports = joined(ports.filter_map(|port| port.host_port), ", ");
        let cause = format!("its hostPort {ports} is taken on every node that it could use");
        return Some(sure(
            "host-port",
            &cause,
            "Use a Service in place of hostPort, or add nodes.",
        ));
    }
    says("taint|node affinity|node selector|unschedulable|*nodeaffinity")
        .then(|| placement(facts, message))?
}

fn lacking(message: &str) -> Vec<&str> {
    let names = message.split("Insufficient ").skip(1);
    let names = names.filter_map(|rest| rest.split([',', ' ']).next());
    names.map(|name| name.trim_end_matches('.')).collect()
}

fn insufficient(facts: &Facts, message: &str) -> Option<Diagnosis> {
    let resources = lacking(message);
    resources.first()?;
    let Some(spec) = facts.spec() else {
        let cause = format!("no node has enough free {}", resources.join(" and "));
        return Some(sure(
            "nodes-full",
            &cause,
            "Add nodes, or lower its requests.",
        ));
    };
    let usable = |node: &&Node| is_selected(spec, node) && untolerated(spec, node).next().is_none();
    let nodes: Vec<_> = facts.nodes.iter().filter(usable).collect();
    for &resource in &resources {
        let size = |node: &&Node| {
            let allocatable = node.status.as_ref().and_then(|s| s.allocatable.as_ref());
            allocatable
                .and_then(|all| thousandths(&all.get(resource)?.0))
                .unwrap_or(0)
        };
        let wanted = request(spec, resource);
        let Some(largest) = nodes.iter().map(size).max().filter(|&most| most < wanted) else {
            continue;
        };
        let wanted = amount(resource, wanted);
        let cause = match largest {
            0 => format!("it requests {wanted} of {resource}, which no node that it could use has"),
            _ => format!(
                "it requests {wanted} of {resource}, and the largest node that it could use has only {}",
                amount(resource, largest)
            ),
        };
        let next_step = "Check the request and its unit, or add a node that is large enough.";
        return Some(sure("request-too-large", &cause, next_step));
    }
    let requests = resources
        .iter()
        .map(|name| format!("{} of {name}", amount(name, request(spec, name))));
    let cause = format!(
        "it requests {}, and other pods' requests leave less than that on every node that it could use",
        joined(requests, " and ")
    );
    Some(sure(
        "nodes-full",
        &cause,
        "Add nodes, or lower this pod's or its neighbours' requests.",
    ))
}

/// In thousandths. Sidecars add to the containers; other init containers run alone.
fn request(spec: &PodSpec, resource: &str) -> u64 {
    let of = |container: &k8s_openapi::api::core::v1::Container| {
        let requests = container
            .resources
            .as_ref()
            .and_then(|r| r.requests.as_ref());
        requests
            .and_then(|all| thousandths(&all.get(resource)?.0))
            .unwrap_or(0)
    };
    let init = spec.init_containers.iter().flatten();
    let sidecars = init.clone().filter(|c| c.restart_policy.is_some());
    let together = spec.containers.iter().chain(sidecars).map(of);
    init.map(of)
        .fold(together.fold(0, u64::saturating_add), u64::max)
}

fn amount(resource: &str, thousandths: u64) -> String {
    if shows(resource, "memory|storage|hugepages") {
        Bytes(thousandths / 1000).to_string()
    } else if thousandths.is_multiple_of(1000) {
        (thousandths / 1000).to_string()
    } else {
        format!("{thousandths}m")
    }
}

/// Selectors and taints hide each other in the message, and newer schedulers name no taint, so the
/// answer comes from the nodes themselves.
fn placement(facts: &Facts, message: &str) -> Option<Diagnosis> {
    let tolerate =
        "Add a toleration if the pod belongs there; otherwise add nodes that it may use.";
    let Some(spec) = facts.spec().filter(|_| !facts.nodes.is_empty()) else {
        let taint = between(message, "taint {", "}").filter(|_| !message.contains("affinity"))?;
        return Some(sure(
            "taint",
            &format!("it does not tolerate the taint {taint}"),
            tolerate,
        ));
    };
    let selected: Vec<_> = facts
        .nodes
        .iter()
        .filter(|n| is_selected(spec, n))
        .collect();
    if selected.is_empty() {
        let labels = spec
            .node_selector
            .iter()
            .flatten()
            .map(|(key, value)| format!("{key}={value}"));
        let terms = required_terms(spec).flat_map(|term| term.match_expressions.iter().flatten());
        let terms = terms.map(|term| {
            let values = joined(term.values.iter().flatten(), ", ");
            format!("{} {} [{values}]", term.key, term.operator)
        });
        let cause = format!(
            "no node has the labels that it selects: {}",
            joined(labels.chain(terms), ", ")
        );
        let next_step =
            "Correct nodeSelector or the node affinity, or add a node with those labels.";
        return Some(sure("node-selector", &cause, next_step));
    }
    let is_cordoned = |node: &Node| {
        node.spec
            .as_ref()
            .is_some_and(|s| s.unschedulable == Some(true))
    };
    let is_for_it = |node: &&&Node| {
        untolerated(spec, node).all(|taint| taint.key.starts_with("node.kubernetes.io/"))
    };
    let meant: Vec<_> = selected.iter().filter(is_for_it).copied().collect();
    let nodes = if meant.is_empty() { &selected } else { &meant };
    let mut taints: Vec<_> = nodes
        .iter()
        .flat_map(|node| untolerated(spec, node))
        .map(describe_taint)
        .collect();
    taints.sort();
    taints.dedup();
    let named = joined(taints.iter().take(4), ", ");
    let diagnosis = if nodes.iter().all(|node| is_cordoned(node)) {
        sure(
            "cordoned",
            "every node that it could use is cordoned",
            "Uncordon a node, or add one.",
        )
    } else if taints.is_empty() {
        return None;
    } else if meant.is_empty() {
        sure(
            "taint",
            &format!("every node that it selects has a taint that it does not tolerate: {named}"),
            tolerate,
        )
    } else {
        let cause =
            format!("every node that it could use is out of service, with the taint {named}");
        sure("nodes-unhealthy", &cause, "Repair or replace those nodes.")
    };
    Some(diagnosis.quoting(nodes.iter().take(3).flat_map(|node| describe_node(node))))
}

fn required_terms(
    spec: &PodSpec,
) -> impl Iterator<Item = &k8s_openapi::api::core::v1::NodeSelectorTerm> {
    let affinity = spec
        .affinity
        .iter()
        .flat_map(|affinity| &affinity.node_affinity);
    let required =
        affinity.flat_map(|node| &node.required_during_scheduling_ignored_during_execution);
    required.flat_map(|required| &required.node_selector_terms)
}

fn is_selected(spec: &PodSpec, node: &Node) -> bool {
    let labels = node.labels();
    let mut wanted = spec.node_selector.iter().flatten();
    let mut terms = required_terms(spec).peekable();
    wanted.all(|(key, value)| labels.get(key) == Some(value))
        && (terms.peek().is_none()
            || terms.any(|term| {
                let mut by_label = term.match_expressions.iter().flatten();
                let mut by_name = term.match_fields.iter().flatten();
                by_label.all(|rule| holds(rule, labels.get(&rule.key)))
                    && by_name.all(|rule| holds(rule, node.metadata.name.as_ref()))
            }))
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        _ => numbers.is_some_and(|(value, bound)| value < bound),
    }
}

fn untolerated<'a>(spec: &'a PodSpec, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
    let taints = node
        .spec
        .iter()
        .flat_map(|node| node.taints.iter().flatten());
    taints.filter(|taint| {
        let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
        let is_tolerated = spec.tolerations.iter().flatten().any(|toleration| {
            ["", &taint.key].contains(&text(&toleration.key))
                && ["", &taint.effect].contains(&text(&toleration.effect))
                && (text(&toleration.operator) == "Exists"
                    || text(&toleration.value) == text(&taint.value))
        });
        taint.effect != "PreferNoSchedule" && !is_tolerated
    })
}
