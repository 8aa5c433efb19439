//! Private keys in PEM form, whole or with either end cut off.

use crate::text::{is_base64, run_end, run_start};
use crate::{Hit, SecretKind};

/// How far from a lone marker the key's body may lie. Without a body, the marker is only being
/// talked about.
const REACH: usize = 200;

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    if !text.contains("PRIVATE KEY") {
        return;
    }
    let bytes = text.as_bytes();
    let mut push = |span| {
        hits.push(Hit::sure(span, SecretKind::PrivateKey));
    };
    let mut open = None;
    let mut previous_end = 0;
    for (at, label) in text.match_indices("PRIVATE KEY") {
        let words = run_start(bytes, at, 24, |b| {
            b.is_ascii_uppercase() || b.is_ascii_digit() || b == b' '
        });
        let start = run_start(bytes, words, 5, |b| b == b'-');
        let mut end = at + label.len();
        if text[end..].starts_with(" BLOCK") {
            end += " BLOCK".len();
        }
        end = run_end(bytes, end, |b| b == b'-').min(end + 5);
        if text[words..at].contains("BEGIN ") {
            if open.is_none() && holds_body(&bytes[end..bytes.len().min(end + REACH)]) {
                open = Some(start);
            }
        } else if text[words..at].contains("END ") {
            // Each line may carry a log prefix, so there is no telling where a cut-off key starts.
            let headless = holds_body(&bytes[start.saturating_sub(REACH)..start]);
            if let Some(begin) = open.take().or(headless.then_some(previous_end)) {
                push(begin..end);
            }
            previous_end = end;
        }
    }
    if let Some(begin) = open {
        push(begin..text.len());
    }
}

fn holds_body(text: &[u8]) -> bool {
    text.split(|&byte| !is_base64(byte))
        .any(|run| run.len() >= 16 && run.iter().any(u8::is_ascii_uppercase))
}
