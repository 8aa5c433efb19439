//! Targets whose value is not simply a line to change on the branch.

use anyhow::Result;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase as Phase};
use stanch_e2e::{
    Setup, World,
    fixtures::{PRODUCTION, SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::git_host::Provider;

#[tokio::test]
async fn a_pinned_source_names_its_file_once_for_each_commit_and_goes_on_without_the_pin()
-> Result<()> {
    let world =
        World::start(Setup::deployments(Provider::GitHub, &["api", "web"]).unwatched()).await?;
    let pin = async |tag: Option<&str>| {
        let source = world
            .cluster
            .get(
                "source.toolkit.fluxcd.io/v1",
                "GitRepository",
                "flux-system",
                "gitops",
            )
            .await?;
        world
            .cluster
            .patch(&source, &json!({ "spec": { "ref": { "tag": tag } } }))
            .await
    };
    pin(Some("v1")).await?;
    let request = world
        .reaches(
            &world.ask("web", json!({})).await?,
            Phase::NeedsIntervention,
        )
        .await?;
    let (reason, message) = why(&request);
    assert_eq!(reason, "Pinned");
    assert!(
        message
            .ends_with("The likeliest file is apps/production/web.yaml, in the repository gitops."),
        "{message}"
    );

    world.poll(&request).await?;
    let calls = world.repo().traffic().calls();
    assert_eq!(
        calls
            .iter()
            .filter(
                |call| call.uri.path().contains("/repos/") && call.uri.path().contains("tarball")
            )
            .count(),
        1
    );
    assert_eq!(
        why(&world.reaches(&request, Phase::NeedsIntervention).await?).1,
        message
    );

    pin(None).await?;
    world.advance_minutes(10);
    world
        .reaches(&request, Phase::AwaitingApproval)
        .await
        .map(drop)
}

#[tokio::test]
async fn an_override_in_a_new_file_is_committed_and_verified_on_each_host() -> Result<()> {
    let overlay = "resources: [../base]\ntransformers:\n  - ../base/size.yaml\n";
    let size = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: size}\ntarget: {name: api}\n\
        patch: |\n  - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 256Mi}\n";
    let files = [
        (
            "apps/base/api.yaml",
            deployment("api").replace("256Mi", "128Mi"),
        ),
        ("apps/base/size.yaml", size.to_owned()),
        (
            "apps/base/kustomization.yaml",
            "resources: [api.yaml]\n".to_owned(),
        ),
        ("apps/staging/kustomization.yaml", overlay.to_owned()),
        (
            &format!("{PRODUCTION}/kustomization.yaml"),
            overlay.to_owned(),
        ),
    ]
    .map(|(path, text)| (path.to_owned(), text));
    for provider in [Provider::Gitea, Provider::GitHub, Provider::GitLab] {
        let world = World::start(Setup {
            provider,
            files: files.to_vec(),
            ..Setup::default()
        })
        .await?;
        world.rolled_out("api").await?;
        world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
        let request = world.request("api", Phase::AwaitingApproval).await?;
        assert!(request.state().edits.iter().any(|edit| edit.blob.is_none()));
        world.merge(&request).await?;
        world.succeeds("api").await?;
        let added = world
            .repo()
            .read("main", &path_of("deployment-api"))
            .await?;
        assert!(added.contains("memory: 384Mi"), "{added}");
        assert_eq!(
            world.repo().read("main", "apps/base/size.yaml").await?,
            size
        );
    }
    Ok(())
}
