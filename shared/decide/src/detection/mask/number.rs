//! Numbers: those that measure vary, and those that name a port, a version or an error do not.

use super::{ADDRESS, NUMBER, Word, is_among};

const UNITS: &str = "n u m k g t p e ki mi gi ti pi ei b kb mb gb tb kib mib gib tib bytes ns us ms s h d w \
    sec secs seconds min mins minutes hr hrs hours days am pm z x st nd rd th";
const CALENDAR: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday January February March April \
    May June July August September October November December UTC GMT CET CEST EST EDT PST PDT AM PM";
/// After one of these, a small number says what went wrong, not how much or how often.
const BEFORE_A_CODE: &str =
    "code statuscode status_code exitcode exit errno signal port http sqlstate";
/// After one of these it may, unless it counts the next word, as in "error: 3 pods failed".
const OFTEN_BEFORE_A_CODE: &str = "error status response";
const BEFORE_AN_HTTP_STATUS: &str = "returned answered responded got received with 1.1";
const AFTER_AN_HTTP_STATUS: &str =
    "Bad Unauthorized Forbidden Not Too Internal Service Gateway Conflict Request Method";
/// Linux gives ports from here up to outgoing connections.
const FIRST_EPHEMERAL_PORT: u32 = 32768;

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// A count, quantity, duration or date: numbers, each with at most a unit.
pub fn is_measure(text: &str) -> bool {
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    text.starts_with(|c: char| c.is_ascii_digit())
        && units.all(|unit| unit.is_empty() || is_among(unit, UNITS))
}

/// Writes one mark for all the numbers of a date, a time, a ratio or "1,024".
pub fn write(masked: &mut String) {
    let joined = masked.trim_end_matches([' ', ',', '.', ':', '/', '+', '-']);
    if joined.ends_with(NUMBER) && masked.len() - joined.len() <= 2 && !masked.ends_with(". ") {
        masked.truncate(joined.len());
    } else {
        masked.truncate(masked.trim_end_matches(['-', '+']).len());
        masked.push_str(NUMBER);
    }
}

impl Word<'_> {
    /// Whether it is a day, a month, a time zone, or klog's level and date, as in "E0102 15:04:05".
    pub(super) fn is_part_of_a_date(&self) -> bool {
        let text = self.text;
        if !text.starts_with(|c: char| c.is_ascii_uppercase()) {
            return false;
        }
        let is_log_stamp =
            text.len() == 5 && is_digits(&text[1..]) && self.after.as_bytes().get(3) == Some(&b':');
        is_log_stamp
            || CALENDAR
                .split(' ')
                .any(|name| name == text || name.get(..3) == Some(text))
    }

    /// Whether this number, which follows `masked`, is a port, a tag, a version or a code.
    pub(super) fn names_something(&self, masked: &str) -> bool {
        let parts = || self.text.split('.');
        if !parts().all(is_digits) {
            // A tag can be anything, but the dash of "10.0.0.1:41234->" is an arrow's.
            return self.after.starts_with('"') && self.follows_a_host(masked);
        }
        let Ok(whole) = self.text.parse::<u32>() else {
            let is_version = parts().count() == 3 && parts().all(|part| part.len() < 4);
            return is_version || self.follows_a_host(masked);
        };
        if self.follows_a_host(masked) {
            // What is dialled is a service's own port, however high.
            let mut words = masked.rsplit(' ').take(3);
            let is_dialled = words
                .next()
                .is_some_and(|host| host.contains("//") || host.contains("><"))
                || words.any(|word| word == "dial");
            return is_dialled || whole < FIRST_EPHEMERAL_PORT;
        }
        whole < FIRST_EPHEMERAL_PORT && self.is_code(whole)
    }

    /// Whether it comes after the colon of an address, a host, an image or a file.
    fn follows_a_host(&self, masked: &str) -> bool {
        // No host is longer, and looking further would make long words cost their square.
        let near = &masked[masked.ceil_char_boundary(masked.len().saturating_sub(300))..];
        let Some(before) = near.strip_suffix(':') else {
            return false;
        };
        let mut words = before.rsplit([' ', '"', '=']);
        let host = words.next().unwrap_or_default();
        let is_host = host.contains(['.', '/'])
            || host.contains(ADDRESS)
            || host == "localhost"
            || words.next() == Some("tcp")
            || (self.after.starts_with('"') && !host.is_empty());
        is_host && !host.ends_with(NUMBER)
    }

    fn is_code(&self, whole: u32) -> bool {
        let next = self.after.strip_prefix(' ').unwrap_or_default();
        let next = next
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        let is_http = (400..600).contains(&whole)
            && (self.follows(BEFORE_AN_HTTP_STATUS)
                || AFTER_AN_HTTP_STATUS.split(' ').any(|word| word == next));
        let counts = self.after.starts_with('/')
            || (next.ends_with('s') && next.starts_with(char::is_lowercase));
        let is_exit = self.earlier == ["exited", "with"] || self.earlier == ["exit", "status"];
        is_exit
            || self.follows(BEFORE_A_CODE)
            || (!counts && (is_http || self.follows(OFTEN_BEFORE_A_CODE)))
    }
}
