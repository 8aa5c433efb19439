//! Whether Flux or Argo CD has applied a commit that contains the merge.

use std::sync::Arc;

use stanch_api::{Managed, Reason, RemediationRequest};
use stanch_decide::remediation::{
    Target, checks, phases::is_overdue, plan, verification::Delivery,
};
use stanch_forge::{Access, Forge};
use stanch_remediation::{Setback, connect};
use stanch_requests::{ClusterObjects, read_settings};
use stanch_runtime::Context;

/// The repository that the request's pull request is in.
pub async fn forge(
    context: &Context,
    request: &RemediationRequest,
    access: Access,
) -> Result<Arc<dyn Forge>, Setback> {
    let settings = read_settings(&context.cluster).await?;
    let repository = settings
        .as_ref()
        .and_then(|settings| plan::recorded_repository(request, settings));
    let unlisted = || {
        Setback::new(
            Reason::RepositoryNotListed,
            &"The pull request's repository is no longer in the RemediationSettings.",
        )
    };
    connect(&context.cluster, repository.ok_or_else(unlisted)?, access).await
}

pub async fn read(
    context: &Context,
    request: &RemediationRequest,
    target: &Target,
) -> Result<Delivery, Setback> {
    let status = request.state();
    let progress =
        match stanch_delivery::progress(&ClusterObjects(&context.cluster), &target.object).await {
            Err(stanch_delivery::Error::Refused { message, .. }) => {
                return Ok(Delivery {
                    deliverer: format!("Its deliverer ({message})"),
                    ..Delivery::default()
                });
            }
            progress => {
                progress.map_err(|error| Setback::new(Reason::SourceUnavailable, &error))?
            }
        };
    let merge = status
        .pull_request
        .as_ref()
        .and_then(|pull| pull.merge_commit.as_deref())
        .unwrap_or_default();
    let is_live = checks::is_live(&request.spec.action, target);
    // Flux confirms a commit only once the workload is healthy, so a fix that fails would never
    // count as delivered. The live value shows that an attempted commit got there.
    let attempted = progress.attempted.iter().filter(|_| is_live);
    let candidates: Vec<_> = progress.applied.iter().chain(attempted).collect();

    let mut revision = candidates.iter().copied().find(|commit| *commit == merge);
    // Until the value is live, the host's answer would only change the wording of a final message.
    if revision.is_none() && (is_live || is_overdue(status, context.now())) {
        let forge = forge(context, request, Access::Read).await?;
        for commit in candidates {
            if forge.is_ancestor(merge, commit).await? {
                revision = Some(commit);
                break;
            }
        }
    }
    Ok(Delivery {
        deliverer: progress.deliverer.to_string(),
        revision: revision.cloned(),
        suspended: progress.suspended,
        manual_sync: progress.manual_sync,
    })
}
