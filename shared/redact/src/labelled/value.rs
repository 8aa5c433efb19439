//! Where the value after a key ends, and whether it could be a secret.

use std::ops::Range;

use super::key::MAX_KEY;
use crate::text::{is_base64url, is_quote, looks_random, run_end, run_start};

/// Words that follow a label in a message, or say that there is no value.
const NOT_VALUES: &str = "true false null nil none undefined yes no not is was has must may can \
    cannot can't should will and or to for in on if of the a an with from via flag flags option argument \
    required requires missing invalid empty unset set expired incorrect wrong denied failed error \
    unauthorized forbidden unknown unexpected unable timeout eof string value field ok hidden \
    masked redacted authentication permission too password 0 1";

/// An image tag, a port or an HTTP status.
pub fn is_tag_or_status(word: &[u8]) -> bool {
    let version = word.strip_prefix(b"v").unwrap_or(word);
    let digits = run_end(version, 0, |b| b.is_ascii_digit());
    word == b"latest"
        || (1..=5).contains(&digits)
            && matches!(version.get(digits), None | Some(b'.' | b'/' | b'@'))
}

/// The value at `start`, without its quotes. `before_key` tells a query string from other text.
pub fn value(text: &[u8], start: usize, before_key: Option<u8>) -> Range<usize> {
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
pub fn is_object_name(value: &[u8]) -> bool {
    let is_one_word = value.iter().all(u8::is_ascii_alphanumeric);
    value
        .iter()
        .all(|&b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-./_".contains(&b))
        && !looks_random(value, if is_one_word { 6 } else { 16 })
}
