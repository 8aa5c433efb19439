//! When an incident counts as recovered, and what following that costs.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, IncidentPhase as Phase, Managed, Outcome, incident_condition::RECOVERED,
};

use super::{
    Surroundings, Vitals, is_recovered, needs_vitals,
    tests::{at, hypothesized, incident, judge, look},
};

fn working(template: &str) -> Surroundings {
    Surroundings {
        vitals: Some(Vitals::Working {
            steady_at: at(0),
            template: Some(template.into()),
        }),
        template: Some(template.into()),
        ..Surroundings::default()
    }
}

fn with(vitals: Vitals) -> Surroundings {
    Surroundings {
        vitals: Some(vitals),
        ..Surroundings::default()
    }
}

/// Does what `detect` does when the fault occurs.
fn fail(incident: &mut Incident, minute: i64) {
    let was_recovered = is_recovered(incident);
    let status = incident.state_mut();
    status.last_seen = Some(Time(at(minute)));
    if was_recovered {
        status.relapsed_at = Some(Time(at(minute)));
        status.wake_at.set(Function::Triage, at(minute));
    }
}

/// Looks only when the incident asks to be looked at. Says whether it did.
fn tick(incident: &mut Incident, around: &Surroundings, minute: i64) -> bool {
    let is_due = incident.wake_at().get(Function::Triage) <= Some(at(minute));
    if is_due {
        look(incident, around, minute);
    }
    is_due
}

/// A ready pod that began at minute -60, whose container has run since minute 0.
fn pod(container: &Value) -> Pod {
    let mut status = json!({
        "name": "app", "image": "app", "imageID": "", "ready": true, "restartCount": 0,
        "state": { "running": { "startedAt": at(0) } },
    });
    for (key, value) in container.as_object().unwrap() {
        status[key] = value.clone();
    }
    let ready = json!({ "type": "Ready", "status": "True", "lastTransitionTime": at(0) });
    let status = json!({ "phase": "Running", "startTime": at(-60), "conditions": [ready], "containerStatuses": [status] });
    serde_json::from_value(json!({ "status": status })).unwrap()
}

#[test]
fn a_container_between_two_crashes_is_not_steady() {
    let after_run_of = |minutes: i64| {
        let end = json!({ "exitCode": 1, "startedAt": at(-minutes), "finishedAt": at(0) });
        json!({ "restartCount": 3, "lastState": { "terminated": end } })
    };
    let waiting = json!({ "state": { "waiting": { "reason": "CrashLoopBackOff" } } });
    for (container, steady) in [
        (json!({}), Some(3)),
        (after_run_of(0), Some(3)),
        (after_run_of(4), Some(8)),
        (after_run_of(9), Some(10)),
        (after_run_of(50), Some(3)),
        (json!({ "restartCount": 10 }), Some(6)),
        (json!({ "restartCount": 1 }), Some(3)),
        (waiting, None),
    ] {
        let found = match Vitals::of_pods(&[pod(&json!({})), pod(&container)]) {
            Vitals::Working { steady_at, .. } => Some(steady_at),
            _ => None,
        };
        assert_eq!(found, steady.map(at), "{container}");
    }
}

