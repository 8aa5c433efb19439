//! `stanch explain`.

use std::{
    fmt::{self, Display, Formatter},
    process::ExitCode,
};

use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::Serialize;
use serde_with::skip_serializing_none;
use stanch_api::{
    Action, AnalysisRecord, Conditions, Hypothesis, Incident, Managed, ModelRecord, Notification,
    RemediationRequest, RemediationRequestStatus, Silence, TimelineEntry, incident_condition,
};
use stanch_decide::notify::Brief;
use stanch_redact::Redacted;
use stanch_runtime::{Cluster, ClusterError};

use super::{Named, age, if_allowed, printable};
use crate::output::{Output, print, print_json_of};

/// Tell an incident's story: timeline, evidence, decision, pull request and next step
#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    pub(super) incident: Named,
    /// Also print all that the last investigation read, logs included
    #[arg(long)]
    evidence: bool,
    #[arg(short, long, default_value = "text")]
    output: Output,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Story {
    #[serde(flatten)]
    brief: Brief,
    related_symptoms: Vec<Redacted>,
    timeline: Vec<TimelineEntry>,
    hypothesis: Option<Hypothesis>,
    requests: Vec<Request>,
    analyses: Vec<Analysis>,
    conditions: Conditions,
    notifications: Vec<Notification>,
    silence: Option<String>,
    evidence: Option<Redacted>,
}

#[derive(Serialize)]
struct Request {
    name: String,
    action: Action,
    rationale: Vec<Redacted>,
    #[serde(flatten)]
    status: RemediationRequestStatus,
}

#[derive(Serialize)]
struct Analysis {
    /// The ConfigMap that holds it.
    name: String,
    /// Absent if that is gone or may not be read.
    #[serde(flatten)]
    record: Option<AnalysisRecord>,
}

impl Explain {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let incident: Incident = self.incident.find(cluster).await?;
        let mut story = Box::pin(Story::read(cluster, &incident)).await?;
        if self.output == Output::Json {
            return print_json_of(cluster, &story).await;
        }
        story.evidence.take_if(|_| !self.evidence);
        print(&printable(&story.to_string()))
    }
}

impl Story {
    async fn read(cluster: &Cluster, incident: &Incident) -> Result<Self, ClusterError> {
        let (status, namespace) = (incident.state().clone(), incident.namespace());
        let records = status.analysis_records.iter().map(async |name| {
            if_allowed(cluster.get::<ConfigMap>(namespace.as_deref(), name).await)
        });
        let (mut requests, records, silences) = tokio::try_join!(
            cluster.requests_of(incident),
            try_join_all(records),
            async { if_allowed(cluster.list::<Silence>(None, "").await) },
        )?;
        requests.sort_by_key(ResourceExt::creation_timestamp);
        let requests = requests
            .into_iter()
            .map(|request: RemediationRequest| Request {
                name: request.name_any(),
                action: request.spec.action,
                rationale: request.spec.rationale,
                status: request.status.unwrap_or_default(),
            });
        let last = records
            .last()
            .and_then(|stored| stored.as_ref()?.data.as_ref());
        let evidence = last.and_then(|data| data.get(AnalysisRecord::EVIDENCE_KEY));
        let analyses = status.analysis_records.into_iter().zip(&records);
        let analyses = analyses.map(|(name, stored)| Analysis {
            name,
            record: stored.as_ref().and_then(AnalysisRecord::from_config_map),
        });
        Ok(Self {
            brief: Brief::of(incident),
            related_symptoms: status.related_symptoms,
            timeline: status.timeline,
            hypothesis: status.hypothesis,
            requests: requests.collect(),
            analyses: analyses.collect(),
            conditions: status.conditions,
            notifications: status.notifications,
            silence: Silence::muting(&silences, incident, Timestamp::now()).map(Silence::describe),
            evidence: evidence.map(Redacted::new),
        })
    }

    fn recovery(&self, now: Timestamp) -> Option<String> {
        let found = self.conditions.get(incident_condition::RECOVERED)?;
        Some(if self.conditions.is_true(&found.r#type) {
            let since = age(Some(found.last_transition_time.0), now);
            format!("Recovered {since} ago. {}.", found.message)
        } else {
            format!("Not recovered. {}.", found.message)
        })
    }

