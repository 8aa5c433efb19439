//! Taking the variable parts out of a message, so that its repeats have one fingerprint.
//!
//! It masks kinds of text, not known messages. What tells two faults apart stays: names that people
//! chose, ports, status and exit codes, and image tags.

use std::net::{Ipv4Addr, Ipv6Addr};

pub const NUMBER: &str = "<n>";
const ADDRESS: &str = "<ip>";
const ID: &str = "<id>";

/// Wrappers that the same error has or lacks, depending on the version or on which timer fired.
const DECORATIONS: [&str; 4] = [
    "(combined from similar events): ",
    " (Client.Timeout exceeded while awaiting headers)",
    " (Client.Timeout or context cancellation while reading body)",
    " no new claims to deallocate,",
];
const UNITS: [&str; 34] = [
    "", "n", "u", "m", "k", "g", "t", "p", "ki", "mi", "gi", "ti", "pi", "b", "kb", "mb", "gb",
    "tb", "kib", "mib", "gib", "tib", "ns", "us", "ms", "s", "h", "d", "z", "e", "x", "th", "sec",
    "min",
];
const CALENDAR: [&str; 25] = [
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Jan", "Feb", "Mar", "Apr", "May", "Jun",
    "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "UTC", "GMT", "CET", "CEST", "AM", "PM",
];
/// After one of these, a small number says what went wrong, not how much or how often.
const BEFORE_A_CODE: [&str; 12] = [
    "code",
    "status",
    "statuscode",
    "exitcode",
    "exit",
    "errno",
    "signal",
    "port",
    "error",
    "http",
    "sqlstate",
    "response",
];
/// After one of these, the number at the end of a name tells only replicas apart.
const BEFORE_A_REPLICA: [&str; 7] = [
    "pod",
    "pods",
    "claim",
    "pvc",
    "persistentvolumeclaim",
    "persistentvolumeclaims",
    "replica",
];
/// Linux gives ports from here up to outgoing connections.
const FIRST_EPHEMERAL_PORT: u32 = 32768;

/// The message without its variable parts. `own_name` is the name of the object that it is about.
pub fn mask(message: &str, own_name: &str) -> String {
    let text = undecorated(message);
    let mut masked = String::with_capacity(text.len());
    let mut earlier = ["", ""];
    let mut rest = text.as_str();
    while let Some(next) = rest.chars().next() {
        if let Some(length) = colon_address(rest, &masked) {
            masked.push_str(ADDRESS);
            rest = &rest[length..];
        } else if next.is_ascii_alphanumeric() {
            let run = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
            let word = rest[..run.unwrap_or(rest.len())].trim_end_matches('.');
            rest = &rest[word.len()..];
            let word = Word {
                text: word,
                earlier,
                after: rest,
                own_name,
            };
            word.write_to(&mut masked);
            earlier = [earlier[1], word.text];
        } else {
            rest = &rest[next.len_utf8()..];
            if next == '\n' && !masked.ends_with([' ', ':']) {
                masked.push_str("; ");
            } else if !next.is_whitespace() && !next.is_control() {
                masked.push(next);
            } else if !masked.ends_with(' ') {
                masked.push(' ');
            }
        }
    }
    masked.replace("[<ip>]", ADDRESS)
}

fn undecorated(message: &str) -> String {
    let mut text = message.trim().replace(['µ', 'μ'], "u");
    for decoration in DECORATIONS {
        if text.contains(decoration) {
            text = text.replace(decoration, "");
        }
    }
    while let Some(start) = text.find("rpc error: code = ")
        && let Some(length) = text[start..].find(" desc = ")
    {
        text.replace_range(start..start + length + " desc = ".len(), "");
    }
    // The scheduler's account of preemption changes with the nodes, while the fault stays.
    let text = text.split(" preemption: ").next().unwrap_or_default();
    let text = text.trim_end_matches(['.', ',', ' ']);
    text.trim_end_matches(": unknown").to_owned()
}

