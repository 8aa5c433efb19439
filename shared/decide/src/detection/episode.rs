//! Which incident a fault belongs to: an open one, a new episode, or none.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ObjectMeta};
use stanch_api::{
    Decision, Function, Incident, IncidentPhase, IncidentSpec, Managed, ObjectRef, Origin,
    Severity, SignalClass,
    incident_condition::{AWAITING_EVIDENCE, RECOVERED, SUBJECT_REPLACED},
    names,
};
use stanch_redact::Redacted;

use super::{
    Fault,
    marks::Marks,
    observe::NODE_LOST,
    pod::{OOM_KILLED, UNCONFIRMED_KILL},
};
use crate::workload::{SIGKILL, SIGTERM, autoscaler::AT_CEILING};

/// A symptom that has not been seen for this long has stopped.
const STOPPED_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// A state that outlasts Stanch's own verdict by this long was not ended by it after all.
const OUTLASTS_VERDICT_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// A symptom that only goes on moves `lastSeen` no more often than this.
const HEARTBEAT: SignedDuration = SignedDuration::from_mins(1);
/// An occurrence from this long before a recovery may have been on its way, and still undoes it.
const SYMPTOM_LAG: SignedDuration = SignedDuration::from_mins(3);
/// Past this many open incidents for one reason on one workload, the message is taken to vary in a
/// way that masking does not know.
const MAX_VARIANTS: usize = 3;
const MAX_RELATED: usize = 8;
const MAX_RELATED_BYTES: usize = 320;

pub enum Step {
    /// Call [`count_into`] on the incident at this index.
    Count(usize),
    /// Create this incident, and then call [`count_into`] on it.
    Open(Box<Incident>),
    Skip,
}

/// `incidents` are those of the fault's subject and of the workloads that it blames.
pub fn step(fault: &Fault, incidents: &[Incident], now: Timestamp) -> Step {
    if fault.occurrences.is_empty() {
        return Step::Skip;
    }
    let is_open = |incident: &Incident| !incident.state().phase.is_closed();
    let own = || {
        incidents
            .iter()
            .enumerate()
            .filter(|(_, incident)| is_about(incident, fault))
    };
    let open = || own().filter(|(_, incident)| is_open(incident));
    let variants = || {
        open().filter(|(_, incident)| {
            incident.spec.reason == fault.spec.reason
                && incident.spec.signal_class == Some(fault.class)
        })
    };
    let home = open()
        .find(|(_, incident)| incident.spec.fingerprint == fault.spec.fingerprint)
        .or_else(|| {
            open().find(|(_, incident)| takes_in(incident, fault) && !has_stopped(incident, now))
        })
        .or_else(|| {
            variants()
                .nth(MAX_VARIANTS - 1)
                .filter(|_| fault.class == SignalClass::Other)
        });
    if let Some((index, _)) = home {
        return Step::Count(index);
    }
    let is_told = |workload: &ObjectRef| {
        incidents.iter().any(|incident| {
            is_open(incident)
                && incident.spec.subject.has_name_of(workload)
                && incident.state().severity > Some(Severity::Low)
                && !crate::triage::is_recovered(incident)
        })
    };
    if fault.blamed.is_explained(is_told) {
        return Step::Skip;
    }
    if let Some((index, closed)) = previous(fault, incidents) {
        let by_a_person = closed.state().verdict.as_ref().is_some_and(|verdict| {
            matches!(verdict.decision, Decision::Confirmed | Decision::Rejected)
        });
        let is_worse =
            Some(fault.severity) > closed.state().severity && fault.reservation.is_none();
        let has_returned = has_news(fault, closed);
        if by_a_person && !is_worse && !(has_returned && has_stopped(closed, now)) {
            return Step::Count(index);
        }
        let ended = closed
            .state()
            .resolved_at
            .as_ref()
            .or(closed.state().last_seen.as_ref());
        let outlasts = fault
            .stands_at
            .zip(ended)
            .is_some_and(|(at, ended)| at >= ended.0 + OUTLASTS_VERDICT_AFTER);
        if !(has_returned || outlasts || (by_a_person && fault.stands_at.is_some())) {
            return Step::Skip;
        }
    }
    if fault.reservation.is_some() {
        return Step::Skip;
    }
    Step::Open(Box::new(next_episode(fault, incidents)))
}

