use anyhow::Result;
use serde_json::json;
use stanch_sandbox::delivery::ChartRepository;
use stanch_sandbox::{ArgoCd, Cluster, Flux, Gitea, Node, system_clock};

use crate::delivery::source;
use crate::{CHECKOUT, LIMIT, deployment, until};

const RELEASE: [&str; 4] = [
    "helm.toolkit.fluxcd.io/v2",
    "HelmRelease",
    "default",
    "shop",
];
const APPLICATION: [&str; 4] = ["argoproj.io/v1alpha1", "Application", "argocd", "shop"];

fn chart(version: &str, limit: &str) -> [(&'static str, String); 3] {
    [
        (
            "Chart.yaml",
            format!("apiVersion: v2\nname: checkout\nversion: {version}\n"),
        ),
        ("values.yaml", format!("limit: {limit}\n")),
        (
            "templates/deployment.yaml",
            deployment("{{ .Values.limit }}"),
        ),
    ]
}

fn release(chart: &str, extra: &str) -> String {
    format!(
        "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: shop}},
          spec: {{interval: 10m, targetNamespace: shop, install: {{createNamespace: true}}, chart: {{spec: {chart}}}, {extra}}}}}"
    )
}

fn application(spec: &str) -> String {
    format!(
        "{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: shop, namespace: argocd}},
          spec: {{destination: {{namespace: shop}}, {spec}}}}}"
    )
}

#[tokio::test]
async fn edits_to_a_chart_in_git_wait_for_a_new_version() -> Result<()> {
    let repository = Gitea::shared()
        .await?
        .create_repository(&chart("1.0.0", "512Mi"))
        .await?;
    let cluster = Cluster::lease("").await?;
    let _running = (
        Node::start(&cluster, system_clock()).await?,
        Flux::start(&cluster, system_clock()),
    );
    cluster.apply(&source(&repository.clone_url, "")).await?;
    cluster
        .apply(&release(
            "{chart: ., sourceRef: {kind: GitRepository, name: gitops}}",
            "",
        ))
        .await?;
    until(&cluster, RELEASE, "/status/history/0/status", "deployed").await?;

    let edit = repository
        .commit("main", "Raise", &chart("1.0.0", "1Gi")[1..2])
        .await?;
    let helm_chart = [
        "source.toolkit.fluxcd.io/v1",
        "HelmChart",
        "default",
        "default-shop",
    ];
    until(
        &cluster,
        helm_chart,
        "/status/observedSourceArtifactRevision",
        format!("main@sha1:{edit}"),
    )
    .await?;
    repository
        .commit("main", "Release", &chart("1.0.1", "1Gi")[..1])
        .await?;

    let object = until(&cluster, RELEASE, "/status/history/0/chartVersion", "1.0.1").await?;
    let history = &object["status"]["history"];
    assert_eq!(
        (&history[0]["version"], &history[1]["status"]),
        (&json!(2), &json!("superseded"))
    );
    let live = until(&cluster, CHECKOUT, LIMIT, "1Gi").await?;
    assert_eq!(
        live["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"],
        "shop"
    );
    Ok(())
}

#[tokio::test]
async fn a_release_from_a_helm_repository_follows_its_values_and_post_renderers() -> Result<()> {
    let charts = ChartRepository::start().await?;
    charts.publish(&chart("1.0.0", "512Mi")).await?;
    let cluster = Cluster::lease("").await?;
    let _flux = Flux::start(&cluster, system_clock());
    let values = |limit| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: values}}, data: {{values.yaml: 'limit: {limit}'}}}}"
        )
    };
    cluster.apply(&values("1Gi")).await?;
    let repository = json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "HelmRepository",
        "metadata": {"name": "charts"},
        "spec": {"url": charts.url()},
    });
    cluster.apply(&repository.to_string()).await?;
    let extra = "timeout: 1s, valuesFrom: [{kind: ConfigMap, name: values}],
        postRenderers: [{kustomize: {images: [{name: registry.example.com/checkout, newTag: '7'}]}}]";
    cluster
        .apply(&release(
            "{chart: checkout, sourceRef: {kind: HelmRepository, name: charts}}",
            extra,
        ))
        .await?;

    until(
        &cluster,
        RELEASE,
        "/status/conditions/0/reason",
        "InstallFailed",
    )
    .await?;
    let live = until(&cluster, CHECKOUT, LIMIT, "1Gi").await?;
    assert_eq!(
        live["spec"]["template"]["spec"]["containers"][0]["image"],
        "registry.example.com/checkout:7"
    );
    cluster.apply(&values("2Gi")).await?;
    until(&cluster, CHECKOUT, LIMIT, "2Gi").await.map(drop)
}

#[tokio::test]
async fn argo_cd_applies_several_sources_only_when_asked_to() -> Result<()> {
    let charts = ChartRepository::start().await?;
    charts.publish(&chart("1.0.0", "512Mi")).await?;
    let repository = Gitea::shared()
        .await?
        .create_repository(&[("prod.yaml", "limit: 1Gi")])
        .await?;
    let cluster = Cluster::lease("").await?;
    let argo = ArgoCd::start(&cluster, system_clock()).await?;
    let sources = json!([
        {"repoURL": charts.url(), "chart": "checkout", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$values/prod.yaml"]}},
        {"repoURL": repository.clone_url, "ref": "values"},
    ]);
    cluster
        .apply(&application(&format!(
            "sources: {sources}, syncPolicy: {{syncOptions: [CreateNamespace=true]}}"
        )))
        .await?;
    argo.sync("argocd", "shop").await?;
    let live = until(&cluster, CHECKOUT, LIMIT, "1Gi").await?;
    assert_eq!(
        live["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"],
        "shop:apps/Deployment:shop/checkout"
    );

    let commit = repository
        .commit("main", "Raise", &[("prod.yaml", "limit: 2Gi")])
        .await?;
    let object = until(
        &cluster,
        APPLICATION,
        "/status/sync/revisions",
        json!(["1.0.0", commit]),
    )
    .await?;
    assert_eq!(object["status"]["sync"]["status"], "OutOfSync");
    argo.sync("argocd", "shop").await?;

    until(
        &cluster,
        APPLICATION,
        "/status/operationState/syncResult/revisions/1",
        commit,
    )
    .await?;
    until(&cluster, CHECKOUT, LIMIT, "2Gi").await.map(drop)
}

#[tokio::test]
async fn argo_cd_syncs_a_folder_by_itself_with_or_without_kustomize() -> Result<()> {
    let repository = Gitea::shared()
        .await?
        .create_repository(&[("apps/checkout.yaml", deployment("1Gi"))])
        .await?;
    let cluster = Cluster::lease("").await?;
    let _running = (
        Node::start(&cluster, system_clock()).await?,
        ArgoCd::start(&cluster, system_clock()).await?,
    );
    cluster.create_namespace("shop").await?;
    let source = json!({"repoURL": repository.clone_url, "path": "apps", "kustomize": {"images": ["registry.example.com/checkout:7"]}});
    cluster
        .apply(&application(&format!(
            "source: {source}, syncPolicy: {{automated: {{}}}}"
        )))
        .await?;
    until(&cluster, APPLICATION, "/status/health/status", "Healthy").await?;

    repository
        .commit(
            "main",
            "Use kustomize",
            &[("apps/kustomization.yaml", "resources: [checkout.yaml]")],
        )
        .await?;

    let image = "/spec/template/spec/containers/0/image";
    until(&cluster, CHECKOUT, image, "registry.example.com/checkout:7")
        .await
        .map(drop)
}
