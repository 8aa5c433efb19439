//! Faults of a node, and what they do to its pods: evictions, and sandboxes that cannot be made.

use kube::ResourceExt;

use super::{
    Diagnosis,
    signs::{Known, Said, between, excerpt, first, in_events, in_incident, known},
};
use crate::evidence::{
    Facts,
    describe::{describe_node, describe_phase},
    pod,
};

const EVICTIONS: &[Known] = known! {
    "empty-dir-limit": "usage of emptydir volume"
        => "it wrote more to an emptyDir than its sizeLimit",
        "Raise sizeLimit, or make it clean up.";
    "ephemeral-storage-limit": "ephemeral local storage usage exceeds|exceeded its local ephemeral storage limit"
        => "its files and logs outgrew its ephemeral-storage limit",
        "Raise that limit, or write to a volume.";
    "node-pressure": "node had condition"
        => "the node was under pressure and refused it",
        "Relieve that node. A pod that tolerates every taint keeps being sent back to it.";
    "preempted": "preempt"
        => "a pod of higher priority needed its place",
        "Add capacity, or raise its PriorityClass.";
    "node-shutdown": "node shutdown|node is shutting down"
        => "its node was shut down",
        "If that was a spot node or maintenance, nothing is wrong with the workload.";
    "node-tainted": "taint manager"
        => "its node got a NoExecute taint, as an unreachable one does",
        "Check that node.";
    "drained": "eviction api"
        => "its node was drained, or a descheduler moved it",
        "Add a PodDisruptionBudget if that cost availability.";
};

const NODE_FAULTS: &[Known] = known! {
    "no-pod-addresses": "failed to assign an ip address|no ip addresses available|no ips available|range is full|no more free *addresses|insufficientfreeaddresses"
        => "the network plugin has no IP addresses left for pods",
        "Enlarge the subnet or the node's pod range, or free leaked addresses.";
    "runtime-handler": "no runtime for|failed to find runtime handler|runtimehandler*not supported"
        => "the node has no handler for the pod's RuntimeClass",
        "Install that runtime, or schedule the class onto nodes that have it.";
    "sandbox-image": "failed to get sandbox image|failed pulling image*pause"
        => "the node cannot pull its pause image",
        "Check the runtime's sandbox image, and the node's access to that registry.";
    "limit-below-runtime": "container init was oom-killed|memory limit too low"
        => "the pod's memory limit is too low even for its sandbox",
        "Check the limit's unit: 128m is a fraction of a byte, where 128Mi is meant.";
    "network-plugin": "networkpluginnotready|network plugin|cni plugin|cni config|failed to setup network|failed to set up*network|failed to create pod network|subnet.env"
        => "the network plugin is not working",
        "Check the network plugin's pod on that node.";
    "kubelet-silent": "kubelet stopped posting|kubelet never posted|nodestatusunknown"
        => "its kubelet has stopped reporting, so the machine is down or cut off, or the kubelet has died",
        "Check the machine, then its kubelet. Replace it if it does not return.";
    "container-runtime": "pleg is not healthy|container runtime is down|container runtime status check"
        => "its container runtime is down or stalled",
        "Check the runtime and the disk's load on that node, and restart the runtime.";
    "node-disk": "disk pressure|*diskpressure|no space left on device|failed to garbage collect|reclaim ephemeral-storage|reclaim inodes|freediskspacefailed"
        => "it is running out of disk space",
        "Find what fills the disk (images, logs, emptyDirs), or enlarge it.";
    "node-memory": "insufficient memory|*memorypressure|*insufficientmemory|system oom|reclaim memory"
        => "it is running out of memory",
        "Raise the requests of the pods that use more than they request, and reserve more for the system.";
    "cgroup-oom": "memory cgroup out of memory"
        => "a process on it was killed at its container's memory limit",
        "Find that process's workload and raise its limit. The node itself is sound.";
    "node-pids": "insufficient pid|*insufficientpid|pidpressure|reclaim pids"
        => "it is running out of process IDs",
        "Find the pod that leaks processes or threads, and set podPidsLimit.";
    "node-shutdown": "node is shutting down"
        => "it was shut down, and its kubelet stopped its pods first",
        "If that was neither maintenance nor the end of a spot instance, find what powered it off.";
    "node-rebooted": "has been rebooted"
        => "it was rebooted",
        "If that was not planned, read the kernel's log of the previous boot.";
    "node-kernel": "kerneldeadlock|readonlyfilesystem|blocked for more than|kerneloops"
        => "its kernel reports a fault",
        "Drain and replace the node.";
};

