//! What Flux or Argo CD has made of the merge.

use jiff::Timestamp;
use stanch_api::{Action, Managed, Reason, RemediationRequest};
use stanch_decide::remediation::{
    Target, checks,
    phases::is_overdue,
    verification::{self, Carries, Delivery, FailedDelivery},
};
use stanch_delivery::{Cause, Error, Failure, Progress};
use stanch_remediation::Setback;
use stanch_requests::ClusterObjects;
use stanch_runtime::Context;

use crate::history::History;

pub async fn read(
    context: &Context,
    request: &RemediationRequest,
    target: &Target,
) -> Result<Delivery, Setback> {
    let objects = ClusterObjects(&context.cluster);
    let progress = match stanch_delivery::progress(&objects, &target.object).await {
        Ok(progress) => progress,
        Err(Error::Refused { message, .. }) => {
            return Ok(Delivery {
                deliverer: format!("Its deliverer ({message})"),
                ..Delivery::default()
            });
        }
        Err(error) => return Err(Setback::new(Reason::SourceUnavailable, &error)),
    };
    let mut history = History::of(context, request);
    let merged = if verification::needs_merged_value(request) {
        history.merged_action().await?
    } else {
        None
    };
    let change = merged.as_ref().unwrap_or(request.merged_action());
    let is_live = checks::is_live(change, target);
    let revision = revision(&mut history, &progress, is_live, request, context.now()).await?;
    let failed = match &progress.failure {
        Some(failure) => Some(FailedDelivery {
            commit: carries(&mut history, &progress, failure, change).await?,
            failure: failure.clone(),
        }),
        None => None,
    };
    Ok(Delivery {
        deliverer: progress.deliverer.to_string(),
        is_confirmed: revision.is_some_and(|commit| progress.applied.contains(commit)),
        revision: revision.cloned(),
        is_upgrading: progress.is_upgrading,
        suspended: progress.suspended,
        manual_sync: progress.manual_sync,
        merged,
        failed,
    })
}

/// A commit that has been applied and that contains the merge.
async fn revision<'a>(
    history: &mut History<'_>,
    progress: &'a Progress,
    is_live: bool,
    request: &RemediationRequest,
    now: Timestamp,
) -> Result<Option<&'a String>, Setback> {
    // Flux confirms a commit only once the workload is healthy, so a fix that fails would never
    // count as delivered. The live value shows that an attempted commit got there.
    let attempted = progress.attempted.iter().filter(|_| is_live);
    let candidates: Vec<_> = progress.applied.iter().chain(attempted).collect();
    let exact = candidates.iter().find(|commit| **commit == history.merge);
    // Until the value is live, the host's answer would only change the wording of a final message.
    if exact.is_some() || !(is_live || is_overdue(request.state(), now)) {
        return Ok(exact.copied());
    }
    for commit in candidates {
        if history.has_merge(commit).await? {
            return Ok(Some(commit));
        }
    }
    Ok(None)
}

async fn carries(
    history: &mut History<'_>,
    progress: &Progress,
    failure: &Failure,
    change: &Action,
) -> Result<Carries, Setback> {
    let Some(commit) = &progress.last_tried else {
        return Ok(Carries::MoreThanTheEdit);
    };
    if !history.has_merge(commit).await? {
        return Ok(Carries::NotTheMerge);
    }
    let is_alone = !matches!(failure.cause, Cause::Other | Cause::OtherUpgrade)
        && (history.is_all_between(change, progress.last_good.as_deref(), commit)).await?;
    Ok(if is_alone {
        Carries::OnlyTheEdit
    } else {
        Carries::MoreThanTheEdit
    })
}
