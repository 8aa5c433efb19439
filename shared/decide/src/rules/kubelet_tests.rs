//! The rules on states that only a real kubelet was seen to write.

use serde_json::{Value, from_value, json};

use super::{
    diagnose,
    tests::{event, facts},
};
use crate::{
    evidence::{Event, Facts},
    workload::{Revision, Workload},
};

fn with_pod(class: &str, reason: &str, mut container: Value, mut status: Value) -> Facts {
    let mut facts = facts(class, reason, "");
    (container["name"], status["name"]) = ("app".into(), "app".into());
    let metadata =
        json!({ "name": "cart-0", "labels": { "controller-revision-hash": "cart-bad" } });
    let pod = json!({ "metadata": metadata, "spec": { "containers": [container] }, "status": { "containerStatuses": [status] } });
    facts.pods = vec![from_value(pod).unwrap()];
    facts
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({ "state": { "waiting": { "reason": reason, "message": message } } })
}

#[test]
fn a_limit_in_the_wrong_unit_is_quoted_as_it_was_written_and_never_raised() {
    for (class, limit, meaning) in [
        ("Memory", "512m", "thousandths"),
        ("Memory", "512", "no unit"),
        ("Rollout", "512m", "thousandths"),
    ] {
        let container = json!({ "resources": { "limits": { "memory": limit } } });
        let found = diagnose(&with_pod(
            class,
            "MemoryLimitTooLow",
            container,
            waiting("ContainerCreating", ""),
        ));
        assert!(
            found.cause.contains(&format!("is {limit}, ")) && found.cause.contains(meaning),
            "{found:?}"
        );
        assert!(
            found.next_step.contains("512Mi") && !found.allows_action,
            "{found:?}"
        );
    }
}

#[test]
fn a_failed_hook_is_not_taken_for_the_containers_own_command() {
    let said = "Exec lifecycle hook ([register]) failed: exec: \"register\": executable file not found in $PATH";
    let container = json!({ "lifecycle": { "postStart": {} } });
    let found = diagnose(&with_pod(
        "CrashLoop",
        "PostStartHookError",
        container,
        waiting("PostStartHookError", said),
    ));
    assert_eq!(found.by, "rule/post-start-hook");
    assert!(found.evidence[0].contains("register"), "{found:?}");
}

#[test]
fn a_restart_whose_exit_is_forgotten_awaits_the_next() {
    let status = json!({ "restartCount": 3, "state": { "running": {} } });
    let found = diagnose(&with_pod(
        "CrashLoop",
        "CrashLoopBackOff",
        json!({}),
        status,
    ));
    assert!(!found.is_sure && found.awaits_evidence, "{found:?}");
}

#[test]
fn a_stateful_set_that_waits_for_a_pod_of_its_old_template_is_told_to_delete_it() {
    for (current, expected) in [
        ("cart-good", "rule/rollout-stuck"),
        ("cart-bad", "rule/image-not-found"),
    ] {
        let status = waiting("ErrImagePull", "manifest unknown");
        let mut facts = with_pod(
            "ImagePull",
            "ImagePullBackOff",
            json!({ "image": "bad" }),
            status,
        );
        let set = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "name": "cart" },
            "spec": { "podManagementPolicy": "OrderedReady" }, "status": { "updateRevision": current },
        });
        let mut workload = Workload::from_object(&set).unwrap();
        workload.set_revisions(["cart-bad", "cart-good"].map(|name| {
            Revision {
                number: (name == current).into(),
                created: jiff::Timestamp::UNIX_EPOCH,
                template: from_value(
                    json!({ "spec": { "containers": [{ "name": "app", "image": name }] } }),
                )
                .unwrap(),
                name: name.into(),
            }
        }));
        facts.workload = Some(workload);
        let found = diagnose(&facts);
        assert_eq!(found.by, expected);
        // Until the template is put right, each new failure is a reason to look whether it has been.
        assert_eq!(found.awaits_evidence, current == "cart-bad");
    }
}

#[test]
fn a_slow_start_is_told_by_when_the_kill_was_decided_and_not_by_how_long_it_took() {
    let at = |second| jiff::Timestamp::from_second(second).unwrap();
    for (decided, expected) in [
        (1030, "rule/probe-slow-start"),
        (1290, "rule/probe"),
        (900, "rule/probe"),
    ] {
        let container = json!({ "livenessProbe": { "tcpSocket": { "port": 8080 } } });
        let end = json!({ "exitCode": 137, "startedAt": at(1000), "finishedAt": at(1300) });
        let status = json!({ "state": { "terminated": end } });
        let mut facts = with_pod("Probe", "Unhealthy", container, status);
        facts.pods[0].metadata.name = Some("cart-1".into());
        facts.events = vec![
            Event {
                last_seen: at(decided),
                ..event(
                    "Killing",
                    "Container app failed liveness probe, will be restarted",
                )
            },
            event("Unhealthy", "Liveness probe failed: connection refused"),
        ];
        assert_eq!(diagnose(&facts).by, expected, "{decided}");
    }
}

#[test]
fn a_container_is_said_to_stay_down_only_if_none_of_its_rules_restarts_it() {
    for (policy, operator, code, stays_down) in [
        ("Never", "In", 3, true),
        ("Never", "In", 42, false),
        ("Never", "NotIn", 42, true),
        ("Never", "NotIn", 3, false),
        ("OnFailure", "In", 3, false),
    ] {
        let rule =
            json!({ "action": "Restart", "exitCodes": { "operator": operator, "values": [42] } });
        let container = json!({ "restartPolicy": policy, "restartPolicyRules": [rule] });
        let status = json!({ "state": { "terminated": { "exitCode": code } } });
        let found = diagnose(&with_pod(
            "CrashLoop",
            "CrashLoopBackOff",
            container,
            status,
        ));
        assert_eq!(found.cause.contains("stays down"), stays_down, "{found:?}");
        assert_eq!(
            found.next_step.contains("Delete the pod"),
            stays_down,
            "{found:?}"
        );
    }
}

#[test]
fn a_graceful_shutdown_is_named_as_one() {
    let mut facts = facts("Node", "NodeNotReady", "node is shutting down");
    facts.incident.subject.kind = "Node".into();
    assert_eq!(diagnose(&facts).by, "rule/node-shutdown");
}
