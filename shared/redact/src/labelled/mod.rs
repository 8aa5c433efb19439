//! Secrets that their label gives away: `password=x`, `"token": "x"`, `--password x`, `Bearer x`,
//! `<password>x</password>`, `the password is x`.
//!
//! Three questions are kept apart, so that every answer to one works with every answer to the
//! others: is the name a label (`key`), how is it joined to a value (`syntax`, `prose`), and is that
//! value a secret (`judge`).

mod command;
mod headers;
mod judge;
mod key;
mod prose;
mod syntax;
mod value;

use std::ops::Range;

pub use self::judge::{is_placeholder, looks_like_password};
use self::judge::{is_tag_or_status, judge};
pub use self::key::names_a_secret;
use self::key::{Label, MAX_KEY, label};
use self::syntax::Join;
use self::value::{Value, quote_length, value};
use crate::Hit;
use crate::random::looks_generated;
use crate::text::{Bytes, is_among, is_quote, run_end, run_start};

const LOOK_AHEAD: usize = 192;
const NAME: Bytes = Bytes::alphanumeric_and(b"_-.");

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let bytes = text.as_bytes();
    let mut scanned = 0;
    for name in NAME.runs(bytes) {
        let label = label(&bytes[name.clone()]);
        if label.is_none() && !command::may_start(&bytes[name.clone()]) || name.end < scanned {
            continue;
        }
        if label == Some(Label::Cookie)
            && let Some((_, start)) =
                syntax::join(&bytes[..bytes.len().min(name.end + LOOK_AHEAD)], &name)
        {
            scanned = headers::cookies(bytes, start + quote_length(&bytes[start..]), hits);
        }
        let detect = |text| match label {
            Some(label) => labelled(text, &name, label),
            None => command::find(text, &name),
        };
        // Only a hit is followed to its end, and then skipped, which keeps the scan linear.
        let window = text.floor_char_boundary(name.end + LOOK_AHEAD);
        let Some(mut hit) = detect(&bytes[..window]) else {
            continue;
        };
        if hit.span.end + 8 >= window && window < text.len() {
            let word_end = run_end(bytes, hit.span.end, |b| !b.is_ascii_whitespace());
            hit = detect(bytes).unwrap_or(Hit::doubtful(hit.span.start..word_end));
        }
        scanned = scanned.max(hit.span.end);
        hit.span = text.floor_char_boundary(hit.span.start)..text.ceil_char_boundary(hit.span.end);
        hits.push(hit);
    }
}

fn labelled(text: &[u8], key: &Range<usize>, label: Label) -> Option<Hit> {
    let name = &text[key.clone()];
    let before = text[..key.start].last().copied();
    if name.starts_with(b"--no-") {
        return None;
    }
    let Some((join, start)) = syntax::join(text, key) else {
        return in_sentence(text, key, label);
    };
    let mut found = value(text, start, before);
    let word = &text[found.span.clone()];
    if label == Label::Authorization {
        return headers::authorization(text, &found);
    }
    // The working directory, and a count of tests.
    if name == b"PWD" && word.starts_with(b"/") || name == b"pass" && word.len() < 4 {
        return None;
    }
    let is_signed_url = name == b"sig" && matches!(before, Some(b'?' | b'&'));
    let is_docker_login = name == b"auth" && before == Some(b'"');
    let label = match label {
        _ if is_signed_url => Label::CloudKey,
        _ if is_docker_login => Label::SecretOrName,
        label => label,
    };
    match join {
        Join::Assignment if name[0] == b'-' && !found.is_quoted && word.starts_with(b"-") => None,
        Join::Assignment => {
            // A connection string's value runs to its semicolon, spaces and all.
            let end = run_end(text, found.span.end, |b| {
                b.is_ascii_alphanumeric() || b == b' '
            });
            if before == Some(b';') && !found.is_quoted && text.get(end) == Some(&b';') {
                found.span.end = end;
            }
            judge(text, &found, label)
        }
        Join::Colon => after_colon(text, key, found, label),
        Join::NextLine => {
            let rest = &text[found.span.end + quote_length(&text[found.span.end..])..];
            let is_alone = matches!(rest, [] | [b'\r' | b'\n' | b',', ..]) && !word.ends_with(b":");
            let is_likely = found.is_quoted
                || looks_generated(word)
                || looks_like_password(word)
                || is_indented(text, start);
            (is_alone && is_likely).then(|| judge(text, &found, label))?
        }
        Join::Element => element(text, start, label),
    }
}

