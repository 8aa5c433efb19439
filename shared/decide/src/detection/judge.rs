//! Grouping signals into faults, each under its workload and the SREWatch that selects it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;
use stanch_api::{
    About, Candidate, DetectionPolicySpec, EventType, FindingSource, Ignore, IncidentSpec, Labels,
    ObjectRef, Origin, SREWatch, Severity, Shape, Signal, SignalClass, Source,
};
use stanch_redact::{Redacted, SecretKind};

use super::{
    Fault, Reservation, Snapshot,
    blame::Blamed,
    classify::class_of,
    explain::explained,
    fault::fingerprint,
    marks::Occurrence,
    observe::{self, Sighting},
    severity,
    snapshot::Place,
    weigh::{Scales, Weight},
};
use crate::workload::Workload;

pub struct Court<'a> {
    /// The cluster's identity.
    pub cluster: &'a str,
    pub snapshot: &'a Snapshot,
    pub watches: &'a [SREWatch],
    /// The policy in force for each `detectionPolicyRef`.
    pub policies: &'a BTreeMap<Option<String>, DetectionPolicySpec>,
    pub now: Timestamp,
}

/// A fault while its signals are being heard.
struct Case<'a> {
    fault: Fault,
    policy: &'a DetectionPolicySpec,
    workload: Option<&'a Workload>,
    stated_severity: Option<Severity>,
    /// The lowest bar that any of its sources sets.
    bar: Option<Weight>,
    failing: BTreeSet<String>,
    since: i64,
    until: i64,
}

/// The namespace that an SREWatch must cover to select this subject.
pub fn home_of(subject: &ObjectRef) -> Option<&str> {
    if subject.kind == "Namespace" {
        Some(&subject.name)
    } else {
        subject.namespace.as_deref()
    }
}

impl<'a> Court<'a> {
    /// The faults of the watched workloads, causes before their consequences.
    pub fn faults(&self, signals: &[Signal]) -> Vec<Fault> {
        let mut by_object: BTreeMap<&About, Vec<(&Signal, &Source)>> = BTreeMap::new();
        for signal in signals {
            for source in &signal.sources {
                by_object
                    .entry(&source.about)
                    .or_default()
                    .push((signal, source));
            }
        }
        let mut cases = BTreeMap::new();
        for (about, heard) in by_object {
            let place = self.snapshot.place(about);
            let Some(watch) = self.watch_of(&place) else {
                continue;
            };
            let Some(policy) = self.policies.get(&watch.spec.detection_policy_ref) else {
                continue;
            };
            let live = self.live_symptoms(&place);
            for (signal, source) in heard {
                let scales = Scales {
                    policy,
                    snapshot: self.snapshot,
                    place: &place,
                    live: &live,
                    observed_at: signal.observed_at,
                    now: self.now,
                };
                let renamed = self.renamed(&signal.shape, source, &place, &live);
                let (own, message) = match &renamed {
                    Some(renamed) => (&renamed.shape, &renamed.message),
                    None => (&signal.shape, &signal.message),
                };
                let root = scales.cause_of(own, class_of(own, &about.object));
                let (shape, message, counted) = match root {
                    Some(root) => (&root.shape, &root.message, &root.source),
                    None => (own, message, source),
                };
                let class = class_of(shape, &about.object);
                let case = cases
                    .entry((place.subject.clone(), shape.clone(), watch.name_any()))
                    .or_insert_with(|| {
                        Case::new(
                            self.fault(&place.subject, shape, class, message, watch),
                            policy,
                            place.workload(),
                        )
                    });
                if policy.ignore.iter().any(|rule| ignores(rule, &case.fault)) {
                    case.fault.reservation = Some(Reservation::Ignored);
                    case.fault.set_aside.insert(counted.id, counted.count);
                    continue;
                }
                case.stated_severity = case.stated_severity.max(signal.severity);
                case.note_secrets(signal.shape.origin, &signal.secrets);
                case.hear(counted, scales.weigh(shape, class, counted), &scales);
                if let Some(root) = root {
                    case.note_secrets(Origin::Status, &root.secrets);
                    case.hear_consequence(signal, source);
                }
            }
        }
        // Shapes that differ only in the order of a list, or in origin, are one fault.
        let mut merged: BTreeMap<_, Case> = BTreeMap::new();
        for case in cases.into_values() {
            let key = (
                case.fault.class,
                case.fault.spec.fingerprint.clone(),
                case.fault.spec.subject.uid.clone(),
            );
            match merged.get_mut(&key) {
                Some(first) => first.merge(case),
                None => drop(merged.insert(key, case)),
            }
        }
        let mut faults: Vec<_> = merged
            .into_values()
            .map(|case| case.close(self.snapshot))
            .collect();
        faults.sort_by_key(|fault| (fault.reservation.is_some(), fault.class, fault.origin));
        faults
    }

