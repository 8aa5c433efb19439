//! `make bench`. docs/performance.md has the method and the current figures.

#![expect(clippy::cast_precision_loss, reason = "no count here comes near 2^52")]

mod counted;
mod fleet;
mod measure;
mod report;
mod repository;
mod rows;
mod timeline;

use std::{process::ExitCode, time::Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::report::Row;

/// Measures Stanch, and fails if a target is missed.
#[derive(Parser)]
struct Arguments {
    /// Run only these benchmarks
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    only: Vec<Benchmark>,
    /// Divide sizes and samples by this, to try the benchmarks themselves. No report is written
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u8).range(1..))]
    shrink: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Benchmark {
    Forwarder,
    PullRequest,
    Lambda,
    Flood,
    Storm,
    ColdStart,
    Remediation,
    Idle,
    Incidents,
    Plan,
    Scaling,
}

/// The sizes of a run.
#[derive(Clone, Copy)]
struct Scale(u8);

impl Scale {
    fn of(self, full: usize) -> usize {
        full.div_ceil(self.0.into())
    }
}

impl Benchmark {
    async fn run(self, scale: Scale) -> Result<Vec<Row>> {
        match self {
            Self::Forwarder => Box::pin(rows::forwarder::run(scale)).await,
            Self::PullRequest => Box::pin(rows::pull_request::embedded(scale)).await,
            Self::Lambda => Box::pin(rows::pull_request::lambda(scale)).await,
            Self::Flood => Box::pin(rows::flood::run(scale)).await,
            Self::Storm => Box::pin(rows::storm::run(scale)).await,
            Self::ColdStart => Box::pin(rows::cold_start::run(scale)).await,
            Self::Remediation => Box::pin(rows::remediation::run()).await,
            Self::Idle => Box::pin(rows::idle::run(scale)).await,
            Self::Incidents => Box::pin(rows::incidents::run(scale)).await,
            Self::Plan => Box::pin(rows::plan::run(scale)).await,
            Self::Scaling => Box::pin(rows::scaling::run(scale)).await,
        }
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Arguments { only, shrink } = Arguments::parse();
    stanch_runtime::logging::init();
    let chosen = Benchmark::value_variants()
        .iter()
        .filter(|benchmark| only.is_empty() || only.contains(benchmark));
    let mut rows = Vec::new();
    for benchmark in chosen {
        eprintln!("{benchmark:?}, at a load of {}", measure::load_average()?);
        let started = Instant::now();
        match benchmark.run(Scale(shrink)).await {
            Ok(measured) => {
                println!("{}", report::table(&measured));
                rows.extend(measured);
            }
            Err(error) => {
                eprintln!("  failed: {error:#}");
                rows.push(Row::failed(&format!("{benchmark:?}")));
            }
        }
        eprintln!("  took {:.0?}", started.elapsed());
    }
    if only.len() != 1 {
        println!("\n{}", report::table(&rows));
    }
    if shrink == 1 {
        report::save(&rows)?;
    }
    Ok(if rows.iter().all(|row| row.met) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
