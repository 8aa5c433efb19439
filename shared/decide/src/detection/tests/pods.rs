//! Kills, crashes, probes and pulls, and which of them belong together.

use SignalClass::{CrashLoop, ImagePull, Memory, Other, Probe};

use super::*;

const OOM: &str = "OOMKilled";
const REFUSED: &str = "Readiness probe failed: dial tcp 10.0.0.7:8080: connect: connection refused";

fn stopping(pod: Value) -> Value {
    with(pod, json!({ "metadata": { "deletionTimestamp": at(0) } }))
}

#[test]
fn an_oom_kill_is_found_without_an_event_in_either_state_of_any_container() {
    let killed = json!({ "state": ended(OOM, 137, 0) });
    let in_init = |status: Value| {
        let statuses =
            json!({ "initContainerStatuses": [with(status, json!({ "name": "proxy" }))] });
        with(pod(1, running(-3000, true)), json!({ "status": statuses }))
    };
    for (pod, container) in [
        (pod(1, killed.clone()), "app"),
        (pod(1, restarted(OOM, 137, -5)), "app"),
        (in_init(killed), "proxy"),
        (in_init(restarted(OOM, 137, -5)), "proxy"),
    ] {
        let detector = Detector::seeing(&[pod]);
        assert_eq!(detector.summary(), [(Memory, 1)]);
        let spec = &detector.incidents[0].spec;
        assert_eq!(
            (spec.reason.as_str(), spec.container.as_deref()),
            (OOM, Some(container))
        );
        assert_eq!(
            (spec.subject.to_string(), spec.subject.uid.clone()),
            ("Deployment shop/web".into(), Some(uid("web")))
        );
    }
}

#[test]
fn exit_137_of_a_pod_that_is_being_stopped_opens_nothing() {
    let killed = pod(1, json!({ "state": ended("Error", 137, 0) }));
    let drained =
        json!({ "status": { "conditions": [{ "type": "DisruptionTarget", "status": "True" }] } });
    assert_eq!(
        Detector::seeing(&[stopping(killed.clone()), with(killed, drained)]).summary(),
        []
    );
}

#[test]
fn exit_143_labelled_oom_killed_is_not_an_oom_kill() {
    assert_eq!(
        Detector::seeing(&[pod(1, restarted(OOM, 143, -5))]).summary(),
        []
    );
    assert_eq!(
        Detector::seeing(&[pod(1, backing_off(OOM, 143, -5))]).summary(),
        [(CrashLoop, 1)]
    );
}

#[test]
fn exit_137_labelled_error_is_a_crash_whose_oom_kill_is_unconfirmed() {
    let detector = Detector::seeing(&[pod(1, restarted("Error", 137, -5))]);
    assert_eq!(detector.summary(), [(CrashLoop, 1)]);
    assert!(
        detector.incidents[0]
            .spec
            .symptom
            .as_ref()
            .unwrap()
            .contains("not confirmed")
    );
}

#[test]
fn one_exit_or_a_node_restart_is_no_crash_loop() {
    let pods = [
        pod(1, restarted("Error", 1, -5)),
        pod(2, restarted("Unknown", 255, -5)),
        pod(3, restarted("Completed", 0, -5)),
    ];
    assert_eq!(Detector::seeing(&pods).summary(), []);
    let again = with(restarted("Error", 1, -5), json!({ "restartCount": 3 }));
    assert_eq!(
        Detector::seeing(&[pod(1, again)]).summary(),
        [(CrashLoop, 1)]
    );
}

#[test]
fn a_kill_counts_once_as_it_moves_from_state_to_last_state() {
    let mut detector = Detector::seeing(&[pod(1, json!({ "state": ended(OOM, 137, 0) }))]);
    detector
        .at(5)
        .see(&[pod(1, backing_off(OOM, 137, 0))])
        .see(&[pod(1, restarted(OOM, 137, 0))]);
    assert_eq!(detector.summary(), [(Memory, 1)]);
    let both =
        json!({ "restartCount": 1, "state": ended(OOM, 137, 60), "lastState": ended(OOM, 137, 0) });
    assert_eq!(
        detector.at(60).see(&[pod(1, both)]).summary(),
        [(Memory, 2)]
    );
}

#[test]
fn an_old_kill_opens_nothing_unless_the_container_is_still_down() {
    let weeks_ago = -21 * 86400;
    assert_eq!(
        Detector::seeing(&[pod(1, restarted(OOM, 137, weeks_ago))]).summary(),
        []
    );
    assert_eq!(
        Detector::seeing(&[pod(1, backing_off(OOM, 137, weeks_ago))]).summary(),
        [(Memory, 1)]
    );
}

#[test]
fn a_kill_that_waited_a_day_for_the_queue_still_opens_an_incident() {
    let mut detector = Detector {
        delay: 86400,
        ..Detector::default()
    };
    assert_eq!(
        detector.see(&[pod(1, restarted(OOM, 137, -5))]).summary(),
        [(Memory, 1)]
    );
}

