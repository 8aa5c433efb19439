//! Taking the variable parts out of a message, so that its repeats have one fingerprint.
//!
//! It masks kinds of text, not known messages. What tells two faults apart stays: names that people
//! chose, ports, status and exit codes, and image tags.

mod canonical;
mod name;
mod number;

use std::net::{Ipv4Addr, Ipv6Addr};

pub use canonical::canonical;
pub use name::is_random_suffix;

const NUMBER: &str = "<n>";
const ADDRESS: &str = "<ip>";
const NODE: &str = "<node>";
const ID: &str = "<id>";

/// Wrappers that the same error has or lacks, depending on the version or on which timer fired.
const DECORATIONS: [&str; 4] = [
    "(combined from similar events): ",
    " (Client.Timeout exceeded while awaiting headers)",
    " (Client.Timeout or context cancellation while reading body)",
    " no new claims to deallocate,",
];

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
        let is_measure = number::is_measure(text);
        if text.parse::<Ipv4Addr>().is_ok() {
            masked.push_str(ADDRESS);
        } else if self.is_id() {
            masked.push_str(ID);
        } else if is_measure && self.names_something(masked) {
            masked.push_str(text);
        } else if is_measure || self.is_part_of_a_date() {
            number::write(masked);
        } else if text.contains(|c: char| c.is_ascii_digit()) && self.follows("node nodes instance")
        {
            masked.push_str(NODE);
        } else {
            self.write_name(masked);
        }
    }

    fn follows(&self, words: &str) -> bool {
        is_among(self.earlier[1], words)
    }
}

/// `words` are separated by spaces.
fn is_among(word: &str, words: &str) -> bool {
    words
        .as_bytes()
        .split(|&byte| byte == b' ')
        .any(|known| known.eq_ignore_ascii_case(word.as_bytes()))
}
