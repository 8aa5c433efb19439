//! One look at one NotificationChannel: check it, and send what it is owed.

use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    EventType, Function, Incident, Look, Managed, NotificationChannel, READY, Silence,
};
use stanch_decide::notify::{
    self, Outcome, Round,
    index::{self, Muting},
};
use stanch_runtime::{ClusterError, Context};

use crate::{
    debts,
    failure::{Error, Failure},
    round::Courier,
    sender::Sender,
};

pub async fn reconcile(context: &Context, look: &Look) -> Result<(), ClusterError> {
    let Some(channel) = context.cluster.look::<NotificationChannel>(look).await? else {
        return Ok(());
    };
    let status = channel.state();
    let is_edited = status.observed_generation != channel.metadata.generation;
    let waits_until = status.wake_at.get(Function::Notify);
    if !is_edited && waits_until > Some(context.now()) {
        return Ok(());
    }
    // The wake stands, so this look is repeated if the other sender never finishes.
    if notify::is_claimed(&channel, context.now()) {
        return Ok(());
    }
    if status.round.is_none() {
        debts::adopt(context).await?;
    }
    if is_edited {
        debts::catch_up(context, &channel).await?;
    }
    let mut outcome = Outcome {
        muted_by: status.muted_by.clone(),
        ..Outcome::default()
    };
    if !is_edited && notify::is_rate_limited(&channel, context.now()) {
        outcome.again_at = status.retry_at.as_ref().map(|at| at.0);
    } else {
        match Box::pin(deliver(context, &channel, &mut outcome)).await {
            Ok(()) => outcome.is_checked = true,
            Err(Error::Overtaken) => return release(context, &channel, &outcome).await,
            Err(Error::Cluster(error)) => {
                release(context, &channel, &outcome).await?;
                return Err(error);
            }
            Err(Error::Channel(failure)) => {
                tracing::warn!(reason = failure.reason, problem = %failure.message, "the channel failed");
                outcome.failure = Some(failure);
            }
        }
    }
    let now = context.now();
    let written = context.update_status(&channel, |channel| {
        outcome.record(channel, now);
        true
    });
    let written = written.await?;
    if written.is_none() {
        release(context, &channel, &outcome).await?;
    }
    if let Some(written) = written
        && let Some(ready) = written.state().conditions.get(READY)
        && status.conditions.reason(READY) != Some(&ready.reason)
    {
        context
            .record_event(&written, EventType::Normal, &ready.reason, &ready.message)
            .await;
    }
    Ok(())
}

/// Ends a round whose outcome is not recorded, so that the next need not wait for its claim to lapse.
async fn release(
    context: &Context,
    channel: &NotificationChannel,
    outcome: &Outcome,
) -> Result<(), ClusterError> {
    if outcome.round.is_none() {
        return Ok(());
    }
    let Some(current) = context
        .cluster
        .look::<NotificationChannel>(&Look::at(channel))
        .await?
    else {
        return Ok(());
    };
    if current.state().round.as_ref().map(|round| round.number) == outcome.round {
        let ended = json!({ "status": { "round": { "until": null } } });
        context.cluster.patch_status(&current, ended).await?;
    }
    Ok(())
}

async fn deliver(
    context: &Context,
    channel: &NotificationChannel,
    outcome: &mut Outcome,
) -> Result<(), Error> {
    let (cluster, name) = (&context.cluster, channel.name_any());
    if let Err(error) = channel.spec.selectors() {
        return Err(Failure::new("InvalidSelector", error.to_string()).into());
    }
    let sender = Sender::new(cluster, &channel.spec).await?;
    let silences = cluster.list::<Silence>(None, "").await?;
    let now = context.now();
    let in_force = index::silences_in_force(&silences, now);
    if outcome.muted_by.as_ref() != Some(&in_force) {
        let is_muted = |it: &Incident| Silence::muting(&silences, it, now).is_some();
        let are_left = debts::unmute(context, &name, is_muted).await?;
        outcome.muted_by = are_left.then(|| in_force.clone());
    }
    let (incidents, has_more) = debts::read(context, &name).await?;
    let mut round = Round::plan(channel, &incidents, &silences, context.now());
    let has_progress =
        !(round.messages.is_empty() && round.dropped.is_empty() && round.muted.is_empty());
    if has_more && has_progress {
        round.look_again_at(now + index::NEXT_BATCH);
    }
    outcome.again_at = round.again_at;
    let mut courier = Courier {
        context,
        channel,
        sender: &sender,
        outcome,
    };
    courier.deliver(&round).await?;
    if !round.muted.is_empty() {
        outcome.muted_by = Some(in_force);
        let muted = round.muted.into_iter().cloned().collect();
        debts::relabel_all(context, muted, Muting::Mute(&name)).await?;
    }
    if outcome.delivered == 0 && outcome.again_at.is_none() {
        sender.check().await?;
    }
    Ok(())
}
