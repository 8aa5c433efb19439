//! The words of one message, before any channel's markup.

use std::{cmp::Reverse, collections::BTreeMap};

use kube::ResourceExt;
use stanch_api::{Incident, Managed, Severity, SignalClass, names};
use stanch_redact::Redacted;

use super::{Brief, news::news_of};

/// How many incidents a digest names.
const MAX_LINES: usize = 10;
const MAX_LINKS: usize = 5;

/// Channels send nothing but this, and all of its text is redacted.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The same for every attempt to send the same news.
    pub id: String,
    pub title: Redacted,
    pub severity: Severity,
    pub is_resolved: bool,
    pub sections: Vec<(&'static str, Redacted)>,
    /// Their addresses, the most urgent first.
    pub pull_requests: Vec<Redacted>,
    /// The most urgent first.
    pub incidents: Vec<Brief>,
}

impl Notice {
    pub fn about(incidents: &[&Incident]) -> Self {
        let news: Vec<_> = incidents
            .iter()
            .map(|i| i.uid().unwrap_or_default() + &news_of(i.state()))
            .collect();
        let mut briefs: Vec<_> = incidents.iter().copied().map(Brief::of).collect();
        // A node that fails is the likely cause of the rest.
        briefs.sort_by_key(|brief| {
            let is_node = brief.signal_class == Some(SignalClass::Node);
            (brief.phase.is_closed(), !is_node, Reverse(brief.severity))
        });
        let open = || briefs.iter().filter(|brief| !brief.phase.is_closed());
        let is_resolved = open().next().is_none();
        let severity = open().filter_map(|brief| brief.severity).max();
        let severity = severity.or(briefs.first().and_then(|brief| brief.severity));
        let severity = severity.unwrap_or(Severity::Low);
        let state = if is_resolved {
            "Resolved".to_owned()
        } else {
            severity.to_string()
        };
        let (headline, sections) = match briefs.as_slice() {
            [one] => (one.headline(), sections_of(one)),
            many => (digest_headline(many), digest_sections(many)),
        };
        let pulls = briefs.iter().filter_map(|brief| brief.pull_request.clone());
        Self {
            id: names::sha256_hex(news.concat().as_bytes())[..32].to_owned(),
            title: format!("[{state}] {headline}").into(),
            severity,
            is_resolved,
            sections,
            pull_requests: pulls.take(MAX_LINKS).collect(),
            incidents: briefs,
        }
    }
}

fn present(sections: Vec<(&'static str, Option<String>)>) -> Vec<(&'static str, Redacted)> {
    sections
        .into_iter()
        .filter_map(|(label, text)| Some((label, text.filter(|t| !t.trim().is_empty())?.into())))
        .collect()
}

fn sections_of(brief: &Brief) -> Vec<(&'static str, Redacted)> {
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
        ("Details", Some(explain)),
    ])
}

fn digest_headline(briefs: &[Brief]) -> String {
    let resolved = briefs.iter().filter(|b| b.phase.is_closed()).count();
    match briefs.len() - resolved {
        0 => format!("{resolved} incidents"),
        open if resolved == 0 => format!("{open} incidents"),
        open => format!(
            "{} incidents: {open} open, {resolved} resolved",
            briefs.len()
        ),
    }
}

fn digest_sections(briefs: &[Brief]) -> Vec<(&'static str, Redacted)> {
    let mut reasons = BTreeMap::<_, usize>::new();
    for brief in briefs {
        *reasons.entry(brief.plain_reason()).or_default() += 1;
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by_key(|(_, count)| Reverse(*count));
    let reasons = reasons
        .iter()
        .map(|(reason, count)| format!("{count} × {reason}"));
    let incidents = briefs.iter().map(|brief| {
        let state = if brief.phase.is_closed() {
            " (resolved)"
        } else {
            ""
        };
        brief.headline() + state
    });
    let open = || briefs.iter().filter(|brief| !brief.phase.is_closed());
    let cause = open().find_map(|b| Some(format!("{}: {}", b.subject, b.cause.as_ref()?)));
    let next_step = match open().next() {
        Some(_) => "Run `stanch status` to see them all, and what waits for a person.",
        None => "Nothing more to do.",
    };
    present(vec![
        ("What broke", Some(first_few(reasons, ", "))),
        ("Incidents", Some(first_few(incidents, "\n"))),
        ("Likely cause of the first", cause),
        ("Next step", Some(next_step.to_owned())),
    ])
}

fn first_few(mut items: impl Iterator<Item = String>, separator: &str) -> String {
    let mut shown: Vec<_> = items.by_ref().take(MAX_LINES).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}
