//! A seeded mutation fuzzer. It needs no special compiler flags, and runs with overflow checks on.

mod mutate;
mod targets;

use std::{
    panic::catch_unwind,
    time::{Duration, Instant},
};

use fastrand::Rng;
pub use targets::{TARGETS, Target};

/// How many accepted inputs are kept to be mutated further.
const POOL: usize = 256;

/// An input that breaks a target's property or makes it panic.
#[derive(Debug)]
pub struct Finding {
    pub input: String,
    pub problem: String,
}

#[derive(Debug, Default)]
pub struct Report {
    pub inputs: u64,
    /// How many got past the parser, to where the properties are.
    pub accepted: u64,
    pub slowest: Duration,
}

impl Target {
    /// Whether the parser accepted the input, or what is wrong.
    pub fn try_input(&self, input: &str) -> Result<bool, String> {
        match catch_unwind(|| (self.check)(input)) {
            Ok(checked) => checked.map_err(|error| format!("{error:#}")),
            Err(_) => Err("it panicked".into()),
        }
    }

    pub fn fuzz(&self, seed: u64, inputs: u64) -> Result<Report, Finding> {
        let mut rng = Rng::with_seed(seed);
        let samples = self
            .corpus
            .split(self.separator)
            .filter(|it| !it.is_empty());
        let mut pool: Vec<_> = samples.map(str::to_owned).collect();
        let (samples, mut report) = (pool.len(), Report::default());
        while report.inputs < inputs {
            let input = mutate::mutant(&mut rng, &pool, self.words);
            let started = Instant::now();
            let Ok(is_accepted) = self.try_input(&input) else {
                return Err(self.shrink(input));
            };
            report.slowest = report.slowest.max(started.elapsed());
            report.inputs += 1;
            report.accepted += u64::from(is_accepted);
            if is_accepted && pool.len() < samples + POOL {
                pool.push(input);
            } else if is_accepted {
                pool[samples + rng.usize(..POOL)] = input;
            }
        }
        Ok(report)
    }

    /// Cuts out all that the failure does not need.
    fn shrink(&self, input: String) -> Finding {
        let mut kept: Vec<char> = input.chars().collect();
        drop(input);
        for size in [256, 64, 16, 8, 4, 3, 2, 1, 2, 1] {
            let mut at = 0;
            while at + size <= kept.len() {
                let shorter = [&kept[..at], &kept[at + size..]].concat();
                if self.try_input(&String::from_iter(&shorter)).is_err() {
                    kept = shorter;
                } else {
                    at += size.div_ceil(4);
                }
            }
        }
        let input = String::from_iter(kept);
        let problem = self.try_input(&input).err().unwrap_or_default();
        Finding { input, problem }
    }
}
