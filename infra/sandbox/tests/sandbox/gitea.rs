use anyhow::{Context, Result};
use axum::http::HeaderMap;
use reqwest::Method;
use serde_json::json;
use stanch_sandbox::gitea::Merge;
use stanch_sandbox::{Gitea, eventually, tls};

#[tokio::test]
async fn a_reviewer_can_close_or_rebase_and_the_webhook_hears_of_it() -> Result<()> {
    let (sender, signature) = tokio::sync::watch::channel(None);
    let hook = move |headers: HeaderMap, body: String| async move {
        if body.contains(r#""action": "closed""#) {
            sender.send_replace(headers.get("x-hub-signature-256").cloned());
        }
    };
    let server = tls::serve(axum::Router::new().fallback(hook)).await?;
    let repository = Gitea::shared()
        .await?
        .create_repository(&[("a", "1")])
        .await?;
    repository.add_webhook(&server.url, "secret").await?;
    repository
        .as_owner(
            Method::POST,
            "/branches",
            &json!({"new_branch_name": "fix"}),
        )
        .await?;
    let head = repository.commit("fix", "Change a", &[("a", "2")]).await?;
    let pull = json!({"head": "fix", "base": "main", "title": "Change a"});
    repository.as_owner(Method::POST, "/pulls", &pull).await?;
    repository
        .as_reviewer(Method::POST, "/issues/1/comments", &json!({"body": "No."}))
        .await?;

    repository.close(1).await?;

    assert!(!repository.pull_request(1).await?.open);
    assert_eq!(repository.comments(1).await?, ["No."]);
    eventually("the webhook is called", || async {
        signature.borrow().clone().context("it was not")
    })
    .await?;
    repository.as_owner(Method::POST, "/pulls", &pull).await?;
    repository.protect("main", 0, &["ci"]).await?;
    repository.set_check(&head, "ci", "success").await?;
    assert_eq!(
        repository.merge(2, Merge::Rebase).await?,
        repository.head("main").await?
    );
    assert_eq!(repository.branches().await?.len(), 2);
    Ok(())
}
