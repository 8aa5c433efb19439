//! The main job where Helm renders the workload, under Flux or Argo CD.

use anyhow::Result;
use serde_json::json;
use stanch_api::{IncidentPhase, Managed, RemediationPhase as Phase, request_condition::DELIVERED};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::{ArgoCd, delivery::ChartRepository, eventually, git_host::Provider};

fn chart() -> [(&'static str, String); 3] {
    let template = deployment("api")
        .replace("256Mi", "{{ .Values.memoryLimits | quote }} ")
        .replace(":1.0", ":{{ .Values.tag }}");
    [
        (
            "Chart.yaml",
            "apiVersion: v2\nname: api\nversion: 1.0.0\n".into(),
        ),
        ("values.yaml", "memoryLimits: 128Mi\ntag: '1.0'\n".into()),
        ("templates/api.yaml", template),
    ]
}

async fn is_killed_once_running(world: &World) -> Result<()> {
    world.rolled_out("api").await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")
}

#[tokio::test]
async fn a_helm_release_of_a_remote_chart_is_fixed_in_its_values_once_the_host_is_allowed()
-> Result<()> {
    let charts = ChartRepository::start().await?;
    charts.publish(&chart()).await?;
    let release = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {{name: charts, namespace: shop}}\nspec: {{url: '{}', interval: 1m}}\n---\n\
         apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: api, namespace: shop}}\nspec:\n  interval: 1m\n  \
         chart: {{spec: {{chart: api, version: 1.x, sourceRef: {{kind: HelmRepository, name: charts}}}}}}\n  values:\n    memoryLimits: 256Mi\n",
        charts.url()
    );
    let world = World::start(Setup::manifests(
        Provider::Gitea,
        [("api", release.clone())],
    ))
    .await?;
    is_killed_once_running(&world).await?;
    assert_eq!(
        why(&world.request("api", Phase::NeedsIntervention).await?).0,
        "HostNotAllowed"
    );

    let host = charts.url().trim_start_matches("https://");
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "allowedHosts": [host] }),
        )
        .await?;
    world
        .merge(&world.request("api", Phase::AwaitingApproval).await?)
        .await?;
    world.succeeds("api").await?;
    world.incident("api", IncidentPhase::Resolved).await?;
    assert_eq!(
        world.repo().read("main", &path_of("api")).await?,
        release.replace("256Mi", "384Mi")
    );
    Ok(())
}

#[tokio::test]
async fn an_argo_cd_application_is_fixed_in_its_value_file_and_counts_as_delivered_only_once_synced()
-> Result<()> {
    let mut files: Vec<_> = chart()
        .into_iter()
        .map(|(path, text)| (format!("charts/api/{path}"), text))
        .collect();
    files.push((path_of("values"), "memoryLimits: 256Mi\n".into()));
    let world = World::start(Setup {
        files,
        deliver: None,
        ..Setup::default()
    })
    .await?;
    let argo = ArgoCd::start(&world.cluster, world.stand_in_clock()).await?;
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": { "name": "api", "namespace": "argocd" },
        "spec": {
            "destination": { "server": "https://kubernetes.default.svc", "namespace": SHOP },
            "source": {
                "repoURL": world.repo().endpoint().clone_url, "targetRevision": "HEAD", "path": "charts/api",
                "helm": { "valueFiles": ["../../apps/production/values.yaml"] },
            },
        },
    });
    world.cluster.apply(&application.to_string()).await?;
    argo.sync("argocd", "api").await?;
    is_killed_once_running(&world).await?;

    let request = world.request("api", Phase::AwaitingApproval).await?;
    assert_eq!(
        request.spec.verification.timeout.to_string(),
        "24h",
        "a manual sync takes as long as it takes"
    );
    let commit = world.merge(&request).await?;
    eventually("Argo CD has compared the merge", || async {
        let live = world
            .cluster
            .get("argoproj.io/v1alpha1", "Application", "argocd", "api")
            .await?;
        anyhow::ensure!(live["status"]["sync"]["revision"] == commit);
        Ok(())
    })
    .await?;
    assert!(
        world
            .request_because("api", "AwaitingSync")
            .await?
            .state()
            .conditions
            .is_false(DELIVERED)
    );

    argo.sync("argocd", "api").await?;
    world.succeeds("api").await?;
    assert_eq!(
        world.repo().read("main", &path_of("values")).await?,
        "memoryLimits: 384Mi\n"
    );
    Ok(())
}
