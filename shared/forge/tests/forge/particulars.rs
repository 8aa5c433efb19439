//! What only GitHub or GitLab does, against their stand-ins.

use anyhow::Result;
use axum::http::StatusCode;
use stanch_forge::{Error, MergeOutcome, PullRequestState, Thread};
use stanch_sandbox::git_host::{Fault, HostedRepository, Merge, Review, StandIn};

use crate::host::{BRANCH, Host, allow, github, gitlab};

async fn both() -> Result<[Host<StandIn>; 2]> {
    Ok([github().await?, gitlab().await?])
}

#[tokio::test]
async fn a_merge_commit_that_shows_late_is_waited_for_with_any_merge_method() -> Result<()> {
    for method in [Merge::Commit, Merge::Squash, Merge::Rebase] {
        for host in both().await? {
            host.repository.set_merge_method(method);
            host.repository.hide_merge_commits(true);
            let pull = host.assessed(host.open().await?.number).await?;
            assert_eq!(
                host.forge
                    .merge_or_queue(&pull, &pull.head_commit, &allow)
                    .await?,
                MergeOutcome::Merged
            );
            let early = host.forge.pull_request(pull.number).await?;
            assert_eq!(
                (early.state, early.merge_commit),
                (PullRequestState::Merged, None)
            );
            host.repository.hide_merge_commits(false);
            assert_eq!(
                host.forge.pull_request(pull.number).await?.merge_commit,
                Some(host.repository.head("main").await?)
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_comment_is_found_on_a_later_page() -> Result<()> {
    for host in both().await? {
        let number = host.open().await?.number;
        for is_new in [true, false] {
            for _ in 0..150 {
                host.repository.comment(number, "Any news?").await?;
            }
            assert_eq!(
                host.forge
                    .comment_once(Thread::PullRequest(number), "a", &"Yes.".into(), &allow)
                    .await?,
                is_new
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn github_is_polled_with_conditional_requests() -> Result<()> {
    let host = github().await?;
    let first = host.assessed(host.open().await?.number).await?;
    assert_eq!(host.forge.pull_request(first.number).await?, first);
    assert_eq!(
        host.repository.traffic().calls().pop().unwrap().status,
        Some(StatusCode::NOT_MODIFIED)
    );
    host.repository.close(first.number).await?;
    assert_eq!(
        host.forge.pull_request(first.number).await?.state,
        PullRequestState::Closed
    );
    Ok(())
}

#[tokio::test]
async fn each_of_githubs_rate_limits_gives_its_wait() -> Result<()> {
    let host = github().await?;
    let graphql = serde_json::json!({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]});
    for (fault, seconds) in [
        (Fault::SecondaryLimit { seconds: 42 }, 42..=42),
        (Fault::QuotaSpent { seconds: 1800 }, 1500..=1800),
        (Fault::Reply(StatusCode::OK, graphql), 60..=60),
    ] {
        host.repository
            .traffic()
            .fail_once(fault, |call| call.uri.path() == "/api/graphql");
        let error = host
            .forge
            .commit_to_new_branch(&host.new_commit(), &allow)
            .await
            .unwrap_err();
        assert!(
            matches!(error, Error::RateLimited { wait, .. } if seconds.contains(&wait.as_secs())),
            "{error}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn on_github_a_readers_review_counts_for_nothing() -> Result<()> {
    let host = github().await?;
    let pull = host.open().await?;
    host.repository
        .review_as("passer-by", pull.number, Review::Approve)?;
    host.repository
        .review_as("heckler", pull.number, Review::RequestChanges)?;
    assert_eq!(
        host.forge.review(&pull).await?,
        stanch_forge::Review::default()
    );
    Ok(())
}

#[tokio::test]
async fn on_github_a_blocked_merge_is_not_tried_when_auto_merge_is_off() -> Result<()> {
    let host = github().await?;
    host.repository.protect("main", 1, &[]).await?;
    host.repository.allow_auto_merge(false);
    let pull = host.assessed(host.open().await?.number).await?;
    let error = host
        .forge
        .merge_or_queue(&pull, &pull.head_commit, &allow)
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Refused(line) if line.contains("not allowed for this repository")),
        "{error}"
    );
    assert!(
        host.repository
            .traffic()
            .calls()
            .iter()
            .all(|call| call.method != "PUT")
    );
    Ok(())
}

#[tokio::test]
async fn on_github_a_push_just_before_the_commit_or_the_deletion_is_kept() -> Result<()> {
    let host = github().await?;
    // The guard runs at the last moment before a write, which makes it the place for a race.
    let push = || async {
        if let Ok(head) = host.repository.head(BRANCH).await {
            host.repository
                .commit(BRANCH, "Mine", &[("note.txt", &head)])
                .await
                .unwrap();
        }
        Ok(())
    };
    let refused = host
        .forge
        .commit_to_new_branch(&host.new_commit(), &push)
        .await;
    assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    let head = host.repository.head(BRANCH).await?;
    assert_eq!(
        host.forge.commit(&head).await?.parents,
        [host.base.as_str()]
    );
    assert!(!host.forge.delete_branch(BRANCH, &head, &push).await?);
    assert_eq!(host.repository.read(BRANCH, "note.txt").await?, head);
    Ok(())
}
