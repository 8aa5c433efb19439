//! Kubernetes memory quantities as exact bytes.
//!
//! Floating point cannot tell `1Ti` from one byte more, and bounds are safety limits, so all
//! arithmetic here is on integers.

use std::{fmt, str::FromStr};

/// An amount of memory. Fractions of a byte are rounded up, as Kubernetes does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity; write one such as 512Mi, 1.5Gi or 2G")]
    Malformed(String),
    #[error("{0:?} is too large or too long for a memory quantity")]
    OutOfRange(String),
}

const BINARY_UNITS: [(&str, u64); 6] = [
    ("Ei", 1 << 60),
    ("Pi", 1 << 50),
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
];

const DECIMAL_UNITS: [(&str, i32); 10] = [
    ("E", 18),
    ("P", 15),
    ("T", 12),
    ("G", 9),
    ("M", 6),
    ("k", 3),
    ("", 0),
    ("m", -3),
    ("u", -6),
    ("n", -9),
];

impl Bytes {
    pub const MI: Self = Self(1 << 20);
    pub const TI: Self = Self(1 << 40);

    pub fn round_down_to_mi(self) -> Self {
        Self(self.0 - self.0 % Self::MI.0)
    }
}

/// A suffix as a binary factor and a power of ten.
fn scale_of(suffix: &str) -> Option<(u64, i32)> {
    if let Some((_, factor)) = BINARY_UNITS.iter().find(|(unit, _)| *unit == suffix) {
        return Some((*factor, 0));
    }
    if let Some((_, power)) = DECIMAL_UNITS.iter().find(|(unit, _)| *unit == suffix) {
        return Some((1, *power));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

fn scaled(digits: &str, factor: u64, power: i32) -> Option<u64> {
    let value = digits.parse::<u128>().ok()?.checked_mul(factor.into())?;
    let ten_to_the = 10u128.checked_pow(power.unsigned_abs())?;
    let bytes = if power < 0 {
        value.div_ceil(ten_to_the)
    } else {
        value.checked_mul(ten_to_the)?
    };
    bytes.try_into().ok()
}

impl FromStr for Bytes {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let malformed = || QuantityError::Malformed(text.to_owned());
        let unsigned = text.strip_prefix('+').unwrap_or(text);
        let number_end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(malformed());
        }
        let (factor, power) = scale_of(suffix).ok_or_else(malformed)?;
        i32::try_from(fraction.len())
            .ok()
            .and_then(|places| power.checked_sub(places))
            .and_then(|power| scaled(&format!("{whole}{fraction}"), factor, power))
            .map(Self)
            .ok_or_else(|| QuantityError::OutOfRange(text.to_owned()))
    }
}

/// The shortest exact spelling with a whole number and one of Kubernetes' units.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = DECIMAL_UNITS
            .iter()
            .filter_map(|(unit, power)| Some((*unit, 10u64.pow((*power).try_into().ok()?))));
        let (unit, size) = BINARY_UNITS
            .into_iter()
            .chain(decimal)
            .filter(|(_, size)| self.0 >= *size && self.0.is_multiple_of(*size))
            .max_by_key(|(_, size)| *size)
            .unwrap_or(("", 1));
        write!(f, "{}{unit}", self.0 / size)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_spelling_gives_exact_bytes() {
        for (text, bytes) in [
            ("128Mi", 134_217_728),
            ("1.5Gi", 1_610_612_736),
            ("0.5Gi", 536_870_912),
            (".5Gi", 536_870_912),
            ("1.2Gi", 1_288_490_189),
            ("+1G", 1_000_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("129e6", 129_000_000),
            ("1.29E+8", 129_000_000),
            ("1288490188800m", 1_288_490_189),
            ("268435456", 268_435_456),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", "Mi", ".", "1MB", "1 Mi", "1mi", "1K", "-1Mi", "1.2.3", "1e",
        ] {
            let refusal = QuantityError::Malformed(text.into());
            assert_eq!(text.parse::<Bytes>(), Err(refusal));
        }
        for text in ["16Ei", "1e99", "1e-2147483648"] {
            let refusal = QuantityError::OutOfRange(text.into());
            assert_eq!(text.parse::<Bytes>(), Err(refusal));
        }
    }

    #[test]
    fn the_largest_exact_unit_is_printed() {
        for text in ["384Mi", "2Gi", "1536Mi", "500M", "50G", "1001", "0"] {
            assert_eq!(text.parse::<Bytes>().unwrap().to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn printing_loses_nothing(count in any::<u32>(), shift in 0..32u32) {
            let bytes = Bytes(u64::from(count) << shift);
            prop_assert_eq!(bytes.to_string().parse(), Ok(bytes));
        }
    }
}
