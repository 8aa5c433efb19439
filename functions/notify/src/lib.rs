//! Tells people of incidents. `stanch_decide::notify` explains who is told what, and when.

mod channel;
mod debts;
mod failure;
mod http;
mod issues;
mod round;
mod sender;
mod slack;

use futures::future::try_join_all;
use stanch_api::{Function, Incident, Kind, Look, Managed, Message, NotificationChannel};
use stanch_decide::notify::{self, index::Muting};
use stanch_runtime::{ClusterError, Context};

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Look(look) = message else {
        return Ok(());
    };
    match look.kind {
        Kind::Incident => Ok(wake_channels(&context, &look).await?),
        Kind::NotificationChannel => Ok(channel::reconcile(&context, &look).await?),
        _ => Ok(()),
    }
}

/// Has every channel that the incident owes a message come and collect it.
async fn wake_channels(context: &Context, look: &Look) -> Result<(), ClusterError> {
    tracing::Span::current().record("incident", &look.name);
    let mut incident = context.cluster.look::<Incident>(look).await?;
    if let Some(deleted) = incident.take_if(|it| it.metadata.deletion_timestamp.is_some()) {
        let channels: Vec<NotificationChannel> = context.cluster.list(None, "").await?;
        let written = context.update_status(&deleted, |incident| {
            notify::announce_deletion(incident, &channels, context.now());
            true
        });
        incident = written.await?;
    }
    let Some(incident) = incident else {
        return Ok(());
    };
    let Some(incident) = debts::relabel(context, incident, Muting::LiftAll).await? else {
        return Ok(());
    };
    let entries = incident.state().notifications.iter();
    let owed = entries.filter(|entry| entry.owed_since.is_some());
    try_join_all(owed.map(|entry| wake_channel(context, &entry.channel, &incident))).await?;
    let done = context.update_status(&incident, |incident| {
        incident.wake_at_mut().clear(Function::Notify);
        true
    });
    done.await.map(drop)
}

async fn wake_channel(
    context: &Context,
    name: &str,
    incident: &Incident,
) -> Result<(), ClusterError> {
    let Some(channel) = context
        .cluster
        .get::<NotificationChannel>(None, name)
        .await?
    else {
        return Ok(());
    };
    match notify::next_look(&channel, incident, context.now()) {
        Some(at) => context.wake_at(&channel, Function::Notify, at).await,
        None => Ok(()),
    }
}
