//! Stanch's pull-request function: opens, follows and closes pull requests.
//!
//! It decides nothing: it does what [`stanch_decide::remediation::pull`] says, one step at a time.

mod finalizer;
mod host;
mod inputs;

use stanch_api::{EventType, Function, Kind, Look, Managed, Message, RemediationRequest};
use stanch_decide::remediation::{
    ending::is_rate_limited,
    phases::CARRY_ON,
    pull::{self, Facts, Next, Update, is_ours},
};
use stanch_remediation::Setback;
use stanch_requests::{advance, read_request, stand_down};
use stanch_runtime::{ClusterError, Context};

use crate::host::Host;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(
        look @ Look {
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
    if is_ours(&request)
        && let Err(Setback(delay)) = take_steps(&context, &mut request).await
    {
        let update = pull::after_failure(&request, delay, context.now());
        record(&context, &mut request, &update).await?;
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

async fn take_steps(context: &Context, request: &mut RemediationRequest) -> Result<(), Setback> {
    let (inputs, repository) = inputs::read(&context.cluster, request).await?;
    let mut facts = Facts::new(inputs);
    let host = Host::new(context, repository);
    loop {
        match pull::next(request, &facts, context.now()) {
            Next::Read(read) => host.read(read, request, &mut facts).await?,
            Next::Write(write) => {
                let outcome = host.write(&write, request, &mut facts).await;
                facts
                    .writes
                    .push((write, outcome.map_err(|setback| setback.0)));
            }
            Next::Update(update) => {
                // Going on from a status that was not written could undo what its writer decided.
                if !record(context, request, &update).await? {
                    return Ok(());
                }
                facts.updates.push(update);
            }
            Next::Finish(update) => {
                return Ok(record(context, request, &update).await.map(drop)?);
            }
            Next::Done => return Ok(()),
        }
    }
}

/// Returns false if another look has moved the request on meanwhile.
async fn record(
    context: &Context,
    request: &mut RemediationRequest,
    update: &Update,
) -> Result<bool, ClusterError> {
    if let Update::Abandon { orphan, .. } = update {
        context
            .record_event(request, EventType::Warning, "PullRequestOrphaned", orphan)
            .await;
    }
    let now = context.now();
    let written = advance(context, request, |request| update.record(request, now)).await?;
    Ok(written.map(|written| *request = written).is_some())
}
