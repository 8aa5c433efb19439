//! Secrets that only their label gives away: `password=x`, `"token": "x"`, `--password x`,
//! `Bearer x`.
//!
//! The hard case is the colon, which also chains error messages, as in
//! `failed to fetch token: unexpected status`.

use std::ops::Range;

use crate::text::{
    ends_with_ignoring_case, is_base64, is_base64url, is_quote, looks_random, run_end, run_start,
    starts_word,
};
use crate::{Hit, SecretKind};

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Password,
    Token,
    CloudKey,
    /// A `secret`, which in Kubernetes is more often a name than a value.
    SecretOrName,
}

/// How keys end, in lower case and without separators. The first match decides.
const LABELS: [(&[&str], Label); 5] = [
    (
        &["pullsecret", "existingsecret", "tlssecret", "certsecret"],
        Label::SecretOrName,
    ),
    (
        &["password", "passwd", "passphrase", "pwd", "requirepass"],
        Label::Password,
    ),
    (
        &["accesskey", "accountkey", "amzsignature", "googsignature"],
        Label::CloudKey,
    ),
    (
        &[
            "token",
            "apikey",
            "secretkey",
            "privatekey",
            "signingkey",
            "encryptionkey",
            "masterkey",
            "licensekey",
            "secretkeybase",
            "keydata",
            "clientsecret",
            "appsecret",
            "apisecret",
            "jwtsecret",
            "signingsecret",
            "sessionsecret",
            "sharedsecret",
        ],
        Label::Token,
    ),
    (&["secret", "routingkey"], Label::SecretOrName),
];

/// Words that follow a label in a message, or say that there is no value.
const NOT_VALUES: &str = "true false null nil none undefined yes no not is was has must may can \
    cannot can't should will and or to for in on if of the a an with from via flag flags option argument \
    required requires missing invalid empty unset set expired incorrect wrong denied failed error \
    unauthorized forbidden unknown unexpected unable timeout eof string value field ok hidden \
    masked redacted authentication permission too";

