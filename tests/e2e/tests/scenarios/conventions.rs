//! A team's conventions, on the pull request that the host shows.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use stanch_api::{
    Managed, READY, RemediationPhase as Phase, RemediationSettings, names,
    request_condition::CONVENTIONS_FOLLOWED,
};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment},
    merge_json, why,
};
use stanch_sandbox::git_host::{self, Provider, REVIEWER, StandIn};

/// Merges `patch` into the repository's entry, and waits until the settings have been checked.
async fn configure_repository(world: &World, patch: &Value) -> Result<RemediationSettings> {
    let mut entry = world.repository_entry();
    merge_json(&mut entry, patch);
    let spec = json!({ "repositories": [entry] });
    world
        .configure("RemediationSettings", "default", spec)
        .await?;
    let generation = world.all::<RemediationSettings>().await?[0]
        .metadata
        .generation;
    let is_checked = |it: &RemediationSettings| it.state().observed_generation == generation;
    world.wait_for("the settings are checked", is_checked).await
}

#[tokio::test]
async fn a_pull_request_has_the_teams_title_sign_off_branch_labels_and_reviewers() -> Result<()> {
    let annotation =
        format!("  annotations: {{stanch.dev/reviewers: \"@{REVIEWER}, nobody\"}}\nspec:");
    let manifest = deployment("api").replacen("spec:", &annotation, 1);
    let setup = Setup::manifests(Provider::Gitea, [("api", manifest)]).unwatched();
    let repository = git_host::create_in_organisation(Provider::Gitea, &setup.file_list()).await?;
    repository.create_label("ops").await?;
    repository.create_team("sre", &[REVIEWER]).await?;
    let world = World::start_on(setup, repository.into()).await?;
    let sign_off = "Signed-off-by: Stanch <stanch@example.com>";
    let conventions = json!({
        "labels": ["ops", "absent"], "teams": ["sre"], "branchPrefix": "bots/",
        "title": "chore: {change}", "commitMessage": format!("{{title}}\n\n{sign_off}"),
    });
    configure_repository(&world, &json!({ "pullRequests": conventions })).await?;
    let overrides = json!({ "gitOps": { "pullRequests": { "title": "fix({name}): {change}", "draft": true } } });
    world
        .configure("RemediationPolicy", SHOP, overrides)
        .await?;

    let request = world.propose("api").await?;
    let pull = world.pull_of(&request).await?;
    let title = "fix(api): raise memory limit of app: 256Mi → 384Mi";
    assert!(
        pull.is_draft && pull.title.ends_with(title),
        "{}",
        pull.title
    );
    assert!(pull.branch.starts_with("bots/api-"), "{}", pull.branch);
    let message = world.repo().commit_message(&pull.head).await?;
    assert!(
        message.starts_with(&format!("{title}\n\n{sign_off}\nStanch-Request: ")),
        "{message}"
    );
    let routing = world.repo().routing(pull.number).await?;
    assert_eq!(
        [routing.labels, routing.reviewers, routing.teams],
        [["ops"], [REVIEWER], ["sre"]]
    );
    assert!(request.state().conditions.is_false(CONVENTIONS_FOLLOWED));
    let (_, message) = why(&request);
    assert!(
        message.contains("absent") && message.contains("nobody"),
        "{message}"
    );

    // The branch is still Stanch's to delete once the settings name another prefix.
    configure_repository(&world, &json!({})).await?;
    let cancel = json!({ "metadata": { "annotations": { names::CANCEL_ANNOTATION: "true" } } });
    world.cluster.patch(&json!(request), &cancel).await?;
    world.reaches(&request, Phase::Cancelled).await?;
    assert_eq!(world.repo().branches().await?, ["main"]);
    Ok(())
}

#[tokio::test]
async fn an_app_signs_with_a_key_from_a_secret_and_an_absent_branch_is_not_ready() -> Result<()> {
    let setup = Setup::deployments(Provider::GitHub, &["api"]).unwatched();
    let github = Arc::new(StandIn::github(&setup.file_list()).await?);
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
    let app = github.install_app(key.public_key_raw());
    let world = World::start_on(setup, github).await?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": { "key.pem": key.serialize_pem() },
        "metadata": { "name": "stanch-git", "namespace": names::SYSTEM_NAMESPACE },
    });
    world.cluster.apply(&secret.to_string()).await?;
    let signer = json!({ "privateKeySecretRef": { "name": "stanch-git", "key": "key.pem" } });
    let mut entry = json!({
        "tokenSecretRef": null, "targetBranch": "trunk",
        "github": { "appClientID": app.client_id, "installationID": app.installation_id, "signer": signer },
    });

    let settings = configure_repository(&world, &entry).await?;
    let conditions = &settings.state().conditions;
    assert!(conditions.is_false(READY) && conditions.get(READY).unwrap().message.contains("trunk"));
    entry["targetBranch"] = "main".into();
    let settings = configure_repository(&world, &entry).await?;
    assert!(settings.state().conditions.is_true(READY));
    let request = world.propose("api").await?;
    let planned = request.state().plan_repository.as_ref().unwrap();
    assert_eq!(planned.installation_id, app.installation_id);
    Ok(())
}
