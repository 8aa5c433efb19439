//! What follows a verification: the revert, where one is due, and the result on the pull request.

use jiff::SignedDuration;
use stanch_api::{Function, Managed, RemediationRequest};
use stanch_decide::remediation::{
    phases::{poll_interval, time_in_phase},
    result,
    verification::revert_for,
};
use stanch_forge::{Access, Thread};
use stanch_remediation::{PauseGuard, Setback};
use stanch_requests::{advance, stand_down};
use stanch_runtime::{ClusterError, Context};

use crate::history::forge;

/// How long the comment is tried for. The status holds the result in any case.
const PATIENCE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub async fn publish(context: &Context, request: &RemediationRequest) -> Result<(), ClusterError> {
    let revert = revert_for(request);
    if let Some(revert) = &revert {
        match context.cluster.create(revert).await {
            Ok(_) | Err(ClusterError::Conflict(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let (status, now) = (request.state(), context.now());
    match comment(context, request, revert.as_ref()).await {
        Err(setback) if time_in_phase(status, now) < PATIENCE => {
            tracing::warn!(
                reason = %setback.0.why.reason,
                "the result is not on the pull request yet"
            );
            let wait = setback
                .0
                .wait
                .filter(|_| !setback.0.is_pause())
                .unwrap_or(poll_interval(status, now));
            advance(context, request, |request| {
                request.wake_at_mut().set(Function::Verify, now + wait)
            })
            .await
            .map(drop)
        }
        _ => stand_down(context, request).await,
    }
}

async fn comment(
    context: &Context,
    request: &RemediationRequest,
    revert: Option<&RemediationRequest>,
) -> Result<(), Setback> {
    if let Some(pull) = request
        .state()
        .pull_request
        .as_ref()
        .filter(|pull| pull.merge_commit.is_some())
    {
        let forge = forge(context, request, Access::Write).await?;
        let result = result::comment(request, revert);
        forge
            .comment_once(
                Thread::PullRequest(pull.number),
                "result",
                &result,
                &PauseGuard(&context.cluster),
            )
            .await?;
    }
    Ok(())
}