#[test]
fn each_kind_of_subject_shows_its_own_vitals() {
    let up = json!({ "status": { "replicas": 1, "availableReplicas": 1, "updatedReplicas": 1 } });
    let ready =
        |status| json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } });
    let argo = |health| json!({ "status": { "health": { "status": health } } });
    let limited = json!({ "status": { "conditions": [{ "type": "ScalingActive", "status": "True" }, { "type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas" }] } });
    #[rustfmt::skip]
    let cases = [
        ("Deployment", Some(up.clone()), 1, None, "Working"),
        ("Deployment", Some(up), 0, None, "Failing"),
        ("Deployment", Some(json!({ "status": { "replicas": 1 } })), 1, None, "Failing"),
        ("Deployment", Some(json!({ "spec": { "replicas": 0 } })), 0, None, "Absent"),
        ("Deployment", None, 0, None, "Absent"),
        ("CronJob", Some(json!({ "spec": { "suspend": true } })), 0, None, "Absent"),
        ("CronJob", Some(json!({ "status": { "lastSuccessfulTime": at(-1) } })), 0, None, "Failing"),
        ("CronJob", Some(json!({ "status": { "lastSuccessfulTime": at(1) } })), 0, None, "Working"),
        ("Node", Some(ready("Unknown")), 0, None, "Failing"),
        ("Node", Some(ready("True")), 0, None, "Working"),
        ("Application", Some(argo("Progressing")), 0, None, "Failing"),
        ("Application", Some(argo("Healthy")), 0, None, "Working"),
        ("ScaledObject", Some(ready("True")), 0, Some(limited), "Failing"),
        ("ScaledObject", Some(ready("True")), 0, Some(json!({})), "Working"),
    ];
    for (kind, object, pods, autoscaler, expected) in cases {
        let mut incident = incident("api", "Rollout", "High");
        incident.spec.subject.kind = kind.into();
        if let Some(known) = stanch_kinds::Kind::named(kind) {
            incident.spec.subject.api_version = known.api_version.into();
        }
        let pods = vec![pod(&json!({})); pods];
        let vitals = Vitals::of(object.as_ref(), &pods, autoscaler.as_ref(), &incident);
        let found = format!("{vitals:?}");
        assert!(found.starts_with(expected), "{kind} {object:?}: {found}");
    }
}

#[test]
fn only_evidence_turns_it_true() {
    let steady_at = |minute| Vitals::Working {
        steady_at: at(minute),
        template: None,
    };
    for (class, vitals, minute, expected) in [
        ("Memory", steady_at(0), 2, false),
        ("Memory", steady_at(0), 3, true),
        ("Memory", steady_at(8), 7, false),
        ("Memory", steady_at(8), 8, true),
        ("Memory", Vitals::Failing("down".into()), 600, false),
        ("Memory", Vitals::Unknown("forbidden".into()), 600, false),
        ("Memory", Vitals::Absent("gone".into()), 59, false),
        ("Memory", Vitals::Absent("gone".into()), 60, true),
        ("Alert", steady_at(0), 59, false),
        ("Alert", steady_at(0), 60, true),
    ] {
        let mut incident = incident("api", class, "Critical");
        let phase = look(&mut incident, &Surroundings::default(), 0);
        let case = format!("{class} {vitals:?} at {minute}");
        assert_eq!(look(&mut incident, &with(vitals), minute), phase, "{case}");
        let status = incident.state();
        assert_eq!(status.conditions.is_true(RECOVERED), expected, "{case}");
        assert_eq!(status.conditions.is_false(RECOVERED), !expected, "{case}");
        assert_eq!(status.verdict, None, "{case}");
    }
}

#[test]
fn a_recovery_shows_within_five_minutes_whenever_it_comes() {
    for recovery in 1..20 {
        let mut incident = hypothesized(Outcome::Escalated);
        let shown = (1..60).find(|&minute| {
            let vitals = if minute < recovery {
                Vitals::Failing("down".into())
            } else {
                Vitals::Working {
                    steady_at: at(recovery + 3),
                    template: None,
                }
            };
            tick(&mut incident, &with(vitals), minute);
            is_recovered(&incident)
        });
        assert_eq!(shown, Some(recovery + 3));
    }
}

#[test]
fn a_workload_that_flaps_for_a_day_recovers_only_a_few_times() {
    for (period, most) in [(5, 1), (10, 1), (20, 2), (45, 3)] {
        let (mut incident, around) = (hypothesized(Outcome::Escalated), working("a"));
        let mut recoveries = 0;
        for minute in 1..24 * 60 {
            if minute % period == 0 {
                fail(&mut incident, minute);
            }
            let was = is_recovered(&incident);
            tick(&mut incident, &around, minute);
            recoveries += i32::from(!was && is_recovered(&incident));
            assert!(minute % period != 0 || !is_recovered(&incident));
        }
        assert_eq!(recoveries, most, "every {period} minutes");
    }
}

