//! What cannot be fixed still comes with the file that a person should open.

use serde_json::{Value, json};
use stanch_gitops::{Reason, Target, clues, offline::Selection};

use crate::{helm_release, support::*};

const PROMETHEUS: &str = "\
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: main, namespace: shop}
spec: {resources: {limits: {memory: 128Mi}}}
";

/// The same object in a base and in two overlays, of which `prod` sorts neither first nor last.
fn patched_everywhere(manifest: &str) -> Repo {
    let overlay = "resources: [../base, web.yaml]\npatches: [{path: size.yaml}]\n";
    let repo = Repo::new(&[
        ("base/it.yaml", manifest),
        ("base/kustomization.yaml", "resources: [it.yaml]\n"),
    ]);
    ["dev", "prod", "staging"]
        .iter()
        .fold(repo, |repo, folder| {
            repo.with(&format!("{folder}/kustomization.yaml"), overlay)
                .with(&format!("{folder}/size.yaml"), manifest)
                .with(
                    &format!("{folder}/web.yaml"),
                    DEPLOYMENT.replace("name: api", "name: web"),
                )
        })
}

fn prod() -> Value {
    yaml(&kustomization("apps", "path: ./prod"))
}

fn made_by_prometheus(mut cluster: Snapshot) -> Snapshot {
    // Stanch may not read the resource itself.
    cluster.objects.pop();
    let owner = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "name": "main", "controller": true});
    let metadata =
        json!({"name": "prometheus-main", "namespace": "shop", "ownerReferences": [owner]});
    cluster
        .objects
        .push(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata}));
    cluster
}

async fn likeliest(repo: &Repo, cluster: &Snapshot) -> Option<String> {
    let words = change(limit(), "128Mi", "256Mi").words().into();
    let clues = clues(cluster, cluster.target()).await.unwrap();
    clues
        .likeliest_file(&repo.checkout().await, words)
        .await
        .unwrap()
}

#[tokio::test]
async fn an_operators_workload_leads_to_its_resource_in_the_overlay_that_is_delivered() {
    let cluster = made_by_prometheus(Snapshot::chain([prod(), yaml(PROMETHEUS)]));
    let file = likeliest(&patched_everywhere(PROMETHEUS), &cluster).await;
    assert_eq!(file.as_deref(), Some("prod/size.yaml"));
}

#[tokio::test]
async fn a_resource_that_a_remote_chart_makes_leads_to_the_release_of_this_cluster() {
    let chart = "chart: stack\nsourceRef: {kind: HelmRepository, name: charts}";
    let release = helm_release::release(chart, "values: {}");
    let sized = helm_release::release(chart, "values: {memory: 128Mi}");
    let repo = Repo::new(&[
        ("dev/stack.yaml", &sized),
        ("prod/stack.yaml", &release),
        ("prod/web.yaml", DEPLOYMENT),
    ]);
    let cluster = made_by_prometheus(Snapshot::chain([prod(), yaml(&release), yaml(PROMETHEUS)]));
    assert_eq!(
        likeliest(&repo, &cluster).await.as_deref(),
        Some("prod/stack.yaml")
    );
}

#[tokio::test]
async fn a_pinned_or_packaged_source_leads_to_the_file_on_the_branch() {
    let repo = patched_everywhere(DEPLOYMENT);
    let [mut pinned, mut packaged] = [(); 2].map(|()| Snapshot::chain([prod(), live_api()]));
    pinned.edit("GitRepository")["spec"]["ref"] = json!({"tag": "v1"});
    packaged.edit("Kustomization")["spec"]["sourceRef"]["kind"] = "OCIRepository".into();
    for cluster in [pinned, packaged] {
        assert_eq!(
            likeliest(&repo, &cluster).await.as_deref(),
            Some("prod/size.yaml")
        );
    }
}

#[tokio::test]
async fn another_workloads_manifest_is_never_offered() {
    let repo = Repo::new(&[(
        "prod/web.yaml",
        &DEPLOYMENT.replace("name: api", "name: web"),
    )]);
    assert_eq!(
        likeliest(&repo, &Snapshot::chain([prod(), live_api()])).await,
        None
    );
}

#[tokio::test]
async fn a_checkout_alone_names_the_file_behind_a_pin_or_an_artifact() {
    let mut source = git_repository();
    source["spec"]["ref"] = json!({"tag": "v1"});
    let delivery = kustomization("apps", "path: ./prod");
    let packaged = delivery.replace("GitRepository", "OCIRepository");
    for (delivery, reason) in [(delivery, Reason::Pinned), (packaged, Reason::NotInGit)] {
        let repo = patched_everywhere(DEPLOYMENT)
            .with("clusters/source.yaml", source.to_string())
            .with("clusters/apps.yaml", delivery);
        let refusal = refusal(repo.raise(&Selection::default()).await, reason);
        assert_eq!(refusal.file.as_deref(), Some("prod/size.yaml"));
    }
}

#[tokio::test]
async fn a_checkout_alone_tells_an_operators_workload_from_a_misspelt_name() {
    let repo = patched_everywhere(PROMETHEUS);
    let ask = async |name: &str| {
        let target = Target {
            kind: "StatefulSet".into(),
            name: name.into(),
            ..api()
        };
        repo.set(&root("prod"), &target, &limit(), "256Mi").await
    };
    let made = refusal(ask("prometheus-main").await, Reason::OperatorManaged);
    assert_eq!(made.file.as_deref(), Some("prod/size.yaml"));
    assert_eq!(
        refusal(ask("maintenance").await, Reason::TargetNotFound).file,
        None
    );
}

#[tokio::test]
async fn the_top_of_an_artifact_is_not_the_top_of_the_repository() {
    let delivery = kustomization("apps", "path: ./").replace("GitRepository", "OCIRepository");
    let other = helm_release::release("chart: other", "values: {memory: 128Mi}");
    let repo = Repo::new(&[("clusters/apps.yaml", &delivery), ("other.yaml", &other)]);
    let cluster = Snapshot::chain([yaml(&delivery), live_api()]);
    assert_eq!(
        likeliest(&repo, &cluster).await.as_deref(),
        Some("clusters/apps.yaml")
    );
    let repo = repo.with("packaged/api.yaml", DEPLOYMENT);
    assert_eq!(
        likeliest(&repo, &cluster).await.as_deref(),
        Some("packaged/api.yaml")
    );
}

#[tokio::test]
async fn a_root_that_fails_to_render_is_not_blamed_on_a_resource_of_the_same_name() {
    let repo = Repo::new(&[
        ("clusters/apps.yaml", &kustomization("apps", "path: ./apps")),
        ("clusters/data.yaml", &kustomization("data", "path: ./data")),
        ("apps/kustomization.yaml", "resources: [gone.yaml]\n"),
        (
            "data/api.yaml",
            &PROMETHEUS.replace("name: main", "name: api"),
        ),
    ]);
    refusal(
        repo.raise(&Selection::default()).await,
        Reason::RenderFailed,
    );
}
