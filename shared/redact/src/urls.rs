//! Passwords in URLs, and URLs that are themselves a credential.

use std::ops::Range;

use crate::labelled::{is_placeholder, looks_like_password};
use crate::random::looks_generated;
use crate::text::{is_among, is_base64url, is_quote, run_end, run_start};
use crate::{Hit, SecretKind};

/// What comes just before the secret part of an incoming-webhook URL.
const WEBHOOKS: [&str; 8] = [
    "hooks.slack.com/services/",
    "hooks.slack.com/workflows/",
    "hooks.slack.com/triggers/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "webhook.office.com/webhookb2/",
    "outlook.office.com/webhook/",
    "api.telegram.org/bot",
];

const MAX_AUTHORITY: usize = 1024;

fn is_url_byte(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !matches!(byte, b'"' | b'<' | b'>' | b'`')
}

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let bytes = text.as_bytes();
    let may_have_one = text.contains("hook") || text.contains("/bot");
    for marker in WEBHOOKS
        .into_iter()
        .filter(|marker| may_have_one && text.contains(marker))
    {
        let mut end = 0;
        for (at, _) in text.match_indices(marker) {
            let start = at + marker.len();
            if start > end {
                end = run_end(bytes, start, |b| is_base64url(b) || b"/@:%".contains(&b));
                if end - start >= 16 {
                    hits.push(Hit::sure(start..end, SecretKind::WebhookUrl));
                }
            }
        }
    }
    if !text.contains('@') {
        return;
    }
    let mut push = |span: Range<usize>| {
        let password = &bytes[span.clone()];
        if !is_placeholder(password) {
            let is_example = is_among(password, "pass passwd pwd pw secret token mypassword");
            let kind = (!is_example).then_some(SecretKind::UrlPassword);
            hits.push(Hit { span, kind });
        }
    };
    let mut starts = text.match_indices("://").map(|(at, _)| at + 3).peekable();
    while let Some(start) = starts.next() {
        let limit = starts
            .peek()
            .map_or(bytes.len(), |next| *next)
            .min(start + MAX_AUTHORITY);
        let url = &bytes[start..run_end(&bytes[..limit], start, is_url_byte)];
        if let Some(span) = password(url) {
            push(start + span.start..start + span.end);
        }
    }
    for at in memchr::memchr_iter(b'@', bytes) {
        hits.extend(login(bytes, at));
    }
}

/// `user:password@host` with no scheme, as Go's MySQL driver has it, or Oracle's `user/password@host`.
fn login(text: &[u8], at: usize) -> Option<Hit> {
    if text[..at].ends_with(b"\"") {
        let start = run_start(text, at - 1, 64, is_url_byte);
        let is_password = text[..start].ends_with(b"/\"") && !is_placeholder(&text[start..at - 1]);
        return is_password.then(|| Hit::doubtful(start..at - 1));
    }
    let start = run_start(text, at, 128, |b| is_url_byte(b) && !b"'=(,".contains(&b));
    let (word, host) = (&text[start..at], &text[at + 1..]);
    let program = &text[..start.saturating_sub(1)];
    let program = &program[run_start(program, program.len(), 8, |b| b.is_ascii_alphabetic())..];
    let is_oracle =
        word.starts_with(b"jdbc:oracle:") || is_among(program, "sqlplus expdp impdp rman sqlldr");
    let separator = word
        .iter()
        .position(|&b| b == b'/' || b == b':' && !is_oracle)?;
    let span = start + separator + 1..at;
    let password = &text[span.clone()];
    if password.starts_with(b"//") || is_placeholder(password) {
        return None;
    }
    if is_oracle
        || word[separator] == b':' && (host.starts_with(b"tcp(") || host.starts_with(b"unix("))
    {
        return Some(Hit::sure(span, SecretKind::UrlPassword));
    }
    // Images, modules, actions and Java's objects are written the same way.
    let is_version = matches!(
        host,
        [b's', b'h', b'a', b'0'..=b'9', ..] | [b'v', b'0'..=b'9', ..] | [b'0'..=b'9', b'.', ..]
    );
    let name_end = run_end(&host[..host.len().min(9)], 0, |b| b.is_ascii_hexdigit());
    let is_hash = name_end >= 3
        && !host
            .get(name_end)
            .is_some_and(|&b| is_base64url(b) || b == b'.');
    let is_login = separator > 0
        && !is_hash
        && !is_version
        && !word.starts_with(b"mailto:")
        && !password.iter().any(|&b| b"/:".contains(&b) || is_quote(b))
        && host
            .first()
            .is_some_and(|&b| b.is_ascii_alphanumeric() || b == b'/')
        && looks_like_password(password);
    is_login.then(|| Hit::doubtful(span))
}

/// The credential in what follows `://`. People do not escape passwords, so one may hold `/` or `@`.
fn password(url: &[u8]) -> Option<Range<usize>> {
    let first_at = url.iter().position(|&b| b == b'@')?;
    let host_end = run_end(url, first_at, |b| !matches!(b, b'/' | b'?' | b','));
    let at = url[..host_end].iter().rposition(|&b| b == b'@')?;
    if url[at..].starts_with(b"@sha256:") || url[at..].starts_with(b"@sha1:") {
        return None;
    }
    let user_end = run_end(url, 0, |b| !matches!(b, b':' | b'/' | b'?' | b'['));
    if user_end > at {
        return (at >= 20 && looks_generated(&url[..at])).then_some(0..at);
    }
    let port_end = run_end(url, user_end + 1, |b| b.is_ascii_digit());
    let is_port = port_end > user_end + 1 && matches!(url.get(port_end), Some(b'/' | b'?' | b','));
    (url[user_end] == b':' && !is_port).then_some(user_end + 1..at)
}
