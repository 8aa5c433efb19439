//! The lifecycle's metrics, as a function of how an object's status has changed.
//!
//! The forwarder applies it to what it watches, for Prometheus. A Lambda function applies it to
//! what it writes, for CloudWatch. So the two cannot disagree, and no function counts anything.

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use crate::{ActionType, Decision, Kind, Outcome, RemediationPhase, Severity, SignalClass};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// A count that only grows.
    Events,
    /// One observation of a length of time.
    Seconds,
    /// How many there are now, which only a watcher of all of them can know.
    Objects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: &'static str,
    pub unit: Unit,
    pub help: &'static str,
}

macro_rules! metrics {
    ($($id:ident $name:literal $unit:ident $help:literal)*) => {
        $(const $id: Metric = Metric { name: concat!("stanch_", $name), unit: Unit::$unit, help: $help };)*
        pub const ALL: &[Metric] = &[$($id),*];
    };
}

metrics! {
    OPENED "incidents_opened" Events "Incidents opened"
    SIGNALS "incident_signals" Events "Occurrences of symptoms that incidents have counted"
    TRANSITIONS "incident_transitions" Events "Incidents that entered a phase"
    INVESTIGATION "investigation_seconds" Seconds "Time from dispatch to hypothesis"
    RESOLUTION "incident_resolution_seconds" Seconds "Time from opening to Resolved"
    REQUEST_TRANSITIONS "request_transitions" Events "Requests that entered a phase"
    PULL_REQUEST "pull_request_seconds" Seconds "Time from a request to its pull request"
    REQUEST "request_seconds" Seconds "Time from a request to its terminal phase"
    FINDING_TRANSITIONS "finding_transitions" Events "Sensitive data findings that entered a phase"
    SENT "notifications_sent" Events "Messages delivered"
    FAILURES "notification_failures" Events "Failed checks and deliveries"
    INCIDENTS "incidents" Objects "Incidents that exist"
    REQUESTS "requests" Objects "Requests that exist"
    FINDINGS "findings" Objects "Sensitive data findings that exist"
    FAILING "failing_channels" Objects "1 for a channel whose last check or delivery failed"
}

pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub metric: Metric,
    pub labels: Labels,
    pub value: f64,
}

/// The few fields of any Stanch object that metrics depend on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Measured {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Box<str>,
    creation_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    signal_class: Option<SignalClass>,
    action: Option<Typed>,
}

#[derive(Clone, Debug, Deserialize)]
struct Typed {
    r#type: ActionType,
}

#[derive(Clone, Debug, Deserialize)]
struct Decided {
    decision: Decision,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<IgnoredAny>,
    phase: Box<str>,
    severity: Option<Severity>,
    count: u64,
    dispatched_at: Option<Timestamp>,
    outcome: Option<Outcome>,
    verdict: Option<Decided>,
    pull_request: Option<IgnoredAny>,
    delivered: u64,
    failures: u64,
}

fn label(name: &'static str, value: Option<impl ToString>) -> (&'static str, String) {
    (
        name,
        value.map_or("None".to_owned(), |value| value.to_string()),
    )
}

impl Measured {
    fn phase(&self) -> (&'static str, String) {
        label(
            "phase",
            Some(&self.status.phase).filter(|phase| !phase.is_empty()),
        )
    }

    /// The one gauge to which the object adds 1 while it stands as it does.
    pub fn standing(&self, kind: Kind) -> Option<(Metric, Labels)> {
        Some(match kind {
            Kind::Incident => (
                INCIDENTS,
                vec![self.phase(), label("severity", self.status.severity)],
            ),
            Kind::RemediationRequest => (REQUESTS, vec![self.phase()]),
            Kind::SensitiveDataFinding => (FINDINGS, vec![self.phase()]),
            Kind::NotificationChannel if self.status.failures > 0 => {
                (FAILING, vec![label("channel", Some(&self.metadata.name))])
            }
            _ => return None,
        })
    }

