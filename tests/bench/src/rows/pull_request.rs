//! From an OOM kill to an open pull request on Gitea, beside the least that anything would have to do.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use stanch_api::{RemediationPhase, names};
use stanch_e2e::{
    Host, Setup, World,
    fixtures::{PRODUCTION, SHOP},
};
use stanch_sandbox::{eventually, git_host::HostedRepository, process, scratch, tls, tool};

use crate::{
    Scale,
    fleet::{
        self,
        objects::{text, workload_name},
    },
    measure::{self, median, millis},
    report::Row,
    repository,
    timeline::Timeline,
};

const SAMPLES: usize = 20;
const GIT_HOST_DELAY: Duration = Duration::from_millis(300);
const QUEUE_DELAY: Duration = Duration::from_millis(100);
/// Gitea goes on working after it has answered, which must not slow the next sample.
const SETTLE: Duration = Duration::from_millis(250);

pub async fn embedded(scale: Scale) -> Result<Vec<Row>> {
    let mut shop = Shop::start(Host::Embedded, scale.of(SAMPLES) + 1).await?;
    Ok(vec![shop.beside_the_floor("`stanch run`", scale).await?])
}

pub async fn lambda(scale: Scale) -> Result<Vec<Row>> {
    let samples = scale.of(SAMPLES);
    let mut shop = Shop::start(Host::Lambda, 2 * samples + 1).await?;
    let quick = shop.beside_the_floor("Lambda", scale).await?;

    let (mut slow, mut floor) = (Vec::new(), Vec::new());
    for _ in 0..samples {
        slow.push(shop.fix_next(GIT_HOST_DELAY, QUEUE_DELAY).await?);
    }
    shop.world.repo().traffic().delay(GIT_HOST_DELAY);
    for _ in 0..scale.of(3) {
        floor.push(shop.fix_directly().await?);
    }
    let name = "OOM kill to pull request, Lambda, 300 ms a Git call and 100 ms a hop";
    let slow = Row::new(
        name,
        (median(&slow), "ms"),
        (median(&floor), "the floor"),
        5000.0,
    );

    let host = shop
        .world
        .stanch
        .lambda
        .as_ref()
        .context("no Lambda host")?;
    let mut peaks = Vec::new();
    for (function, process) in host.process_ids() {
        peaks.push(measure::peak_rss(process)?);
        eprintln!("  {function}: {:.1} MiB", peaks[peaks.len() - 1]);
    }
    let name = "Peak RSS of the largest function after that, without renderers";
    let largest = (measure::percentile(&peaks, 100), "MiB");
    let smallest = (measure::percentile(&peaks, 1), "the smallest");
    Ok(vec![quick, slow, Row::new(name, largest, smallest, 40.0)])
}

/// One overlay with a workload for each sample.
struct Shop {
    world: World,
    healthy_pods: Vec<Value>,
    direct: reqwest::Client,
    direct_fixes: usize,
}

impl Shop {
    async fn start(host: Host, workloads: usize) -> Result<Self> {
        let files = repository::overlays("apps", 0..workloads);
        let world = World::start(Setup {
            host,
            files,
            ..Setup::default()
        })
        .await?;
        for index in 0..workloads {
            world.rolled_out(&workload_name(index)).await?;
        }
        Ok(Self {
            healthy_pods: fleet::pods_in(&world.cluster, SHOP).await?,
            world,
            direct: tls::client()?,
            direct_fixes: 0,
        })
    }

    async fn beside_the_floor(&mut self, host: &str, scale: Scale) -> Result<Row> {
        let (mut stanch, mut floor) = (Vec::new(), Vec::new());
        let mut timelines = [(); 2].map(|()| Timeline::default());
        for _ in 0..=scale.of(SAMPLES) {
            let started = Instant::now();
            stanch.push(self.fix_next(Duration::ZERO, Duration::ZERO).await?);
            timelines[0].add(started, &self.world.repo().traffic().calls());
            let started = Instant::now();
            floor.push(self.fix_directly().await?);
            timelines[1].add(started, &self.world.repo().traffic().calls());
        }
        eprintln!("  Stanch: {}\n  the floor: {}", timelines[0], timelines[1]);
        // The first of each opens connections, and has Gitea make the archive that it then keeps.
        let (stanch, floor) = (median(&stanch[1..]), median(&floor[1..]));
        let name = format!("OOM kill to pull request, {host}");
        Ok(Row::new(
            name,
            (stanch, "ms"),
            (floor, "the floor"),
            1.5 * floor,
        ))
    }

