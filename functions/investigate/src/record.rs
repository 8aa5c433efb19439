//! Storing an investigation's record and evidence in a ConfigMap that the Incident owns.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use stanch_api::{AnalysisRecord, Incident, MAX_INCIDENT_REFERENCES, Managed, names};
use stanch_decide::evidence::Evidence;
use stanch_runtime::{ClusterError, Context};

const MAX_EVIDENCE_BYTES: usize = 48 << 10;

/// Gives the record's name, which is the same for every attempt at one dispatch.
pub(crate) async fn store(
    context: &Context,
    incident: &Incident,
    record: &AnalysisRecord,
    evidence: &Evidence,
) -> Result<String, ClusterError> {
    let earlier = &incident.state().analysis_records;
    let identity = serde_json::to_vec(&(incident.uid(), earlier.last()))?;
    let suffix = format!("analysis-{}", &names::sha256_hex(&identity)[..10]);
    let name = names::dns_label(&incident.name_any(), &suffix);
    let data = [
        (AnalysisRecord::RECORD_KEY, serde_json::to_string(record)?),
        (
            AnalysisRecord::EVIDENCE_KEY,
            evidence.render(MAX_EVIDENCE_BYTES).into(),
        ),
    ];
    let stored = ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.clone()),
            namespace: incident.namespace(),
            owner_references: Some(incident.owner_ref(&()).into_iter().collect()),
            ..ObjectMeta::default()
        },
        data: Some(data.map(|(key, text)| (key.to_owned(), text)).into()),
        ..ConfigMap::default()
    };
    context.cluster.apply(&stored, "stanch-investigate").await?;
    if earlier.len() >= MAX_INCIDENT_REFERENCES {
        delete(context, incident, &earlier[0]).await?;
    }
    Ok(name)
}

/// The name comes from status, so only a ConfigMap that this incident owns is believed to be a record.
async fn delete(context: &Context, incident: &Incident, name: &str) -> Result<(), ClusterError> {
    let namespace = incident.namespace();
    let found: Option<ConfigMap> = context.cluster.get(namespace.as_deref(), name).await?;
    let is_ours = |map: &ConfigMap| {
        let mut owners = map.owner_references().iter();
        owners.any(|owner| Some(&owner.uid) == incident.meta().uid.as_ref())
    };
    match found.filter(is_ours) {
        Some(record) => context.cluster.delete(&record).await,
        None => Ok(()),
    }
}

/// Appends to one of the incident's bounded lists, once.
pub(crate) fn remember(list: &mut Vec<String>, name: Option<&String>) {
    list.extend(name.filter(|name| !list.contains(name)).cloned());
    list.drain(..list.len().saturating_sub(MAX_INCIDENT_REFERENCES));
}
