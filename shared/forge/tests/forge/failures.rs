//! Hosts that fail, wrong settings, and the kill switch.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;
use stanch_forge::{Credential, Error, Forge, IssueKey, Thread};
use stanch_sandbox::git_host::Fault;
use stanch_sandbox::tls;

use crate::host::{BRANCH, Host, PATH, allow, new_pull_request};

on_every_host!(
    a_failed_look_up_is_an_error_that_names_the_cause_and_never_absence,
    the_guard_is_asked_before_every_write_and_work_resumes_after_a_pause,
);

/// The error of each look-up that could otherwise answer "there is none".
async fn look_up_errors(forge: &dyn Forge, commit: &str) -> Result<Vec<Error>> {
    let key = IssueKey {
        marker: "none".into(),
        since: jiff::Timestamp::now(),
    };
    let errors = [
        forge.branch_head(BRANCH).await.err(),
        forge.read_file(commit, PATH).await.err(),
        forge.find_pull_request(BRANCH, "main").await.err(),
        forge.find_issue(&key).await.err(),
        forge.archive(commit).await.err(),
        forge.check_access(None).await.err(),
    ];
    errors
        .iter()
        .cloned()
        .collect::<Option<_>>()
        .with_context(|| format!("one succeeded: {errors:?}"))
}

async fn a_failed_look_up_is_an_error_that_names_the_cause_and_never_absence(
    host: Host,
) -> Result<()> {
    let traffic = host.repository.traffic();
    for (fault, reason) in [
        (Fault::Down, "GitHostUnavailable"),
        (Fault::Nonsense, "GitHostUnavailable"),
        (Fault::TooManyRequests { seconds: 7 }, "RateLimited"),
        (
            Fault::Reply(StatusCode::NOT_FOUND, json!({})),
            "NotFoundOrNoAccess",
        ),
    ] {
        traffic.fail(fault, |_| true);
        for error in look_up_errors(&*host.forge, &host.base).await? {
            assert_eq!(error.reason(), reason, "{error}");
            assert!(
                !matches!(error, Error::RateLimited { wait, .. } if wait != Duration::from_secs(7))
            );
        }
        traffic.recover();
    }

    let wrong = "0123456789".repeat(4);
    for (forge, cure) in [
        (
            host.connect_with(|config| {
                config.credential = Credential::Token(wrong.as_str().into());
            })?,
            "put a new one in its Secret",
        ),
        (
            host.connect_with(|config| config.ca_bundle = None)?,
            "CA bundle",
        ),
        (
            host.connect_with(|config| config.ca_bundle = Some("ca.pem".into()))?,
            "holds no PEM certificate",
        ),
        (
            host.connect_with(|config| {
                config.repository_url = config.repository_url.replace("gitops", "typo");
            })?,
            "check the repository URL",
        ),
    ] {
        for error in look_up_errors(&*forge, &host.base).await? {
            let line = error.to_string();
            assert!(
                line.contains(cure) && !line.contains('\n') && !line.contains(&wrong),
                "{line}"
            );
        }
    }

    traffic.fail_once(
        Fault::Reply(
            StatusCode::UNAUTHORIZED,
            json!({"message": format!("no such {}", host.repository.endpoint().token)}),
        ),
        |_| true,
    );
    let echoed = host
        .forge
        .check_access(None)
        .await
        .err()
        .context("it succeeded")?
        .to_string();
    assert!(echoed.contains("no such [REDACTED]"), "{echoed}");
    Ok(())
}

