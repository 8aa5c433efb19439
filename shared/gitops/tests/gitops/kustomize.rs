use stanch_gitops::{Field, Form, Reason, Target};

use crate::support::*;

const OVERLAY: &str = "resources:\n  - ../base\n";

fn one_overlay(overlay: &str) -> Repo {
    Repo::new(&[
        ("base/kustomization.yaml", "resources: [api.yaml]"),
        ("base/api.yaml", DEPLOYMENT),
        ("prod/kustomization.yaml", &format!("{OVERLAY}{overlay}")),
    ])
}

fn two_overlays(overlay: &str) -> Repo {
    one_overlay(overlay).with("staging/kustomization.yaml", OVERLAY)
}

#[tokio::test]
async fn a_base_with_one_overlay_is_edited_in_place() {
    let proof = one_overlay("").raise(&root("prod")).await.unwrap();
    assert_adds(&proof, "base/api.yaml", "memory: 256Mi");
    assert_eq!((proof.locations[0].line, proof.override_added), (15, false));
    assert_eq!(
        proof.planned[0].path,
        "spec.template.spec.containers[app].resources.limits.memory"
    );
}

#[tokio::test]
async fn the_patch_that_wins_is_edited_whatever_its_kind() {
    let json = "- op: replace\n  path: /spec/template/spec/containers/0/resources/limits/memory\n  value: 128Mi\n";
    let target = "    target: {group: apps, version: v1, kind: Deployment, name: api}\n";
    for (overlay, patch, file) in [
        (
            "patches:\n  - path: p.yaml\n".to_owned(),
            LIMIT_PATCH,
            "prod/p.yaml",
        ),
        (
            "patchesStrategicMerge: [p.yaml]\n".into(),
            LIMIT_PATCH,
            "prod/p.yaml",
        ),
        (
            format!("patchesJson6902:\n  - path: p.yaml\n{target}"),
            json,
            "prod/p.yaml",
        ),
        (
            format!("patches:\n  - patch: |\n{}", indent(LIMIT_PATCH, 6)),
            "",
            "prod/kustomization.yaml",
        ),
        (
            format!("patches:\n  - patch: {json:?}\n{target}"),
            "",
            "prod/kustomization.yaml",
        ),
    ] {
        let proof = two_overlays(&overlay)
            .with("prod/p.yaml", patch)
            .raise(&root("prod"))
            .await
            .unwrap();
        let edit = &proof.edits[0];
        assert_eq!(
            (
                edit.path.as_str(),
                edit.replacement.as_str(),
                edit.range.len()
            ),
            (file, "256Mi", 5),
            "{overlay}"
        );
    }
}

#[tokio::test]
async fn a_shared_base_gets_an_override_which_the_next_raise_edits() {
    let repo = two_overlays("namespace: shop\nnamePrefix: eu-\n");
    let (target, prod) = (
        Target {
            name: "eu-api".into(),
            ..api()
        },
        root("prod"),
    );
    let first = repo.set(&prod, &target, &limit(), "256Mi").await.unwrap();
    assert_eq!(first.locations[0].also_feeds, ["staging"]);
    assert!(first.override_added);
    repo.apply(&first);
    let patch = indent(&LIMIT_PATCH.replace("128", "256"), 6);
    let added = format!(
        "patches:\n  - target:\n      kind: Deployment\n      name: api\n    patch: |-\n{patch}"
    );
    assert_eq!(
        repo.read("prod/kustomization.yaml"),
        format!("{OVERLAY}namespace: shop\nnamePrefix: eu-\n{added}")
    );

    let second = repo.set(&prod, &target, &limit(), "512Mi").await.unwrap();
    assert_adds(&second, "prod/kustomization.yaml", "memory: 512Mi");
}

