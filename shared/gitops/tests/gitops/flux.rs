use std::process::Command;

use serde_json::{Value, json};
use stanch_gitops::{Field, Form, Reason, Target, offline::Selection};

use crate::support::*;

const APPS: &str = "clusters/prod/apps.yaml";

/// A bootstrapped cluster whose `apps` Kustomization has this spec.
fn fleet(spec: &str) -> (Repo, Snapshot) {
    let bootstrap = kustomization("flux-system", "path: ./clusters/prod");
    let apps = kustomization(
        "apps",
        &format!("path: ./app\ntargetNamespace: shop\n{spec}"),
    );
    let sync = format!("{}\n---\n{bootstrap}", git_repository());
    let repo = Repo::new(&[
        ("clusters/prod/sync.yaml", &sync),
        (APPS, &apps),
        ("app/api.yaml", DEPLOYMENT),
    ]);
    (
        repo,
        Snapshot::chain([yaml(&bootstrap), yaml(&apps), live_api()]),
    )
}

fn config_map(data: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: sizes, namespace: flux-system}}\ndata:\n  {data}\n"
    )
}

#[tokio::test]
async fn a_folder_with_no_kustomization_is_read_as_flux_reads_it() {
    let (repo, cluster) = fleet("");
    let repo = repo
        .with("app/api.yaml", "")
        .with("app/a/b/kustomization.yaml", "resources: [api.yaml]")
        .with("app/a/b/api.yaml", DEPLOYMENT)
        .with("app/a/b/unused.yaml", DEPLOYMENT);
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "app/a/b/api.yaml",
        "memory: 256Mi",
    );
    assert_adds(
        &repo.raise(&Selection::default()).await.unwrap(),
        "app/a/b/api.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn a_value_in_the_kustomization_object_is_edited_where_its_parent_has_it() {
    let (repo, cluster) = fleet(&format!(
        "patches:\n  - patch: |\n{}",
        indent(LIMIT_PATCH, 6)
    ));
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert_adds(&proof, APPS, "memory: 256Mi");
    assert_eq!(proof.locations[0].form, Form::FluxKustomization);
    repo.apply(&proof);
    refusal(repo.raise_in(&cluster).await, Reason::AlreadyDesired);
}

#[tokio::test]
async fn a_variable_is_edited_where_it_gets_its_value() {
    for (spec, file, line) in [
        (
            "postBuild:\n  substitute:\n    other: x",
            "app/api.yaml",
            "memory: ${size:=256Mi}",
        ),
        (
            "postBuild:\n  substitute:\n    size: 128Mi",
            APPS,
            "size: 256Mi",
        ),
        (
            "postBuild:\n  substituteFrom: [{kind: ConfigMap, name: sizes}]",
            "clusters/prod/sizes.yaml",
            "size: 256Mi",
        ),
    ] {
        let (repo, cluster) = fleet(spec);
        let sizes = config_map("size: 128Mi");
        let repo = repo
            .with("app/api.yaml", with_limit("${size:=128Mi}"))
            .with("clusters/prod/sizes.yaml", &sizes);
        assert_adds(
            &repo.raise_in(&cluster.beside(yaml(&sizes))).await.unwrap(),
            file,
            line,
        );
    }
}

#[tokio::test]
async fn a_variable_is_shared_only_if_another_kustomization_uses_it() {
    let from = "postBuild:\n  substituteFrom: [{kind: ConfigMap, name: sizes}]";
    let (repo, cluster) = fleet(from);
    let sizes = config_map("size: 128Mi");
    let cluster = cluster.beside(yaml(&sizes));
    let repo = repo
        .with("app/api.yaml", with_limit("${size}"))
        .with("clusters/prod/sizes.yaml", &sizes)
        .with(
            "clusters/prod/web.yaml",
            kustomization("web", &format!("path: ./web\n{from}")),
        )
        .with("web/web.yaml", DEPLOYMENT.replace("name: api", "name: web"));
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "clusters/prod/sizes.yaml",
        "size: 256Mi",
    );

    let annotated = "resources: [web.yaml]\ncommonAnnotations: {size: '${size}'}\n";
    let repo = repo.with("web/kustomization.yaml", annotated);
    assert_eq!(
        added(&repo.raise_in(&cluster).await.unwrap()).0,
        "app/api.yaml"
    );

    let repo = repo
        .with("web/kustomization.yaml", "resources: [web.yaml]\n")
        .replacing("web/web.yaml", "128Mi", "${size}");
    assert_adds(
        &repo.raise_in(&cluster).await.unwrap(),
        "app/api.yaml",
        "memory: 256Mi",
    );
}

#[tokio::test]
async fn secrets_are_placeholders_and_the_proof_says_so() {
    let (repo, cluster) = fleet("postBuild:\n  substituteFrom: [{kind: Secret, name: tokens}]");
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert!(
        proof.notes[0].starts_with("Secret flux-system/tokens was not read"),
        "{:?}",
        proof.notes
    );
}

