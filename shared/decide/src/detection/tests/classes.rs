//! Each class, its severity, what healthy clusters show, and the DetectionPolicy.

use Severity::{Critical, High, Low, Medium};
use SignalClass as C;

use super::*;

fn condition(r#type: &str, status: &str, reason: &str, message: &str) -> Value {
    let condition = json!({ "type": r#type, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(-600) });
    json!({ "status": { "conditions": [condition] } })
}

fn node(more: Value) -> Value {
    with(
        object("v1", "Node", "n1", more),
        json!({ "metadata": { "namespace": null } }),
    )
}

fn autoscaler(reason: &str, min: u32, max: u32) -> Value {
    let bounds = json!({ "spec": { "minReplicas": min, "maxReplicas": max }, "status": { "currentReplicas": 5 } });
    let mut status = condition("ScalingLimited", "True", reason, "");
    let active = json!({ "type": "ScalingActive", "status": if reason.is_empty() { "False" } else { "True" } });
    status["status"]["conditions"]
        .as_array_mut()
        .unwrap()
        .push(active);
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        with(bounds, status),
    )
}

fn kustomization(reason: &str, message: &str) -> Value {
    object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "apps",
        condition("Ready", "False", reason, message),
    )
}

fn application(status: &Value) -> Value {
    object(
        "argoproj.io/v1alpha1",
        "Application",
        "apps",
        json!({ "status": status }),
    )
}

fn creating() -> Value {
    with(
        pod(1, waiting("ContainerCreating", "")),
        json!({ "status": { "phase": "Pending" } }),
    )
}

fn unschedulable(since: i64) -> Value {
    let mut waits = condition(
        "PodScheduled",
        "False",
        "Unschedulable",
        "0/3 nodes are available: 3 Insufficient cpu.",
    );
    waits["status"]["conditions"][0]["lastTransitionTime"] = json!(at(since));
    with(
        with(creating(), waits),
        json!({ "spec": { "nodeName": "" } }),
    )
}

#[test]
#[rustfmt::skip]
fn each_kind_of_fault_opens_one_incident_of_its_class() {
    let web = "Deployment shop/web";
    let scaled = object("keda.sh/v1alpha1", "ScaledObject", "queue", json!({}));
    let evicted = json!({ "status": { "phase": "Failed", "reason": "Evicted", "message": "low on memory", "startTime": at(-60) } });
    let evicted = with(pod(1, json!({ "state": ended("Error", 137, 0) })), evicted);
    let job = object(
        "batch/v1",
        "Job",
        "migrate",
        condition(
            "Failed",
            "True",
            "BackoffLimitExceeded",
            "Job has reached the limit",
        ),
    );
    let failed_sync = json!({ "sync": { "status": "OutOfSync" }, "operationState": { "phase": "Failed", "message": "denied" } });
    for (objects, class, severity, subject) in [
        (vec![pod(1, waiting("CreateContainerConfigError", "secret \"db\" not found"))], C::ContainerConfig, Medium, web),
        (vec![pod(1, waiting("ErrImagePull", "i/o timeout"))], C::ImagePull, Medium, web),
        (vec![unschedulable(-60)], C::Scheduling, Low, web),
        (vec![unschedulable(-600)], C::Scheduling, Medium, web),
        (vec![event(&creating(), "FailedMount", "secret \"tls\" not found", 3), event(&creating(), "FailedMount", "timed out", 1), creating()], C::Volume, Low, web),
        (vec![event(&creating(), "FailedCreatePodSandBox", "no IP address", 3), creating()], C::Node, Low, web),
        (vec![event(&evicted, "Evicted", "low on memory", 1), evicted.clone()], C::Eviction, Medium, web),
        (vec![event(&replica_set(), "FailedCreate", "serviceaccount \"web\" not found", 1)], C::Rollout, Medium, web),
        (vec![with(deployment(4, 3), condition("Progressing", "False", "ProgressDeadlineExceeded", "timed out"))], C::Rollout, Medium, web),
        (vec![event(&job, "BackoffLimitExceeded", "Job has reached the limit", 1), job.clone()], C::Job, Medium, "Job shop/migrate"),
        (vec![autoscaler("TooManyReplicas", 1, 5)], C::Autoscaler, Medium, "HorizontalPodAutoscaler shop/web"),
        (vec![owned_by(&scaled, autoscaler("TooManyReplicas", 1, 5))], C::Autoscaler, Medium, "ScaledObject shop/queue"),
        (vec![node(condition("Ready", "Unknown", "NodeStatusUnknown", "Kubelet stopped posting"))], C::Node, High, "Node n1"),
        (vec![node(condition("DiskPressure", "True", "KubeletHasDiskPressure", "disk"))], C::Node, Medium, "Node n1"),
        (vec![kustomization("BuildFailed", "no such file")], C::Delivery, Medium, "Kustomization shop/apps"),
        (vec![application(&failed_sync)], C::Delivery, Medium, "Application shop/apps"),
        (vec![application(&json!({ "health": { "status": "Degraded" } }))], C::Delivery, Medium, "Application shop/apps"),
        (vec![event(&object("cert-manager.io/v1", "Certificate", "tls", json!({})), "Failed", "expired", 1)], C::Other, Low, "Certificate shop/tls"),
    ] {
        let incidents = Detector::seeing(&objects).incidents;
        let found: Vec<_> = incidents
            .iter()
            .map(|i| {
                (
                    i.spec.signal_class.unwrap(),
                    i.state().severity.unwrap(),
                    i.spec.subject.to_string(),
                )
            })
            .collect();
        assert_eq!(
            found,
            [(class, severity, subject.to_owned())],
            "{objects:?}"
        );
    }
}

