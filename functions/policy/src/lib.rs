//! Stanch's policy function: proves a request's edit and checks it against policy.
//!
//! It also proves an open pull request's edit again when the branch moves, hands on freed slots,
//! and reports in the status of policies and settings whether they are usable.

mod admit;
mod configuration;
mod prove;
mod recheck;
mod slots;

use stanch_api::{Function, Kind, Managed, Message, RemediationPhase};
use stanch_requests::{read_request, stand_down};
use stanch_runtime::Context;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(look) = message else {
        return Ok(());
    };
    match look.kind {
        Kind::RemediationSettings => return configuration::check_settings(&context).await,
        Kind::RemediationPolicy => return configuration::check_policy(&context, &look.name).await,
        Kind::RemediationRequest => {}
        _ => return Ok(()),
    }
    let Some(request) = read_request(&context, &look).await? else {
        return Ok(slots::hand_on(&context).await?);
    };
    let status = request.state();
    match status.owner() {
        Some(Function::Policy) => Box::pin(admit::look(&context, request)).await?,
        Some(Function::PullRequest) if status.phase != RemediationPhase::NeedsIntervention => {
            recheck::look(&context, &request).await?;
        }
        Some(Function::Verify) => stand_down(&context, &request).await?,
        _ => {
            slots::hand_on(&context).await?;
            stand_down(&context, &request).await?;
        }
    }
    Ok(())
}
