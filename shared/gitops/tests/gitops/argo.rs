use serde_json::json;
use stanch_gitops::{Reason, offline::Selection};

use crate::support::*;

const APP: &str = "apps/api.yaml";

pub fn application(name: &str, spec: &str) -> String {
    let head = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}, namespace: argocd}}"
    );
    format!(
        "{head}\nspec:\n  destination: {{namespace: shop}}\n{}",
        indent(spec, 2)
    )
}

pub fn source(settings: &str) -> String {
    format!(
        "source:\n  repoURL: {URL}.git\n  targetRevision: main\n{}",
        indent(settings, 2)
    )
}

/// An app of apps, and its one child.
pub fn delivered(spec: &str) -> (Repo, Snapshot) {
    let (parent, child) = (
        application("root", &source("path: apps")),
        application("api", spec),
    );
    let repo = Repo::new(&[("apps/root.yaml", &parent), (APP, &child)]).with_chart("chart");
    (
        repo,
        Snapshot::chain([yaml(&parent), yaml(&child), live_api()]),
    )
}

#[tokio::test]
async fn a_directory_takes_only_the_files_that_it_includes() {
    let (repo, cluster) = delivered(&source(
        "path: app\ndirectory: {recurse: true, exclude: '{old/*,*.json}'}",
    ));
    let repo = repo
        .with("app/new/api.yaml", DEPLOYMENT)
        .with("app/old/api.yaml", DEPLOYMENT);
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "app/new/api.yaml",
        "memory: 256Mi",
    );
    assert_adds(
        &repo.raise(&Selection::default()).await.unwrap(),
        "app/new/api.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn a_kustomize_folder_that_two_applications_share_is_patched_in_one() {
    let spec = source("path: app\nkustomize: {images: ['example.com/acme/api:v2']}");
    let (repo, cluster) = delivered(&spec);
    let repo = repo
        .with("app/api.yaml", DEPLOYMENT)
        .with("app/kustomization.yaml", "resources: [api.yaml]");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "app/api.yaml",
        "memory: 256Mi",
    );

    let repo = repo.with("apps/copy.yaml", application("copy", &spec));
    assert_eq!(added(&repo.raise_in(&cluster).await.unwrap()).0, APP);
}

#[tokio::test]
async fn helm_values_are_edited_in_the_order_of_precedence() {
    let mut helm =
        "valueFiles: [missing.yaml, /envs/prod.yaml]\nignoreMissingValueFiles: true\n".to_owned();
    for (more, file, line) in [
        ("", "envs/prod.yaml", "memoryLimits: 256Mi # file"),
        (
            "values: |\n  memoryLimits: 128Mi # text\n",
            APP,
            "memoryLimits: 256Mi # text",
        ),
        (
            "valuesObject:\n  memoryLimits: 128Mi # object\n",
            APP,
            "memoryLimits: 256Mi # object",
        ),
        (
            "parameters:\n  - name: memoryLimits\n    value: 128Mi\n",
            APP,
            "value: 256Mi",
        ),
    ] {
        helm.push_str(more);
        let (repo, cluster) = delivered(&source(&format!(
            "path: chart\nhelm:\n{}",
            indent(&helm, 2)
        )));
        let repo = repo.with("envs/prod.yaml", "memoryLimits: 128Mi # file\n");
        assert_adds(&repo.raise_in(&cluster).await.unwrap(), file, line);
    }
}

#[tokio::test]
async fn a_shared_charts_default_is_overridden_in_the_values_that_the_application_uses() {
    for (helm, lines) in [
        ("", "helm: valuesObject: memoryLimits: 256Mi"),
        (
            "helm:\n  values: |\n    replicas: 3\n",
            "memoryLimits: 256Mi",
        ),
    ] {
        let (repo, cluster) = delivered(&source(&format!("path: chart\n{helm}")));
        let cluster = cluster.beside(yaml(&application("copy", &source("path: chart"))));
        assert_adds(&repo.raise_in(&cluster).await.unwrap(), APP, lines);
    }
}

#[tokio::test]
async fn a_source_file_in_the_folder_overrides_the_application() {
    let (repo, cluster) = delivered(&source("path: chart"));
    let repo = repo.with(
        "chart/.argocd-source-api.yaml",
        "helm:\n  parameters:\n    - name: memoryLimits\n      value: 128Mi\n",
    );
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "chart/.argocd-source-api.yaml",
        "value: 256Mi",
    );
}

#[tokio::test]
async fn an_application_that_a_chart_renders_is_edited_in_that_charts_values() {
    let parent = application("root", &source("path: apps"));
    let child = |size: &str| {
        application(
            "api",
            &source(&format!(
                "path: chart\nhelm:\n  valuesObject:\n    memoryLimits: {size}"
            )),
        )
    };
    let repo = Repo::new(&[
        (
            "apps/Chart.yaml",
            "apiVersion: v2\nname: apps\nversion: 1.0.0",
        ),
        ("apps/values.yaml", "api: 128Mi\nweb: 128Mi\n"),
        ("apps/templates/api.yaml", &child("{{ .Values.api }}")),
    ]);
    let cluster = Snapshot::chain([yaml(&parent), yaml(&child("128Mi")), live_api()]);
    assert_adds(
        &repo.with_chart("chart").raise_in(&cluster).await.unwrap(),
        "apps/values.yaml",
        "api: 256Mi",
    );
}

