//! Resolving an incident whose symptom has stopped. Kubernetes throttles Events, so silence alone
//! is not recovery: the subject must also be healthy or gone.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;
use stanch_api::{Decision, Incident, Managed, Verdict, incident_condition as condition};

use super::{Step, own_verdict, requests};
use crate::workload::is_ready;

const QUIET_FOR: SignedDuration = SignedDuration::from_hours(1);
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

fn last_symptom(incident: &Incident) -> Option<Timestamp> {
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
        let has_ended = |pod: &&Pod| {
            let phase = pod
                .status
                .as_ref()
                .and_then(|status| status.phase.as_deref());
            phase == Some("Succeeded")
        };
        match pods.iter().find(|pod| !is_ready(pod) && !has_ended(pod)) {
            Some(pod) => Self::Unhealthy(format!("its pod {} is not ready", pod.name_any())),
            None if pods.is_empty() => Self::NoPods,
            None => Self::Healthy,
        }
    }

    /// How the incident's subject is, from its live object.
    pub fn of(subject: Option<&Value>, incident: &Incident) -> Self {
        let Some(object) = subject else {
            return Self::Gone;
        };
        match complaint(&incident.spec.subject.kind, object, incident) {
            Some(why) => Self::Unhealthy(why),
            None => Self::Healthy,
        }
    }
}

fn complaint(kind: &str, object: &Value, incident: &Incident) -> Option<String> {
    let status = &object["status"];
    let number = |field: &str| status[field].as_u64().unwrap_or(0);
    let short = |wanted: u64, have: u64, what: &str| {
        (have < wanted).then(|| format!("only {have} of {wanted} pods are {what}"))
    };
    let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
    let phase = status["phase"].as_str().unwrap_or("Unknown");
    let specific = match kind {
        "Deployment" => short(replicas, number("availableReplicas"), "available")
            .or_else(|| short(replicas, number("updatedReplicas"), "up to date"))
            .or_else(|| {
                let pods = number("replicas");
                short(pods, number("availableReplicas"), "available")
            }),
        "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            short(replicas, number("readyReplicas"), "ready")
        }
        "DaemonSet" => short(
            number("desiredNumberScheduled"),
            number("numberReady"),
            "ready",
        ),
        "Pod" if phase == "Succeeded" => return None,
        "Pod" if phase != "Running" => Some(format!("the pod is {phase}")),
        "PersistentVolumeClaim" if phase != "Bound" => Some(format!("the claim is {phase}")),
        "Job" if number("succeeded") + number("ready") == 0 => {
            Some("the Job has no ready or finished pod".to_owned())
        }
        "CronJob" if object["spec"]["suspend"] != true => {
            let succeeded = status["lastSuccessfulTime"].as_str();
            let succeeded = succeeded.and_then(|time| time.parse::<Timestamp>().ok());
            (succeeded < incident.state().last_seen.as_ref().map(|seen| seen.0))
                .then(|| "no run has succeeded since".to_owned())
        }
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
        _ => None,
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
        "ScalingLimited" => status == Some("True") && condition["reason"] == "TooManyReplicas",
        "Failed" | "Stalled" | "ReplicaFailure" | "NetworkUnavailable" => status == Some("True"),
        // Argo CD's conditions have no status.
        _ => (name.ends_with("Pressure") || name.ends_with("Error")) && status != Some("False"),
    };
    is_bad.then(|| format!("its condition {name} is {}", status.unwrap_or("set")))
}
