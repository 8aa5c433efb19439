use stanch_gitops::{Form, Reason, offline::Selection};

use crate::support::*;

const RELEASE: &str = "prod/release.yaml";
const GIT_CHART: &str =
    "chart: ./chart\nsourceRef: {kind: GitRepository, name: fleet, namespace: flux-system}";

pub fn release(chart: &str, spec: &str) -> String {
    let head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: api, namespace: shop}";
    format!(
        "{head}\nspec:\n  chart:\n    spec:\n{}{}",
        indent(chart, 6),
        indent(spec, 2)
    )
}

pub fn delivered(release: &str) -> (Repo, Snapshot) {
    let apps = kustomization("apps", "path: ./prod");
    let repo = Repo::new(&[(RELEASE, release), ("clusters/apps.yaml", &apps)]);
    (
        repo,
        Snapshot::chain([yaml(&apps), yaml(release), live_api()]),
    )
}

fn with_git_chart(spec: &str) -> (Repo, Snapshot) {
    let (repo, cluster) = delivered(&release(GIT_CHART, spec));
    (repo.with_chart("chart"), cluster)
}

#[tokio::test]
async fn inline_values_are_edited_under_any_key() {
    let (repo, cluster) = with_git_chart("values:\n  memoryLimits: 128Mi");
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert_adds(&proof, RELEASE, "memoryLimits: 256Mi");
    assert_eq!(proof.locations[0].form, Form::HelmRelease);
    assert_eq!(
        repo.raise(&Selection::default()).await.unwrap().edits,
        proof.edits
    );
}

#[tokio::test]
async fn values_from_a_generated_config_map_are_edited_in_their_file() {
    let (repo, cluster) =
        with_git_chart("valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: keys}]");
    let repo = repo
        .with("prod/values.yaml", "memoryLimits: 128Mi\n")
        .with("prod/names.yaml", "nameReference: [{kind: ConfigMap, version: v1, fieldSpecs: [{path: spec/valuesFrom/name, kind: HelmRelease}]}]")
        .with("prod/kustomization.yaml", "namespace: shop\nresources: [release.yaml]\nconfigurations: [names.yaml]\nconfigMapGenerator: [{name: values, files: [values.yaml]}]");
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert_adds(&proof, "prod/values.yaml", "memoryLimits: 256Mi");
    assert!(
        proof.notes[0].starts_with("Secret shop/keys was not read"),
        "{:?}",
        proof.notes
    );
}

#[tokio::test]
async fn a_target_path_beats_inline_values() {
    let (repo, cluster) = with_git_chart(
        "values: {memoryLimits: 128Mi}\nvaluesFrom: [{kind: ConfigMap, name: sizes, valuesKey: api, targetPath: memoryLimits}]",
    );
    let repo = repo.with("prod/sizes.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: sizes, namespace: shop}\ndata:\n  api: 128Mi\n");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "prod/sizes.yaml",
        "api: 256Mi",
    );
}

#[tokio::test]
async fn a_release_that_two_overlays_share_is_patched_in_one() {
    let shared = release(GIT_CHART, "values:\n  memoryLimits: 128Mi");
    let (repo, cluster) = with_git_chart("values:\n  memoryLimits: 128Mi");
    let overlay = "resources: [../base/release.yaml]\n";
    let repo = repo
        .with(RELEASE, "")
        .with("base/release.yaml", shared)
        .with("prod/kustomization.yaml", overlay)
        .with("dev/kustomization.yaml", overlay);
    let proof = repo.raise_in(&cluster).await.unwrap();
    let (file, lines) = added(&proof);
    assert!(
        file == "prod/kustomization.yaml" && lines.ends_with("spec: values: memoryLimits: 256Mi"),
        "{}",
        proof.diff
    );

    let patch = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: api, namespace: shop}\nspec:\n  values:\n    replicas: 3\n";
    let repo = repo.with("prod/p.yaml", patch).with(
        "prod/kustomization.yaml",
        format!("{overlay}patches: [{{path: p.yaml}}]"),
    );
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert_adds(&proof, "prod/p.yaml", "memoryLimits: 256Mi");
    repo.apply(&proof);
    assert_eq!(
        repo.locate(&root("clusters")).await.unwrap().file,
        "prod/p.yaml"
    );
}

#[tokio::test]
async fn a_chart_is_edited_only_if_flux_would_build_it_again() {
    let (repo, cluster) = with_git_chart("");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        RELEASE,
        "values: memoryLimits: 256Mi",
    );

    let by_hand = Snapshot::chain([yaml(&release(GIT_CHART, "")), live_api()]);
    assert_eq!(
        refusal(repo.raise_in(&by_hand).await, Reason::ChartVersionUnchanged)
            .file
            .unwrap(),
        "chart/values.yaml"
    );

    let (repo, cluster) = delivered(&release(
        &format!("{GIT_CHART}\nreconcileStrategy: Revision"),
        "",
    ));
    assert_adds(
        &repo.with_chart("chart").raise_in(&cluster).await.unwrap(),
        "chart/values.yaml",
        "memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn a_limit_that_the_chart_fixes_gets_a_post_renderer_which_the_next_raise_edits() {
    let (repo, cluster) = with_git_chart("");
    let repo = repo.replacing(
        "chart/templates/api.yaml",
        "{{ .Values.memoryLimits }}",
        "128Mi",
    );
    let first = repo.raise_in(&cluster).await.unwrap();
    assert!(
        added(&first)
            .1
            .starts_with("postRenderers: - kustomize: patches:"),
        "{}",
        first.diff
    );
    repo.apply(&first);
    assert_adds(
        &repo
            .plan(&cluster, &[change(limit(), "256Mi", "1Gi")])
            .await
            .unwrap(),
        RELEASE,
        "memory: 1024Mi",
    );
}

#[tokio::test]
async fn a_charts_values_files_replace_its_defaults() {
    let chart = format!(
        "{GIT_CHART}\nreconcileStrategy: Revision\nvaluesFiles: [./chart/values.yaml, ./chart/values-prod.yaml]"
    );
    let (repo, cluster) = delivered(&release(&chart, ""));
    let repo = repo
        .with_chart("chart")
        .with("chart/values-prod.yaml", "memoryLimits: 128Mi\n");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "chart/values-prod.yaml",
        "memoryLimits: 256Mi",
    );
}
