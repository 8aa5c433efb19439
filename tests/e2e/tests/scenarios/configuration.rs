//! Bad configuration gives one line with the cause and the cure, and shows in status.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use serde_json::json;
use stanch_api::{
    Managed, READY, RemediationPhase as Phase, RemediationPolicy, RemediationSettings,
};
use stanch_e2e::{Setup, World, merge_json, why};
use stanch_sandbox::{
    Cluster, Moto, Process,
    git_host::{Provider, StandIn},
    process, scratch,
};

async fn complaint(program: &str, kubeconfig: &Path, env: &[(&str, &str)]) -> Result<String> {
    let mut command = process::product_command(program)?;
    command
        .args((program == "stanch").then_some("run"))
        .env("KUBECONFIG", kubeconfig)
        .envs(env.iter().copied());
    let output = process::output(command).await?;
    let line = String::from_utf8(output.stderr)?;
    assert_eq!(
        (output.status.code(), line.lines().count()),
        (Some(1), 1),
        "{line}"
    );
    Ok(line)
}

#[tokio::test]
async fn a_missing_or_wrong_kubeconfig_or_missing_crds_are_named_in_one_line() -> Result<()> {
    let (cluster, folder) = (Cluster::lease("").await?, scratch::dir("kubeconfigs")?);
    let kubeconfig = |name: &str, server: &str| {
        let config = json!({
            "current-context": "c",
            "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
            "clusters": [{ "name": "c", "cluster": { "server": server, "certificate-authority": stanch_sandbox::tls::ca_path() } }],
            "users": [{ "name": "u", "user": { "token": "not-the-token" } }],
        });
        let path = folder.path().join(name);
        std::fs::write(&path, config.to_string()).map(|()| path)
    };
    let closed = format!("https://127.0.0.1:{}", scratch::free_port()?);
    for (path, cause, cure) in [
        (folder.path().join("absent"), "absent", "set KUBECONFIG"),
        (
            kubeconfig("closed", &closed)?,
            closed.as_str(),
            "check the kubeconfig",
        ),
        (
            kubeconfig("token", cluster.url())?,
            "rejected the credentials",
            "renew the token",
        ),
        (
            cluster.kubeconfig().to_owned(),
            "does not serve stanch.dev",
            "install",
        ),
    ] {
        let line = complaint("stanch", &path, &[]).await?;
        assert!(
            line.contains(cause) && line.contains(cure) && !line.contains("not-the-token"),
            "{line}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn crds_that_are_older_than_the_program_are_named_in_one_line() -> Result<()> {
    let older = stanch_api::crds::all().into_iter().map(|mut crd| {
        crd["spec"]["versions"][0]["selectableFields"] = json!([]);
        crd.to_string()
    });
    let cluster = Cluster::lease(&older.collect::<Vec<_>>().join("\n---\n")).await?;
    let line = complaint("stanch", cluster.kubeconfig(), &[]).await?;
    assert!(line.contains("older than this program"), "{line}");
    Ok(())
}

#[tokio::test]
async fn an_unset_or_unreachable_queue_is_named_in_one_line() -> Result<()> {
    let world = World::empty().await?;
    let line = complaint("stanch-forwarder", world.cluster.kubeconfig(), &[]).await?;
    assert!(
        line.contains("STANCH_QUEUE_URL_PREFIX is not set"),
        "{line}"
    );

    let closed = format!("http://127.0.0.1:{}", scratch::free_port()?);
    let prefix = format!("{closed}/000000000000/");
    let env = [
        ("STANCH_QUEUE_URL_PREFIX", prefix.as_str()),
        ("AWS_ENDPOINT_URL", &closed),
        ("AWS_MAX_ATTEMPTS", "1"),
    ];
    let line = complaint("stanch-forwarder", world.cluster.kubeconfig(), &env).await?;
    assert!(
        line.contains(&prefix)
            && line.contains("refused")
            && line.contains("check STANCH_QUEUE_URL_PREFIX"),
        "{line}"
    );
    Ok(())
}

#[tokio::test]
async fn a_wrong_git_token_shows_in_status_and_the_request_goes_on_once_it_is_mended() -> Result<()>
{
    let world = World::start(Setup::deployments(Provider::Gitea, &["api"]).unwatched()).await?;
    let secret = world
        .cluster
        .get("v1", "Secret", "stanch-system", "git")
        .await?;
    let set_token = async |token: String| {
        world
            .cluster
            .patch(&secret, &json!({ "stringData": { "token": token } }))
            .await
    };
    set_token("not-the-token".into()).await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "maxConcurrentRemediations": 2 }),
        )
        .await?;

    let is_broken = |settings: &RemediationSettings| {
        settings.state().conditions.reason(READY) == Some("BadCredential")
    };
    let settings = world
        .wait_for("the settings name the token", is_broken)
        .await?;
    let line = &settings.state().conditions.get(READY).unwrap().message;
    assert!(
        line.contains("gitops") && line.contains("token") && !line.contains("not-the-token"),
        "{line}"
    );
    let request = world.ask("api", json!({})).await?;
    let waiting = world.request_because("api", "BadCredential").await?;
    assert_eq!(waiting.state().phase, Phase::Pending, "{:?}", why(&waiting));

    set_token(format!("\u{feff}{}\r\n", world.repo().endpoint().token)).await?;
    world.advance_minutes(3);
    world.reaches(&request, Phase::AwaitingApproval).await?;
    world
        .wait_for(
            "the settings are ready",
            |settings: &RemediationSettings| settings.state().conditions.is_true(READY),
        )
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_policy_reports_an_unknown_repository_and_a_bad_selector() -> Result<()> {
    let world = World::start(Setup {
        deliver: None,
        ..Setup::deployments(Provider::GitHub, &["api"]).unwatched()
    })
    .await?;
    let reports = async |reason: &str| {
        world
            .wait_for(reason, |policy: &RemediationPolicy| {
                policy.state().conditions.reason(READY) == Some(reason)
            })
            .await
    };
    reports("Valid").await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "repositories": [] }),
        )
        .await?;
    reports("UnknownRepository").await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "repositories": [world.repository_entry()] }),
        )
        .await?;
    let selector = json!({ "matchExpressions": [{ "key": "a", "operator": "Near" }] });
    world
        .configure(
            "RemediationPolicy",
            "shop",
            json!({ "targets": { "objectSelector": selector } }),
        )
        .await?;
    reports("InvalidSelector").await.map(drop)
}