#[tokio::test]
async fn an_override_joins_the_overlays_own_patch_of_that_container() {
    let repo = two_overlays("patches:\n  - path: p.yaml\n").with(
        "prod/p.yaml",
        LIMIT_PATCH.replace("memory: 128Mi", "cpu: 1"),
    );
    assert_adds(
        &repo.raise(&root("prod")).await.unwrap(),
        "prod/p.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn an_override_keeps_the_order_of_containers() {
    let repo = two_overlays("").replacing(
        "base/api.yaml",
        "      containers:\n",
        "      initContainers:\n        - {name: migrate, image: migrate}\n",
    );
    let (_, lines) = added(&repo.raise(&root("prod")).await.unwrap());
    assert!(
        lines.contains("initContainers: - name: migrate - name: app resources:"),
        "{lines}"
    );
}

#[tokio::test]
async fn a_component_is_shared_only_if_something_else_uses_it() {
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n";
    let repo = two_overlays("components: [../large]\n")
        .with(
            "large/kustomization.yaml",
            format!("{component}patches: [{{path: p.yaml}}]"),
        )
        .with("large/p.yaml", LIMIT_PATCH)
        .with(
            "unused/kustomization.yaml",
            format!("{component}components: [../large]"),
        );
    assert_adds(
        &repo.raise(&root("prod")).await.unwrap(),
        "large/p.yaml",
        "memory: 256Mi",
    );

    let repo = repo.with(
        "staging/kustomization.yaml",
        format!("{OVERLAY}components: [../large]"),
    );
    assert_eq!(
        added(&repo.raise(&root("prod")).await.unwrap()).0,
        "prod/kustomization.yaml"
    );
}

#[tokio::test]
async fn an_overlay_built_on_another_leaves_that_one_alone() {
    let repo = one_overlay("").with("canary/kustomization.yaml", "resources: [../prod]\n");
    assert_eq!(
        added(&repo.raise(&root("canary")).await.unwrap()).0,
        "canary/kustomization.yaml"
    );
    let proof = repo.raise(&root("prod")).await.unwrap();
    assert!(proof.notes[0].ends_with("canary"), "{:?}", proof.notes);
}

#[tokio::test]
async fn a_replacement_is_followed_to_its_source() {
    let overlay = "\
configMapGenerator:
  - name: sizes
    envs: [sizes.env]
    options: {annotations: {config.kubernetes.io/local-config: 'true'}}
replacements:
  - source: {kind: ConfigMap, name: sizes, fieldPath: data.API}
    targets:
      - select: {name: api}
        fieldPaths: ['spec.template.spec.containers.[name=app].resources.limits.memory']
";
    let repo = two_overlays(overlay).with("prod/sizes.env", "WEB=128Mi\nAPI=128Mi\n");
    let proof = repo.raise(&root("prod")).await.unwrap();
    assert_adds(&proof, "prod/sizes.env", "API=256Mi");
    assert_eq!(proof.locations[0].form, Form::GeneratorInput);
}

#[tokio::test]
async fn a_shared_transformer_is_overridden_by_a_later_one() {
    let transformer = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: size}\npath: ../sizes/p.yaml\n";
    let uses = "transformers:\n  - ../sizes/t.yaml\n";
    let repo = one_overlay(uses)
        .with("staging/kustomization.yaml", format!("{OVERLAY}{uses}"))
        .with("sizes/t.yaml", transformer)
        .with("sizes/p.yaml", LIMIT_PATCH);
    let proof = repo.raise(&root("prod")).await.unwrap();
    assert_eq!(proof.locations[0].file, "sizes/p.yaml");
    let new_files = proof.edits.iter().filter(|edit| edit.blob.is_none());
    assert!(
        new_files
            .map(|edit| &edit.path)
            .eq(["prod/deployment-api.yaml"]),
        "{}",
        proof.diff
    );
    repo.apply(&proof);
    assert_eq!(
        repo.locate(&root("prod")).await.unwrap().file,
        "prod/deployment-api.yaml"
    );
}

#[tokio::test]
async fn a_base_that_another_root_takes_by_url_is_shared() {
    let repo = one_overlay("").with(
        "dev/kustomization.yaml",
        format!("resources: ['{URL}//base?ref=main']"),
    );
    assert_eq!(
        repo.locate(&root("prod")).await.unwrap().also_feeds,
        ["dev"]
    );
}

#[tokio::test]
async fn a_patch_that_feeds_two_workloads_is_overridden_for_one() {
    let repo = one_overlay("patches:\n  - path: p.yaml\n    target: {kind: Deployment}\n")
        .with("prod/p.yaml", LIMIT_PATCH)
        .with(
            "base/api.yaml",
            format!(
                "{DEPLOYMENT}---\n{}",
                DEPLOYMENT.replace("name: api", "name: web")
            ),
        );
    let proof = repo.raise(&root("prod")).await.unwrap();
    assert_eq!(added(&proof).0, "prod/kustomization.yaml");
    assert!(proof.locations[0].also_feeds[0].ends_with("of Deployment web"));
}

