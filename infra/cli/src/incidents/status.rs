//! `stanch status`.

use std::{cmp::Reverse, collections::HashMap, fmt::Write, process::ExitCode};

use comfy_table::{Table, presets::NOTHING};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use stanch_api::{
    FindingSource, Incident, Managed, NotificationChannel, ObjectRef, READY, RemediationSettings,
    SensitiveDataFinding, Silence, SilenceSpec, incident_condition::RECOVERED, names,
};
use stanch_decide::notify::Brief;
use stanch_redact::{Redacted, SecretKind};
use stanch_runtime::Cluster;

use super::{age, if_allowed, object_name, printable, visible};
use crate::{
    Connection,
    output::{Output, print, print_json_of},
};

/// Beyond this many, the next steps would bury the list.
const MAX_DETAILED: usize = 20;

/// Show what is open, and what waits for a person
#[derive(clap::Args)]
pub struct Status {
    /// Only the incidents and findings that are kept in this namespace
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// Resolved incidents and cleared findings too
    #[arg(long)]
    all: bool,
    #[arg(short, long, default_value = "text")]
    output: Output,
    #[command(flatten)]
    pub(super) connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    paused: bool,
    incidents: Vec<Brief>,
    findings: Vec<Finding>,
    broken_channels: Vec<BrokenChannel>,
    silences: Vec<SilenceSpec>,
    /// By namespace and name, for the incidents whose recovery is followed.
    #[serde(skip)]
    recovered: HashMap<(String, String), bool>,
}

#[derive(Serialize)]
struct Finding {
    namespace: String,
    name: String,
    phase: stanch_api::FindingPhase,
    subject: ObjectRef,
    source: FindingSource,
    kinds: Vec<SecretKind>,
}

#[derive(Serialize)]
struct BrokenChannel {
    name: String,
    problem: Redacted,
}

impl Status {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let overview = Box::pin(self.read(cluster)).await?;
        match self.output {
            Output::Json => print_json_of(cluster, &overview).await,
            Output::Text => print(&printable(&overview.as_text()?)),
        }
    }

    async fn read(&self, cluster: &Cluster) -> anyhow::Result<Overview> {
        let namespace = self.namespace.as_deref();
        let (incidents, findings, channels, silences, settings) = tokio::try_join!(
            visible::<Incident>(
                cluster,
                namespace,
                if self.all { "" } else { Incident::OPEN }
            ),
            visible::<SensitiveDataFinding>(cluster, namespace, ""),
            async { if_allowed(cluster.list::<NotificationChannel>(None, "").await) },
            async { if_allowed(cluster.list::<Silence>(None, "").await) },
            async {
                if_allowed(
                    cluster
                        .get::<RemediationSettings>(None, names::DEFAULT)
                        .await,
                )
            },
        )?;
        let recovered = incidents.iter().filter_map(|incident| {
            let conditions = &incident.state().conditions;
            conditions.get(RECOVERED)?;
            let key = (incident.namespace()?, incident.name_any());
            Some((key, conditions.is_true(RECOVERED)))
        });
        let recovered = recovered.collect();
        let mut incidents: Vec<_> = incidents.iter().map(Brief::of).collect();
        incidents.sort_by_key(|brief| (Reverse(brief.severity), brief.first_seen));
        let findings = findings.into_iter().filter(|f| self.all || f.is_active());
        let findings = still_in_place(cluster, findings).await.into_iter();
        let findings = findings.map(|finding| Finding {
            namespace: finding.namespace().unwrap_or_default(),
            name: finding.name_any(),
            phase: finding.phase(),
            subject: finding.spec.subject,
            source: finding.spec.source,
            kinds: finding.spec.kinds,
        });
        let broken = channels.iter().filter_map(|channel| {
            let conditions = &channel.state().conditions;
            let ready = conditions
                .get(READY)
                .filter(|_| conditions.is_false(READY))?;
            Some(BrokenChannel {
                name: channel.name_any(),
                problem: ready.message.clone(),
            })
        });
        let silences = silences.into_iter().map(|silence| silence.spec);
        Ok(Overview {
            paused: settings.is_some_and(|settings| settings.spec.paused),
            incidents,
            recovered,
            findings: findings.collect(),
            broken_channels: broken.collect(),
            silences: silences
                .filter(|spec| spec.until.0 > Timestamp::now())
                .collect(),
        })
    }
}

