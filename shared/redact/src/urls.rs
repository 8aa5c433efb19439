//! Passwords in URLs, and URLs that are themselves a credential.

use std::ops::Range;

use crate::text::{is_base64url, is_quote, looks_random, run_end, run_start};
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
    for marker in WEBHOOKS.into_iter().filter(|marker| text.contains(marker)) {
        let mut end = 0;
        for (at, _) in text.match_indices(marker) {
            let start = at + marker.len();
            if start > end {
                end = run_end(bytes, start, |b| is_base64url(b) || b"/@:%".contains(&b));
                if end - start >= 16 {
                    hits.push(Hit {
                        span: start..end,
                        kind: SecretKind::WebhookUrl,
                    });
                }
            }
        }
    }
    if !text.contains('@') {
        return;
    }
    let mut push = |span: Range<usize>| {
        if !crate::labelled::is_placeholder(&bytes[span.clone()]) {
            hits.push(Hit {
                span,
                kind: SecretKind::UrlPassword,
            });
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
    // Go's MySQL driver writes `user:password@tcp(host)`, with no scheme.
    for (end, _) in text.match_indices("@tcp(") {
        let start = run_start(bytes, end, 128, |b| is_url_byte(b) && !is_quote(b));
        if let Some(colon) = bytes[start..end].iter().position(|&b| b == b':')
            && !bytes[start + colon..].starts_with(b"://")
        {
            push(start + colon + 1..end);
        }
    }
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
        return looks_random(&url[..at], 20).then_some(0..at);
    }
    let port_end = run_end(url, user_end + 1, |b| b.is_ascii_digit());
    let is_port = port_end > user_end + 1 && matches!(url.get(port_end), Some(b'/' | b'?' | b','));
    (url[user_end] == b':' && !is_port).then_some(user_end + 1..at)
}