pub(super) fn eviction(facts: &Facts) -> Option<Diagnosis> {
    let evicted = facts.pod().filter(|pod| pod::was_evicted(pod));
    let live = evicted.and_then(|pod| {
        let own = pod.status.as_ref()?.message.as_deref();
        let text = own.or_else(|| {
            crate::workload::pod_condition(pod, "DisruptionTarget")?
                .message
                .as_deref()
        })?;
        let line = describe_phase(pod);
        Some(Said { text, line })
    });
    let past = in_events(facts, &["Evicted", "Preempted", "Preempting"]).chain(in_incident(facts));
    let opening = "The pod was evicted because";
    first(live.into_iter().chain(past), |message| {
        let Some(resource) = between(message, "low on resource: ", ".") else {
            return Some(Known::find(EVICTIONS, message)?.diagnosis_citing(opening, message));
        };
        let node = evicted.and_then(|pod| pod.spec.as_ref()?.node_name.as_deref());
        let node = node.map_or("its node".into(), |name| format!("the node {name}"));
        let excess = between(message, "Container ", ", has larger")
            .or_else(|| between(message, "Container ", ". "))
            .map(|usage| {
                format!(
                    "The container {}.",
                    usage.replace(", request is", ", and its request is")
                )
            });
        let next_step = format!(
            "Request as much {resource} as it really uses, so that it is placed where that fits."
        );
        let diagnosis = Diagnosis::sure(
            "node-pressure",
            format!("{opening} {node} ran low on {resource}."),
            next_step,
        );
        Some(diagnosis.adding(excess))
    })
}

/// A pod that its node cannot give a sandbox or a network.
pub(super) fn sandbox(facts: &Facts) -> Option<Diagnosis> {
    const REASONS: [&str; 3] = [
        "FailedCreatePodSandBox",
        "NetworkNotReady",
        "FailedCreatePodContainer",
    ];
    let own = in_incident(facts).into_iter();
    let own = own.filter(|_| REASONS.contains(&facts.incident.reason.as_str()));
    let node = facts.spec().and_then(|spec| spec.node_name.as_deref());
    let opening = format!("The pod cannot start on {}:", node.unwrap_or("its node"));
    first(in_events(facts, &REASONS).chain(own), |message| {
        Some(if let Some(known) = Known::find(NODE_FAULTS, message) {
            known.diagnosis(&opening)
        } else {
            let seen = format!("{opening} {}.", excerpt(message));
            Diagnosis::unsure(
                "sandbox",
                seen,
                "Read the kubelet's and the runtime's logs on that node.",
            )
        })
    })
}

/// The node that is the subject, or that the pod is on.
pub(super) fn unhealthy(facts: &Facts) -> Option<Diagnosis> {
    let is_subject = facts.incident.subject.kind == "Node";
    let node = facts.node();
    let name = node.map_or_else(
        || facts.incident.subject.name.clone(),
        ResourceExt::name_any,
    );
    let opening = format!("The node {name} is in trouble:");
    let conditions = node
        .into_iter()
        .flat_map(|node| describe_node(node).into_iter().skip(1));
    let mut lines: Vec<_> = conditions.collect();
    if is_subject {
        // What the incident is about comes first, unless it only says that the node is not ready.
        lines.insert(0, facts.describe_incident());
    }
    lines.into_iter().find_map(|line| {
        // A node's own name may hold any word.
        let known = Known::find(NODE_FAULTS, &line.replace(&name, ""))?;
        Some(known.diagnosis(&opening).quoting([line]))
    })
}