#[tokio::test]
async fn a_folder_that_another_cluster_applies_gets_a_patch_in_the_kustomization_object() {
    let (repo, cluster) = fleet("");
    let apps = repo.read(APPS);
    let repo = repo.with("clusters/staging/apps.yaml", apps);
    let proof = repo.raise_in(&cluster).await.unwrap();
    assert!(
        added(&proof).0 == APPS && added(&proof).1.starts_with("patches: - target:"),
        "{}",
        proof.diff
    );
    assert_eq!(
        proof.locations[0].also_feeds,
        ["Kustomization flux-system/apps (clusters/staging/apps.yaml)"]
    );

    refusal(repo.raise(&Selection::default()).await, Reason::Ambiguous);
    assert_eq!(
        added(&repo.raise(&root("clusters/staging")).await.unwrap()).0,
        "clusters/staging/apps.yaml"
    );
}

#[tokio::test]
async fn a_kustomization_object_that_two_clusters_share_is_patched_in_this_clusters_overlay() {
    let (repo, cluster) = fleet("");
    let apps = repo.read(APPS);
    let repo = repo
        .with("clusters/base/apps.yaml", apps)
        .with(APPS, "")
        .with(
            "clusters/prod/kustomization.yaml",
            "resources: [sync.yaml, ../base/apps.yaml]\n",
        )
        .with(
            "clusters/staging/kustomization.yaml",
            "resources: [../base/apps.yaml]\n",
        );
    assert_eq!(
        added(&repo.raise_in(&cluster).await.unwrap()).0,
        "clusters/prod/kustomization.yaml"
    );
}

#[tokio::test]
async fn another_clusters_kustomization_of_the_same_name_is_not_taken_for_ours() {
    let cluster = Snapshot::chain([
        yaml(&kustomization(
            "apps",
            "path: ./prod\ntargetNamespace: shop",
        )),
        live_api(),
    ]);
    let repo = Repo::new(&[
        ("base/kustomization.yaml", "resources: [api.yaml]"),
        ("base/api.yaml", DEPLOYMENT),
        ("prod/kustomization.yaml", "resources: [../base]"),
        (
            "clusters/staging/apps.yaml",
            &kustomization("apps", "path: ./base"),
        ),
    ]);
    assert_eq!(
        added(&repo.raise_in(&cluster).await.unwrap()).0,
        "prod/kustomization.yaml"
    );
}

#[tokio::test]
async fn sharing_that_only_the_cluster_shows_is_refused_when_there_is_no_own_layer() {
    let repo = Repo::new(&[("app/api.yaml", DEPLOYMENT)]);
    let cluster = Snapshot::chain([
        yaml(&kustomization("apps", "path: ./app\ntargetNamespace: shop")),
        live_api(),
    ]);
    let cluster = cluster.beside(yaml(&kustomization(
        "copy",
        "path: ./app\ntargetNamespace: other",
    )));
    let refusal = refusal(repo.raise_in(&cluster).await, Reason::Shared);
    assert!(
        refusal.message.contains("Kustomization flux-system/copy"),
        "{refusal}"
    );
}

fn flux_build(repo: &Repo) -> Vec<Value> {
    let output = Command::new(stanch_sandbox::tool("flux").unwrap())
        .args([
            "build",
            "kustomization",
            "apps",
            "--dry-run",
            "--path=./app",
            "--kustomization-file",
            APPS,
        ])
        .current_dir(repo.path())
        .env("KUBECONFIG", "/dev/null")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap()
}

#[tokio::test]
async fn flux_itself_renders_what_was_proven() {
    let patch = format!(
        "patches:\n  - target: {{kind: Deployment}}\n    patch: |\n{}",
        indent(&LIMIT_PATCH.replace("128", "140"), 6)
    );
    let settings = [
        "",
        &patch,
        "components: [../large]",
        "namePrefix: eu-\nnameSuffix: -1",
        "images: [{name: example.com/acme/api, newTag: v3}]",
        "postBuild:\n  substitute: {size: 160Mi, tag: v4}",
    ];
    let own = "namePrefix: own-\nresources: [api.yaml]\nimages: [{name: example.com/acme/api, newTag: v2}]\n";
    let component =
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: p.yaml}]";
    for (spec, has_own) in settings
        .iter()
        .flat_map(|spec| [(spec, false), (spec, true)])
    {
        let (mut repo, _) = fleet(&spec.replace("-1", "'-1'"));
        repo = repo
            .with("large/kustomization.yaml", component)
            .with("large/p.yaml", LIMIT_PATCH.replace("128", "150"));
        if spec.starts_with("postBuild") {
            repo = repo.with(
                "app/api.yaml",
                with_limit("${size:=1Mi}").replace("1.9", "${tag}"),
            );
        }
        if has_own {
            repo = repo.with("app/kustomization.yaml", own);
        }
        for (field, pointer, desired) in [
            (limit(), "resources/limits/memory", "256Mi"),
            (
                Field::Image {
                    container: "app".into(),
                },
                "image",
                "example.com/acme/api:v9",
            ),
        ] {
            let mut expected = flux_build(&repo);
            let [namespace, name] = ["namespace", "name"]
                .map(|key| expected[0]["metadata"][key].as_str().unwrap().to_owned());
            let proof = repo
                .set(
                    &Selection::default(),
                    &Target {
                        namespace,
                        name,
                        ..api()
                    },
                    &field,
                    desired,
                )
                .await
                .unwrap();
            let value = expected[0]
                .pointer_mut(&format!("/spec/template/spec/containers/0/{pointer}"))
                .unwrap();
            assert_eq!(json!(proof.planned[0].before), *value, "{spec}");
            *value = desired.into();
            repo.apply(&proof);
            assert_eq!(flux_build(&repo), expected, "{spec}");
        }
    }
}
