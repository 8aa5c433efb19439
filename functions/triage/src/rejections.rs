//! Keeping a request that bars its change from being proposed again, when its incident is deleted.

use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use stanch_api::{Function, Incident, Look, RemediationRequest, names};
use stanch_decide::remediation::rejection::{self, Fate};
use stanch_runtime::{ClusterError, Context};

pub async fn keep(context: &Context, request: &RemediationRequest) -> Result<(), ClusterError> {
    let cluster = &context.cluster;
    let of = &request.spec.incident_ref;
    let is_orphan = rejection::is_kept(request) && {
        let namespace = request.namespace();
        let incident = cluster
            .get::<Incident>(namespace.as_deref(), &of.name)
            .await?;
        incident.is_none_or(|incident| incident.metadata.uid.as_ref() != Some(&of.uid))
    };
    match rejection::fate(request, is_orphan, context.now()) {
        Fate::Leave => Ok(()),
        Fate::Detach => {
            let mut owners = request.owner_references().to_vec();
            owners.retain(|owner| owner.uid != of.uid);
            let annotations = json!({ names::KEPT_ANNOTATION: "true" });
            let metadata = json!({ "ownerReferences": owners, "annotations": annotations });
            cluster
                .patch(request, json!({ "metadata": metadata }))
                .await
                .map(drop)
        }
        Fate::KeepUntil(end) => context.wake_at(request, Function::Triage, end).await,
        Fate::Delete => cluster.delete(request).await,
    }
}

/// Does for the requests that were detached from a deleted incident what the garbage collector cannot.
pub async fn after_deletion(context: &Context, incident: &Look) -> Result<(), ClusterError> {
    let of_it = ListParams::default().fields(&format!("spec.incidentRef.name={}", incident.name));
    let namespace = incident.namespace.as_deref();
    let requests: Vec<RemediationRequest> = context.cluster.list_with(namespace, of_it).await?;
    for request in requests.iter().filter(|it| rejection::is_kept(it)) {
        keep(context, request).await?;
    }
    Ok(())
}
