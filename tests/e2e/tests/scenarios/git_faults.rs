//! A Git host that fails, lies or loses replies costs time and nothing else.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use stanch_api::{Function, Managed, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{Host, Setup, World, why};
use stanch_sandbox::{
    eventually,
    git_host::{Call, Fault, Merge, Provider, StandIn},
};

fn opens_pull_request(call: &Call) -> bool {
    call.is_write()
        && ["/pulls", "/merge_requests"]
            .iter()
            .any(|end| call.uri.path().ends_with(end))
}

async fn adopts_after_lost_replies_and_a_crash(provider: Provider) -> Result<()> {
    let mut world = World::start(Setup::deployments(provider, &["api"]).unwatched()).await?;
    world.repo().traffic().fail_once(Fault::LoseReply, |call| {
        call.is_write() && !opens_pull_request(call)
    });
    world
        .repo()
        .traffic()
        .fail(Fault::LoseReply, opens_pull_request);
    let request = world.ask("api", json!({})).await?;
    eventually("the pull request exists", || async {
        world.repo().pull_request(1).await
    })
    .await?;
    world.stop_stanch();
    world.start_stanch(Host::InProcess).await?;

    let request = world.reaches(&request, Phase::AwaitingApproval).await?;
    let pulls = world.repo().pull_requests().await?;
    assert_eq!((pulls.len(), &pulls[0].branch), (1, &request.branch()));
    assert_eq!(
        pulls[0].head,
        request.state().pull_request.as_ref().unwrap().head_sha
    );
    Ok(())
}

#[tokio::test]
async fn work_whose_reply_was_lost_is_adopted_on_gitea() -> Result<()> {
    adopts_after_lost_replies_and_a_crash(Provider::Gitea).await
}

#[tokio::test]
async fn work_whose_reply_was_lost_is_adopted_on_github() -> Result<()> {
    adopts_after_lost_replies_and_a_crash(Provider::GitHub).await
}

#[tokio::test]
async fn work_whose_reply_was_lost_is_adopted_on_gitlab() -> Result<()> {
    adopts_after_lost_replies_and_a_crash(Provider::GitLab).await
}

#[tokio::test]
async fn a_pull_request_merged_before_it_was_recorded_is_adopted_and_a_forks_is_not() -> Result<()>
{
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    let traffic = world.repo().traffic();
    traffic.fail(Fault::Down, opens_pull_request);
    let request = world.ask("api", json!({})).await?;
    assert_eq!(
        world
            .request_because("api", "GitHostUnavailable")
            .await?
            .state()
            .phase,
        Phase::PolicyChecked
    );
    let fork = world.repo().open_from_fork(&request.branch()).await?;

    let was_opened = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let opened = Arc::clone(&was_opened);
    traffic.recover();
    traffic.fail(Fault::Down, move |_| {
        opened.load(std::sync::atomic::Ordering::SeqCst)
    });
    traffic.fail(Fault::LoseReply, move |call| {
        opens_pull_request(call) && !was_opened.swap(true, std::sync::atomic::Ordering::SeqCst)
    });
    let ours = eventually("the pull request exists", || async {
        world.repo().pull_request(fork + 1).await
    })
    .await?;
    world.repo().merge(ours.number, Merge::Rebase).await?;
    traffic.recover();

    let done = world.succeeds("api").await?;
    assert_eq!(world.pull_of(&done).await?.number, ours.number);
    assert_eq!(world.repo().pull_requests().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_failed_look_up_decides_nothing() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    let request = world.propose("api").await?;
    let not_found = Fault::Reply(
        reqwest::StatusCode::NOT_FOUND,
        json!({ "message": "Not Found" }),
    );
    for (fault, reason) in [
        (Fault::Down, "GitHostUnavailable"),
        (not_found, "NotFoundOrNoAccess"),
        (Fault::Nonsense, "GitHostUnavailable"),
    ] {
        world.repo().traffic().recover();
        world.repo().traffic().fail(fault, |_| true);
        world.poll(&request).await?;
        assert_eq!(
            world.request_because("api", reason).await?.state().phase,
            Phase::AwaitingApproval
        );
    }
    world.repo().traffic().recover();
    world.merge(&request).await?;
    world.succeeds("api").await?;
    assert_eq!(world.repo().pull_requests().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_through_wake_at_for_as_long_as_the_host_says() -> Result<()> {
    let world =
        World::start(Setup::deployments(Provider::GitHub, &["a", "b", "c"]).unwatched()).await?;
    let limits = [
        Fault::TooManyRequests { seconds: 600 },
        Fault::SecondaryLimit { seconds: 600 },
        Fault::QuotaSpent { seconds: 600 },
    ];
    for (target, fault) in ["a", "b", "c"].into_iter().zip(limits) {
        world.repo().traffic().fail_once(fault, opens_pull_request);
        let asked = world.clock.now();
        let request = world.ask(target, json!({})).await?;
        let waiting = world.request_because(target, "RateLimited").await?;
        let wait = waiting
            .wake_at()
            .get(Function::PullRequest)
            .unwrap()
            .duration_since(asked);
        assert!(
            (595..900).contains(&wait.as_secs()),
            "{target} waits {wait}"
        );
        world.skip_to_next_look(&request).await?;
        world.reaches(&request, Phase::AwaitingApproval).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_merge_commit_that_shows_late_is_waited_for() -> Result<()> {
    let setup = Setup::deployments(Provider::GitHub, &["api"]).unwatched();
    let github = Arc::new(StandIn::github(&setup.file_list()).await?);
    let world = World::start_on(setup, github.clone()).await?;
    let request = world.propose("api").await?;
    github.hide_merge_commits(true);
    let commit = world.merge(&request).await?;
    assert_eq!(
        world
            .request_because("api", "MergeCommitPending")
            .await?
            .state()
            .phase,
        Phase::AwaitingApproval
    );

    github.hide_merge_commits(false);
    let done = world.succeeds("api").await?;
    assert_eq!(
        done.state().pull_request.as_ref().unwrap().merge_commit,
        Some(commit)
    );
    Ok(())
}

#[tokio::test]
async fn a_deleted_request_gives_up_on_an_unreachable_host_after_15_minutes_and_names_the_orphan()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"]).unwatched()).await?;
    let request = world.propose("api").await?;
    world.repo().traffic().fail(Fault::Down, |_| true);
    world.api.delete(&request).await?;
    let held = world.request_because("api", "GitHostUnavailable").await?;
    assert!(
        held.metadata.deletion_timestamp.is_some(),
        "{:?}",
        why(&held)
    );

    world.advance_minutes(16);
    eventually("the request is gone", || async {
        anyhow::ensure!(world.all::<RemediationRequest>().await?.is_empty());
        Ok(())
    })
    .await?;
    let url = world.pull_of(&request).await?.url;
    let events = world.cluster.list("v1", "Event", "stanch-system").await?;
    assert!(
        events
            .iter()
            .any(|event| event["reason"] == "PullRequestOrphaned"
                && event["message"].to_string().contains(&url))
    );
    Ok(())
}