#[test]
fn what_healthy_clusters_show_opens_nothing() {
    let healthy = pod(1, running(-50, true));
    let booting = with(
        node(condition(
            "Ready",
            "False",
            "KubeletNotReady",
            "cni plugin not initialized",
        )),
        json!({ "metadata": { "creationTimestamp": at(-610) } }),
    );
    let service = object("v1", "Service", "web", json!({}));
    let old_job = with(
        object("batch/v1", "Job", "old", json!({})),
        json!({ "status": { "conditions": [{ "type": "Failed", "status": "True", "lastTransitionTime": at(-86400) }] } }),
    );
    let recovered = with(
        kustomization("", ""),
        condition("Ready", "True", "ReconciliationSucceeded", ""),
    );
    let own = object("stanch.dev/v1alpha1", "Incident", "web-1", json!({}));
    for objects in [
        vec![unschedulable(-5)],
        vec![
            event(&healthy, "FailedScheduling", "0/3 nodes are available", 4),
            event(&healthy, "FailedMount", "failed to sync cache", 1),
            healthy.clone(),
        ],
        vec![
            event(&healthy, "NodeNotReady", "Node is not ready", 1),
            event(&healthy, "FailedPreStopHook", "hook failed", 1),
        ],
        vec![
            with(
                event(&healthy, "Pulled", "pulled", 1),
                json!({ "type": "Normal" }),
            ),
            healthy.clone(),
        ],
        vec![event(
            &service,
            "FailedToUpdateEndpoint",
            "the object has been modified",
            2,
        )],
        vec![event(
            &autoscaler("", 1, 9),
            "FailedGetResourceMetric",
            "no metrics returned",
            3,
        )],
        vec![autoscaler("TooFewReplicas", 5, 9)],
        vec![autoscaler("TooManyReplicas", 5, 5)],
        vec![autoscaler("TooManyReplicas", 1, 9)],
        vec![
            booting,
            event(
                &node(json!({})),
                "InvalidDiskCapacity",
                "invalid capacity 0",
                1,
            ),
        ],
        vec![with(
            node(condition("Ready", "Unknown", "", "")),
            json!({ "spec": { "unschedulable": true } }),
        )],
        vec![with(
            node(condition("Ready", "Unknown", "", "")),
            json!({ "spec": { "taints": [{ "key": "ToBeDeletedByClusterAutoscaler" }] } }),
        )],
        vec![with(
            pod(1, json!({ "state": ended("Error", 137, 0) })),
            json!({ "spec": { "restartPolicy": "OnFailure" }, "status": { "phase": "Succeeded" } }),
        )],
        vec![old_job],
        vec![kustomization("DependencyNotReady", "infra is not ready")],
        vec![
            event(&recovered, "ReconciliationFailed", "conflict", 1),
            recovered.clone(),
        ],
        vec![application(
            &json!({ "health": { "status": "Progressing" }, "sync": { "status": "OutOfSync" } }),
        )],
        vec![event(&own, "Escalated", "a person is needed", 1)],
    ] {
        assert_eq!(Detector::seeing(&objects).summary(), [], "{objects:?}");
    }
}

#[test]
fn severity_follows_how_much_of_the_workload_is_down() {
    for (replicas, ready, severity) in [
        (10, 9, Medium),
        (10, 5, High),
        (10, 0, Critical),
        (1, 0, High),
        (1, 1, High),
    ] {
        let detector = Detector::seeing(&[
            deployment(replicas, ready),
            pod(1, backing_off("Error", 1, 0)),
        ]);
        assert_eq!(detector.severity(), severity, "{ready} of {replicas}");
    }
    let surge = with(deployment(1, 1), json!({ "status": { "replicas": 2 } }));
    assert_eq!(
        Detector::seeing(&[surge, pod(1, waiting("ErrImagePull", "not found"))]).severity(),
        Medium
    );
}

#[test]
fn a_delivery_that_only_waits_for_a_broken_workload_is_no_second_incident() {
    let waiting_for = |name| {
        kustomization(
            "HealthCheckFailed",
            &format!("timeout waiting for: [Deployment/shop/{name} status: 'InProgress']"),
        )
    };
    let killed = pod(1, backing_off("OOMKilled", 137, 0));
    assert_eq!(
        Detector::seeing(&[waiting_for("web"), killed.clone()]).summary(),
        [(C::Memory, 1)]
    );
    assert_eq!(
        Detector::seeing(&[waiting_for("other"), killed]).summary(),
        [(C::Memory, 1), (C::Delivery, 1)]
    );
}