fn generated(generator: &str, template: &str, child: &str) -> (Repo, Snapshot) {
    let head = "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: all, namespace: argocd}";
    let template = application("'{{ name }}'", &source(template));
    let set = format!(
        "{head}\nspec:\n  generators:\n{}  template:\n{}",
        indent(generator, 4),
        indent(&template, 4)
    );
    let parent = application("root", &source("path: apps"));
    let repo =
        Repo::new(&[("apps/root.yaml", &parent), ("apps/set.yaml", &set)]).with_chart("chart");
    (
        repo,
        Snapshot::chain([
            yaml(&parent),
            yaml(&set),
            yaml(&application("prod", &source(child))),
            live_api(),
        ]),
    )
}

#[tokio::test]
async fn a_child_of_an_application_set_is_edited_in_its_own_values_file() {
    let helm = |name: &str| format!("path: chart\nhelm: {{valueFiles: ['../envs/{name}.yaml']}}");
    let (repo, cluster) = generated("- clusters: {}", &helm("{{ name }}"), &helm("prod"));
    let repo = repo.with("envs/prod.yaml", "replicas: 3\n");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "envs/prod.yaml",
        "memoryLimits: 256Mi",
    );
    refusal(repo.raise(&Selection::default()).await, Reason::Unsupported);
}

#[tokio::test]
async fn an_element_of_a_list_generator_is_edited_and_a_template_for_many_is_not() {
    let list = "- list:\n    elements:\n      - {name: dev, size: 128Mi}\n      - {name: prod, size: 128Mi}";
    let helm =
        |size: &str| format!("path: chart\nhelm: {{valuesObject: {{memoryLimits: '{size}'}}}}");
    let (repo, cluster) = generated(list, &helm("{{ .size }}"), &helm("128Mi"));
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "apps/set.yaml",
        "- {name: prod, size: 256Mi}",
    );

    for generators in [list, "- list: {elements: [{name: prod}]}\n- clusters: {}"] {
        let (repo, cluster) = generated(generators, &helm("128Mi"), &helm("128Mi"));
        assert_eq!(
            refusal(repo.raise_in(&cluster).await, Reason::Shared)
                .file
                .unwrap(),
            "apps/set.yaml"
        );
    }
}

#[tokio::test]
async fn a_generators_file_is_shared_once_another_set_reads_it() {
    let helm =
        |size: &str| format!("path: chart\nhelm: {{valuesObject: {{memoryLimits: '{size}'}}}}");
    let (repo, cluster) = generated(
        "- git: {files: [{path: 'envs/*.json'}]}",
        &helm("{{ size }}"),
        &helm("128Mi"),
    );
    let repo = repo.with("envs/prod.json", r#"{"name": "prod", "size": "128Mi"}"#);
    assert_eq!(
        added(&repo.raise_in(&cluster).await.unwrap()).0,
        "envs/prod.json"
    );

    let other = repo.read("apps/set.yaml").replace("name: all", "name: web");
    refusal(
        repo.with("apps/web.yaml", other).raise_in(&cluster).await,
        Reason::Shared,
    );
}

#[tokio::test]
async fn a_git_generator_is_expanded_from_the_checkout() {
    let (repo, _) = generated(
        "- git: {directories: [{path: 'envs/*'}, {path: envs/old, exclude: true}]}",
        "path: '{{ path }}'",
        "",
    );
    let repo = repo
        .replacing("apps/set.yaml", "{{ name }}", "{{ path.basename }}")
        .with("envs/prod/api.yaml", DEPLOYMENT)
        .with("envs/old/api.yaml", DEPLOYMENT);
    assert_adds(
        &repo.raise(&Selection::default()).await.unwrap(),
        "envs/prod/api.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn jsonnet_and_plugins_are_refused() {
    let (repo, mut cluster) = delivered(&source("path: app"));
    let repo = repo.with("app/main.jsonnet", "{}");
    assert_eq!(
        refusal(repo.raise_in(&cluster).await, Reason::Unsupported)
            .file
            .unwrap(),
        "app/main.jsonnet"
    );
    cluster.edit("Application")["spec"]["source"]["plugin"] = json!({});
    assert!(
        refusal(repo.raise_in(&cluster).await, Reason::Unsupported)
            .message
            .contains("plugin")
    );
}

#[tokio::test]
async fn a_common_values_file_is_overridden_even_where_no_other_reader_shows() {
    let (repo, cluster) = delivered(&source(
        "path: chart\nhelm: {valueFiles: [../env/common.yaml, ../env/prod.yaml]}",
    ));
    let repo = repo
        .with("env/common.yaml", "memoryLimits: 128Mi\n")
        .with("env/prod.yaml", "region: eu\n");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "env/prod.yaml",
        "memoryLimits: 256Mi",
    );
}
