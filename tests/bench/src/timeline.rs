//! When the Git host answered each call on the way to a pull request, which shows where time goes.

use std::{fmt, time::Instant};

use reqwest::Method;
use stanch_sandbox::git_host::Call;

use crate::measure::{median, millis};

/// Each call of the sequence, with its milliseconds from the start of each sample.
#[derive(Default)]
pub struct Timeline(Vec<(String, Vec<f64>)>);

impl Timeline {
    pub fn add(&mut self, started: Instant, calls: &[Call]) {
        let calls = calls.iter().filter(|call| call.at > started);
        for (position, call) in calls.enumerate() {
            // The path is /api/v1/repos/OWNER/NAME/WHAT.
            let what = call.uri.path().split('/').nth(6).unwrap_or("repository");
            let name = format!("{} {what}", call.method);
            if position == self.0.len() {
                self.0.push((name.clone(), Vec::new()));
            }
            if self.0[position].0 == name {
                self.0[position].1.push(millis(call.at - started));
            }
            if call.method == Method::POST && what == "pulls" {
                break;
            }
        }
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self
            .0
            .iter()
            .map(|(name, times)| format!("{name} {:.0}", median(times)));
        write!(f, "{} ms", steps.collect::<Vec<_>>().join(", "))
    }
}
