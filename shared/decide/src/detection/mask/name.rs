//! Names and ids: what a machine generated varies, and what a person chose does not.

use super::{
    Word, is_among,
    number::{is_digits, is_measure},
};

/// After one of these, the end of a name tells only replicas apart.
const BEFORE_A_REPLICA: &str =
    "pod pods claim pvc persistentvolumeclaim persistentvolumeclaims replica";
const BEFORE_AN_ID: &str = "id requestid request-id request_id x-request-id traceid trace-id trace_id spanid \
    span_id correlationid correlation-id correlation_id uid commit revision sha1 sha256";

/// Whether Kubernetes could have generated this part of a name. Its alphabet has no vowels.
pub fn is_random_suffix(part: &str) -> bool {
    // A long name is cut, which can join a template's hash to the pod's own suffix.
    (5..=15).contains(&part.len())
        && part
            .bytes()
            .all(|b| b"bcdfghjklmnpqrstvwxz2456789".contains(&b))
        && !is_among(part, "https httpd pgsql mssql smtps mqtts")
}

fn uuid_at(text: &str) -> Option<usize> {
    let start = text.as_bytes().get(..36)?;
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => matches!(byte, b'-' | b'_'),
        _ => byte.is_ascii_hexdigit(),
    };
    start.iter().enumerate().all(fits).then_some(36)
}

/// A UUID, a hash, a pointer, or letters and digits more mixed than in any name.
fn is_id(text: &str) -> bool {
    let bytes = text.as_bytes();
    if uuid_at(text) == Some(text.len()) || (text.starts_with("0x") && text.len() > 6) {
        return true;
    }
    if text.len() < 7 || !bytes.iter().all(u8::is_ascii_alphanumeric) {
        return false;
    }
    let hex_tail = bytes
        .iter()
        .rev()
        .take_while(|b| b.is_ascii_hexdigit())
        .count();
    let switches = bytes
        .windows(2)
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
        .count();
    // Random text seldom has so long a run of small letters.
    let has_word = || {
        text.split(|c: char| !c.is_ascii_lowercase())
            .any(|run| run.len() >= 6)
    };
    let is_mixed = if hex_tail == text.len() {
        switches > 0 || text.len() >= 12
    } else {
        (hex_tail >= 8 && switches > 1)
            || switches >= 5
            || (switches >= 2 && text.len() >= 16 && !has_word())
    };
    // Units such as b, d and e are hexadecimal digits too.
    is_mixed && (text.len() >= 20 || (hex_tail == text.len() && switches > 1) || !is_measure(text))
}

/// Whether a name goes on with a date, as in 2026-03-01, or an address, as in 10-42-3-17.
fn starts_date_or_address(rest: &str) -> bool {
    let numbers = || {
        rest.split(['-', '.', '_'])
            .take(4)
            .take_while(|part| is_digits(part))
    };
    let is_date = numbers().map(str::len).take(2).eq([4, 2]) && rest.starts_with("20");
    is_date || numbers().filter(|part| part.len() <= 3).count() == 4
}

impl Word<'_> {
    pub(super) fn is_id(&self) -> bool {
        let is_no_word =
            self.text[1..].contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
        is_id(self.text) || (self.text.len() >= 7 && is_no_word && self.follows(BEFORE_AN_ID))
    }

    /// Writes a name, with one star for each run of generated parts.
    pub(super) fn write_name(&self, masked: &mut String) {
        let own_stem = self.own_name.trim_end_matches(|c: char| c.is_ascii_digit());
        let of_a_replica = self.follows(BEFORE_A_REPLICA)
            || (is_among(self.earlier[0], BEFORE_A_REPLICA) && masked.ends_with('/'))
            || (own_stem.ends_with('-') && self.text.contains(own_stem));
        let mut rest = self.text;
        let (mut separator, mut in_generated) = ("", false);
        loop {
            let length = uuid_at(rest)
                .or(rest.find(['-', '_', '.']))
                .unwrap_or(rest.len());
            let (part, after) = rest.split_at(length);
            let (is_suffix, is_last) = (separator == "-", !after.starts_with('-'));
            let has_digit = part.contains(|c: char| c.is_ascii_digit());
            let is_helm_revision = separator == "."
                && after.is_empty()
                && part.strip_prefix('v').is_some_and(is_digits);
            let generated = is_id(part)
                || is_helm_revision
                || (part.len() >= 5 && is_measure(part))
                || starts_date_or_address(rest)
                || (in_generated && is_digits(part))
                || (is_suffix && is_random_suffix(part))
                || (is_suffix && of_a_replica && (is_digits(part) || (is_last && has_digit && part.len() == 5)))
                // What follows a generated part is generated too, or was cut short.
                || (is_suffix && in_generated && (part.len() <= 3 || (is_last && part.len() <= 5)));
            if !(generated && in_generated) {
                masked.push_str(separator);
                let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
                match part {
                    _ if generated => masked.push('*'),
                    // Azure numbers a scale set's machines in base 36.
                    _ if part.starts_with("vmss") => masked.push_str("vmss*"),
                    _ if part.len() - stem.len() >= 6 => masked.extend([stem, "*"]),
                    _ => masked.push_str(part),
                }
            }
            in_generated = generated;
            let Some((next, more)) = after.split_at_checked(1) else {
                return;
            };
            (separator, rest) = (next, more);
        }
    }
}
