//! Whether the value after a label is no secret, may be one, or surely is.

use super::key::{Label, names_a_secret};
use super::value::Value;
use crate::escapes::has_escape;
use crate::random::{Makeup, is_hex, is_uuid, looks_generated};
use crate::text::{is_among, run_end, run_start};
use crate::{Hit, SecretKind};

/// Words that follow a label in a message, or say that there is no value.
const NOT_VALUES: &str = "true false null nil none undefined yes no not is was has must may can \
    cannot can't should will and or to for in on if of the a an with from via flag flags option argument \
    required requires missing invalid empty unset set expired incorrect wrong denied failed error \
    unauthorized forbidden unknown unexpected unable timeout eof string str value field ok hidden \
    masked redacted filtered scrubbed censored removed omitted protected sensitive authentication \
    permission too password token secret 0 1 off enabled disabled present absent provided configured \
    valid blank weak n/a na optional bearer basic object nan default auto this";

/// Names with digits that messages about passwords mention.
const TECHNICAL: &str = "sha1 sha256 sha384 sha512 base32 base64 oauth2 argon2 argon2i argon2id pbkdf2 \
    pkcs12 aes128 aes256 hs256 hs512 rs256 rs512 es256 ed25519 rsa2048 rsa4096 utf8mb4 latin1 ntlmv2 \
    uint32 uint64 float64 python3 log4j2 ec2-user";

pub fn judge(text: &[u8], value: &Value, label: Label) -> Option<Hit> {
    let bytes = &text[value.span.clone()];
    let is_code = !value.is_quoted && is_code(bytes, &text[value.span.end..]);
    if is_code || is_placeholder(bytes) {
        return None;
    }
    let has_spaces = bytes.contains(&b' ');
    let is_generated = !has_spaces && looks_generated(bytes);
    let is_mixed = is_generated || !has_spaces && looks_like_password(bytes);
    let is_long = is_generated && bytes.len() >= 16;
    let (is_masked, kind) = match label {
        Label::Password => (!is_remark(bytes), is_mixed.then_some(SecretKind::Password)),
        Label::CloudKey => (is_mixed, is_long.then_some(SecretKind::CloudKey)),
        Label::Token | Label::Authorization => (
            !is_remark(bytes) && !is_tag_or_status(bytes),
            is_generated.then_some(SecretKind::ApiToken),
        ),
        // Locks, jobs and pages have tokens too, and most of those are hexadecimal.
        Label::Ambiguous | Label::SecretOrName => (
            is_generated || is_written_secret(bytes, label),
            (is_long
                && !is_uuid(bytes)
                && !is_hex(bytes)
                && !is_object_name(bytes)
                && !bytes.starts_with(b"eyJ"))
            .then_some(SecretKind::ApiToken),
        ),
        Label::Hint | Label::Cookie => (
            is_generated && bytes.len() >= 10 && !is_path(bytes)
                || is_mixed
                    && (has_symbol(bytes)
                        || Makeup::of(bytes).mixes_case()
                            && bytes.iter().all(u8::is_ascii_alphanumeric)),
            None,
        ),
    };
    is_masked.then(|| Hit {
        span: value.span.clone(),
        // What it decodes to is judged too, and may be a mask.
        kind: kind.filter(|_| !has_escape(bytes) && !is_partly_masked(bytes)),
    })
}

/// Whether a value that a person could have written is a secret, where the label leaves it open.
fn is_written_secret(value: &[u8], label: Label) -> bool {
    if value.len() < 6 || is_remark(value) || Makeup::of(value).letters() == 0 {
        return false;
    }
    if label == Label::Ambiguous || !is_object_name(value) {
        return true;
    }
    let is_one_word = value.iter().all(u8::is_ascii_alphanumeric);
    is_phrase(value) || is_one_word && !value.ends_with(b"cred")
}

fn has_symbol(value: &[u8]) -> bool {
    value.iter().any(|b| b"!@#$%^&*+~".contains(b))
}

/// Whether a word is made as people make passwords, and not as they make names, versions or times.
pub fn looks_like_password(word: &[u8]) -> bool {
    let makeup = Makeup::of(word);
    let has_symbol = has_symbol(word);
    let is_address = word.contains(&b'@')
        && is_object_name(&word[run_end(word, 0, |b| b != b'@') + 1..])
        && word.contains(&b'.');
    let is_measure =
        word.first().is_some_and(u8::is_ascii_digit) && makeup.letters() <= 3 && !has_symbol;
    let is_name = !has_symbol
        && (word.iter().any(|b| b"/:=(".contains(b))
            || !makeup.mixes_case() && word.iter().any(|b| b"._".contains(b)));
    word.len() >= 6
        && makeup.letters() >= 2
        && (makeup.digits > 0 || has_symbol)
        && !(is_address
            || is_measure
            || is_name
            || is_among(word, TECHNICAL)
            || word.starts_with(b"scram-")
            || word.starts_with(b"SCRAM-"))
}