    fn live_symptoms(&self, place: &Place) -> Vec<Sighting> {
        let Some(object) = place.object else {
            return Vec::new();
        };
        let mut live = observe::status(object);
        for sighting in &mut live {
            if let Some(cause) = explained(&sighting.shape, &sighting.source, object, self.snapshot)
            {
                (sighting.shape, sighting.message) = (cause.shape, cause.message);
            }
        }
        live
    }

    /// The same occurrence as it is understood now. A runtime may label an exit as an OOM kill late.
    fn renamed(
        &self,
        told: &Shape,
        source: &Source,
        place: &Place,
        live: &[Sighting],
    ) -> Option<Sighting> {
        let is_relabelled = |live: &&Sighting| {
            told.exit_code.is_some()
                && live.source.id == source.id
                && live.shape.reason != told.reason
        };
        let relabelled = live.iter().find(is_relabelled).cloned();
        relabelled.or_else(|| explained(told, source, place.object?, self.snapshot))
    }

    fn watch_of(&self, place: &Place) -> Option<&'a SREWatch> {
        let namespace = home_of(&place.subject);
        let home = namespace.and_then(|name| self.snapshot.get(&Snapshot::namespace(name)));
        let of_template = place
            .workload()
            .and_then(|w| w.template.metadata.as_ref()?.labels.as_ref());
        let none = Labels::new();
        let objects = place.top.into_iter().chain(place.object);
        let mut labels: Vec<_> = objects.map(|object| &object.metadata.labels).collect();
        labels.extend(of_template);
        if labels.is_empty() {
            labels.push(&none);
        }
        let namespace_labels = home.map_or(&none, |home| &home.metadata.labels);
        SREWatch::winner(
            self.watches,
            Candidate {
                namespace,
                namespace_labels,
                labels: &labels,
            },
        )
    }

    fn fault(
        &self,
        subject: &ObjectRef,
        shape: &Shape,
        class: SignalClass,
        message: &Redacted,
        watch: &SREWatch,
    ) -> Fault {
        Fault {
            spec: IncidentSpec {
                fingerprint: fingerprint(self.cluster, subject, shape),
                subject: subject.clone(),
                reason: shape.reason.to_string(),
                r#type: EventType::Warning,
                reporting_controller: Some(shape.reporter.to_string())
                    .filter(|name| !name.is_empty()),
                symptom: Some(shape.symptom.clone()),
                signal_class: Some(class),
                container: shape.container.clone(),
            },
            class,
            origin: shape.origin,
            exit_code: shape.exit_code,
            watch: (watch.namespace().unwrap_or_default(), watch.name_any()),
            severity: Severity::Low,
            message: message.clone(),
            consequences: Vec::new(),
            blamed: Blamed::by(subject, shape, message, self.snapshot.family()),
            secrets: Vec::new(),
            occurrences: BTreeMap::new(),
            set_aside: BTreeMap::new(),
            stands_at: None,
            reservation: None,
        }
    }
}

impl<'a> Case<'a> {
    fn new(fault: Fault, policy: &'a DetectionPolicySpec, workload: Option<&'a Workload>) -> Self {
        Self {
            fault,
            policy,
            workload,
            stated_severity: None,
            bar: None,
            failing: BTreeSet::new(),
            since: i64::MAX,
            until: 0,
        }
    }

    fn note_secrets(&mut self, origin: Origin, kinds: &[SecretKind]) {
        let source = match origin {
            Origin::Status => FindingSource::Status,
            Origin::Event => FindingSource::Event,
            Origin::Alert => FindingSource::Alert,
        };
        if !kinds.is_empty()
            && !self
                .fault
                .secrets
                .iter()
                .any(|noted| noted.0 == source && noted.1 == kinds)
        {
            self.fault.secrets.push((source, kinds.to_vec()));
        }
    }

