//! Requests that policy refuses, or that need a person, write nothing to Git.

use anyhow::Result;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase as Phase, request_condition::POLICY_ALLOWED};
use stanch_e2e::{
    Setup, World,
    fixtures::{deployment, path_of},
    merge_json, raise, why,
};
use stanch_sandbox::git_host::Provider;

#[tokio::test]
async fn a_request_outside_its_policy_is_denied_with_a_cure_and_nothing_is_written() -> Result<()> {
    let world = World::start(Setup::default().unwatched()).await?;
    world.cluster.create_namespace("other").await?;
    let policy = world
        .cluster
        .get("stanch.dev/v1alpha1", "RemediationPolicy", "", "shop")
        .await?;
    let keda_only =
        json!([{ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "max": 5 } }]);
    let from = |namespace| json!({ "metadata": { "namespace": namespace } });
    let with = |spec| json!({ "spec": spec });
    let cases = [
        (
            json!({}),
            with(raise("256Mi", "385Mi")),
            "OutOfBounds",
            "maxIncreasePercent of 50",
        ),
        (
            json!({}),
            with(raise("2Gi", "2049Mi")),
            "OutOfBounds",
            "max of 2Gi",
        ),
        (
            json!({}),
            with(raise("32Mi", "48Mi")),
            "OutOfBounds",
            "min of 64Mi",
        ),
        (
            json!({}),
            with(raise("256Mi", "255Mi")),
            "OutOfBounds",
            "maxDecreasePercent of 0",
        ),
        (
            json!({}),
            from("shop"),
            "RequestNamespaceNotAllowed",
            "add it to requestNamespaces",
        ),
        (
            json!({ "requestNamespaces": ["other"] }),
            from("other"),
            "RequestNamespaceNotAllowed",
            "may only target that namespace",
        ),
        (
            json!({ "targets": { "namespaces": ["other"] } }),
            json!({}),
            "TargetNotAllowed",
            "add it to targets.namespaces",
        ),
        (
            json!({ "targets": { "objectSelector": { "matchLabels": { "tier": "web" } } } }),
            json!({}),
            "TargetNotAllowed",
            "objectSelector",
        ),
        (
            json!({ "actions": keda_only }),
            json!({}),
            "ActionNotAllowed",
            "add it to actions",
        ),
        (
            json!({ "gitOps": { "allowedPaths": ["apps/base/**", "apps/*.yaml"] } }),
            json!({}),
            "PathNotAllowed",
            "apps/production/sizing.yaml",
        ),
        (
            json!({ "gitOps": { "repositoryRef": "other" } }),
            json!({}),
            "RepositoryNotAllowed",
            "repositoryRef is gitops",
        ),
        (
            json!({}),
            with(json!({ "policyRef": "absent" })),
            "PolicyNotFound",
            "create it",
        ),
        (
            json!({}),
            with(json!({ "revertOf": "absent" })),
            "NotARevert",
            "exactly undo",
        ),
    ];
    for (index, (policy_change, request_change, reason, cure)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        let mut variant = json!({ "apiVersion": policy["apiVersion"], "kind": policy["kind"], "metadata": { "name": name }, "spec": policy["spec"] });
        merge_json(&mut variant["spec"], &policy_change);
        world.cluster.apply(&variant.to_string()).await?;
        let mut request = world.request_for("checkout").await?;
        request["spec"]["policyRef"] = json!(name);
        merge_json(&mut request, &request_change);

        let denied = world.finished(&world.submit(request).await?).await?;
        assert_eq!(
            (denied.state().phase, why(&denied).0),
            (Phase::Denied, reason),
            "{name}"
        );
        assert!(
            why(&denied).1.contains(cure) && denied.state().conditions.is_false(POLICY_ALLOWED),
            "{:?}",
            why(&denied)
        );
    }
    assert_eq!(
        (
            world.repo().traffic().writes(),
            world.repo().branches().await?
        ),
        (0, vec!["main".to_owned()])
    );
    Ok(())
}

#[tokio::test]
async fn nothing_is_opened_when_git_already_holds_the_desired_value_or_neither() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    for (previous, desired, reason) in [
        ("200Mi", "0.25Gi", "AlreadyInGit"),
        ("200Mi", "300Mi", "GitDiffers"),
    ] {
        let ended = world
            .finished(&world.ask("api", raise(previous, desired)).await?)
            .await?;
        assert_eq!(
            (ended.state().phase, why(&ended).0),
            (Phase::Superseded, reason)
        );
    }
    assert_eq!(world.repo().traffic().writes(), 0);
    Ok(())
}

#[tokio::test]
async fn a_request_that_needs_a_person_frees_its_slot_goes_on_when_git_changes_and_expires_after_a_week()
-> Result<()> {
    let world =
        World::start(Setup::deployments(Provider::GitHub, &["api", "web"]).unwatched()).await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "maxConcurrentRemediations": 1 }),
        )
        .await?;
    world.cluster.apply(&deployment("by-hand")).await?;
    let undelivered = world
        .reaches(
            &world.ask("by-hand", json!({})).await?,
            Phase::NeedsIntervention,
        )
        .await?;
    assert_eq!(why(&undelivered).0, "NotDelivered");

    let generated = format!(
        "# Code generated by a script. DO NOT EDIT.\n{}",
        deployment("api")
    );
    world
        .repo()
        .commit("main", "Generate api", &[(&path_of("api"), &generated)])
        .await?;
    let stuck = world
        .reaches(
            &world.ask("api", json!({})).await?,
            Phase::NeedsIntervention,
        )
        .await?;
    assert!(
        why(&stuck).1.contains("apps/production/api.yaml"),
        "{:?}",
        why(&stuck)
    );
    let other = world.propose("web").await?;
    assert!(
        world
            .cli(&["cancel", other.metadata.name.as_ref().unwrap()])
            .await?
            .status
            .success()
    );
    world.reaches(&other, Phase::Cancelled).await?;

    world
        .repo()
        .commit(
            "main",
            "Keep api by hand",
            &[(&path_of("api"), &deployment("api"))],
        )
        .await?;
    world.advance_minutes(5);
    world.reaches(&stuck, Phase::AwaitingApproval).await?;
    world.advance_minutes(7 * 24 * 60);
    world.reaches(&undelivered, Phase::Expired).await.map(drop)
}
