//! Which function hears of which change to a Stanch object. Any other change wakes nobody.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use crate::{Function, IncidentPhase, Kind, Look, RemediationPhase, Severity, WakeAt};

/// The few fields of any Stanch object that routing depends on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Routable {
    metadata: Metadata,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    uid: String,
    generation: Option<i64>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    annotations: Annotations,
    labels: WatchLabel,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Annotations {
    #[serde(rename = "stanch.dev/cancel")]
    cancel: Option<String>,
    #[serde(rename = "stanch.dev/reinvestigate")]
    reinvestigate: Option<String>,
    #[serde(rename = "stanch.dev/hold")]
    hold: Option<String>,
    #[serde(rename = "stanch.dev/end-page")]
    end_page: Option<String>,
    #[serde(rename = "stanch.dev/first-detector")]
    first_detector: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct WatchLabel {
    #[serde(rename = "stanch.dev/srewatch")]
    watch: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    phase: String,
    severity: Option<Severity>,
    verdict: Option<IgnoredAny>,
    pull_request: Option<IgnoredAny>,
    conditions: Vec<Condition>,
    wake_at: WakeAt,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// What a change asks for, beyond the timers of [`Routable::due`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// This function looks at the object now.
    To(Function),
    /// `config` looks at every object of this kind, whose status may name the changed one.
    Recheck(Kind),
    /// `config` counts the open incidents of the SREWatch with this label value again.
    Recount { namespace: String, watch: String },
}

impl Routable {
    pub fn look(&self, kind: Kind) -> Look {
        Look {
            kind,
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            urgent: self.is_urgent(kind),
            open_incidents: None,
        }
    }

    /// A channel may have a page to send, and must keep to one queue so that its rounds never overlap.
    pub fn is_urgent(&self, kind: Kind) -> bool {
        kind == Kind::NotificationChannel
            || (kind == Kind::Incident && self.status.severity == Some(Severity::Critical))
    }

    /// Whether this is an open incident of the SREWatch with this label value.
    pub fn is_open_under(&self, namespace: Option<&str>, watch: &str) -> bool {
        self.metadata.labels.watch.as_deref() == Some(watch)
            && self.metadata.namespace.as_deref() == namespace
            && self.is_open()
    }

    /// Drops what [`Self::routes`] will not need of an earlier version.
    pub fn shrink(&mut self) {
        let conditions = &mut self.status.conditions;
        conditions.retain(|condition| condition.r#type == crate::READY);
        conditions.shrink_to_fit();
        self.status.wake_at = WakeAt::default();
    }

    fn phase<'a, P: Deserialize<'a> + Default>(&'a self) -> P {
        let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new;
        P::deserialize(name(&self.status.phase)).unwrap_or_default()
    }

    fn is_open(&self) -> bool {
        !self.phase::<IncidentPhase>().is_closed()
    }

    fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == crate::READY && condition.status == "True")
    }

    /// The function that answers for the object as it stands.
    fn owner(&self, kind: Kind) -> Option<Function> {
        Some(match kind {
            Kind::Incident | Kind::SensitiveDataFinding => Function::Triage,
            Kind::SREWatch | Kind::DetectionPolicy | Kind::InvestigationPolicy => Function::Config,
            Kind::LLMEndpoint => Function::Investigate,
            Kind::NotificationChannel => Function::Notify,
            Kind::RemediationSettings | Kind::RemediationPolicy => Function::Policy,
            Kind::RemediationRequest => {
                let phase: RemediationPhase = self.phase();
                let closer = self
                    .metadata
                    .deletion_timestamp
                    .map(|_| Function::PullRequest);
                return phase.owner(self.status.pull_request.is_some()).or(closer);
            }
        })
    }

    /// When each function must look. An entry stands until that function has done its work, so the
    /// forwarder may send it again and again.
    pub fn due(&self, kind: Kind) -> BTreeSet<(Function, Timestamp)> {
        let Self { metadata, status } = self;
        // `detect` has created it and is about to write its status, which wakes `triage`.
        let half_made = metadata.annotations.first_detector.is_some() && status.severity.is_none();
        let unread = !self.is_observed() && !half_made;
        let judged = kind == Kind::Incident && status.verdict.is_some() && self.is_open();
        let mut due: BTreeSet<_> = status.wake_at.0.clone().into_iter().collect();
        if let Some(created) = metadata.creation_timestamp.filter(|_| half_made) {
            due.insert((Function::Triage, created + crate::HALF_MADE_FOR));
        }
        if kind == Kind::Incident && metadata.deletion_timestamp.is_some() {
            due.insert((Function::Notify, Timestamp::UNIX_EPOCH));
        }
        if let Some(owner) = self.owner(kind)
            && (unread || judged)
        {
            // Long past by any clock, and different for each generation.
            let at_once = Timestamp::from_second(metadata.generation.unwrap_or_default());
            due.insert((owner, at_once.unwrap_or_default()));
        }
        due
    }

    /// Routes a change from `old`, which is `None` when the object is seen for the first time.
    pub fn routes(&self, kind: Kind, old: Option<&Self>) -> Vec<Route> {
        let changed = |differs: fn(&Self, &Self) -> bool| old.is_none_or(|old| differs(old, self));
        let now = &self.metadata.annotations;
        let unset = Annotations::default();
        let before = old.map_or(&unset, |old| &old.metadata.annotations);
        let raised = |before: &Option<String>, now: &Option<String>| {
            before != now && now.as_deref() == Some("true")
        };
        let edited = changed(|old, new| old.metadata.generation != new.metadata.generation);
        let mut routes = Vec::new();
        match kind {
            Kind::Incident => {
                // It may have been released while nobody watched.
                let waits = old.is_none() && self.status.phase == "ManualReviewRequired";
                let asked = raised(&before.reinvestigate, &now.reinvestigate)
                    || before.end_page != now.end_page;
                if asked || waits || (before.hold != now.hold && self.is_open()) {
                    routes.push(Route::To(Function::Triage));
                }
                if old.is_some_and(Self::is_open) != self.is_open() {
                    routes.extend(self.recount());
                }
            }
            Kind::RemediationRequest => {
                let deleting = self.metadata.deletion_timestamp.is_some()
                    && old.is_none_or(|old| old.metadata.deletion_timestamp.is_none());
                if deleting || raised(&before.cancel, &now.cancel) {
                    routes.extend(self.owner(kind).map(Route::To));
                }
            }
            // An earlier version stored it with no time at which to look for its namespace.
            Kind::SensitiveDataFinding
                if old.is_none() && self.is_observed() && self.status.wake_at.is_empty() =>
            {
                routes.push(Route::To(Function::Triage));
            }
            Kind::LLMEndpoint if changed(|old, new| old.status.phase != new.status.phase) => {
                routes.extend(dependents(kind));
            }
            Kind::NotificationChannel if changed(|old, new| old.is_ready() != new.is_ready()) => {
                routes.extend(dependents(kind));
            }
            // One that is seen again after a restart has been acted on.
            Kind::RemediationPolicy if edited && (old.is_some() || !self.is_observed()) => {
                routes.extend(dependents(kind));
            }
            Kind::DetectionPolicy
            | Kind::InvestigationPolicy
            | Kind::RemediationSettings
            | Kind::SREWatch
                if edited =>
            {
                routes.extend(dependents(kind));
            }
            _ => {}
        }
        routes
    }

    /// Routes the object's deletion.
    pub fn routes_when_deleted(&self, kind: Kind) -> Vec<Route> {
        let mut routes = dependents(kind);
        match kind {
            Kind::Incident => {
                routes.push(Route::To(Function::Triage));
                routes.extend(self.recount().filter(|_| self.is_open()));
            }
            Kind::RemediationRequest => {
                routes.extend([Function::Policy, Function::Triage].map(Route::To));
            }
            Kind::SREWatch
            | Kind::SensitiveDataFinding
            | Kind::RemediationSettings
            | Kind::RemediationPolicy => {
                routes.extend(self.owner(kind).map(Route::To));
            }
            _ => {}
        }
        routes
    }

    fn recount(&self) -> Option<Route> {
        Some(Route::Recount {
            namespace: self.metadata.namespace.clone()?,
            watch: self.metadata.labels.watch.clone()?,
        })
    }
}

