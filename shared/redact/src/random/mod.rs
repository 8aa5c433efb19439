//! Strings that look random and are no known kind of identifier. They need no label, and are never
//! surely a secret.

mod context;
mod measure;

use std::ops::Range;

use self::context::{Context, Place};
pub use self::measure::{Makeup, is_hex, is_uuid, looks_generated};
use crate::scan::text_in_base64;
use crate::text::{Bytes, run_end};

pub const MIN_LENGTH: usize = 10;

const WORD: Bytes = Bytes::alphanumeric_and(b"+/_-");
/// What a password generator adds, and names and paths do not have.
const SYMBOLS: Bytes = Bytes::of(b"!#$%^&*?~@");
const WORD_OR_SYMBOL: Bytes = Bytes::alphanumeric_and(b"+/_-!#$%^&*?~@");

pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for run in WORD_OR_SYMBOL
        .runs(text)
        .filter(|run| run.len() >= MIN_LENGTH)
    {
        if is_generated_password(&text[run.clone()])
            && context::of(text, &run) != Context::Identifier
        {
            spans.push(run);
            continue;
        }
        for word in WORD
            .runs(&text[run.clone()])
            .filter(|word| word.len() >= 12)
        {
            judge(
                text,
                run.start + word.start..run.start + word.end,
                &mut spans,
            );
        }
    }
    // A token's parts may be joined by dots, and one may be too short to judge.
    spans.dedup_by(|next, kept| {
        let gap = text.get(kept.end..next.start).unwrap_or_default();
        let is_part = matches!(gap, [b'.', part @ .., b'.'] if part.iter().all(|&b| WORD.has(b)));
        if is_part {
            kept.end = next.end;
        }
        is_part
    });
    spans
}

fn is_generated_password(run: &[u8]) -> bool {
    let inside = &run[1..run.len() - 1];
    if run.len() > 64
        || !inside
            .iter()
            .any(|&b| SYMBOLS.has(b) && !b"@?&".contains(&b))
    {
        return false;
    }
    let makeup = Makeup::of(run);
    makeup.mixes_case() && makeup.capitals >= 2 && makeup.is_odd(55) && !run.contains(&b'/')
}

/// Judges a run of base64's characters, which may as well be a path or a name with dashes.
fn judge(text: &[u8], word: Range<usize>, spans: &mut Vec<Range<usize>>) {
    let bytes = &text[word.clone()];
    let parts = || {
        let parts = Bytes::ALPHANUMERIC.runs(bytes);
        parts.map(|part| word.start + part.start..word.start + part.end)
    };
    if is_uuid(bytes) {
        if Place::of(text, &word) == Place::Alone && context::of(text, &word) == Context::Secret {
            spans.push(word);
        }
        return;
    }
    if bytes.iter().any(u8::is_ascii_uppercase)
        && let Some(span) = mixed_case(text, &word, parts())
    {
        let place = Place::of(text, &word);
        let is_symbol =
            bytes.starts_with(b"_Z") || bytes.starts_with(b"_R") || bytes.starts_with(b"__Z");
        let is_named = context::of(text, &word) == Context::Identifier;
        match place {
            Place::Url => spans.push(span),
            Place::Alone if !is_symbol && !is_named => {
                let padding = &text[..text.len().min(word.end + 2)];
                spans.push(word.start..run_end(padding, word.end, |b| b == b'='));
            }
            _ => {}
        }
        return;
    }
    let mut place = None;
    for part in parts().filter(|part| part.len() >= 16) {
        let place = *place.get_or_insert_with(|| Place::of(text, &word));
        if is_single_case_secret(text, &word, &part, place) {
            if place == Place::Alone && !bytes.contains(&b'/') {
                return spans.push(word);
            }
            spans.push(part);
        }
    }
}

/// The stretch of `word` from its first part that is no word to its last, if that is random.
fn mixed_case(
    text: &[u8],
    word: &Range<usize>,
    parts: impl Iterator<Item = Range<usize>>,
) -> Option<Range<usize>> {
    let (mut span, mut has_random_part) = (None::<Range<usize>>, false);
    for part in parts {
        let makeup = Makeup::of(&text[part.clone()]);
        if makeup.mixes_case() && makeup.is_odd(34) {
            has_random_part |= makeup.is_random();
            span = Some(span.map_or(part.start, |span| span.start)..part.end);
        }
    }
    let span = span?;
    let whole = Makeup::of(&text[span.clone()]);
    let is_random =
        has_random_part || whole.length() >= 16 && whole.capitals >= 4 && whole.is_random();
    // Base64 of plain text can read almost like words.
    let is_encoded = || word.len() >= 16 && text_in_base64(&text[word.clone()]).is_some();
    (is_random || is_encoded()).then(|| {
        // Pieces between dashes belong to it, however they happen to read.
        let is_joined = |b: u8| b != b'/';
        let before = text[word.start..span.start].iter().rev();
        span.start - before.take_while(|&&b| is_joined(b)).count()
            ..run_end(&text[..word.end], span.end, is_joined)
    })
}

/// Hexadecimal, base32 and base36, which most identifiers are written in too.
fn is_single_case_secret(
    text: &[u8],
    word: &Range<usize>,
    part: &Range<usize>,
    place: Place,
) -> bool {
    let bytes = &text[part.clone()];
    let makeup = Makeup::of(bytes);
    // Rust writes an `h` before the hash of a symbol.
    let is_hex = is_hex(
        bytes
            .strip_prefix(b"0x")
            .or(bytes.strip_prefix(b"h"))
            .unwrap_or(bytes),
    );
    // A vendor's prefix may be joined to its digits.
    let ends_in_hex = bytes.len() > 32 && measure::is_hex(&bytes[bytes.len() - 32..]);
    let is_ulid = bytes.len() == 26 && bytes.starts_with(b"01");
    let is_random = makeup.letters() > 0 && (is_hex || ends_in_hex || makeup.is_random());
    if !is_random || is_ulid || place == Place::Name {
        return false;
    }
    let joiner = text[word.start..part.start].last().copied();
    let is_in_name = joiner == Some(b'-') || text[part.end..word.end].starts_with(b"-");
    let own = context::of_prefix(&text[word.start..part.start]);
    let said = match (own, place) {
        (Context::Unknown, Place::Alone) if joiner != Some(b'/') => context::of(text, word),
        _ => own,
    };
    match said {
        Context::Identifier => false,
        Context::Secret => bytes.len() >= 20 || !is_in_name && !bytes.starts_with(b"0x"),
        _ if !is_hex => bytes.len() >= 20 || !is_in_name && makeup.digits > 0,
        _ if joiner == Some(b'/') || place == Place::Url => false,
        // A vendor's prefix is one word, and a name has more, or a namespace.
        _ if is_in_name => {
            let prefix = &text[word.start..part.start];
            let is_one_word = !prefix[..prefix.len().saturating_sub(1)]
                .iter()
                .any(|b| b"-/".contains(b));
            bytes.len() >= 32
                && bytes.len() != 40
                && (is_one_word || prefix[0].is_ascii_uppercase())
        }
        // Commits, digests and containers' ids stand bare in many messages.
        _ => match bytes.len() {
            ..32 => false,
            40 => joiner.is_some(),
            64 => joiner.is_some() || said == Context::Assigned,
            _ => true,
        },
    }
}
