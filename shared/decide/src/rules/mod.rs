//! The built-in rules, which name a fault's cause without a model.
//!
//! Each looks at live status first, then at Events, then at the message that the incident kept.

mod admission;
mod autoscaler;
mod crash;
mod delivery;
mod diagnosis;
mod image;
mod logs;
mod memory;
mod node;
mod probe;
mod rollout;
mod scheduling;
mod signs;
mod startup;
mod volume;

use stanch_api::SignalClass;

pub use diagnosis::Diagnosis;
pub(crate) use memory::cause_of_kill;

use crate::{
    evidence::{Facts, pod},
    workload::{is_ready, pod_phase, unschedulable, waiting_reason},
};

/// Whether an incident of this class is investigated with no model and no budget.
pub fn covers(class: SignalClass) -> bool {
    class != SignalClass::Other
}

pub fn diagnose(facts: &Facts) -> Diagnosis {
    use SignalClass as Class;
    if let Some(stuck) = rollout::outdated_pod(facts) {
        return stuck;
    }
    let diagnosis = match facts.class() {
        Class::Memory => Some(memory::diagnose(facts)),
        Class::CrashLoop => crash::diagnose(facts),
        Class::ContainerConfig => crash::diagnose(facts).or_else(|| of_the_pod(facts)),
        Class::ImagePull => image::diagnose(facts),
        Class::Probe => probe::diagnose(facts).or_else(|| of_the_pod(facts)),
        Class::Scheduling => scheduling::diagnose(facts),
        Class::Volume => volume::diagnose(facts),
        Class::Eviction => node::eviction(facts),
        Class::Quota => admission::diagnose(facts),
        Class::Rollout | Class::Alert => rollout::stalled(facts).or_else(|| node::unhealthy(facts)),
        Class::Job => rollout::job(facts),
        Class::Autoscaler => autoscaler::diagnose(facts),
        Class::Node => node::sandbox(facts).or_else(|| node::unhealthy(facts)),
        Class::Delivery => delivery::diagnose(facts),
        Class::Other => None,
    };
    let diagnosis = diagnosis.map(|found| match facts.class() {
        Class::CrashLoop | Class::Probe | Class::Rollout => rollout::blame(facts, found),
        _ => found,
    });
    let mut diagnosis = match diagnosis {
        Some(found) if found.evidence.is_empty() => found.quoting([facts.describe_incident()]),
        Some(found) => found,
        // A restarted container may not show how it ended until it ends again.
        None if facts.class() == Class::CrashLoop => Diagnosis::unknown(facts).awaiting_evidence(),
        None => Diagnosis::unknown(facts),
    };
    // Whoever now puts the template right must be told that this is not enough.
    diagnosis.awaits_evidence |= rollout::would_outlast_a_fix(facts);
    diagnosis
}

/// For a symptom that any fault of a pod can cause: the rule for the stage at which the pod is stuck.
fn of_the_pod(facts: &Facts) -> Option<Diagnosis> {
    let pod = facts
        .pod()
        .filter(|pod| !is_ready(pod) && pod_phase(pod) != "Succeeded")?;
    if pod::was_evicted(pod) {
        return node::eviction(facts);
    }
    if unschedulable(pod).is_some() {
        return scheduling::diagnose(facts);
    }
    let status = facts.container_status();
    let is_running = status
        .and_then(|s| s.state.as_ref())
        .is_some_and(|s| s.running.is_some());
    let diagnosis = match status.and_then(waiting_reason) {
        Some(reason) if pod::is_pull_failure(reason) => image::diagnose(facts),
        Some("ContainerCreating" | "PodInitializing") => memory::mistyped_unit(facts)
            .or_else(|| volume::diagnose(facts))
            .or_else(|| node::sandbox(facts)),
        _ if is_running => probe::readiness_gate(facts)
            .or_else(|| probe::diagnose(facts))
            .or_else(|| crash::diagnose(facts)),
        _ => crash::diagnose(facts),
    };
    diagnosis.or_else(|| node::unhealthy(facts))
}

/// As in "The init container migrate".
fn container_subject(facts: &Facts) -> String {
    let Some(name) = facts.container_name() else {
        return "A container".to_owned();
    };
    let mut init = facts
        .spec()
        .into_iter()
        .flat_map(|s| s.init_containers.iter().flatten());
    if init.any(|container| container.name == name) {
        format!("The init container {name}")
    } else {
        format!("The container {name}")
    }
}

#[cfg(test)]
mod kubelet_tests;
#[cfg(test)]
mod tests;
