//! What a deliverer says when it cannot deliver, and whether that is about the object in question.

use jiff::Timestamp;
use serde_json::Value;

use crate::object::{Deliverer, Fields, Object, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub by: ObjectId,
    pub cause: Cause,
    /// The controller's own words.
    pub message: String,
    /// No further attempt will end differently.
    pub is_final: bool,
    /// Helm has put the previous release back.
    pub rolled_back: bool,
    /// When the deliverer began to fail, if it keeps a history.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The API server refuses what this very object holds, in these words.
    Refused(String),
    /// Helm gave up waiting for this object, and for no other.
    NotReady,
    /// Helm gave up waiting, and does not say for what.
    TimedOut { is_only_workload: bool },
    /// A Helm upgrade failed with other settings than the present ones, or before it changed anything.
    OtherUpgrade,
    /// Another object, a hook, an outage, or anything that is not understood.
    Other,
}

/// The failure that `deliverer` reports. `object` is the one of its objects that is in question.
pub(crate) fn of(deliverer: &Object, object: &ObjectId) -> Option<Failure> {
    match deliverer.deliverer()? {
        Deliverer::Kustomization => of_kustomization(deliverer, object),
        Deliverer::HelmRelease => of_release(deliverer, object),
        Deliverer::Application => of_application(deliverer, object),
        Deliverer::ApplicationSet => None,
    }
}

pub(crate) fn condition<'a>(flux: &'a Object, r#type: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = flux.body.items("/status/conditions").iter();
    conditions.find(|condition| condition["type"] == r#type && condition["status"] == status)
}

/// The verdicts of validation and of admission control, as opposed to a webhook that cannot be
/// reached, a conflict, or a permission that the deliverer lacks.
fn refusal(words: &str) -> Cause {
    let is_verdict = [" is invalid: ", " denied the request", " denied request"]
        .iter()
        .any(|phrase| words.contains(phrase));
    if is_verdict && !words.contains("failed calling webhook") {
        Cause::Refused(words.to_owned())
    } else {
        Cause::Other
    }
}

fn path(
    ObjectId {
        kind,
        namespace,
        name,
    }: &ObjectId,
) -> String {
    format!("{kind}/{namespace}/{name}")
}

fn of_kustomization(kustomization: &Object, object: &ObjectId) -> Option<Failure> {
    // Health checks and pruning fail only after everything has been applied.
    let ready = condition(kustomization, "Ready", "False")
        .filter(|it| matches!(it.text("/reason"), "ReconciliationFailed" | "BuildFailed"))?;
    let message = ready.text("/message");
    let about_it = message.split_once(&format!("{} dry-run failed", path(object)));
    let cause = about_it.map_or(Cause::Other, |(_, words)| refusal(words));
    let history = kustomization.body.items("/status/history").iter();
    let failures = history.take_while(|it| it["lastReconciledStatus"] == "ReconciliationFailed");
    Some(Failure {
        by: kustomization.id.clone(),
        is_final: cause != Cause::Other,
        cause,
        message: message.to_owned(),
        rolled_back: false,
        since: earliest(failures, "/firstReconciled"),
    })
}

fn earliest<'a>(entries: impl Iterator<Item = &'a Value>, pointer: &str) -> Option<Timestamp> {
    entries.filter_map(|it| it.text(pointer).parse().ok()).min()
}

