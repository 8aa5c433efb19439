//! Merges by people and by Stanch.

use anyhow::Result;
use stanch_forge::{Error, MergeOutcome, NewCommit, NewPullRequest, PullRequestState, Thread};
use stanch_sandbox::git_host::{Merge, REVIEWER};

use crate::host::{AFTER, BRANCH, Host, PATH, allow, new_pull_request, settled};

on_every_host!(
    a_whole_remediation_stays_within_its_budget_of_calls,
    the_merge_commit_is_the_one_on_the_base_branch_by_any_method,
    a_ready_pull_request_is_merged_but_not_past_a_running_check_or_a_push,
    auto_merge_waits_for_the_rules_and_can_be_turned_off,
);

async fn a_whole_remediation_stays_within_its_budget_of_calls(host: Host) -> Result<()> {
    let Host {
        forge,
        repository,
        base,
        ..
    } = &host;
    forge.branch_head("main").await?;
    forge.archive(base).await?;
    forge.read_file(base, PATH).await?;
    let pull = host.open().await?;
    forge
        .review(&forge.pull_request(pull.number).await?)
        .await?;
    let commit = repository.merge(pull.number, Merge::Commit).await?;
    assert_eq!(
        forge.pull_request(pull.number).await?.merge_commit.as_ref(),
        Some(&commit)
    );
    assert!(
        forge
            .delete_branch(BRANCH, &pull.head_commit, &allow)
            .await?
    );
    let applied = repository
        .commit("main", "Move on", &[("other.txt", "x\n")])
        .await?;
    assert!(forge.is_ancestor(&commit, &applied).await?);
    forge
        .comment_once(
            Thread::PullRequest(pull.number),
            "verified",
            &"It held.".into(),
            &allow,
        )
        .await?;
    let calls = repository.traffic().calls().len();
    println!("{:?}: {calls} calls", host.config.provider);
    assert!(
        calls <= 20,
        "{calls} calls leave too few of the 25 for polling"
    );
    Ok(())
}

async fn the_merge_commit_is_the_one_on_the_base_branch_by_any_method(host: Host) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    for method in [Merge::Squash, Merge::Rebase] {
        let branch = format!("stanch/{method:?}");
        let mut commit = NewCommit {
            branch: branch.clone(),
            ..host.new_commit()
        };
        commit.files.remove(0);
        commit.files[0].path = format!("{method:?}.yaml");
        let head = forge.commit_to_new_branch(&commit, &allow).await?;
        let number = forge
            .open_pull_request(
                &NewPullRequest {
                    branch,
                    ..new_pull_request()
                },
                &allow,
            )
            .await?
            .number;
        repository.merge(number, method).await?;

        // Closing comes too late, and says so.
        let merged = forge.close_pull_request(number, &allow).await?;
        assert_eq!(
            (merged.state, merged.merged_by.as_deref()),
            (PullRequestState::Merged, Some(REVIEWER))
        );
        assert_eq!(merged.merge_commit, Some(repository.head("main").await?));
        assert!(
            merged.closed_at.is_some()
                && merged.head_commit == head
                && merged.merge_commit != Some(head)
        );
    }
    Ok(())
}

async fn a_ready_pull_request_is_merged_but_not_past_a_running_check_or_a_push(
    host: Host,
) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    let number = host.open().await?.number;
    let stale = host.assessed(number).await?;
    let pushed = host.push_to(number).await?;
    // Stanch itself notices in the first case, and the host's guard in the second.
    for pull in [&pushed, &stale] {
        let refused = settled(|| forge.merge_or_queue(pull, &stale.head_commit, &allow)).await?;
        assert!(matches!(refused, Err(Error::Conflict(_))), "{refused:?}");
    }

    let head = &pushed.head_commit;
    repository.set_check(head, "lint", "pending").await?;
    assert_eq!(
        forge
            .merge_or_queue(&host.assessed(number).await?, head, &allow)
            .await?,
        MergeOutcome::NotYet
    );
    repository.set_check(head, "lint", "success").await?;
    assert_eq!(host.merge_or_queue(&pushed).await?, MergeOutcome::Merged);
    assert_eq!(
        forge.merge_or_queue(&pushed, head, &allow).await?,
        MergeOutcome::Merged
    );
    assert_eq!(
        repository.read("main", "apps/patch.yaml").await?,
        "new: true\n"
    );
    Ok(())
}

async fn auto_merge_waits_for_the_rules_and_can_be_turned_off(host: Host) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    repository.protect("main", 0, &["ci"]).await?;
    let pull = host.open().await?;
    let is_on = || host.will_merge(pull.number);
    assert!(!is_on().await?);
    for _ in 0..2 {
        assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Queued);
        assert!(is_on().await?);
    }
    for _ in 0..2 {
        forge.disable_auto_merge(&pull, &allow).await?;
        assert!(!is_on().await?);
    }
    assert_eq!(repository.head("main").await?, host.base);

    host.merge_or_queue(&pull).await?;
    repository
        .set_check(&pull.head_commit, "ci", "success")
        .await?;
    let merged = host
        .wait_for(pull.number, "it is merged", |pull| {
            pull.merge_commit.is_some()
        })
        .await?;
    assert_eq!(
        forge
            .read_file(&merged.merge_commit.unwrap_or_default(), PATH)
            .await?,
        Some(AFTER.into())
    );
    Ok(())
}