/// The open incidents of an earlier object with the name of this fault's subject, which `triage`
/// has yet to see as replaced.
pub fn of_namesakes<'a>(
    fault: &'a Fault,
    incidents: &'a [Incident],
) -> impl Iterator<Item = &'a Incident> {
    incidents.iter().filter(|incident| {
        let status = incident.state();
        incident.spec.subject.has_name_of(&fault.spec.subject)
            && !is_about(incident, fault)
            && !status.phase.is_closed()
            && !status.conditions.is_true(SUBJECT_REPLACED)
            && !crate::triage::is_unborn(incident)
    })
}

/// The incident's class. One that began with an unconfirmed kill is about memory once it has taken in
/// a confirmed one, though its spec cannot change.
pub fn class_now(incident: &Incident) -> Option<SignalClass> {
    let mut related = incident.state().related_symptoms.iter();
    if is_unconfirmed_kill(incident) && related.any(|symptom| symptom.starts_with(OOM_KILLED)) {
        Some(SignalClass::Memory)
    } else {
        incident.spec.signal_class
    }
}

fn symptom_of(spec: &IncidentSpec) -> &str {
    spec.symptom.as_deref().unwrap_or_default()
}

fn is_unconfirmed_kill(incident: &Incident) -> bool {
    let symptom = symptom_of(&incident.spec);
    incident.spec.signal_class == Some(SignalClass::CrashLoop)
        && symptom.ends_with(UNCONFIRMED_KILL)
}

fn is_about(incident: &Incident, fault: &Fault) -> bool {
    let (theirs, ours) = (&incident.spec.subject, &fault.spec.subject);
    theirs.has_name_of(ours)
        && (theirs.uid.is_none() || ours.uid.is_none() || theirs.uid == ours.uid)
}

fn has_stopped(incident: &Incident, now: Timestamp) -> bool {
    let last_seen = incident.state().last_seen.as_ref();
    last_seen.is_some_and(|seen| now >= seen.0 + STOPPED_AFTER)
}

/// The latest closed incident that had this fault.
fn previous<'a>(fault: &Fault, incidents: &'a [Incident]) -> Option<(usize, &'a Incident)> {
    let closed = incidents.iter().enumerate().filter(|(_, incident)| {
        incident.state().phase.is_closed() && is_about(incident, fault) && has_had(incident, fault)
    });
    closed.max_by_key(|(_, incident)| (&incident.state().last_seen, episode_of(incident)))
}

/// An open incident takes in any symptom of its class. A closed one answers only for those it had.
fn has_had(closed: &Incident, fault: &Fault) -> bool {
    let was_counted = || {
        let marks = Marks::read(closed.state().marks.as_deref());
        let mut occurrences = fault.occurrences.iter();
        occurrences.all(|(&id, occurrence)| marks.gain(id, occurrence).is_none())
    };
    closed.spec.fingerprint == fault.spec.fingerprint
        || (takes_in(closed, fault)
            && ((class_now(closed) != Some(fault.class) && fault.class != SignalClass::Memory)
                || closed.state().related_symptoms.contains(&as_related(fault))
                || was_counted()))
}

fn as_related(fault: &Fault) -> Redacted {
    let symptom = fault.spec.symptom.as_deref().unwrap_or_default();
    Redacted::new(format!("{}: {symptom}", fault.spec.reason)).truncated(MAX_RELATED_BYTES)
}

/// Whether any occurrence came after all that the closed incident saw. Times are compared with the
/// reporters' own, so a skewed clock neither hides a return nor fakes one.
fn has_news(fault: &Fault, closed: &Incident) -> bool {
    let marks = Marks::read(closed.state().marks.as_deref());
    let seen = closed
        .state()
        .last_seen
        .as_ref()
        .map_or(0, |seen| seen.0.as_second());
    let latest = marks.latest().min(seen);
    fault.occurrences.iter().any(|(&id, occurrence)| {
        occurrence.counts
            && marks.gain(id, occurrence).is_some()
            && (occurrence.last == 0 || occurrence.last >= latest)
    })
}

