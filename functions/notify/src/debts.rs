//! Finding what one channel is owed, at a cost that does not grow with the number of incidents.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{ResourceExt, api::ListParams};
use stanch_api::{Function, Incident, Look, NotificationChannel, SREWatch, names};
use stanch_decide::notify::{
    self, Audience, Change,
    index::{self, Debt, Muting},
};
use stanch_runtime::{ClusterError, Context};

pub const CONCURRENT_WRITES: usize = 8;
/// How many urgent debts one round reads, and how many others.
pub const MAX_READ: usize = 500;
const MAX_CONFLICTS: usize = 10;

type Result<T> = std::result::Result<T, ClusterError>;

/// Brings the incident's labels and finalizer in line with its status. Gives it as it then stands.
pub async fn relabel(
    context: &Context,
    mut incident: Incident,
    muting: Muting<'_>,
) -> Result<Option<Incident>> {
    for _ in 0..MAX_CONFLICTS {
        let Some(patch) = index::patch(&incident, muting, context.now()) else {
            return Ok(Some(incident));
        };
        match context.cluster.patch(&incident, patch).await {
            Err(ClusterError::Conflict(_)) => {}
            patched => return patched,
        }
        match context.cluster.look(&Look::at(&incident)).await? {
            Some(current) => incident = current,
            None => return Ok(None),
        }
    }
    Err(ClusterError::Conflict("the incident keeps changing".into()))
}

pub async fn relabel_all(
    context: &Context,
    incidents: Vec<Incident>,
    muting: Muting<'_>,
) -> Result<Vec<Incident>> {
    let relabelled = stream::iter(incidents).map(|incident| relabel(context, incident, muting));
    let relabelled: Vec<_> = relabelled.buffered(CONCURRENT_WRITES).try_collect().await?;
    Ok(relabelled.into_iter().flatten().collect())
}

/// The channel's debts, and whether there may be more.
pub async fn read(context: &Context, channel: &str) -> Result<(Vec<Incident>, bool)> {
    let list = |debt: Debt| async move {
        let labels = debt.selector(channel);
        context
            .cluster
            .list_some::<Incident>(&labels, MAX_READ)
            .await
    };
    let (mut incidents, mut ordinary) =
        futures::try_join!(list(Debt::Urgent), list(Debt::Ordinary))?;
    let has_more = incidents.len().max(ordinary.len()) >= MAX_READ;
    // One that turns Critical between the two reads is in both.
    ordinary.retain(|it| incidents.iter().all(|urgent| urgent.uid() != it.uid()));
    incidents.extend(ordinary);
    // This also makes up for a crash between a status and its labels.
    Ok((
        relabel_all(context, incidents, Muting::Keep).await?,
        has_more,
    ))
}

/// Puts back on the channel's lists what `is_muted` no longer holds back. Says whether any is left.
pub async fn unmute(
    context: &Context,
    channel: &str,
    is_muted: impl Fn(&Incident) -> bool,
) -> Result<bool> {
    let labels = Debt::Muted.selector(channel);
    let muted: Vec<Incident> = context.cluster.list(None, &labels).await?;
    let (left, lifted): (Vec<_>, Vec<_>) = muted.into_iter().partition(is_muted);
    relabel_all(context, lifted, Muting::Lift(channel)).await?;
    Ok(!left.is_empty())
}

/// Gives their labels and finalizer to the incidents that an earlier version left without.
pub async fn adopt(context: &Context) -> Result<()> {
    for fields in ["status.unsent=true", Incident::OPEN] {
        let params = ListParams::default().fields(fields);
        let incidents = context.cluster.list_with(None, params).await?;
        relabel_all(context, incidents, Muting::Keep).await?;
    }
    Ok(())
}

/// A new or widened channel is owed what is open now.
pub async fn catch_up(context: &Context, channel: &NotificationChannel) -> Result<()> {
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
        // Only `triage` may read a workload's labels.
        if channel.spec.has_selectors() {
            return context.wake(&seen, Function::Triage).await;
        }
        let key = (
            seen.namespace(),
            seen.labels().get(names::WATCH_LABEL).cloned(),
        );
        let audience = Audience {
            channels: std::slice::from_ref(channel),
            named: named.get(&key).map(Vec::as_slice).unwrap_or_default(),
            profile: None,
        };
        let written = context.update_status(&seen, |incident| {
            notify::announce(incident, audience, Change::None, now);
            true
        });
        if let Some(written) = written.await? {
            relabel(context, written, Muting::Keep).await?;
        }
        Ok(())
    };
    let open = stream::iter(open).map(Ok);
    open.try_for_each_concurrent(CONCURRENT_WRITES, announce)
        .await
}
