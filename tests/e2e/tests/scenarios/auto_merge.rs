//! What may merge without a review, and what stops it.

use anyhow::Result;
use serde_json::json;
use stanch_api::{
    Managed, RemediationPhase as Phase, RemediationRequest, request_condition::POLICY_ALLOWED,
};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
    merge_json, raise,
};
use stanch_sandbox::git_host::{Provider, Review};

pub async fn lenient_world(provider: Provider, names: &[&str]) -> Result<World> {
    let world = World::start(Setup::deployments(provider, names).unwatched()).await?;
    world
        .configure("RemediationPolicy", SHOP, json!({ "approval": "Optional" }))
        .await?;
    Ok(world)
}

pub async fn kill(world: &World, target: &str) -> Result<()> {
    world.rolled_out(target).await?;
    world.node.oom_kill(SHOP, target, "app")?;
    stanch_sandbox::eventually("the kill shows", || async {
        let mut pods = world.cluster.list("v1", "Pod", SHOP).await?;
        pods.retain(|pod| {
            pod["metadata"]["labels"]["app"] == target
                && pod["status"].to_string().contains("OOMKilled")
        });
        anyhow::ensure!(!pods.is_empty());
        Ok(())
    })
    .await
}

async fn ask_to_auto_merge(world: &World, target: &str) -> Result<RemediationRequest> {
    kill(world, target).await?;
    world
        .ask(target, json!({ "approvalRequired": false }))
        .await?;
    world.lets_checks_start(target).await
}

pub async fn queued(world: &World, target: &str) -> Result<RemediationRequest> {
    world.repo().protect("main", 0, &["ci"]).await?;
    world
        .reaches(
            &ask_to_auto_merge(world, target).await?,
            Phase::AutoMergeQueued,
        )
        .await
}

/// Asks to merge unreviewed, and returns why policy wants a review all the same.
async fn objection(world: &World, target: &str, mut spec: serde_json::Value) -> Result<String> {
    merge_json(&mut spec, &json!({ "approvalRequired": false }));
    let request = world
        .reaches(&world.ask(target, spec).await?, Phase::AwaitingApproval)
        .await?;
    assert_eq!(request.state().effective_approval_required, Some(true));
    Ok(request
        .state()
        .conditions
        .get(POLICY_ALLOWED)
        .unwrap()
        .message
        .to_string())
}

