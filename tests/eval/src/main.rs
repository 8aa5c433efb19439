use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use stanch_api::Rules;
use stanch_eval::{
    run::{Setup, run},
    scenario::{self, Scenario},
    score::{Mark, Seen, mark, passes},
};

/// Runs faults and healthy workloads through the sandbox, and scores what Stanch makes of them.
#[derive(Parser)]
struct Arguments {
    /// A file with an LLMEndpoint, and any Secret that it needs. Without it, no model is used.
    #[arg(long)]
    endpoint: Option<PathBuf>,
    /// Asks the model about every incident.
    #[arg(long, requires = "endpoint")]
    no_rules: bool,
    /// A folder of scenarios to run in place of the built-in ones.
    #[arg(long)]
    scenarios: Option<PathBuf>,
    /// Runs only the scenarios whose names contain one of these.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Also prints the answers that were right.
    #[arg(long)]
    verbose: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    match evaluate(Arguments::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => stanch_runtime::logging::give_up(&error),
    }
}

async fn evaluate(arguments: Arguments) -> Result<bool> {
    let folder = arguments
        .scenarios
        .unwrap_or_else(scenario::built_in_folder);
    let mut scenarios = scenario::load(&folder)?;
    let only = &arguments.only;
    scenarios.retain(|s| only.is_empty() || only.iter().any(|part| s.name.contains(part)));
    ensure!(!scenarios.is_empty(), "no scenario is selected");
    let read = |file: PathBuf| std::fs::read_to_string(&file).context(file.display().to_string());
    let setup = Setup {
        endpoint: arguments.endpoint.map(read).transpose()?,
        rules: if arguments.no_rules {
            Rules::Disabled
        } else {
            Rules::Enabled
        },
    };
    eprintln!("Running {} scenarios on one cluster…", scenarios.len());
    let seen = Box::pin(run(&scenarios, &setup)).await?;
    let mut marks = Vec::new();
    for (scenario, seen) in scenarios.iter().zip(&seen) {
        let mark = mark(scenario, seen);
        println!("{:<12} {}", format!("{mark:?}"), scenario.name);
        if arguments.verbose || ![Mark::Right, Mark::Silent].contains(&mark) {
            show(seen);
        }
        marks.push(mark);
    }
    Ok(summarise(&scenarios, &seen, &marks))
}

fn show(seen: &Seen) {
    for (reason, cause) in seen.reasons.iter().zip(&seen.causes) {
        let cause = cause.as_deref().unwrap_or("(not investigated)");
        println!("{:12}   {reason}: {cause}", "");
    }
    for action in &seen.actions {
        println!("{:12}   proposed: {action}", "");
    }
    for model in seen.records.iter().flat_map(|record| &record.model) {
        let (tools, tokens) = (
            model.tool_calls.len(),
            model.input_tokens + model.output_tokens,
        );
        let end = model.rejected.as_deref().unwrap_or("Its answer was used.");
        let (calls, time) = (model.calls, model.milliseconds);
        println!(
            "{:12}   model: {calls} calls, {tools} look-ups, {tokens} tokens, {time} ms. {end}",
            ""
        );
    }
}

fn summarise(scenarios: &[Scenario], seen: &[Seen], marks: &[Mark]) -> bool {
    let count = |mark| marks.iter().filter(|&&other| other == mark).count();
    let healthy = scenarios.iter().filter(|s| s.is_healthy()).count();
    let faults = scenarios.len() - healthy;
    println!("\nFaults right: {} of {faults}", count(Mark::Right));
    println!("Wrong proposals: {}", count(Mark::WrongAction));
    println!("Healthy and silent: {} of {healthy}", count(Mark::Silent));
    let several = seen.iter().filter(|seen| seen.causes.len() > 1).count();
    println!("Faults with more than one incident: {several}");
    let records = seen.iter().flat_map(|seen| &seen.records);
    let by_rule = records.filter(|record| record.model.is_none());
    let mut times: Vec<_> = by_rule.map(|record| record.milliseconds).collect();
    times.sort_unstable();
    if let Some(slowest) = times.last() {
        let median = times[times.len() / 2];
        println!("Investigations with no model: median {median} ms, slowest {slowest} ms");
    }
    let passed = passes(marks, faults);
    println!("{}", if passed { "Passed" } else { "Failed" });
    passed
}