const MAX_KEY: usize = 64;
const LOOK_AHEAD: usize = 256;

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let text = text.as_bytes();
    let mut at = 0;
    while at < text.len() {
        let detect = match text[at] {
            b'=' | b':' => assignment,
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

/// The key that ends at `end`, perhaps with a closing quote, which may be escaped.
fn key_before(text: &[u8], end: usize) -> Range<usize> {
    let end = run_start(text, end, 4, |b| is_quote(b) || matches!(b, b'\\' | b'\r'));
    run_start(text, end, MAX_KEY, |b| is_base64url(b) || b == b'.')..end
}

fn label(key: &[u8]) -> Option<Label> {
    let mut buffer = [0; MAX_KEY];
    let mut length = 0;
    for byte in key.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
        buffer[length] = byte.to_ascii_lowercase();
        length += 1;
    }
    let squashed = &buffer[..length];
    if key.ends_with(b"_PASS") || key.ends_with(b"_pass") && !key.ends_with(b"proxy_pass") {
        return Some(Label::Password);
    }
    // These hold a directory or a page cursor.
    if matches!(key, b"PWD" | b"OLDPWD") || squashed.ends_with(b"pagetoken") {
        return None;
    }
    let row = LABELS
        .iter()
        .position(|(ends, _)| ends.iter().any(|end| squashed.ends_with(end.as_bytes())))?;
    // A variable such as `COOKIE_SECRET` holds the secret itself.
    Some(if row > 0 && key.ends_with(b"_SECRET") {
        Label::Token
    } else {
        LABELS[row].1
    })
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
    let is_secret = if is_quoted {
        true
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

/// The `DB_PASSWORD` of a container's `name: DB_PASSWORD, value: x`, in YAML or JSON.
fn variable_name(text: &[u8], value_key: usize) -> Option<Range<usize>> {
    let is_gap = |b: u8| b.is_ascii_whitespace() || is_quote(b) || b",\\:".contains(&b);
    let name = key_before(text, run_start(text, value_key, MAX_KEY, is_gap));
    ends_with_ignoring_case(&text[..run_start(text, name.start, 8, is_gap)], "name").then_some(name)
}

/// An image tag, a port or an HTTP status.
fn is_tag_or_status(word: &[u8]) -> bool {
    let version = word.strip_prefix(b"v").unwrap_or(word);
    let digits = run_end(version, 0, |b| b.is_ascii_digit());
    word == b"latest"
        || (1..=5).contains(&digits)
            && matches!(version.get(digits), None | Some(b'.' | b'/' | b'@'))
}

fn argument(text: &[u8], gap: usize) -> Option<Hit> {
    flag(text, gap).or_else(|| authorization(text, gap))
}

/// `--password x`, on a command line or in a JSON or YAML list of arguments.
fn flag(text: &[u8], gap: usize) -> Option<Hit> {
    let key = key_before(text, gap);
    let label = label(text[key.clone()].strip_prefix(b"--")?)?;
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

/// The value at `start`, without its quotes. `before_key` tells a query string from other text.
fn value(text: &[u8], start: usize, before_key: Option<u8>) -> Range<usize> {
    let quote = match text[start..] {
        [b'\\', b'"', ..] => &text[start..start + 2],
        [first, ..] if is_quote(first) => &text[start..=start],
        _ => return start..bare_value_end(text, start, before_key),
    };
    let start = start + quote.len();
    let mut end = start;
    while end < text.len() && !matches!(text[end], b'\r' | b'\n') && !text[end..].starts_with(quote)
    {
        end += if matches!(text[end..], [b'\\', b'"' | b'\'' | b'\\', ..]) {
            2
        } else {
            1
        };
    }
    start..end
}

fn bare_value_end(text: &[u8], start: usize, before_key: Option<u8>) -> usize {
    let mut end = start;
    while let Some(&byte) = text.get(end) {
        let next = text.get(end + 1).copied();
        let ends = match byte {
            b'"' | b'`' => true,
            b'\\' => next == Some(b'"'),
            b'&' | b';' | b',' => {
                before_key == Some(byte)
                    || before_key == Some(b'?')
                    || starts_field(&text[end + 1..])
            }
            _ => byte.is_ascii_whitespace(),
        };
        if ends {
            break;
        }
        end += 1;
    }
    run_start(text, end, end - start, |b| b")}',;".contains(&b))
}

fn starts_field(text: &[u8]) -> bool {
    let head = &text[..text.len().min(MAX_KEY)];
    let key_end = run_end(head, 0, is_base64url);
    key_end > 1 && head.get(key_end) == Some(&b'=')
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

/// Whether `value` stands for a secret without being one: a mask, a variable, a file or a remark.
pub fn is_placeholder(value: &[u8]) -> bool {
    let word = &value[..run_start(value, value.len(), 3, |b| b".:]>".contains(&b))];
    let word = &word[run_end(word, 0, |b| b"\\[<(".contains(&b))..];
    match value {
        []
        | [b'$', b'{' | b'(', ..]
        | [b'{', b'{' | b'"', ..]
        | [b'{' | b'[']
        | [b'<', .., b'>'] => true,
        [b'$', name @ ..] if name.iter().all(|&b| b.is_ascii_uppercase() || b == b'_') => true,
        [b'/', path @ ..] if path.contains(&b'/') && is_object_name(path) => true,
        _ => {
            word.starts_with(b"REDACTED")
                || word.iter().all(|b| b"*xX".contains(b))
                || NOT_VALUES
                    .split(' ')
                    .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
        }
    }
}

/// Whether `value` reads as `name` or `namespace/name`.
fn is_object_name(value: &[u8]) -> bool {
    let is_one_word = value.iter().all(u8::is_ascii_alphanumeric);
    value
        .iter()
        .all(|&b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-./_".contains(&b))
        && !looks_random(value, if is_one_word { 6 } else { 16 })
}
