use serde_json::json;

use super::*;

const INVALID: &str = "Deployment.apps \"api\" is invalid: spec.template.spec.containers[0].resources.requests: Invalid value";
const DENIED: &str = "admission webhook \"limits.example.com\" denied the request: too much memory";
const UNREACHABLE: &str = "Internal error occurred: failed calling webhook \"limits.example.com\": context deadline exceeded";
const NO_ACCESS: &str =
    "deployments.apps \"api\" is forbidden: User \"flux\" cannot patch resource \"deployments\"";

fn failure(api_version: &str, kind: &str, status: &Value) -> Option<Failure> {
    let body = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "generation": 2 }, "status": status });
    of(
        &Object::new(body),
        &ObjectId::new("Deployment", "shop", "api"),
    )
}

/// The cause, without the server's words.
fn cause(failure: Option<Failure>) -> Option<Cause> {
    failure.map(|failure| match failure.cause {
        Cause::Refused(_) => refused(),
        cause => cause,
    })
}

fn refused() -> Cause {
    Cause::Refused(String::new())
}

#[test]
fn a_dry_run_counts_only_if_it_refuses_this_object_for_what_it_holds() {
    let of = |reason: &str, message: &str| {
        let ready =
            json!({ "type": "Ready", "status": "False", "reason": reason, "message": message });
        let history = [("ReconciliationFailed", 3), ("ReconciliationFailed", 2), ("ReconciliationSucceeded", 1)]
            .map(|(status, day)| json!({ "lastReconciledStatus": status, "firstReconciled": format!("2030-01-0{day}T00:00:00Z") }));
        let status = json!({ "conditions": [ready], "history": history });
        failure("kustomize.toolkit.fluxcd.io/v1", "Kustomization", &status)
    };
    for (object, words, expected) in [
        ("Deployment/shop/api", INVALID, refused()),
        ("Deployment/shop/api", DENIED, refused()),
        ("Deployment/shop/api", UNREACHABLE, Cause::Other),
        ("Deployment/shop/api", NO_ACCESS, Cause::Other),
        ("Deployment/shop/api-2", DENIED, Cause::Other),
        ("Service/shop/api", DENIED, Cause::Other),
    ] {
        let found = of(
            "ReconciliationFailed",
            &format!("{object} dry-run failed: {words}"),
        );
        assert_eq!(
            found.as_ref().unwrap().since,
            "2030-01-02T00:00:00Z".parse().ok()
        );
        assert_eq!(cause(found), Some(expected), "{object}: {words}");
    }
    assert_eq!(
        of(
            "HealthCheckFailed",
            "timeout waiting for: [Deployment/shop/api status: 'InProgress']"
        ),
        None
    );
}

/// A release whose upgrade failed with `error`, was rolled back, and is not tried again.
fn stalled(error: &str) -> Value {
    let entry = |status| json!({ "status": status, "chartVersion": "1.0.0" });
    json!({
        "upgradeFailures": 2,
        "history": [entry("deployed"), entry("failed"), entry("superseded")],
        "inventory": { "entries": [{ "id": "shop_api_apps_Deployment" }, { "id": "shop_api__Service" }] },
        "conditions": [
            { "type": "Released", "status": "False", "observedGeneration": 2, "message": format!("Helm upgrade failed for release shop/api with chart api@1.0.0: {error}") },
            { "type": "Remediated", "status": "True", "message": "Helm rollback succeeded" },
            { "type": "Stalled", "status": "True", "message": "Failed to upgrade after 2 attempt(s)" },
        ],
    })
}

fn of_helm(status: &Value) -> Option<Failure> {
    failure("helm.toolkit.fluxcd.io/v2", "HelmRelease", status)
}

