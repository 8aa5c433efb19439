//! A HelmRelease's history, failure counts and conditions, as helm-controller keeps them.

use anyhow::anyhow;
use serde_json::{Value, json};

use super::controller::{Ready, condition_of};
use super::render::merge;
use crate::{items, text};

pub struct Record<'a> {
    object: &'a Value,
    pub status: Value,
    now: String,
}

fn is_good(entry: &Value) -> bool {
    matches!(text(entry, "/status"), "deployed" | "superseded")
}

/// As in "shop/api.v2 with chart api@1.0.0". A release that failed is named without its version.
fn describe(entry: &Value) -> String {
    let version = entry["version"].as_u64().map(|n| format!(".v{n}"));
    let [namespace, name, chart, chart_version] =
        ["/namespace", "/name", "/chartName", "/chartVersion"].map(|at| text(entry, at));
    let version = version.unwrap_or_default();
    format!("{namespace}/{name}{version} with chart {chart}@{chart_version}")
}

impl<'a> Record<'a> {
    pub fn new(object: &'a Value, status: &Value, now: String) -> Self {
        let status = status.as_object().cloned().unwrap_or_default().into();
        Self {
            object,
            status,
            now,
        }
    }

    /// Notes what is now wanted. A new generation, chart or values start the counts again.
    pub fn begin(&mut self, attempted: &Value) {
        let before = self.status.clone();
        merge(&mut self.status, attempted);
        if self.status != before {
            for count in ["failures", "installFailures", "upgradeFailures"] {
                self.status[count] = Value::Null;
            }
        }
    }

    pub fn is_deployed(&self, wanted: &Value) -> bool {
        let newest = &self.status["history"][0];
        newest["status"] == "deployed" && newest["digest"] == wanted["digest"]
    }

    /// A rollback that is what the spec now asks for counts as a good upgrade.
    pub fn in_sync(&mut self) {
        if condition_of(&self.status, "Released").is_none_or(|it| it["status"] != "True") {
            self.released();
        }
    }

    fn action(&self) -> &'static str {
        match text(&self.status, "/lastAttemptedReleaseAction") {
            "upgrade" => "upgrade",
            _ => "install",
        }
    }

    fn reason(&self, outcome: &str) -> String {
        let action = self.action();
        format!("{}{}{outcome}", action[..1].to_uppercase(), &action[1..])
    }

    fn failures(&self) -> i64 {
        let count = &self.status[format!("{}Failures", self.action())];
        count.as_i64().unwrap_or(0)
    }

    fn remediation(&self) -> &Value {
        &self.object["spec"][self.action()]["remediation"]
    }

    fn retries(&self) -> i64 {
        self.remediation()["retries"].as_i64().unwrap_or(0)
    }

    pub fn is_out_of_retries(&self) -> bool {
        (0..self.failures()).contains(&self.retries())
    }

    pub fn next_version(&self) -> u64 {
        self.status["history"][0]["version"].as_u64().unwrap_or(0) + 1
    }

    /// Returns the action. Released stays as the last attempt left it.
    pub fn start(&mut self) -> &'static str {
        let is_first = self.next_version() == 1;
        self.status["lastAttemptedReleaseAction"] =
            if is_first { "install" } else { "upgrade" }.into();
        self.remove(&["Remediated", "Stalled"]);
        self.action()
    }

    pub fn succeeded(&mut self, wanted: &Value) {
        self.store(wanted, "deployed");
        self.released();
    }

    /// An attempt that fails before Helm stores a release uses up no retry.
    pub fn not_stored(&mut self, wanted: &Value, error: &str) {
        let (action, release) = (self.action(), describe(wanted));
        let message = format!("Helm {action} failed for release {release}: {error}");
        self.set("Released", false, &self.reason("Failed"), &message);
    }

    /// Returns whether the release is to be rolled back.
    pub fn failed(&mut self, wanted: &Value, error: &str) -> bool {
        self.store(wanted, "failed");
        self.not_stored(wanted, error);
        let (action, count) = (self.action(), self.failures() + 1);
        self.status[format!("{action}Failures")] = count.into();
        self.status["failures"] = count.into();
        if self.is_out_of_retries() {
            let message = format!("Failed to {action} after {count} attempt(s)");
            self.set("Stalled", true, "RetriesExceeded", &message);
        }
        let also_the_last = self.remediation()["remediateLastFailure"].as_bool();
        (!self.is_out_of_retries() || also_the_last.unwrap_or(self.retries() > 0))
            && items(&self.status, "/history").iter().any(is_good)
    }

    /// The rollback is a new release, and the history ends at the one that it copies.
    pub fn rolled_back(&mut self) {
        let history = items(&self.status, "/history");
        let Some(at) = history.iter().position(is_good) else {
            return;
        };
        let previous = history[at].clone();
        self.status["history"] = history[..=at].into();
        self.store(&previous, "deployed");
        let release = describe(&previous);
        let message = format!("Helm rollback to previous release {release} succeeded");
        self.set("Remediated", true, "RollbackSucceeded", &message);
    }

    /// Ready repeats Remediated or else Released, and any remediation makes it false.
    pub fn ready(&self) -> Ready {
        let find = |name| condition_of(&self.status, name);
        let first = find("Remediated").or(find("Released"));
        let first = first.unwrap_or(&Value::Null);
        let (reason, message) = (text(first, "/reason"), text(first, "/message").to_owned());
        if first["type"] == "Released" && first["status"] == "True" {
            Ready::yes(reason, message)
        } else {
            Ready::no(reason, &anyhow!(message))
        }
    }

    fn released(&mut self) {
        let (action, release) = (self.action(), describe(&self.status["history"][0]));
        let message = format!("Helm {action} succeeded for release {release}");
        self.set("Released", true, &self.reason("Succeeded"), &message);
        self.remove(&["Remediated", "Stalled"]);
    }

    fn store(&mut self, release: &Value, outcome: &str) {
        let mut history = items(&self.status, "/history").to_vec();
        let mut entry = release.clone();
        let first = history.first().map(|newest| text(newest, "/firstDeployed"));
        let stored = json!({
            "version": self.next_version(),
            "status": outcome,
            "firstDeployed": first.unwrap_or(&self.now),
            "lastDeployed": self.now,
        });
        merge(&mut entry, &stored);
        for earlier in &mut history {
            if outcome == "deployed" && earlier["status"] == "deployed" {
                earlier["status"] = "superseded".into();
            }
        }
        history.insert(0, entry);
        self.status["history"] = history.into();
    }

    fn remove(&mut self, types: &[&str]) {
        if let Some(conditions) = self.status["conditions"].as_array_mut() {
            conditions.retain(|condition| !types.contains(&text(condition, "/type")));
        }
    }

    fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let same = condition_of(&self.status, r#type).filter(|it| it["status"] == status);
        let condition = json!({
            "type": r#type,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": self.object["metadata"]["generation"],
            "lastTransitionTime": same.map_or(&*self.now, |it| text(it, "/lastTransitionTime")),
        });
        self.remove(&[r#type]);
        let others = items(&self.status, "/conditions").iter().cloned();
        self.status["conditions"] = others.chain([condition]).collect();
    }
}
