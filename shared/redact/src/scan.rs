//! Running the detectors over a text, and over what it decodes to.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::escapes::{Decoded, next_escaped_line};
use crate::{MASK, SecretKind, cards, labelled, pem, random, tokens, urls};

/// Each layer is no longer than the last, so a bound on their number keeps the time linear.
const MAX_LAYERS: usize = 5;

/// Something to mask. Both ends are character boundaries.
pub struct Hit {
    pub span: Range<usize>,
    /// What it is, if it is surely a secret.
    pub kind: Option<SecretKind>,
}

impl Hit {
    pub fn sure(span: Range<usize>, kind: SecretKind) -> Self {
        let kind = Some(kind);
        Self { span, kind }
    }

    pub fn doubtful(span: Range<usize>) -> Self {
        Self { span, kind: None }
    }
}

/// All that is to be masked in `text`, in order. Overlapping hits become one, of the more specific
/// kind.
pub fn find(text: &str) -> Vec<Hit> {
    let mut hits = find_in_layer(text, 0);
    hits.retain(|hit| !hit.span.is_empty() && text[hit.span.clone()] != *MASK);
    hits.sort_unstable_by_key(|hit| hit.span.start);
    hits.dedup_by(|next, kept| {
        let overlaps = next.span.start <= kept.span.end;
        if overlaps {
            kept.span.end = kept.span.end.max(next.span.end);
            kept.kind = kept.kind.into_iter().chain(next.kind).min();
        }
        overlaps
    });
    hits
}

fn find_in_layer(text: &str, layer: usize) -> Vec<Hit> {
    // Only the layer that a value was written in shows where it ends: `%20` and `\"` do not end it.
    let mut hits = Vec::new();
    pem::find(text, &mut hits);
    urls::find(text, &mut hits);
    labelled::find(text, &mut hits);
    // Shapes are judged once nothing is left to decode, or `\n` would join the word after it.
    let mut judged = 0;
    while layer < MAX_LAYERS
        && let Some(line) = next_escaped_line(text.as_bytes(), judged)
    {
        find_shapes(text, judged..line.start, layer, &mut hits);
        let decoded = Decoded::new(&text[line.clone()]);
        for Hit { span, kind } in find_in_layer(&decoded.text, layer + 1) {
            let span = decoded.source_of(&span);
            let span = line.start + span.start..line.start + span.end;
            hits.push(Hit { span, kind });
        }
        judged = line.end;
    }
    find_shapes(text, judged..text.len(), layer, &mut hits);
    hits
}

fn find_shapes(text: &str, part: Range<usize>, layer: usize, hits: &mut Vec<Hit>) {
    if part.len() < random::MIN_LENGTH {
        return;
    }
    let (text, first) = (&text[part.clone()], hits.len());
    tokens::find(text, hits);
    cards::find(text, hits);
    for mut span in random::find(text.as_bytes()) {
        // A short flag is no part of the value that is joined to it.
        if text[span.clone()].starts_with("-p") {
            span.start += 2;
        }
        let kind = kind_in_base64(&text[span.clone()], layer);
        hits.push(Hit { span, kind });
    }
    for hit in &mut hits[first..] {
        hit.span = part.start + hit.span.start..part.start + hit.span.end;
    }
}

/// Base64 is masked for looking random. What it holds decides whether it is surely a secret.
fn kind_in_base64(encoded: &str, layer: usize) -> Option<SecretKind> {
    if layer >= MAX_LAYERS {
        return None;
    }
    let hits = find_in_layer(&text_in_base64(encoded.as_bytes())?, layer + 1);
    hits.iter().filter_map(|hit| hit.kind).min()
}

/// The text that `encoded` holds, less a last group that is short or was cut.
pub fn text_in_base64(encoded: &[u8]) -> Option<String> {
    let length = encoded.iter().take_while(|&&b| b != b'=').count();
    let standard = encoded[..length - length % 4].iter().map(|&b| match b {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    let bytes = STANDARD_NO_PAD.decode(standard.collect::<Vec<_>>()).ok()?;
    let is_text = |b: &u8| b.is_ascii_graphic() || b.is_ascii_whitespace();
    bytes
        .iter()
        .all(is_text)
        .then(|| String::from_utf8(bytes).ok())?
}
