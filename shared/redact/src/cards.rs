//! Payment card numbers. One number in ten passes the Luhn check by chance, so the issuer, the
//! length and the grouping must fit too, and only a word for a card makes it sure.

use crate::text::{
    Bytes, ends_with_ignoring_case, is_among, is_quote, last_word, run_end, run_start,
};
use crate::{Hit, SecretKind};

const GROUPINGS: [&[usize]; 6] = [&[16], &[15], &[14], &[4, 4, 4, 4], &[4, 6, 5], &[4, 6, 4]];
const OTHER_NUMBERS: [&str; 10] = [
    "bytes", "size", "id", "version", "offset", "limit", "capacity", "order", "invoice", "tracking",
];
const CARD_WORDS: &str =
    "card cards creditcard cardnumber cc ccn ccnum pan visa mastercard amex paid";

pub fn find(text: &str, hits: &mut Vec<Hit>) {
    let text = text.as_bytes();
    let mut at = 0;
    while let Some(skipped) = text
        .get(at..)
        .and_then(|rest| rest.iter().position(u8::is_ascii_digit))
    {
        at += skipped;
        let digits_end = run_end(text, at, |b| b.is_ascii_digit());
        if matches!(digits_end - at, 4 | 14..=16)
            && let Some(end) = GROUPINGS
                .iter()
                .find_map(|groups| grouped_end(text, at, groups))
            && stands_alone(text, at, end)
            && is_card(&text[at..end])
        {
            let kind = is_called_a_card(text, at).then_some(SecretKind::CardNumber);
            hits.push(Hit {
                span: at..end,
                kind,
            });
        }
        at = digits_end + 1;
    }
}

fn is_called_a_card(text: &[u8], start: usize) -> bool {
    let before = &text[run_start(text, start, 24, |b| b != b'\n')..start];
    let mut names = Bytes::ALPHANUMERIC.runs(before).map(|name| &before[name]);
    names.any(|name| is_among(name, CARD_WORDS) || is_among(last_word(name), CARD_WORDS))
}

fn grouped_end(text: &[u8], start: usize, groups: &[usize]) -> Option<usize> {
    let mut end = start;
    for &length in groups {
        if end > start {
            let separator = text.get(end).filter(|b| matches!(b, b' ' | b'-'))?;
            (*separator == text[start + groups[0]]).then_some(())?;
            end += 1;
        }
        text.get(end..end + length)?
            .iter()
            .all(u8::is_ascii_digit)
            .then_some(())?;
        end += length;
    }
    Some(end)
}

fn stands_alone(text: &[u8], start: usize, end: usize) -> bool {
    let joined_before =
        matches!(text[..start], [.., b'-' | b'_' | b'.']) || !crate::text::starts_word(text, start);
    let joined_after = match text[end..] {
        [b'-' | b'_' | b'.', next, ..] | [next, ..] if next.is_ascii_alphanumeric() => true,
        _ => text[end..].starts_with(b" bytes"),
    };
    let label = &text[..run_start(text, start, 6, |b| is_quote(b) || b" :=".contains(&b))];
    let is_labelled_otherwise = OTHER_NUMBERS
        .iter()
        .any(|word| ends_with_ignoring_case(label, word))
        && !["valid", "paid"]
            .iter()
            .any(|word| ends_with_ignoring_case(label, word));
    !joined_before && !joined_after && !is_labelled_otherwise
}

fn is_card(number: &[u8]) -> bool {
    let digits: Vec<u32> = number
        .iter()
        .filter_map(|&b| char::from(b).to_digit(10))
        .collect();
    let issuer = digits
        .iter()
        .take(4)
        .fold(0, |issuer, digit| issuer * 10 + digit);
    let is_issued = matches!(
        (digits.len(), issuer),
        (16, 2221..=2720 | 3528..=3589 | 4000..=4999 | 5100..=5599 | 6011 | 6200..=6299 | 6440..=6599)
            | (15, 3400..=3499 | 3700..=3799)
            | (14, 3000..=3059 | 3600..=3699 | 3800..=3899)
    );
    let luhn: u32 = (digits.iter().rev().enumerate())
        .map(|(place, &digit)| {
            if place % 2 == 0 {
                digit
            } else {
                digit * 2 % 10 + digit / 5
            }
        })
        .sum();
    is_issued && luhn.is_multiple_of(10)
}
