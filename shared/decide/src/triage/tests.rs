use serde_json::{Value, json};
use stanch_api::{OnSensitiveData, Rules, Severity};

use super::*;
use crate::budget::Exhausted;

pub(crate) fn at(minutes: i64) -> Timestamp {
    "2030-01-01T12:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes)
}

pub(crate) fn incident(name: &str, class: &str, severity: &str) -> Incident {
    serde_json::from_value(json!({
        "metadata": { "name": name, "namespace": "shop", "uid": name, "generation": 1, "creationTimestamp": at(0) },
        "spec": {
            "fingerprint": "sha256:0", "reason": "OOMKilled", "signalClass": class,
            "subject": { "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name },
        },
        "status": { "phase": "Detected", "severity": severity, "count": 1, "lastSeen": at(0) },
    }))
    .unwrap()
}

pub(crate) fn request(name: &str, minute: i64, mut status: Value) -> RemediationRequest {
    status["phaseSince"] = json!(at(minute));
    serde_json::from_value(json!({
        "metadata": { "name": name, "creationTimestamp": at(minute) },
        "spec": {
            "incidentRef": { "name": "api", "uid": "api" }, "policyRef": "memory",
            "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "api" },
            "action": {
                "type": "SetContainerMemoryLimit",
                "setContainerMemoryLimit": { "container": "app", "previous": "256Mi", "desired": "384Mi" },
            },
        },
        "status": status,
    }))
    .unwrap()
}

/// Does what `investigate` does at its end.
pub(crate) fn conclude(incident: &mut Incident, outcome: Outcome, now: Timestamp) {
    let status = incident.state_mut();
    assert_eq!(status.phase, Phase::Investigating);
    status.phase = Phase::Hypothesized;
    status.outcome = Some(outcome);
    status.last_analysis_time = Some(Time(now));
    let found = json!({ "cause": "It needs more.", "nextStep": "Raise it.", "by": "rule" });
    status.hypothesis = serde_json::from_value(found).unwrap();
    status.wake_at.clear(Function::Investigate);
}

pub(crate) fn judge(incident: &mut Incident, decision: &str) {
    incident.state_mut().verdict = serde_json::from_value(json!({ "decision": decision })).unwrap();
}

/// One look, which must keep to the table that the API server enforces.
pub(super) fn look(incident: &mut Incident, around: &Surroundings, minute: i64) -> Phase {
    let from = incident.state().phase;
    advance(incident, around, at(minute));
    let to = incident.state().phase;
    assert!(
        from == to || from.successors().contains(&to),
        "{from} to {to}"
    );
    assert!(incident.wake_at().get(Function::Triage).is_some());
    to
}

pub(super) fn hypothesized(outcome: Outcome) -> Incident {
    let mut incident = incident("api", "Memory", "High");
    look(&mut incident, &Surroundings::default(), 0);
    conclude(&mut incident, outcome, at(0));
    incident
}

pub(super) fn mark(incident: &mut Incident, annotation: &str, value: &str) {
    let annotations = incident.metadata.annotations.get_or_insert_default();
    annotations.insert(annotation.to_owned(), value.to_owned());
}

fn with_requests(requests: impl Into<Vec<RemediationRequest>>) -> Surroundings {
    Surroundings {
        requests: requests.into(),
        ..Surroundings::default()
    }
}

fn with_health(health: Health) -> Surroundings {
    Surroundings {
        health: Some(health),
        ..Surroundings::default()
    }
}

fn decision(incident: &Incident) -> Option<Decision> {
    incident.state().verdict.as_ref().map(|v| v.decision)
}

#[test]
fn the_first_branch_of_the_tree_that_applies_wins() {
    // Every branch applies at first. Each row lifts the one before it.
    type Lift = fn(&mut Incident, &mut Surroundings);
    let rows: [(Lift, Phase, &str); 6] = [
        (
            |_, _| {},
            Phase::ManualReviewRequired,
            "SensitiveDataBlocking=True",
        ),
        (
            |_, a| a.findings.clear(),
            Phase::Suppressed,
            "Detected=True",
        ),
        (
            |i, _| i.state_mut().severity = Some(Severity::Medium),
            Phase::Suppressed,
            "BudgetAvailable=False",
        ),
        (
            |_, a| a.model.exhausted = None,
            Phase::Detected,
            "BudgetAvailable=True",
        ),
        (
            |_, a| a.policy.llm_endpoint_ref = Some("m".into()),
            Phase::Detected,
            "NoLLMEndpoint=True",
        ),
        (
            |_, a| a.model.endpoint = Endpoint::Ready,
            Phase::Investigating,
            "NoLLMEndpoint=False",
        ),
    ];
    let mut new = incident("api", "Other", "Low");
    let mut around = Surroundings::default();
    around.findings.push("leak".into());
    around.model.exhausted = Some(Exhausted::Analyses(1));
    for (lift, phase, last_condition) in rows {
        lift(&mut new, &mut around);
        let mut incident = new.clone();
        assert_eq!(look(&mut incident, &around, 0), phase);
        let mut conditions = incident.state().conditions.0.iter();
        let last = conditions
            .rfind(|c| c.r#type != condition::RECOVERED)
            .unwrap();
        assert_eq!(format!("{}={:?}", last.r#type, last.status), last_condition);
        assert_eq!(
            advance(&mut incident, &around, at(0)),
            [],
            "{phase} is stable"
        );
    }
}

#[test]
fn a_rule_needs_no_model_and_no_budget_unless_rules_are_disabled() {
    let mut around = Surroundings::default();
    around.model.exhausted = Some(Exhausted::Disabled);
    let mut covered = incident("api", "Memory", "High");
    assert_eq!(look(&mut covered, &around, 0), Phase::Investigating);
    assert_eq!(covered.state().dispatched_at, Some(Time(at(0))));
    assert_eq!(covered.wake_at().get(Function::Investigate), Some(at(0)));
    around.policy.rules = Rules::Disabled;
    assert_eq!(
        look(&mut incident("api", "Memory", "High"), &around, 0),
        Phase::Suppressed
    );
}

#[test]
fn a_suppressed_incident_is_investigated_once_it_gets_worse_or_the_policy_allows() {
    let around = Surroundings::default();
    let mut incident = incident("api", "Memory", "Low");
    assert_eq!(look(&mut incident, &around, 0), Phase::Suppressed);
    let mut policy = around.policy.clone();
    assert!(!is_affected(&incident, &policy, &around.model, at(1)));
    policy.min_severity_for_investigation = Severity::Low;
    assert!(is_affected(&incident, &policy, &around.model, at(1)));
    incident.state_mut().severity = Some(Severity::High);
    assert_eq!(look(&mut incident, &around, 1), Phase::Investigating);
}

#[test]
fn a_spent_budget_is_looked_at_again_at_midnight() {
    let mut around = Surroundings::default();
    around.model.exhausted = Some(Exhausted::Analyses(1));
    let mut incident = incident("api", "Other", "High");
    incident.state_mut().last_seen = Some(Time(at(700)));
    look(&mut incident, &around, 700);
    assert_eq!(incident.wake_at().get(Function::Triage), Some(at(720)));
}

#[test]
fn a_finding_blocks_until_the_last_is_cleared_and_does_not_reach_back() {
    let mut around = Surroundings::default();
    around.findings.extend(["a".into(), "b".into()]);
    let mut past = hypothesized(Outcome::Escalated);
    assert_eq!(look(&mut past, &around, 1), Phase::Hypothesized);

    let mut low = incident("api", "Memory", "Low");
    look(&mut low, &Surroundings::default(), 0);
    assert_eq!(look(&mut low, &around, 1), Phase::Suppressed);
    low.state_mut().severity = Some(Severity::High);
    assert_eq!(look(&mut low, &around, 2), Phase::Detected);
    assert_eq!(look(&mut low, &around, 2), Phase::ManualReviewRequired);
    around.findings.pop();
    assert_eq!(look(&mut low, &around, 3), Phase::ManualReviewRequired);
    around.findings.pop();
    assert_eq!(look(&mut low, &around, 4), Phase::Detected);
    assert_eq!(low.wake_at().get(Function::Triage), Some(at(4)));
    assert_eq!(look(&mut low, &around, 4), Phase::Investigating);

    around.findings.push("a".into());
    around.policy.on_sensitive_data_active = OnSensitiveData::RulesOnly;
    assert_eq!(
        look(&mut incident("api", "Memory", "High"), &around, 0),
        Phase::Investigating
    );
}

#[test]
fn a_held_incident_is_neither_investigated_nor_resolved_by_stanch() {
    let around = with_health(Health::Gone);
    let mut early = incident("api", "Memory", "High");
    mark(&mut early, names::HOLD_ANNOTATION, "true");
    assert_eq!(look(&mut early, &around, 0), Phase::ManualReviewRequired);
    assert_eq!(look(&mut early, &around, 500), Phase::ManualReviewRequired);
    early.metadata.annotations = None;
    assert_eq!(look(&mut early, &around, 500), Phase::Detected);

    let mut late = hypothesized(Outcome::Proposed);
    let fixed = with_requests([request("a", 5, json!({ "phase": "Succeeded" }))]);
    mark(&mut late, names::HOLD_ANNOTATION, "true");
    assert_eq!(look(&mut late, &fixed, 5), Phase::Hypothesized);
    mark(&mut late, names::HOLD_ANNOTATION, "false");
    assert_eq!(look(&mut late, &fixed, 6), Phase::Resolved);
}

#[test]
fn a_phase_that_an_admin_set_stands_until_it_is_released() {
    let mut incident = incident("api", "Memory", "High");
    incident.state_mut().phase = Phase::ManualReviewRequired;
    let around = Surroundings::default();
    assert_eq!(look(&mut incident, &around, 0), Phase::ManualReviewRequired);
    mark(&mut incident, names::HOLD_ANNOTATION, "false");
    assert_eq!(look(&mut incident, &around, 1), Phase::Detected);
}

#[test]
fn a_verdict_resolves_from_every_open_phase_and_only_rejected_cancels() {
    let around = with_requests([
        request("a", 0, json!({ "phase": "Denied" })),
        request("b", 1, json!({ "phase": "AwaitingApproval" })),
    ]);
    for phase in Phase::ALL.into_iter().filter(|phase| !phase.is_closed()) {
        for (verdict, cancelled) in [("Confirmed", 0), ("Rejected", 1)] {
            let mut incident = incident("api", "Memory", "High");
            incident.state_mut().phase = phase;
            judge(&mut incident, verdict);
            assert_eq!(look(&mut incident, &around, 2), Phase::Resolved);
            assert!(
                incident
                    .state()
                    .conditions
                    .is_true(condition::VERDICT_RECEIVED)
            );
            assert_eq!(to_cancel(&incident, &around.requests).count(), cancelled);
        }
    }
}

#[test]
fn each_end_of_a_request_has_its_consequence() {
    use {Outcome::*, Phase::*};
    for (status, phase, outcome) in [
        (json!({ "phase": "Succeeded" }), Resolved, Proposed),
        (
            json!({ "phase": "NeedsIntervention" }),
            Hypothesized,
            Proposed,
        ),
        (json!({ "phase": "Denied" }), Hypothesized, Escalated),
        (json!({ "phase": "Expired" }), Hypothesized, Escalated),
        (
            json!({ "phase": "Failed", "reason": "PodsPending" }),
            Hypothesized,
            Escalated,
        ),
        (
            json!({ "phase": "Failed", "reason": "KilledAgain" }),
            Investigating,
            Escalated,
        ),
        (json!({ "phase": "Superseded" }), Investigating, Escalated),
    ] {
        let mut incident = hypothesized(Proposed);
        let around = with_requests([request("a", 1, status.clone())]);
        assert_eq!(look(&mut incident, &around, 1), phase, "{status}");
        assert_eq!(incident.state().outcome, Some(outcome), "{status}");
        assert_eq!(
            decision(&incident),
            (phase == Resolved).then_some(Decision::Fixed)
        );
        if phase == Investigating {
            conclude(&mut incident, Escalated, at(1));
            assert_eq!(
                look(&mut incident, &around, 1),
                Hypothesized,
                "one retry each"
            );
        }
    }
}

#[test]
fn a_revert_that_succeeds_is_no_fix() {
    let mut revert = request("undo", 9, json!({ "phase": "Succeeded" }));
    revert.spec.revert_of = Some("a".into());
    let around = with_requests([request("a", 5, json!({ "phase": "Failed" })), revert]);
    let mut incident = hypothesized(Outcome::Proposed);
    assert_eq!(look(&mut incident, &around, 9), Phase::Hypothesized);
    assert_eq!(incident.state().outcome, Some(Outcome::Escalated));
    assert_eq!(incident.state().remediation_requests, ["a", "undo"]);
}

#[test]
fn a_plan_that_keeps_being_superseded_goes_to_a_person() {
    let mut incident = hypothesized(Outcome::Proposed);
    let mut around = Surroundings::default();
    for (name, is_retried) in [("a", true), ("b", true), ("c", false)] {
        around
            .requests
            .push(request(name, 1, json!({ "phase": "Superseded" })));
        assert_eq!(
            look(&mut incident, &around, 1) == Phase::Investigating,
            is_retried
        );
        if is_retried {
            conclude(&mut incident, Outcome::Proposed, at(1));
        }
    }
    assert_eq!(incident.state().outcome, Some(Outcome::Escalated));
}

#[test]
fn a_deleted_request_counts_as_cancelled_and_is_not_proposed_again() {
    let mut incident = hypothesized(Outcome::Proposed);
    look(
        &mut incident,
        &with_requests([request("a", 1, json!({ "phase": "PRCreated" }))]),
        1,
    );
    look(&mut incident, &Surroundings::default(), 2);
    assert_eq!(incident.state().outcome, Some(Outcome::Escalated));
    incident.state_mut().last_seen = Some(Time(at(50)));
    assert_eq!(
        look(&mut incident, &Surroundings::default(), 50),
        Phase::Hypothesized
    );
}

#[test]
fn a_symptom_that_never_stops_is_analysed_ever_more_rarely() {
    let mut incident = hypothesized(Outcome::Escalated);
    let mut analyses = Vec::new();
    for minute in (5..7 * 24 * 60).step_by(5) {
        incident.state_mut().last_seen = Some(Time(at(minute)));
        if look(&mut incident, &Surroundings::default(), minute) == Phase::Investigating {
            conclude(&mut incident, Outcome::Escalated, at(minute));
            analyses.push(minute);
        }
    }
    assert_eq!(analyses[..3], [30, 90, 210]);
    assert_eq!(analyses.len(), 11);
    assert!(
        incident
            .state()
            .conditions
            .is_true(condition::REINVESTIGATED)
    );
    assert!(incident.state().timeline.len() <= MAX_TIMELINE);
}

#[test]
fn only_a_person_can_skip_the_cooldown() {
    let around = Surroundings::default();
    let mut incident = hypothesized(Outcome::Escalated);
    assert_eq!(
        look(&mut incident, &around, 45),
        Phase::Hypothesized,
        "no new signal"
    );
    mark(&mut incident, names::REINVESTIGATE_ANNOTATION, "true");
    assert_eq!(look(&mut incident, &around, 46), Phase::Investigating);
    let patch = metadata_patch(&incident).unwrap();
    assert_eq!(
        patch["metadata"]["annotations"],
        json!({ names::REINVESTIGATE_ANNOTATION: null })
    );
    assert_eq!(
        patch["metadata"]["labels"][names::PHASE_LABEL],
        "Investigating"
    );
}

#[test]
fn a_fix_that_a_silence_withheld_is_proposed_when_it_ends() {
    let spec = json!({ "selector": { "workload": "a*" }, "until": at(20) });
    let mut around = Surroundings::default();
    around
        .silences
        .push(Silence::new("s", serde_json::from_value(spec).unwrap()));
    let mut incident = hypothesized(Outcome::Escalated);
    assert_eq!(look(&mut incident, &around, 18), Phase::Hypothesized);
    assert_eq!(incident.wake_at().get(Function::Triage), Some(at(20)));
    assert_eq!(look(&mut incident, &around, 20), Phase::Investigating);
}

#[test]
fn silence_alone_is_not_recovery() {
    let mut manual = with_health(Health::Healthy);
    manual.policy.auto_resolve = false;
    let mut busy = with_health(Health::Healthy);
    busy.requests
        .push(request("a", 0, json!({ "phase": "AwaitingApproval" })));
    for (around, minute, is_quiet) in [
        (with_health(Health::Healthy), 59, false),
        (with_health(Health::Healthy), 60, true),
        (with_health(Health::Gone), 60, true),
        (with_health(Health::Unhealthy("down".into())), 600, false),
        (with_health(Health::Unknown("forbidden".into())), 600, false),
        (manual, 600, false),
        (busy, 600, false),
    ] {
        let mut incident = hypothesized(Outcome::Escalated);
        look(&mut incident, &around, minute);
        assert_eq!(
            decision(&incident),
            is_quiet.then_some(Decision::Quiet),
            "{around:?}"
        );
    }
}

#[test]
fn an_escalation_that_awaits_evidence_is_looked_at_again_soon_and_ever_less_often() {
    let around = Surroundings::default();
    let awaiting = |analysed: i64, seen: i64| {
        let mut incident = hypothesized(Outcome::Escalated);
        let status = incident.state_mut();
        status.conditions.set(
            condition::AWAITING_EVIDENCE,
            true,
            "Inconclusive",
            "",
            at(0),
        );
        status.dispatched_at = Some(Time(at(analysed)));
        status.last_analysis_time = Some(Time(at(analysed)));
        status.last_seen = Some(Time(at(seen)));
        incident
    };
    for (analysed, seen, minute, expected) in [
        (0, 1, 1, Phase::Investigating),
        (0, 0, 1, Phase::Hypothesized),
        (10, 11, 14, Phase::Hypothesized),
        (10, 11, 15, Phase::Investigating),
        (30, 31, 50, Phase::Hypothesized),
    ] {
        let phase = look(&mut awaiting(analysed, seen), &around, minute);
        assert_eq!(phase, expected, "{analysed} {seen} {minute}");
    }
}

#[test]
fn retention_ends_in_deletion_but_not_under_a_running_request() {
    const DAY: i64 = 24 * 60;
    let around = Surroundings::default();
    let mut incident = hypothesized(Outcome::Escalated);
    judge(&mut incident, "Rejected");
    look(&mut incident, &around, 0);
    assert_eq!(incident.wake_at().get(Function::Triage), Some(at(7 * DAY)));
    assert_eq!(look(&mut incident, &around, 7 * DAY - 1), Phase::Resolved);
    assert_eq!(look(&mut incident, &around, 7 * DAY), Phase::PostMortemed);
    assert_eq!(incident.wake_at().get(Function::Triage), Some(at(37 * DAY)));
    assert!(!is_expired(&incident, &around, at(37 * DAY - 1)));
    assert!(is_expired(&incident, &around, at(37 * DAY)));
    let running = with_requests([request("a", 0, json!({ "phase": "Verifying" }))]);
    assert!(!is_expired(&incident, &running, at(37 * DAY)));
}
