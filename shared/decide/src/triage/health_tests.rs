//! Whether a subject is healthy enough for its incident to resolve itself.

use serde_json::json;

use super::{
    Health,
    tests::{at, incident},
};

#[test]
fn an_unreadable_owner_is_healthy_only_with_a_pod_that_works() {
    let pod = |phase, ready| json!({ "status": { "phase": phase, "conditions": [{ "type": "Ready", "status": ready }] } });
    for (pods, is_healthy) in [
        (
            json!([pod("Failed", "False"), pod("Running", "True")]),
            true,
        ),
        (json!([pod("Failed", "False")]), false),
        (
            json!([pod("Running", "False"), pod("Running", "True")]),
            false,
        ),
    ] {
        let health = Health::of_pods(&serde_json::from_value::<Vec<_>>(pods.clone()).unwrap());
        assert_eq!(health == Health::Healthy, is_healthy, "{pods}");
    }
}

#[test]
fn health_is_read_from_each_kind_s_own_status() {
    let has = |name: &str, status: &str, reason: &str| json!({ "conditions": [{ "type": name, "status": status, "reason": reason }] });
    for (kind, status, is_healthy) in [
        (
            "Deployment",
            json!({ "replicas": 1, "availableReplicas": 1, "updatedReplicas": 1 }),
            true,
        ),
        (
            "Deployment",
            json!({ "replicas": 2, "availableReplicas": 1, "updatedReplicas": 1 }),
            false,
        ),
        ("StatefulSet", json!({}), false),
        (
            "DaemonSet",
            json!({ "desiredNumberScheduled": 3, "numberReady": 2 }),
            false,
        ),
        ("Pod", json!({ "phase": "Succeeded" }), true),
        ("Pod", json!({ "phase": "Pending" }), false),
        ("Job", has("Failed", "True", ""), false),
        ("CronJob", json!({ "lastSuccessfulTime": at(-1) }), false),
        ("CronJob", json!({ "lastSuccessfulTime": at(1) }), true),
        ("Node", has("Ready", "Unknown", ""), false),
        ("Node", has("DiskPressure", "False", ""), true),
        (
            "HorizontalPodAutoscaler",
            json!({ "conditions": [{ "type": "ScalingActive", "status": "True" }, { "type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas" }] }),
            false,
        ),
        (
            "HorizontalPodAutoscaler",
            has("ScalingLimited", "True", "TooManyReplicas"),
            true,
        ),
        (
            "HorizontalPodAutoscaler",
            has("AbleToScale", "False", "FailedGetScale"),
            false,
        ),
        (
            "HorizontalPodAutoscaler",
            has("ScalingLimited", "True", "TooFewReplicas"),
            true,
        ),
        ("Kustomization", has("Ready", "False", ""), false),
        (
            "Application",
            json!({ "health": { "status": "Degraded" } }),
            false,
        ),
        ("Service", json!({}), true),
    ] {
        let mut incident = incident("api", "Other", "High");
        incident.spec.subject.kind = kind.into();
        if let Some(known) = stanch_kinds::Kind::named(kind) {
            incident.spec.subject.api_version = known.api_version.into();
        }
        let health = Health::of(Some(&json!({ "status": status })), &incident);
        assert_eq!(health == Health::Healthy, is_healthy, "{kind} {status}");
    }
}
