//! Counting, waking `triage`, and what happens after a verdict.

use SignalClass::{Memory, Other, Scheduling};
use kube::ResourceExt;
use stanch_api::Function;

use super::*;

fn killed_at(second: i64) -> [Value; 1] {
    [pod(1, restarted("OOMKilled", 137, second))]
}

#[test]
fn an_updated_event_adds_its_increase_in_either_api() {
    let warning = |more| [with(event(&deployment(1, 1), "Odd", "it is odd", 2), more)];
    let mut detector = Detector::seeing(&warning(json!({})));
    assert_eq!(
        detector
            .see(&warning(json!({ "count": 5 })))
            .see(&warning(json!({ "count": 3 })))
            .summary(),
        [(Other, 5)]
    );
    assert_eq!(
        detector
            .see(&warning(json!({ "count": null, "series": { "count": 9 } })))
            .summary(),
        [(Other, 9)]
    );
}

#[test]
fn only_an_open_incident_of_an_earlier_object_is_a_namesake() {
    type Change = fn(&mut Incident);
    let all = [&[deployment(4, 3), replica_set()][..], &killed_at(0)].concat();
    let (signals, snapshot) = dump(&all).signals(at(0));
    let fault =
        replay::faults(&signals, &snapshot, DetectionPolicySpec::default(), at(0)).remove(0);
    let cases: [(Change, usize); 5] = [
        (|_| {}, 1),
        (|i| i.spec.subject.uid = Some(uid("web")), 0),
        (|i| i.spec.subject.uid = None, 0),
        (|i| i.spec.subject.namespace = Some("bank".into()), 0),
        (|i| i.state_mut().phase = IncidentPhase::Resolved, 0),
    ];
    for (change, expected) in cases {
        let mut incidents = Detector::seeing(&killed_at(0)).incidents;
        incidents[0].spec.subject.uid = Some(uid("former"));
        change(&mut incidents[0]);
        assert_eq!(episode::of_namesakes(&fault, &incidents).count(), expected);
    }
}

#[test]
fn a_new_incident_has_its_labels_and_annotations() {
    let incident = Detector::seeing(&killed_at(0)).incidents.remove(0);
    let hash = &incident.spec.fingerprint["sha256:".len()..];
    let labels = json!({
        "stanch.dev/workload": "web", "stanch.dev/workload-kind": "Deployment", "stanch.dev/signal-class": "Memory",
        "stanch.dev/severity": "Medium", "stanch.dev/fingerprint": hash[..16], "stanch.dev/srewatch": "everything",
        "stanch.dev/phase": "Detected",
    });
    assert_eq!(json!(incident.labels()), labels);
    let annotations = json!({ "stanch.dev/dedup-full-fingerprint": incident.spec.fingerprint, "stanch.dev/first-detector": "status" });
    assert_eq!(json!(incident.annotations()), annotations);
    assert_eq!(incident.name_any(), format!("web-{}-1", &hash[..10]));
}

#[test]
fn identity_does_not_depend_on_when_or_by_whose_clock_a_kill_is_seen() {
    let name_when = |seen: i64, killed: i64| {
        let mut detector = Detector::default();
        detector
            .at(seen)
            .see(&[pod(1, backing_off("OOMKilled", 137, killed))])
            .incidents[0]
            .name_any()
    };
    assert_eq!(name_when(0, 0), name_when(86400, -7200));
    assert_eq!(name_when(0, 0), name_when(0, 7200));
    let ahead = killed_at(7200);
    assert_eq!(
        Detector::seeing(&ahead).at(60).see(&ahead).summary(),
        [(Memory, 1)]
    );
}

#[test]
fn a_symptom_that_stands_is_still_seen_while_its_events_are_silent() {
    let pending = with(
        pod(1, json!({})),
        json!({ "spec": { "nodeName": "" }, "status": { "phase": "Pending" } }),
    );
    let objects = [
        event(
            &pending,
            "FailedScheduling",
            "0/3 nodes are available: 3 Insufficient cpu.",
            1,
        ),
        pending,
    ];
    let mut detector = Detector::seeing(&objects);
    assert_eq!(detector.at(1800).see(&objects).summary(), [(Scheduling, 1)]);
    assert_eq!(
        detector.incidents[0].state().last_seen,
        Some(Time(at(1800)))
    );
}

#[test]
fn a_return_after_a_fix_is_the_next_episode_and_a_replay_is_not() {
    let mut detector = Detector::seeing(&killed_at(0));
    detector.at(300).resolve(Decision::Fixed).see(&killed_at(0));
    assert_eq!(
        detector
            .see(&[pod(2, restarted("OOMKilled", 137, -100))])
            .summary(),
        [(Memory, 1)]
    );
    assert_eq!(
        detector
            .at(400)
            .see(&killed_at(400))
            .see(&killed_at(0))
            .summary(),
        [(Memory, 1), (Memory, 1)]
    );
    let [first, second] = &detector.incidents[..] else {
        panic!()
    };
    assert_eq!(first.spec.fingerprint, second.spec.fingerprint);
    assert_eq!(
        second.name_any(),
        format!("{}2", first.name_any().strip_suffix('1').unwrap())
    );
}

#[test]
fn the_next_episode_counts_only_what_an_event_has_gained() {
    let warning = |count, last| {
        [with(
            event(&deployment(1, 1), "Odd", "it is odd", count),
            json!({ "lastTimestamp": at(last) }),
        )]
    };
    let mut detector = Detector::seeing(&warning(40, 0));
    assert_eq!(
        detector
            .at(4000)
            .resolve(Decision::Quiet)
            .see(&warning(42, 4000))
            .summary(),
        [(Other, 40), (Other, 2)]
    );
}