/// Who else acts on what an object of this kind says.
fn dependents(kind: Kind) -> Vec<Route> {
    const TRIAGE: Route = Route::To(Function::Triage);
    const WATCHES: Route = Route::Recheck(Kind::SREWatch);
    match kind {
        Kind::InvestigationPolicy => vec![TRIAGE, WATCHES],
        Kind::RemediationSettings | Kind::RemediationPolicy => vec![TRIAGE],
        Kind::LLMEndpoint => vec![TRIAGE, Route::Recheck(Kind::InvestigationPolicy)],
        Kind::DetectionPolicy | Kind::NotificationChannel | Kind::SREWatch => vec![WATCHES],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::names;

    fn object(annotations: &Value, status: &Value) -> Routable {
        let labels = json!({ names::WATCH_LABEL: "all" });
        let metadata = json!({ "namespace": "shop", "generation": 1, "annotations": annotations, "labels": labels });
        serde_json::from_value(json!({ "metadata": metadata, "status": status })).unwrap()
    }

    fn in_phase(phase: &str, annotations: &Value) -> Routable {
        object(
            annotations,
            &json!({ "observedGeneration": 1, "phase": phase }),
        )
    }

    fn due(kind: Kind, object: &Routable) -> Vec<Function> {
        object.due(kind).into_iter().map(|(to, _)| to).collect()
    }

    #[test]
    fn an_object_is_due_at_once_until_its_owner_has_read_it() {
        let new = object(&json!({}), &json!({}));
        assert_eq!(due(Kind::RemediationRequest, &new), [Function::Policy]);
        assert_eq!(due(Kind::SREWatch, &new), [Function::Config]);
        assert_eq!(due(Kind::Incident, &new), [Function::Triage]);
        assert_eq!(due(Kind::Incident, &in_phase("Detected", &json!({}))), []);
    }

    #[test]
    fn an_incident_wakes_nobody_until_detect_has_written_its_status() {
        let made = json!({ names::FIRST_DETECTOR_ANNOTATION: "status" });
        assert_eq!(due(Kind::Incident, &object(&made, &json!({}))), []);
        let written = object(&made, &json!({ "severity": "Low" }));
        assert_eq!(due(Kind::Incident, &written), [Function::Triage]);
    }

    #[test]
    fn a_count_wakes_nobody_and_a_verdict_wakes_triage_until_it_is_taken() {
        let status = |phase: &str, more: &str, value: Value| {
            object(
                &json!({}),
                &json!({ "observedGeneration": 1, "phase": phase, more: value }),
            )
        };
        let counted = status("Hypothesized", "count", json!(2));
        let before = status("Hypothesized", "count", json!(1));
        assert_eq!(counted.routes(Kind::Incident, Some(&before)), []);
        assert_eq!(due(Kind::Incident, &counted), []);
        let verdict = json!({ "decision": "Confirmed" });
        let judged = status("Hypothesized", "verdict", verdict.clone());
        assert_eq!(due(Kind::Incident, &judged), [Function::Triage]);
        assert_eq!(
            due(Kind::Incident, &status("Resolved", "verdict", verdict)),
            []
        );
    }

    #[test]
    fn triage_hears_of_a_remediation_policy_that_is_new_edited_or_deleted() {
        let (kind, triage) = (Kind::RemediationPolicy, Route::To(Function::Triage));
        let (new, read) = (object(&json!({}), &json!({})), in_phase("", &json!({})));
        let mut edited = read.clone();
        edited.metadata.generation = Some(2);
        for (now, before, is_told) in [
            (&new, None, true),
            (&read, Some(&new), false),
            (&read, None, false),
            (&edited, Some(&read), true),
            (&edited, None, true),
        ] {
            assert_eq!(now.routes(kind, before).contains(&triage), is_told);
        }
        assert!(read.routes_when_deleted(kind).contains(&triage));
    }

    #[test]
    fn annotations_wake_the_owner_once() {
        for (kind, phase, annotation, owner, when_removed) in [
            (
                Kind::Incident,
                "Hypothesized",
                names::REINVESTIGATE_ANNOTATION,
                Function::Triage,
                0,
            ),
            (
                Kind::Incident,
                "Detected",
                names::HOLD_ANNOTATION,
                Function::Triage,
                1,
            ),
            (
                Kind::RemediationRequest,
                "Verifying",
                names::CANCEL_ANNOTATION,
                Function::Verify,
                0,
            ),
        ] {
            let plain = in_phase(phase, &json!({}));
            let marked = in_phase(phase, &json!({ annotation: "true" }));
            assert_eq!(marked.routes(kind, Some(&plain)), [Route::To(owner)]);
            assert_eq!(marked.routes(kind, Some(&marked)), []);
            assert_eq!(plain.routes(kind, Some(&marked)).len(), when_removed);
        }
    }
}
