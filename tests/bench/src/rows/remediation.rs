//! What one remediation costs in invocations and Git-host calls, on each host.

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_api::{Incident, IncidentPhase, Managed, RemediationPhase, names::SYSTEM_NAMESPACE};
use stanch_e2e::{Setup, World, fixtures::SHOP};
use stanch_sandbox::git_host::{Merge, Provider};

use crate::{
    counted::{Counted, total},
    fleet,
    report::Row,
};

const SECRET: &str = "a shared phrase";
const MAX_SECONDS: usize = 3600;

pub async fn run() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for provider in [Provider::Gitea, Provider::GitHub, Provider::GitLab] {
        rows.extend(Box::pin(remediate(provider)).await?);
    }
    Ok(rows)
}

async fn remediate(provider: Provider) -> Result<[Row; 2]> {
    let mut world = World::start(
        Setup {
            provider,
            ..Setup::default()
        }
        .unwatched(),
    )
    .await?;
    world.stop_stanch();
    world.rolled_out("checkout").await?;
    let stanch = Counted::start(&world.cluster, &world.clock).await?;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "webhook", "namespace": SYSTEM_NAMESPACE }, "stringData": { "token": SECRET } });
    world
        .cluster
        .apply(&format!("{secret}\n---{}", fleet::WATCH))
        .await?;
    let mut entry = world.repository_entry();
    entry["webhookSecretRef"] = json!({ "name": "webhook" });
    let settings = json!({ "repositories": [entry] });
    world
        .configure("RemediationSettings", "default", settings)
        .await?;
    world
        .repo()
        .add_webhook(&stanch.webhook_url, SECRET)
        .await?;
    world
        .wait_for("the SREWatch is ready", |watch: &stanch_api::SREWatch| {
            watch.state().observed_generation.is_some()
        })
        .await?;
    stanch.pass_seconds(60).await;
    stanch.take();
    let earlier_calls = world.repo().traffic().calls().len();

    world.node.behave(SHOP, "checkout", "needsMemory: 300Mi")?;
    let request = world
        .request("checkout", RemediationPhase::AwaitingApproval)
        .await?;
    world
        .repo()
        .merge(world.pull_of(&request).await?.number, Merge::Squash)
        .await?;
    world.delivered().await?;
    world.rolled_out("checkout").await?;
    let is_resolved = |incident: &Incident| incident.state().phase == IncidentPhase::Resolved;
    let mut seconds = 0;
    while !world.all().await?.iter().any(is_resolved) {
        ensure!(seconds < MAX_SECONDS, "the incident was never resolved");
        stanch.pass_seconds(10).await;
        seconds += 10;
    }
    world.reaches(&request, RemediationPhase::Succeeded).await?;
    stanch.pass_seconds(30).await;

    let (counts, calls) = (
        stanch.take(),
        world.repo().traffic().calls().split_off(earlier_calls),
    );
    eprintln!("  {provider:?}: {:?}", counts.invocations);
    let name = |what| format!("One remediation on {provider:?}: {what}");
    let changes = (total(&counts.writes), "writes to the cluster");
    let writes = (
        calls.iter().filter(|call| call.is_write()).count() as f64,
        "that write",
    );
    Ok([
        Row::new(
            name("invocations"),
            (total(&counts.invocations), ""),
            changes,
            40.0,
        ),
        Row::new(
            name("Git-host calls"),
            (calls.len() as f64, ""),
            writes,
            25.0,
        ),
    ])
}