#[test]
fn five_hundred_replicas_that_crash_or_hit_a_quota_are_one_incident() {
    let pods: Vec<_> = (0..500)
        .map(|number| pod(number, backing_off("Error", 1, -5)))
        .collect();
    assert_eq!(
        Detector::seeing(&pods).see(&pods).summary(),
        [(CrashLoop, 500)]
    );
    let refused = |number: u32| {
        let message = format!(
            "Error creating: pods \"web-{HASH}-{number:05}\" is forbidden: exceeded quota: q, used: pods={number}"
        );
        event(&replica_set(), "FailedCreate", &message, 1)
    };
    assert_eq!(
        Detector::seeing(&(0..500).map(refused).collect::<Vec<_>>()).summary(),
        [(SignalClass::Quota, 500)]
    );
}

#[test]
fn back_off_and_probe_failures_attach_to_the_oom_kill_in_any_order() {
    let killed = pod(1, backing_off(OOM, 137, 0));
    let back_off = event(
        &killed,
        "BackOff",
        "Back-off restarting failed container app",
        4,
    );
    let unhealthy = event(&killed, "Unhealthy", REFUSED, 3);
    for events in [[&back_off, &unhealthy], [&unhealthy, &back_off]] {
        for kill_shows_from in 0..3 {
            let mut detector = Detector::default();
            for step in 0..3 {
                let pod = if step < kill_shows_from {
                    pod(1, running(-3000, true))
                } else {
                    killed.clone()
                };
                let so_far = events.into_iter().take(step + 1).cloned();
                detector.see(&[vec![pod], so_far.collect()].concat());
            }
            assert_eq!(detector.summary(), [(Memory, 1)]);
            assert_eq!(detector.incidents[0].state().related_symptoms.len(), 2);
        }
    }
}

#[test]
fn a_kill_by_a_failing_probe_and_a_stuck_rollout_join_the_probe_incident() {
    let failing = pod(1, running(-3000, false));
    let mut detector = Detector::seeing(&[event(&failing, "Unhealthy", REFUSED, 3), failing]);
    let stuck =
        json!({ "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded" });
    let stuck = with(
        deployment(4, 3),
        json!({ "status": { "conditions": [stuck] } }),
    );
    detector.see(&[pod(1, backing_off("Error", 143, 0)), stuck]);
    assert_eq!(detector.summary(), [(Probe, 3)]);
}

#[test]
fn a_crash_of_its_own_is_not_hidden_by_an_oom_incident() {
    let mut detector = Detector::seeing(&[
        pod(1, backing_off(OOM, 137, 0)),
        pod(2, backing_off("Error", 137, 0)),
    ]);
    assert_eq!(detector.summary(), [(Memory, 1)]);
    assert_eq!(
        detector
            .see(&[pod(3, backing_off("Error", 2, 0))])
            .summary(),
        [(Memory, 1), (CrashLoop, 1)]
    );
}

#[test]
fn probes_may_fail_while_a_pod_starts_or_stops() {
    let slow_start = with(running(-900, false), json!({ "started": false }));
    for pod in [
        pod(1, running(-70, false)),
        pod(1, running(-70, true)),
        pod(1, slow_start),
        stopping(pod(1, running(-3000, false))),
    ] {
        let failures = event(&pod, "Unhealthy", REFUSED, 20);
        assert_eq!(
            Detector::seeing(&[failures.clone(), pod])
                .see(&[failures])
                .summary(),
            []
        );
    }
}

#[test]
fn a_probe_that_never_passes_or_flaps_opens_an_incident_and_the_odd_miss_does_not() {
    let never = pod(1, running(-70, false));
    let objects = [event(&never, "Unhealthy", REFUSED, 6), never];
    assert_eq!(
        Detector::seeing(&objects).at(150).see(&objects).summary(),
        [(Probe, 6)]
    );
    let ready = pod(1, running(-3000, true));
    assert_eq!(
        Detector::seeing(&[event(&ready, "Unhealthy", REFUSED, 2), ready.clone()]).summary(),
        []
    );
    assert_eq!(
        Detector::seeing(&[event(&ready, "Unhealthy", REFUSED, 12), ready]).summary(),
        [(Probe, 12)]
    );
}

#[test]
fn a_kill_in_a_pod_of_a_retired_template_opens_nothing() {
    let raised = json!({ "spec": { "template": { "spec": pod_spec("512Mi") } } });
    let killed = pod(1, backing_off(OOM, 137, 0));
    let back_off = event(
        &killed,
        "BackOff",
        "Back-off restarting failed container app",
        4,
    );
    assert_eq!(
        Detector::seeing(&[
            with(deployment(4, 3), raised.clone()),
            killed.clone(),
            back_off
        ])
        .summary(),
        []
    );

    let set = with(
        object("apps/v1", "StatefulSet", "db", raised),
        json!({ "status": { "updateRevision": "db-new" } }),
    );
    let of_revision = |revision| {
        owned_by(
            &set,
            with(
                killed.clone(),
                json!({ "metadata": { "labels": { "controller-revision-hash": revision } } }),
            ),
        )
    };
    assert_eq!(
        Detector::seeing(&[set.clone(), of_revision("db-old")]).summary(),
        []
    );
    // Admission, such as a VPA's, has given a current pod another limit than its template's.
    assert_eq!(
        Detector::seeing(&[set.clone(), of_revision("db-new")]).summary(),
        [(Memory, 1)]
    );
}

