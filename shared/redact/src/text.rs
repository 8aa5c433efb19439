//! Small steps over bytes that the detectors share.

use std::ops::Range;

/// The end of the run of bytes from `start` that satisfy `belongs`.
pub fn run_end(text: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start
        + text
            .iter()
            .skip(start)
            .take_while(|&&byte| belongs(byte))
            .count()
}

/// The start of the run of at most `limit` bytes before `end` that satisfy `belongs`.
pub fn run_start(text: &[u8], end: usize, limit: usize, belongs: impl Fn(u8) -> bool) -> usize {
    end - text[..end]
        .iter()
        .rev()
        .take(limit)
        .take_while(|&&byte| belongs(byte))
        .count()
}

/// A set of bytes, as a table, for the loops that see every byte of a text.
pub struct Bytes([bool; 256]);

impl Bytes {
    pub const ALPHANUMERIC: Self = Self::alphanumeric_and(b"");

    pub const fn of(members: &[u8]) -> Self {
        Self([false; 256]).and(members)
    }

    pub const fn alphanumeric_and(members: &[u8]) -> Self {
        Self::of(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789").and(members)
    }

    const fn and(mut self, mut members: &[u8]) -> Self {
        while let [member, rest @ ..] = members {
            self.0[*member as usize] = true;
            members = rest;
        }
        self
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// The longest stretches of `text` that hold members only.
    pub fn runs<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = end + text[end..].iter().position(|&byte| self.has(byte))?;
            let length = text[start..].iter().position(|&byte| !self.has(byte));
            end = length.map_or(text.len(), |length| start + length);
            Some(start..end)
        })
    }
}

pub fn starts_word(text: &[u8], at: usize) -> bool {
    !text[..at].last().is_some_and(u8::is_ascii_alphanumeric)
}

/// The last word of a name in snake, kebab or camel case.
pub fn last_word(name: &[u8]) -> &[u8] {
    let end = run_start(name, name.len(), 4, |b| b.is_ascii_digit());
    let small = run_start(name, end, 32, |b| b.is_ascii_lowercase());
    let capitals = if small < end { 1 } else { 32 };
    &name[run_start(name, small, capitals, |b| b.is_ascii_uppercase())..]
}

/// `words` are in lower case, and separated by spaces.
pub fn is_among(word: &[u8], words: &str) -> bool {
    let (words, Some(first)) = (words.as_bytes(), word.first()) else {
        return false;
    };
    word.len() <= 24
        && memchr::memchr_iter(first.to_ascii_lowercase(), words).any(|start| {
            let end = start + word.len();
            (start == 0 || words[start - 1] == b' ')
                && words.get(end).is_none_or(|&b| b == b' ')
                && words
                    .get(start..end)
                    .is_some_and(|known| known.eq_ignore_ascii_case(word))
        })
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

pub fn ends_with_ignoring_case(text: &[u8], suffix: &str) -> bool {
    text.len()
        .checked_sub(suffix.len())
        .is_some_and(|start| text[start..].eq_ignore_ascii_case(suffix.as_bytes()))
}