/// Four or more words joined by dashes, which few names of objects are.
fn is_phrase(value: &[u8]) -> bool {
    let words = || value.split(|&b| b == b'-');
    words().count() >= 4
        && words().all(|word| word.len() >= 3 && word.iter().all(u8::is_ascii_alphabetic))
        && !words().any(|word| names_a_secret(word) || is_among(word, "tls cert certs config"))
}

fn is_path(value: &[u8]) -> bool {
    value.iter().any(|b| b"/:".contains(b)) && !Makeup::of(value).is_random()
        || value.contains(&b'/') && !value.iter().any(u8::is_ascii_uppercase)
}

fn is_partly_masked(value: &[u8]) -> bool {
    value.windows(3).any(|three| {
        matches!(
            three,
            b"***" | b"..." | b"xxx" | b"XXX" | [0xe2, 0x80, 0xa6]
        )
    })
}

/// A validation message in the place of a value, such as `must be 8 characters long`.
fn is_remark(value: &[u8]) -> bool {
    let first = &value[..run_end(value, 0, |b| b != b' ')];
    first.len() < value.len()
        && is_among(
            first,
            "must is was has can't cannot should may not no too invalid missing required field",
        )
}

/// A line of source code, as a traceback quotes it: a call, an index, a field or a variable.
fn is_code(value: &[u8], after: &[u8]) -> bool {
    let end = run_end(value, 0, |b| {
        b.is_ascii_alphanumeric() || b"_.:$@>-".contains(&b)
    });
    let name = &value[..end];
    if !name
        .first()
        .is_some_and(|&b| b.is_ascii_alphabetic() || b"_$@".contains(&b))
        || Makeup::of(name).is_odd(45) && name.len() > 4
    {
        return false;
    }
    let has_digit = name.iter().any(u8::is_ascii_digit);
    let is_member = name.contains(&b'.') && !name.ends_with(b".");
    let first = &name[..run_end(name, 0, |b| b != b'.')];
    match value.get(end) {
        Some(b'(' | b'[' | b'{') => is_member || !has_digit,
        Some(_) => false,
        None => {
            is_member
                && is_among(
                    first,
                    "self this cls os process req request config cfg conf settings env args opts options ctx",
                )
                || !has_digit
                    && names_a_secret(name)
                    && (is_member || name.contains(&b'_') && matches!(after, [b',' | b')', ..]))
                || is_among(name, "await new")
        }
    }
}

/// An image tag, a port or an HTTP status.
pub fn is_tag_or_status(word: &[u8]) -> bool {
    let version = word.strip_prefix(b"v").unwrap_or(word);
    let digits = run_end(version, 0, |b| b.is_ascii_digit());
    word == b"latest"
        || (1..=5).contains(&digits)
            && matches!(version.get(digits), None | Some(b'.' | b'/' | b'@'))
}

/// Whether `value` stands for a secret without being one: a mask, a variable, a file or a remark.
pub fn is_placeholder(value: &[u8]) -> bool {
    let word = &value[..run_start(value, value.len(), 8, |b| b".:]>)*_\\".contains(&b))];
    let word = &word[run_end(word, 0, |b| b"\\[<(*_".contains(&b))..];
    let is_name = |name: &[u8]| {
        name.iter()
            .all(|&b| b.is_ascii_alphabetic() || b"_- .".contains(&b))
    };
    match value {
        []
        | [b'$' | b'#' | b'%', b'{' | b'(', ..]
        | [b'{', b'{' | b'"', ..]
        | [b'{' | b'[' | b'?']
        | [b'%', b's' | b'v' | b'q']
        | [b'$', b'0'..=b'9']
        | [b'<', .., b'>']
        | [b'#', b'<', ..] => true,
        [b'$' | b':' | b'<', name @ ..] | [b'[' | b'{' | b'%', name @ .., b']' | b'}' | b'%']
            if is_name(name) && !Makeup::of(name).is_odd(45) || is_among(word, NOT_VALUES) =>
        {
            true
        }
        [b'$', name @ ..] if name.iter().all(|&b| b.is_ascii_uppercase() || b == b'_') => true,
        [b'/', path @ ..] | [b'.', b'/', path @ ..]
            if path.contains(&b'/') && is_object_name(path) =>
        {
            true
        }
        _ => {
            let is_reference = [
                "arn:",
                "vault:",
                "file:",
                "env:",
                "secret/",
                "ENC[",
                "projects/",
            ];
            word.starts_with(b"REDACTED")
                || is_reference
                    .iter()
                    .any(|start| value.starts_with(start.as_bytes()))
                || word
                    .iter()
                    .all(|b| b"*xX#-".contains(b) || "•●…".as_bytes().contains(b))
                || is_among(word, NOT_VALUES)
                || word.len() > 5 && word[..4].eq_ignore_ascii_case(b"your") && is_name(word)
        }
    }
}

/// Whether `value` reads as `name` or `namespace/name`.
pub fn is_object_name(value: &[u8]) -> bool {
    let is_generated = |part: &[u8]| part.len() >= 16 && looks_generated(part);
    value
        .iter()
        .all(|&b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-./_".contains(&b))
        && !value
            .split(|b| !b.is_ascii_alphanumeric())
            .any(is_generated)
}
