//! Input at a limit of docs/limits.md is taken, and input just past it is refused with the cause.

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};
use stanch_api::names::API_VERSION;
use stanch_e2e::{Host, World, merge_json};
use stanch_sandbox::tls;

/// A kind, the path of one of its lists, the list's limit, and an item in which `#` is its number.
fn lists() -> [(&'static str, &'static str, usize, Value); 9] {
    let repository = json!({
        "name": "r#", "url": "https://git.test/shop/r#", "provider": "Gitea", "tokenSecretRef": { "name": "git" },
    });
    [
        ("RemediationSettings", "repositories", 16, repository),
        ("RemediationSettings", "allowedHosts", 64, json!("h#.test")),
        ("RemediationPolicy", "targets.namespaces", 64, json!("n#")),
        ("RemediationPolicy", "requestNamespaces", 16, json!("n#")),
        (
            "RemediationPolicy",
            "gitOps.allowedPaths",
            32,
            json!("a#/**"),
        ),
        ("SREWatch", "namespaces", 256, json!("n#")),
        ("SREWatch", "excludeNamespaces", 256, json!("n#")),
        ("SREWatch", "notificationChannelRefs", 32, json!("c#")),
        ("DetectionPolicy", "ignore", 128, json!({ "name": "w#" })),
    ]
}

async fn try_to_create(world: &World, kind: &str, field: &str, value: Value) -> Result<Value> {
    let (collection, mut spec) = match kind {
        "RemediationSettings" => ("remediationsettings", json!({})),
        "SREWatch" => ("namespaces/stanch-system/srewatches", json!({})),
        "DetectionPolicy" => ("detectionpolicies", json!({})),
        _ => (
            "remediationpolicies",
            json!({
                "targets": { "namespaces": ["shop"] },
                "actions": [{ "type": "RollbackImage", "rollbackImage": {} }],
                "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
            }),
        ),
    };
    let patch = field
        .rsplit('.')
        .fold(value, |inner, key| json!({ key: inner }));
    merge_json(&mut spec, &patch);
    let object = json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": { "name": "default" }, "spec": spec });
    let request = Request::post(format!("/apis/{API_VERSION}/{collection}?dryRun=All"))
        .header("content-type", "application/json")
        .body(serde_json::to_vec(&object)?)?;
    Ok(world.api.send(request).await?)
}

#[tokio::test]
async fn a_list_is_taken_up_to_its_limit_and_a_longer_one_is_refused_by_name() -> Result<()> {
    let world = World::empty().await?;
    for (kind, field, limit, item) in lists() {
        let numbered =
            |n: usize| serde_json::from_str(&item.to_string().replace('#', &n.to_string()));
        let list = |length| (0..length).map(numbered).collect::<Result<Vec<Value>, _>>();
        try_to_create(&world, kind, field, list(limit)?.into()).await?;
        let refusal = try_to_create(&world, kind, field, list(limit + 1)?.into()).await;
        let refusal = refusal.unwrap_err().to_string();
        assert!(
            refusal.contains(field) && refusal.contains(&format!("at most {limit} ")),
            "{refusal}"
        );
    }
    let (kind, field) = ("RemediationSettings", "maxConcurrentRemediations");
    try_to_create(&world, kind, field, 20.into()).await?;
    let refusal = try_to_create(&world, kind, field, 21.into()).await;
    assert!(refusal.unwrap_err().to_string().contains("equal to 20"));
    Ok(())
}

#[tokio::test]
async fn a_webhook_call_is_taken_up_to_its_limits_and_gets_413_past_them() -> Result<()> {
    let mut world = World::empty().await?;
    let token = json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": { "token": "open" },
        "metadata": { "name": "stanch-alertmanager", "namespace": "stanch-system" },
    });
    world.cluster.apply(&token.to_string()).await?;
    world.start_stanch(Host::InProcess).await?;
    let alerts = |count| {
        json!({ "alerts": vec![json!({ "status": "resolved", "labels": {} }); count] }).to_string()
    };
    let padded = |bytes: usize| " ".repeat(bytes - alerts(1).len()) + &alerts(1);
    for (body, status, says) in [
        (alerts(2000), 202, "accepted"),
        (alerts(2001), 413, "over 2000 alerts"),
        (padded(4 << 20), 202, "accepted"),
        (padded((4 << 20) + 1), 413, "over 4 MiB"),
        (
            format!("{{\"alerts\":{}", "[".repeat(1 << 20)),
            400,
            "not Alertmanager's JSON",
        ),
    ] {
        let call = tls::client()?.post(format!("{}/alertmanager", world.stanch.webhook_url));
        let reply = call.bearer_auth("open").body(body).send().await?;
        let (found, text) = (reply.status(), reply.text().await?);
        assert!(found == status && text.contains(says), "{found}: {text}");
    }
    Ok(())
}
