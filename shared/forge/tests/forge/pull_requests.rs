//! Opening, following and closing pull requests and issues.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use axum::http::HeaderMap;
use stanch_forge::{
    Access, Credential, IssueKey, Mergeable, NewPullRequest, Provider, PullRequestState, Thread,
    webhook,
};
use stanch_sandbox::git_host::{BOT, Call, Fault, HostedRepository, REVIEWER, Review};
use stanch_sandbox::{eventually, tls};

use crate::host::{BRANCH, Host, PATH, allow, gitlab, new_pull_request};

on_every_host!(
    a_branch_has_one_pull_request_whatever_its_state_and_forks_do_not_count,
    an_approval_holds_only_for_the_commit_it_was_given_to,
    a_request_for_changes_comes_with_the_reviewers_words,
    a_draft_is_opened_as_one_and_is_never_merged,
    a_comment_is_posted_once_and_an_imitation_does_not_stop_it,
    an_issue_is_opened_once_with_a_token_for_issues_alone,
    webhooks_are_verified_and_name_the_branch,
);

async fn a_branch_has_one_pull_request_whatever_its_state_and_forks_do_not_count(
    host: Host,
) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    repository.open_from_fork(BRANCH).await?;
    assert_eq!(forge.find_pull_request(BRANCH, "main").await?, None);
    let head = forge
        .commit_to_new_branch(&host.new_commit(), &allow)
        .await?;
    repository
        .traffic()
        .fail_once(Fault::LoseReply, Call::is_write);
    assert!(
        forge
            .open_pull_request(&new_pull_request(), &allow)
            .await
            .is_err()
    );

    let pull = forge.open_pull_request(&new_pull_request(), &allow).await?;
    let seen = repository.pull_request(pull.number).await?;
    assert_eq!(
        (pull.state, &pull.head_commit, &pull.url),
        (PullRequestState::Open, &head, &seen.url)
    );
    assert_eq!(
        (
            pull.base_branch.as_str(),
            pull.author.as_str(),
            &pull.merge_commit
        ),
        ("main", BOT, &None)
    );
    assert!(seen.body.starts_with("It logged password=[REDACTED]"));

    repository
        .commit("main", "Change the same line", &[(PATH, "memory: 1Gi\n")])
        .await?;
    host.wait_for(pull.number, "the conflict shows", |pull| {
        pull.mergeable == Mergeable::Conflict
    })
    .await?;

    for _ in 0..2 {
        let closed = forge.close_pull_request(pull.number, &allow).await?;
        assert_eq!(
            (closed.state, closed.closed_at.is_some()),
            (PullRequestState::Closed, true)
        );
    }
    assert!(forge.delete_branch(BRANCH, &head, &allow).await?);
    let again = forge.open_pull_request(&new_pull_request(), &allow).await?;
    assert_eq!(
        (again.number, again.state, again.head_commit),
        (pull.number, PullRequestState::Closed, head)
    );
    assert_eq!(repository.pull_requests().await?.len(), 2);
    Ok(())
}

async fn an_approval_holds_only_for_the_commit_it_was_given_to(host: Host) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    let pull = host.open().await?;
    assert_eq!(forge.review(&pull).await?, stanch_forge::Review::default());
    repository
        .review(pull.number, Review::RequestChanges)
        .await?;
    assert_eq!(forge.review(&pull).await?.changes_requested[0].by, REVIEWER);
    repository.review(pull.number, Review::Approve).await?;
    let review = forge.review(&pull).await?;
    assert!(
        review.is_approved() && review.approved_by == [REVIEWER],
        "{review:?}"
    );

    let pushed = host.push_to(pull.number).await?;
    assert!(!forge.review(&pushed).await?.is_approved());
    Ok(())
}

async fn a_request_for_changes_comes_with_the_reviewers_words(host: Host) -> Result<()> {
    let pull = host.open().await?;
    let comments = [("apps/patch.yaml", "Why is this new?")];
    let mut cases = vec![
        ("Find the leak first.\n", "Find the leak first."),
        ("", "Why is this new?"),
        ("It logs password=hunter2", "It logs password=[REDACTED]"),
    ];
    // Gitea's API takes no such review without a summary.
    cases.retain(|(summary, _)| !summary.is_empty() || host.config.provider != Provider::Gitea);
    for (summary, quoted) in cases {
        host.repository
            .request_changes(pull.number, summary, &comments)
            .await?;
        let review = host.forge.review(&pull).await?;
        let requests = review.changes_requested.iter();
        let words: Vec<_> = requests
            .map(|request| (request.by.as_str(), request.comment.as_str()))
            .collect();
        assert_eq!(words, [(REVIEWER, quoted)]);
    }
    Ok(())
}