/// Leaves out the findings that `triage` is about to delete with their workload's namespace.
async fn still_in_place(
    cluster: &Cluster,
    findings: impl Iterator<Item = SensitiveDataFinding>,
) -> Vec<SensitiveDataFinding> {
    let (mut kept, mut is_lost) = (Vec::new(), std::collections::HashMap::new());
    for finding in findings {
        let subject = &finding.spec.subject;
        if !is_lost.contains_key(&subject.namespace) {
            // Whoever may not read namespaces is shown them all.
            let lost = cluster.has_lost_namespace(subject).await.unwrap_or(false);
            is_lost.insert(subject.namespace.clone(), lost);
        }
        if !is_lost[&subject.namespace] {
            kept.push(finding);
        }
    }
    kept
}

impl Overview {
    fn as_text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        if self.paused {
            writeln!(
                text,
                "Stanch is paused and writes nothing to Git: `stanch resume` carries on.\n"
            )?;
        }
        let (closed, open): (Vec<_>, Vec<_>) = self
            .incidents
            .iter()
            .partition(|brief| brief.phase.is_closed());
        let is_recovered = |brief: &Brief| {
            let key = (brief.namespace.clone(), brief.name.clone());
            self.recovered.get(&key).copied()
        };
        let (down, closed): (Vec<_>, Vec<_>) = closed
            .into_iter()
            .partition(|brief| is_recovered(brief) == Some(false));
        let (recovered, failing): (Vec<_>, Vec<_>) = open
            .iter()
            .copied()
            .partition(|brief| is_recovered(brief) == Some(true));
        let (waiting, others): (Vec<_>, Vec<_>) = failing
            .into_iter()
            .partition(|brief| brief.waits_for_person);
        if open.is_empty() {
            writeln!(text, "No incident is open.\n")?;
        }
        section(&mut text, "Waiting for a person", &waiting)?;
        for brief in waiting.iter().take(MAX_DETAILED) {
            let step = brief.next_step.lines().next().unwrap_or_default();
            writeln!(text, "{}: {step}", brief.name)?;
        }
        match waiting.len() {
            0 => {}
            1..=MAX_DETAILED => writeln!(text)?,
            _ => writeln!(text, "For the others, see `stanch explain INCIDENT`.\n")?,
        }
        section(&mut text, "Nothing to do yet", &others)?;
        section(&mut text, "Recovered", &recovered)?;
        // A pull request, a hold or a leaked secret outlasts the fault.
        let unfinished = recovered.iter().filter(|brief| {
            let is_blocked = brief.phase == stanch_api::IncidentPhase::ManualReviewRequired;
            brief.waits_for_person && (brief.pull_request.is_some() || is_blocked)
        });
        for brief in unfinished.take(MAX_DETAILED) {
            let step = brief.next_step.lines().next().unwrap_or_default();
            writeln!(text, "{}: {step}\n", brief.name)?;
        }
        section(&mut text, "Confirmed, and not recovered", &down)?;
        section(&mut text, "Resolved", &closed)?;
        for finding in &self.findings {
            let kinds: Vec<_> = finding.kinds.iter().map(ToString::to_string).collect();
            let Finding {
                namespace,
                name,
                phase,
                subject,
                source,
                ..
            } = finding;
            let kinds = kinds.join(", ");
            writeln!(
                text,
                "Finding {namespace}/{name} is {phase}: {subject} showed {kinds} ({source})."
            )?;
        }
        for BrokenChannel { name, problem } in &self.broken_channels {
            writeln!(text, "Channel {name} is not delivering: {problem}.")?;
        }
        for SilenceSpec {
            selector,
            until,
            by,
            ..
        } in &self.silences
        {
            let by = by.as_deref().unwrap_or("someone");
            writeln!(text, "{selector} is silenced until {}, by {by}.", until.0)?;
        }
        Ok(text.trim_end().to_owned() + "\n")
    }
}

fn section(text: &mut String, title: &str, briefs: &[&Brief]) -> std::fmt::Result {
    if briefs.is_empty() {
        return Ok(());
    }
    let now = Timestamp::now();
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.set_header([
        "INCIDENT",
        "SEVERITY",
        "PHASE",
        "SUBJECT",
        "REASON",
        "COUNT",
        "AGE",
        "PULL REQUEST",
    ]);
    table.add_rows(briefs.iter().map(|brief| {
        [
            format!("{}/{}", brief.namespace, brief.name),
            brief
                .severity
                .map_or("-".to_owned(), |severity| severity.to_string()),
            brief.phase.to_string(),
            brief.subject.to_string(),
            brief.plain_reason(),
            brief.count.unwrap_or(0).to_string(),
            age(brief.first_seen, now),
            brief.pull_request.as_deref().unwrap_or("-").to_owned(),
        ]
    }));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    writeln!(text, "{title} ({})\n{}\n", briefs.len(), table.trim_fmt())
}
