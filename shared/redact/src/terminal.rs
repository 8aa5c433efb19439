//! Taking out what is meant for a terminal: colours, titles, and control characters.
//! They can part a secret from its label, and they mean nothing to any reader of Stanch's.

use std::borrow::Cow;

/// Characters of no width stay: Stanch writes them itself, to keep a quoted `@name` from mentioning.
fn is_invisible(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\r' | '\t') || c == '\u{feff}'
}

pub fn plain(text: &str) -> Cow<'_, str> {
    // With no early exit, this is compiled to vector instructions.
    let is_suspect = |b: u8| !(b' '..=b'~').contains(&b) && b != b'\n';
    let has_suspect = text.bytes().fold(false, |any, b| any | is_suspect(b));
    if !has_suspect || !text.contains(is_invisible) {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    // Line by line, so that a sequence that never ends cannot swallow the rest of a log.
    for line in text.split('\n') {
        for part in anstream::adapter::strip_str(line) {
            plain.extend(part.split(is_invisible));
        }
        plain.push('\n');
    }
    plain.pop();
    plain.into()
}