#[test]
fn helms_error_is_tied_to_the_object_only_where_it_names_no_other() {
    let alone = Cause::TimedOut {
        is_only_workload: true,
    };
    let waiting = |names: &[&str]| {
        let listed: Vec<_> = names
            .iter()
            .map(|name| format!("Deployment/shop/{name} status: 'InProgress'"))
            .collect();
        format!("timeout waiting for: [{}]", listed.join(", "))
    };
    for (error, expected) in [
        ("context deadline exceeded".to_owned(), alone),
        (waiting(&["api"]), Cause::NotReady),
        (waiting(&["api-2"]), Cause::Other),
        (waiting(&["api", "db"]), Cause::Other),
        (
            "resource not ready, name: api, kind: Deployment, status: InProgress".into(),
            Cause::NotReady,
        ),
        (
            format!("cannot patch \"api\" with kind Deployment: {DENIED}"),
            refused(),
        ),
        (
            format!("cannot patch \"api\" with kind Deployment: {UNREACHABLE}"),
            Cause::Other,
        ),
        (
            format!("cannot patch \"db\" with kind Deployment: {DENIED}"),
            Cause::Other,
        ),
        (
            format!(
                "server-side apply failed for object shop/api apps/v1, Kind=Deployment: {INVALID}"
            ),
            refused(),
        ),
        (
            format!("server-side apply failed for object shop/api /v1, Kind=Service: {DENIED}"),
            Cause::Other,
        ),
        (
            "pre-upgrade hooks failed: timed out waiting for the condition".into(),
            Cause::Other,
        ),
    ] {
        assert_eq!(cause(of_helm(&stalled(&error))), Some(expected), "{error}");
    }
}

#[test]
fn a_release_says_whether_its_failure_is_of_the_present_settings_and_final() {
    let timed_out = |is_only_workload| Cause::TimedOut { is_only_workload };
    for (pointer, value, expected) in [
        (
            "/history/1/chartVersion",
            json!("1.0.0+abc"),
            (timed_out(true), true, true),
        ),
        (
            "/history/1/chartVersion",
            json!("2.0.0"),
            (Cause::Other, true, true),
        ),
        (
            "/history/0/status",
            json!("failed"),
            (timed_out(true), true, false),
        ),
        (
            "/conditions/2/status",
            json!("False"),
            (timed_out(true), false, true),
        ),
        (
            "/conditions/0/observedGeneration",
            json!(1),
            (Cause::OtherUpgrade, false, true),
        ),
        (
            "/upgradeFailures",
            Value::Null,
            (Cause::OtherUpgrade, false, true),
        ),
        (
            "/inventory/entries/1/id",
            json!("shop_db_apps_StatefulSet"),
            (timed_out(false), true, true),
        ),
        ("/inventory", Value::Null, (timed_out(false), true, true)),
    ] {
        let mut status = stalled("context deadline exceeded");
        *status.pointer_mut(pointer).unwrap() = value;
        let found = of_helm(&status).unwrap();
        assert_eq!(
            (found.cause, found.is_final, found.rolled_back),
            expected,
            "{pointer}"
        );
    }
}

#[test]
fn a_sync_counts_only_while_the_application_is_out_of_sync() {
    for (sync, phase, name, words, expected) in [
        (
            "OutOfSync",
            "Failed",
            "api",
            DENIED,
            Some((refused(), true)),
        ),
        (
            "OutOfSync",
            "Running",
            "api",
            DENIED,
            Some((refused(), false)),
        ),
        (
            "OutOfSync",
            "Failed",
            "api",
            UNREACHABLE,
            Some((Cause::Other, true)),
        ),
        (
            "OutOfSync",
            "Failed",
            "db",
            DENIED,
            Some((Cause::Other, true)),
        ),
        ("OutOfSync", "Succeeded", "api", DENIED, None),
        ("Synced", "Failed", "api", DENIED, None),
    ] {
        let result = json!({ "kind": "Deployment", "namespace": "shop", "name": name, "status": "SyncFailed", "message": words });
        let status = json!({
            "sync": { "status": sync },
            "operationState": { "phase": phase, "retryCount": 1, "syncResult": { "resources": [result] } },
        });
        let found = failure("argoproj.io/v1alpha1", "Application", &status);
        let is_final = found.as_ref().map(|failure| failure.is_final);
        assert_eq!(
            cause(found).zip(is_final),
            expected,
            "{sync} {phase} {name}"
        );
    }
}
