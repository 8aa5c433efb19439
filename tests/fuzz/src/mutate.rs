//! Making a new input from known ones, with the words of the target's grammar.

use fastrand::Rng;

const MAX_BYTES: usize = 2048;

/// What tends to break code that counts bytes, lines or digits.
const AWKWARD: &[&str] = &[
    "\n",
    "\r\n",
    "\r",
    "\t",
    " ",
    "\0",
    "é",
    "µ",
    "İ",
    "✓",
    "😀",
    "\u{feff}",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\"",
    "'",
    "\\",
    "0",
    "-1",
    "2147483648",
    "18446744073709551616",
];

fn position(rng: &mut Rng, text: &str) -> usize {
    text.floor_char_boundary(rng.usize(..=text.len()))
}

/// A few characters, or sometimes a whole line.
fn part(rng: &mut Rng, text: &str) -> std::ops::Range<usize> {
    let at = position(rng, text);
    if rng.u8(..4) == 0 {
        let start = text[..at].rfind('\n').map_or(0, |at| at + 1);
        return start..text[at..].find('\n').map_or(text.len(), |end| at + end + 1);
    }
    let longest = 1 << rng.u8(..6);
    at..text.floor_char_boundary(at + rng.usize(..=longest))
}

pub fn mutant(rng: &mut Rng, pool: &[String], words: &[&str]) -> String {
    let mut text = pool[rng.usize(..pool.len())].clone();
    for _ in 0..rng.usize(1..=3) {
        let other = &pool[rng.usize(..pool.len())];
        let new = match rng.u8(..10) {
            0 => String::new(),
            1 => char::from(rng.u8(b' '..=b'~')).into(),
            2 | 3 => AWKWARD[rng.usize(..AWKWARD.len())].into(),
            4 | 5 => other[part(rng, other)].into(),
            6 => text[part(rng, &text)].repeat(rng.usize(2..40)),
            _ => words[rng.usize(..words.len())].into(),
        };
        let mut old = part(rng, &text);
        if !new.is_empty() && rng.bool() {
            old.end = old.start;
        }
        text.replace_range(old, &new);
    }
    text.truncate(text.floor_char_boundary(MAX_BYTES));
    text
}
