//! Running scenarios in real time on a real kubelet, a few at once, each until it has settled.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, api::DeleteParams};
use stanch_api::Incident;
use stanch_runtime::{Clock, Cluster};
use stanch_sandbox::{
    RealNode,
    real_node::{self, Image},
};
use tokio::sync::Mutex;

use crate::{
    observe::{Case, explained_incidents, namespace_of, observe},
    record,
    run::{Setup, crds, play, with_stanch},
    scenario::Scenario,
    score::{Mark, Seen, mark},
    stage::AnyNode,
};

const FEATURE_GATES: [(&str, bool); 1] = [("ContainerRestartRules", true)];
const CPUS: u32 = 2;
/// What `--within` reckons with for a cluster and its node, and for a scenario that does not say.
const BOOT: Duration = Duration::from_secs(40);
const USUAL_LENGTH: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_secs(2);

pub struct Options {
    pub at_once: NonZeroUsize,
    pub within: Option<Duration>,
    pub record: Option<PathBuf>,
}

/// What a run has to say beside the scenarios' results.
#[derive(Default)]
pub struct Remarks<'a> {
    pub left_out: Vec<&'a str>,
    /// About incidents that belong to no scenario, or came too late to be marked.
    pub unexplained: Vec<String>,
}

/// Hands each scenario's number and result to `judge` as it settles.
pub async fn run<'a>(
    scenarios: &'a [Scenario],
    setup: &Setup,
    options: &Options,
    judge: &mut impl FnMut(usize, Seen),
) -> Result<Remarks<'a>> {
    real_node::prepare(&real_node::Options::default())?;
    let began = Instant::now();
    let fits = |scenario: &Scenario, delay: Duration| {
        let takes = scenario
            .takes
            .map_or(USUAL_LENGTH, |takes| takes.0.unsigned_abs());
        (options.within).is_none_or(|limit| began.elapsed() + delay + takes <= limit)
    };
    let cases = scenarios.iter().enumerate();
    let (alone, together): (Vec<_>, Vec<_>) = cases.partition(|(_, s)| s.runs_alone());
    let mut remarks = Remarks::default();
    // Each batch has a new cluster and node, so that none inherits the incidents of the last node.
    for batch in std::iter::once(&together[..]).chain(alone.chunks(1)) {
        if !batch.iter().any(|(_, scenario)| fits(scenario, BOOT)) {
            remarks
                .left_out
                .extend(batch.iter().map(|(_, scenario)| scenario.name.as_str()));
            continue;
        }
        let sandbox = stanch_sandbox::Cluster::start_for_real_node(&crds(), &FEATURE_GATES).await?;
        let clock = Clock::default();
        with_stanch(&sandbox, &clock, setup, async |cluster| {
            let bench = Bench {
                node: Mutex::new(boot(&sandbox, batch[0].1).await?),
                sandbox: &sandbox,
                cluster,
                clock: &clock,
                options,
            };
            let runs = batch.iter().map(async |&case| {
                let seen = if fits(case.1, Duration::ZERO) {
                    Some(bench.run(case).await?)
                } else {
                    None
                };
                anyhow::Ok((case, seen))
            });
            let mut runs = stream::iter(runs).buffer_unordered(options.at_once.get());
            let mut judged = Vec::new();
            while let Some(((index, scenario), seen)) = runs.try_next().await? {
                match seen {
                    Some(seen) => {
                        judged.push(((index, scenario), seen.incidents.len()));
                        judge(index, seen);
                    }
                    None => remarks.left_out.push(&scenario.name),
                }
            }
            for (case, marked) in judged {
                let opened = bench.look(case).await?.incidents;
                if opened.len() > marked {
                    let reasons: Vec<_> = opened
                        .iter()
                        .map(|incident| incident.reason.as_str())
                        .collect();
                    let (name, reasons) = (&case.1.name, reasons.join(", "));
                    remarks.unexplained.push(format!(
                        "{name} opened an incident after it was marked, and now has {reasons}"
                    ));
                }
            }
            let stray = explained_incidents(cluster, batch).await.err();
            remarks
                .unexplained
                .extend(stray.map(|error| format!("{error:#}")));
            Ok(())
        })
        .await?;
    }
    Ok(remarks)
}

