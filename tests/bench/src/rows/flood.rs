//! How soon a kill becomes an Incident while another namespace floods the cluster with warnings.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::Value;
use stanch_api::{Incident, Managed};
use stanch_e2e::{Host, World, fixtures::SHOP};
use stanch_sandbox::{Cluster, eventually};

use crate::{
    Scale,
    fleet::{
        self,
        objects::{self, UPSTREAM_LOST, text},
    },
    measure::{millis, percentile},
    report::Row,
};

const NOISY: &str = "noisy";
const EVENTS_PER_SECOND: u32 = 500;
const BETWEEN_KILLS: Duration = Duration::from_millis(200);
/// The flood's own incidents open in this time, so that the kills meet it at full strength.
const HEAD_START: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_mins(3);

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let (calm, flooded) = (scale.of(20), scale.of(100));
    let mut world = World::empty().await?;
    world.cluster.create_namespace(NOISY).await?;
    world.cluster.apply(fleet::WATCH).await?;
    let noisy = running_pods(&world.cluster, NOISY, scale.of(50)).await?;
    let victims = running_pods(&world.cluster, SHOP, 1 + calm + flooded).await?;
    world.start_stanch(Host::Embedded).await?;

    let cluster = &world.cluster;
    time_kills(cluster, &victims[..1]).await?;
    let calm_times = time_kills(cluster, &victims[1..=calm]).await?;
    let (mut sent, started) = (0, Instant::now());
    let times = tokio::select! {
        failed = flood(cluster, &noisy, &mut sent) => return failed.map(|()| Vec::new()),
        times = async {
            tokio::time::sleep(HEAD_START).await;
            time_kills(cluster, &victims[1 + calm..]).await
        } => times?,
    };
    let rate = f64::from(sent) / started.elapsed().as_secs_f64();
    eprintln!(
        "  {rate:.0} Events a second; the median was {:.0} ms",
        percentile(&times, 50)
    );
    ensure!(
        rate > 0.95 * f64::from(EVENTS_PER_SECOND),
        "the API server took only {rate:.0} Events a second"
    );
    let name = "OOM kill to Incident, p99, while another namespace floods 500 Events a second";
    let baseline = (percentile(&calm_times, 99), "with no flood");
    Ok(vec![Row::new(
        name,
        (percentile(&times, 99), "ms"),
        baseline,
        1000.0,
    )])
}

/// Each is the one pod of a Deployment.
async fn running_pods(cluster: &Cluster, namespace: &str, count: usize) -> Result<Vec<Value>> {
    fleet::each(0..count, async |index| {
        let deployment = objects::deployment(namespace, &objects::workload_name(index), 1);
        fleet::create(cluster, &deployment).await
    })
    .await?;
    eventually("the pods are ready", || async {
        let mut pods = fleet::pods_in(cluster, namespace).await?;
        pods.retain(|pod| pod["status"]["containerStatuses"][0]["ready"] == true);
        ensure!(pods.len() == count, "{} are", pods.len());
        Ok(pods)
    })
    .await
}

/// Ends only if a write fails.
async fn flood(cluster: &Cluster, pods: &[Value], sent: &mut u32) -> Result<()> {
    let started = tokio::time::Instant::now();
    let writes = stream::iter((0..).zip(pods.iter().cycle())).map(async |(index, pod)| {
        tokio::time::sleep_until(started + Duration::from_secs(1) * index / EVENTS_PER_SECOND)
            .await;
        fleet::create(
            cluster,
            &objects::warning(pod, index as usize, UPSTREAM_LOST),
        )
        .await
    });
    let mut writes = pin!(writes.buffer_unordered(64));
    while writes.try_next().await?.is_some() {
        *sent += 1;
    }
    Ok(())
}

/// For each pod, the milliseconds from sending its status until a watch shows a counted Incident.
async fn time_kills(cluster: &Cluster, pods: &[Value]) -> Result<Vec<f64>> {
    let workload = |pod| text(pod, "/metadata/labels/app");
    let mut incidents = watcher(
        Api::<Incident>::all(cluster.client()),
        watcher::Config::default(),
    )
    .applied_objects()
    .boxed();
    let watch = async {
        let mut opened = HashMap::new();
        while !pods.iter().all(|pod| opened.contains_key(workload(pod))) {
            let incident = incidents.try_next().await?.context("the watch ended")?;
            let subject = &incident.spec.subject;
            if subject.namespace.as_deref() == Some(SHOP) && incident.state().count.is_some() {
                opened
                    .entry(subject.name.clone())
                    .or_insert_with(Instant::now);
            }
        }
        anyhow::Ok(opened)
    };
    let kill = async {
        let (mut turns, mut killed) = (tokio::time::interval(BETWEEN_KILLS), Vec::new());
        turns.tick().await;
        for pod in pods {
            turns.tick().await;
            killed.push((workload(pod), Instant::now()));
            fleet::oom_kill(cluster, pod).await?;
        }
        Ok(killed)
    };
    let both = tokio::time::timeout(PATIENCE, async { tokio::try_join!(watch, kill) });
    let (opened, killed) = both.await.context("a kill opened no incident")??;
    Ok(killed
        .iter()
        .map(|&(name, at)| millis(opened[name] - at))
        .collect())
}
