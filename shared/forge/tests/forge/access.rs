//! What a check of a repository finds out, without writing to it.

use anyhow::{Context, Result};
use axum::http::HeaderValue;
use stanch_forge::{Access, Checked, Credential, Error, Forge, Provider};
use stanch_sandbox::git_host::HostedRepository;

use crate::host::{Host, allow, github};

on_every_host!(
    a_target_branch_that_does_not_exist_is_named,
    a_renamed_repository_is_refused_with_its_new_name,
    a_token_that_may_only_read_is_never_said_to_write,
);

async fn problem(forge: &dyn Forge, target_branch: Option<&str>) -> Result<String> {
    let error = forge
        .check_access(target_branch)
        .await
        .err()
        .context("it passed")?;
    assert!(!error.is_transient(), "{error}");
    Ok(error.to_string())
}

async fn a_target_branch_that_does_not_exist_is_named(host: Host) -> Result<()> {
    assert_eq!(host.forge.check_access(Some("main")).await?, Checked::Fully);
    let line = problem(&*host.forge, Some("master")).await?;
    assert!(
        line.contains("master does not exist") && line.ends_with("default branch is main"),
        "{line}"
    );
    assert_eq!(host.repository.traffic().writes(), 0);
    Ok(())
}

async fn a_renamed_repository_is_refused_with_its_new_name(host: Host) -> Result<()> {
    let name = format!("fleet-{}", jiff::Timestamp::now().as_nanosecond());
    host.repository.rename(&name).await?;
    let for_issues = host.connect_with(|config| {
        config.credential =
            Credential::Token(host.repository.endpoint().issues_token.as_str().into());
        config.access = Access::Issues;
    })?;
    for forge in [&host.forge, &for_issues] {
        let line = problem(&**forge, None).await?;
        assert!(
            line.contains(&format!("moved to platform/{name};")),
            "{line}"
        );
    }
    // The check is right to refuse: reading goes on, and writing does not.
    assert_eq!(
        host.forge.branch_head("main").await?.as_ref(),
        Some(&host.base)
    );
    assert!(
        host.forge
            .commit_to_new_branch(&host.new_commit(), &allow)
            .await
            .is_err()
    );
    Ok(())
}

async fn a_token_that_may_only_read_is_never_said_to_write(host: Host) -> Result<()> {
    let forge = host.with_token(&host.repository.endpoint().read_token)?;
    if host.config.provider == Provider::GitHub {
        // It is a fine-grained token, of which GitHub shows nothing.
        assert_eq!(
            forge.check_access(Some("main")).await?,
            Checked::ExceptWriting
        );
    } else {
        let line = problem(&*forge, Some("main")).await?;
        assert!(
            line.contains("cannot write") && line.contains("scope"),
            "{line}"
        );
    }
    assert_eq!(host.repository.traffic().writes(), 0);
    let denied = forge.commit_to_new_branch(&host.new_commit(), &allow).await;
    assert!(matches!(denied, Err(Error::NotFound(_))), "{denied:?}");
    Ok(())
}

#[tokio::test]
async fn on_github_a_classic_token_that_loses_its_scope_is_noticed() -> Result<()> {
    let host = github().await?;
    assert_eq!(host.forge.check_access(None).await?, Checked::Fully);
    host.repository.traffic().intercept(|_, answer| {
        Box::pin(async {
            let mut response = answer.await;
            let scopes = HeaderValue::from_static("public_repo, repo:status");
            response.headers_mut().insert("x-oauth-scopes", scopes);
            response
        })
    });
    assert!(
        problem(&*host.forge, None)
            .await?
            .contains("the repo scope")
    );
    Ok(())
}