#[test]
fn after_a_persons_verdict_nothing_opens_until_the_symptom_has_stopped_for_an_hour() {
    let mut detector = Detector::seeing(&killed_at(0));
    detector.resolve(Decision::Rejected);
    for second in [3000, 6000, 9000] {
        assert_eq!(
            detector.at(second).see(&killed_at(second)).incidents.len(),
            1
        );
    }
    assert_eq!(
        detector.at(12_700).see(&killed_at(12_700)).incidents.len(),
        2
    );
}

#[test]
fn after_a_persons_verdict_a_worse_outage_opens_at_once() {
    let mut detector = Detector::seeing(&killed_at(0));
    detector
        .resolve(Decision::Confirmed)
        .at(60)
        .see(&[deployment(4, 0), pod(1, backing_off("OOMKilled", 137, 60))]);
    let severities: Vec<_> = detector
        .incidents
        .iter()
        .map(|incident| incident.state().severity.unwrap())
        .collect();
    assert_eq!(severities, [Severity::Medium, Severity::Critical]);
}

#[test]
fn triage_is_woken_by_the_first_write_by_rising_severity_and_by_news_once_a_cooldown() {
    let mut detector = Detector::seeing(&killed_at(0));
    let wake = |detector: &mut Detector| {
        detector.incidents[0]
            .wake_at_mut()
            .0
            .remove(&Function::Triage)
    };
    assert_eq!(wake(&mut detector), Some(at(0)));
    assert_eq!(wake(detector.at(10).see(&killed_at(10))), None);
    assert_eq!(
        wake(
            detector
                .at(20)
                .see(&[deployment(4, 2), killed_at(10)[0].clone()])
        ),
        Some(at(20))
    );

    let status = detector.incidents[0].state_mut();
    (status.phase, status.last_analysis_time) = (IncidentPhase::Hypothesized, Some(Time(at(30))));
    assert_eq!(wake(detector.at(40).see(&killed_at(10))), None);
    assert_eq!(wake(detector.at(50).see(&killed_at(50))), Some(at(1830)));
    detector.at(2000).see(&killed_at(2000));
    assert_eq!(
        wake(detector.at(2100).see(&killed_at(2100))),
        Some(at(3800))
    );
    assert_eq!(detector.severity(), Severity::High);
}

#[test]
fn a_message_that_varies_past_masking_opens_only_a_few_incidents() {
    let words = ["apple", "pear", "plum", "fig", "lime", "date"];
    let events =
        words.map(|word| event(&deployment(1, 1), "Odd", &format!("cannot eat {word}"), 1));
    assert_eq!(
        Detector::seeing(&events).summary(),
        [(Other, 1), (Other, 1), (Other, 4)]
    );
}

#[test]
fn a_persons_verdict_does_not_mute_a_different_fault_of_the_same_class() {
    let lacking = |number, name: &str| {
        [pod(
            number,
            waiting(
                "CreateContainerConfigError",
                &format!("secret \"{name}\" not found"),
            ),
        )]
    };
    let mut detector = Detector::seeing(&lacking(1, "db"));
    detector
        .see(&lacking(2, "cache"))
        .resolve(Decision::Rejected);
    assert_eq!(detector.see(&lacking(3, "cache")).incidents.len(), 1);
    assert_eq!(detector.see(&lacking(4, "mail")).incidents.len(), 2);
}

#[test]
fn an_eviction_that_status_and_an_event_both_report_counts_once() {
    let status = json!({ "status": { "phase": "Failed", "reason": "Evicted", "message": "low on memory", "startTime": at(-5) } });
    let evicted = with(pod(1, json!({ "state": ended("Error", 137, 0) })), status);
    let mut warning = event(&evicted, "Evicted", "low on memory", 1);
    let by_status = super::super::observe::status(&serde_json::from_value(evicted).unwrap());
    let id = |warning: &Value| {
        super::super::observe::event_id(&serde_json::from_value(warning.clone()).unwrap())
    };
    assert_eq!(by_status[0].source.id, id(&warning));
    warning["reason"] = "Other".into();
    assert_ne!(by_status[0].source.id, id(&warning));
}

#[test]
fn only_a_fault_that_would_open_an_incident_is_a_relapse_and_it_rejoins() {
    let killed = |second| pod(1, restarted("OOMKilled", 137, second));
    let exited = pod(2, restarted("Error", 1, 590));
    let looping = |second| pod(1, backing_off("Error", 1, second));
    for (case, first, next, is_confirmed, is_relapse) in [
        ("another kill", killed(0), killed(590), false, true),
        ("one after a verdict", killed(0), killed(590), true, true),
        ("the same kill", killed(0), killed(0), false, false),
        ("a kill told late", killed(0), killed(20), false, false),
        ("a loop", looping(0), looping(590), false, true),
        ("a single exit", looping(0), exited, false, false),
    ] {
        let mut detector = Detector::seeing(&[first]);
        if is_confirmed {
            detector.resolve(Decision::Confirmed);
        }
        let status = detector.incidents[0].state_mut();
        let recovered = stanch_api::incident_condition::RECOVERED;
        (status.conditions).set(recovered, true, "Healthy", "", at(300));
        detector.at(600).see(&[next]);
        let [incident] = &detector.incidents[..] else {
            panic!("{case}: {:?}", detector.summary());
        };
        assert_eq!(crate::triage::has_relapsed(incident), is_relapse, "{case}");
        let wake = incident.wake_at().get(Function::Triage);
        assert_eq!(wake == Some(at(600)), is_relapse, "{case}");
    }
}
