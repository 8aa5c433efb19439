//! Reading from the cluster what Stanch did in a scenario.

use anyhow::{Result, ensure};
use stanch_api::{AnalysisRecord, Incident, Managed, RemediationRequest, names::SYSTEM_NAMESPACE};
use stanch_decide::detection::class_now;
use stanch_runtime::Cluster;

use crate::{
    scenario::{Scenario, Step},
    score::{Opened, Seen},
};

/// A scenario and its number.
pub type Case<'a> = (usize, &'a Scenario);

/// Numbered, so that a scenario's name cannot give its answer away.
pub fn namespace_of(index: usize) -> String {
    format!("case-{index}")
}

fn is_about((index, scenario): Case, incident: &Incident) -> bool {
    let subject = &incident.spec.subject;
    let adds_it = |step: &Step| matches!(step, Step::Node { name, .. } if *name == subject.name);
    match &subject.namespace {
        Some(namespace) => *namespace == namespace_of(index),
        None => scenario.runs_alone() || scenario.steps.iter().any(adds_it),
    }
}

/// Every incident. One that belongs to none of the cases would go unmarked, so it is an error.
pub async fn explained_incidents(cluster: &Cluster, cases: &[Case<'_>]) -> Result<Vec<Incident>> {
    let incidents: Vec<Incident> = cluster.list(None, "").await?;
    for incident in &incidents {
        let (subject, reason) = (&incident.spec.subject, &incident.spec.reason);
        let is_explained = cases.iter().any(|&case| is_about(case, incident));
        ensure!(is_explained, "no scenario explains {reason} on {subject}");
    }
    Ok(incidents)
}

pub async fn observe(cluster: &Cluster, incidents: &[Incident], case: Case<'_>) -> Result<Seen> {
    let requests: Vec<RemediationRequest> = cluster.list(None, "").await?;
    let mut seen = Seen::default();
    for incident in incidents.iter().filter(|incident| is_about(case, incident)) {
        let hypothesis = incident.state().hypothesis.as_ref();
        seen.incidents.push(Opened {
            class: class_now(incident),
            reason: incident.spec.reason.clone(),
            cause: hypothesis.map(|h| h.cause.to_string()),
            next_step: hypothesis
                .map(|h| h.next_step.to_string())
                .unwrap_or_default(),
        });
        let is_its = |request: &&RemediationRequest| {
            Some(&request.spec.incident_ref.uid) == incident.metadata.uid.as_ref()
        };
        let its = requests.iter().filter(is_its);
        seen.actions.extend(its.map(|r| r.spec.action.clone()));
        for name in &incident.state().analysis_records {
            let stored = cluster.get(Some(SYSTEM_NAMESPACE), name).await?;
            let record = stored.as_ref().and_then(AnalysisRecord::from_config_map);
            seen.records.extend(record);
        }
    }
    Ok(seen)
}
