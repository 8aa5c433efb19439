//! From the sequences that a real kubelet writes to a request, through every function.

use anyhow::Result;
use stanch_api::{Incident, IncidentPhase, Managed, RemediationPhase as Phase, SignalClass};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
};
use stanch_sandbox::{eventually, git_host::Provider};

async fn world_with(manifest: &str) -> Result<World> {
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("api", manifest.to_owned())],
    ))
    .await?;
    world.rolled_out("api").await?;
    Ok(world)
}

#[tokio::test]
async fn a_pods_own_limit_is_raised_alone_or_with_the_containers_and_the_api_server_takes_it()
-> Result<()> {
    let pod_limit = "      resources: {limits: {memory: 280Mi}}\n";
    let only_the_pods =
        deployment("api").replace("            limits: {memory: 256Mi}\n", "") + pod_limit;
    let both = deployment("api") + pod_limit;
    for (expected, manifest) in [
        (only_the_pods.replace("280Mi", "420Mi"), &only_the_pods),
        (
            both.replace("256Mi", "384Mi").replace("280Mi", "408Mi"),
            &both,
        ),
    ] {
        let world = world_with(manifest).await?;
        world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
        world
            .merge(&world.request("api", Phase::AwaitingApproval).await?)
            .await?;
        world.succeeds("api").await?;
        assert_eq!(world.repo().read("main", &path_of("api")).await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_kill_labelled_error_and_the_oom_kill_after_it_are_one_incident_with_a_fix() -> Result<()>
{
    let world = world_with(&deployment("api")).await?;
    world.node.kill(SHOP, "api", "app", 137, "Error")?;
    let first = world.incident("api", IncidentPhase::Hypothesized).await?;
    assert!(
        first
            .state()
            .hypothesis
            .as_ref()
            .unwrap()
            .cause
            .contains("did not confirm")
    );

    world.advance_minutes(1);
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    let request = world.request("api", Phase::AwaitingApproval).await?;
    assert_eq!(
        request.spec.action.to_string(),
        "memory limit of app: 256Mi → 384Mi"
    );
    assert_eq!(world.all::<Incident>().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_probes_kill_is_a_probe_incident() -> Result<()> {
    let probe =
        "          livenessProbe: {httpGet: {path: /healthz, port: 8080}, failureThreshold: 1}\n";
    let world = world_with(&(deployment("api") + probe)).await?;
    world
        .node
        .behave(SHOP, "api", "{liveness: 404, exitCodeOnStop: 137}")?;
    let incident = eventually("the kill is an incident", || async {
        world.clock.advance(jiff::SignedDuration::from_secs(5));
        anyhow::Context::context(world.all::<Incident>().await?.pop(), "there is none")
    })
    .await?;
    assert_eq!(incident.spec.signal_class, Some(SignalClass::Probe));
    Ok(())
}
