//! `make fuzz`.

use std::process::ExitCode;

use clap::Parser;
use stanch_fuzz::{Finding, Report, TARGETS};

/// Fuzzes the parsers that Stanch wrote.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = fastrand::u32(..).into())]
    seed: u64,
    /// For each target.
    #[arg(long, default_value_t = 100_000)]
    inputs: u64,
    #[arg(long, value_parser = TARGETS.map(|target| target.name))]
    only: Vec<String>,
}

fn main() -> ExitCode {
    let Arguments { seed, inputs, only } = Arguments::parse();
    let mut status = ExitCode::SUCCESS;
    println!("seed {seed}");
    for target in &TARGETS {
        let name = target.name;
        if !only.is_empty() && !only.iter().any(|wanted| wanted == name) {
            continue;
        }
        match target.fuzz(seed, inputs) {
            Ok(Report {
                inputs,
                accepted,
                slowest,
            }) => println!(
                "{name:13} {inputs} inputs, {accepted} accepted, the slowest in {slowest:.1?}"
            ),
            Err(Finding { input, problem }) => {
                println!("{name:13} fails on {input:?}: {problem}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}