    /// The milliseconds from sending a pod's status until Gitea has answered the call that opens.
    async fn fix_next(&mut self, git_host_delay: Duration, queue_delay: Duration) -> Result<f64> {
        let pod = self.healthy_pods.pop().context("no pod is left")?;
        let (world, name) = (&self.world, text(&pod, "/metadata/labels/app"));
        let traffic = world.repo().traffic();
        let delay = |git_host, queue| {
            traffic.delay(git_host);
            world
                .stanch
                .lambda
                .iter()
                .for_each(|host| host.delay(queue));
        };
        delay(git_host_delay, queue_delay);
        let started = Instant::now();
        fleet::oom_kill(&world.cluster, &pod).await?;
        let opened = eventually("a pull request is open", || async {
            let mut calls = traffic.calls().into_iter().rev();
            let opening = calls
                .find(|call| call.method == Method::POST && call.uri.path().ends_with("/pulls"));
            let opened =
                opening.filter(|call| call.status.is_some_and(|status| status.is_success()));
            let opened = opened.map(|call| call.at).filter(|&at| at > started);
            opened.context("none is")
        })
        .await?;
        delay(Duration::ZERO, Duration::ZERO);

        // An open request polls, which would add to every later sample.
        let request = world
            .request(name, RemediationPhase::AwaitingApproval)
            .await?;
        let cancel = json!({ "metadata": { "annotations": { names::CANCEL_ANNOTATION: "true" } } });
        world.api.patch(&request, cancel).await?;
        world.reaches(&request, RemediationPhase::Cancelled).await?;
        tokio::time::sleep(SETTLE).await;
        Ok(millis(opened - started))
    }

    /// The head, its archive, a render before and after, one commit and one pull request.
    async fn fix_directly(&mut self) -> Result<f64> {
        self.direct_fixes += 1;
        let branch = format!("direct/{}", self.direct_fixes);
        let path = format!("{PRODUCTION}/{}.yaml", workload_name(0));
        let (folder, started) = (scratch::dir("floor")?, Instant::now());

        let head: Value = self
            .call(Method::GET, "/branches/main", None)
            .await?
            .json()
            .await?;
        let archive = format!("/archive/{}.tar.gz", text(&head, "/commit/id"));
        let archive = self
            .call(Method::GET, &archive, None)
            .await?
            .bytes()
            .await?;
        tar::Archive::new(flate2::read::GzDecoder::new(&*archive)).unpack(&folder)?;
        let checkout = std::fs::read_dir(&folder)?
            .next()
            .context("an empty archive")??
            .path();
        let before = std::fs::read_to_string(checkout.join(&path))?;
        let after = before.replace("256Mi", "384Mi");
        let rendered = render(&checkout).await?;
        std::fs::write(checkout.join(&path), &after)?;
        ensure!(
            render(&checkout).await? != rendered,
            "the edit changed nothing"
        );
        let file = json!({ "operation": "update", "path": path, "sha": stanch_gitops::blob_id(before.as_bytes()), "content": BASE64_STANDARD.encode(after) });
        let commit = json!({ "branch": "main", "new_branch": branch, "message": "Raise a limit", "files": [file] });
        self.call(Method::POST, "/contents", Some(commit)).await?;
        let pull = json!({ "head": branch, "base": "main", "title": "Raise a limit" });
        self.call(Method::POST, "/pulls", Some(pull)).await?;

        let taken = started.elapsed();
        tokio::time::sleep(SETTLE).await;
        Ok(millis(taken))
    }

    /// Takes the same way to Gitea as Stanch's calls.
    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<reqwest::Response> {
        let repository: &dyn HostedRepository = self.world.repo();
        let endpoint = repository.endpoint();
        let clone_url = reqwest::Url::parse(endpoint.clone_url.trim_end_matches(".git"))?;
        let url = format!("{}/repos{}{path}", endpoint.api_url, clone_url.path());
        let mut request = self
            .direct
            .request(method, url)
            .bearer_auth(&endpoint.token);
        if let Some(body) = body {
            request = request.json(&body);
        }
        Ok(request.send().await?.error_for_status()?)
    }
}

async fn render(checkout: &Path) -> Result<String> {
    let mut kustomize = process::command(tool("kustomize")?)?;
    kustomize.arg("build").arg(checkout.join(PRODUCTION));
    process::run(kustomize).await
}
