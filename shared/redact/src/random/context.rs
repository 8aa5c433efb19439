//! What the surroundings of a random string say that it is.

use std::ops::Range;

use crate::labelled::names_a_secret;
use crate::text::{Bytes, is_among, last_word, run_end, run_start};

/// How far back the surroundings reach.
const REACH: usize = 96;

/// What identifiers are called, or are the identifiers of.
const IDENTIFIERS: &str = "id ids uid uuid guid ulid sha sha1 sha256 sha384 sha512 md5 h1 hash digest \
    checksum sum etag integrity fingerprint thumbprint serial commit revision rev ref head tree branch \
    tag version build image layer blob manifest chunk block container sandbox task pod job node volume \
    snapshot incident request req trace traceid traceparent span spanid requestid correlation \
    transaction txn tx order invoice customer cluster member lease cursor index file bucket queue \
    csi pvc docker crio config 00";

#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Identifier,
    Secret,
    /// It is the value of a setting that says neither.
    Assigned,
    Unknown,
}

fn of_name(name: &[u8]) -> Context {
    let last = last_word(name);
    if names_a_secret(name) {
        Context::Secret
    } else if is_among(last, IDENTIFIERS) || last.len() < name.len() && is_among(name, IDENTIFIERS)
    {
        Context::Identifier
    } else if name.rsplit(|&b| b == b'_').skip(1).any(names_a_secret) {
        Context::Secret
    } else {
        Context::Unknown
    }
}

/// What the `req_` or `key-` that a string starts with says.
pub fn of_prefix(prefix: &[u8]) -> Context {
    let end = prefix.len().saturating_sub(1);
    match &prefix[run_start(prefix, end, 16, |b| b.is_ascii_alphanumeric())..end] {
        b"sk" | b"pat" => Context::Secret,
        // `api-token-` and a hash is the name of an object.
        name if prefix.ends_with(b"-") && name.len() < end => match of_name(name) {
            Context::Secret => Context::Unknown,
            other => other,
        },
        name => of_name(name),
    }
}

/// The nearest of the few words before `span` that says anything decides. Only the very nearest
/// can make it an identifier.
pub fn of(text: &[u8], span: &Range<usize>) -> Context {
    const NAME: Bytes = Bytes::alphanumeric_and(b"_-./");
    let own = &text[span.start..span.end.min(span.start + 16)];
    if own
        .get(run_end(own, 0, |b| b.is_ascii_alphanumeric()))
        .is_some_and(|b| b"-_".contains(b))
        && of_name(&own[..run_end(own, 0, |b| b.is_ascii_alphanumeric())]) == Context::Identifier
    {
        return Context::Identifier;
    }
    let line = &text[run_start(text, span.start, REACH, |b| b != b'\n')..span.start];
    let mut end = line.len();
    for distance in 0..4 {
        let name_end = run_start(line, end, 8, |b| !NAME.has(b));
        end = run_start(line, name_end, REACH, |b| NAME.has(b));
        let name = &line[end..name_end];
        let is_object = name.contains(&b'/') || distance > 0 && name.contains(&b'-');
        match of_name(name) {
            Context::Secret if !is_object => return Context::Secret,
            Context::Identifier if distance == 0 => return Context::Identifier,
            Context::Identifier => break,
            _ if distance == 0 && line[name_end..].contains(&b'=') => return Context::Assigned,
            _ => {}
        }
    }
    Context::Unknown
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Alone,
    /// In the path of a URL, where links for resetting and sharing carry their secret.
    Url,
    /// Part of a file's path, a host, an image or an e-mail address.
    Name,
}

impl Place {
    pub fn of(text: &[u8], word: &Range<usize>) -> Self {
        const PATH: Bytes = Bytes::alphanumeric_and(b"+/_-.~@:");
        let start = run_start(text, word.start, 2 * REACH, |b| PATH.has(b));
        let whole = &text[start..word.end.min(word.start + REACH)];
        let slash = whole.iter().position(|&b| b == b'/');
        let has_slash = text[word.clone()].contains(&b'/');
        if !has_slash && is_followed_by_domain(&text[word.end..]) {
            return Self::Name;
        }
        let Some(slash) = slash else {
            return Self::Alone;
        };
        let (head, path) = whole.split_at(slash);
        let before = &text[..run_start(text, start, 4, |b| b" =\"".contains(&b))];
        let before = &before[run_start(before, before.len(), 8, |b| b.is_ascii_alphabetic())..];
        let folder = &path[1..run_end(path, 1, |b| b != b'/')];
        let is_folder = folder.len() >= 2
            && folder.len() + 1 < path.len()
            && folder.iter().all(u8::is_ascii_lowercase);
        if path.starts_with(b"//") && head.ends_with(b":") {
            let is_web = is_among(last_word(&head[..slash - 1]), "http https ws wss");
            if is_web { Self::Url } else { Self::Name }
        } else if head.is_empty() && is_among(before, "get post put patch delete head url uri") {
            Self::Url
        } else if is_folder && matches!(head, [] | [b'.' | b'~'] | [.., b'.', b'.'] | [.., b':']) {
            Self::Name
        } else if start + slash < word.start && text[word.start - 1] == b':' {
            // An image's tag.
            Self::Name
        } else if head.contains(&b'.') && !head.iter().any(u8::is_ascii_uppercase) {
            Self::Url
        } else {
            Self::Alone
        }
    }
}

/// Whether a host's further labels, a file's extension or an address's domain come next.
fn is_followed_by_domain(after: &[u8]) -> bool {
    let after = &after[..after.len().min(REACH)];
    let rest = &after[..run_end(after, 0, |b| {
        b.is_ascii_alphanumeric() || b".-@".contains(&b)
    })];
    let rest = rest.strip_suffix(b".").unwrap_or(rest);
    let last = &rest[run_start(rest, rest.len(), 9, |b| b.is_ascii_lowercase())..];
    matches!(rest, [b'.' | b'@', ..])
        && last.len() >= 2
        && rest[..rest.len() - last.len()].ends_with(b".")
}
