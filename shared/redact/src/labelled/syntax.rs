//! The ways in which languages and formats join a name to its value.

use std::ops::Range;

use super::key::MAX_KEY;
use super::value::{quote_length, skip_blanks};
use crate::text::{is_among, is_quote, run_end, run_start};

#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    /// `=`, `=>`, a tuple, a flag and their like: what follows is the value.
    Assignment,
    /// A colon, which also chains error messages, as in `failed to fetch token: unexpected status`.
    Colon,
    /// The value is on a later line, where the next key could be instead.
    NextLine,
    /// The text of an XML element.
    Element,
}

/// How the name at `key` is joined to a value, and where that starts.
pub fn join(text: &[u8], key: &Range<usize>) -> Option<(Join, usize)> {
    let quoted_end = key.end + quote_length(&text[key.end..]);
    let is_quoted = quoted_end > key.end;
    // PHP's `[password:protected]`, and `config["password"]`.
    let class_end = run_end(text, quoted_end, |b| {
        b.is_ascii_alphanumeric() || b":\"\\_".contains(&b)
    });
    let is_private = text[..class_end].ends_with(b"\":private") && class_end - 8 > quoted_end;
    let quoted_end = if is_private {
        class_end - 8
    } else {
        quoted_end
    };
    let closed = [":protected]", ":private]", "]"]
        .iter()
        .find(|closer| text[quoted_end..].starts_with(closer.as_bytes()))
        .map_or(quoted_end, |closer| quoted_end + closer.len());
    // Erlang's `<<"password">>`.
    let closed = closed
        + if is_quoted && text[closed..].starts_with(b">>") {
            2
        } else {
            0
        };
    let at = skip_blanks(text, closed);
    if let Some(start) = value_field(text, key, closed) {
        return Some(start);
    }
    let opener = &text[..run_start(text, key.start, 8, |b| is_quote(b) || b"\\:<".contains(&b))];
    let is_flag = text[key.start] == b'-';
    let (join, after) = match text[at..] {
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        [b'=' | b'-', b'>', ..] | [b':', b'=', ..] => (Join::Assignment, at + 2),
        // In `password= user=app`, the password is empty.
        [b'=', b' ', ..] if at == key.end => return None,
        [b'=', ..] => (Join::Assignment, at + 1),
        [b':', ..] => (Join::Colon, at + 1),
        [b'>', ..] if at == key.end => return is_tag(text, key).then_some((Join::Element, at + 1)),
        [b',', ..] if is_flag && is_quoted => (Join::Assignment, at + 1),
        [b',', ..] if is_pair(text, opener, at + 1) => (Join::Assignment, at + 1),
        [b'(', ..]
            if at == key.end && text[key.clone()].len() > 8 && is_setter(&text[key.clone()]) =>
        {
            return (quote_length(&text[at + 1..]) > 0).then_some((Join::Assignment, at + 1));
        }
        // PHP's `s:8:"password";s:7:"x"`.
        [b';', b's', b':', ..] if is_quoted => {
            let digits_end = run_end(text, at + 3, |b| b.is_ascii_digit());
            (Join::Assignment, text.len().min(digits_end + 1))
        }
        [b'|', b' ', ..] if at > closed => (Join::Colon, at + 1),
        [b'\r' | b'\n', ..] if is_flag => {
            let item = run_end(text, at, |b| b.is_ascii_whitespace());
            return text[item..]
                .starts_with(b"- ")
                .then_some((Join::Assignment, item + 2));
        }
        _ if is_flag && at > closed => return Some((Join::Assignment, at)),
        // Columns, and Clojure's `:password "x"`.
        _ if at > closed + 1 || text[closed..at] == *b"\t" => (Join::Colon, at),
        [b'"', ..] if text[..key.start].ends_with(b":") && at > closed => (Join::Assignment, at),
        _ => return None,
    };
    let start = skip_blanks(text, after);
    let indicator = run_end(&text[..text.len().min(start + 2)], start, |b| {
        b"|>-+[".contains(&b)
    });
    if matches!(text[indicator..], [b'\r' | b'\n', ..]) {
        let is_block = matches!(text[start], b'|' | b'>');
        let line = run_end(text, indicator, |b| b.is_ascii_whitespace());
        return Some((
            if is_block {
                Join::Assignment
            } else {
                Join::NextLine
            },
            line,
        ));
    }
    Some((join, start))
}

fn is_setter(name: &[u8]) -> bool {
    let method = &name[run_start(name, name.len(), MAX_KEY, |b| b != b'.')..];
    ["set", "Set", "with", "With"]
        .iter()
        .any(|verb| method.starts_with(verb.as_bytes()))
}

fn is_tag(text: &[u8], key: &Range<usize>) -> bool {
    let prefix = run_start(text, key.start, 16, |b| {
        b.is_ascii_alphanumeric() || b == b':'
    });
    text[..prefix].ends_with(b"<")
}

/// `('password', 'x')` and `{password, "x"}`, but not a longer list of names.
fn is_pair(text: &[u8], opener: &[u8], after_comma: usize) -> bool {
    let second = super::value::value(text, skip_blanks(text, after_comma), None);
    let end = second.span.end + quote_length(&text[second.span.end..]);
    let closer = text.get(run_end(text, end, |b| b == b'>'));
    let opener = opener.strip_suffix(b"b").unwrap_or(opener);
    // Two plain words in square brackets are more often two names.
    let is_word = text[second.span.clone()]
        .iter()
        .all(|&b| b.is_ascii_lowercase() || b == b'_');
    second.is_quoted
        && match (opener.last(), closer) {
            (Some(b'('), Some(b')')) | (Some(b'{'), Some(b'}')) => true,
            (Some(b'['), Some(b']')) => !is_word,
            _ => false,
        }
}

/// The name is itself the value of a field, and the next field holds the secret:
/// `name: DB_PASSWORD, value: x`, `key="password" value="x"`, `<name>password</name><value>x`.
fn value_field(text: &[u8], key: &Range<usize>, closed: usize) -> Option<(Join, usize)> {
    let is_gap = |b: u8| b.is_ascii_whitespace() || is_quote(b) || b",\\:=>".contains(&b);
    let field_end = run_start(text, key.start, 8, is_gap);
    let field = &text[run_start(text, field_end, 16, |b| b.is_ascii_alphabetic())..field_end];
    if !is_among(field, "name key type parameterkey property variable") {
        return None;
    }
    let is_element = text[closed..].starts_with(b"</");
    let after = if is_element {
        run_end(text, closed, |b| b != b'>')
    } else {
        closed
    };
    let next = run_end(text, after, |b| is_gap(b) || b == b'<');
    let next = next..run_end(text, next, |b| b.is_ascii_alphabetic());
    if !is_among(&text[next.clone()], "value parametervalue string") {
        // `<property name="password">x</property>`
        return (closed > key.end && text[closed..].starts_with(b">"))
            .then_some((Join::Element, closed + 1));
    }
    let separator = skip_blanks(text, next.end + quote_length(&text[next.end..]));
    match text.get(separator)? {
        b'>' => Some((Join::Element, separator + 1)),
        b':' | b'=' => Some((Join::Assignment, skip_blanks(text, separator + 1))),
        _ => None,
    }
}
