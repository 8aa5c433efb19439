//! The IncidentTrace: one ConfigMap that tells a resolved incident's whole story.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::json;
use stanch_api::{Incident, MAX_INCIDENT_REFERENCES, Managed, RemediationRequest, names};
use stanch_decide::notify::Brief;
use stanch_runtime::{ClusterError, Context};

const TRACE_KEY: &str = "trace.json";

pub async fn write(
    context: &Context,
    incident: &Incident,
    requests: &[RemediationRequest],
) -> Result<(), ClusterError> {
    let status = incident.state();
    let requests = requests
        .iter()
        .take(MAX_INCIDENT_REFERENCES)
        .map(|request| {
            let status = request.state();
            json!({
                "name": request.name_any(),
                "action": request.spec.action,
                "phase": status.phase,
                "message": status.message,
                "pullRequest": status.pull_request,
            })
        });
    let trace = json!({
        "apiVersion": names::API_VERSION,
        "kind": "IncidentTrace",
        "fingerprint": incident.spec.fingerprint,
        "incident": Brief::of(incident),
        "resolvedAt": status.resolved_at,
        "hypothesis": status.hypothesis,
        "analysisRecords": status.analysis_records,
        "requests": requests.collect::<Vec<_>>(),
        "timeline": status.timeline,
    });
    let mut labels = incident.spec.subject.workload_labels();
    labels.insert(names::TRACE_LABEL.to_owned(), "true".to_owned());
    let name = incident.name_any();
    let stored = ConfigMap {
        metadata: ObjectMeta {
            name: Some(format!(
                "{}-trace",
                name[..name.len().min(240)].trim_end_matches('.')
            )),
            namespace: incident.namespace(),
            labels: Some(labels),
            owner_references: incident.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        data: Some([(TRACE_KEY.to_owned(), format!("{trace:#}"))].into()),
        ..ConfigMap::default()
    };
    match context.cluster.apply(&stored, "stanch-triage").await {
        // Its namespace is going, and the incident with it.
        Err(ClusterError::Forbidden(why)) if why.contains("being terminated") => Ok(()),
        written => written.map(drop),
    }
}