/// The length of the IPv6 or MAC address that `text` starts with.
fn colon_address(text: &str, before: &str) -> Option<usize> {
    if before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '>' || c == ':') {
        return None;
    }
    let run = text
        .bytes()
        .take(48)
        .take_while(|&b| b.is_ascii_hexdigit() || b == b':' || b == b'.');
    let candidate = text[..run.count()].trim_end_matches([':', '.']);
    let is_mac = candidate.len() == 17 && candidate.split(':').all(|pair| pair.len() == 2);
    let is_address = candidate.contains(':') && (is_mac || candidate.parse::<Ipv6Addr>().is_ok());
    is_address.then_some(candidate.len())
}

/// A run of letters, digits, dots, dashes and underscores, in its context.
struct Word<'a> {
    text: &'a str,
    earlier: [&'a str; 2],
    after: &'a str,
    own_name: &'a str,
}

impl Word<'_> {
    fn write_to(&self, masked: &mut String) {
        let text = self.text;
        // The dash of "10.0.0.1:41234->" belongs to the arrow.
        let bare = text.trim_end_matches('-');
        if bare.parse::<Ipv4Addr>().is_ok() {
            masked.push_str(ADDRESS);
        } else if is_id(text) || self.is_labelled_id() {
            masked.push_str(ID);
        } else if is_measure(bare) && self.names_something(masked) {
            masked.push_str(text);
        } else if is_measure(bare) || CALENDAR.contains(&text) || self.is_log_stamp() {
            write_number(masked);
        } else if self.follows(&["node", "nodes", "instance"])
            && text.contains(|c: char| c.is_ascii_digit())
        {
            masked.push_str("<node>");
        } else {
            self.write_name(masked);
        }
    }

    fn follows(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| word.eq_ignore_ascii_case(self.earlier[1]))
    }

    /// Whether it follows a word such as "id" and is no ordinary word itself.
    fn is_labelled_id(&self) -> bool {
        let label = self.earlier[1].to_ascii_lowercase();
        let tail = self.text.get(1..).unwrap_or_default();
        (label
            .trim_end_matches("id")
            .trim_end_matches(['-', '_'])
            .len()
            < label.len()
            && ["id", "request", "trace", "correlation", "span"]
                .iter()
                .any(|start| label.starts_with(start))
            || matches!(label.as_str(), "commit" | "revision" | "sha1" | "sha256"))
            && self.text.len() >= 7
            && tail.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    }

    /// Whether it is klog's level and date, as in "E0102 15:04:05".
    fn is_log_stamp(&self) -> bool {
        let date = self
            .text
            .strip_prefix(['I', 'W', 'E', 'F'])
            .unwrap_or_default();
        date.len() == 4 && is_digits(date) && self.after.as_bytes().get(3) == Some(&b':')
    }

    /// Whether this number is a port, a tag, a version or a code.
    fn names_something(&self, masked: &str) -> bool {
        let whole = self.text.parse::<u32>().ok();
        if let Some(host) = masked.strip_suffix(':') {
            let mut clauses = host.rsplit([' ', '"', '=']);
            let host = clauses.next().unwrap_or_default();
            let is_host = host.contains(['.', '/'])
                || host.contains(ADDRESS)
                || host == "localhost"
                || clauses.next() == Some("tcp")
                || (self.after.starts_with('"') && !host.is_empty());
            if is_host && !host.ends_with(NUMBER) {
                // What is dialled is a service's own port, however high.
                let is_dialled = !self.after.starts_with('>')
                    && (host.contains("//")
                        || masked.ends_with("><ip>:")
                        || masked.rsplit(' ').nth(2) == Some("dial"));
                return !self.text.ends_with('-')
                    && (is_dialled || whole.is_none_or(|port| port < FIRST_EPHEMERAL_PORT));
            }
        }
        let is_version = self.text.split('.').count() == 3 && self.text.split('.').all(is_digits);
        let Some(code) = whole else { return is_version };
        let phrase = self.after.strip_prefix(' ').unwrap_or_default();
        let is_http = (400..600).contains(&code)
            && (self.follows(&["returned", "got", "received", "with", "1.1", "2"])
                || [
                    "Bad ",
                    "Unauthorized",
                    "Forbidden",
                    "Not ",
                    "Too Many",
                    "Internal ",
                    "Service ",
                    "Gateway ",
                    "Conflict",
                ]
                .iter()
                .any(|start| phrase.starts_with(start)));
        let is_exit = self.earlier == ["exited", "with"];
        // In "error: 3 pods failed" the number counts the word that follows it.
        let counts = phrase.starts_with(|c: char| c.is_ascii_lowercase())
            && self.follows(&["error", "status", "response"])
            && code < 400
            && self.earlier[0] != "exit";
        is_http
            || is_exit
            || (code < FIRST_EPHEMERAL_PORT
                && self.follows(&BEFORE_A_CODE)
                && !counts
                && !self.after.starts_with('/'))
    }

    /// Writes a name, with one star for each run of generated parts.
    fn write_name(&self, masked: &mut String) {
        let own_stem = self.own_name.trim_end_matches(|c: char| c.is_ascii_digit());
        let of_a_replica = self.follows(&BEFORE_A_REPLICA)
            || self.earlier[0].eq_ignore_ascii_case("pod") && masked.ends_with('/')
            || (own_stem.ends_with('-') && self.text.contains(own_stem));
        let numbers_vary =
            of_a_replica || self.text.starts_with("ip-") || self.text.starts_with("ec2-");
        let mut rest = self.text;
        let (mut separator, mut in_generated) = ("", false);
        loop {
            let length = uuid_at(rest)
                .or(rest.find(['-', '_', '.']))
                .unwrap_or(rest.len());
            let (part, after) = rest.split_at(length);
            let suffix = separator == "-";
            let generated = is_id(part)
                || (is_digits(part) && (part.len() >= 5 || (suffix && numbers_vary)))
                || (suffix && is_random_suffix(part))
                // What follows a generated part in a name is generated too, or was cut short.
                || (suffix && in_generated && (part.len() <= 3 || (part.len() <= 5 && !after.starts_with('-'))));
            if !(generated && in_generated) {
                masked.push_str(separator);
                let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
                match part {
                    _ if generated => masked.push('*'),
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

/// Writes one mark for all the numbers of a date, a time, a ratio or "1,024".
fn write_number(masked: &mut String) {
    let joined = masked.trim_end_matches([' ', ',', '.', ':', '/', '+', '-']);
    if joined.ends_with(NUMBER) && masked.len() - joined.len() <= 2 && !masked.ends_with(". ") {
        masked.truncate(joined.len());
    } else {
        masked.truncate(masked.trim_end_matches(['-', '+']).len());
        masked.push_str(NUMBER);
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// A count, quantity, duration or date: numbers, each with at most a unit.
fn is_measure(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text
            .split(|c: char| c.is_ascii_digit() || c == '.' || c == '-')
            .all(|unit| UNITS.iter().any(|known| known.eq_ignore_ascii_case(unit)))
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
    if hex_tail == text.len() {
        // A short run of digits alone is a count, unless its neighbours say otherwise.
        return switches > 0 && !is_measure(text) || switches > 1 || text.len() >= 20;
    }
    !is_measure(text)
        && ((hex_tail >= 8 && switches > 1)
            || switches >= 5
            || (switches >= 2 && text.len() >= 16 && !has_word(text)))
}

/// Whether it has a run of lower-case letters that random text seldom has.
fn has_word(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_lowercase())
        .any(|run| run.len() >= 6)
}

/// Whether Kubernetes could have generated this part of a name. Its alphabet has no vowels.
pub fn is_random_suffix(part: &str) -> bool {
    const WORDS: [&str; 6] = ["https", "httpd", "pgsql", "mssql", "smtps", "mqtts"];
    (5..=10).contains(&part.len())
        && part
            .bytes()
            .all(|b| b"bcdfghjklmnpqrstvwxz2456789".contains(&b))
        && !WORDS.contains(&part)
}
