//! Stanch's verify function: follows a merged change until it holds or fails.

mod delivery;
mod history;
mod report;

use jiff::SignedDuration;
use stanch_api::{Function, Kind, Look, Managed, Message, RemediationPhase, RemediationRequest};
use stanch_decide::remediation::{
    Why,
    phases::{Step, time_in_phase},
    verification::{self, Delivery},
};
use stanch_remediation::Setback;
use stanch_requests::{advance, read_request, read_target, stand_down};
use stanch_runtime::{ClusterError, Context};

/// How long a phase's deadline is put off for look-ups that fail.
const PATIENCE: SignedDuration = SignedDuration::from_hours(48);
/// More than the longest wait between two looks.
const TIME_TO_LOOK_AGAIN: SignedDuration = SignedDuration::from_mins(10);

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
    let mut request = read_request(&context, &look).await?;
    if let Some(open) = request
        .as_ref()
        .filter(|request| request.state().owner() == Some(Function::Verify))
    {
        request = match verify(&context, open).await {
            Ok(written) => written,
            Err(setback) => wait_out(&context, open, &setback).await?,
        };
    }
    let Some(request) = request.filter(|request| request.wake_at().get(Function::Verify).is_some())
    else {
        return Ok(());
    };
    match request.state().owner() {
        Some(Function::Verify) => {}
        Some(_) => stand_down(&context, &request).await?,
        None => report::publish(&context, &request).await?,
    }
    Ok(())
}

async fn verify(
    context: &Context,
    request: &RemediationRequest,
) -> Result<Option<RemediationRequest>, Setback> {
    let spec = &request.spec;
    let target = read_target(&context.cluster, &spec.target_ref, spec.action.r#type()).await?;
    let delivery = match target
        .as_ref()
        .filter(|target| verification::needs_delivery(request, target, context.now()))
    {
        Some(target) => delivery::read(context, request, target).await?,
        None => Delivery::default(),
    };
    let now = context.now();
    Ok(advance(context, request, |request| {
        verification::advance(request, target.as_ref(), &delivery, now)
    })
    .await?)
}

/// A failed look-up is no evidence against the change, so it does not use up the change's time.
async fn wait_out(
    context: &Context,
    request: &RemediationRequest,
    setback: &Setback,
) -> Result<Option<RemediationRequest>, ClusterError> {
    let (now, stable_for) = (context.now(), request.spec.verification.stable_for.0);
    advance(context, request, |request| {
        let step = &mut Step::on(request, now);
        if time_in_phase(step.status, now) > PATIENCE {
            let message = format!(
                "The change could not be verified: {}",
                setback.0.why.message
            );
            verification::finish(
                step,
                RemediationPhase::Expired,
                &Why::new(setback.0.why.reason, message),
            );
        } else {
            setback
                .0
                .record(step.keep_time(stable_for + TIME_TO_LOOK_AGAIN));
        }
    })
    .await
}
