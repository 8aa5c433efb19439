//! Claiming a remediation slot and a target's lock, and handing them on.

use futures::future::try_join_all;
use stanch_api::{Function, Managed, RemediationRequest, RemediationSettings};
use stanch_decide::remediation::{Why, claims::Ledger};
use stanch_requests::{open_requests, read_settings};
use stanch_runtime::{ClusterError, Context};

/// Each lost swap is a rival's success, and rivals stop trying once the 20 slots at most are full.
const MAX_SWAPS: usize = 50;

pub async fn ledger(
    context: &Context,
    settings: RemediationSettings,
) -> Result<Ledger, ClusterError> {
    let claimants = settings.state().claims.iter().map(async |claim| {
        let request = context
            .cluster
            .get::<RemediationRequest>(Some(&claim.namespace), &claim.name)
            .await?;
        Ok::<_, ClusterError>(
            request.filter(|request| request.metadata.uid.as_ref() == Some(&claim.uid)),
        )
    });
    let claimants = try_join_all(claimants)
        .await?
        .into_iter()
        .flatten()
        .collect();
    Ok(Ledger {
        settings,
        claimants,
        now: context.now(),
    })
}

/// Claims a slot and the target's lock for a Pending request, or says what it must wait for.
pub async fn claim(
    context: &Context,
    request: &RemediationRequest,
) -> Result<Result<(), Why>, ClusterError> {
    for _ in 0..MAX_SWAPS {
        let settings = read_settings(&context.cluster).await?;
        let settings = settings
            .ok_or_else(|| ClusterError::NotFound("the RemediationSettings were deleted".into()))?;
        let ledger = ledger(context, settings).await?;
        if let Some(obstacle) = ledger.obstacle(request) {
            return Ok(Err(obstacle));
        }
        match context
            .cluster
            .swap_status(&ledger.settled(Some(request)))
            .await
        {
            Err(ClusterError::Conflict(_)) => {}
            swapped => return swapped.map(|_| Ok(())),
        }
    }
    Err(ClusterError::Conflict(
        "the RemediationSettings keep changing".into(),
    ))
}

/// Drops spent claims, and wakes the requests that can now start.
pub async fn hand_on(context: &Context) -> Result<(), ClusterError> {
    for _ in 0..MAX_SWAPS {
        let Some(settings) = read_settings(&context.cluster).await? else {
            break;
        };
        let ledger = ledger(context, settings).await?;
        let settled = ledger.settled(None);
        if settled.state() != ledger.settings.state() {
            match context.cluster.swap_status(&settled).await {
                Err(ClusterError::Conflict(_)) => continue,
                swapped => swapped?,
            };
        }
        for request in ledger.next_in_line(open_requests(&context.cluster).await?) {
            context.wake(&request, Function::Policy).await?;
        }
        break;
    }
    Ok(())
}