fn of_release(release: &Object, object: &ObjectId) -> Option<Failure> {
    // Released outlives its upgrade: it stays false through the rollback and the next attempt.
    let released = condition(release, "Released", "False")?;
    let message = released.text("/message");
    // The count starts again whenever the spec, the chart or the values change.
    let is_current = released["observedGeneration"] == release.body["metadata"]["generation"]
        && release.body["status"]["upgradeFailures"].as_u64() > Some(0);
    let history = release.body.items("/status/history");
    let failed = history.iter().position(|it| it["status"] == "failed");
    let (newer, older) = history.split_at(failed.unwrap_or(history.len()));
    let last_good = older.iter().find(|it| it["status"] != "failed");
    // A chart from Git gets a new build for every commit, which is not a new chart.
    let chart = |entry: &Value| {
        entry
            .text("/chartVersion")
            .split('+')
            .next()
            .map(str::to_owned)
    };
    let cause = match last_good {
        _ if !is_current => Cause::OtherUpgrade,
        Some(good) if chart(good) == chart(&older[0]) => {
            let error = message.split_once(": ").map_or("", |(_, error)| error);
            helm_cause(error, release, object)
        }
        _ => Cause::Other,
    };
    let remediated = condition(release, "Remediated", "True");
    let stalled = condition(release, "Stalled", "True");
    let said = [Some(released), remediated, stalled].into_iter().flatten();
    let said: Vec<_> = said.map(|condition| condition.text("/message")).collect();
    Some(Failure {
        by: release.id.clone(),
        cause,
        message: said.join("; "),
        is_final: is_current && stalled.is_some(),
        rolled_back: newer.iter().any(|it| it["status"] == "deployed"),
        since: earliest(
            older.iter().take_while(|it| it["status"] == "failed"),
            "/lastDeployed",
        ),
    })
}

/// Helm 3, Helm 4 and Flux's own waiter each name an object in another way.
fn helm_cause(error: &str, release: &Object, object: &ObjectId) -> Cause {
    let ObjectId {
        kind,
        namespace,
        name,
    } = object;
    let patched = error.split_once(&format!("cannot patch {name:?} with kind {kind}:"));
    let applied = (error.split_once(&format!("failed for object {namespace}/{name} "))).and_then(
        |(_, rest)| {
            rest.split_once(", Kind=")?
                .1
                .strip_prefix(&format!("{kind}:"))
        },
    );
    if let Some(words) = patched.map(|(_, words)| words).or(applied) {
        return refusal(words);
    }
    let is_awaited = error.contains(&format!("{} ", path(object)))
        || error.contains(&format!("name: {name}, kind: {kind},"));
    match error {
        _ if is_awaited && error.matches("status: ").count() == 1 => Cause::NotReady,
        "context deadline exceeded"
        | "timed out waiting for the condition"
        | "client rate limiter Wait returned an error: context deadline exceeded" => {
            let entries = release.body.items("/status/inventory/entries").iter();
            let workloads = entries.filter(|entry| {
                let id = entry.text("/id");
                id.contains("_apps_") || id.ends_with("_Job") || id.ends_with("_Pod")
            });
            Cause::TimedOut {
                is_only_workload: workloads.count() == 1,
            }
        }
        _ => Cause::Other,
    }
}

fn of_application(application: &Object, object: &ObjectId) -> Option<Failure> {
    let status = &application.body["status"];
    let operation = &status["operationState"];
    let has_ended = matches!(operation.text("/phase"), "Failed" | "Error");
    let is_retrying = operation["phase"] == "Running" && operation["retryCount"].as_u64() > Some(0);
    // Once Git matches the cluster again nothing is synced, so the last operation stays failed.
    if status.text("/sync/status") == "Synced" || !(has_ended || is_retrying) {
        return None;
    }
    let results = operation.items("/syncResult/resources").iter();
    let own = results
        .filter(|it| it["status"] == "SyncFailed")
        .find(|it| {
            ObjectId::new(it.text("/kind"), it.text("/namespace"), it.text("/name")) == *object
        });
    // kubectl may print the whole patch before the server's answer.
    let words = own.and_then(|it| it.text("/message").rsplit("\nfor: ").next());
    Some(Failure {
        by: application.id.clone(),
        cause: words.map_or(Cause::Other, refusal),
        message: operation.text("/message").to_owned(),
        is_final: has_ended,
        rolled_back: false,
        since: operation.text("/startedAt").parse().ok(),
    })
}

#[cfg(test)]
mod tests;
