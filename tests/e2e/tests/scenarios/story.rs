//! The main job, from an OOM kill to a verified pull request.

use anyhow::Result;
use stanch_api::{IncidentPhase, Managed, RemediationPhase as Phase};
use stanch_e2e::{Setup, World, fixtures::SHOP};
use stanch_sandbox::{git_host::Merge, process};

async fn demo(host: &str) -> Result<String> {
    let mut command = process::command(env!("CARGO_BIN_EXE_stanch-demo"))?;
    command.args(["--host", host]);
    let told = process::run(command).await?;
    for expected in [
        r#"+              memory: "384Mi" # production carts are larger"#,
        "### What happened",
        "### Evidence",
        "### Why this value",
        "### Rendered difference",
        "### How to undo it",
        "the request is Succeeded",
        "the Incident is Resolved",
    ] {
        assert!(told.contains(expected), "no {expected:?} in:\n{told}");
    }
    Ok(told)
}

#[tokio::test]
async fn a_demo_runs_as_one_process() -> Result<()> {
    demo("embedded").await.map(drop)
}

#[tokio::test]
async fn a_demo_runs_through_sqs_and_lambda_binaries() -> Result<()> {
    assert!(demo("lambda").await?.contains("Invocations: "));
    Ok(())
}

#[tokio::test]
async fn a_base_limit_that_two_overlays_share_is_overridden_in_the_failing_one() -> Result<()> {
    let mut setup = Setup::default();
    setup
        .files
        .retain(|(path, _)| !path.ends_with("sizing.yaml"));
    for (_, text) in &mut setup.files {
        *text = text.replace("patches:\n  - path: sizing.yaml\n", "");
    }
    let world = World::start(setup.clone()).await?;
    world.node.behave(SHOP, "checkout", "needsMemory: 150Mi")?;

    let request = world.request("checkout", Phase::AwaitingApproval).await?;
    let pull = world.repo().pull_request(1).await?;
    assert!(pull.body.contains("apps/staging"), "{}", pull.body);
    assert!(
        request
            .state()
            .edits
            .iter()
            .all(|edit| edit.path.starts_with("apps/production/"))
    );
    world.repo().merge(1, Merge::Commit).await?;

    world.succeeds("checkout").await?;
    world.incident("checkout", IncidentPhase::Resolved).await?;
    for (path, text) in setup
        .files
        .iter()
        .filter(|(path, _)| !path.starts_with("apps/production/"))
    {
        assert_eq!(world.repo().read("main", path).await?, *text);
    }
    Ok(())
}
