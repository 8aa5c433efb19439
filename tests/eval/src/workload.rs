//! The manifest of a scenario's workload.

use serde_json::{Map, Value, json};
use stanch_sandbox::node::ANNOTATION;

use crate::scenario::Workload;

/// The name of the workload, and of its first container.
pub const APP: &str = "app";

fn overlaid(mut plain: Value, fields: &Map<String, Value>) -> Value {
    for (name, value) in fields {
        plain[name] = value.clone();
    }
    plain
}

pub fn manifest(workload: &Workload) -> Value {
    let kind = workload.kind.as_deref().unwrap_or("Deployment");
    let container = json!({
        "name": APP,
        "image": "registry.example.com/shop/app:1.0",
        "ports": [{ "containerPort": 8080 }],
        "resources": { "requests": { "memory": "128Mi" }, "limits": { "memory": "256Mi" } },
    });
    let mut containers = vec![overlaid(container, &workload.container)];
    containers.extend(workload.sidecar.clone());
    let mut template = json!({
        "metadata": { "labels": { "app": APP } },
        "spec": overlaid(json!({ "containers": containers }), &workload.pod),
    });
    if let Some(behaviour) = &workload.behaviour {
        template["metadata"]["annotations"] = json!({ ANNOTATION: behaviour.to_string() });
    }
    let (api_version, spec) = if kind == "Job" {
        if !workload.pod.contains_key("restartPolicy") {
            template["spec"]["restartPolicy"] = "Never".into();
        }
        ("batch/v1", json!({ "template": template }))
    } else {
        let selector = json!({ "matchLabels": { "app": APP } });
        (
            "apps/v1",
            json!({ "selector": selector, "template": template }),
        )
    };
    json!({
        "apiVersion": api_version, "kind": kind, "metadata": { "name": APP },
        "spec": overlaid(spec, &workload.spec),
    })
}