fn is_indented(text: &[u8], start: usize) -> bool {
    matches!(text[..start], [.., b' ' | b'\t'])
}

fn in_sentence(text: &[u8], key: &Range<usize>, label: Label) -> Option<Hit> {
    let name = &text[key.clone()];
    // `shop/api-token` is the name of an object.
    if text[..key.start].ends_with(b"/")
        || name.contains(&b'-') && !name.iter().any(u8::is_ascii_uppercase)
    {
        return None;
    }
    if name.eq_ignore_ascii_case(b"bearer") {
        return headers::credential(text, key.end, false);
    }
    // `pass` and `pin` are verbs too.
    let label = if is_among(name, "pass pin") {
        Label::Ambiguous
    } else {
        label
    };
    command::statement(text, key)
        .or_else(|| prose::after_label(text, key.end, label))
        .or_else(|| (label == Label::Password).then(|| prose::before_label(text, key.start))?)
}

fn after_colon(text: &[u8], key: &Range<usize>, mut found: Value, label: Label) -> Option<Hit> {
    let (before, word) = (&text[..key.start], &text[found.span.clone()]);
    let is_tight = text[..found.span.start].ends_with(b":");
    // A path, an image, an ARN, or the name in `secret "db-password": gone`.
    let opening = run_start(text, key.start, 4, |b| is_quote(b) || b == b'\\');
    let is_quoted_name = opening < key.start && matches!(text[..opening], [.., b'a'..=b'z', b' ']);
    if before.ends_with(b"/")
        || before.ends_with(b":") && is_tight
        || is_quoted_name && !found.is_quoted
    {
        return None;
    }
    let indent = run_start(text, key.start, MAX_KEY, |b| {
        matches!(b, b' ' | b'\t' | b'-')
    });
    let starts_line = matches!(text[..indent], [] | [.., b'\n']);
    let ends_field = matches!(
        text[found.span.end..],
        [] | [b'\r' | b'\n' | b',' | b'}' | b']' | b')', ..]
    );
    // In `unexpected token: '<'`, the word is no label.
    let is_in_sentence = matches!(before, [.., b'a'..=b'z', b' ']);
    let is_mixed = looks_generated(word) || looks_like_password(word);
    let is_value = if found.is_quoted {
        label == Label::Password || !is_in_sentence || is_mixed
    } else if word.ends_with(b":")
        || is_tag_or_status(word) && !(starts_line && !is_tight && ends_field)
    {
        false
    } else if label == Label::Password {
        starts_line || ends_field || is_tight || is_mixed
    } else {
        is_mixed || ends_field && !is_in_sentence
    };
    let mut hit = is_value.then(|| judge(text, &found, label))??;
    if starts_line && !found.is_quoted && label == Label::Password {
        // A plain YAML scalar may hold spaces.
        found.span.end = run_end(text, found.span.end, |b| !matches!(b, b'\r' | b'\n'));
        hit.span = found.span;
    }
    Some(hit)
}

/// The text of an XML element. Only its end tag tells it from a placeholder such as `<token>`.
fn element(text: &[u8], start: usize, label: Label) -> Option<Hit> {
    let start = run_end(text, start, |b| b.is_ascii_whitespace());
    let (start, last, closing): (_, _, &[u8]) = match text[start..].strip_prefix(b"<![CDATA[") {
        Some(inner) => (text.len() - inner.len(), b']', b"]]>"),
        None => (start, b'<', b"</"),
    };
    let end = run_end(text, start, |b| b != last && b != b'\n');
    let runs_out_of_sight = end - start > LOOK_AHEAD / 2 && !text[start..end].contains(&b' ');
    let is_closed = text[end..].trim_ascii_start().starts_with(closing);
    let found = Value {
        span: start..end,
        is_quoted: true,
    };
    (is_closed || runs_out_of_sight).then(|| judge(text, &found, label))?
}
