//! The labels that mirror an incident's status, and the annotations that have been acted on.

use kube::ResourceExt;
use serde_json::{Map, Value, json};
use stanch_api::{Incident, IncidentPhase as Phase, Managed, names};

/// The merge patch that brings the incident's metadata in line with its status, if it is not.
pub fn metadata_patch(incident: &Incident) -> Option<Value> {
    let status = incident.state();
    let mirrored = [
        (names::PHASE_LABEL, Some(status.phase.to_string())),
        (
            names::SEVERITY_LABEL,
            status.severity.map(|s| s.to_string()),
        ),
    ];
    let labels: Map<_, _> = mirrored
        .into_iter()
        .filter(|(key, value)| incident.labels().get(*key) != value.as_ref())
        .map(|(key, value)| (key.to_owned(), json!(value)))
        .chain(crate::notify::index::new_debts(incident))
        .collect();
    let spent = [
        (
            names::REINVESTIGATE_ANNOTATION,
            status.phase == Phase::Investigating || status.phase.is_closed(),
        ),
        (names::HOLD_ANNOTATION, !incident.is_held()),
        // It ended that page. A relapse is another.
        (
            names::END_PAGE_ANNOTATION,
            !crate::notify::is_failing(incident),
        ),
    ];
    let annotations: Map<_, _> = spent
        .into_iter()
        .filter(|(key, is_spent)| *is_spent && incident.annotations().contains_key(*key))
        .map(|(key, _)| (key.to_owned(), Value::Null))
        .collect();
    (!labels.is_empty() || !annotations.is_empty())
        .then(|| json!({ "metadata": { "labels": labels, "annotations": annotations } }))
}
