//! Pods of a custom resource, which the chart gives Stanch no right to read.

use anyhow::Result;
use serde_json::json;
use stanch_api::{Decision, IncidentPhase as Phase, Managed, Severity};
use stanch_e2e::{World, fixtures::SHOP};

#[tokio::test]
async fn an_operators_pod_is_diagnosed_and_its_incident_ends_with_it() -> Result<()> {
    let world = World::watching().await?;
    let owner = json!({ "apiVersion": "example.com/v1", "kind": "Database", "name": "orders", "uid": "0a1b2c3d-0000-4000-8000-000000000001", "controller": true });
    let behaviour = json!({ "needsMemory": "300Mi", "backOff": "24h" });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": { "name": "orders-1", "namespace": SHOP, "ownerReferences": [owner], "annotations": { stanch_sandbox::node::ANNOTATION: behaviour.to_string() } },
        "spec": { "containers": [{ "name": "db", "image": "registry.example.com/db:1", "resources": { "limits": { "memory": "256Mi" } } }] },
    });
    world.cluster.apply(&pod.to_string()).await?;

    let incident = world.incident("orders", Phase::Hypothesized).await?;
    assert_eq!(incident.state().severity, Some(Severity::High));
    let hypothesis = incident.state().hypothesis.clone().unwrap();
    assert!(
        hypothesis.by == "rule/memory" && hypothesis.cause.contains("256Mi"),
        "{hypothesis:?}"
    );

    world
        .cluster
        .kubectl(&["delete", "pod", "orders-1", "--namespace", SHOP])
        .await?;
    world.advance_minutes(90);
    let resolved = world.incident("orders", Phase::Resolved).await?;
    assert_eq!(
        resolved
            .state()
            .verdict
            .as_ref()
            .map(|verdict| verdict.decision),
        Some(Decision::Quiet)
    );
    let denials = world.stanch.denials.take();
    assert!(
        !denials.is_empty() && denials.iter().all(|why| why.contains("databases")),
        "{denials:?}"
    );
    Ok(())
}
