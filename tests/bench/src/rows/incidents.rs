//! The commands and `triage` on a cluster with 500 open incidents, and then with 5,000.

use std::time::Instant;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, Look, Message,
    names::{self, API_VERSION, SYSTEM_NAMESPACE},
};
use stanch_sandbox::Cluster;

use crate::{
    Scale, counted,
    fleet::{
        self,
        objects::{WARNINGS, workload_name},
    },
    measure::{self, median, millis, wall_time},
    report::Row,
};

const RUNS: usize = 5;

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let cluster = fleet::still_cluster().await?;
    let stanch = |arguments: &[&str]| {
        let mut command = measure::stanch(arguments)?;
        command.env("KUBECONFIG", cluster.kubeconfig());
        Ok(command)
    };
    let [mut status, mut explain, mut triage] = [[0.0; 2]; 3];
    let (mut open, first) = (0, name(0));
    for (size, count) in [scale.of(500), 10 * scale.of(500)].into_iter().enumerate() {
        let new = count - scale.of(200);
        fleet::each(open..new, async |index| {
            open_incident(&cluster, index, true).await.map(drop)
        })
        .await?;
        triage[size] = count as f64 * time_triage(&cluster, new..count).await?;
        open = count;
        status[size] = wall_time(RUNS, &name(count - 1), || stanch(&["status"])).await?;
        explain[size] = wall_time(RUNS, &first, || stanch(&["explain", &first])).await?;
    }
    let arguments = ["get", "incidents", "-A", "-o", "json"];
    let kubectl = wall_time(3, &first, || {
        measure::kubectl(cluster.kubeconfig(), &arguments)
    })
    .await?;
    let baseline = (kubectl, "`kubectl get incidents -A -o json`");
    Ok(vec![
        Row::new(
            format!("`stanch status`, {open} incidents"),
            (status[1], "ms"),
            baseline,
            kubectl,
        ),
        Row::growth(format!("Growth of `status`, to {open} incidents"), status),
        Row::growth(format!("Growth of `explain`, to {open} incidents"), explain),
        Row::growth(
            format!("Growth of one look by `triage` at each, to {open} incidents"),
            triage,
        ),
    ])
}

fn name(index: usize) -> String {
    let hash = names::sha256_hex(&index.to_be_bytes());
    format!("{}-{}-1", workload_name(index), &hash[..10])
}

/// The median milliseconds of a first look at each of these new incidents.
async fn time_triage(cluster: &Cluster, indices: std::ops::Range<usize>) -> Result<f64> {
    let new = fleet::each(indices, async |index| {
        open_incident(cluster, index, false).await
    })
    .await?;
    let (triage, mut samples) = (counted::handler(Function::Triage, cluster), Vec::new());
    for incident in new {
        let look = Look::at(&serde_json::from_value::<Incident>(incident)?);
        let started = Instant::now();
        ensure!(
            triage.call(Message::Look(look.clone())).await,
            "triage failed"
        );
        samples.push(millis(started.elapsed()));
        let after = cluster
            .get(API_VERSION, "Incident", SYSTEM_NAMESPACE, &look.name)
            .await?;
        ensure!(
            after["status"]["phase"] == "Investigating",
            "triage left {after}"
        );
    }
    Ok(median(&samples))
}

/// One as `detect` leaves it or, if it `is_old`, one that has a history.
async fn open_incident(cluster: &Cluster, index: usize, is_old: bool) -> Result<Value> {
    let (workload, now) = (workload_name(index), format!("{:.0}", Timestamp::now()));
    let (reason, message) = WARNINGS[index % WARNINGS.len()];
    let incident = json!({
        "apiVersion": API_VERSION, "kind": "Incident",
        "metadata": { "name": name(index), "namespace": SYSTEM_NAMESPACE, "labels": { names::WORKLOAD_LABEL: workload, names::WATCH_LABEL: "default" } },
        "spec": {
            "fingerprint": format!("sha256:{}", names::sha256_hex(workload.as_bytes())),
            "subject": { "apiVersion": "apps/v1", "kind": "Deployment", "namespace": fleet::namespace_of(index), "name": workload },
            "reason": reason, "symptom": message, "signalClass": "CrashLoop", "container": "app",
        },
    });
    let incident = fleet::create(cluster, &incident).await?;
    let mut status = json!({
        "severity": "High", "firstSeen": now, "lastSeen": now, "count": 12, "latestMessage": message,
        "marks": (["5be2c1a07d34.3.6b49d200"; 4].join(" ")), "wakeAt": { "triage": now },
    });
    if is_old {
        let entry = |reason| json!({ "at": now, "reason": reason, "message": message });
        let history = json!({
            "phase": "Investigating", "observedGeneration": 1, "dispatchedAt": now, "lastAnalysisTime": now,
            "timeline": (["Detected", "Investigating", "Hypothesized", "Investigating"].map(entry)),
            "hypothesis": { "cause": message, "evidence": ([message; 3]), "nextStep": message, "by": "rule/crash" },
        });
        stanch_e2e::merge_json(&mut status, &history);
    }
    fleet::write_status(cluster, &incident, status).await?;
    Ok(incident)
}