async fn the_guard_is_asked_before_every_write_and_work_resumes_after_a_pause(
    host: Host,
) -> Result<()> {
    let Host {
        forge, repository, ..
    } = &host;
    let allowed = AtomicUsize::new(0);
    let guard = || async {
        let has_room = repository.traffic().writes() < allowed.load(Ordering::Relaxed);
        if has_room { Ok(()) } else { Err(Error::Paused) }
    };
    // Each round starts afresh, as a function does, and may write once more than the last.
    let mut pull = None;
    while pull.is_none() {
        let outcome = async {
            forge
                .commit_to_new_branch(&host.new_commit(), &guard)
                .await?;
            forge.open_pull_request(&new_pull_request(), &guard).await
        };
        pull = match outcome.await {
            Err(Error::Paused) => None,
            other => Some(other?),
        };
        let writes = repository.traffic().writes();
        assert!(writes <= allowed.load(Ordering::Relaxed));
        allowed.store(writes + 1 + writes.min(2), Ordering::Relaxed);
    }

    let pull = host.assessed(pull.context("opened")?.number).await?;
    let writes = repository.traffic().writes();
    allowed.store(0, Ordering::Relaxed);
    let (key, text) = (
        IssueKey {
            marker: "a".into(),
            since: jiff::Timestamp::now(),
        },
        "a".into(),
    );
    let refusals = [
        forge
            .merge_or_queue(&pull, &pull.head_commit, &guard)
            .await
            .err(),
        forge.disable_auto_merge(&pull, &guard).await.err(),
        forge
            .comment_once(Thread::PullRequest(pull.number), "a", &text, &guard)
            .await
            .err(),
        forge.close_pull_request(pull.number, &guard).await.err(),
        forge
            .delete_branch(BRANCH, &pull.head_commit, &guard)
            .await
            .err(),
        forge
            .open_issue_once(&key, &text, &text, &guard)
            .await
            .err(),
        forge.close_issue(1, &guard).await.err(),
    ];
    assert!(
        refusals
            .iter()
            .all(|refusal| *refusal == Some(Error::Paused)),
        "{refusals:?}"
    );
    assert_eq!(
        (
            repository.traffic().writes(),
            repository.pull_requests().await?.len()
        ),
        (writes, 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_redirect_takes_neither_the_credential_nor_a_write_to_another_host() -> Result<()> {
    let host = Host::start(stanch_sandbox::git_host::Provider::GitLab).await?;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let elsewhere = move |headers: HeaderMap| async move {
        record.lock().unwrap().push(format!(
            "{:?}",
            headers
                .values()
                .map(|value| value.to_str().ok())
                .collect::<Vec<_>>()
        ));
        (StatusCode::NOT_FOUND, axum::Json(json!({})))
    };
    let elsewhere = tls::serve(axum::Router::new().fallback(elsewhere)).await?;
    host.repository
        .traffic()
        .fail(Fault::Redirect(elsewhere.url.clone()), |call| {
            call.uri.path().contains("/repository/")
        });
    assert!(host.forge.branch_head(BRANCH).await.is_err());
    assert!(
        host.forge
            .commit_to_new_branch(&host.new_commit(), &allow)
            .await
            .is_err()
    );
    let seen = seen.lock().unwrap();
    assert!(
        seen.len() == 1 && !seen[0].contains(&host.repository.endpoint().token),
        "{seen:?}"
    );
    Ok(())
}

#[tokio::test]
async fn an_answer_that_is_too_large_or_holds_no_commit_id_is_refused() -> Result<()> {
    let host = Host::start(stanch_sandbox::git_host::Provider::GitHub).await?;
    let traffic = host.repository.traffic();
    traffic.fail_once(
        Fault::Reply(StatusCode::OK, json!({"object": {"sha": "main"}})),
        |_| true,
    );
    assert!(matches!(
        host.forge.branch_head("main").await,
        Err(Error::Unavailable(_))
    ));

    let large = tls::serve(axum::Router::new().fallback(|| async { vec![b' '; 17 << 20] })).await?;
    let forge = host.connect_with(|config| config.api_url = Some(large.url.clone()))?;
    assert!(
        forge
            .branch_head("main")
            .await
            .unwrap_err()
            .to_string()
            .contains("more than the 16 MiB")
    );
    Ok(())
}