    /// What has kept Stanch from going further, where the next step does not already say.
    fn obstacles(&self) -> Vec<String> {
        use incident_condition as c;
        let holding = [
            c::BUDGET_EXCEEDED,
            c::NO_LLM_ENDPOINT,
            c::LLM_ENDPOINT_UNAVAILABLE,
        ];
        let stands = |r#type: &str| {
            (holding.contains(&r#type) && self.conditions.is_true(r#type))
                || ([c::BUDGET_AVAILABLE, c::QUIET].contains(&r#type)
                    && self.conditions.is_false(r#type))
        };
        let conditions = self
            .conditions
            .0
            .iter()
            .filter(|found| stands(&found.r#type));
        let mut reasons: Vec<_> = conditions.map(|found| found.message.to_string()).collect();
        reasons.extend(self.silence.clone());
        reasons.retain(|why| !self.brief.next_step.contains(why.as_str()));
        reasons
    }
}

/// A heading and its indented items, or nothing if there are none.
fn section(f: &mut Formatter, title: &str, items: impl IntoIterator<Item: Display>) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "  {}", item.to_string().trim_end().replace('\n', "\n  "))?;
    }
    Ok(())
}

impl Display for Story {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (brief, now) = (&self.brief, Timestamp::now());
        writeln!(
            f,
            "{}/{}: {}",
            brief.namespace,
            brief.name,
            brief.headline()
        )?;
        let severity = brief
            .severity
            .map_or("unknown".to_owned(), |s| s.to_string());
        let (first, last) = (age(brief.first_seen, now), age(brief.last_seen, now));
        let (phase, count) = (brief.phase, brief.count.unwrap_or(0));
        writeln!(
            f,
            "{phase}, severity {severity}, count {count}, first seen {first} ago, last {last} ago"
        )?;
        section(f, "Now", self.recovery(now))?;
        section(
            f,
            "What broke",
            brief.symptom.iter().chain(&self.related_symptoms),
        )?;
        if let Some(found) = &self.hypothesis {
            section(f, &format!("Likely cause, by {}", found.by), [&found.cause])?;
            section(
                f,
                "Evidence",
                found.evidence.iter().map(|seen| format!("- {seen}")),
            )?;
        }
        section(f, "Requests", &self.requests)?;
        section(f, "Analyses", &self.analyses)?;
        let timeline = self.timeline.iter();
        section(
            f,
            "Timeline",
            timeline.map(|e| format!("{}  {}: {}", e.at.0, e.reason, e.message)),
        )?;
        let told = self.notifications.iter().map(|entry| {
            let owed = entry
                .owed_since
                .as_ref()
                .map(|since| format!("a message waits since {}", since.0));
            let news: Vec<_> = entry.told.iter().cloned().chain(owed).collect();
            format!("{}: {}", entry.channel, news.join(", "))
        });
        section(f, "Notifications", told)?;
        section(f, "What the last investigation read", &self.evidence)?;
        if !phase.is_closed() {
            section(f, "Why no more was done", self.obstacles())?;
        }
        section(f, "Next step", [&brief.next_step])
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let status = &self.status;
        writeln!(f, "{} is {}: {}", self.name, status.phase, self.action)?;
        for line in self.rationale.iter().chain(&status.message) {
            writeln!(f, "  {line}")?;
        }
        if let Some(source) = &status.source {
            writeln!(
                f,
                "  Edits {} in the repository {}",
                source.path, source.repository_ref
            )?;
        }
        match &status.pull_request {
            Some(pull) => writeln!(f, "  {}", pull.url),
            None => Ok(()),
        }
    }
}

impl Display for Analysis {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Some(record) = &self.record else {
            return write!(
                f,
                "The ConfigMap {} is gone, or you may not read it",
                self.name
            );
        };
        let AnalysisRecord {
            started_at,
            milliseconds,
            outcome,
            ..
        } = record;
        writeln!(
            f,
            "{started_at:.0}  {outcome} by {} in {milliseconds} ms",
            record.hypothesis.by
        )?;
        let Some(model) = &record.model else {
            return Ok(());
        };
        let ModelRecord {
            endpoint,
            calls,
            input_tokens,
            output_tokens,
            ..
        } = model;
        writeln!(
            f,
            "  {} at {endpoint}: {calls} calls, {input_tokens} tokens in, {output_tokens} out",
            model.model
        )?;
        for call in &model.tool_calls {
            writeln!(f, "  Tool: {} {}", call.tool, call.arguments)?;
        }
        for (label, text) in [("Answer", &model.answer), ("Not used", &model.rejected)] {
            if let Some(text) = text {
                writeln!(f, "  {label}: {text}")?;
            }
        }
        Ok(())
    }
}
