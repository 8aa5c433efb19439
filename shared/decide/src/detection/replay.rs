//! What a saved cluster would open: the forwarder's and `detect`'s own steps, with no cluster.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use stanch_api::{
    About, DetectionPolicySpec, Incident, ObjectRef, SREWatch, SREWatchSpec, Severity, Signal,
    SignalClass, names,
};
use stanch_redact::Redacted;

use super::{
    Fault, Snapshot,
    episode::{self, Step},
    judge::Court,
    observe,
    seen::{Seen, SeenEvent},
};

#[derive(Default)]
pub struct Dump {
    pub objects: Vec<Seen>,
    pub events: Vec<SeenEvent>,
    pub policy: DetectionPolicySpec,
}

/// One fingerprint.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub fingerprint: String,
    pub subject: ObjectRef,
    pub reason: String,
    pub symptom: Redacted,
    pub count: u64,
    pub opens: bool,
    pub signal_class: SignalClass,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Why it opens nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_not: Option<String>,
}

impl Dump {
    /// When the cluster was as the dump shows it. A file's own time is lost in copying, but Events
    /// expire within the hour, so the newest of them is close.
    pub fn taken_at(&self, file_time: Timestamp) -> Timestamp {
        let events = self.events.iter().flat_map(|event| {
            let series = event
                .series
                .as_ref()
                .and_then(|series| series.last_observed_time);
            [event.last_timestamp, event.event_time, series]
        });
        let Some(newest) = events.max().flatten() else {
            return file_time;
        };
        let containers = self.objects.iter().flat_map(Seen::container_statuses);
        let starts =
            containers.filter_map(|container| container.state.running.as_ref()?.started_at);
        starts.fold(newest, Timestamp::max)
    }

    /// The signals that the forwarder would send, and the status that `detect` would read.
    pub(super) fn signals(self, observed_at: Timestamp) -> (Vec<Signal>, Snapshot) {
        let mut sightings: Vec<_> = self.objects.iter().flat_map(observe::status).collect();
        let about = |object| {
            Arc::new(About {
                object,
                owner: None,
            })
        };
        sightings.extend(
            self.events
                .iter()
                .filter_map(|event| observe::event(event, about)),
        );
        let mut snapshot = Snapshot::default();
        for object in self.objects {
            snapshot.insert(object);
        }
        for event in self.events {
            snapshot.insert_kill(event);
        }
        (
            sightings
                .into_iter()
                .map(|sighting| sighting.into_signal(observed_at))
                .collect(),
            snapshot,
        )
    }

    /// What still stands is taken to go on until `now`.
    pub fn replay(self, taken_at: Timestamp, now: Timestamp) -> Vec<Row> {
        let policy = self.policy.clone();
        let (signals, snapshot) = self.signals(taken_at);
        let faults = faults(&signals, &snapshot, policy, now);
        let mut incidents = BTreeMap::new();
        let mut rows: Vec<Row> = Vec::new();
        let mut row_of = BTreeMap::new();
        for fault in &faults {
            let row = row(fault, &mut incidents, now);
            // A workload that was made again has one fingerprint under two UIDs.
            let index = *row_of.entry(&fault.spec.fingerprint).or_insert(rows.len());
            match rows.get_mut(index) {
                Some(first) => first.count += row.count,
                None => rows.push(row),
            }
        }
        rows.sort_by_cached_key(|row| {
            (
                !row.opens,
                std::cmp::Reverse(row.severity),
                row.subject.to_string(),
            )
        });
        rows
    }
}

/// The faults, under an SREWatch that selects everything.
pub fn faults(
    signals: &[Signal],
    snapshot: &Snapshot,
    policy: DetectionPolicySpec,
    now: Timestamp,
) -> Vec<Fault> {
    let mut everything = SREWatch::new("everything", SREWatchSpec::default());
    everything.metadata.namespace = Some(names::SYSTEM_NAMESPACE.into());
    let system = snapshot.get(&Snapshot::namespace("kube-system"));
    let court = Court {
        cluster: system
            .and_then(|system| system.metadata.uid.as_deref())
            .unwrap_or_default(),
        snapshot,
        watches: &[everything],
        policies: &BTreeMap::from([(None, policy)]),
        now,
    };
    court.faults(signals)
}

fn row(fault: &Fault, by_subject: &mut BTreeMap<String, Vec<Incident>>, now: Timestamp) -> Row {
    let subject = &fault.spec.subject;
    let concerned = [subject].into_iter().chain(fault.blamed.all());
    let incidents: Vec<_> = concerned
        .filter_map(|one| by_subject.get(&one.to_string()))
        .flatten()
        .cloned()
        .collect();
    let why_not = match episode::step(fault, &incidents, now) {
        Step::Open(mut incident) => {
            episode::count_into(&mut incident, fault, &[], SignedDuration::ZERO, now);
            by_subject
                .entry(subject.to_string())
                .or_default()
                .push(*incident);
            None
        }
        Step::Count(index) => Some(format!(
            "it is part of the {} incident",
            incidents[index].spec.reason
        )),
        Step::Skip => Some(
            fault
                .reservation
                .map_or("the workloads that it names have incidents".into(), |why| {
                    why.to_string()
                }),
        ),
    };
    Row {
        fingerprint: fault.spec.fingerprint.clone(),
        subject: subject.clone(),
        reason: fault.spec.reason.clone(),
        symptom: fault.spec.symptom.clone().unwrap_or_default(),
        count: (fault.count()
            + fault
                .set_aside
                .values()
                .map(|&count| u64::from(count))
                .sum::<u64>())
        .max(1),
        opens: why_not.is_none(),
        signal_class: fault.class,
        severity: why_not.is_none().then_some(fault.severity),
        why_not,
    }
}
