//! `detect`: signals become deduplicated Incidents and SensitiveDataFindings.

mod incidents;
mod live;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;
use jiff::SignedDuration;
use kube::ResourceExt;
use stanch_api::{DetectionPolicy, Function, Incident, IncidentPhase, Managed, Message, SREWatch};
use stanch_decide::detection::{
    Fault,
    episode::{self, Step},
    judge::{Court, home_of},
    storm,
};
use stanch_runtime::{ClusterError, Context};

use crate::incidents::Freshness;

/// Another writer can get in first only by closing or creating the incident, which is rare.
const MAX_ATTEMPTS: usize = 3;

pub async fn handle(context: Context, message: Message) -> anyhow::Result<()> {
    let Message::Signals(heard) = message else {
        return Ok(());
    };
    let cluster = &context.cluster;
    let (identity, watches, mut snapshot) = tokio::try_join!(
        cluster.uid(),
        cluster.list::<SREWatch>(None, ""),
        live::read(cluster, &heard.signals)
    )?;
    let objects = heard.signals.iter().flat_map(|signal| &signal.sources);
    let homes: BTreeSet<_> = objects
        .map(|source| home_of(&source.about.object))
        .collect();
    let mut policies = BTreeMap::new();
    for watch in &watches {
        let scope = watch.scope();
        let named = &watch.spec.detection_policy_ref;
        if homes.iter().any(|&home| scope.covers(home)) && !policies.contains_key(named) {
            let policy: Option<DetectionPolicy> = cluster.policy_in_force(named.as_deref()).await?;
            policies.insert(
                named.clone(),
                policy.map(|policy| policy.spec).unwrap_or_default(),
            );
        }
    }
    if watches
        .iter()
        .any(|watch| watch.spec.namespace_selector.is_some())
    {
        live::read_namespaces(cluster, homes.into_iter().flatten(), &mut snapshot).await?;
    }
    let court = Court {
        cluster: identity,
        snapshot: &snapshot,
        watches: &watches,
        policies: &policies,
        now: context.now(),
    };

    let mut by_subject: BTreeMap<_, Vec<Fault>> = BTreeMap::new();
    for fault in court.faults(&heard.signals) {
        by_subject
            .entry(fault.spec.subject.clone())
            .or_default()
            .push(fault);
    }
    for faults in by_subject.into_values() {
        match record(&context, identity, faults).await {
            // The namespace is being deleted, and its SREWatch with it.
            Err(ClusterError::Forbidden(why)) if why.contains("being terminated") => {}
            recorded => recorded.context("cannot record an incident")?,
        }
    }
    Ok(())
}

/// Records the faults of one subject, with one status write for each incident that they change.
async fn record(context: &Context, identity: &str, faults: Vec<Fault>) -> Result<(), ClusterError> {
    // A finding blocks only the incidents that it precedes.
    for fault in &faults {
        for (source, kinds) in &fault.secrets {
            context
                .cluster
                .record_finding(&fault.watch.0, &fault.spec.subject, *source, kinds)
                .await?;
        }
    }
    if faults.iter().all(|fault| fault.occurrences.is_empty()) {
        return Ok(());
    }
    let (cluster, now) = (&context.cluster, context.now());
    let known = incidents::of(cluster, &faults, Freshness::Cached).await?;
    let (mut own, mut folded, mut open) = (Vec::new(), Vec::new(), None);
    for fault in faults {
        if storm::may_fold(&fault, &known, now) {
            let count = match open {
                Some(count) => count,
                None => incidents::count_minor(cluster, &fault.watch).await?,
            };
            if let Some(fault) = storm::fold(&fault, count, identity) {
                open = Some(count);
                folded.push(fault);
                continue;
            }
            open = Some(count + 1);
        }
        own.push(fault);
    }
    count_or_open(context, &own, known).await?;
    let Some(open) = open.filter(|_| !folded.is_empty()) else {
        return Ok(());
    };
    let mut known = incidents::of(cluster, &folded, Freshness::Cached).await?;
    let home = folded[0].spec.subject.clone();
    let widen = |fault| storm::widen(fault, &known, open, identity, now);
    let folded: Vec<_> = folded.into_iter().map(widen).collect();
    if folded.iter().any(|fault| fault.spec.subject != home) {
        known = incidents::of(cluster, &folded, Freshness::Cached).await?;
    }
    count_or_open(context, &folded, known).await
}

/// Counting is guarded by a compare-and-swap, so it may start from a cache. Opening is not.
async fn count_or_open(
    context: &Context,
    faults: &[Fault],
    mut incidents: Vec<Incident>,
) -> Result<(), ClusterError> {
    let opens = |fault| {
        matches!(
            episode::step(fault, &incidents, context.now()),
            Step::Open(_)
        )
    };
    if faults.iter().any(opens) {
        incidents = incidents::of(&context.cluster, faults, Freshness::Current).await?;
    }
    for _ in 1..MAX_ATTEMPTS {
        match try_to_record(context, faults, incidents).await {
            Err(ClusterError::Conflict(_)) => {}
            done => return done,
        }
        incidents = incidents::of(&context.cluster, faults, Freshness::Current).await?;
    }
    try_to_record(context, faults, incidents).await
}

async fn try_to_record(
    context: &Context,
    faults: &[Fault],
    mut incidents: Vec<Incident>,
) -> Result<(), ClusterError> {
    let now = context.now();
    let mut assigned: BTreeMap<usize, Vec<&Fault>> = BTreeMap::new();
    for fault in faults {
        let index = match episode::step(fault, &incidents, now) {
            Step::Skip => continue,
            Step::Count(index) => index,
            Step::Open(incident) => {
                // First, so that a crash repeats it.
                let earlier: Vec<_> = episode::of_namesakes(fault, &incidents).collect();
                for earlier in earlier {
                    context.wake(earlier, Function::Triage).await?;
                }
                incidents.push(context.cluster.create(&*incident).await?);
                tracing::info!(incident = incident.name_any(), class = %fault.class, subject = %fault.spec.subject, "opened an incident");
                incidents.len() - 1
            }
        };
        assigned.entry(index).or_default().push(fault);
    }
    for (index, faults) in assigned {
        let seen = &incidents[index];
        tracing::Span::current().record("incident", seen.name_any());
        let cooldown = cooldown_of(context, seen).await?;
        let was_closed = seen.state().phase.is_closed();
        let count = |incident: &mut Incident| {
            for fault in &faults {
                episode::count_into(incident, fault, &incidents, cooldown, now);
            }
            incident.state().phase.is_closed() == was_closed
        };
        if context.update_status(seen, count).await?.is_none() {
            return Err(ClusterError::Conflict(format!(
                "{} was closed or deleted meanwhile",
                seen.name_any()
            )));
        }
    }
    Ok(())
}

/// Only these two phases have a use for it, which spares the others two reads.
async fn cooldown_of(
    context: &Context,
    incident: &Incident,
) -> Result<SignedDuration, ClusterError> {
    Ok(match incident.state().phase {
        IncidentPhase::Hypothesized | IncidentPhase::Suppressed => {
            context
                .cluster
                .governance(incident)
                .await?
                .policy
                .cooldown
                .0
        }
        _ => stanch_api::InvestigationPolicySpec::default().cooldown.0,
    })
}