async fn a_draft_is_opened_as_one_and_is_never_merged(host: Host) -> Result<()> {
    host.forge
        .commit_to_new_branch(&host.new_commit(), &allow)
        .await?;
    let new = NewPullRequest {
        title: "Raise the limit ".repeat(20).into(),
        is_draft: true,
        ..new_pull_request()
    };
    let pull = host.forge.open_pull_request(&new, &allow).await?;
    let seen = host.repository.pull_request(pull.number).await?;
    assert!(
        pull.is_draft && seen.is_draft && seen.title.len() <= 250,
        "{seen:?}"
    );
    assert_eq!(
        host.assessed(pull.number).await?.mergeable,
        Mergeable::Blocked
    );

    let writes = host.repository.traffic().writes();
    assert!(host.refusal(&pull).await?.contains("is a draft"));
    assert_eq!(host.repository.traffic().writes(), writes);
    Ok(())
}

async fn a_comment_is_posted_once_and_an_imitation_does_not_stop_it(host: Host) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    let number = host.open().await?.number;
    let (thread, body) = (Thread::PullRequest(number), "/close".into());
    repository
        .comment(number, "Mine\n\n<!-- stanch verified -->")
        .await?;
    assert!(
        forge
            .comment_once(thread, "quoted", &"<!-- stanch verified -->".into(), &allow)
            .await?
    );
    repository
        .traffic()
        .fail_once(Fault::LoseReply, Call::is_write);
    assert!(
        forge
            .comment_once(thread, "verified", &body, &allow)
            .await
            .is_err()
    );
    assert!(
        !forge
            .comment_once(thread, "verified", &body, &allow)
            .await?
    );
    assert_eq!(repository.comments(number).await?.len(), 3);
    assert!(repository.pull_request(number).await?.open);
    Ok(())
}

async fn an_issue_is_opened_once_with_a_token_for_issues_alone(host: Host) -> Result<()> {
    let repository = &host.repository;
    let credential = Credential::Token(repository.endpoint().issues_token.as_str().into());
    assert!(
        host.connect_with(|config| config.credential = credential.clone())?
            .check_access(None)
            .await
            .is_err()
    );
    let forge = host
        .connect_with(|config| (config.credential, config.access) = (credential, Access::Issues))?;
    forge.check_access(None).await?;
    let key = IssueKey {
        marker: "shop/web --> 1".into(),
        since: jiff::Timestamp::now(),
    };
    let (title, body) = ("web is down".into(), "It was killed.".into());
    assert_eq!(forge.find_issue(&key).await?, None);
    repository
        .traffic()
        .fail_once(Fault::LoseReply, Call::is_write);
    assert!(
        forge
            .open_issue_once(&key, &title, &body, &allow)
            .await
            .is_err()
    );

    let issue = forge.open_issue_once(&key, &title, &body, &allow).await?;
    assert!(issue.is_open);
    for is_new in [true, false] {
        assert_eq!(
            forge
                .comment_once(Thread::Issue(&issue), "resolved", &body, &allow)
                .await?,
            is_new
        );
        forge.close_issue(issue.number, &allow).await?;
    }
    assert!(
        !forge
            .open_issue_once(&key, &title, &body, &allow)
            .await?
            .is_open
    );
    assert_eq!(repository.issues().await?.len(), 1);
    Ok(())
}

async fn webhooks_are_verified_and_name_the_branch(host: Host) -> Result<()> {
    receive_webhooks(&host, "right", "wrong").await
}

#[tokio::test]
async fn gitlab_can_sign_its_webhooks_with_a_signing_token() -> Result<()> {
    receive_webhooks(&gitlab().await?, "whsec_cmlnaHQ=", "whsec_d3Jvbmc=").await
}

async fn receive_webhooks(
    host: &Host<impl HostedRepository + ?Sized>,
    right: &'static str,
    wrong: &'static str,
) -> Result<()> {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let received = notices.clone();
    let receive = move |headers: HeaderMap, body: Bytes| async move {
        let is_signed_with = |secret: &str| {
            webhook::is_authentic(
                &secret.into(),
                |name| headers.get(name)?.to_str().ok(),
                &body,
            )
        };
        if is_signed_with(right) && !is_signed_with(wrong) {
            received
                .lock()
                .expect("no panic while it is held")
                .extend(webhook::parse(&body));
        }
    };
    let server = tls::serve(axum::Router::new().fallback(receive)).await?;
    let number = host.open().await?.number;
    host.repository.add_webhook(&server.url, right).await?;
    host.repository.review(number, Review::Approve).await?;
    host.repository
        .commit("main", "Move on", &[("other.txt", "x\n")])
        .await?;
    let url = host
        .config
        .repository_url
        .strip_suffix(".git")
        .context("a clone URL")?;
    eventually("both calls have come", || async {
        let notices = notices.lock().expect("no panic while it is held");
        let has = |branch| {
            notices
                .iter()
                .any(|notice| notice.branch == branch && notice.repository_url == url)
        };
        ensure!(has(BRANCH) && has("main"), "{notices:?}");
        Ok(())
    })
    .await
}
