//! A Git host's calls, in one process and behind a Lambda function URL.

use anyhow::Result;
use serde_json::json;
use stanch_api::{Function, Managed, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{Host, Setup, World};
use stanch_sandbox::git_host::{Merge, Provider, Review};

const SECRET: &str = "a shared phrase";

/// Puts off the next poll by a day, so that only a call can bring a look.
async fn stop_polling(world: &World, request: &RemediationRequest) -> Result<()> {
    let tomorrow = world.clock.now() + jiff::SignedDuration::from_hours(24);
    world
        .cluster
        .patch_status(
            &json!(request),
            &json!({ "wakeAt": { Function::PullRequest.name(): tomorrow } }),
        )
        .await
}

async fn calls_show_at_once(provider: Provider, host: Host) -> Result<World> {
    let world = World::start(Setup {
        host,
        ..Setup::deployments(provider, &["api"]).unwatched()
    })
    .await?;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "webhook", "namespace": "stanch-system" }, "stringData": { "token": SECRET } });
    world.cluster.apply(&secret.to_string()).await?;
    let mut entry = world.repository_entry();
    entry["webhookSecretRef"] = json!({ "name": "webhook" });
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "repositories": [entry] }),
        )
        .await?;
    let request = world.propose("api").await?;
    let url = format!("{}/git", world.stanch.webhook_url);

    let push = json!({ "ref": "refs/heads/main", "repository": { "html_url": entry["url"] }, "project": { "web_url": entry["url"] } });
    let wrong = format!("sha256={}", "0".repeat(64));
    for (header, value) in [
        ("x-hub-signature-256", wrong.as_str()),
        ("x-gitlab-token", "a guess"),
        ("x-other", SECRET),
    ] {
        let reply = stanch_sandbox::tls::client()?
            .post(&url)
            .header(header, value)
            .json(&push)
            .send()
            .await?;
        assert_eq!(reply.status(), 401, "{header}");
    }
    if let Some(lambda) = &world.stanch.lambda {
        assert_eq!(lambda.traffic()["stanch-pull-request"].failed_messages, 0);
    }

    world.repo().add_webhook(&url, SECRET).await?;
    stop_polling(&world, &request).await?;
    world.repo().review(1, Review::Approve).await?;
    world.request_because("api", "Approved").await?;
    stop_polling(&world, &request).await?;
    world.repo().merge(1, Merge::Rebase).await?;
    assert!(
        world
            .reaches(&request, Phase::Verifying)
            .await?
            .state()
            .pull_request
            .as_ref()
            .unwrap()
            .merge_commit
            .is_some()
    );
    Ok(world)
}

#[tokio::test]
async fn a_signed_call_from_github_shows_a_review_and_a_merge_and_a_bad_one_gets_401() -> Result<()>
{
    calls_show_at_once(Provider::GitHub, Host::InProcess)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_signed_call_from_gitlab_shows_a_review_and_a_merge_and_a_bad_one_gets_401() -> Result<()>
{
    calls_show_at_once(Provider::GitLab, Host::InProcess)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_signed_call_from_gitea_reaches_the_lambda_function_url() -> Result<()> {
    calls_show_at_once(Provider::Gitea, Host::Lambda)
        .await
        .map(drop)
}
