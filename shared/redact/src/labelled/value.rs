//! Where a value starts and ends.

use std::ops::Range;

use super::key::MAX_KEY;
use crate::text::{is_among, is_base64url, is_quote, run_end, run_start};

/// Types that languages print around a string.
const WRAPPERS: &str = "some ok just optional option string str secret secretstr secretstring \
    securestring sensitive value text bytes owned borrowed success right stringvalue";

#[derive(Clone)]
pub struct Value {
    /// Without quotes.
    pub span: Range<usize>,
    pub is_quoted: bool,
}

pub fn skip_blanks(text: &[u8], at: usize) -> usize {
    run_end(text, at, |b| matches!(b, b' ' | b'\t'))
}

/// The length of the quotation mark at the start of `text`, with the backslashes that escape it.
pub fn quote_length(text: &[u8]) -> usize {
    let slashes = run_end(&text[..text.len().min(8)], 0, |b| b == b'\\');
    match text[slashes..] {
        [quote, ..] if is_quote(quote) => slashes + 1,
        _ => 0,
    }
}

/// Where the value starts once `Some(`, `string(7) `, `b`, `[` and their like are passed.
fn unwrapped(text: &[u8], mut at: usize) -> usize {
    for _ in 0..4 {
        let name_end = run_end(text, at, |b| b.is_ascii_alphabetic() || b == b'&');
        let (name, rest) = (&text[at..name_end], &text[name_end..]);
        let quote_after = |end: usize| {
            let next = skip_blanks(text, end);
            (quote_length(&text[next..]) > 0).then_some(next)
        };
        // A length or a type in brackets, as PHP and Go's spew print them.
        let remark_end = run_end(text, name_end, |b| {
            b.is_ascii_alphanumeric() || b"(= ".contains(&b)
        });
        let next = match rest {
            [b'(', ..]
                if text[remark_end..].starts_with(b") ")
                    && (name.is_empty() || name == b"string") =>
            {
                quote_after(remark_end + 1).or(text[remark_end..]
                    .starts_with(b") (")
                    .then_some(remark_end + 2))
            }
            [b'(' | b'[' | b'{', ..] if is_among(name, WRAPPERS) => {
                Some(run_end(text, name_end + 1, |b| b.is_ascii_whitespace()))
            }
            [b'[' | b'(' | b'@', ..] if name.is_empty() => quote_after(name_end + 1),
            [b'<', b'<', ..] if name.is_empty() => quote_after(name_end + 2),
            [b'"' | b'\'', ..] if is_among(name, "b u r n") => Some(name_end),
            [b' ', ..] if is_among(name, "just some str string &str") => quote_after(name_end)
                .or_else(|| {
                    text[name_end..]
                        .starts_with(b" = ")
                        .then(|| quote_after(name_end + 2))?
                }),
            _ => None,
        };
        match next {
            Some(next) => at = next,
            None => break,
        }
    }
    at
}

/// The value at `start`. `before_key` tells a query or a connection string from other text.
pub fn value(text: &[u8], start: usize, before_key: Option<u8>) -> Value {
    let start = unwrapped(text, start);
    let (opening, closing) = match (quote_length(&text[start..]), &text[start..]) {
        (0, [0xe2, 0x80, 0x9c, ..]) => (3, "”".as_bytes()),
        (0, [0xe2, 0x80, 0x98, ..]) => (3, "’".as_bytes()),
        // ODBC quotes with braces, and doubles one that is meant.
        (0, [b'{', next, ..]) if text[..start].ends_with(b"=") && !b"{\"' ".contains(next) => {
            (1, &b"}"[..])
        }
        (0, _) => {
            let span = start..bare_end(text, start, before_key);
            return Value {
                span,
                is_quoted: false,
            };
        }
        (length, _) => (length, &text[start..start + length]),
    };
    let start = start + opening;
    let mut end = start;
    while end < text.len() && !matches!(text[end], b'\r' | b'\n') {
        end += match &text[end..] {
            [b'}', b'}', ..] | [b'\'', b'\'', ..] if end > start && closing == &text[end..=end] => {
                2
            }
            rest if rest[0] == closing[0] && rest.starts_with(closing) => break,
            [b'\\', b'"' | b'\'' | b'\\', ..] => 2,
            _ => 1,
        };
    }
    Value {
        span: start..end,
        is_quoted: true,
    }
}

fn bare_end(text: &[u8], start: usize, before_key: Option<u8>) -> usize {
    let mut end = start;
    while let Some(&byte) = text.get(end) {
        let rest = &text[end + 1..];
        let ends = match byte {
            b'"' | b'`' => true,
            b'\\' => {
                matches!(rest, [b'"' | b'n' | b'r', ..] | [b'\\', b'\\' | b'"', ..])
                    || rest.starts_with(b"u001b")
            }
            b'<' => rest.starts_with(b"/"),
            b'&' | b';' | b',' => {
                before_key == Some(byte) || before_key == Some(b'?') || starts_field(rest)
            }
            _ => byte.is_ascii_whitespace(),
        };
        if ends {
            break;
        }
        end += 1;
    }
    let has_bracket = text[start..end].contains(&b'[');
    run_start(text, end, end - start, |b| {
        b")}',;".contains(&b) || b == b']' && !has_bracket
    })
}

fn starts_field(text: &[u8]) -> bool {
    let head = &text[..text.len().min(MAX_KEY)];
    let key_end = run_end(head, 0, |b| is_base64url(b) || b == b' ');
    key_end > 1 && head[0] != b' ' && head.get(key_end) == Some(&b'=')
}
