//! How a merged change ends, from what the cluster shows.

use super::*;
use crate::{
    remediation::verification::{Delivery, advance, revert_for},
    workload::Autoscaler,
};

/// Looks once a minute until the request ends. Gives its phase, its reason, and whether it is reverted.
fn outcome(action: &Value, checks: &[&str], target: &Target) -> (Phase, String, bool) {
    let status =
        json!({ "phase": "Merged", "deadline": at(30), "verification": { "availableBefore": 1 } });
    let mut request = request("fix", 0, status);
    request.spec.action = from_value(action.clone()).unwrap();
    request.spec.verification.checks = from_value(json!(checks)).unwrap();
    let delivery = Delivery {
        revision: Some("abc".into()),
        ..Delivery::default()
    };
    for minute in 0..=31 {
        if !request.state().phase.is_terminal() {
            advance(&mut request, Some(target), &delivery, at(minute));
        }
    }
    let status = request.state();
    (
        status.phase,
        status.reason.unwrap().to_string(),
        revert_for(&request).is_some(),
    )
}

#[test]
fn a_memory_change_is_reverted_only_if_it_did_harm() {
    let ended = |reason, code| json!({ "name": "app", "restartCount": 1, "lastState": { "terminated": { "reason": reason, "exitCode": code } } });
    let (fine, killed, crashed) = (
        json!({ "name": "app", "ready": true }),
        ended("OOMKilled", 137),
        ended("Error", 1),
    );
    for (desired, live, expected) in [
        (
            "384Mi",
            deployment("384Mi", 1, 1, &fine),
            (Phase::Succeeded, "Stable", false),
        ),
        (
            "384Mi",
            deployment("384Mi", 1, 0, &killed),
            (Phase::Failed, "KilledAgain", false),
        ),
        (
            "384Mi",
            deployment("384Mi", 1, 0, &crashed),
            (Phase::Failed, "WorkloadUnhealthy", true),
        ),
        (
            "384Mi",
            deployment("384Mi", 0, 0, &fine),
            (Phase::Expired, "ScaledToZero", false),
        ),
        (
            "384Mi",
            deployment("256Mi", 1, 1, &fine),
            (Phase::Expired, "ValueNotLive", false),
        ),
        (
            "192Mi",
            deployment("192Mi", 1, 1, &fine),
            (Phase::Succeeded, "Stable", false),
        ),
        (
            "192Mi",
            deployment("192Mi", 1, 1, &killed),
            (Phase::Failed, "KilledAfterDecrease", true),
        ),
    ] {
        let change = json!({ "container": "app", "previous": "256Mi", "desired": desired });
        let action =
            json!({ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": change });
        let (phase, reason, is_reverted) = outcome(&action, &[], &live);
        assert_eq!((phase, reason.as_str(), is_reverted), expected);
    }
}

#[test]
fn a_raised_scaled_object_has_helped_once_it_uses_the_room_or_no_longer_needs_it() {
    let action = json!({ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "previousValue": 4, "desiredValue": 6 } });
    for (replicas, active, limited, expected) in [
        (6, "True", "True", Phase::Succeeded),
        (4, "True", "False", Phase::Succeeded),
        (0, "False", "True", Phase::Succeeded),
        (4, "True", "True", Phase::Failed),
        (4, "False", "False", Phase::Failed),
    ] {
        // A rate, whose total does not fall as replicas are added.
        let rate = json!({ "external": { "current": { "value": "600" } } });
        let hpa = json!({ "status": { "currentReplicas": replicas, "currentMetrics": [rate], "conditions": [
            { "type": "ScalingActive", "status": active },
            { "type": "ScalingLimited", "status": limited, "reason": "TooManyReplicas" },
        ] } });
        let ready = json!({ "type": "Ready", "status": "True" });
        let object = json!({ "kind": "ScaledObject", "spec": { "maxReplicaCount": 6 }, "status": { "conditions": [ready] } });
        let target = Target {
            autoscaler: Some(Autoscaler::keda(object, Some(hpa))),
            ..deployment(
                "256Mi",
                replicas,
                replicas,
                &json!({ "name": "app", "ready": true }),
            )
        };
        let (phase, reason, _) = outcome(
            &action,
            &["QueueBacklogDecreasing", "WorkloadHealthy"],
            &target,
        );
        assert_eq!(phase, expected, "{replicas} {active} {limited}: {reason}");
    }
}

#[test]
fn a_scaled_object_whose_cpu_metric_has_failed_shows_nothing_either_way() {
    let action = json!({ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "previousValue": 4, "desiredValue": 6 } });
    let hpa = json!({
        "spec": { "metrics": [{ "type": "Resource", "resource": { "name": "cpu" } }] },
        "status": { "currentReplicas": 4, "conditions": [{ "type": "ScalingActive", "status": "False" }] },
    });
    let ready = json!({ "type": "Ready", "status": "True" });
    let object = json!({ "kind": "ScaledObject", "spec": { "maxReplicaCount": 6 }, "status": { "conditions": [ready] } });
    let target = Target {
        autoscaler: Some(Autoscaler::keda(object, Some(hpa))),
        ..deployment("256Mi", 4, 4, &json!({ "name": "app", "ready": true }))
    };
    let (phase, reason, _) = outcome(&action, &["WorkloadHealthy"], &target);
    assert_eq!((phase, reason.as_str()), (Phase::Expired, "NotScaling"));
}