#[test]
fn err_image_pull_and_its_back_off_are_one_incident() {
    let mut detector = Detector::default();
    for (reason, message) in [
        ("ErrImagePull", "not found"),
        ("ImagePullBackOff", "Back-off pulling image \"shop/web:2\""),
    ]
    .repeat(2)
    {
        let pod = pod(1, waiting(reason, message));
        let pull = event(
            &pod,
            "Failed",
            "Failed to pull image \"shop/web:2\": not found",
            2,
        );
        detector.see(&[
            event(&pod, "Failed", &format!("Error: {reason}"), 2),
            pull,
            pod,
        ]);
    }
    assert_eq!(detector.summary(), [(ImagePull, 1)]);
}

#[test]
fn an_event_cannot_pass_for_a_kill_a_crash_a_pull_failure_or_a_ceiling() {
    let healthy = pod(1, running(-3000, true));
    let autoscaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({}),
    );
    let detector = Detector::seeing(&[
        event(
            &healthy,
            OOM,
            "container app ran out of memory and was killed",
            9,
        ),
        event(
            &healthy,
            "BackOff",
            "Back-off restarting failed container app",
            9,
        ),
        event(
            &healthy,
            "Failed",
            "Failed to pull image \"shop/web:2\": not found",
            9,
        ),
        event(
            &autoscaler,
            "TooManyReplicas",
            "the autoscaler wants more than its maximum of 3 replicas",
            9,
        ),
        healthy,
        autoscaler,
    ]);
    assert_eq!(detector.summary(), [(Other, 9), (Other, 9)]);
    for incident in &detector.incidents {
        assert!(
            incident.spec.reason.starts_with("Reported"),
            "{}",
            incident.spec.reason
        );
        assert_eq!(incident.state().severity, Some(Severity::Low));
    }
}

#[test]
fn an_event_cannot_speak_for_another_namespace_or_a_node() {
    let elsewhere = json!({ "metadata": { "namespace": "tenant" } });
    let node = with(
        object("v1", "Node", "n1", json!({})),
        json!({ "metadata": { "namespace": null } }),
    );
    let events = [
        event(&deployment(1, 1), "Odd", "a", 1),
        event(&node, "SystemOOM", "b", 1),
    ]
    .map(|event| with(event, elsewhere.clone()));
    assert_eq!(Detector::seeing(&events).summary(), []);
}

#[test]
fn pods_are_grouped_under_their_top_owner_where_there_is_one() {
    let killed = || {
        with(
            pod(1, backing_off(OOM, 137, 0)),
            json!({ "metadata": { "ownerReferences": [], "name": "solo" } }),
        )
    };
    let named = |api_version, kind, name| object(api_version, kind, name, json!({}));
    let (daemons, cron, job) = (
        named("apps/v1", "DaemonSet", "agent"),
        named("batch/v1", "CronJob", "backup"),
        named("batch/v1", "Job", "migrate"),
    );
    let nightly = owned_by(&cron, named("batch/v1", "Job", "backup-29871234"));
    let deleted_set = named("apps/v1", "ReplicaSet", "web-5b8dfc97d");
    let operated = owned_by(
        &named("db.example/v1", "Cluster", "main"),
        named("apps/v1", "StatefulSet", "db"),
    );
    for (objects, subject) in [
        (
            vec![owned_by(&daemons, killed()), daemons.clone()],
            "DaemonSet shop/agent",
        ),
        (
            vec![owned_by(&job, killed()), job.clone()],
            "Job shop/migrate",
        ),
        (
            vec![owned_by(&nightly, killed()), nightly.clone(), cron.clone()],
            "CronJob shop/backup",
        ),
        (
            vec![owned_by(&nightly, killed()), cron.clone()],
            "CronJob shop/backup",
        ),
        (
            vec![owned_by(&deleted_set, killed())],
            "Deployment shop/web",
        ),
        (vec![owned_by(&daemons, killed())], "DaemonSet shop/agent"),
        (
            vec![owned_by(&operated, killed()), operated.clone()],
            "StatefulSet shop/db",
        ),
        (
            vec![owned_by(&named("v1", "Node", "n1"), killed())],
            "Pod shop/solo",
        ),
        (vec![killed()], "Pod shop/solo"),
    ] {
        let subjects: Vec<_> = Detector::seeing(&objects)
            .incidents
            .iter()
            .map(|i| i.spec.subject.to_string())
            .collect();
        assert_eq!(subjects, [subject]);
    }
}

#[test]
fn an_old_pod_that_nothing_will_replace_is_still_looked_after() {
    let mut paused = with(deployment(4, 3), json!({ "spec": { "paused": true } }));
    paused["spec"]["template"]["spec"]["containers"][0]["image"] = "shop/web:3".into();
    assert_eq!(
        Detector::seeing(&[paused, pod(1, backing_off(OOM, 137, 0))]).summary(),
        [(Memory, 1)]
    );
}
