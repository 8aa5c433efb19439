//! An incident whose subject was deleted and made again. What the new object does is another
//! incident's, so this one ends as soon as its requests have.

use serde::Deserialize;
use serde_json::Value;
use stanch_api::{Incident, Labels, Managed, incident_condition::SUBJECT_REPLACED};

use super::Step;
use crate::detection::is_readable;

/// The reason of the SubjectReplaced condition while Stanch may give the verdict.
pub const ENDS_BY_ITSELF: &str = "EndsByItself";

/// The object that now has the subject's kind and name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LiveSubject {
    pub uid: Option<String>,
    pub labels: Labels,
}

impl LiveSubject {
    pub fn of(object: &Value) -> Option<Self> {
        Self::deserialize(&object["metadata"]).ok()
    }
}

pub fn is_replaced(incident: &Incident) -> bool {
    incident.state().conditions.is_true(SUBJECT_REPLACED)
}

/// Whether the subject could change what happens next. At the first look, `detect` has just read it.
pub fn needs_subject(incident: &Incident) -> bool {
    let status = incident.state();
    let subject = &incident.spec.subject;
    // An Event may name any kind, even a Secret, or one whose API is down.
    let is_watched = subject.uid.is_some()
        && is_readable(&subject.api_version, &subject.kind)
        && !status.timeline.is_empty();
    !status.phase.is_closed()
        && !is_replaced(incident)
        && (is_watched || status.policy_basis.is_some())
}

impl Step<'_> {
    pub(super) fn note_replacement(&mut self) {
        let subject = &self.incident.spec.subject;
        let live = self.around.subject.as_ref().and_then(|s| s.uid.as_ref());
        let differs = subject.uid.as_ref().zip(live).is_some_and(|(a, b)| a != b);
        let is_known = is_replaced(self.incident);
        if !(differs || is_known) {
            return;
        }
        let what = format!("{subject} was deleted and made again");
        let reason = if self.may_resolve_itself() {
            ENDS_BY_ITSELF
        } else {
            "AwaitsVerdict"
        };
        self.set(SUBJECT_REPLACED, true, reason, &what);
        if !is_known {
            self.record(SUBJECT_REPLACED, what);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stanch_api::{Decision, IncidentPhase::*, Outcome, Severity, names};

    use super::*;
    use crate::{
        notify::Brief,
        triage::{
            Health, Surroundings,
            tests::{at, hypothesized, incident, look, mark, request},
        },
    };

    /// The subject's name now belongs to this object, which is as broken as the old one was.
    fn beside(uid: &str) -> Surroundings {
        Surroundings {
            subject: LiveSubject::of(&json!({ "metadata": { "uid": uid } })),
            health: Some(Health::Unhealthy("it is down".into())),
            ..Surroundings::default()
        }
    }

    fn of_old(mut incident: Incident) -> Incident {
        incident.spec.subject.uid = Some("old".into());
        incident
    }

    #[test]
    fn it_ends_at_once_unless_a_request_or_a_person_holds_it() {
        type Change = fn(&mut Incident, &mut Surroundings);
        fn with(phase: &str) -> Vec<stanch_api::RemediationRequest> {
            vec![request("fix", 0, json!({ "phase": phase }))]
        }
        #[rustfmt::skip]
        let cases: [(&str, Change, bool, bool); 9] = [
            ("it is replaced", |_, _| {}, false, true),
            ("its request ended over that", |_, a| a.requests = with("Superseded"), false, true),
            ("its symptom went on", |i, _| i.state_mut().last_analysis_time.as_mut().unwrap().0 = at(-60), false, true),
            ("its request is open", |_, a| a.requests = with("AwaitingApproval"), true, false),
            ("it is the same object", |_, a| *a = beside("old"), true, false),
            ("it cannot be read", |_, a| a.subject = None, true, false),
            ("the incident has no UID", |i, _| i.spec.subject.uid = None, true, false),
            ("a person holds it", |i, _| mark(i, names::HOLD_ANNOTATION, "true"), true, false),
            ("autoResolve is off", |_, a| a.policy.auto_resolve = false, true, false),
        ];
        for (case, change, waits, ends) in cases {
            let (mut incident, mut around) =
                (of_old(hypothesized(Outcome::Escalated)), beside("new"));
            change(&mut incident, &mut around);
            look(&mut incident, &around, 5);
            assert_eq!(Brief::of(&incident).waits_for_person, waits, "{case}");
            let decision = incident.state().verdict.as_ref().map(|v| v.decision);
            assert_eq!(decision, ends.then_some(Decision::Quiet), "{case}");
        }
    }

    #[test]
    fn it_ends_once_its_request_has_with_no_further_reading_of_the_subject() {
        let (mut incident, mut around) = (of_old(hypothesized(Outcome::Proposed)), beside("new"));
        around.requests = vec![request("fix", 0, json!({ "phase": "AwaitingApproval" }))];
        assert!(needs_subject(&incident));
        assert_eq!(look(&mut incident, &around, 90), Hypothesized);
        assert!(!needs_subject(&incident));
        let ended = Surroundings {
            requests: vec![request("fix", 91, json!({ "phase": "Superseded" }))],
            ..Surroundings::default()
        };
        assert_eq!(look(&mut incident, &ended, 91), Resolved);
    }

    #[test]
    fn it_is_never_investigated_and_a_finding_still_needs_a_person() {
        let mut around = beside("new");
        let mut minor = of_old(incident("api", "Memory", "Low"));
        assert_eq!(look(&mut minor, &around, 0), Suppressed);
        minor.state_mut().severity = Some(Severity::High);
        assert_eq!(look(&mut minor, &around, 1), Resolved);

        let mut blocked = of_old(incident("api", "Memory", "High"));
        around.findings.push("leak".into());
        assert_eq!(look(&mut blocked, &around, 0), ManualReviewRequired);
        assert_eq!(look(&mut blocked, &around, 90), ManualReviewRequired);
        assert!(Brief::of(&blocked).waits_for_person);
        around.findings.clear();
        assert_eq!(look(&mut blocked, &around, 91), Detected);
        assert_eq!(look(&mut blocked, &around, 91), Resolved);
    }
}
