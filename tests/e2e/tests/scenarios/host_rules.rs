//! Merge queues, merge trains and other rules of a repository, from a request to its verdict.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::World;
use stanch_sandbox::git_host::{Merge, Provider, StandIn};

use crate::auto_merge::{kill, lenient_world, queued};

fn host(world: &World) -> &StandIn {
    world.repo().stand_in().unwrap()
}

/// A request whose pull request has passed its check and entered the queue or the train.
async fn in_the_queue(provider: Provider) -> Result<(World, RemediationRequest)> {
    let world = lenient_world(provider, &["api"]).await?;
    host(&world).use_merge_queue();
    world.repo().protect("main", 0, &["ci"]).await?;
    kill(&world, "api").await?;
    world
        .ask("api", json!({ "approvalRequired": false }))
        .await?;
    let request = world.request_because("api", "AwaitingChecks").await?;
    let pull = world.pull_of(&request).await?;
    world.repo().set_check(&pull.head, "ci", "success").await?;
    world.skip_to_next_look(&request).await?;
    let request = world.reaches(&request, Phase::AutoMergeQueued).await?;
    assert_eq!(host(&world).merge_queue(), [pull.number]);
    Ok((world, request))
}

fn merge_commit(request: &RemediationRequest) -> Option<String> {
    request.state().pull_request.as_ref()?.merge_commit.clone()
}

async fn is_followed_through_the_queue(provider: Provider) -> Result<()> {
    let (world, request) = in_the_queue(provider).await?;
    // A look while it is in the queue must not take that for a cancellation.
    let next_look = |request: &RemediationRequest| request.wake_at().get(request.state().owner()?);
    world.skip_to_next_look(&request).await?;
    let looked = world
        .wait_for("it has looked again", |now| {
            next_look(now) > next_look(&request)
        })
        .await?;
    assert_eq!(looked.state().phase, Phase::AutoMergeQueued);

    assert_eq!(host(&world).run_merge_queue()?, [1]);
    world.poll(&request).await?;
    let done = world.succeeds("api").await?;
    assert_eq!(merge_commit(&done), Some(world.repo().head("main").await?));
    Ok(())
}

#[tokio::test]
async fn a_fix_is_followed_through_githubs_merge_queue() -> Result<()> {
    is_followed_through_the_queue(Provider::GitHub).await
}

#[tokio::test]
async fn a_fix_is_followed_through_gitlabs_merge_train() -> Result<()> {
    is_followed_through_the_queue(Provider::GitLab).await
}

#[tokio::test]
async fn cancelling_takes_the_pull_request_out_of_the_merge_queue() -> Result<()> {
    let (world, request) = in_the_queue(Provider::GitHub).await?;
    let cancelled = world.cli(&["cancel", &request.name_any()]).await?;
    assert!(cancelled.status.success());
    assert_eq!(
        world.finished(&request).await?.state().phase,
        Phase::Cancelled
    );
    assert_eq!(host(&world).run_merge_queue()?, [0; 0]);
    Ok(())
}

#[tokio::test]
async fn a_request_for_changes_takes_the_pull_request_out_of_the_merge_queue() -> Result<()> {
    let (world, request) = in_the_queue(Provider::GitHub).await?;
    world
        .repo()
        .request_changes(1, "Find the leak first.", &[])
        .await?;
    world.poll(&request).await?;
    let waiting = world.request_because("api", "ChangesRequested").await?;
    assert!(stanch_e2e::why(&waiting).1.contains("Find the leak first."));
    assert_eq!(host(&world).run_merge_queue()?, [0; 0]);
    assert!(world.pull_of(&request).await?.open);
    Ok(())
}

#[tokio::test]
async fn the_copy_that_gitlab_lands_by_a_rebase_is_the_commit_that_is_verified() -> Result<()> {
    let world = lenient_world(Provider::GitLab, &["api"]).await?;
    host(&world).fast_forward_with_rebase();
    let request = world.propose("api").await?;
    let pull = world.pull_of(&request).await?;
    world
        .repo()
        .commit("main", "Add notes", &[("NOTES.md", "x\n")])
        .await?;
    let landed = world.repo().merge(pull.number, Merge::Rebase).await?;
    assert_ne!(landed, pull.head);
    world.poll(&request).await?;
    assert_eq!(merge_commit(&world.succeeds("api").await?), Some(landed));
    Ok(())
}

#[tokio::test]
async fn a_queued_pull_request_that_falls_behind_is_left_to_a_person() -> Result<()> {
    let world = lenient_world(Provider::GitHub, &["api"]).await?;
    let request = queued(&world, "api").await?;
    world.repo().require_up_to_date("main").await?;
    world
        .repo()
        .commit("main", "Add notes", &[("NOTES.md", "x\n")])
        .await?;
    let pull = world.pull_of(&request).await?;
    world.repo().set_check(&pull.head, "ci", "success").await?;
    world.poll(&request).await?;
    let waiting = world.request_because("api", "BehindBase").await?;
    assert_eq!(waiting.state().phase, Phase::AwaitingApproval);
    assert!(world.pull_of(&request).await?.open);
    Ok(())
}
