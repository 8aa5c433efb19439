use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use stanch_sandbox::gitea::{BOT, Merge, Review};
use stanch_sandbox::{Cluster, Flux, Gitea, Node, system_clock};

use crate::{CHECKOUT, LIMIT, deployment, until};

const KUSTOMIZATION: [&str; 4] = [
    "kustomize.toolkit.fluxcd.io/v1",
    "Kustomization",
    "default",
    "shop",
];

pub fn source(url: &str, extra: &str) -> String {
    format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: gitops}},
          spec: {{url: '{url}', interval: 1m, ref: {{branch: main}}, {extra}}}}}"
    )
}

fn kustomization(extra: &str) -> String {
    format!(
        "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: shop}},
          spec: {{path: ./apps, prune: true, interval: 10m, sourceRef: {{kind: GitRepository, name: gitops}}, {extra}}}}}"
    )
}

#[tokio::test]
async fn a_merged_pull_request_is_delivered_and_reported_once_it_is_healthy() -> Result<()> {
    let gitea = Gitea::shared().await?;
    let repository = gitea
        .create_repository(&[("apps/checkout.yaml", deployment("256Mi"))])
        .await?;
    let cluster = Cluster::lease("").await?;
    let _running = (
        Node::start(&cluster, system_clock()).await?,
        Flux::start(&cluster, system_clock()),
    );
    cluster.create_namespace("shop").await?;
    cluster.apply(&source(&repository.clone_url, "")).await?;
    cluster
        .apply(&kustomization("wait: true, timeout: 1s"))
        .await?;
    let object = until(
        &cluster,
        KUSTOMIZATION,
        "/status/conditions/0/reason",
        "HealthCheckFailed",
    )
    .await?;
    assert_eq!(
        object["status"]["inventory"]["entries"],
        json!([{"id": "shop_checkout_apps_Deployment", "v": "v1"}])
    );
    assert!(object["status"]["lastAppliedRevision"].is_null());

    repository
        .as_owner(
            Method::POST,
            "/branches",
            &json!({"new_branch_name": "fix"}),
        )
        .await?;
    repository
        .commit(
            "fix",
            "Raise the limit",
            &[("apps/checkout.yaml", deployment("512Mi"))],
        )
        .await?;
    repository
        .as_owner(
            Method::POST,
            "/pulls",
            &json!({"head": "fix", "base": "main", "title": "Raise"}),
        )
        .await?;
    repository.protect("main", 1, &[]).await?;
    assert_eq!(repository.pull_requests().await?[0].branch, "fix");
    assert!(
        repository
            .diff(1)
            .await?
            .contains("+              memory: 512Mi")
    );
    assert!(repository.merge(1, Merge::Squash).await.is_err());
    repository.review(1, Review::Approve).await?;
    let merged = repository.merge(1, Merge::Squash).await?;

    until(
        &cluster,
        KUSTOMIZATION,
        "/status/lastAppliedRevision",
        format!("main@sha1:{merged}"),
    )
    .await?;
    let live = until(&cluster, CHECKOUT, LIMIT, "512Mi").await?;
    assert_eq!(
        live["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"],
        "shop"
    );
    assert_eq!(
        repository.read("main", "apps/checkout.yaml").await?,
        deployment("512Mi")
    );
    Ok(())
}

#[tokio::test]
async fn flux_fetches_over_https_and_substitutes_variables() -> Result<()> {
    let gitea = Gitea::shared().await?;
    let repository = gitea
        .create_repository(&[("apps/checkout.yaml", deployment("${limit}"))])
        .await?;
    let cluster = Cluster::lease("").await?;
    let _flux = Flux::start(&cluster, system_clock());
    cluster.create_namespace("shop").await?;
    let data = json!({"username": BOT, "password": gitea.bot_token, "limit": "1Gi"});
    cluster
        .apply(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: git}}, stringData: {data}}}"
        ))
        .await?;
    let unmapped = repository.clone_url.replace("127.0.0.1", "localhost");
    cluster
        .apply(&source(&unmapped, "secretRef: {name: git}"))
        .await?;
    cluster
        .apply(&kustomization(
            "postBuild: {substituteFrom: [{kind: Secret, name: git}]}",
        ))
        .await?;
    until(&cluster, CHECKOUT, LIMIT, "1Gi").await?;

    repository
        .commit(
            "main",
            "Fix the limit",
            &[("apps/checkout.yaml", deployment("2Gi"))],
        )
        .await?;

    until(&cluster, CHECKOUT, LIMIT, "2Gi").await.map(drop)
}