#[test]
fn after_a_relapse_a_new_template_is_believed_sooner_than_a_lull() {
    for (template, expected) in [("a", 25), ("fixed", 13)] {
        let mut incident = hypothesized(Outcome::Escalated);
        look(&mut incident, &working("a"), 3);
        fail(&mut incident, 10);
        look(&mut incident, &working("a"), 10);
        let shown = (11..60).find(|&minute| {
            tick(&mut incident, &working(template), minute);
            is_recovered(&incident)
        });
        assert_eq!(shown, Some(expected), "{template}");
    }
}

#[test]
fn notify_is_woken_at_a_recovery_and_at_a_relapse() {
    let mut incident = hypothesized(Outcome::Escalated);
    let told = json!([{ "channel": "pager", "told": ["Hypothesized/escalated"] }]);
    incident.state_mut().notifications = serde_json::from_value(told).unwrap();
    for (minute, fails, is_woken) in [(1, false, false), (3, false, true), (9, true, true)] {
        if fails {
            fail(&mut incident, minute);
        }
        look(&mut incident, &working("a"), minute);
        let wake = incident.wake_at().get(Function::Notify);
        assert_eq!(wake.is_some(), is_woken, "{minute}");
        incident.wake_at_mut().clear(Function::Notify);
    }
}

#[test]
fn a_confirmed_incident_is_followed_until_it_recovers_and_a_rejected_one_is_not() {
    let down = with(Vitals::Failing("down".into()));
    let mut rejected = hypothesized(Outcome::Escalated);
    judge(&mut rejected, "Rejected");
    look(&mut rejected, &down, 1);
    assert!(rejected.state().conditions.get(RECOVERED).is_none());
    assert!(!needs_vitals(&rejected, at(30)));

    let mut incident = hypothesized(Outcome::Escalated);
    judge(&mut incident, "Confirmed");
    assert_eq!(look(&mut incident, &down, 1), Phase::Resolved);
    for minute in 2..90 {
        tick(&mut incident, &down, minute);
        assert!(incident.state().conditions.is_false(RECOVERED));
    }
    (90..94).for_each(|minute| _ = tick(&mut incident, &working("a"), minute));
    assert!(is_recovered(&incident));
    assert!(incident.wake_at().get(Function::Triage) > Some(at(24 * 60)));
    fail(&mut incident, 100);
    assert_eq!(look(&mut incident, &working("a"), 100), Phase::Resolved);
    assert!(incident.state().conditions.is_false(RECOVERED));
}

#[test]
fn one_that_was_confirmed_before_the_condition_existed_is_left_alone() {
    let mut incident = incident("api", "Memory", "Critical");
    judge(&mut incident, "Confirmed");
    incident.state_mut().phase = Phase::Resolved;
    look(&mut incident, &working("a"), 10);
    assert!(incident.state().conditions.get(RECOVERED).is_none());
}

#[test]
fn only_an_incident_that_someone_may_be_waiting_on_is_looked_at_often() {
    let down = Vitals::Failing("down".into());
    for (class, severity, vitals, looks) in [
        ("Other", "Low", down.clone(), 0),
        ("Scheduling", "Low", down.clone(), 0),
        ("Alert", "Critical", down.clone(), 0),
        ("Memory", "High", Vitals::Unknown("forbidden".into()), 1),
        ("Memory", "High", working("a").vitals.unwrap(), 1),
        ("Memory", "High", down, 19),
    ] {
        let (mut incident, around) = (incident("api", class, severity), with(vitals));
        look(&mut incident, &around, 0);
        let taken = (1..60).filter(|&minute| tick(&mut incident, &around, minute));
        assert_eq!(taken.count(), looks, "{class} {severity} {around:?}");
    }
}
