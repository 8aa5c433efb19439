//! The forwarder's memory and CPU as it starts on a cluster full of warnings, beside kubectl's.

use std::{
    collections::HashSet,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use stanch_api::{Function, Look, Message, Origin, SREWatch, names::SYSTEM_NAMESPACE};
use stanch_sandbox::{Cluster, Process, eventually, lambda::Queues, process::product_command};

use crate::{
    Scale, counted,
    fleet::{
        self, REPLICAS,
        objects::{WARNINGS, text, warning},
    },
    measure,
    report::Row,
};

const PATIENCE: Duration = Duration::from_mins(5);

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let cluster = fleet::still_cluster().await?;
    let (mut rows, mut workloads) = (Vec::new(), 0);
    for (pods, most_memory) in [(1000, 20.0), (10_000, 40.0)] {
        let added = workloads..scale.of(pods / REPLICAS);
        workloads = added.end;
        let added = fleet::add_workloads(&cluster, added, fleet::usual_health).await?;
        let events = added.iter().flat_map(|pod| {
            let wordings = WARNINGS.into_iter().enumerate();
            wordings.map(|(index, wording)| warning(pod, index, wording))
        });
        fleet::each(events, async |event| {
            fleet::create(&cluster, &event).await.map(drop)
        })
        .await?;
        publish_watch(&cluster).await?;

        let (pods, events) = (workloads * REPLICAS, workloads * REPLICAS * WARNINGS.len());
        let (memory, cpu) = forward(&cluster, events).await?;
        let size = format!("{pods} pods and {events} Warning Events");
        let watching = (
            kubectl_memory(&cluster, events).await?,
            "`kubectl get events -A --watch`",
        );
        rows.push(Row::new(
            format!("Forwarder peak RSS, {size}"),
            (memory, "MiB"),
            watching,
            most_memory,
        ));
        let listing = kubectl_cpu(&cluster).await?;
        let baseline = (listing, "`kubectl get pods,events -A -o json`");
        rows.push(Row::new(
            format!("Forwarder CPU, {size}"),
            (cpu, "ms"),
            baseline,
            listing / 2.0,
        ));
    }
    Ok(rows)
}

async fn publish_watch(cluster: &Cluster) -> Result<()> {
    let watches = kube::Api::<SREWatch>::namespaced(cluster.client(), SYSTEM_NAMESPACE);
    let look = Message::Look(Look::at(&watches.get("default").await?));
    let config = counted::handler(Function::Config, cluster);
    ensure!(config.call(look).await, "config failed");
    Ok(())
}

/// Peak MiB and CPU milliseconds, from its start until every Event has come out of the queue.
async fn forward(cluster: &Cluster, events: usize) -> Result<(f64, f64)> {
    let queues = Queues::start().await?;
    let sqs = &queues.sqs;
    for function in Function::CONSUMERS {
        sqs.create(function.name()).await?;
    }
    for function in Function::WITH_URGENT_QUEUE {
        sqs.create(&format!("{function}-urgent")).await?;
    }
    let mut command = product_command("stanch-forwarder")?;
    command
        .env("AWS_ENDPOINT_URL_SQS", &sqs.endpoint)
        .env("STANCH_QUEUE_URL_PREFIX", sqs.url_prefix())
        .env("STANCH_METRICS_ADDRESS", "127.0.0.1:0")
        .env("KUBECONFIG", cluster.kubeconfig());
    let (forwarder, started) = (Process::spawn(command)?, Instant::now());
    let mut arrived = HashSet::new();
    while arrived.len() < events {
        let progress = || {
            format!(
                "{} of {events} Events arrived\n{}",
                arrived.len(),
                forwarder.log()
            )
        };
        ensure!(started.elapsed() < PATIENCE, progress());
        let mut receipts = Vec::new();
        let queue = match sqs.depth("detect-urgent").await? {
            0 => "detect",
            _ => "detect-urgent",
        };
        for message in sqs.receive(queue, 10).await? {
            if let Message::Signals(batch) = serde_json::from_str(text(&message, "/Body"))? {
                let signals = batch.signals.into_iter();
                let of_events = signals.filter(|signal| signal.shape.origin == Origin::Event);
                arrived.extend(
                    of_events
                        .flat_map(|signal| signal.sources)
                        .map(|source| source.id),
                );
            }
            receipts.push(json!({ "Id": receipts.len().to_string(), "ReceiptHandle": message["ReceiptHandle"] }));
        }
        if !receipts.is_empty() {
            let batch = json!({ "QueueUrl": sqs.url(queue), "Entries": receipts });
            sqs.call("DeleteMessageBatch", batch).await?;
        }
    }
    eprintln!(
        "  {events} Events were forwarded in {:.1?}",
        started.elapsed()
    );
    Ok((
        measure::peak_rss(forwarder.id())?,
        measure::cpu(forwarder.id())?,
    ))
}

async fn kubectl_memory(cluster: &Cluster, events: usize) -> Result<f64> {
    let arguments = ["get", "events", "-A", "--watch"];
    let kubectl = Process::spawn(measure::kubectl(cluster.kubeconfig(), &arguments)?)?;
    eventually("kubectl has printed every Event", || async {
        ensure!(kubectl.log().lines().count() > events, "it has not");
        Ok(())
    })
    .await?;
    measure::peak_rss(kubectl.id())
}

async fn kubectl_cpu(cluster: &Cluster) -> Result<f64> {
    let arguments = ["get", "pods,events", "-A", "-o", "json"];
    let mut kubectl = measure::kubectl(cluster.kubeconfig(), &arguments)?;
    kubectl.stdout(Stdio::null());
    let before = measure::cpu_of_ended_children()?;
    let ended = tokio::process::Command::from(kubectl).status().await;
    ensure!(
        ended.context("cannot run kubectl")?.success(),
        "kubectl failed"
    );
    Ok(measure::cpu_of_ended_children()? - before)
}
