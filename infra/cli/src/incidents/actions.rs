//! A person's word on an incident or a finding. Each is one patch that `triage` then acts on.

use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use stanch_api::{
    Decision, Incident, IncidentPhase, Managed, SensitiveDataFinding, incident_condition, names,
};
use stanch_runtime::Cluster;

use super::{Named, Signature, path_of, refuse};
use crate::output::print;

/// Resolve an incident
#[derive(clap::Args)]
pub struct GiveVerdict {
    #[command(flatten)]
    pub(super) incident: Named,
    #[arg(ignore_case = true)]
    decision: Judgement,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Judgement {
    /// The diagnosis is right. An open pull request stays open
    #[value(alias = "confirm")]
    Confirmed,
    /// The diagnosis is wrong. An open pull request is closed
    #[value(alias = "reject")]
    Rejected,
}

fn why_closed(incident: &Incident) -> Option<String> {
    let verdict = incident.state().verdict.as_ref()?;
    Some(format!(
        "{} already has the verdict {}",
        path_of(incident),
        verdict.decision
    ))
}

/// The name of the request that is still under way.
fn running_request(incident: &Incident) -> Option<&str> {
    let request = incident.state().remediation.as_ref()?;
    (!request.phase.is_terminal()).then_some(&request.name)
}

/// What a Confirmed verdict leaves open while the workload is down.
fn still_down(incident: &Incident) -> String {
    if !(incident.state().conditions).is_false(incident_condition::RECOVERED) {
        return String::new();
    }
    let subject = &incident.spec.subject;
    format!(" Stanch has not seen {subject} recover, so a page for it stays open until it does.")
}

fn still_running(incident: &Incident) -> String {
    running_request(incident).map_or(String::new(), |request| {
        let namespace = incident.metadata.namespace.as_deref().unwrap_or_default();
        format!(" Its fix goes on; `stanch cancel -n {namespace} {request}` stops it.")
    })
}

impl GiveVerdict {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let incident: Incident = self.incident.find(cluster).await?;
        if let Some(why) = why_closed(&incident) {
            return refuse(&why);
        }
        let (decision, consequence) = match self.decision {
            Judgement::Confirmed => (
                Decision::Confirmed,
                still_down(&incident) + &still_running(&incident),
            ),
            Judgement::Rejected => {
                let stopped =
                    running_request(&incident).map(|r| format!(" Its request {r} is cancelled."));
                (Decision::Rejected, stopped.unwrap_or_default())
            }
        };
        let by = self.signature.by(cluster).await?;
        let verdict = json!({ "decision": decision, "by": by, "note": self.signature.note });
        let patch = json!({ "status": { "verdict": verdict } });
        cluster.patch_status(&incident, patch).await?;
        print(&format!(
            "{} is {decision}.{consequence}\n",
            path_of(&incident)
        ))
    }
}

pub(super) async fn annotate(
    cluster: &Cluster,
    incident: &Incident,
    annotation: &str,
    value: bool,
) -> anyhow::Result<()> {
    let patch = json!({ "metadata": { "annotations": { annotation: value.to_string() } } });
    cluster
        .patch(incident, patch)
        .await?
        .context("the incident is gone")?;
    Ok(())
}

pub async fn hold(cluster: &Cluster, named: &Named) -> anyhow::Result<ExitCode> {
    let incident: Incident = named.find(cluster).await?;
    if let Some(why) = why_closed(&incident) {
        return refuse(&why);
    }
    annotate(cluster, &incident, names::HOLD_ANNOTATION, true).await?;
    let (name, running) = (path_of(&incident), still_running(&incident));
    print(&format!(
        "{name} is held until `stanch release`.{running}\n"
    ))
}

pub async fn release(cluster: &Cluster, named: &Named) -> anyhow::Result<ExitCode> {
    let incident: Incident = named.find(cluster).await?;
    let (name, status) = (path_of(&incident), incident.state());
    let blocking = status
        .conditions
        .get(incident_condition::SENSITIVE_DATA_BLOCKING);
    let blocking = blocking
        .filter(|found| status.conditions.is_true(&found.r#type))
        .map(|found| format!("{}. `stanch ack` clears that.", found.message));
    let is_set_by_hand = status.phase == IncidentPhase::ManualReviewRequired && blocking.is_none();
    if let Some(why) = why_closed(&incident) {
        return refuse(&why);
    }
    let blocking = blocking.map_or(String::new(), |why| format!(" {why}"));
    if !incident.is_held() && !is_set_by_hand {
        return refuse(&format!("nobody holds {name}.{blocking}"));
    }
    // "false", and not removal, so that it also releases a phase that an admin set directly.
    annotate(cluster, &incident, names::HOLD_ANNOTATION, false).await?;
    print(&format!("{name} is released.{blocking}\n"))
}

/// Clear a SensitiveDataFinding, so that the incidents it blocks go on
#[derive(clap::Args)]
pub struct Ack {
    #[command(flatten)]
    pub(super) finding: Named,
    /// It was no secret
    #[arg(long)]
    false_positive: bool,
    #[command(flatten)]
    signature: Signature,
}

impl Ack {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let finding: SensitiveDataFinding = self.finding.find(cluster).await?;
        let by = self.signature.by(cluster).await?;
        let answer =
            json!({ "falsePositive": self.false_positive, "by": by, "note": self.signature.note });
        let patch = json!({ "spec": { "acknowledgement": answer } });
        let finding = cluster
            .patch(&finding, patch)
            .await?
            .context("the finding is gone")?;
        print(&format!("{} is {}.\n", path_of(&finding), finding.phase()))
    }
}