/// Starts a node whose registries hold the scenarios' images. A tag does not give its fault away.
async fn boot(sandbox: &stanch_sandbox::Cluster, scenario: &Scenario) -> Result<RealNode> {
    let options = real_node::Options {
        cpus: CPUS,
        kubelet: scenario.kubelet_config.clone().into(),
        ..real_node::Options::default()
    };
    let node = RealNode::start(sandbox, options).await?;
    let (sound, for_arm) = (Image::app().await?, Image::app_for_arm().await?);
    let panic = "panic: assignment to entry in nil map";
    let crashing = (sound.clone()).entrypoint(&["app", "sleep", "3", "say", panic, "exit", "2"]);
    for (name, image) in [
        ("shop/app:1.0", &sound),
        ("shop/app:2.0", &sound),
        ("shop/app:3.0", &crashing),
        ("shop/app:4.0", &for_arm),
    ] {
        node.registry.push(name, image).await?;
    }
    node.private_registry.push("shop/app:1.0", &sound).await?;
    Ok(node)
}

struct Bench<'a> {
    sandbox: &'a stanch_sandbox::Cluster,
    cluster: &'a Cluster,
    clock: &'a Clock,
    node: Mutex<RealNode>,
    options: &'a Options,
}

impl Bench<'_> {
    async fn run(&self, case: Case<'_>) -> Result<Seen> {
        let client = self.sandbox.client();
        let work = Box::pin(async {
            match play(self.sandbox, AnyNode::Real(&self.node), self.clock, case).await {
                Ok(()) => self.settled(case).await,
                Err(error) => Ok(Seen {
                    failed_step: Some(format!("{error:#}")),
                    ..self.look(case).await?
                }),
            }
        });
        let seen = match &self.options.record {
            Some(folder) => record::during(&client, folder, case, work).await?,
            None => work.await?,
        };
        let namespaces = Api::<Namespace>::all(client);
        (namespaces.delete(&namespace_of(case.0), &DeleteParams::default())).await?;
        Ok(seen)
    }

    async fn look(&self, case: Case<'_>) -> Result<Seen> {
        let incidents: Vec<Incident> = self.cluster.list(None, "").await?;
        observe(self.cluster, &incidents, case).await
    }

    /// What Stanch has said, once that has stood for long enough.
    async fn settled(&self, case: Case<'_>) -> Result<Seen> {
        const LONGEST: Duration = Duration::from_mins(15);
        let began = Instant::now();
        let (mut seen, mut since) = (self.look(case).await?, began);
        while since.elapsed() < must_stand(mark(case.1, &seen)) && began.elapsed() < LONGEST {
            tokio::time::sleep(POLL).await;
            let now = self.look(case).await?;
            if (&now.incidents, &now.actions) != (&seen.incidents, &seen.actions) {
                since = Instant::now();
            }
            seen = now;
        }
        Ok(seen)
    }
}

/// How long an answer must stay the same to be final. A slow machine delays the evidence, so an
/// answer that more of it could put right is given longer. Only a failing run waits that long.
fn must_stand(mark: Mark) -> Duration {
    Duration::from_secs(match mark {
        Mark::WrongAction | Mark::FalseAlarm | Mark::NotStaged => 10,
        // Time for the kubelet to restart a container, and so for the fault to recur.
        Mark::Right => 30,
        // More than the 30 seconds for which detection lets a pod wait.
        Mark::Silent => 40,
        Mark::WrongCause
        | Mark::WrongClass
        | Mark::WrongCount
        | Mark::WrongAdvice
        | Mark::NoAction => 120,
        Mark::NoIncident => 480,
    })
}
