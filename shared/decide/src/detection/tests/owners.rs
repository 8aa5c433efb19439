//! Owners that are not workloads: custom resources with pods, and HelmReleases.

use Severity::{Critical, High, Medium};
use SignalClass::{Delivery, ImagePull};

use super::*;

/// The pods of one parent, of which the first `down` crash.
fn pods_of(parent: &Value, first: u32, (count, down): (u32, u32)) -> Vec<Value> {
    let one = |index| {
        let state = if index < down {
            backing_off("Error", 1, 0)
        } else {
            running(-600, true)
        };
        owned_by(parent, pod(first + index, state))
    };
    (0..count).map(one).collect()
}

#[test]
fn a_custom_resource_is_as_severe_as_a_deployment_with_the_same_pods_down() {
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "api", json!({}));
    let database = object("postgresql.cnpg.io/v1", "Cluster", "db", json!({}));
    // Each ReplicaSet's pods, or the owner's own: how many there are, and how many are down.
    let cases: [(_, &[_], _); 10] = [
        (&rollout, &[(3, 3)], Critical),
        (&rollout, &[(4, 2)], High),
        (&rollout, &[(4, 1)], Medium),
        (&rollout, &[(4, 0), (1, 1)], Medium),
        (&rollout, &[(3, 0), (3, 3)], Medium),
        (&rollout, &[(1, 1), (1, 1)], Critical),
        (&rollout, &[(0, 0), (1, 1)], High),
        (&database, &[(1, 1)], High),
        (&database, &[(3, 1)], Medium),
        (&database, &[(3, 3)], Critical),
    ];
    for (owner, groups, expected) in cases {
        let mut objects = Vec::new();
        for (index, &group) in (0..).zip(groups) {
            let spec = json!({ "spec": { "replicas": group.0 } });
            let set = object("apps/v1", "ReplicaSet", &format!("api-{index}"), spec);
            let set = owned_by(owner, set);
            let parent = if owner == &rollout { &set } else { owner };
            objects.extend(pods_of(parent, index * 10, group));
            objects.extend((owner == &rollout).then_some(set));
        }
        let detector = Detector::seeing(&objects);
        let subject = &detector.incidents[0].spec.subject;
        assert_eq!(subject.kind, owner["kind"]);
        assert_eq!(detector.severity(), expected, "{subject} {groups:?}");
    }
}

#[test]
fn a_pod_that_runs_to_completion_is_no_outage_of_its_owner() {
    let workflow = object("argoproj.io/v1alpha1", "Workflow", "etl", json!({}));
    let step = owned_by(&workflow, pod(1, waiting("ErrImagePull", "not found")));
    let step = with(step, json!({ "spec": { "restartPolicy": "Never" } }));
    assert_eq!(Detector::seeing(&[step]).severity(), Medium);
}

#[test]
fn a_release_that_times_out_on_its_own_broken_workload_is_no_second_incident() {
    let failing = |api_version, kind, reason: &str, message: &str| {
        let ready =
            json!({ "type": "Ready", "status": "False", "reason": reason, "message": message });
        let status = json!({ "status": { "conditions": [ready] } });
        object(api_version, kind, "store", status)
    };
    let release = |reason, why: &str| {
        let message = format!("Helm upgrade for release shop/store with chart store@2.0.0: {why}");
        failing("helm.toolkit.fluxcd.io/v2", "HelmRelease", reason, &message)
    };
    let above = failing(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "HealthCheckFailed",
        "timeout waiting for: [HelmRelease/shop/store status: 'InProgress']",
    );
    let late = "context deadline exceeded";
    #[rustfmt::skip]
    let cases = [
        (release("UpgradeFailed", late), "store", true),
        (release("InstallFailed", "timed out waiting for the condition"), "store", true),
        (release("RollbackSucceeded", "succeeded"), "store", true),
        (above.clone(), "store", true),
        (above, "other", false),
        (release("UpgradeFailed", late), "other", false),
        (release("UpgradeFailed", "nil pointer evaluating interface"), "store", false),
    ];
    for (delivery, of_release, is_explained) in cases {
        let labels = json!({ "helm.toolkit.fluxcd.io/name": of_release, "helm.toolkit.fluxcd.io/namespace": "shop" });
        let web = with(
            deployment(4, 3),
            json!({ "metadata": { "labels": labels } }),
        );
        let stuck = pod(1, waiting("ErrImagePull", "not found"));
        let found = Detector::seeing(&[web, stuck, delivery.clone()]).summary();
        let expected = [(ImagePull, 1), (Delivery, 1)];
        let expected = &expected[..if is_explained { 1 } else { 2 }];
        assert_eq!(found, expected, "{of_release} {delivery}");
    }
}