#[test]
fn a_policy_sets_thresholds_and_ignores() {
    let pods = [1, 2].map(|number| pod(number, backing_off("OOMKilled", 137, -100)));
    for (policy, severity) in [
        (
            json!({ "thresholds": [{ "class": "Memory", "minCount": 2 }] }),
            Some(High),
        ),
        (
            json!({ "thresholds": [{ "class": "Memory", "minCount": 3 }] }),
            None,
        ),
        (
            json!({ "thresholds": [{ "class": "Memory", "for": "1m", "severity": "Low" }] }),
            Some(Low),
        ),
        (
            json!({ "thresholds": [{ "class": "Memory", "for": "2m" }] }),
            None,
        ),
        (
            json!({ "ignore": [{ "namespace": "s*p", "kind": "Deployment", "name": "web" }] }),
            None,
        ),
        (
            json!({ "ignore": [{ "class": "Memory", "container": "app" }] }),
            None,
        ),
        (
            json!({ "ignore": [{ "message": "out of * killed" }] }),
            None,
        ),
        (
            json!({ "ignore": [{ "reason": "OOMKilled", "namespace": "sho" }, { "class": "Job" }] }),
            Some(High),
        ),
    ] {
        let mut detector = Detector {
            policy: serde_json::from_value(policy.clone()).unwrap(),
            ..Detector::default()
        };
        let opened = detector
            .see(&pods)
            .incidents
            .first()
            .and_then(|incident| incident.state().severity);
        assert_eq!(opened, severity, "{policy}");
    }
}

#[test]
fn a_secret_is_gone_from_a_signal_and_from_its_incident() {
    let leak = "cannot reach postgres://web:hunter2hunter2@db:5432/shop";
    let last_words = with(
        backing_off("Error", 1, 0),
        json!({ "lastState": { "terminated": { "message": leak } } }),
    );
    let objects = [
        event(&deployment(1, 1), "Odd", leak, 1),
        pod(1, last_words),
        kustomization("BuildFailed", leak),
    ];
    let (signals, _) = dump(&objects).signals(at(0));
    assert_eq!(
        signals
            .iter()
            .filter(|signal| !signal.secrets.is_empty())
            .count(),
        3
    );
    let everything = json!([signals, Detector::seeing(&objects).incidents]).to_string();
    assert!(
        !everything.contains("hunter2") && everything.contains("db:5432"),
        "{everything}"
    );
}

#[test]
fn a_lost_node_is_not_hidden_under_an_earlier_warning() {
    let mut detector = Detector::seeing(&[event(
        &node(json!({})),
        "ImageGCFailed",
        "cannot free space",
        1,
    )]);
    detector.see(&[node(condition("Ready", "Unknown", "NodeStatusUnknown", ""))]);
    assert_eq!(detector.incidents[1].spec.reason, "NodeNotReady");
}

#[test]
fn an_application_that_does_not_say_what_is_degraded_adds_nothing_to_its_workloads_incident() {
    let resources = ["web", "worker"]
        .map(|name| json!({ "kind": "Deployment", "namespace": "shop", "name": name }));
    let degraded = [application(
        &json!({ "health": { "status": "Degraded" }, "resources": resources }),
    )];
    assert_eq!(Detector::seeing(&degraded).incidents.len(), 1);
    let mut crashing = Detector::seeing(&[pod(1, backing_off("Error", 1, 0))]);
    assert_eq!(crashing.see(&degraded).incidents.len(), 1);
}

#[test]
fn a_container_that_its_liveness_probe_stops_is_one_incident_whatever_it_exits_with() {
    let stopped = pod(
        1,
        with(restarted("Error", 2, -5), json!({ "ready": false })),
    );
    let probe = event(
        &stopped,
        "Unhealthy",
        "Liveness probe failed: HTTP probe failed with statuscode: 500",
        3,
    );
    let mut detector = Detector::seeing(&[stopped, probe]);
    let incidents = &detector
        .see(&[pod(1, backing_off("Error", 2, 0))])
        .incidents;
    assert_eq!(
        incidents
            .iter()
            .map(|incident| incident.spec.signal_class)
            .collect::<Vec<_>>(),
        [Some(SignalClass::Probe)]
    );
}

#[test]
fn a_mount_warning_that_has_cleared_opens_nothing_while_an_init_container_runs() {
    let migrating = with(json!({ "name": "migrate" }), running(-50, false));
    let initialising = with(
        pod(1, waiting("PodInitializing", "")),
        json!({ "status": { "phase": "Pending", "initContainerStatuses": [migrating] } }),
    );
    let warning = event(
        &initialising,
        "FailedMount",
        "failed to sync secret cache",
        1,
    );
    assert_eq!(Detector::seeing(&[initialising, warning]).summary(), []);
}