async fn obeys_the_repositorys_rules(provider: Provider) -> Result<()> {
    let world = lenient_world(provider, &["free", "checked"]).await?;
    ask_to_auto_merge(&world, "free").await?;
    let done = world.succeeds("free").await?;
    let conditions = &done.state().conditions;
    assert_eq!(done.state().effective_approval_required, Some(false));
    assert_eq!(
        conditions
            .0
            .iter()
            .filter(|condition| conditions.is_true(&condition.r#type))
            .count(),
        6
    );

    let pull = world.pull_of(&queued(&world, "checked").await?).await?;
    assert!(pull.open);
    world.repo().set_check(&pull.head, "ci", "success").await?;
    world.succeeds("checked").await.map(drop)
}

#[tokio::test]
async fn it_merges_at_once_or_waits_for_required_checks_on_github() -> Result<()> {
    obeys_the_repositorys_rules(Provider::GitHub).await
}

#[tokio::test]
async fn it_merges_at_once_or_waits_for_required_checks_on_gitlab() -> Result<()> {
    obeys_the_repositorys_rules(Provider::GitLab).await
}

#[tokio::test]
async fn it_merges_at_once_or_waits_for_required_checks_on_gitea() -> Result<()> {
    obeys_the_repositorys_rules(Provider::Gitea).await
}

/// One request may merge unreviewed and one waits for a person, both on a commit that is then dropped.
async fn never_brings_a_dropped_commit_back(provider: Provider) -> Result<()> {
    let world = lenient_world(provider, &["free", "reviewed"]).await?;
    let clean = world.repo().head("main").await?;
    world
        .repo()
        .commit("main", "Add a key", &[("leak.txt", "key\n")])
        .await?;
    let reviewed = world.propose("reviewed").await?;
    kill(&world, "free").await?;
    world
        .ask("free", json!({ "approvalRequired": false }))
        .await?;
    let free = world.request_because("free", "AwaitingChecks").await?;

    world.repo().force_push("main", &clean, false).await?;
    world.skip_to_next_look(&free).await?;
    for request in [free, reviewed] {
        world.poll(&request).await?;
        let ended = world.reaches(&request, Phase::Superseded).await?;
        assert_eq!(ended.state().reason, Some(stanch_api::Reason::BaseDropped));
        assert!(!world.pull_of(&ended).await?.open);
    }
    assert_eq!(world.repo().head("main").await?, clean);
    assert_eq!(world.repo().branches().await?, ["main"]);
    Ok(())
}

#[tokio::test]
async fn a_commit_that_a_force_push_dropped_is_not_merged_back_on_github() -> Result<()> {
    never_brings_a_dropped_commit_back(Provider::GitHub).await
}

#[tokio::test]
async fn a_commit_that_a_force_push_dropped_is_not_merged_back_on_gitlab() -> Result<()> {
    never_brings_a_dropped_commit_back(Provider::GitLab).await
}

#[tokio::test]
async fn a_commit_that_a_force_push_dropped_is_not_merged_back_on_gitea() -> Result<()> {
    never_brings_a_dropped_commit_back(Provider::Gitea).await
}

#[tokio::test]
async fn only_a_rules_own_value_for_a_real_symptom_under_an_optional_policy_skips_review()
-> Result<()> {
    let world = lenient_world(Provider::GitHub, &["healthy", "odd", "asked", "strict"]).await?;
    for target in ["odd", "asked", "strict"] {
        kill(&world, target).await?;
    }
    assert!(
        objection(&world, "healthy", json!({}))
            .await?
            .contains("does not show the symptom")
    );
    assert!(
        objection(&world, "odd", raise("256Mi", "300Mi"))
            .await?
            .contains("only the value that a built-in rule computes")
    );
    assert_eq!(
        world
            .propose("asked")
            .await?
            .state()
            .effective_approval_required,
        Some(true)
    );
    world
        .configure("RemediationPolicy", SHOP, json!({ "approval": "Required" }))
        .await?;
    assert!(
        objection(&world, "strict", json!({}))
            .await?
            .contains("the policy requires a review")
    );
    Ok(())
}

#[tokio::test]
async fn a_change_that_a_person_undid_is_not_merged_unreviewed_again() -> Result<()> {
    let world = lenient_world(Provider::GitHub, &["api"]).await?;
    ask_to_auto_merge(&world, "api").await?;
    world.succeeds("api").await?;
    world
        .repo()
        .commit("main", "Revert", &[(&path_of("api"), &deployment("api"))])
        .await?;
    world.delivered().await?;
    kill(&world, "api").await?;
    assert!(
        objection(&world, "api", json!({}))
            .await?
            .contains("merged and undone")
    );
    Ok(())
}

#[tokio::test]
async fn a_request_for_changes_stops_it_for_that_pull_request_and_the_next() -> Result<()> {
    let world = lenient_world(Provider::GitHub, &["api"]).await?;
    let request = queued(&world, "api").await?;
    world.repo().review(1, Review::RequestChanges).await?;
    assert_eq!(
        world
            .request_because("api", "ChangesRequested")
            .await?
            .state()
            .phase,
        Phase::AwaitingApproval
    );
    world
        .repo()
        .set_check(&world.pull_of(&request).await?.head, "ci", "success")
        .await?;
    assert!(world.pull_of(&request).await?.open);

    world
        .configure(
            "RemediationPolicy",
            SHOP,
            json!({ "requestNamespaces": ["stanch-system", "shop"] }),
        )
        .await?;
    world.reaches(&request, Phase::Superseded).await?;
    assert!(
        objection(&world, "api", json!({}))
            .await?
            .contains("left to a person")
    );
    Ok(())
}

#[tokio::test]
async fn it_is_off_while_the_branch_does_not_render_and_that_commit_is_fetched_once() -> Result<()>
{
    let world = lenient_world(Provider::GitHub, &["api"]).await?;
    let request = queued(&world, "api").await?;
    let archives = || {
        world
            .repo()
            .traffic()
            .calls()
            .iter()
            .filter(|call| call.uri.path().contains("/tarball/"))
            .count()
    };
    let before = archives();
    world
        .repo()
        .commit(
            "main",
            "Break it",
            &[(
                &path_of("kustomization"),
                "resources: [api.yaml]\npatches: [{patch: nonsense}]\n",
            )],
        )
        .await?;
    world.reaches(&request, Phase::PRCreated).await?;
    world
        .repo()
        .set_check(&world.pull_of(&request).await?.head, "ci", "success")
        .await?;
    world.advance_minutes(31);
    world.reaches(&request, Phase::AwaitingApproval).await?;
    assert!(world.pull_of(&request).await?.open);
    assert_eq!(archives(), before + 1);
    Ok(())
}

#[tokio::test]
async fn a_persons_push_stops_it_once_and_keeps_the_branch_and_the_lock() -> Result<()> {
    let world = lenient_world(Provider::GitHub, &["api"]).await?;
    let request = queued(&world, "api").await?;
    let theirs = world
        .repo()
        .commit(&request.branch(), "Add notes", &[("NOTES.md", "mine")])
        .await?;
    world.poll(&request).await?;
    world.reaches(&request, Phase::NeedsIntervention).await?;

    world.repo().set_check(&theirs, "ci", "success").await?;
    world.ask("api", json!({})).await?;
    world.request_because("api", "TargetLocked").await?;
    world.advance_minutes(7 * 24 * 60 + 1);
    assert_eq!(
        world.finished(&request).await?.state().phase,
        Phase::Expired
    );
    let pull = world.pull_of(&request).await?;
    assert_eq!((pull.open, pull.head), (true, theirs));
    assert!(world.comments_on(&request, 1).await?[0].contains("Automation has stopped"));
    Ok(())
}