#[tokio::test]
async fn a_github_app_signs_with_kms_and_an_unreachable_signer_shows_in_status() -> Result<()> {
    let setup = Setup::deployments(Provider::GitHub, &["api"]).unwatched();
    let (github, moto) = (
        Arc::new(StandIn::github(&setup.file_list()).await?),
        Moto::start().await?,
    );
    let (key, public_key) = moto.create_signing_key().await?;
    let app = github.install_app(&public_key);
    let mut world = World::start_on(setup, github).await?;
    // The signer's address comes from the environment, so Stanch needs a process of its own.
    world.stop_stanch();
    let mut stanch = process::product_command("stanch")?;
    stanch
        .arg("run")
        .env("KUBECONFIG", world.cluster.kubeconfig())
        .envs(moto.env());
    let _stanch = Process::spawn(stanch)?;
    let sign_with = async |key: &str| {
        let mut entry = world.repository_entry();
        let github = json!({ "appClientID": app.client_id, "installationID": app.installation_id, "signer": { "awsKms": { "keyID": key } } });
        merge_json(
            &mut entry,
            &json!({ "tokenSecretRef": null, "github": github }),
        );
        world
            .configure(
                "RemediationSettings",
                "default",
                json!({ "repositories": [entry] }),
            )
            .await
    };

    sign_with("alias/absent").await?;
    let names_the_key = |settings: &RemediationSettings| {
        let conditions = &settings.state().conditions;
        conditions.is_false(READY)
            && conditions
                .get(READY)
                .is_some_and(|ready| ready.message.contains("alias/absent"))
    };
    world
        .wait_for("the settings name the signer", names_the_key)
        .await?;
    sign_with(&key).await?;
    let request = world.propose("api").await?;
    assert_eq!(
        request
            .state()
            .plan_repository
            .as_ref()
            .unwrap()
            .installation_id,
        app.installation_id
    );
    Ok(())
}
