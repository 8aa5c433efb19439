//! Proposing a fix as soon as the RemediationPolicy that stood in its way has changed.

use jiff::SignedDuration;
use kube::ResourceExt;
use stanch_api::{
    Incident, IncidentPhase, Managed, Outcome, PolicyBasis, RemediationPhase, RemediationPolicy,
};

use super::{MAX_COOLDOWN, Step};
use crate::propose::policies;

/// The reason of the Reinvestigated condition for this. Such an investigation asks no model.
pub const POLICY_CHANGED: &str = "PolicyChanged";

/// Enough for a person to get a policy right. More means that something keeps rewriting it.
const PROMPT_RETRIES: u32 = 5;
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// What the incident's fix was last weighed against, unless more than a policy is in its way.
fn awaited_policy(incident: &Incident) -> Option<&PolicyBasis> {
    let status = incident.state();
    let basis = status.policy_basis.as_ref()?;
    let was_refused = basis.request.as_ref().is_none_or(|name| {
        let last = status.remediation.as_ref();
        last.is_some_and(|last| last.name == *name && last.phase == RemediationPhase::Denied)
    });
    let is_escalated =
        status.phase == IncidentPhase::Hypothesized && status.outcome == Some(Outcome::Escalated);
    (is_escalated && was_refused).then_some(basis)
}

/// Whether the incident is worth a look under these policies. It needs nothing of the subject, so
/// that a changed policy costs nothing for each incident that it cannot concern.
pub fn may_be_allowed_now(incident: &Incident, all: &[RemediationPolicy]) -> bool {
    awaited_policy(incident).is_some_and(|basis| {
        policies::in_scope(all, incident, basis.action)
            .any(|policy| Some(policies::version(policy)) != basis.policy)
    })
}

