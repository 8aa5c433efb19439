//! SREWatches and policies: what they select, what they publish and what they report.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stanch_api::{SignalClass::Other, names::API_VERSION};
use stanch_sandbox::eventually;

use crate::rig::Rig;

/// Waits until an object's Ready reason and these fields of its status are as given.
async fn status_is(rig: &Rig, object: &Value, reason: &str, fields: Value) -> Result<()> {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    eventually("the status is as expected", || async {
        // Counting again waits for a gap.
        rig.advance(5);
        let object = rig
            .cluster
            .get(
                API_VERSION,
                text("/kind"),
                text("/metadata/namespace"),
                text("/metadata/name"),
            )
            .await?;
        let status = &object["status"];
        let has_fields = fields
            .as_object()
            .unwrap()
            .iter()
            .all(|(field, value)| status[field] == *value);
        let is_current = status["observedGeneration"] == object["metadata"]["generation"];
        ensure!(
            has_fields && is_current && status["conditions"][0]["reason"] == reason,
            "{status}"
        );
        Ok(())
    })
    .await
}

async fn published(rig: &Rig, expected: Value) -> Result<()> {
    eventually("the ConfigMap is as expected", || async {
        let map = rig
            .cluster
            .get("v1", "ConfigMap", "stanch-system", "stanch-watches")
            .await?;
        let entries = map["data"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(_, text)| {
                let entry: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
                (
                    entry["watch"].as_str().unwrap().to_owned(),
                    entry["workloads"].clone(),
                )
            });
        let found = Value::Object(entries.collect());
        ensure!(found == expected, "{found}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_forwarder_follows_srewatches_live_and_incidents_live_with_the_winner() -> Result<()> {
    let rig = Rig::unwatched().await?;
    rig.cluster.create_namespace("bank").await?;
    rig.warn("shop", "cart", "it is odd", 1).await?;
    rig.warn("bank", "vault", "it is odd", 1).await?;

    let tenant = rig.watch("shop", "mine", json!({})).await?;
    let incidents = rig.incidents_are(&[("cart", Other, 1)]).await?;
    assert_eq!(incidents[0].metadata.namespace.as_deref(), Some("shop"));
    assert!(
        !json!(*rig.queues.accepted.lock().unwrap())
            .to_string()
            .contains("vault")
    );
    status_is(
        &rig,
        &tenant,
        "Valid",
        json!({ "openIncidents": 1, "watchedPods": 0 }),
    )
    .await?;

    rig.watch("stanch-system", "admin", json!({})).await?;
    rig.warn("shop", "till", "it is odd", 1).await?;
    let incidents = rig
        .incidents_are(&[("cart", Other, 1), ("till", Other, 1), ("vault", Other, 1)])
        .await?;
    let homes: Vec<_> = incidents
        .iter()
        .map(|incident| incident.metadata.namespace.as_deref().unwrap())
        .collect();
    assert_eq!(homes, ["shop", "stanch-system", "stanch-system"]);

    rig.cluster
        .kubectl(&["delete", "srewatch", "-n", "shop", "mine"])
        .await?;
    published(&rig, json!({ "stanch-system/admin": [] })).await?;
    rig.cluster
        .kubectl(&[
            "delete",
            "configmap",
            "-n",
            "stanch-system",
            "stanch-watches",
        ])
        .await?;
    published(&rig, json!({ "stanch-system/admin": [] })).await
}

#[tokio::test]
async fn an_srewatch_counts_what_it_wins_and_names_what_it_cannot_use() -> Result<()> {
    let rig = Rig::unwatched().await?;
    let _node = stanch_sandbox::Node::start(&rig.cluster, rig.node_clock()).await?;
    let namespace = json!({ "matchLabels": { "kubernetes.io/metadata.name": "shop" } });
    let admin = rig.watch("stanch-system", "admin", json!({ "selector": { "matchLabels": { "tier": "web" } }, "namespaceSelector": namespace })).await?;
    let tenant = rig
        .watch(
            "shop",
            "mine",
            json!({ "detectionPolicyRef": "calm", "notificationChannelRefs": ["chat"] }),
        )
        .await?;
    rig.deploy("shop", "web", 2, "").await?;
    rig.deploy("shop", "db", 1, "").await?;
    status_is(&rig, &admin, "Valid", json!({ "watchedPods": 2 })).await?;
    status_is(
        &rig,
        &tenant,
        "PolicyNotFound",
        json!({ "watchedPods": 1, "detectionPolicy": null }),
    )
    .await?;
    published(&rig, json!({ "stanch-system/admin": ["Deployment shop/web"], "shop/mine": ["Deployment shop/db"] })).await?;

    let calm = json!({ "spec": { "ignore": [{ "name": "noisy" }], "thresholds": [{ "class": "Other", "minCount": 3 }] } });
    let calm = rig
        .put(API_VERSION, "DetectionPolicy", "", "calm", calm)
        .await?;
    status_is(&rig, &calm, "Valid", json!({})).await?;
    status_is(
        &rig,
        &tenant,
        "ChannelNotFound",
        json!({ "detectionPolicy": "calm" }),
    )
    .await?;
    for (service, count) in [("noisy", 9), ("rare", 2), ("steady", 3)] {
        rig.warn("shop", service, "it is odd", count).await?;
    }
    rig.incidents_are(&[("steady", Other, 3)]).await?;

    let greedy = rig
        .watch("shop", "mine", json!({ "namespaces": ["shop", "bank"] }))
        .await?;
    status_is(&rig, &greedy, "ForeignNamespace", json!({})).await?;
    let asks = rig
        .put(
            API_VERSION,
            "InvestigationPolicy",
            "",
            "default",
            json!({ "spec": { "llmEndpointRef": "none" } }),
        )
        .await?;
    status_is(&rig, &asks, "EndpointNotFound", json!({})).await?;
    status_is(
        &rig,
        &admin,
        "Valid",
        json!({ "investigationPolicy": "default" }),
    )
    .await?;

    let shop = json!({ "namespaces": ["shop"] });
    let tenant = rig.watch("shop", "mine", shop.clone()).await?;
    rig.watch("stanch-system", "admin", shop).await?;
    status_is(&rig, &tenant, "Shadowed", json!({ "watchedPods": 0 })).await
}
