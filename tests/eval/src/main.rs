use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use jiff::SignedDuration;
use stanch_api::{Rules, SignalClass};
use stanch_eval::{
    real,
    run::{Setup, run},
    scenario::{self, NodeKind, Scenario},
    score::{Mark, Seen, mark, passes},
};

/// Runs faults and healthy workloads through the sandbox, and scores what Stanch makes of them.
#[derive(Parser)]
struct Arguments {
    /// What runs the pods: the stand-in, or a real kubelet in a virtual machine.
    #[arg(long, value_enum, default_value = "stand-in")]
    node: NodeKind,
    /// On the real node, starts no scenario that is not expected to end in this time, such as 5m.
    #[arg(long, value_name = "DURATION")]
    within: Option<SignedDuration>,
    /// How many scenarios are under way at a time on the real node.
    #[arg(long, value_name = "N", default_value = "5")]
    at_once: NonZeroUsize,
    /// On the real node, saves each scenario's watch streams in this folder.
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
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
        .unwrap_or_else(|| scenario::built_in_folder(arguments.node));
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
    let (mut judged, mut remarks) = (Vec::new(), real::Remarks::default());
    let mut judge = |index: usize, seen: Seen| {
        let scenario = &scenarios[index];
        let mark = mark(scenario, &seen);
        println!("{:<12} {}", format!("{mark:?}"), scenario.name);
        if arguments.verbose || !mark.is_good() {
            show(&seen);
        }
        judged.push((scenario, seen, mark));
    };
    if arguments.node == NodeKind::Real {
        eprintln!("Running {} scenarios on the real node…", scenarios.len());
        let options = real::Options {
            within: arguments.within.map(Duration::try_from).transpose()?,
            at_once: arguments.at_once,
            record: arguments.record,
        };
        remarks = Box::pin(real::run(&scenarios, &setup, &options, &mut judge)).await?;
        if !remarks.left_out.is_empty() {
            println!(
                "\nLeft out for lack of time: {}",
                remarks.left_out.join(", ")
            );
        }
    } else {
        ensure!(
            arguments.within.is_none() && arguments.record.is_none(),
            "--within and --record need --node real"
        );
        eprintln!("Running {} scenarios on one cluster…", scenarios.len());
        let all = Box::pin(run(&scenarios, &setup)).await?;
        for (index, seen) in all.into_iter().enumerate() {
            judge(index, seen);
        }
    }
    ensure!(
        !judged.is_empty(),
        "no scenario was judged in the time given"
    );
    Ok(summarise(&judged, &remarks.unexplained))
}

fn show(seen: &Seen) {
    if let Some(failure) = &seen.failed_step {
        println!("{:12}   {failure}", "");
    }
    for opened in &seen.incidents {
        let class = opened.class.unwrap_or(SignalClass::Other);
        let cause = opened.cause.as_deref().unwrap_or("(not investigated)");
        println!("{:12}   {class}, {}: {cause}", "", opened.reason);
        println!("{:12}     next: {}", "", opened.next_step);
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

fn summarise(judged: &[(&Scenario, Seen, Mark)], unexplained: &[String]) -> bool {
    let seen: Vec<_> = judged.iter().map(|(_, seen, _)| seen).collect();
    let marks: Vec<_> = judged.iter().map(|&(.., mark)| mark).collect();
    let count = |mark| marks.iter().filter(|&&other| other == mark).count();
    let healthy = judged.iter().filter(|(s, ..)| s.is_healthy()).count();
    let faults = judged.len() - healthy;
    println!("\nFaults right: {} of {faults}", count(Mark::Right));
    println!("Wrong proposals: {}", count(Mark::WrongAction));
    println!("Healthy and silent: {} of {healthy}", count(Mark::Silent));
    let several = seen.iter().filter(|seen| seen.incidents.len() > 1).count();
    println!("Faults with more than one incident: {several}");
    let records = seen.iter().flat_map(|seen| &seen.records);
    let by_rule = records.filter(|record| record.model.is_none());
    let mut times: Vec<_> = by_rule.map(|record| record.milliseconds).collect();
    times.sort_unstable();
    if let Some(slowest) = times.last() {
        let median = times[times.len() / 2];
        println!("Investigations with no model: median {median} ms, slowest {slowest} ms");
    }
    for stray in unexplained {
        println!("False alarm: {stray}");
    }
    let passed = passes(&marks, faults) && unexplained.is_empty();
    println!("{}", if passed { "Passed" } else { "Failed" });
    passed
}
