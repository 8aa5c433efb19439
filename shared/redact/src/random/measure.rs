//! How unlike writing a string is.
//!
//! Entropy cannot tell a short token from a long word, since both repeat few characters. Neighbours
//! can: about three pairs in four of a generated string are ones that names and words seldom have.

/// For each letter from a to z, the letters that commonly follow it in English and in code.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvwxy",
    "aeijlorsuy",
    "acehiklmorstu",
    "adeilorstu",
    "abcdefgilmnopqrstvwxy",
    "aefilorstu",
    "aehilnorsu",
    "aeiort",
    "abcdefglmnoprstvxz",
    "",
    "eis",
    "acdeilopstuy",
    "abdeimopsu",
    "acdefgiklnopstuv",
    "abcdfgiklmnoprstuvw",
    "aeiloprstuy",
    "u",
    "acdefgiklmnoprstuy",
    "acehiklopstuy",
    "acdefhilmnoprstuy",
    "abcefilmnprst",
    "aei",
    "aehinors",
    "ceipt",
    "npst",
    "e",
];

const FOLLOWER_BITS: [u32; 26] = {
    let mut bits = [0; 26];
    let mut letter = 0;
    while letter < 26 {
        let mut rest = FOLLOWERS[letter].as_bytes();
        while let [follower, more @ ..] = rest {
            bits[letter] |= 1 << (*follower - b'a');
            rest = more;
        }
        letter += 1;
    }
    bits
};

fn is_odd(first: u8, second: u8) -> bool {
    match (first, second) {
        (b'0'..=b'9', b'0'..=b'9') => false,
        (b'0'..=b'9', _) | (_, b'0'..=b'9') | (b'a'..=b'z', b'A'..=b'Z') => true,
        _ => {
            let followers = FOLLOWER_BITS[usize::from(first.to_ascii_lowercase() - b'a')];
            followers & 1 << (second.to_ascii_lowercase() - b'a') == 0
        }
    }
}

/// What a string is made of. Punctuation parts neighbours, and is not counted.
#[derive(Clone, Copy, Default)]
pub struct Makeup {
    pub small: usize,
    pub capitals: usize,
    pub digits: usize,
    pairs: usize,
    odd_pairs: usize,
}

impl Makeup {
    pub fn of(text: &[u8]) -> Self {
        let mut makeup = Self::default();
        let mut previous = None;
        for &byte in text {
            match byte {
                b'a'..=b'z' => makeup.small += 1,
                b'A'..=b'Z' => makeup.capitals += 1,
                b'0'..=b'9' => makeup.digits += 1,
                _ => {
                    previous = None;
                    continue;
                }
            }
            if let Some(previous) = previous.replace(byte) {
                makeup.pairs += 1;
                makeup.odd_pairs += usize::from(is_odd(previous, byte));
            }
        }
        makeup
    }

    pub fn length(self) -> usize {
        self.letters() + self.digits
    }

    pub fn letters(self) -> usize {
        self.small + self.capitals
    }

    pub fn mixes_case(self) -> bool {
        self.small > 0 && self.capitals > 0
    }

    /// Whether at least this share of the pairs is odd.
    pub fn is_odd(self, percent: usize) -> bool {
        self.pairs > 0 && self.odd_pairs * 100 >= self.pairs * percent
    }

    /// Whether it is random beyond reasonable doubt. The shorter it is, the odder it must be.
    pub fn is_random(self) -> bool {
        // Names in camel case start a word at most every few letters.
        let has_many_capitals = self.capitals * 4 >= self.letters();
        match self.length() {
            ..12 => false,
            12..16 => self.mixes_case() && self.digits > 0 && has_many_capitals && self.is_odd(58),
            _ if self.mixes_case() && !has_many_capitals => self.is_odd(52),
            _ => self.is_odd(42),
        }
    }
}

pub fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

pub fn is_uuid(text: &[u8]) -> bool {
    text.len() == 36
        && text.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
}

/// Whether a value that has a label looks generated, which takes less than it does without one.
pub fn looks_generated(value: &[u8]) -> bool {
    let whole = Makeup::of(value);
    let is_generated_part = |part: &[u8]| {
        let makeup = Makeup::of(part);
        part.len() >= 12 && (is_hex(part) && makeup.letters() > 0 || makeup.is_odd(45))
    };
    is_uuid(value)
        || (whole.mixes_case() || value.iter().all(u8::is_ascii_alphanumeric))
            && whole.length() >= 8
            && whole.is_odd(45)
        || (value.split(|byte| !byte.is_ascii_alphanumeric())).any(is_generated_part)
}
