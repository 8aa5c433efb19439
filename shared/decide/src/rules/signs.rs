//! Recognising the messages of Kubernetes, its runtimes and its controllers.

use super::Diagnosis;
use crate::evidence::{Facts, describe::describe_status, pod};

const MAX_EXCERPT_BYTES: usize = 280;

/// One cause, and the words that give it away.
pub(super) struct Known {
    pub rule: &'static str,
    /// In lower case, with `|` between alternatives. `*` stands for any text. A sign starts at the
    /// start of a word, unless it begins with `*`: ENOTFOUND is not in ModuleNotFoundError.
    pub signs: &'static str,
    /// Completes a sentence that the rule begins.
    pub cause: &'static str,
    pub next_step: &'static str,
}

/// A table of [`Known`] causes, of which the first that fits counts.
macro_rules! known {
    ($($rule:literal: $signs:literal => $cause:literal, $next_step:literal;)*) => {
        &[$($crate::rules::signs::Known {
            rule: $rule,
            signs: $signs,
            cause: $cause,
            next_step: $next_step,
        }),*]
    };
}
pub(super) use known;

impl Known {
    pub fn find(table: &'static [Self], message: &str) -> Option<&'static Self> {
        let lower = message.to_lowercase();
        table.iter().find(|known| fits(&lower, known.signs))
    }

    pub fn diagnosis(&self, opening: &str) -> Diagnosis {
        let cause = format!("{opening} {}.", self.cause);
        Diagnosis::sure(self.rule, cause, self.next_step)
    }

    /// For a message that holds the particulars, such as a path or an address.
    pub fn diagnosis_citing(&self, opening: &str, message: &str) -> Diagnosis {
        let cause = format!("{opening} {}: {}.", self.cause, excerpt(message));
        Diagnosis::sure(self.rule, cause, self.next_step)
    }
}

/// Whether `text` shows any of `signs`, written as in [`Known`].
pub(super) fn shows(text: &str, signs: &str) -> bool {
    fits(&text.to_lowercase(), signs)
}

fn fits(lower: &str, signs: &str) -> bool {
    signs.split('|').any(|sign| {
        let mut parts = sign.split('*');
        let opening = parts.next().unwrap_or_default();
        let is_inside_a_word = |at: usize| {
            opening.starts_with(char::is_alphabetic) && lower[..at].ends_with(char::is_alphabetic)
        };
        let mut places = lower.match_indices(opening).map(|(at, _)| at);
        let start = places.find(|&at| !is_inside_a_word(at));
        let rest = start.map(|at| &lower[at + opening.len()..]);
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    })
}

/// Something that the cluster said, and the line of evidence that shows it.
pub(super) struct Said<'a> {
    pub text: &'a str,
    pub line: String,
}

/// The faulty container's own status message.
pub(super) fn in_status(facts: &Facts) -> impl Iterator<Item = Said<'_>> {
    let found = facts.pod().zip(facts.container_status());
    found.into_iter().flat_map(|(pod, status)| {
        let waiting = pod::waiting(status).and_then(|waiting| waiting.message.as_deref());
        let ended = crate::workload::last_exit(status).map(|exit| exit.message);
        let ended = ended.filter(|message| !message.is_empty());
        waiting.into_iter().chain(ended).map(|text| Said {
            text,
            line: describe_status(pod, status),
        })
    })
}

/// The Events with one of these reasons, newest first, but not those of other containers, nor those
/// of other pods, which may have another fault.
pub(super) fn in_events<'a>(
    facts: &'a Facts,
    reasons: &'a [&str],
) -> impl Iterator<Item = Said<'a>> {
    let pod = facts.pod().and_then(|pod| pod.metadata.name.as_deref());
    let events = facts.events.iter().filter(move |event| {
        let container = event.container.as_deref();
        reasons.contains(&event.reason.as_str())
            && (event.kind != "Pod" || pod.is_none_or(|pod| pod == event.name))
            && container.is_none_or(|name| facts.container_name().is_none_or(|own| own == name))
    });
    events.map(|event| Said {
        text: &event.message,
        line: event.describe(),
    })
}

/// The message that the incident keeps, which outlasts Events and pods.
pub(super) fn in_incident(facts: &Facts) -> [Said<'_>; 1] {
    [Said {
        text: facts.symptom(),
        line: facts.describe_incident(),
    }]
}

/// The first answer that `rule` gives to any of the messages, quoting that message.
pub(super) fn first<'a>(
    messages: impl IntoIterator<Item = Said<'a>>,
    rule: impl Fn(&str) -> Option<Diagnosis>,
) -> Option<Diagnosis> {
    let mut messages = messages.into_iter();
    messages.find_map(|said| Some(rule(said.text)?.quoting([said.line])))
}

/// The text between `start` and the next `end`, or the end of the text.
pub(super) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    Some(rest.split_once(end).map_or(rest, |(inside, _)| inside))
}

/// A message in quotation marks. A long one keeps both ends: errors are wrapped from the outside
/// in, so the start says what failed and the end why.
pub(super) fn excerpt(message: &str) -> String {
    // Redacted before it is cut, since half a secret is not recognised.
    let redacted = stanch_redact::Redacted::new(message);
    let words = redacted.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = words.trim_end_matches('.');
    if text.len() <= MAX_EXCERPT_BYTES {
        return format!("“{text}”");
    }
    let start = &text[..text.floor_char_boundary(MAX_EXCERPT_BYTES / 2)];
    let end = &text[text.floor_char_boundary(text.len() - MAX_EXCERPT_BYTES / 2)..];
    format!("“{start}…{end}”")
}

/// The candidate that is most likely what `wanted` was meant to be.
pub(super) fn near_miss<'a>(wanted: &str, candidates: &'a [String]) -> Option<&'a String> {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-', '.'], "");
    candidates
        .iter()
        .find(|other| plain(other) == plain(wanted))
}
