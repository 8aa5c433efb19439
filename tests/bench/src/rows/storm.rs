//! A storm of Events, written as fast as the API server takes them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::{Api, api::ListParams};
use stanch_api::{Function, Incident, Managed};
use stanch_runtime::Clock;
use stanch_sandbox::{Cluster, within};

use crate::{
    Scale,
    counted::Counted,
    fleet::{
        self, REPLICAS,
        objects::{Health, UPSTREAM_LOST, warning},
    },
    report::Row,
};

const EVENTS_PER_WORKLOAD: usize = 500;
const SIGNALS_PER_MESSAGE: f64 = 20.0;
/// Long enough for every reminder that could count a signal twice.
const AFTERMATH_SECONDS: usize = 45;

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let (cluster, workloads) = (fleet::still_cluster().await?, scale.of(100));
    let pods = fleet::add_workloads(&cluster, 0..workloads, |_| Health::Running).await?;
    let stanch = Counted::start(&cluster, &Clock::default()).await?;
    stanch.pass_seconds(10).await;
    stanch.take();

    let (signals, started) = (workloads * EVENTS_PER_WORKLOAD, Instant::now());
    let rounds = 0..EVENTS_PER_WORKLOAD / REPLICAS;
    let events = rounds.flat_map(|index| {
        pods.iter()
            .map(move |pod| warning(pod, index, UPSTREAM_LOST))
    });
    fleet::each(events, async |event| {
        fleet::create(&cluster, &event).await.map(drop)
    })
    .await?;
    let written = started.elapsed();
    // If they never add up, the first row says so.
    _ = within(Duration::from_mins(1), "all are counted", || async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        ensure!(counts(&cluster).await?.iter().sum::<u64>() >= signals as u64);
        Ok(())
    })
    .await;
    eprintln!(
        "  written in {written:.1?}, and counted after {:.1?}",
        started.elapsed()
    );
    stanch.pass_seconds(AFTERMATH_SECONDS).await;

    let (counts, tally) = (counts(&cluster).await?, stanch.take());
    let exact = counts
        .iter()
        .filter(|&&count| count == EVENTS_PER_WORKLOAD as u64)
        .count();
    let wrong = counts.len().max(workloads) - exact.min(workloads);
    let row = |what, count: usize| {
        let name = format!("{signals} signals from {workloads} workloads: {what}");
        let most = signals as f64 / SIGNALS_PER_MESSAGE;
        Row::new(name, (count as f64, ""), (signals as f64, "signals"), most)
    };
    let name = format!(
        "{signals} signals from {workloads} workloads: incidents missing, extra or miscounted"
    );
    Ok(vec![
        Row::new(
            name,
            (wrong as f64, ""),
            (counts.len() as f64, "incidents"),
            0.0,
        ),
        row(
            "writes by `detect`",
            tally.writes.get(&Function::Detect).copied().unwrap_or(0),
        ),
        row(
            "queue messages, to any function",
            tally.invocations.values().sum(),
        ),
    ])
}

async fn counts(cluster: &Cluster) -> Result<Vec<u64>> {
    let incidents = Api::<Incident>::all(cluster.client())
        .list(&ListParams::default())
        .await?;
    Ok(incidents
        .iter()
        .map(|incident| incident.state().count.unwrap_or(0))
        .collect())
}