    /// What has happened since the object was `old`.
    #[allow(clippy::cast_precision_loss, reason = "counts are far below 2^53")]
    pub fn samples_since(&self, old: &Self, kind: Kind, now: Timestamp) -> Vec<Sample> {
        let (was, is) = (&old.status, &self.status);
        let mut samples = Vec::new();
        let mut add = |metric, labels: &[_], value: Option<f64>| {
            let labels = labels.to_vec();
            samples.extend(value.map(|value| Sample {
                metric,
                labels,
                value,
            }));
        };
        let once = |happened: bool| happened.then_some(1.0);
        let growth = |from: u64, to: u64| (to > from).then(|| (to - from) as f64);
        let seconds = |happened: bool, since: Option<Timestamp>| {
            let since = since.filter(|_| happened)?;
            Some(now.duration_since(since).as_secs_f64().max(0.0))
        };
        let created = self.metadata.creation_timestamp;
        // The first phase is a default, so it is entered when its owner first reads the object.
        let has_moved = is.observed_generation.is_some()
            && (was.phase != is.phase || was.observed_generation.is_none());
        match kind {
            Kind::Incident => {
                let class = [label("class", self.spec.signal_class)];
                let entered = |phase: &str| has_moved && &*is.phase == phase;
                let decision = label("decision", is.verdict.as_ref().map(|v| v.decision));
                add(
                    OPENED,
                    &class,
                    once(was.severity.is_none() && is.severity.is_some()),
                );
                add(SIGNALS, &class, growth(was.count, is.count));
                add(TRANSITIONS, &[self.phase()], once(has_moved));
                let took = seconds(entered("Hypothesized"), is.dispatched_at);
                add(INVESTIGATION, &[label("outcome", is.outcome)], took);
                add(
                    RESOLUTION,
                    &[decision],
                    seconds(entered("Resolved"), created),
                );
            }
            Kind::RemediationRequest => {
                let action = label("action", self.spec.action.as_ref().map(|a| a.r#type));
                let phase = serde_json::from_value::<RemediationPhase>((*is.phase).into());
                let has_ended = has_moved && phase.is_ok_and(RemediationPhase::is_terminal);
                let has_opened = was.pull_request.is_none() && is.pull_request.is_some();
                add(
                    REQUEST_TRANSITIONS,
                    &[action.clone(), self.phase()],
                    once(has_moved),
                );
                add(PULL_REQUEST, &[action], seconds(has_opened, created));
                add(REQUEST, &[self.phase()], seconds(has_ended, created));
            }
            Kind::SensitiveDataFinding => {
                add(FINDING_TRANSITIONS, &[self.phase()], once(has_moved))
            }
            Kind::NotificationChannel => {
                let channel = [label("channel", Some(&self.metadata.name))];
                add(SENT, &channel, growth(was.delivered, is.delivered));
                add(FAILURES, &channel, growth(was.failures, is.failures));
            }
            _ => {}
        }
        samples
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn changes(kind: Kind, from: &Value, to: &Value) -> Vec<String> {
        let measured = |status| {
            let spec = json!({ "signalClass": "Memory", "action": { "type": "RollbackImage" } });
            let metadata = json!({ "name": "x", "creationTimestamp": "1970-01-01T00:00:00Z" });
            let object = json!({ "metadata": metadata, "spec": spec, "status": status });
            serde_json::from_value::<Measured>(object).unwrap()
        };
        let now = Timestamp::from_second(60).unwrap();
        let samples = measured(to).samples_since(&measured(from), kind, now);
        let line = |s: &Sample| format!("{} {} {}", s.metric.name, s.labels[0].1, s.value);
        samples.iter().map(line).collect()
    }

    #[test]
    fn each_step_of_an_incident_is_counted_once() {
        let detected = json!({ "phase": "Detected", "severity": "High", "count": 3 });
        assert_eq!(
            changes(Kind::Incident, &json!({ "phase": "Detected" }), &detected),
            [
                "stanch_incidents_opened Memory 1",
                "stanch_incident_signals Memory 3"
            ]
        );
        let resolved = json!({
            "observedGeneration": 1, "phase": "Resolved", "severity": "High", "count": 3, "verdict": { "decision": "Fixed" },
        });
        assert_eq!(
            changes(Kind::Incident, &detected, &resolved),
            [
                "stanch_incident_transitions Resolved 1",
                "stanch_incident_resolution_seconds Fixed 60"
            ]
        );
        assert!(changes(Kind::Incident, &resolved, &resolved).is_empty());
    }

    #[test]
    fn a_request_s_pull_request_and_end_are_timed() {
        let from = json!({ "observedGeneration": 1, "phase": "PolicyChecked" });
        let to = json!({ "observedGeneration": 1, "phase": "Cancelled", "pullRequest": {} });
        assert_eq!(
            changes(Kind::RemediationRequest, &from, &to),
            [
                "stanch_request_transitions RollbackImage 1",
                "stanch_pull_request_seconds RollbackImage 60",
                "stanch_request_seconds Cancelled 60"
            ]
        );
    }
}
