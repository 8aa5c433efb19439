//! How a merged change ends, from what the cluster and Git show.

mod blame;
mod checks;
mod endings;
mod merged;

use serde_json::{Value, from_value, json};
use stanch_api::{Action, Managed, Reason, RemediationPhase as Phase, RemediationRequest};

use super::{deployment, request};
use crate::{
    remediation::{
        Target,
        verification::{Delivery, advance, needs_delivery, revert_for},
    },
    triage::tests::at,
    workload::Autoscaler,
};

const DEADLINE: i64 = 30;

fn memory(change: Value) -> Action {
    let mut all = json!({ "container": "app", "previous": "256Mi" });
    all.as_object_mut()
        .unwrap()
        .extend(from_value::<serde_json::Map<_, _>>(change).unwrap());
    from_value(json!({ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": all }))
        .unwrap()
}

fn limit(desired: &str) -> Action {
    memory(json!({ "desired": desired }))
}

/// `kind` is Keda or Hpa.
fn replicas(kind: &str, desired: u32) -> Action {
    let change = json!({ "previousValue": 4, "desiredValue": desired });
    let action = json!({ "type": format!("Adjust{kind}MaxReplicas"), format!("adjust{kind}MaxReplicas"): change });
    from_value(action).unwrap()
}

fn image(desired: &str) -> Action {
    let change = json!({ "container": "app", "previous": "shop/api:2.0", "desired": desired });
    from_value(json!({ "type": "RollbackImage", "rollbackImage": change })).unwrap()
}

fn fine(name: &str) -> Value {
    json!({ "name": name, "ready": true })
}

/// A container that is down after a run that ended in that minute.
fn ended(name: &str, reason: &str, code: i32, minute: i64) -> Value {
    let end = json!({ "reason": reason, "exitCode": code, "finishedAt": at(minute) });
    json!({ "name": name, "restartCount": 1, "lastState": { "terminated": end } })
}

fn killed(name: &str) -> Value {
    ended(name, "OOMKilled", 137, 0)
}

fn crashed(name: &str) -> Value {
    ended(name, "Error", 1, 0)
}

fn healthy(limit: &str) -> Target {
    deployment(limit, 1, 1, &fine("app"))
}

/// The same, after a change to its pod.
fn with_pod(mut target: Target, change: impl Fn(&mut Value)) -> Target {
    let pods = &mut target.workload.as_mut().unwrap().pods;
    let mut pod = json!(pods[0]);
    change(&mut pod);
    pods[0] = from_value(pod).unwrap();
    target
}

/// A pod that is not ready, of `app` and of `proxy`, which has a limit of its own if one is given.
fn pair(limit: &str, proxy_limit: Option<&str>, app: &Value, proxy: &Value) -> Target {
    let resources = proxy_limit.map(|limit| json!({ "limits": { "memory": limit } }));
    let mut object = deployment(limit, 1, 0, app).object;
    let spec = &mut object["spec"]["template"]["spec"];
    let containers = spec["containers"].as_array_mut().unwrap();
    containers.push(json!({ "name": "proxy", "resources": resources }));
    spec["resources"] = json!({ "limits": { "memory": "1Gi" } });
    let pod = json!({ "metadata": { "name": "api-1" }, "spec": spec, "status": { "containerStatuses": [app, proxy] } });
    let mut workload = crate::workload::Workload::from_object(&object).unwrap();
    workload.pods = vec![from_value(pod).unwrap()];
    Target {
        workload: Some(workload),
        ..Target::bare(object)
    }
}

/// An HPA's object, with whether it reads its metrics and whether it wants more than its maximum.
fn hpa(replicas: u32, is_active: bool, is_limited: bool, metric: &Value) -> Value {
    let status = |holds| if holds { "True" } else { "False" };
    json!({
        "spec": { "maxReplicas": 6, "metrics": [metric] },
        "status": { "currentReplicas": replicas, "currentMetrics": [metric], "conditions": [
            { "type": "ScalingActive", "status": status(is_active) },
            { "type": "ScalingLimited", "status": status(is_limited), "reason": "TooManyReplicas" },
        ] },
    })
}

fn cpu() -> Value {
    json!({ "type": "Resource", "resource": { "name": "cpu" } })
}

fn backlog(total: u32) -> Value {
    json!({ "type": "External", "external": { "current": { "value": total.to_string() } } })
}

/// A healthy Deployment under an HPA, or under a ScaledObject whose Ready condition is `keda`.
fn scaled(keda: Option<&str>, hpa: Value) -> Target {
    let count = from_value(hpa["status"]["currentReplicas"].clone()).unwrap();
    let ready = json!({ "type": "Ready", "status": keda });
    let object = json!({ "kind": "ScaledObject", "spec": { "maxReplicaCount": 6 }, "status": { "conditions": [ready] } });
    Target {
        autoscaler: Some(match keda {
            Some(_) => Autoscaler::keda(object, Some(hpa)),
            None => Autoscaler::plain(hpa),
        }),
        ..deployment("256Mi", count, count, &fine("app"))
    }
}

/// A request that was made and merged in minute 0, when one replica was available.
fn just_merged(action: Action) -> RemediationRequest {
    let status = json!({ "phase": "Merged", "deadline": at(DEADLINE), "verification": { "availableBefore": 1 } });
    let mut request = request("fix", 0, status);
    request.spec.action = action;
    request
}

fn applied() -> Delivery {
    Delivery {
        revision: Some("abc".into()),
        is_confirmed: true,
        ..Delivery::default()
    }
}

/// A request's phase, its reason, and whether it is reverted.
type Ending = (Phase, Reason, bool);

/// Looks once a minute until the request ends.
fn run(request: &mut RemediationRequest, show: impl Fn(i64) -> (Target, Delivery)) -> Ending {
    for minute in 0..=DEADLINE {
        if !request.state().phase.is_terminal() {
            let (target, delivery) = show(minute);
            let is_read = needs_delivery(request, &target, at(minute));
            let delivery = if is_read {
                delivery
            } else {
                Delivery::default()
            };
            advance(request, Some(&target), &delivery, at(minute));
        }
    }
    let status = request.state();
    (
        status.phase,
        status.reason.unwrap(),
        revert_for(request).is_some(),
    )
}
