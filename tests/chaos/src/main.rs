//! `make chaos`: the long campaign.

use std::{process::ExitCode, time::Instant};

use clap::Parser;
use futures::{StreamExt, stream};
use stanch_chaos::{Guard, Plan, Story, Tally, Violation};
use tracing_subscriber::EnvFilter;

/// Runs Stanch through seeded schedules of faults. `RUST_LOG` shows the functions' logs.
#[derive(Parser)]
struct Arguments {
    /// The first round's seed. Each further round has the next number.
    #[arg(long, default_value_t = fastrand::u32(..).into())]
    seed: u64,
    #[arg(long, default_value_t = 46)]
    rounds: u64,
    /// Start no round after this long.
    #[arg(long)]
    minutes: Option<u64>,
    /// The workloads in a round, each with a schedule of its own.
    #[arg(long, default_value_t = 22, value_parser = clap::value_parser!(u8).range(1..))]
    workloads: u8,
    /// How many rounds run at once, each on its own cluster.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Take this guard away. The run then succeeds only by finding a violation.
    #[arg(long)]
    without: Option<Guard>,
}

#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "off".into());
    tracing_subscriber::fmt().with_env_filter(filter).init();
    let (started, workloads) = (Instant::now(), arguments.workloads);
    let play = async |round| {
        let seed = arguments.seed.wrapping_add(round);
        let stories = Story::ALL.into_iter().cycle().take(workloads.into());
        let plan = Plan {
            without: arguments.without,
            ..Plan::new(seed, stories)
        };
        (seed, Box::pin(stanch_chaos::run(plan)).await)
    };
    let has_time = |_: &u64| {
        arguments
            .minutes
            .is_none_or(|minutes| started.elapsed().as_secs() / 60 < minutes)
    };
    let rounds = stream::iter((0..arguments.rounds).take_while(has_time)).map(play);
    let mut rounds = rounds.buffer_unordered(arguments.jobs.into());
    let (mut total, mut failures) = (Tally::default(), 0);
    while let Some((seed, played)) = rounds.next().await {
        match (played, arguments.without) {
            (Ok(tally), _) => {
                let (faults, seconds) = (tally.total_faults(), started.elapsed().as_secs());
                println!("{seconds:5} s  seed {seed}: no violation in {faults} faults");
                total.add(tally);
            }
            (Err(error), Some(guard)) if error.is::<Violation>() => {
                println!(
                    "Without {guard:?}, seed {seed} shows that {}",
                    error.root_cause()
                );
                return ExitCode::SUCCESS;
            }
            (Err(error), _) => {
                println!(
                    "{error:#}\nReplay it: make chaos CHAOS=\"--seed {seed} --rounds 1 --workloads {workloads}\""
                );
                failures += 1;
            }
        }
    }
    println!("\n{total}\n{failures} rounds failed.");
    if let Some(guard) = arguments.without {
        println!("The lack of {guard:?} went unnoticed.");
    }
    ExitCode::from(u8::from(failures > 0 || arguments.without.is_some()))
}