impl Step<'_> {
    /// Says whether it has started an investigation.
    pub(super) fn follow_policy(&mut self) -> bool {
        let Some(name) = self.changed_policy() else {
            return false;
        };
        let status = self.status();
        let retries = status.policy_retries.unwrap_or(0);
        let wait = retries
            .checked_sub(PROMPT_RETRIES)
            .map(|beyond| MAX_COOLDOWN.min(FIRST_WAIT * (1 << beyond.min(16))));
        let due = wait.zip(status.last_analysis_time.as_ref());
        let due = due.map(|(wait, analysed)| analysed.0 + wait);
        if let Some(due) = due.filter(|due| *due > self.now) {
            self.look_again_at(due);
            return false;
        }
        self.status_mut().policy_retries = Some(retries.saturating_add(1));
        let why = format!("The RemediationPolicy {name} may now allow the fix");
        self.reinvestigate(POLICY_CHANGED, &why);
        true
    }

    /// The name of the policy that covers the fix, unless the fix was weighed against it as it is.
    fn changed_policy(&self) -> Option<String> {
        let basis = awaited_policy(self.incident)?;
        let labels = &self.around.subject.as_ref()?.labels;
        let all = &self.around.remediation_policies;
        let policy = policies::covering(all, self.incident, basis.action, labels)?;
        (Some(policies::version(policy)) != basis.policy).then(|| policy.name_any())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use stanch_api::{Function, names};

    use super::*;
    use crate::triage::{
        LiveSubject, Surroundings,
        tests::{at, conclude, hypothesized, look, mark, request},
    };

    fn policy(name: &str, generation: i64, differences: &Value) -> RemediationPolicy {
        let mut spec = json!({
            "requestNamespaces": ["shop"], "targets": { "namespaces": ["shop"] },
            "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
            "actions": [{ "type": "SetContainerMemoryLimit" }],
        });
        for (key, value) in differences.as_object().into_iter().flatten() {
            spec[key] = value.clone();
        }
        let metadata = json!({ "name": name, "uid": "u", "generation": generation });
        from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
    }

    fn plain(name: &str, generation: i64) -> RemediationPolicy {
        policy(name, generation, &Value::Null)
    }

    fn weighed(policy: Option<&str>, request: Option<&str>) -> Incident {
        let mut incident = hypothesized(request.map_or(Outcome::Escalated, |_| Outcome::Proposed));
        let basis =
            json!({ "action": "SetContainerMemoryLimit", "policy": policy, "request": request });
        incident.state_mut().policy_basis = from_value(basis).unwrap();
        incident
    }

    fn under(policies: impl Into<Vec<RemediationPolicy>>) -> Surroundings {
        Surroundings {
            remediation_policies: policies.into(),
            subject: Some(LiveSubject {
                uid: None,
                labels: [("tier".to_owned(), "web".to_owned())].into(),
            }),
            ..Surroundings::default()
        }
    }

    #[test]
    fn only_a_change_to_the_policy_that_covers_the_fix_starts_an_investigation() {
        let other = |differences| vec![policy("b", 1, &differences)];
        let tier = |tier| {
            let selector = json!({ "matchLabels": { "tier": tier } });
            other(json!({ "targets": { "namespaces": ["shop"], "objectSelector": selector } }))
        };
        let known = Some("b/u/1");
        #[rustfmt::skip]
        let cases = [
            ("there is still none", None, vec![], false, false),
            ("one is applied", None, vec![plain("b", 1)], true, true),
            ("it selects the subject", None, tier("web"), true, true),
            ("it selects others", None, tier("db"), true, false),
            ("another namespace", None, other(json!({ "targets": { "namespaces": ["bank"] } })), false, false),
            ("another requester", None, other(json!({ "requestNamespaces": ["bank"] })), false, false),
            ("another action", None, other(json!({ "actions": [{ "type": "RollbackImage" }] })), false, false),
            ("it is as it was", known, vec![plain("b", 1)], false, false),
            ("it is edited", known, vec![plain("b", 2)], true, true),
            ("it is made again", Some("b/old/1"), vec![plain("b", 1)], true, true),
            ("it is deleted", known, vec![], false, false),
            ("it is deleted, and another is left", known, vec![plain("c", 1)], true, true),
            ("one comes before it", known, vec![plain("b", 1), plain("a", 1)], true, true),
            ("one comes after it", known, vec![plain("b", 1), plain("c", 1)], true, false),
        ];
        for (case, before, policies, is_woken, is_investigated) in cases {
            let mut incident = weighed(before, None);
            assert_eq!(may_be_allowed_now(&incident, &policies), is_woken, "{case}");
            let phase = look(&mut incident, &under(policies), 1);
            assert_eq!(
                phase == IncidentPhase::Investigating,
                is_investigated,
                "{case}"
            );
        }
    }

    #[test]
    fn of_the_ends_of_a_request_only_a_denial_waits_for_a_policy() {
        for (phase, generation, is_investigated) in [
            ("Denied", 2, true),
            ("Denied", 1, false),
            ("AwaitingApproval", 2, false),
            ("Cancelled", 2, false),
            ("Failed", 2, false),
            ("Expired", 2, false),
        ] {
            let mut incident = weighed(Some("b/u/1"), Some("fix"));
            let mut around = under([plain("b", generation)]);
            around.requests = vec![request("fix", 1, json!({ "phase": phase }))];
            let now = look(&mut incident, &around, 1);
            assert_eq!(
                now == IncidentPhase::Investigating,
                is_investigated,
                "{phase} {generation}"
            );
        }
    }

    #[test]
    fn a_policy_moves_no_incident_that_is_held_or_was_escalated_for_another_reason() {
        let mut held = weighed(None, None);
        mark(&mut held, names::HOLD_ANNOTATION, "true");
        for mut incident in [held, hypothesized(Outcome::Escalated)] {
            let phase = look(&mut incident, &under([plain("b", 1)]), 1);
            assert_eq!(phase, IncidentPhase::Hypothesized);
        }
    }

    #[test]
    fn a_policy_that_is_rewritten_every_minute_is_followed_ever_more_rarely() {
        let mut incident = weighed(None, None);
        let mut analyses = Vec::new();
        for minute in 1..24 * 60 {
            let around = under([plain("b", minute)]);
            if look(&mut incident, &around, minute) == IncidentPhase::Investigating {
                conclude(&mut incident, Outcome::Escalated, at(minute));
                analyses.push(minute);
            } else if minute == 7 {
                assert_eq!(incident.wake_at().get(Function::Triage), Some(at(8)));
            }
        }
        assert_eq!(analyses[..9], [1, 2, 3, 4, 5, 6, 8, 12, 20]);
        assert_eq!(analyses.len(), 15);
    }
}
