//! The features that need no cluster, at their usual size and at ten times that.

use std::{fmt::Write, hint::black_box, time::Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_redact::Redacted;
use stanch_sandbox::scratch;

use super::plan::{self, RAISE};
use crate::{
    Scale,
    fleet::{
        self, REPLICAS,
        objects::{self, WARNINGS, text},
    },
    measure::{self, median, millis, wall_time},
    report::Row,
    repository::{self, Files, monorepo, overlays},
};

async fn growth(
    what: &str,
    usual: usize,
    unit: &str,
    time: impl AsyncFn(usize) -> Result<f64>,
) -> Result<Row> {
    let times = [time(usual).await?, time(10 * usual).await?];
    Ok(Row::growth(
        format!("Growth of {what}, to {} {unit}", 10 * usual),
        times,
    ))
}

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let in_root = async |verb: &[&str], workloads| {
        let checkout = repository::write(&overlays("apps", 0..workloads))?;
        plan::time(checkout.path(), verb, &["--path", "apps/production"]).await
    };
    let through_flux = async |services| {
        let checkout = repository::write(&monorepo(0..services))?;
        plan::time(checkout.path(), &RAISE, &["--namespace", "shop"]).await
    };
    let one_root = |workloads| {
        let delivery = stanch_e2e::fixtures::kustomization("shop", "apps/production");
        let mut files = [monorepo(0..0), overlays("apps", 0..workloads)].concat();
        files.push(("clusters/shop.yaml".to_owned(), delivery));
        files
    };
    let (few, per_root) = (scale.of(5), "workloads in one root");
    Ok(vec![
        growth("`locate`", few, per_root, async |size| {
            in_root(&["locate"], size).await
        })
        .await?,
        growth("`plan`", few, per_root, async |size| {
            in_root(&RAISE, size).await
        })
        .await?,
        growth(
            "`plan` without `--path`",
            scale.of(10),
            "services",
            through_flux,
        )
        .await?,
        growth("`coverage`", few, "services", async |size| {
            coverage(monorepo(0..size)).await
        })
        .await?,
        growth("`coverage`", few, per_root, async |size| {
            coverage(one_root(size)).await
        })
        .await?,
        growth(
            "`replay`",
            scale.of(1000),
            "pods with 11 Events each",
            replay,
        )
        .await?,
        growth(
            "redaction",
            scale.of(10_000),
            "lines of log",
            async |lines| redact(lines),
        )
        .await?,
    ])
}

async fn coverage(files: Files) -> Result<f64> {
    let checkout = repository::write(&files)?;
    wall_time(1, &objects::workload_name(0), || {
        let mut command = measure::stanch(&["coverage", "-o", "json"])?;
        command.current_dir(&checkout);
        Ok(command)
    })
    .await
}

async fn replay(pods: usize) -> Result<f64> {
    let mut items = Vec::new();
    for index in 0..pods.div_ceil(REPLICAS) {
        let name = objects::workload_name(index);
        let set = objects::replica_set(&objects::deployment(
            &fleet::namespace_of(index),
            &name,
            REPLICAS,
        ));
        for mut pod in (0..REPLICAS).map(|replica| objects::pod(&set, replica)) {
            pod["status"] = objects::pod_status(&pod, fleet::usual_health(index));
            let wordings = WARNINGS.into_iter().enumerate();
            items.extend(
                wordings.map(|(index, wording)| objects::warning(&pod, index, wording).to_string()),
            );
            items.push(pod.to_string());
        }
    }
    let folder = scratch::dir("replay")?;
    let dump = format!(
        r#"{{"apiVersion":"v1","kind":"List","items":[{}]}}"#,
        items.join(",\n")
    );
    std::fs::write(folder.path().join("dump.json"), dump)?;
    wall_time(3, "UpstreamUnreachable", || {
        let mut command = measure::stanch(&["replay", "dump.json", "-o", "json"])?;
        command.current_dir(&folder);
        Ok(command)
    })
    .await
}

/// One text, with a secret in every hundredth line.
fn redact(lines: usize) -> Result<f64> {
    let (pod, mut log) = (
        json!({ "metadata": { "name": "api", "namespace": "shop" } }),
        String::new(),
    );
    for line in 0..lines {
        let event = objects::warning(&pod, line, WARNINGS[line % WARNINGS.len()]);
        writeln!(
            log,
            "{} level=warn msg={}",
            text(&event, "/lastTimestamp"),
            event["message"]
        )?;
        if line % 100 == 0 {
            writeln!(
                log,
                "connecting to postgres://shop:pw{line}xK2q@db.shop.svc:5432/orders"
            )?;
        }
    }
    let mut samples = Vec::new();
    for _ in 0..5 {
        let started = Instant::now();
        let clean = black_box(Redacted::new(&log));
        samples.push(millis(started.elapsed()));
        ensure!(
            !clean.contains("xK2q") && clean.contains("db.shop.svc"),
            "the text was not redacted"
        );
    }
    eprintln!(
        "  redaction: {:.0} MB/s",
        log.len() as f64 / 1000.0 / median(&samples)
    );
    Ok(median(&samples))
}