/// Whether the fault is the incident's own in other words, or follows from it.
fn takes_in(incident: &Incident, fault: &Fault) -> bool {
    use SignalClass as C;
    let (theirs, ours) = (&incident.spec, &fault.spec);
    let Some(class) = class_now(incident) else {
        return false;
    };
    let same_container = theirs.container.is_none()
        || ours.container.is_none()
        || theirs.container == ours.container;
    let stops_pods = matches!(
        class,
        C::Memory
            | C::CrashLoop
            | C::ImagePull
            | C::ContainerConfig
            | C::Probe
            | C::Scheduling
            | C::Volume
            | C::Eviction
            | C::Quota
            | C::Node
    );
    match (class, fault.class) {
        (C::Other | C::Alert, _) => false,
        // The alerts of kube-prometheus restate what Stanch sees for itself.
        (_, C::Alert) => ours.reason.starts_with("Kube"),
        (_, C::Rollout | C::Job) if stops_pods => true,
        // The loss of a node must be told under its own name.
        (C::Node, C::Node) => ours.reason != NODE_LOST || theirs.reason == NODE_LOST,
        (C::Autoscaler, C::Autoscaler) => {
            (theirs.reason == AT_CEILING) == (ours.reason == AT_CEILING)
        }
        (C::Memory, C::CrashLoop) => {
            same_container && fault.exit_code.is_none_or(|code| code == SIGKILL)
        }
        (C::CrashLoop, C::Memory) => same_container && is_unconfirmed_kill(incident),
        (C::Probe, C::CrashLoop) => {
            // A program that a failed probe stops exits with whatever code it likes.
            let kills = |symptom: &str| {
                ["liveness", "startup"]
                    .iter()
                    .any(|probe| symptom.to_lowercase().starts_with(probe))
            };
            same_container
                && (matches!(fault.exit_code, Some(0 | SIGKILL | SIGTERM))
                    || theirs.symptom.as_deref().is_some_and(kills))
        }
        // The pressure that evicted a pod also taints the node against its replacement.
        (C::Eviction, C::Scheduling) => {
            let (eviction, wait) = (symptom_of(theirs), symptom_of(ours));
            // A newer scheduler does not name the taint, which then has to be the only obstacle.
            let obstacles = wait.split(". ").next().unwrap_or_default();
            eviction.contains("low on resource")
                && (obstacles.contains("-pressure")
                    || (obstacles.ends_with("taint(s)") && !obstacles.contains(',')))
        }
        (C::Memory | C::CrashLoop, C::Probe) => same_container,
        // Containers that share an image, or a missing Secret, share the fault.
        (C::ImagePull | C::ContainerConfig, _) if theirs.symptom == ours.symptom => true,
        _ => class == fault.class && same_container,
    }
}

fn episode_of(incident: &Incident) -> u32 {
    let name = incident.name_any();
    name.rsplit('-')
        .next()
        .and_then(|number| number.parse().ok())
        .unwrap_or(0)
}

