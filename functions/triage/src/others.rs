//! The other objects whose changes move incidents: requests, findings, policies and endpoints.

use std::collections::{HashMap, hash_map::Entry};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::SignedDuration;
use kube::{ResourceExt, api::ListParams};
use stanch_api::{
    EventType, Function, Incident, IncidentPhase as Phase, IncidentRef, Kind, Look, Managed,
    RemediationRequest, SensitiveDataFinding, names,
};
use stanch_decide::triage;
use stanch_runtime::{ClusterError, Context};

use crate::{incident, surroundings};

const CONCURRENT_WAKES: usize = 8;
/// Nothing watches namespaces, so a finding asks this often whether its workload's is still there.
const CHECK_ACTIVE: SignedDuration = SignedDuration::from_mins(10);
const CHECK_CLEARED: SignedDuration = SignedDuration::from_hours(24);

async fn incidents(
    context: &Context,
    namespace: Option<&str>,
    fields: &str,
) -> Result<Vec<Incident>, ClusterError> {
    let params = ListParams::default().fields(fields);
    context.cluster.list_with(namespace, params).await
}

async fn wake_all(context: &Context, incidents: Vec<Incident>) -> Result<(), ClusterError> {
    let wake = |incident| async move { context.wake(&incident, Function::Triage).await };
    let wakes = stream::iter(incidents).map(Ok);
    wakes.try_for_each_concurrent(CONCURRENT_WAKES, wake).await
}

pub async fn carry_request_news(context: &Context, look: &Look) -> anyhow::Result<()> {
    let Some(request) = context.cluster.look::<RemediationRequest>(look).await? else {
        let following = format!("status.remediation.name={}", look.name);
        let following = incidents(context, look.namespace.as_deref(), &following).await?;
        return Ok(wake_all(context, following).await?);
    };
    let IncidentRef { name, uid } = request.spec.incident_ref.clone();
    let incident = Look::new(Kind::Incident, look.namespace.clone(), name, uid);
    incident::reconcile(context, &incident).await?;
    let done = context.update_status(&request, |request| {
        request.wake_at_mut().clear(Function::Triage);
        true
    });
    done.await?;
    Ok(crate::rejections::keep(context, &request).await?)
}

pub async fn follow_finding(context: &Context, look: &Look) -> anyhow::Result<()> {
    let namespace = look.namespace.as_deref();
    let Some(finding) = context.cluster.look::<SensitiveDataFinding>(look).await? else {
        let blocked = format!("status.phase={}", Phase::ManualReviewRequired);
        return Ok(wake_all(context, incidents(context, namespace, &blocked).await?).await?);
    };
    let subject = &finding.spec.subject;
    if context.cluster.has_lost_namespace(subject).await? {
        return Ok(context.cluster.delete(&finding).await?);
    }
    let mut affected: Vec<Incident> = context
        .cluster
        .list(namespace, &subject.workload_selector())
        .await?;
    // Detected ones too when it is cleared: one may be on its way to being blocked by it.
    affected.retain(|incident| {
        incident.spec.subject.has_name_of(subject)
            && !triage::is_unborn(incident)
            && matches!(
                incident.state().phase,
                Phase::Detected | Phase::ManualReviewRequired
            )
    });
    wake_all(context, affected).await?;

    let (phase, now) = (finding.phase(), context.now());
    let message = if finding.is_active() {
        format!("{subject} showed a secret. Rotate it, then run `stanch ack`")
    } else {
        "A person has looked, so it blocks nothing".to_owned()
    };
    let pause = if finding.is_active() {
        CHECK_ACTIVE
    } else {
        CHECK_CLEARED
    };
    let next_check = subject.namespace.as_ref().map(|_| now + pause);
    let written = context.update_status(&finding, |finding| {
        finding.mark_observed();
        let is_active = finding.is_active();
        let status = finding.state_mut();
        status.phase = phase;
        status
            .conditions
            .set("Active", is_active, &phase.to_string(), &message, now);
        match next_check {
            Some(at) => status.wake_at.set(Function::Triage, at),
            None => status.wake_at.clear(Function::Triage),
        }
        true
    });
    if written
        .await?
        .is_some_and(|written| written.state().conditions != finding.state().conditions)
    {
        context
            .record_event(&finding, EventType::Normal, &phase.to_string(), &message)
            .await;
    }
    Ok(())
}

/// Wakes the escalated incidents whose fix a RemediationPolicy may have come to allow.
pub async fn wake_awaiting_policy(context: &Context) -> anyhow::Result<()> {
    let diagnosed = format!("status.phase={}", Phase::Hypothesized);
    let (mut waiting, policies) = futures::try_join!(
        incidents(context, None, &diagnosed),
        context.cluster.list(None, ""),
    )?;
    waiting.retain(|incident| triage::may_be_allowed_now(incident, &policies));
    Ok(wake_all(context, waiting).await?)
}

/// Wakes only the incidents that a change lets move, so that it does not cost a look at each.
pub async fn wake_affected(context: &Context, changed: Kind) -> anyhow::Result<()> {
    let candidates = match changed {
        Kind::InvestigationPolicy => "status.phase!=Investigating,status.phase!=Hypothesized",
        Kind::LLMEndpoint => "status.phase=Detected",
        _ => "status.phase=Suppressed",
    };
    let mut by_watch = HashMap::new();
    let mut affected = Vec::new();
    for incident in incidents(context, None, candidates).await? {
        let watch = incident.labels().get(names::WATCH_LABEL).cloned();
        let (policy, model) = match by_watch.entry((incident.namespace(), watch)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let governance = context.cluster.governance(&incident).await?;
                let model = surroundings::model(context, &governance).await?;
                unknown.insert((governance.policy, model))
            }
        };
        if triage::is_affected(&incident, policy, model, context.now()) {
            affected.push(incident);
        }
    }
    Ok(wake_all(context, affected).await?)
}
