//! Resolving an incident whose symptom has stopped. Kubernetes throttles Events, so silence alone
//! is not recovery: the subject must also be healthy or gone.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;
use stanch_api::{Decision, Incident, Managed, Verdict, incident_condition as condition};

use super::{Step, is_replaced, own_verdict, requests};
use crate::workload::{Autoscaler, Unhealthy, Workload, pod_phase};

pub(super) const QUIET_FOR: SignedDuration = SignedDuration::from_hours(1);
const MIN_RECHECK: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Gone,
    /// The subject could not be read, and owns no pod any more.
    NoPods,
    Unhealthy(String),
    /// The subject could not be read, which decides nothing.
    Unknown(String),
}

pub(super) fn last_symptom(incident: &Incident) -> Option<Timestamp> {
    let last_seen = incident.state().last_seen.clone();
    Some(last_seen.max(incident.creation_timestamp())?.0)
}

pub fn is_due_for_health_check(incident: &Incident, now: Timestamp) -> bool {
    !incident.state().phase.is_closed()
        && last_symptom(incident).is_some_and(|last| last + QUIET_FOR <= now)
}

impl Step<'_> {
    pub(super) fn quiet(&mut self) -> Option<Verdict> {
        let last = last_symptom(self.incident)?;
        if !self.may_resolve_itself() || requests::any_unfinished(&self.around.requests) {
            return None;
        }
        let is_due = is_due_for_health_check(self.incident, self.now);
        let subject = &self.incident.spec.subject;
        // The old object can show no more symptoms, so there is no hour to wait for.
        if is_replaced(self.incident) {
            let note = format!(
                "{subject} was deleted and made again. A fault of the new one is another incident"
            );
            self.status_mut().conditions.remove(condition::QUIET);
            return Some(own_verdict(Decision::Quiet, note));
        }
        let (reason, state) = match self.around.health.as_ref().filter(|_| is_due) {
            None => {
                self.status_mut().conditions.remove(condition::QUIET);
                self.look_again_at(last + QUIET_FOR);
                return None;
            }
            Some(Health::Healthy) => (None, format!("and {subject} is healthy")),
            Some(Health::Gone) => (None, format!("and {subject} is gone")),
            Some(Health::NoPods) => (None, format!("and {subject} has no pod left")),
            Some(Health::Unhealthy(why)) => (Some("Unhealthy"), format!("but {why}")),
            Some(Health::Unknown(why)) => (
                Some("HealthUnknown"),
                format!("but {subject} cannot be read: {why}"),
            ),
        };
        let note = format!("No symptom for an hour, {state}");
        let Some(reason) = reason else {
            self.status_mut().conditions.remove(condition::QUIET);
            return Some(own_verdict(Decision::Quiet, note));
        };
        self.set(condition::QUIET, false, reason, note);
        self.look_again_at(self.now + MIN_RECHECK.max(self.now.duration_since(last) / 6));
        None
    }
}

impl Health {
    /// How a subject that cannot be read is, from the pods that it owns.
    pub fn of_pods(pods: &[Pod]) -> Self {
        match Unhealthy::among(pods) {
            Some(why) => Self::Unhealthy(why.to_string()),
            None if pods.is_empty() => Self::NoPods,
            None if pods.iter().all(|pod| pod_phase(pod) == "Failed") => {
                Self::Unhealthy("all its pods have failed".to_owned())
            }
            None => Self::Healthy,
        }
    }

    /// How the incident's subject is, from its live object.
    pub fn of(subject: Option<&Value>, incident: &Incident) -> Self {
        let Some(object) = subject else {
            return Self::Gone;
        };
        match complaint(object, incident) {
            Some(why) => Self::Unhealthy(why),
            None => Self::Healthy,
        }
    }
}

fn complaint(object: &Value, incident: &Incident) -> Option<String> {
    let (subject, status) = (&incident.spec.subject, &object["status"]);
    let phase = status["phase"].as_str().unwrap_or("Unknown");
    let specific = match subject.kind.as_str() {
        "HorizontalPodAutoscaler" => Autoscaler::plain(object.clone())
            .is_limited_by_max()
            .then(|| "it still wants more than its maximum".to_owned()),
        "Pod" if phase == "Succeeded" => return None,
        "Pod" if phase != "Running" => Some(format!("the pod is {phase}")),
        "PersistentVolumeClaim" if phase != "Bound" => Some(format!("the claim is {phase}")),
        "Application" => {
            let health = status["health"]["status"].as_str();
            let sync = status["operationState"]["phase"].as_str();
            let bad = ["Degraded", "Missing", "Failed", "Error"];
            let found = [health, sync]
                .into_iter()
                .flatten()
                .find(|s| bad.contains(s));
            found.map(|state| format!("Argo CD reports {state}"))
        }
        _ => {
            let workload = Workload::of(subject.clone(), object).filter(|w| !w.is_suspended);
            let since = last_symptom(incident).unwrap_or_default();
            workload.and_then(|workload| Some(workload.health(&[], since).err()?.to_string()))
        }
    };
    specific.or_else(|| {
        status["conditions"]
            .as_array()?
            .iter()
            .find_map(bad_condition)
    })
}

fn bad_condition(condition: &Value) -> Option<String> {
    let (name, status) = (condition["type"].as_str()?, condition["status"].as_str());
    let is_bad = match name {
        "Ready" | "Available" => status != Some("True"),
        "Progressing" => condition["reason"] == "ProgressDeadlineExceeded",
        "ScalingActive" => status == Some("False") && condition["reason"] != "ScalingDisabled",
        "AbleToScale" => status == Some("False"),
        "Failed" | "Stalled" | "ReplicaFailure" | "NetworkUnavailable" => status == Some("True"),
        // Argo CD's conditions have no status.
        _ => (name.ends_with("Pressure") || name.ends_with("Error")) && status != Some("False"),
    };
    is_bad.then(|| format!("its condition {name} is {}", status.unwrap_or("set")))
}
