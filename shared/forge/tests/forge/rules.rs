//! A repository's rules on how, and from where, a pull request is merged.

use anyhow::Result;
use serde_json::json;
use stanch_forge::{MergeOutcome, Mergeable, NewPullRequest, PullRequest};
use stanch_sandbox::git_host::{HostedRepository, Merge, Provider, StandIn};
use stanch_sandbox::{Gitea, tls};

use crate::host::{Host, allow, github, gitlab, new_pull_request};

on_every_host!(
    a_queued_pull_request_that_is_behind_says_so,
    a_pull_request_that_is_behind_is_refused_only_under_a_rule,
);

async fn a_queued_pull_request_that_is_behind_says_so(host: Host) -> Result<()> {
    let repository = &host.repository;
    repository.protect("main", 0, &["ci"]).await?;
    repository.require_up_to_date("main").await?;
    // Of a later push, Gitea's rule would learn only in the background.
    let moved = host.move_on().await?;
    let pull = host.open().await?;
    assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Queued);
    repository
        .set_check(&pull.head_commit, "ci", "success")
        .await?;

    host.wait_for(pull.number, "it is behind", |pull| {
        pull.mergeable == Mergeable::Behind
    })
    .await?;
    assert!(host.will_merge(pull.number).await?);
    assert!(host.refusal(&pull).await?.contains("is behind main"));
    assert_eq!(repository.head("main").await?, moved);
    Ok(())
}

async fn a_pull_request_that_is_behind_is_refused_only_under_a_rule(host: Host) -> Result<()> {
    host.repository.protect("main", 0, &[]).await?;
    host.move_on().await?;
    let pull = host.open().await?;
    assert_eq!(
        host.assessed(pull.number).await?.mergeable,
        Mergeable::Ready
    );
    host.repository.require_up_to_date("main").await?;
    assert!(host.refusal(&pull).await?.contains("is behind main"));
    Ok(())
}

#[tokio::test]
async fn gitea_shows_its_rule_to_an_administrator_and_its_merge_style_to_anyone() -> Result<()> {
    let (mut host, gitea) = (Host::start(Provider::Gitea).await?, Gitea::shared().await?);
    host.repository.protect("main", 0, &[]).await?;
    host.move_on().await?;
    let number = host.open().await?.number;
    let as_bot = host.forge.clone();
    host.forge = host.with_token(&gitea.owner_token)?;
    assert_eq!(host.assessed(number).await?.mergeable, Mergeable::Ready);
    host.repository.require_up_to_date("main").await?;
    assert_eq!(host.assessed(number).await?.mergeable, Mergeable::Behind);

    host.forge = as_bot;
    assert_eq!(host.assessed(number).await?.mergeable, Mergeable::Ready);
    let url = host.config.repository_url.trim_end_matches(".git");
    let settings = json!({
        "has_pull_requests": true,
        "allow_fast_forward_only_merge": true,
        "default_merge_style": "fast-forward-only",
    });
    let request = tls::client()?.patch(url.replace("/platform/", "/api/v1/repos/platform/"));
    request
        .bearer_auth(&gitea.owner_token)
        .json(&settings)
        .send()
        .await?
        .error_for_status()?;
    assert_eq!(host.assessed(number).await?.mergeable, Mergeable::Behind);
    Ok(())
}

async fn merge_commit(host: &Host<StandIn>, pull: &PullRequest) -> Result<Option<String>> {
    Ok(host.forge.pull_request(pull.number).await?.merge_commit)
}

#[tokio::test]
async fn a_fast_forward_on_gitlab_gives_the_commit_that_landed() -> Result<()> {
    for is_rebased in [false, true] {
        let host = gitlab().await?;
        host.repository.fast_forward_with_rebase();
        let pull = host.open().await?;
        if is_rebased {
            host.move_on().await?;
        }
        assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Merged);
        let landed = host.repository.head("main").await?;
        assert_eq!(landed != pull.head_commit, is_rebased);
        host.repository
            .commit("main", "Raise the limit", &[("namesake.txt", "x\n")])
            .await?;
        assert_eq!(merge_commit(&host, &pull).await?, Some(landed));

        host.repository
            .force_push("main", &host.base, false)
            .await?;
        assert_eq!(merge_commit(&host, &pull).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn gitlab_is_asked_to_squash_where_it_requires_that() -> Result<()> {
    for has_train in [false, true] {
        let host = gitlab().await?;
        host.repository.require_squash();
        let pull = host.open().await?;
        if has_train {
            host.repository.use_merge_queue();
            host.repository
                .set_check(&pull.head_commit, "ci", "success")
                .await?;
        }
        host.merge_or_queue(&pull).await?;
        host.repository.run_merge_queue()?;
        let head = host.repository.head("main").await?;
        assert_eq!(
            host.forge.commit(&head).await?.parents,
            [host.base.as_str()]
        );
        assert_eq!(merge_commit(&host, &pull).await?, Some(head));
    }
    Ok(())
}

#[tokio::test]
async fn github_merges_by_a_method_that_the_rulesets_allow() -> Result<()> {
    for (allowed, parents) in [(Merge::Commit, 2), (Merge::Rebase, 1)] {
        for waits in [false, true] {
            let host = github().await?;
            host.repository.add_ruleset(&[allowed]);
            if waits {
                host.repository.protect("main", 0, &["ci"]).await?;
            }
            let pull = host.open().await?;
            host.merge_or_queue(&pull).await?;
            host.repository
                .set_check(&pull.head_commit, "ci", "success")
                .await?;
            let merged = merge_commit(&host, &pull).await?.unwrap();
            assert_eq!(host.forge.commit(&merged).await?.parents.len(), parents);
        }
    }
    let host = github().await?;
    host.repository.add_ruleset(&[]);
    assert!(
        host.refusal(&host.open().await?)
            .await?
            .contains("no merge method")
    );
    Ok(())
}

#[tokio::test]
async fn a_github_plan_without_drafts_or_rulesets_gets_an_ordinary_pull_request() -> Result<()> {
    let host = github().await?;
    host.repository.use_free_plan();
    host.forge
        .commit_to_new_branch(&host.new_commit(), &allow)
        .await?;
    let draft = NewPullRequest {
        is_draft: true,
        ..new_pull_request()
    };
    let pull = host.forge.open_pull_request(&draft, &allow).await?;
    assert!(!pull.is_draft);
    assert_eq!(host.merge_or_queue(&pull).await?, MergeOutcome::Merged);
    Ok(())
}
