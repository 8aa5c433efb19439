//! Secrets that only their label gives away: `password=x`, `"token": "x"`, `--password x`,
//! `Bearer x`, `<password>x</password>`.
//!
//! The hard case is the colon, which also chains error messages, as in
//! `failed to fetch token: unexpected status`.

mod command;
mod key;
mod value;

use std::ops::Range;

use self::key::{Label, MAX_KEY, key_before, label, variable_name};
pub use self::value::is_placeholder;
use self::value::{is_object_name, is_tag_or_status, value};
use crate::text::{
    ends_with_ignoring_case, is_base64, is_quote, looks_random, run_end, run_start, starts_word,
};
use crate::{Hit, SecretKind};

const LOOK_AHEAD: usize = 256;

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let text = text.as_bytes();
    let mut at = 0;
    while at < text.len() {
        let detect = match text[at] {
            b'=' | b':' => assignment,
            b'>' => element,
            b' ' | b',' | b'\n' => argument,
            _ => {
                at += 1;
                continue;
            }
        };
        // Only a hit is followed to its end, and then skipped, which keeps the scan linear.
        let window = &text[..text.len().min(at + LOOK_AHEAD)];
        let found = detect(window, at).map(|near| match detect(text, at) {
            Some(whole) => whole,
            None => Hit {
                span: near.span.start..run_end(text, near.span.end, |b| !b.is_ascii_whitespace()),
                ..near
            },
        });
        at = found.as_ref().map_or(at + 1, |hit| hit.span.end);
        hits.extend(found);
    }
}

fn assignment(text: &[u8], separator: usize) -> Option<Hit> {
    let key = key_before(text, run_start(text, separator, 16, |b| b == b' '));
    let before = text[..key.start].last().copied();
    let label = match &text[key.clone()] {
        b"value" | b"Value" => label(&text[variable_name(text, key.start)?])?,
        b"sig" if matches!(before, Some(b'?' | b'&')) => Label::CloudKey,
        b"auth" if before == Some(b'"') => Label::SecretOrName,
        key => label(key)?,
    };
    let after = match text[separator..] {
        [b'=', b'>', ..] | [b':', b'=', ..] => separator + 2,
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        _ => separator + 1,
    };
    let start = run_end(text, after, |b| matches!(b, b' ' | b'\t'));
    if text[separator] == b'=' {
        // In `password= user=app`, the password is empty.
        let is_empty = start > after && key.end == separator;
        return if is_empty {
            None
        } else {
            hit(text, value(text, start, before), label)
        };
    }
    // A path, an image, a host and its port, an ARN, or the name in `secret "db-password": gone`.
    let is_quoted_name =
        before == Some(b'"') && matches!(text[..key.start], [.., b'a'..=b'z', b' ', b'"']);
    if before == Some(b'/')
        || before == Some(b':') && start == after
        || is_quoted_name && text.get(start) != Some(&b'"')
    {
        return None;
    }
    let indent = run_start(text, key.start, MAX_KEY, |b| {
        matches!(b, b' ' | b'\t' | b'-')
    });
    let starts_line = matches!(text[..indent], [] | [.., b'\n'] | [.., b'\\', b'n']);
    let is_quoted = matches!(text[start..], [b'"' | b'\'', ..] | [b'\\', b'"', ..]);
    if let [b'|' | b'>', b'\r' | b'\n', ..] | [b'|' | b'>', b'-' | b'+', b'\r' | b'\n', ..] =
        text[start..]
    {
        let line = run_end(text, start + 2, |b| b.is_ascii_whitespace());
        return hit(text, value(text, line, None), label);
    }
    let mut span = value(text, start, before);
    let word = &text[span.clone()];
    let ends_field = matches!(text[span.end..], [] | [b'\r' | b'\n' | b',' | b'}', ..]);
    // In `unexpected token: '<'`, the word is no label.
    let is_in_sentence =
        label != Label::Password && matches!(text[..key.start], [.., b'a'..=b'z', b' ']);
    let is_secret = if is_quoted {
        !is_in_sentence || looks_random(word, 8)
    } else if word.ends_with(b":")
        || is_tag_or_status(word) && !(starts_line && start > after && ends_field)
    {
        false
    } else if label == Label::Password {
        let is_word = word
            .iter()
            .all(|&b| b.is_ascii_alphabetic() || b"'/-.".contains(&b));
        starts_line || ends_field || start == after || !is_word || looks_random(word, 8)
    } else {
        starts_line && ends_field
            || looks_random(word, 8)
            || word.len() >= 20 && word.iter().any(u8::is_ascii_digit)
    };
    let mut found = is_secret.then(|| hit(text, span.clone(), label))??;
    if starts_line && !is_quoted && label == Label::Password {
        // A plain YAML scalar may hold spaces.
        span.end = run_end(text, span.end, |b| !matches!(b, b'\r' | b'\n'));
        found.span = span;
    }
    Some(found)
}

