//! The limit on concurrent remediations, and the lock on a target.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Managed, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{Setup, World, raise, why};
use stanch_sandbox::{eventually, git_host::Provider};

/// Waits until each open request awaits a review or a slot, and returns the former.
async fn holders(world: &World, open: usize, slots: usize) -> Result<Vec<RemediationRequest>> {
    eventually("the slots are taken and the rest wait", || async {
        let mut requests = world.all::<RemediationRequest>().await?;
        requests.retain(|request| !request.state().phase.is_terminal());
        let (waiting, holding): (Vec<_>, Vec<_>) = requests
            .into_iter()
            .partition(|request| request.state().phase == Phase::Pending);
        assert!(
            holding.len() <= slots,
            "{} requests hold {slots} slots",
            holding.len()
        );
        ensure!(
            holding.len() == slots
                && holding
                    .iter()
                    .all(|request| request.state().phase == Phase::AwaitingApproval)
        );
        ensure!(
            waiting.len() == open - slots
                && waiting
                    .iter()
                    .all(|request| why(request).0 == "WaitingForSlot")
        );
        Ok(holding)
    })
    .await
}

#[tokio::test]
async fn fifty_requests_at_once_take_three_slots_and_the_next_starts_when_one_frees() -> Result<()>
{
    let names: Vec<_> = (0..50).map(|index| format!("app{index}")).collect();
    let idle = |name| {
        stanch_e2e::fixtures::deployment(name).replace("  selector:", "  replicas: 0\n  selector:")
    };
    let setup = Setup::manifests(
        Provider::GitHub,
        names.iter().map(|name| (name.as_str(), idle(name))),
    );
    let world = World::start(setup.unwatched()).await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "maxConcurrentRemediations": 3 }),
        )
        .await?;

    try_join_all(names.iter().map(|name| world.ask(name, json!({})))).await?;
    let holding = holders(&world, 50, 3).await?;
    assert_eq!(world.repo().pull_requests().await?.len(), 3);
    let waiting = world
        .wait_for("one waits", |request: &RemediationRequest| {
            request.state().phase == Phase::Pending
        })
        .await?;
    assert!(
        holding
            .iter()
            .all(|holder| why(&waiting).1.contains(&holder.name_any())),
        "{:?}",
        why(&waiting)
    );

    world
        .repo()
        .close(world.pull_of(&holding[0]).await?.number)
        .await?;
    world.api.delete(&holding[1]).await?;
    holders(&world, 48, 3).await?;
    let pulls = world.repo().pull_requests().await?;
    assert_eq!(
        (pulls.len(), pulls.iter().filter(|pull| pull.open).count()),
        (5, 3)
    );
    Ok(())
}

#[tokio::test]
async fn one_target_never_has_two_pull_requests_open() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    try_join_all(
        ["300Mi", "320Mi", "340Mi"].map(|desired| world.ask("api", raise("256Mi", desired))),
    )
    .await?;
    let first = world.request("api", Phase::AwaitingApproval).await?;
    let locked_out = world.request_because("api", "TargetLocked").await?;
    assert!(why(&locked_out).1.contains(&first.name_any()));
    assert_eq!(world.repo().pull_requests().await?.len(), 1);

    world.merge(&first).await?;
    world.succeeds("api").await?;
    for request in world
        .all::<RemediationRequest>()
        .await?
        .iter()
        .filter(|other| other.uid() != first.uid())
    {
        assert_eq!(why(&world.finished(request).await?).0, "GitDiffers");
    }
    assert_eq!(world.repo().pull_requests().await?.len(), 1);
    Ok(())
}
