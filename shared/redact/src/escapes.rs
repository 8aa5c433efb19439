//! Undoing one layer of backslash, URL and HTML escapes, and finding the way back.
//!
//! Only escapes of ASCII are undone, since no other character is part of a label or a token.

use std::ops::Range;

use memchr::{memchr, memchr3_iter, memrchr};

use crate::text::run_end;

const ESC: u8 = 0x1b;
const ENTITIES: [(&str, u8); 8] = [
    ("quot;", b'"'),
    ("amp;", b'&'),
    ("apos;", b'\''),
    ("lt;", b'<'),
    ("gt;", b'>'),
    ("nbsp;", b' '),
    ("equals;", b'='),
    ("colon;", b':'),
];

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let number = |digits: Range<usize>, radix, closer: &[u8]| {
        let written = str::from_utf8(text.get(digits.clone())?).ok()?;
        let byte = u8::from_str_radix(written, radix).ok()?;
        (byte.is_ascii() && text[digits.end..].starts_with(closer))
            .then_some((byte, digits.end + closer.len()))
    };
    let digits_from =
        |start| start..run_end(&text[..text.len().min(8)], start, |b| b.is_ascii_hexdigit());
    match text {
        [b'\\', b'n', ..] => Some((b'\n', 2)),
        [b'\\', b'r', ..] => Some((b'\r', 2)),
        [b'\\', b't', ..] => Some((b'\t', 2)),
        [b'\\', b'e', b'[', ..] => Some((ESC, 2)),
        [b'\\', b'u', b'{', ..] => number(digits_from(3), 16, b"}"),
        [b'\\', b'u', ..] => number(2..6, 16, b""),
        [b'\\', b'x', ..] => number(2..4, 16, b""),
        [b'\\', b'0', ..] => number(1..4, 8, b""),
        [b'\\', byte, ..] if byte.is_ascii_punctuation() => Some((*byte, 2)),
        [b'%', b'0'..=b'7', ..] => number(1..3, 16, b""),
        [b'&', b'#', b'x' | b'X', ..] => number(digits_from(3), 16, b";"),
        [b'&', b'#', ..] => number(digits_from(2), 10, b";"),
        [b'&', name @ ..] => (ENTITIES.iter())
            .find(|(entity, _)| name.starts_with(entity.as_bytes()))
            .map(|&(entity, byte)| (byte, 1 + entity.len())),
        _ => None,
    }
}

/// The first escape at or after `from`.
fn next(text: &[u8], from: usize) -> Option<(Range<usize>, u8)> {
    memchr3_iter(b'\\', b'%', b'&', &text[from..]).find_map(|offset| {
        let at = from + offset;
        escape(&text[at..]).map(|(byte, length)| (at..at + length, byte))
    })
}

pub fn has_escape(text: &[u8]) -> bool {
    next(text, 0).is_some()
}

/// The first line at or after `from` that has an escape.
pub fn next_escaped_line(text: &[u8], from: usize) -> Option<Range<usize>> {
    let at = next(text, from)?.0.start;
    let start = memrchr(b'\n', &text[from..at]).map_or(from, |end| from + end + 1);
    Some(start..memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end))
}

pub struct Decoded {
    pub text: String,
    /// Where each escape ends: in `text`, and in the source. Between them the two run alike.
    anchors: Vec<(usize, usize)>,
}

impl Decoded {
    pub fn new(source: &str) -> Self {
        let bytes = source.as_bytes();
        let mut text = String::with_capacity(source.len());
        let mut anchors = Vec::with_capacity(16);
        anchors.push((0, 0));
        let mut copied = 0;
        while let Some((span, byte)) = next(bytes, copied) {
            text.push_str(&source[copied..span.start]);
            copied = span.end;
            if byte == ESC && bytes.get(copied) == Some(&b'[') {
                // An escaped colour code stands for nothing.
                anchors.push((text.len(), span.start));
                copied = run_end(bytes, copied + 1, |b| b.is_ascii_digit() || b == b';');
                copied += usize::from(bytes.get(copied).is_some_and(u8::is_ascii_alphabetic));
            } else {
                text.push(char::from(byte));
            }
            anchors.push((text.len(), copied));
        }
        text.push_str(&source[copied..]);
        Self { text, anchors }
    }

    /// The part of the source that `span` was decoded from, without colour codes at its ends.
    pub fn source_of(&self, span: &Range<usize>) -> Range<usize> {
        let anchors = &self.anchors;
        let from = |(decoded, source): (usize, usize), at: usize| source + at - decoded;
        let start = anchors[anchors.partition_point(|anchor| anchor.0 <= span.start) - 1];
        let after = anchors.partition_point(|anchor| anchor.0 < span.end);
        let end = match anchors.get(after) {
            Some(&exact) if exact.0 == span.end => exact,
            _ => anchors[after - 1],
        };
        from(start, span.start)..from(end, span.end)
    }
}
