use stanch_gitops::{Field, Reason, Target};

use crate::support::*;

fn delivered(manifest: &str) -> (Repo, Snapshot) {
    let cluster = Snapshot::chain([
        yaml(&kustomization("apps", "path: ./app\ntargetNamespace: shop")),
        live_api(),
    ]);
    (Repo::new(&[("app/api.yaml", manifest)]), cluster)
}

fn both(limit_to: &str, request_to: &str) -> [stanch_gitops::Change; 2] {
    [
        change(limit(), "128Mi", limit_to),
        change(
            Field::MemoryRequest {
                container: "app".into(),
            },
            "128Mi",
            request_to,
        ),
    ]
}

fn image() -> Field {
    Field::Image {
        container: "app".into(),
    }
}

#[tokio::test]
async fn limit_and_request_change_together() {
    let (repo, cluster) = delivered(DEPLOYMENT);
    let proof = repo.plan(&cluster, &both("256Mi", "256Mi")).await.unwrap();
    assert_adds(&proof, "app/api.yaml", "memory: 256Mi memory: 256Mi");
    assert_eq!(proof.planned.len(), 2);
}

#[tokio::test]
async fn limit_and_request_on_one_anchor_take_one_edit_or_part_ways() {
    let (repo, cluster) = delivered(&with_limit("*size").replace("128Mi", "&size 128Mi"));
    assert_adds(
        &repo.plan(&cluster, &both("256Mi", "256Mi")).await.unwrap(),
        "app/api.yaml",
        "memory: &size 256Mi",
    );
    assert_adds(
        &repo.plan(&cluster, &both("512Mi", "256Mi")).await.unwrap(),
        "app/api.yaml",
        "memory: &size 256Mi memory: 512Mi",
    );
}

#[tokio::test]
async fn a_containers_limit_passes_the_pods_only_together_with_it() {
    let with_pod_limit = DEPLOYMENT.replace(
        "      containers:",
        "      resources: {limits: {memory: 200Mi}}\n      containers:",
    );
    let (repo, cluster) = delivered(&with_pod_limit);
    let own = change(limit(), "128Mi", "256Mi");
    let refused = refusal(
        repo.plan(&cluster, std::slice::from_ref(&own)).await,
        Reason::InvalidChange,
    );
    assert!(
        refused
            .message
            .contains("above the pod's own limit of 200Mi"),
        "{refused}"
    );

    let both = [own, change(Field::PodMemoryLimit, "200Mi", "328Mi")];
    let proof = repo.plan(&cluster, &both).await.unwrap();
    assert_adds(
        &proof,
        "app/api.yaml",
        "resources: {limits: {memory: 328Mi}} memory: 256Mi",
    );
}

#[tokio::test]
async fn only_what_the_api_server_holds_against_the_pods_resources_is_refused() {
    let init = "initContainers: [{name: prepare, resources: {requests: {memory: 1Mi}, limits: {memory: 1Gi}}}]";
    for (beside, resources, is_refused) in [
        ("", "{limits: {memory: 128Mi}}", true),
        (
            init,
            "{requests: {memory: 64Mi}, limits: {memory: 128Mi}}",
            false,
        ),
    ] {
        let (repo, cluster) = delivered(&format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: api}}\nspec:\n  template:\n    spec:\n      {beside}\n      \
             resources: {{requests: {{memory: 200Mi}}, limits: {{memory: 512Mi}}}}\n      containers: [{{name: app, resources: {resources}}}]\n"
        ));
        let planned = repo
            .plan(&cluster, &[change(limit(), "128Mi", "256Mi")])
            .await;
        if is_refused {
            assert!(
                refusal(planned, Reason::InvalidChange)
                    .message
                    .contains("would request 256Mi")
            );
        } else {
            assert_eq!(planned.unwrap().planned.len(), 1);
        }
    }
}

#[tokio::test]
async fn git_that_has_moved_on_is_refused_with_which_way() {
    for (manifest, reason) in [
        (
            DEPLOYMENT.replace("128Mi", "0.25Gi"),
            Reason::AlreadyDesired,
        ),
        (DEPLOYMENT.replace("128Mi", "200Mi"), Reason::Diverged),
        (with_limit("256Mi"), Reason::Diverged),
    ] {
        let (repo, cluster) = delivered(&manifest);
        let refusal = refusal(repo.plan(&cluster, &both("256Mi", "256Mi")).await, reason);
        assert_eq!(refusal.file.unwrap(), "app/api.yaml");
    }
}