#[tokio::test]
async fn files_above_the_root_and_behind_links_are_followed() {
    let repo = Repo::new(&[
        ("apps/api.yaml", DEPLOYMENT),
        (
            "envs/prod/kustomization.yaml",
            "resources: [../apps/api.yaml]",
        ),
    ]);
    std::os::unix::fs::symlink("../apps", repo.path().join("envs/apps")).unwrap();
    assert_adds(
        &repo.raise(&root("envs/prod")).await.unwrap(),
        "apps/api.yaml",
        "memory: 256Mi",
    );

    let repo = repo.with("dev/kustomization.yaml", "resources: [../apps/api.yaml]");
    assert_eq!(
        added(&repo.raise(&root("envs/prod")).await.unwrap()).0,
        "envs/prod/kustomization.yaml"
    );
}

#[tokio::test]
async fn a_chart_default_under_helm_charts_gets_an_inline_value() {
    let repo = Repo::new(&[(
        "prod/kustomization.yaml",
        "helmCharts:\n  - name: api\n    releaseName: api\n",
    )])
    .with_chart("prod/charts/api");
    assert_adds(
        &repo.raise(&root("prod")).await.unwrap(),
        "prod/kustomization.yaml",
        "valuesInline: memoryLimits: 256Mi",
    );
}

#[tokio::test]
async fn a_generated_or_encrypted_file_is_overridden_or_refused() {
    let sops = "sops:\n  mac: ENC[AES256_GCM,data:AAAA,type:str]\n";
    for (text, reason) in [
        (
            format!("# Code generated by cue. DO NOT EDIT.\n{DEPLOYMENT}"),
            Reason::Generated,
        ),
        (format!("{DEPLOYMENT}{sops}"), Reason::Encrypted),
    ] {
        let repo = one_overlay("")
            .with("base/api.yaml", &text)
            .with("plain/api.yaml", &text);
        assert_eq!(
            added(&repo.raise(&root("prod")).await.unwrap()).0,
            "prod/kustomization.yaml"
        );
        assert_eq!(
            refusal(repo.raise(&root("plain")).await, reason)
                .file
                .unwrap(),
            "plain/api.yaml"
        );
    }
}

#[tokio::test]
async fn a_file_that_does_not_parse_stops_only_the_root_that_reads_it() {
    let repo = one_overlay("")
        .with("other/kustomization.yaml", "resources: [a: b: {")
        .with("base/notes.yaml", b"\xff\xfe{{");
    assert_adds(
        &repo.raise(&root("prod")).await.unwrap(),
        "base/api.yaml",
        "memory: 256Mi",
    );
    assert_eq!(
        refusal(repo.raise(&root("other")).await, Reason::RenderFailed)
            .file
            .unwrap(),
        "other/kustomization.yaml"
    );
}

#[tokio::test]
async fn a_kustomization_that_does_not_parse_still_counts_as_a_reader() {
    let repo = one_overlay("").with("dev/kustomization.yaml", "resources:\n\t- ../base\n  x: [");
    assert_eq!(
        repo.locate(&root("prod")).await.unwrap().also_feeds,
        ["dev"]
    );
}

#[tokio::test]
async fn a_missing_workload_container_or_limit_is_named() {
    let (repo, prod) = (one_overlay(""), root("prod"));
    let web = Target {
        name: "web".into(),
        ..api()
    };
    refusal(
        repo.set(&prod, &web, &limit(), "1Gi").await,
        Reason::TargetNotFound,
    );
    let proxy = Field::MemoryLimit {
        container: "proxy".into(),
    };
    assert!(
        refusal(
            repo.set(&prod, &api(), &proxy, "1Gi").await,
            Reason::TargetNotFound
        )
        .message
        .ends_with("it has app")
    );
    let repo = repo.replacing("base/api.yaml", "limits", "claims");
    assert_eq!(
        refusal(repo.raise(&prod).await, Reason::NotSet)
            .file
            .unwrap(),
        "base/api.yaml"
    );
}

#[tokio::test]
async fn one_name_in_two_namespaces_needs_the_namespace() {
    let repo = Repo::new(&[
        ("base/kustomization.yaml", "resources: [api.yaml]"),
        ("base/api.yaml", DEPLOYMENT),
        (
            "all/a/kustomization.yaml",
            "namespace: a\nresources: [../../base]",
        ),
        (
            "all/b/kustomization.yaml",
            "namespace: b\nresources: [../../base]",
        ),
        ("all/kustomization.yaml", "resources: [a, b]\n"),
    ]);
    refusal(repo.raise(&root("all")).await, Reason::Ambiguous);
    let in_b = Target {
        namespace: "b".into(),
        ..api()
    };
    let proof = repo
        .set(&root("all"), &in_b, &limit(), "256Mi")
        .await
        .unwrap();
    assert!(added(&proof).1.contains("namespace: b"), "{}", proof.diff);
}
