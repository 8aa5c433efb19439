//! The words of one message, before any channel's markup.

use std::{cmp::Reverse, collections::BTreeMap};

use kube::ResourceExt;
use stanch_api::{Incident, Managed, Severity, SignalClass, incident_condition, names};
use stanch_redact::Redacted;

use super::{
    Brief, entry,
    news::{has_relapsed, has_turned_critical, is_deleted, is_failing, news_of},
};

/// How many incidents a digest names.
const MAX_LINES: usize = 10;
const MAX_LINKS: usize = 10;
const MAX_DIGEST_CAUSE_BYTES: usize = 300;

/// Channels send nothing but this, and all of its text is redacted.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The same for every attempt to send the same news.
    pub id: String,
    pub cluster: Option<String>,
    pub title: Redacted,
    pub severity: Severity,
    /// Whether every incident has its verdict.
    pub is_resolved: bool,
    pub is_failing: bool,
    /// Whether a fault has returned or turned Critical, which even those who know of it must see.
    pub is_worse: bool,
    pub sections: Vec<(Redacted, Redacted)>,
    /// The most urgent first.
    pub links: Vec<Link>,
    /// The most urgent first.
    pub incidents: Vec<Brief>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// Stanch's own words, and the names of Kubernetes objects.
    pub label: String,
    pub url: String,
}

impl Notice {
    /// What the channel of this name is told of `incidents`.
    pub fn about(incidents: &[&Incident], channel: &str, cluster: Option<&str>) -> Self {
        let news: String = incidents.iter().map(|it| identity(it, channel)).collect();
        let mut briefs: Vec<_> = incidents.iter().copied().map(Brief::of).collect();
        // A node that fails is the likely cause of the rest.
        briefs.sort_by_key(|brief| {
            let is_node = brief.signal_class == Some(SignalClass::Node);
            (!brief.failing, !is_node, Reverse(brief.severity))
        });
        let failing = || briefs.iter().filter(|brief| brief.failing);
        let is_failing = failing().next().is_some();
        let is_resolved = briefs.iter().all(|brief| brief.phase.is_closed());
        let severity = failing().filter_map(|brief| brief.severity).max();
        let severity = severity.or(briefs.first().and_then(|brief| brief.severity));
        let severity = severity.unwrap_or(Severity::Low);
        let known = || {
            incidents
                .iter()
                .filter_map(|it| Some((entry(it, channel)?, *it)))
        };
        let relapses = known()
            .filter(|(entry, it)| has_relapsed(entry, it))
            .count();
        let state = match (is_failing, is_resolved) {
            (true, _) if relapses == incidents.len() => format!("{severity}, failing again"),
            (true, true) => "Confirmed, still failing".to_owned(),
            (true, false) => severity.to_string(),
            (false, true) => "Resolved".to_owned(),
            _ if incidents.iter().all(|it| is_deleted(it)) => "Deleted".to_owned(),
            _ => "Recovered".to_owned(),
        };
        let (headline, mut sections) = match briefs.as_slice() {
            [one] => (one.headline(), sections_of(one)),
            many => (digest_headline(many), digest_sections(many)),
        };
        // A long title is cut short, so the cluster has a line of its own too.
        sections.extend(cluster.map(|name| ("Cluster".into(), name.into())));
        let place = cluster.map(|name| format!(" in {name}"));
        Self {
            id: names::sha256_hex(news.as_bytes())[..32].to_owned(),
            cluster: cluster.map(str::to_owned),
            title: format!("[{state}] {headline}{}", place.unwrap_or_default()).into(),
            severity,
            is_resolved,
            is_failing,
            is_worse: relapses > 0 || known().any(|(entry, it)| has_turned_critical(entry, it)),
            sections,
            links: links(&briefs),
            incidents: briefs,
        }
    }
}

/// Tells this news of the incident from any other. Each recovery and relapse is its own.
fn identity(incident: &Incident, channel: &str) -> String {
    let status = incident.state();
    let mut parts = vec![incident.uid().unwrap_or_default(), news_of(status)];
    let known = entry(incident, channel);
    if known.is_some_and(|entry| entry.failing.unwrap_or(true) != is_failing(incident))
        && let Some(turn) = status.conditions.get(incident_condition::RECOVERED)
    {
        parts.push(turn.last_transition_time.0.to_string());
    }
    if known.is_some_and(|entry| has_turned_critical(entry, incident)) {
        parts.push("critical".to_owned());
    }
    parts.extend(is_deleted(incident).then(|| "deleted".to_owned()));
    parts.concat()
}

