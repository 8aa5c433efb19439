//! One round: its workloads side by side on one cluster, a step of the clock at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::json;
use stanch_sandbox::git_host::Fault;

use crate::{
    Plan, Tally, Upheaval, Violation, host::Host, injector::Injector, invariants::Snapshot, lock,
    plan::EVENTFUL_STEPS, stage::Stage,
};

/// How many steps an upheaval lasts.
const UPHEAVAL_STEPS: u32 = 2;
/// Under twelve hours on the clock, which is less than any deadline.
const MAX_STEPS: u32 = 150;
/// Longer than the gap after which the forwarder repeats a standing symptom.
const LONG_STEP: SignedDuration = SignedDuration::from_mins(6);
/// The clock moves on after this long, even if the handlers never fall idle.
const PATIENCE: Duration = Duration::from_secs(30);

struct Round {
    host: Host,
    stage: Stage,
    injector: Arc<Injector>,
}

/// Plays a plan out. An error is a [`Violation`], unless the sandbox itself failed.
pub async fn run(plan: Plan) -> Result<Tally> {
    let replay = format!("seed {} with {} workloads", plan.seed, plan.workloads.len());
    let injector = Injector::new(plan);
    let stage = Stage::build(&injector).await.context(replay.clone())?;
    let mut round = Round {
        host: Host::start(&stage.world, &injector).await?,
        stage,
        injector: Arc::clone(&injector),
    };
    if let Err(error) = Box::pin(round.play()).await {
        let account = round.account(&error).await.unwrap_or_default();
        return Err(error.context(format!("{account}\nfailed at {replay}")));
    }
    let mut tally = lock(&injector.tally).clone();
    tally.schedules = injector.plan.workloads.len();
    Ok(tally)
}

impl Round {
    async fn play(&mut self) -> Result<()> {
        let injector = Arc::clone(&self.injector);
        let plan = &injector.plan;
        let mut rng = Rng::with_seed(plan.seed);
        let mut settled = Ok(());
        let mut has_settled = false;
        for step in 0..MAX_STEPS {
            for workload in &plan.workloads {
                workload.misbehave(&self.stage.world, step).await?;
            }
            self.host.queues.release().await?;
            self.stage.world.clock.advance(match step {
                _ if has_settled => LONG_STEP,
                ..EVENTFUL_STEPS => SignedDuration::from_secs(30),
                EVENTFUL_STEPS..50 => SignedDuration::from_mins(2),
                _ => LONG_STEP,
            });
            // An upheaval comes in the midst of the work that the step has set off.
            tokio::time::sleep(Duration::from_millis(rng.u64(50..200))).await;
            for &(begins, upheaval) in &plan.upheavals {
                if step == begins {
                    self.begin(upheaval).await?;
                } else if step == begins + UPHEAVAL_STEPS {
                    self.end(upheaval).await?;
                }
            }
            self.calm().await;

            let snapshot = Snapshot::take(&self.stage.world).await?;
            lock(&injector.violation).take().map_or(Ok(()), Err)?;
            snapshot.check(plan)?;
            settled = snapshot.settled(plan, &self.stage).await;
            let is_settled = settled.is_ok()
                && step > EVENTFUL_STEPS + UPHEAVAL_STEPS
                && self.host.queues.holds_nothing();
            if is_settled && has_settled {
                return snapshot.audit(plan, &self.stage.world).await;
            }
            has_settled = is_settled;
            for workload in &plan.workloads {
                workload.respond(&self.stage.world, &snapshot).await?;
            }
        }
        let why = settled.map_or_else(|why| format!("{why:#}"), |()| "it keeps changing".into());
        Err(Violation::Unsettled(why).into())
    }

    async fn calm(&self) {
        let started = Instant::now();
        while !self.injector.is_idle() && started.elapsed() < PATIENCE {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    async fn begin(&mut self, upheaval: Upheaval) -> Result<()> {
        let world = &self.stage.world;
        lock(&self.injector.tally).count_fault("round", upheaval);
        lock(&self.injector.history).push((String::new(), format!("{upheaval:?}")));
        match upheaval {
            Upheaval::KillForwarder => self.host.forwarders.shutdown().await,
            Upheaval::SecondForwarder => self.host.add_forwarder(world),
            Upheaval::KillEverything => self.host = Host::start(world, &self.injector).await?,
            Upheaval::CompactEtcd => world.cluster.compact_etcd().await?,
            Upheaval::RestartApiServer => {
                world.cluster.stop_api_server().await;
                // With the history gone too, every watch has to list again.
                world.cluster.compact_etcd().await?;
                world.cluster.restart_api_server().await?;
            }
            Upheaval::GitHostDown => world.repo().traffic().fail(Fault::Down, |_| true),
            Upheaval::GitHostRateLimit => {
                let limit = Fault::TooManyRequests { seconds: 1 };
                world.repo().traffic().fail(limit, |_| true);
            }
            Upheaval::Pause => {
                self.set_paused(true).await?;
                *lock(&self.injector.paused_since) = Some(Instant::now());
            }
        }
        Ok(())
    }

    async fn end(&mut self, upheaval: Upheaval) -> Result<()> {
        let world = &self.stage.world;
        match upheaval {
            Upheaval::KillForwarder => self.host.add_forwarder(world),
            Upheaval::GitHostDown | Upheaval::GitHostRateLimit => world.repo().traffic().recover(),
            Upheaval::Pause => {
                *lock(&self.injector.paused_since) = None;
                self.set_paused(false).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn set_paused(&self, paused: bool) -> Result<()> {
        let (world, spec) = (&self.stage.world, json!({ "paused": paused }));
        world
            .configure("RemediationSettings", "default", spec)
            .await
    }

    /// The faults and the state of each workload that an error names.
    async fn account(&self, error: &anyhow::Error) -> Result<String> {
        let (error, snapshot) = (error.to_string(), Snapshot::take(&self.stage.world).await?);
        let history = lock(&self.injector.history);
        let faults = history.iter().filter(|(name, _)| error.contains(name));
        let faults = faults.map(|(name, fault)| format!("{name:7} {fault}"));
        let workloads = self.injector.plan.workloads.iter();
        let states = workloads
            .filter(|workload| error.contains(&workload.name))
            .map(|workload| format!("{workload:?}\n{}", snapshot.case(workload).describe()));
        Ok(faults.chain(states).collect::<Vec<_>>().join("\n"))
    }
}
