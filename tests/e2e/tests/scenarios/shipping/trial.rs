//! From a cluster without Stanch to a pull request, with nothing but the `stanch` program.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_api::{RemediationPhase, names::CLOSE_FINALIZER};
use stanch_e2e::{Setup, World, fixtures};
use stanch_sandbox::{Process, eventually, process};

/// `make installable` names a program that cargo has installed.
fn program() -> Result<PathBuf> {
    let installed = std::env::var_os("STANCH_PROGRAM");
    installed.map_or_else(|| stanch_sandbox::binary("stanch"), |path| Ok(path.into()))
}

fn stanch(world: &World, arguments: &[&str]) -> Result<Command> {
    let mut command = process::restricted_command(program()?)?;
    command
        .args(arguments)
        .env("KUBECONFIG", world.cluster.kubeconfig());
    Ok(command)
}

#[tokio::test]
async fn install_and_run_open_a_pull_request_which_uninstall_lists() -> Result<()> {
    let mut world = World::start(Setup::default()).await?;
    world.stop_stanch();
    let run = async |arguments: &[&str]| process::run(stanch(&world, arguments)?).await;
    let crds = async || {
        world
            .cluster
            .kubectl(&["get", "crd", "--output=name"])
            .await
    };
    run(&["uninstall", "--purge"]).await?;
    assert!(!crds().await?.contains("stanch.dev"));

    run(&["install"]).await?;
    let settings =
        json!({ "repositories": [world.repository_entry()], "maxConcurrentRemediations": 2 });
    world
        .configure("RemediationSettings", "default", settings)
        .await?;
    world.cluster.apply(fixtures::POLICY).await?;
    run(&["install"]).await?;
    let kept = world.all::<stanch_api::RemediationSettings>().await?;
    assert_eq!(kept[0].spec.max_concurrent_remediations, 2);
    let running = Process::spawn(stanch(&world, &["run"])?)?;
    world
        .node
        .behave(fixtures::SHOP, "checkout", "needsMemory: 300Mi")?;
    world
        .request("checkout", RemediationPhase::AwaitingApproval)
        .await?;
    let pull = world.repo().pull_request(1).await?;
    assert!(pull.body.contains("384Mi"), "{}", pull.body);

    drop(running);
    let printed = run(&["uninstall"]).await?;
    assert!(printed.contains("/pulls/1"), "{printed}");
    let left = world
        .cluster
        .kubectl(&["get", "rr", "--all-namespaces", "--output=json"])
        .await?;
    assert!(
        left.contains("AwaitingApproval") && !left.contains(CLOSE_FINALIZER),
        "{left}"
    );
    run(&["uninstall", "--purge"]).await?;
    eventually("the CRDs are gone", || async {
        ensure!(!crds().await?.contains("stanch.dev"));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn kubectl_finds_the_plugin_which_prints_completions() -> Result<()> {
    let mut kubectl = process::tool_command("kubectl")?;
    kubectl
        .args(["stanch", "completions", "bash"])
        .env("PATH", program()?.with_file_name(""));
    assert!(process::run(kubectl).await?.contains("--crds-only"));
    Ok(())
}