/// A digest says whose each link is, and leaves out those that nobody need follow.
fn links(briefs: &[Brief]) -> Vec<Link> {
    let is_digest = briefs.len() > 1;
    let mut links: Vec<Link> = Vec::new();
    for brief in briefs.iter().take(MAX_LINES) {
        let pull = brief.pull_request.as_deref();
        let pull = pull.filter(|_| !is_digest || brief.pull_request_open == Some(true));
        let pull = pull.map(|url| match url.rsplit('/').next().map(str::parse::<u64>) {
            Some(Ok(number)) => (format!("Pull request {number}"), url),
            _ => ("Pull request".to_owned(), url),
        });
        let runbook = brief.runbook.as_deref().filter(|_| brief.failing);
        for (mut label, url) in pull
            .into_iter()
            .chain(runbook.map(|url| ("Runbook".into(), url)))
        {
            if is_digest {
                label = format!("{label} for {}", brief.subject);
            }
            if links.iter().all(|link| link.url != url) {
                let url = url.to_owned();
                links.push(Link { label, url });
            }
        }
    }
    links.truncate(MAX_LINKS);
    links
}

fn present(sections: Vec<(&'static str, Option<String>)>) -> Vec<(Redacted, Redacted)> {
    sections
        .into_iter()
        .filter_map(|(label, text)| {
            Some((label.into(), text.filter(|t| !t.trim().is_empty())?.into()))
        })
        .collect()
}

fn sections_of(brief: &Brief) -> Vec<(Redacted, Redacted)> {
    let text = |field: &Option<Redacted>| field.as_ref().map(ToString::to_string);
    let symptom = brief.symptom.as_ref().unwrap_or(&brief.reason);
    let container = brief
        .container
        .as_ref()
        .map(|name| format!("Container {name}: "));
    let times = brief.count.filter(|count| *count > 1);
    let times = times.map(|count| format!(" ({count} times)"));
    let broke = [container, Some(symptom.to_string()), times];
    let verdict = brief.verdict.as_ref().map(|verdict| {
        let by = verdict.by.as_ref().map(|by| format!(" by {by}"));
        let note = verdict
            .note
            .as_ref()
            .filter(|note| Some(*note) != brief.change.as_ref());
        let note = note.map(|note| format!(": {note}"));
        [Some(verdict.decision.to_string()), by, note]
            .into_iter()
            .flatten()
            .collect()
    });
    let explain = format!("stanch explain -n {} {}", brief.namespace, brief.name);
    present(vec![
        ("What broke", Some(broke.into_iter().flatten().collect())),
        ("Likely cause", text(&brief.cause)),
        ("Change", text(&brief.change)),
        ("Verdict", verdict),
        ("Next step", Some(brief.next_step.to_string())),
        ("Owner", text(&brief.owner)),
        ("Details", Some(explain)),
    ])
}

fn state_of(brief: &Brief) -> &'static str {
    match (brief.failing, brief.phase.is_closed()) {
        (true, _) => "failing",
        (false, false) => "recovered",
        (false, true) => "resolved",
    }
}

fn digest_headline(briefs: &[Brief]) -> String {
    let mut states = BTreeMap::<_, usize>::new();
    for brief in briefs {
        *states.entry(state_of(brief)).or_default() += 1;
    }
    let counts = states
        .iter()
        .map(|(state, count)| format!("{count} {state}"));
    match counts.collect::<Vec<_>>().as_slice() {
        [_] => format!("{} incidents", briefs.len()),
        counts => format!("{} incidents ({})", briefs.len(), counts.join(", ")),
    }
}

fn digest_sections(briefs: &[Brief]) -> Vec<(Redacted, Redacted)> {
    let mut reasons = BTreeMap::<_, usize>::new();
    for brief in briefs {
        *reasons.entry(brief.plain_reason()).or_default() += 1;
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by_key(|(_, count)| Reverse(*count));
    let reasons = reasons
        .iter()
        .map(|(reason, count)| format!("{count} × {reason}"));
    let mut sections = present(vec![("What broke", Some(first_few(reasons, ", ")))]);
    let named = (1..).zip(briefs.iter().take(MAX_LINES));
    sections.extend(named.map(|(number, brief)| {
        let cause = brief.cause.as_ref().or(brief.symptom.as_ref());
        let cause = cause.unwrap_or(&brief.reason).clone();
        let mut parts = vec![match brief.severity.filter(|_| brief.failing) {
            Some(severity) => format!("{severity}. {}", cause.truncated(MAX_DIGEST_CAUSE_BYTES)),
            None => format!("It is {}.", state_of(brief)),
        }];
        parts.extend(brief.owner.as_ref().map(|owner| format!("Owner: {owner}")));
        let label = format!("{number}. {}", brief.headline());
        (label.into(), parts.join(" ").into())
    }));
    let more = briefs.len().saturating_sub(MAX_LINES);
    let next_step = if briefs.iter().any(|it| it.failing || it.waits_for_person) {
        "Run `stanch status` to see them all, and what waits for a person."
    } else {
        "Nothing more to do."
    };
    sections.extend(present(vec![
        ("Others", (more > 0).then(|| format!("and {more} more"))),
        ("Next step", Some(next_step.to_owned())),
    ]));
    sections
}

fn first_few(mut items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut shown: Vec<_> = items.by_ref().take(MAX_LINES).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}
