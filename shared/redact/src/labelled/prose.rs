//! Secrets in sentences: `the password for admin is x`, `logged in with token x`.

use super::judge::{is_object_name, is_placeholder, judge, looks_like_password};
use super::key::Label;
use super::value::{Value, skip_blanks, value};
use crate::Hit;
use crate::random::{Makeup, looks_generated};
use crate::text::{is_among, run_end, run_start};

const MAX_WORDS: usize = 8;
/// What a value follows.
const LINKS: &str = "is was to be as now are of = -> =>";
/// What a name follows.
const BEFORE_A_NAME: &str =
    "user username role account for from in on at by host secret pod namespace";

/// A sentence proves little, so nothing here is sure.
pub fn after_label(text: &[u8], label_end: usize, label: Label) -> Option<Hit> {
    let mut previous: &[u8] = b"";
    let mut at = label_end;
    for distance in 0..MAX_WORDS {
        let start = skip_blanks(text, at);
        if start == at || matches!(text.get(start), None | Some(b'\r' | b'\n')) {
            return None;
        }
        let mut found = value(text, start, None);
        at = run_end(text, found.span.end, |b| !b.is_ascii_whitespace());
        if !found.is_quoted {
            let Value { span, .. } = &mut found;
            span.start = run_end(&text[..span.end], span.start, |b| b == b'(');
            span.end = run_start(text, span.end, span.len(), |b| b".:".contains(&b));
        }
        let is_linked = distance == 0 || is_among(previous, LINKS) || previous.ends_with(b":");
        let is_last = matches!(text[at..], [] | [b'\r' | b'\n', ..]) || text[..at].ends_with(b".");
        let is_stated = is_among(previous, "is was is: to:") || distance > 0 && found.is_quoted;
        if !is_among(previous, BEFORE_A_NAME) {
            // In `credentials admin/x`, the user is no secret.
            if let Some(cut) = text[found.span.clone()]
                .iter()
                .position(|b| b"/:".contains(b))
                && (2..=24).contains(&cut)
                && text[found.span.start..][..cut]
                    .iter()
                    .all(|&b| b.is_ascii_alphabetic() || b"_-".contains(&b))
            {
                found.span.start += cut + 1;
                found.is_quoted = false;
            }
            let word = &text[found.span.clone()];
            let is_mixed = looks_like_password(word);
            let is_secret = match label {
                Label::Password if is_linked => {
                    is_mixed
                        || found.is_quoted && (distance == 0 || is_stated)
                        || is_stated && is_last && is_uncommon(word)
                        || distance < 2 && word.len() >= 6 && word.iter().all(u8::is_ascii_digit)
                        || looks_generated(word) && word.len() >= 10
                }
                Label::Hint | Label::Cookie => {
                    is_linked && is_mixed && Makeup::of(word).mixes_case() && looks_generated(word)
                }
                Label::Password => is_mixed && Makeup::of(word).mixes_case(),
                _ if is_linked => {
                    is_mixed
                        && (!is_object_name(word)
                            || label != Label::SecretOrName && !word.contains(&b'-'))
                }
                _ => is_mixed && Makeup::of(word).mixes_case() && Makeup::of(word).is_odd(40),
            };
            if is_secret && !is_placeholder(word) {
                return judge(text, &found, Label::Password).map(|hit| Hit::doubtful(hit.span));
            }
        }
        previous = &text[start..at];
        if is_last
            || previous.contains(&b'=') && previous.len() > 2
            || previous.starts_with(b"[REDACTED")
        {
            return None;
        }
    }
    None
}

/// Whether a word is unlike those that end `the password is …` in a message.
fn is_uncommon(word: &[u8]) -> bool {
    let endings = [
        "ed", "ing", "ble", "ory", "ary", "al", "ent", "ive", "id", "ect", "short", "secure",
    ];
    word.len() >= 7
        && !word.contains(&b'/')
        && !endings
            .iter()
            .any(|ending| word.ends_with(ending.as_bytes()))
}

/// `using x as the password`, `'x' is not a valid password`.
pub fn before_label(text: &[u8], label_start: usize) -> Option<Hit> {
    let (mut end, mut is_linked) = (label_start, false);
    for _ in 0..6 {
        let word_end = end.checked_sub(1).filter(|&gap| text[gap] == b' ')?;
        end = run_start(text, word_end, 64, |b| !b.is_ascii_whitespace());
        let word = &text[end..word_end];
        if is_among(word, "as is") {
            is_linked = true;
        } else if !is_among(
            word,
            "the a an your its their not valid new admin root temporary correct",
        ) {
            let starts_word = text[..end].last().is_none_or(u8::is_ascii_whitespace);
            let found = value(&text[..word_end], end, None);
            let word = &text[found.span.clone()];
            let is_secret = is_linked
                && starts_word
                && looks_like_password(word)
                && !is_placeholder(word)
                && !word.contains(&b'-');
            return is_secret.then(|| Hit::doubtful(found.span));
        }
    }
    None
}