/// Its name derives from the fingerprint, so two attempts to open it cannot make two.
fn next_episode(fault: &Fault, incidents: &[Incident]) -> Incident {
    let earlier = incidents
        .iter()
        .filter(|incident| incident.spec.fingerprint == fault.spec.fingerprint);
    let episode = earlier.map(episode_of).max().unwrap_or(0).saturating_add(1);
    let hash = fault.spec.fingerprint.trim_start_matches("sha256:");
    let (namespace, watch) = &fault.watch;
    let mut labels = fault.spec.subject.workload_labels();
    labels.extend(
        [
            (names::SIGNAL_CLASS_LABEL, fault.class.to_string()),
            (names::SEVERITY_LABEL, fault.severity.to_string()),
            (names::FINGERPRINT_LABEL, hash[..16].to_owned()),
            (names::WATCH_LABEL, names::label_value(watch)),
            (names::PHASE_LABEL, IncidentPhase::Detected.to_string()),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    let detector = match fault.origin {
        Origin::Status => "status",
        Origin::Event => "events",
        Origin::Alert => "alertmanager",
    };
    let annotations = [
        (
            names::FULL_FINGERPRINT_ANNOTATION,
            fault.spec.fingerprint.as_str(),
        ),
        (names::FIRST_DETECTOR_ANNOTATION, detector),
    ];
    Incident {
        metadata: ObjectMeta {
            name: Some(names::dns_label(
                &fault.spec.subject.name,
                &format!("{}-{episode}", &hash[..10]),
            )),
            namespace: Some(namespace.clone()),
            labels: Some(labels),
            annotations: Some(
                annotations
                    .map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into(),
            ),
            ..ObjectMeta::default()
        },
        spec: fault.spec.clone(),
        status: None,
    }
}

/// When the incident recovered, if this fault may undo that. A relapse pages, so it takes a fault
/// that would have opened an incident, and an alert about a workload fires on after its cause.
fn relapse_counts_from(incident: &Incident, fault: &Fault) -> Option<Timestamp> {
    let recovered = incident.state().conditions.get(RECOVERED)?;
    let is_echo = fault.origin == Origin::Alert && incident.spec.signal_class != Some(fault.class);
    (crate::triage::may_relapse(incident) && fault.reservation.is_none() && !is_echo)
        .then_some(recovered.last_transition_time.0)
}

/// Counts what is new in the fault. Doing it again changes nothing.
///
/// `others` are the subject's incidents, from which a new episode takes over the marks.
pub fn count_into(
    incident: &mut Incident,
    fault: &Fault,
    others: &[Incident],
    cooldown: SignedDuration,
    now: Timestamp,
) {
    // Kubernetes keeps whole seconds.
    let second = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let is_own = incident.spec.fingerprint == fault.spec.fingerprint;
    let confirms = fault.class == SignalClass::Memory
        && is_unconfirmed_kill(incident)
        && class_now(incident) != Some(fault.class);
    let is_same_class = confirms || class_now(incident) == Some(fault.class);
    let recovered_at = relapse_counts_from(incident, fault);
    let status = incident.state_mut();
    let is_first = status.severity.is_none();
    let inherited = previous(fault, others)
        .filter(|_| is_first)
        .and_then(|(_, closed)| closed.state().marks.as_deref());
    let mut marks = Marks::read(status.marks.as_deref().or(inherited));
    // A state whose Events are yet to come is shown as one occurrence meanwhile.
    let counted = if marks.has_counted() {
        status.count.unwrap_or(0)
    } else {
        0
    };
    let gain = marks.advance(&fault.occurrences);
    let seen_before = status.last_seen.clone();

    if confirms {
        status.related_symptoms.insert(0, as_related(fault));
        status.related_symptoms.truncate(MAX_RELATED);
    }
    let has_news = gain.is_some() || confirms;
    if has_news || is_first {
        status.count = Some((counted + gain.filter(|_| is_same_class).unwrap_or(0)).max(1));
        status.marks = Some(marks.to_string());
        status.first_seen.get_or_insert(second.clone());
        status.last_seen = seen_before.clone().max(Some(second));
        if is_same_class {
            status.latest_message = Some(fault.message.clone());
        }
        let other_words = (!is_own).then(|| as_related(fault));
        for related in other_words
            .iter()
            .chain(&fault.consequences)
            .map(|text| text.truncated(MAX_RELATED_BYTES))
        {
            if status.related_symptoms.len() < MAX_RELATED
                && !status.related_symptoms.contains(&related)
            {
                status.related_symptoms.push(related);
            }
        }
    } else if let Some(at) = fault.stands_at
        && seen_before
            .as_ref()
            .is_none_or(|seen| at >= seen.0 + HEARTBEAT)
    {
        status.last_seen = Some(second);
    }
    let is_back = |recovered: Timestamp| {
        let since = (recovered - SYMPTOM_LAG).as_second();
        let mut times = fault.occurrences.values().map(|occurrence| occurrence.last);
        fault.stands_at >= Some(recovered) || (has_news && times.any(|at| at == 0 || at >= since))
    };
    if recovered_at.is_some_and(is_back) {
        status.relapsed_at = Some(Time(now));
        status.wake_at.set(Function::Triage, now);
    }
    if status.phase.is_closed() {
        return;
    }
    let wake =
        if Some(fault.severity) > status.severity && (is_first || fault.reservation.is_none()) {
            status.severity = Some(fault.severity);
            Some(now)
        } else if has_news && status.conditions.is_true(AWAITING_EVIDENCE) {
            Some(now)
        } else if gain > Some(0)
            && matches!(
                status.phase,
                IncidentPhase::Hypothesized | IncidentPhase::Suppressed
            )
        {
            // The first news after an analysis is due when its cooldown ends; later news waits a whole one.
            let analysed = status.last_analysis_time.as_ref();
            let is_first_news =
                analysed.filter(|&at| seen_before.as_ref() <= Some(at) || now < at.0 + cooldown);
            Some(is_first_news.map_or(now + cooldown, |at| now.max(at.0 + cooldown)))
        } else {
            None
        };
    if let Some(at) = wake
        && status
            .wake_at
            .get(Function::Triage)
            .is_none_or(|planned| at < planned || at == now)
    {
        status.wake_at.set(Function::Triage, at);
    }
}
