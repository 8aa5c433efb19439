//! One look at one Incident.

use futures::future::join_all;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{EventType, Incident, Look, Managed, TimelineEntry, names};
use stanch_decide::triage::{self, Surroundings};
use stanch_runtime::Context;

use crate::{surroundings, trace};

/// Each attempt that is lost was lost to a change of phase or request, and those are few.
const MAX_ATTEMPTS: usize = 8;

pub async fn reconcile(context: &Context, look: &Look) -> anyhow::Result<()> {
    tracing::Span::current().record("incident", &look.name);
    for _ in 0..MAX_ATTEMPTS {
        let incident = context.cluster.look::<Incident>(look).await?;
        if incident.is_none() {
            return Ok(crate::rejections::after_deletion(context, look).await?);
        }
        if let Some(abandoned) = incident
            .as_ref()
            .filter(|incident| triage::is_abandoned(incident, context.now()))
        {
            return Ok(context.cluster.delete(abandoned).await?);
        }
        let Some(incident) = incident.filter(|incident| !triage::is_unborn(incident)) else {
            return Ok(());
        };
        let around = Box::pin(surroundings::read(context, &incident)).await?;
        if triage::is_expired(&incident, &around, context.now()) {
            tracing::info!("deleting the incident, whose retention has ended");
            return Ok(context.cluster.delete(&incident).await?);
        }
        if let Some((incident, happened)) = advance(context, &incident, &around).await? {
            return publish(context, &incident, &happened).await;
        }
    }
    anyhow::bail!("the incident keeps changing")
}

/// Gives `None` if the incident has moved on since its surroundings were read.
async fn advance(
    context: &Context,
    seen: &Incident,
    around: &Surroundings,
) -> anyhow::Result<Option<(Incident, Vec<TimelineEntry>)>> {
    // What follows from a verdict comes before the write that takes the verdict, so that a crash
    // in between repeats it and cannot skip it.
    for request in triage::to_cancel(seen, &around.requests) {
        let cancel = json!({ "metadata": { "annotations": { names::CANCEL_ANNOTATION: "true" } } });
        context.cluster.patch(request, cancel).await?;
    }
    let now = context.now();
    let mut planned = seen.clone();
    triage::advance(&mut planned, around, now);
    if planned.state().resolved_at != seen.state().resolved_at {
        trace::write(context, &planned, &around.requests).await?;
    }
    // The old object's request holds the lock that the new one's needs, until its owner ends it.
    if triage::is_replaced(&planned) && !triage::is_replaced(seen) {
        for request in &around.requests {
            if let Some(owner) = request.state().owner() {
                context.wake(request, owner).await?;
            }
        }
    }

    let mut happened = Vec::new();
    let written = context.update_status(seen, |current| {
        if !is_same_story(seen, current) {
            return false;
        }
        happened = triage::advance(current, around, now);
        current.state().phase == planned.state().phase
    });
    Ok(written.await?.map(|incident| (incident, happened)))
}

/// Counts and deliveries change all the time, and change nothing that was read.
fn is_same_story(seen: &Incident, current: &Incident) -> bool {
    let (seen, current) = (seen.state(), current.state());
    seen.phase == current.phase
        && seen.verdict == current.verdict
        && seen.timeline == current.timeline
        && seen.remediation == current.remediation
}

async fn publish(
    context: &Context,
    incident: &Incident,
    happened: &[TimelineEntry],
) -> anyhow::Result<()> {
    let events = happened.iter().map(
        |TimelineEntry {
             reason, message, ..
         }| {
            tracing::info!(reason, namespace = incident.namespace(), "{message}");
            // A Warning would be a signal, and open an incident about the incident.
            context.record_event(incident, EventType::Normal, reason, message)
        },
    );
    let labels = async {
        match triage::metadata_patch(incident) {
            Some(patch) => context.cluster.patch(incident, patch).await.map(drop),
            None => Ok(()),
        }
    };
    Ok(futures::join!(labels, join_all(events)).0?)
}