    fn hear(&mut self, source: &Source, weighed: Result<Weight, Reservation>, scales: &Scales) {
        let weight = match weighed {
            Ok(weight) => weight,
            Err(reservation) => {
                self.fault.reservation = Some(reservation);
                self.fault.set_aside.insert(source.id, source.count);
                return;
            }
        };
        self.occur(source.id, Occurrence::of(source, true));
        self.lower_bar(weight);
        let observed = scales.observed_at.as_second();
        self.since = self.since.min(if source.first > 0 {
            source.first.min(observed)
        } else {
            observed
        });
        self.until = self.until.max(if weight.standing {
            scales.now.as_second()
        } else {
            source.last
        });
        if weight.standing {
            // Nothing in the cluster can confirm that an alert still fires.
            let at = if self.fault.origin == Origin::Alert {
                scales.observed_at
            } else {
                scales.now
            };
            self.fault.stands_at = self.fault.stands_at.max(Some(at));
            if source.about.object.kind == "Pod" {
                self.failing.insert(source.about.object.name.clone());
            }
        }
    }

    fn hear_consequence(&mut self, signal: &Signal, source: &Source) {
        self.occur(source.id, Occurrence::of(source, false));
        let told = Redacted::new(format!("{}: {}", signal.shape.reason, signal.shape.symptom));
        if !self.fault.consequences.contains(&told) {
            self.fault.consequences.push(told);
        }
    }

    fn occur(&mut self, id: u64, occurrence: Occurrence) {
        let known = self.fault.occurrences.entry(id).or_insert(occurrence);
        if occurrence.count > known.count {
            *known = occurrence;
        }
    }

    fn lower_bar(&mut self, weight: Weight) {
        let bar = self.bar.get_or_insert(weight);
        bar.min_count = bar.min_count.min(weight.min_count);
        bar.min_seconds = bar.min_seconds.min(weight.min_seconds);
    }

    fn merge(&mut self, other: Self) {
        other.bar.into_iter().for_each(|bar| self.lower_bar(bar));
        other
            .fault
            .occurrences
            .into_iter()
            .for_each(|(id, occurrence)| self.occur(id, occurrence));
        self.fault.set_aside.extend(other.fault.set_aside);
        self.fault.secrets.extend(other.fault.secrets);
        self.fault.consequences.extend(other.fault.consequences);
        self.fault.stands_at = self.fault.stands_at.max(other.fault.stands_at);
        self.failing.extend(other.failing);
        self.since = self.since.min(other.since);
        self.until = self.until.max(other.until);
    }

    fn close(self, snapshot: &Snapshot) -> Fault {
        let mut fault = self.fault;
        let Some(bar) = self.bar else { return fault };
        let threshold = self
            .policy
            .thresholds
            .iter()
            .find(|threshold| threshold.class == fault.class);
        let min_count = threshold.and_then(|t| t.min_count).unwrap_or(bar.min_count);
        let min_seconds = threshold
            .and_then(|t| t.r#for)
            .map_or(bar.min_seconds, |wait| wait.0.as_secs());
        let lasted = self.until.saturating_sub(self.since).max(0);
        fault.reservation = if fault.count().max(1) < min_count {
            Some(Reservation::TooFew)
        } else {
            (lasted < min_seconds).then_some(Reservation::TooBrief)
        };
        let failing = self.failing.len().try_into().unwrap_or(i32::MAX);
        let outage = match self.workload {
            Some(workload) => workload.outage(failing),
            None => snapshot.family().outage(&fault.spec.subject, &self.failing),
        };
        let stated = threshold.and_then(|t| t.severity).or(self.stated_severity);
        fault.severity = stated.unwrap_or_else(|| severity::of(&fault, outage, lasted));
        fault
    }
}

fn ignores(rule: &Ignore, fault: &Fault) -> bool {
    let spec = &fault.spec;
    let fits = |pattern: &Option<String>, text: Option<&str>| {
        pattern.as_ref().is_none_or(|pattern| {
            text.is_some_and(|text| stanch_api::names::is_like(pattern, text))
        })
    };
    rule.class.is_none_or(|class| class == fault.class)
        && fits(&rule.reason, Some(&spec.reason))
        && fits(&rule.namespace, home_of(&spec.subject))
        && fits(&rule.kind, Some(&spec.subject.kind))
        && fits(&rule.name, Some(&spec.subject.name))
        && fits(&rule.container, spec.container.as_deref())
        && fits(
            &rule.message.as_ref().map(|part| format!("*{part}*")),
            Some(&fault.message),
        )
}
