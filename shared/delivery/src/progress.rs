//! How far delivery has got.

use std::time::Duration;

use serde_json::Value;

use crate::{
    Deliverers, Failure, GitSource, Lineage, Objects,
    error::Result,
    failure,
    object::{Deliverer, Fields, Object, ObjectId},
};

const ARGO_POLL_INTERVAL: Duration = Duration::from_mins(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub deliverer: ObjectId,
    /// Commits of the repository that the deliverer reports as applied. A merge is delivered once
    /// it is an ancestor of one of them and the live object shows its value.
    pub applied: Vec<String>,
    /// Commits that it has tried and not confirmed. Flux confirms only after its health checks
    /// pass, so these may be live too: only the live object can say.
    pub attempted: Vec<String>,
    /// The failure nearest to Git on the way to the object.
    pub failure: Option<Failure>,
    /// The commit that such a failure is about.
    pub last_tried: Option<String>,
    /// The commit that the failing deliverer applied before that, if it reads Git and says so.
    pub last_good: Option<String>,
    /// A Helm upgrade is under way, so what is live may yet be rolled back.
    pub is_upgrading: bool,
    pub suspended: bool,
    /// Argo CD applies nothing until a person syncs.
    pub manual_sync: bool,
    /// The longest polling interval between Git and the object.
    pub interval: Duration,
}

pub async fn progress(objects: &dyn Objects, live_object: &Value) -> Result<Progress> {
    let cluster = Deliverers(objects);
    let Lineage { chain, holder, git } = cluster.lineage(live_object).await?;
    let links = &chain[..=holder];
    let sources = cluster.sources(&chain[holder]).await?;
    let (mut applied, mut attempted) = commits(&chain[holder], &sources, &git);
    let target = Object::new(live_object.clone());
    let delivered = |at: usize| {
        at.checked_sub(1)
            .map_or(&target.id, |below| &links[below].id)
    };
    let failure = (0..=holder)
        .rev()
        .find_map(|at| failure::of(&links[at], delivered(at)));
    let last_tried = attempted.first().or(applied.first()).cloned();
    let holder_fails = failure.as_ref().is_some_and(|it| it.by == chain[holder].id);
    let last_good = last_good(&chain[holder], &git).filter(|_| holder_fails);
    if !links[..holder].iter().all(has_caught_up) {
        attempted.append(&mut applied);
    }
    for commits in [&mut applied, &mut attempted] {
        commits.sort();
        commits.dedup();
    }
    attempted.retain(|commit| !applied.contains(commit));
    let involved = || links.iter().chain(&sources);
    Ok(Progress {
        deliverer: chain[0].id.clone(),
        applied,
        attempted,
        failure,
        last_tried,
        last_good,
        is_upgrading: links.iter().any(is_upgrading),
        suspended: involved().any(|object| object.body.is_true("/spec/suspend")),
        manual_sync: links.iter().any(needs_manual_sync),
        interval: involved().map(interval).max().unwrap_or_default(),
    })
}

/// The applied and the attempted commits of the deliverer that reads Git.
fn commits(holder: &Object, sources: &[Object], git: &GitSource) -> (Vec<String>, Vec<String>) {
    let status = &holder.body["status"];
    let flux = |pointer| Vec::from_iter(commit_in(status.text(pointer)));
    match holder.deliverer() {
        Some(Deliverer::Application) => {
            let at = |result: &Value| argo_commits(holder, result, git);
            let (mut applied, mut attempted) = (Vec::new(), Vec::new());
            // `sync.revision` is only what was compared, unless the comparison found no difference.
            if has_caught_up(holder) {
                applied.extend(at(&status["sync"]));
            }
            let succeeded = status.text("/operationState/phase") == "Succeeded";
            let last_sync = if succeeded {
                &mut applied
            } else {
                &mut attempted
            };
            last_sync.extend(at(&status["operationState"]["syncResult"]));
            (applied, attempted)
        }
        Some(Deliverer::HelmRelease) => {
            // A chart built from a revision has the commit's first digits as its build metadata.
            let version = status.text_or(
                "/lastAttemptedRevision",
                status.text("/history/0/chartVersion"),
            );
            let built_from = version.split_once('+');
            let digits = built_from.and_then(|(_, build)| build.split('.').next());
            let fetched = sources
                .last()
                .map(|source| source.body.text("/status/artifact/revision"));
            let commit = fetched
                .and_then(commit_in)
                .filter(|commit| digits.is_some_and(|digits| commit.starts_with(digits)));
            let commits = Vec::from_iter(commit);
            if has_caught_up(holder) && version == status.text("/history/0/chartVersion") {
                (commits, Vec::new())
            } else {
                (Vec::new(), commits)
            }
        }
        _ => (flux("/lastAppliedRevision"), flux("/lastAttemptedRevision")),
    }
}

fn last_good(holder: &Object, git: &GitSource) -> Option<String> {
    match holder.deliverer()? {
        Deliverer::Kustomization => commit_in(holder.body.text("/status/lastAppliedRevision")),
        // Only a sync that succeeded enters the history.
        Deliverer::Application => {
            argo_commits(holder, holder.body.items("/status/history").last()?, git).pop()
        }
        Deliverer::HelmRelease | Deliverer::ApplicationSet => None,
    }
}

fn argo_commits(application: &Object, result: &Value, git: &GitSource) -> Vec<String> {
    let mut revisions: Vec<_> = result.texts("/revisions").collect();
    if revisions.is_empty() {
        revisions.push(result.text("/revision"));
    }
    let aligned = application.argo_sources().iter().zip(revisions);
    aligned
        .filter(|(source, _)| GitSource::of_argo(source).is_some_and(|source| source.may_be(git)))
        .filter_map(|(_, revision)| commit_in(revision))
        .collect()
}

/// The commit in `main@sha1:<hex>`, `sha1:<hex>`, `main/<hex>` or `<hex>`.
fn commit_in(revision: &str) -> Option<String> {
    let hex = revision.rsplit([':', '/']).next()?;
    (hex.len() >= 40 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| hex.to_owned())
}

/// Whether a deliverer has applied its present spec.
fn has_caught_up(link: &Object) -> bool {
    let status = &link.body["status"];
    match link.deliverer() {
        Some(Deliverer::HelmRelease) => {
            status["observedGeneration"] == link.body["metadata"]["generation"]
                && status.text("/history/0/status") == "deployed"
                // A rollback is deployed too.
                && failure::condition(link, "Released", "False").is_none()
        }
        Some(Deliverer::Application) => status.text("/sync/status") == "Synced",
        _ => true,
    }
}

fn is_upgrading(link: &Object) -> bool {
    let is_unread =
        link.body["status"]["observedGeneration"] != link.body["metadata"]["generation"];
    link.deliverer() == Some(Deliverer::HelmRelease)
        && !link.body.is_true("/spec/suspend")
        && (is_unread || failure::condition(link, "Reconciling", "True").is_some())
}

fn needs_manual_sync(link: &Object) -> bool {
    let automated = &link.body["spec"]["syncPolicy"]["automated"];
    link.deliverer() == Some(Deliverer::Application)
        && (automated.is_null() || automated["enabled"] == false)
}

fn interval(object: &Object) -> Duration {
    if object.deliverer() == Some(Deliverer::Application) {
        return ARGO_POLL_INTERVAL;
    }
    let interval = object
        .body
        .text("/spec/interval")
        .parse::<jiff::SignedDuration>();
    interval
        .map(jiff::SignedDuration::unsigned_abs)
        .unwrap_or_default()
}
