//! Stanch's pull-request function: opens, follows and closes pull requests.
//!
//! Every look starts from what the Git host shows, not from what the status remembers, so a crash or
//! a lost reply at any point is made good by the next one.

mod auto_merge;
mod close;
mod finalizer;
mod follow;
mod open;
mod session;

use stanch_api::{Function, Kind, Managed, Message};
use stanch_decide::remediation::{
    follow::{finalizer_deadline, is_rate_limited},
    phases::{CARRY_ON, Step},
};
use stanch_requests::{advance, read_request, stand_down};
use stanch_runtime::Context;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(
        look @ stanch_api::Look {
            kind: Kind::RemediationRequest,
            ..
        },
    ) = message
    else {
        return Ok(());
    };
    let Some(mut request) = read_request(&context, &look).await? else {
        return Ok(());
    };
    if is_rate_limited(&request, context.now()) {
        return Ok(());
    }
    let is_ours = |request: &stanch_api::RemediationRequest| {
        request.state().owner() == Some(Function::PullRequest)
    };
    if is_ours(&request)
        && let Err(setback) = session::look(&context, &mut request).await
        && !close::abandon_if_due(&context, &mut request, &setback).await?
        && is_ours(&request)
    {
        let (now, give_up) = (context.now(), finalizer_deadline(&request));
        advance(&context, &request, |request| {
            let step = &mut Step::on(request, now);
            setback.0.record(step);
            let sooner =
                give_up.filter(|&at| Some(at) < step.status.wake_at.get(Function::PullRequest));
            sooner.map(|at| step.look_again_at(at));
        })
        .await?;
    }
    if is_ours(&request) {
        return Ok(());
    }
    if finalizer::must_stay(&context, &request).await? {
        let soon = context.now() + CARRY_ON;
        advance(&context, &request, |request| {
            request.wake_at_mut().set(Function::PullRequest, soon)
        })
        .await?;
        return Ok(());
    }
    finalizer::remove(&context, &mut request).await?;
    Ok(stand_down(&context, &request).await?)
}
