//! One look at one NotificationChannel: check it, and send what it is owed.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{ResourceExt, api::ListParams};
use stanch_api::{
    EventType, Function, Incident, Look, Managed, NotificationChannel, READY, SREWatch, Silence,
    names,
};
use stanch_decide::notify::{self, Change, Outcome, Round};
use stanch_runtime::{ClusterError, Context};

use crate::{failure::Error, round::Courier, sender::Sender};

const CONCURRENT_WRITES: usize = 8;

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
    if is_edited {
        catch_up(context, &channel).await?;
    }
    let mut outcome = Outcome::default();
    let is_resting = !is_edited
        && status
            .retry_at
            .as_ref()
            .is_some_and(|at| at.0 > context.now());
    if is_resting {
        outcome.again_at = status.retry_at.as_ref().map(|at| at.0);
    } else {
        match deliver(context, &channel, &mut outcome).await {
            Ok(()) => outcome.is_checked = true,
            Err(Error::Cluster(error)) => return Err(error),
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
    if let Some(written) = written.await?
        && let Some(ready) = written.state().conditions.get(READY)
        && status.conditions.reason(READY) != Some(&ready.reason)
    {
        context
            .record_event(&written, EventType::Normal, &ready.reason, &ready.message)
            .await;
    }
    Ok(())
}

async fn deliver(
    context: &Context,
    channel: &NotificationChannel,
    outcome: &mut Outcome,
) -> Result<(), Error> {
    let cluster = &context.cluster;
    let sender = Sender::new(cluster, &channel.spec).await?;
    let unsent = ListParams::default().fields("status.unsent=true");
    let (incidents, silences) = futures::try_join!(
        cluster.list_with::<Incident>(None, unsent),
        cluster.list::<Silence>(None, ""),
    )?;
    let round = Round::plan(channel, &incidents, &silences, context.now());
    outcome.again_at = round.again_at;
    let mut courier = Courier {
        context,
        channel,
        sender: &sender,
        outcome,
    };
    courier.deliver(&round).await?;
    if outcome.delivered == 0 && outcome.again_at.is_none() {
        sender.check().await?;
    }
    Ok(())
}

/// A new or widened channel is owed what is open now.
async fn catch_up(context: &Context, channel: &NotificationChannel) -> Result<(), ClusterError> {
    let cluster = &context.cluster;
    let (open, watches) = futures::try_join!(
        cluster.list_with::<Incident>(None, ListParams::default().fields(Incident::OPEN)),
        cluster.list::<SREWatch>(None, ""),
    )?;
    let named: &HashMap<_, _> = &watches
        .into_iter()
        .map(|watch| {
            let key = (
                watch.namespace(),
                Some(names::label_value(&watch.name_any())),
            );
            (key, watch.spec.notification_channel_refs)
        })
        .collect();
    let now = context.now();
    let announce = |seen: Incident| async move {
        let key = (
            seen.namespace(),
            seen.labels().get(names::WATCH_LABEL).cloned(),
        );
        let named = named.get(&key).map(Vec::as_slice).unwrap_or_default();
        let written = context.update_status(&seen, |incident| {
            notify::announce(
                incident,
                std::slice::from_ref(channel),
                named,
                Change::None,
                now,
            );
            true
        });
        written.await.map(drop)
    };
    let open = stream::iter(open).map(Ok);
    open.try_for_each_concurrent(CONCURRENT_WRITES, announce)
        .await
}
