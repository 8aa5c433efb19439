//! Time, CPU and memory, the last two as Linux reports them.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use stanch_sandbox::{process, tool};

/// /proc counts CPU time in hundredths of a second on every architecture that Stanch is built for.
const MILLIS_PER_TICK: f64 = 10.0;

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// By nearest rank.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}

/// The median milliseconds of a command that must succeed and print `expected`.
pub async fn wall_time(
    runs: usize,
    expected: &str,
    command: impl Fn() -> Result<Command>,
) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..runs {
        let (command, started) = (command()?, Instant::now());
        let printed = process::run(command).await?;
        samples.push(millis(started.elapsed()));
        ensure!(
            printed.contains(expected),
            "no {expected:?} in {printed:.500}"
        );
    }
    Ok(median(&samples))
}

/// kubectl as people run it, without the sandbox's settings for Go's collector.
pub fn kubectl(kubeconfig: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = process::command(tool("kubectl")?)?;
    command.args(arguments).env("KUBECONFIG", kubeconfig);
    Ok(command)
}

pub fn stanch(arguments: &[&str]) -> Result<Command> {
    let mut command = process::product_command("stanch")?;
    command.args(arguments);
    Ok(command)
}

/// In MiB. It includes the pages of the program itself, and no child.
pub fn peak_rss(process: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line
        .context("the process has ended")?
        .trim_end_matches("kB");
    Ok(kibibytes.trim().parse::<f64>()? / 1024.0)
}

/// The milliseconds of user and system CPU that a running process has used.
pub fn cpu(process: u32) -> Result<f64> {
    ticks(process, 11)
}

/// The same for all children of this process that have ended.
pub fn cpu_of_ended_children() -> Result<f64> {
    ticks(std::process::id(), 13)
}

/// `first` counts from the field after the program's name.
fn ticks(process: u32, first: usize) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("an unknown format")?;
    let pair = fields.split(' ').skip(first).take(2).map(str::parse::<f64>);
    Ok(pair.sum::<Result<f64, _>>()? * MILLIS_PER_TICK)
}

pub fn load_average() -> Result<String> {
    let all = fs::read_to_string("/proc/loadavg").context("the benchmarks need Linux's /proc")?;
    Ok(all.split(' ').next().unwrap_or_default().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_a_sample_that_at_least_that_share_does_not_exceed() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        let found = [median(&samples), percentile(&samples, 99), median(&[7.0])];
        assert_eq!(found.map(|sample| sample.to_string()), ["100", "198", "7"]);
    }
}