#[tokio::test]
async fn every_workload_kind_has_its_limit_found() {
    let pod = DEPLOYMENT.split_once("spec:\n").unwrap().1;
    let cron = format!("  jobTemplate:\n    spec:\n{}", indent(pod, 4));
    for (kind, spec) in [("StatefulSet", pod), ("DaemonSet", pod), ("CronJob", &cron)] {
        let repo = Repo::new(&[(
            "app/a.yaml",
            &format!("kind: {kind}\nmetadata: {{name: api}}\nspec:\n{spec}"),
        )]);
        let proof = repo
            .set(
                &root("app"),
                &Target {
                    kind: kind.into(),
                    ..api()
                },
                &limit(),
                "256Mi",
            )
            .await;
        assert_adds(&proof.unwrap(), "app/a.yaml", "memory: 256Mi");
    }
}

#[tokio::test]
async fn a_ceiling_is_edited_added_or_overridden() {
    for (kind, field, spec, line) in [
        (
            "HorizontalPodAutoscaler",
            Field::HpaMaxReplicas,
            "minReplicas: 10\n  maxReplicas: 10",
            "maxReplicas: 150",
        ),
        (
            "ScaledObject",
            Field::KedaMaxReplicas,
            "maxReplicaCount: 10\n  pollingInterval: 10",
            "maxReplicaCount: 150",
        ),
        (
            "ScaledObject",
            Field::KedaMaxReplicas,
            "pollingInterval: 100",
            "maxReplicaCount: 150",
        ),
    ] {
        let repo = Repo::new(&[
            (
                "base/a.yaml",
                &format!(
                    "apiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: api}}\nspec:\n  {spec}\n"
                ),
            ),
            ("base/kustomization.yaml", "resources: [a.yaml]"),
            ("prod/kustomization.yaml", "resources: [../base]"),
        ]);
        let target = Target {
            kind: kind.into(),
            ..api()
        };
        assert_adds(
            &repo
                .set(&root("prod"), &target, &field, "150")
                .await
                .unwrap(),
            "base/a.yaml",
            line,
        );

        let repo = repo.with("dev/kustomization.yaml", "resources: [../base]");
        let proof = repo
            .set(&root("prod"), &target, &field, "150")
            .await
            .unwrap();
        assert!(
            proof.edits[0].path == "prod/kustomization.yaml" && added(&proof).1.ends_with(line),
            "{}",
            proof.diff
        );
    }
}

#[tokio::test]
async fn an_image_is_edited_in_a_manifest_or_in_kustomize_images() {
    let repo = Repo::new(&[
        ("app/api.yaml", DEPLOYMENT),
        ("app/kustomization.yaml", "resources: [api.yaml]\n"),
    ]);
    for desired in [
        "example.com/acme/api:1.10",
        "example.org/other/api:2",
        "example.com/acme/api@sha256:abc123",
    ] {
        assert_adds(
            &repo
                .set(&root("app"), &api(), &image(), desired)
                .await
                .unwrap(),
            "app/api.yaml",
            &format!("image: {desired}"),
        );
    }
    let repo = repo.with(
        "app/kustomization.yaml",
        "resources: [api.yaml]\nimages:\n  - name: example.com/acme/api\n    newTag: v2\n",
    );
    let proof = repo
        .set(&root("app"), &api(), &image(), "example.com/acme/api:1.10")
        .await
        .unwrap();
    assert_adds(&proof, "app/kustomization.yaml", "newTag: \"1.10\"");
}

#[tokio::test]
async fn an_image_split_over_helm_values_is_edited_in_each() {
    let repo = Repo::new(&[
        (
            "prod.yaml",
            "image:\n  repository: example.com/acme/api\n  tag: v2\n",
        ),
        ("bare.yaml", "{}\n"),
    ])
    .with_chart("chart");
    let with = |file: &str| stanch_gitops::offline::Selection {
        values: vec![file.into()],
        ..root("chart")
    };
    let proof = repo
        .set(
            &with("prod.yaml"),
            &api(),
            &image(),
            "example.com/acme/old:v1",
        )
        .await
        .unwrap();
    assert_adds(
        &proof,
        "prod.yaml",
        "repository: example.com/acme/old tag: v1",
    );

    let from_app_version = repo
        .set(
            &with("bare.yaml"),
            &api(),
            &image(),
            "example.com/acme/api:1.8",
        )
        .await
        .unwrap();
    assert_adds(
        &from_app_version,
        "bare.yaml",
        r#"{"image": {"tag": "1.8"}}"#,
    );
}

#[tokio::test]
async fn a_value_that_is_more_than_a_value_is_refused() {
    let repo = Repo::new(&[("app/api.yaml", DEPLOYMENT)]);
    for (field, desired) in [
        (limit(), "1Gi\nx: y"),
        (image(), "a:{{ .Values }}"),
        (image(), ""),
    ] {
        refusal(
            repo.set(&root("app"), &api(), &field, desired).await,
            Reason::InvalidChange,
        );
    }
}
