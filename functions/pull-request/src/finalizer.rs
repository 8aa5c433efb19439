//! The finalizer that keeps a deleted request until its pull request is closed. It goes on before
//! the first write to Git, so a request without it has nothing on the host.

use kube::ResourceExt;
use serde_json::json;
use stanch_api::{RemediationRequest, names::CLOSE_FINALIZER};
use stanch_decide::remediation::ending::is_awaited;
use stanch_runtime::{ClusterError, Context};

pub async fn add(context: &Context, request: &mut RemediationRequest) -> Result<(), ClusterError> {
    let with_ours = request
        .finalizers()
        .iter()
        .map(String::as_str)
        .chain([CLOSE_FINALIZER])
        .collect();
    let gone = || ClusterError::NotFound("the request was deleted".into());
    *request = write(context, request, with_ours).await?.ok_or_else(gone)?;
    Ok(())
}

pub async fn must_stay(
    context: &Context,
    request: &RemediationRequest,
) -> Result<bool, ClusterError> {
    if request.metadata.deletion_timestamp.is_none() || !request.is_held_for_cleanup() {
        return Ok(false);
    }
    let incident = crate::inputs::incident(&context.cluster, request).await?;
    Ok(incident.is_some_and(|incident| is_awaited(request, &incident, context.now())))
}

pub async fn remove(
    context: &Context,
    request: &mut RemediationRequest,
) -> Result<(), ClusterError> {
    // The functions that a transition wakes write to the request at just this moment.
    for _ in 0..5 {
        if !request.is_held_for_cleanup() {
            return Ok(());
        }
        let others = request
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|other| *other != CLOSE_FINALIZER)
            .collect();
        let current = match write(context, request, others).await {
            Err(ClusterError::Conflict(_)) => {
                context.cluster.look(&stanch_api::Look::at(request)).await?
            }
            written => written?,
        };
        let Some(current) = current else {
            return Ok(());
        };
        *request = current;
    }
    Err(ClusterError::Conflict("the request keeps changing".into()))
}

async fn write(
    context: &Context,
    request: &RemediationRequest,
    finalizers: Vec<&str>,
) -> Result<Option<RemediationRequest>, ClusterError> {
    let metadata =
        json!({ "finalizers": finalizers, "resourceVersion": request.resource_version() });
    context
        .cluster
        .patch(request, json!({ "metadata": metadata }))
        .await
}