/// The text of an XML element. Only its end tag tells it from a placeholder such as `<token>`.
fn element(text: &[u8], close: usize) -> Option<Hit> {
    let key = key_before(text, close);
    let prefix = run_start(text, key.start, 16, |b| {
        b.is_ascii_alphanumeric() || b == b':'
    });
    let label = label(&text[key]).filter(|_| text[..prefix].ends_with(b"<"))?;
    let rest = &text[close + 1..];
    let (start, last, closing): (_, _, &[u8]) = match rest.strip_prefix(b"<![CDATA[") {
        Some(inner) => (text.len() - inner.len(), b']', b"]]>"),
        None => (close + 1, b'<', b"</"),
    };
    let end = run_end(text, start, |b| b != last && b != b'\n');
    let runs_out_of_sight = end - start > LOOK_AHEAD / 2 && !text[start..end].contains(&b' ');
    (text[end..].starts_with(closing) || runs_out_of_sight).then(|| hit(text, start..end, label))?
}

fn argument(text: &[u8], gap: usize) -> Option<Hit> {
    flag(text, gap)
        .or_else(|| authorization(text, gap))
        .or_else(|| command::short_flag(text, gap))
        .or_else(|| command::sql(text, gap))
}

/// `--password x`, on a command line or in a JSON or YAML list of arguments.
fn flag(text: &[u8], gap: usize) -> Option<Hit> {
    let key = key_before(text, gap);
    let name = &text[key.clone()];
    if name == b"-u" || name == b"--user" {
        return user_and_password(text, gap + 1);
    }
    let label = label(
        name.strip_prefix(b"--")
            .filter(|name| !name.starts_with(b"no-"))?,
    )?;
    let mut start = run_end(text, gap + 1, |b| b == b' ');
    if text[start..].starts_with(b"- ") {
        start += 2;
    } else if text[gap] == b'\n' || text[gap] == b',' && key.end == gap {
        return None;
    }
    let span = value(text, start, None);
    if text[span.clone()].starts_with(b"-") {
        None
    } else {
        hit(text, span, label)
    }
}

/// curl's `-u user:password`, but not Docker's `-u 1000:1000` or `-u app:app`.
fn user_and_password(text: &[u8], start: usize) -> Option<Hit> {
    let pair = value(text, start, None);
    let colon = text[pair.clone()].iter().position(|&b| b == b':')?;
    let span = pair.start + colon + 1..pair.end;
    let password = &text[span.clone()];
    let is_other =
        password.starts_with(b"//") || is_tag_or_status(password) || is_object_name(password);
    if is_other {
        None
    } else {
        hit(text, span, Label::Password)
    }
}

fn authorization(text: &[u8], gap: usize) -> Option<Hit> {
    let scheme = ["bearer", "basic", "token", "apikey"]
        .into_iter()
        .find(|scheme| text[gap] == b' ' && ends_with_ignoring_case(&text[..gap], scheme))?;
    let scheme_start = gap - scheme.len();
    let start = run_end(text, gap, |b| b == b' ');
    let end = run_end(text, start, |b| is_base64(b) || b"-_.~".contains(&b));
    let credential = &text[start..end];
    let header_end = run_start(text, scheme_start, 8, |b| {
        is_quote(b) || b" :=[\\".contains(&b)
    });
    let is_header = ends_with_ignoring_case(&text[..header_end], "authorization")
        && text[header_end..scheme_start]
            .iter()
            .any(|b| b":=".contains(b));
    let is_secret = match scheme {
        _ if is_header => !is_placeholder(credential) && credential != b"token",
        "bearer" => looks_random(credential, 8),
        "basic" => credential.len().is_multiple_of(4) && looks_random(credential, 10),
        _ => false,
    };
    (is_secret && starts_word(text, scheme_start)).then_some(Hit {
        span: start..end,
        kind: SecretKind::AuthorizationHeader,
    })
}

fn hit(text: &[u8], span: Range<usize>, label: Label) -> Option<Hit> {
    let value = &text[span.clone()];
    let kind = match label {
        _ if is_placeholder(value) => return None,
        Label::SecretOrName if is_object_name(value) => return None,
        Label::Password => SecretKind::Password,
        Label::CloudKey => SecretKind::CloudKey,
        Label::Token | Label::SecretOrName => SecretKind::ApiToken,
    };
    Some(Hit { span, kind })
}
