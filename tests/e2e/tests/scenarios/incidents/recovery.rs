//! A workload that recovers with no fix of Stanch's, and fails again.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Incident, IncidentPhase as Phase, Managed, incident_condition::RECOVERED};
use stanch_e2e::{World, fixtures::SHOP};
use stanch_sandbox::eventually;

use super::support::{install_guards, responder_runs};

/// Rolls `cart` out anew, with this need and a limit of 256Mi.
async fn deploy(world: &World, needs: &str) -> Result<()> {
    let labels = json!({ "app": "cart" });
    let behaviour = json!({ "needsMemory": needs, "backOff": "24h" }).to_string();
    let container = json!({ "name": "app", "image": "registry.example.com/cart:1", "resources": { "limits": { "memory": "256Mi" } } });
    let template = json!({
        "metadata": { "labels": labels, "annotations": { stanch_sandbox::node::ANNOTATION: behaviour } },
        "spec": { "containers": [container] },
    });
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "cart", "namespace": SHOP },
        "spec": { "selector": { "matchLabels": labels }, "strategy": { "type": "Recreate" }, "template": template },
    });
    world.cluster.apply(&deployment.to_string()).await
}

/// Puts `cart` right, and lets five minutes pass once its pod is up.
async fn recover(world: &World) -> Result<Incident> {
    deploy(world, "100Mi").await?;
    eventually("cart is available", || async {
        let cart = (world.cluster.get("apps/v1", "Deployment", SHOP, "cart")).await?;
        ensure!(cart["status"]["availableReplicas"] == 1, "{cart}");
        Ok(())
    })
    .await?;
    world.advance_minutes(5);
    let has_recovered = |incident: &Incident| incident.state().conditions.is_true(RECOVERED);
    world.wait_for("it has recovered", has_recovered).await
}

#[tokio::test]
async fn a_recovery_shows_a_relapse_rejoins_and_a_confirmed_incident_is_still_followed()
-> Result<()> {
    let world = World::watching().await?;
    install_guards(&world).await?;
    let run = async |arguments: &str| responder_runs(&world, arguments, 0).await;
    deploy(&world, "300Mi").await?;
    let failing = world.incident("cart", Phase::Hypothesized).await?;
    let name = failing.name_any();
    assert!(failing.state().conditions.is_false(RECOVERED));

    assert_eq!(recover(&world).await?.state().phase, Phase::Hypothesized);
    let status = run("status").await?;
    assert!(status.contains("Recovered (1)") && !status.contains("Waiting for a person"));
    let story = run(&format!("explain {name}")).await?;
    assert!(story.contains("works again"), "{story}");

    deploy(&world, "400Mi").await?;
    let has_relapsed = |incident: &Incident| {
        incident.state().relapses.is_some() && incident.state().conditions.is_false(RECOVERED)
    };
    world.wait_for("it has relapsed", has_relapsed).await?;
    let said = run(&format!("verdict {name} confirmed")).await?;
    assert!(said.contains("stays open"), "{said}");
    let confirmed = world.incident("cart", Phase::Resolved).await?;
    assert!(confirmed.state().conditions.is_false(RECOVERED));

    assert_eq!(recover(&world).await?.state().phase, Phase::Resolved);
    assert_eq!(world.all::<Incident>().await?.len(), 1);
    Ok(())
}
