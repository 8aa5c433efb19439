//! Reading requests and writing their progress.

use kube::api::ListParams;
use stanch_api::{
    EventType, Look, Managed, ObjectRef, RemediationPhase as Phase, RemediationRequest,
    RemediationSettings, names,
};
use stanch_decide::remediation::claims::same_target;
use stanch_runtime::{Cluster, ClusterError, Context};

pub async fn read_settings(cluster: &Cluster) -> Result<Option<RemediationSettings>, ClusterError> {
    cluster.get(None, names::DEFAULT).await
}

pub async fn read_request(
    context: &Context,
    look: &Look,
) -> Result<Option<RemediationRequest>, ClusterError> {
    let request: Option<RemediationRequest> = context.cluster.look(look).await?;
    if let Some(request) = &request {
        tracing::Span::current().record("incident", &request.spec.incident_ref.name);
    }
    Ok(request)
}

/// Every request that has not ended.
pub async fn open_requests(cluster: &Cluster) -> Result<Vec<RemediationRequest>, ClusterError> {
    let unfinished = Phase::TERMINAL
        .map(|phase| format!("status.phase!={phase}"))
        .join(",");
    cluster
        .list_with(None, ListParams::default().fields(&unfinished))
        .await
}

/// Every request for a target, from any namespace and incident.
pub async fn requests_for(
    cluster: &Cluster,
    target: &ObjectRef,
) -> Result<Vec<RemediationRequest>, ClusterError> {
    let by_name = ListParams::default().fields(&format!("spec.targetRef.name={}", target.name));
    let mut requests: Vec<RemediationRequest> = cluster.list_with(None, by_name).await?;
    requests.retain(|request| same_target(&request.spec.target_ref, target));
    Ok(requests)
}

/// Writes what was decided about `seen`, unless another look has moved it to a different phase.
pub async fn advance(
    context: &Context,
    seen: &RemediationRequest,
    change: impl Fn(&mut RemediationRequest) + Send + Sync,
) -> Result<Option<RemediationRequest>, ClusterError> {
    let from = seen.state().phase;
    let apply = |request: &mut RemediationRequest| {
        let applies = request.state().phase == from;
        if applies {
            change(request);
        }
        applies
    };
    let written = context.update_status(seen, apply).await?;
    if let Some(request) = written
        .as_ref()
        .filter(|request| request.state().phase != from)
    {
        let (phase, message) = (
            request.state().phase,
            request.state().message.as_deref().unwrap_or_default(),
        );
        tracing::info!(%from, to = %phase, why = message, "the request moved on");
        let needs_attention = matches!(
            phase,
            Phase::Denied | Phase::Failed | Phase::Expired | Phase::NeedsIntervention
        );
        let r#type = if needs_attention {
            EventType::Warning
        } else {
            EventType::Normal
        };
        context
            .record_event(request, r#type, &phase.to_string(), message)
            .await;
    }
    Ok(written)
}

/// Clears this function's wake on a request that it has nothing more to do for.
pub async fn stand_down(
    context: &Context,
    request: &RemediationRequest,
) -> Result<(), ClusterError> {
    advance(context, request, |request| {
        request.wake_at_mut().clear(context.function)
    })
    .await
    .map(drop)
}
