use anyhow::Result;
use serde_json::{Value, json};
use stanch_e2e::{Setup, World};

/// The exit status, and a line for each check.
async fn doctor(world: &World, wait: &str) -> Result<(Option<i32>, Vec<String>)> {
    let output = world.cli(&["doctor", "--wait", wait, "-o", "json"]).await?;
    let checks: Vec<Value> = serde_json::from_slice(&output.stdout)?;
    let line = |check: &Value| {
        ["health", "name", "message"]
            .map(|key| check[key].as_str().unwrap_or_default())
            .join(" ")
    };
    Ok((output.status.code(), checks.iter().map(line).collect()))
}

#[track_caller]
fn expect(lines: &[String], start: &str, cure: &str) {
    let is_it = |line: &String| line.starts_with(start) && line.contains(cure);
    assert!(
        lines.iter().any(is_it),
        "no {start:?} with {cure:?} in {lines:#?}"
    );
}

#[tokio::test]
async fn a_sound_install_passes_and_each_fault_is_named_with_its_cure() -> Result<()> {
    let mut world = World::start(Setup::default()).await?;
    let (status, lines) = doctor(&world, "120").await?;
    assert_eq!(status, Some(0), "{lines:#?}");
    for check in [
        "CRDs",
        "RBAC",
        "round trip policy",
        "RemediationSettings",
        "renderers",
        "policies shop",
    ] {
        expect(&lines, &format!("ok {check}"), "");
    }

    // No object of Stanch's changes with the token, so only a fresh look can find this.
    let token = world
        .cluster
        .get("v1", "Secret", "stanch-system", "git")
        .await?;
    world
        .cluster
        .patch(&token, &json!({ "stringData": { "token": "revoked" } }))
        .await?;
    world
        .configure(
            "RemediationPolicy",
            "shop",
            json!({ "requestNamespaces": ["other"] }),
        )
        .await?;
    world
        .cluster
        .kubectl(&[
            "delete",
            "clusterrolebinding/stanch-verify",
            "validatingadmissionpolicybinding/stanch-config-maps",
        ])
        .await?;
    let channel =
        "{apiVersion: stanch.dev/v1alpha1, kind: NotificationChannel, metadata: {name: chat},
        spec: {type: Slack, slack: {urlSecretRef: {name: ungranted}}}}";
    world.cluster.apply(channel).await?;
    let (status, lines) = doctor(&world, "120").await?;
    assert_eq!(status, Some(1));
    expect(&lines, "fault RemediationSettings default", "gitops");
    expect(&lines, "fault policies", "requestNamespaces");
    expect(&lines, "fault RBAC stanch:verify", "helm upgrade");
    expect(&lines, "fault admission policies", "stanch-config-maps");
    expect(&lines, "fault NotificationChannel chat", "under `secrets`");

    let denials = std::mem::take(&mut world.stanch.denials);
    world.stop_stanch();
    assert!(
        denials
            .take()
            .iter()
            .all(|denial| denial.contains("ungranted"))
    );
    let field =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/excludeNamespaces";
    let patch = json!([{ "op": "remove", "path": field }]).to_string();
    world
        .cluster
        .kubectl(&[
            "patch",
            "crd",
            "srewatches.stanch.dev",
            "--type=json",
            "--patch",
            &patch,
        ])
        .await?;
    let (_, lines) = doctor(&world, "1").await?;
    expect(&lines, "fault round trip config", "stanch run");
    expect(&lines, "fault CRDs", "SREWatch.spec.excludeNamespaces");
    assert!(
        world
            .cli(&["install", "--crds-only"])
            .await?
            .status
            .success()
    );
    expect(&doctor(&world, "1").await?.1, "ok CRDs", "");
    Ok(())
}
