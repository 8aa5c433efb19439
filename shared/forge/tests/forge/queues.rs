//! GitHub's merge queue and GitLab's merge train, against their stand-ins.

use anyhow::Result;
use stanch_forge::{Error, MergeOutcome, Mergeable, PullRequest, PullRequestState};
use stanch_sandbox::git_host::{Call, Fault, HostedRepository, StandIn};

use crate::host::{Host, allow, github, gitlab};

/// On each host, a pull request to a branch with a queue, whose required check is in this state.
async fn with_queue(check: &str) -> Result<Vec<(Host<StandIn>, PullRequest)>> {
    let mut opened = Vec::new();
    for host in [github().await?, gitlab().await?] {
        host.repository.use_merge_queue();
        host.repository.protect("main", 0, &["ci"]).await?;
        let pull = host.open().await?;
        host.repository
            .set_check(&pull.head_commit, "ci", check)
            .await?;
        let pull = host.assessed(pull.number).await?;
        opened.push((host, pull));
    }
    Ok(opened)
}

#[tokio::test]
async fn a_ready_pull_request_goes_through_the_queue_and_never_round_it() -> Result<()> {
    for (host, pull) in with_queue("success").await? {
        let Host {
            forge, repository, ..
        } = &host;
        assert!(!host.will_merge(pull.number).await?);
        repository
            .traffic()
            .fail_once(Fault::LoseReply, Call::is_write);
        assert!(host.merge_or_queue(&pull).await.is_err());
        // Both as it was read before and as it is now.
        let repeated = forge
            .merge_or_queue(&pull, &pull.head_commit, &allow)
            .await?;
        assert_eq!(
            [repeated, host.merge_or_queue(&pull).await?],
            [MergeOutcome::Queued; 2]
        );
        assert!(host.will_merge(pull.number).await?);
        assert_eq!(repository.head("main").await?, host.base);

        let queued = forge.pull_request(pull.number).await?;
        assert_eq!(repository.run_merge_queue()?, [pull.number]);
        assert!(
            forge.auto_merge_enabled(&queued).await?,
            "a merge looks like a cancellation"
        );
        let merged = forge.pull_request(pull.number).await?;
        assert_eq!(merged.merge_commit, Some(repository.head("main").await?));
    }
    Ok(())
}

#[tokio::test]
async fn a_blocked_pull_request_enters_the_queue_once_the_rules_are_met() -> Result<()> {
    for (host, pull) in with_queue("pending").await? {
        assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Queued);
        assert_eq!(host.repository.merge_queue(), [0; 0]);
        assert!(host.will_merge(pull.number).await?);
        host.repository
            .set_check(&pull.head_commit, "ci", "success")
            .await?;
        assert_eq!(host.repository.merge_queue(), [pull.number]);
        assert!(host.will_merge(pull.number).await?);
    }
    Ok(())
}

#[tokio::test]
async fn turning_auto_merge_off_or_closing_takes_it_out_of_the_queue() -> Result<()> {
    for (host, pull) in with_queue("success").await? {
        host.merge_or_queue(&pull).await?;
        for _ in 0..2 {
            host.forge.disable_auto_merge(&pull, &allow).await?;
            assert!(!host.will_merge(pull.number).await?);
            assert_eq!(host.repository.run_merge_queue()?, [0; 0]);
        }
        host.merge_or_queue(&pull).await?;
        assert_eq!(host.repository.merge_queue(), [pull.number]);
        let closed = host.forge.close_pull_request(pull.number, &allow).await?;
        assert_eq!(closed.state, PullRequestState::Closed);
        assert_eq!(host.repository.run_merge_queue()?, [0; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_push_since_it_was_read_keeps_it_out_of_the_queue() -> Result<()> {
    for (host, stale) in with_queue("success").await? {
        let pushed = host.push_to(stale.number).await?;
        host.repository
            .set_check(&pushed.head_commit, "ci", "success")
            .await?;
        let refused = host
            .forge
            .merge_or_queue(&stale, &stale.head_commit, &allow)
            .await;
        assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
        assert_eq!(host.repository.merge_queue(), [0; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_branch_that_the_queue_will_update_is_not_behind() -> Result<()> {
    for (host, pull) in with_queue("success").await? {
        host.repository.require_up_to_date("main").await?;
        host.move_on().await?;
        assert_ne!(
            host.assessed(pull.number).await?.mergeable,
            Mergeable::Behind
        );
        assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Queued);
        assert_eq!(host.repository.run_merge_queue()?, [pull.number]);
    }
    Ok(())
}

#[tokio::test]
async fn what_a_train_does_not_take_is_left_to_a_person() -> Result<()> {
    let host = gitlab().await?;
    host.repository.use_merge_queue();
    let pull = host.open().await?;
    assert!(host.refusal(&pull).await?.contains("merge train"));
    assert_eq!(host.repository.head("main").await?, host.base);
    Ok(())
}

#[tokio::test]
async fn a_github_server_from_before_queues_and_rulesets_still_merges() -> Result<()> {
    let host = github().await?;
    host.repository.use_old_server();
    let pull = host.open().await?;
    assert!(!host.will_merge(pull.number).await?);
    assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Merged);
    Ok(())
}

#[tokio::test]
async fn nothing_is_merged_on_github_while_it_cannot_be_told_whether_there_is_a_queue() -> Result<()>
{
    let host = github().await?;
    let pull = host.open().await?;
    host.repository
        .traffic()
        .fail(Fault::Down, |call| call.uri.path() == "/api/graphql");
    assert!(host.merge_or_queue(&pull).await.is_err());
    assert_eq!(host.repository.head("main").await?, host.base);
    Ok(())
}
