//! A container's log, made safe to keep and to show.

use stanch_redact::{Redacted, SecretKind};

const MAX_LINE_BYTES: usize = 600;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub pod: String,
    pub container: String,
    /// Whether it is of the run before the last restart.
    pub previous: bool,
    pub lines: Vec<Redacted>,
    /// The kinds of secret that were taken out of it.
    pub secrets: Vec<SecretKind>,
}

impl Log {
    /// `None` where the kubelet answered with success but has no log to give.
    pub fn new(pod: &str, container: &str, previous: bool, raw: &[u8]) -> Option<Self> {
        let raw = String::from_utf8_lossy(raw);
        if raw.starts_with("unable to retrieve container logs for") {
            return None;
        }
        // Colour codes go first, as they can part a secret from its label. The whole is redacted
        // before any line is cut, as a private key spans lines and half a token is not recognised.
        let (text, secrets) = Redacted::scan(without_control_codes(&raw));
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        Some(Self {
            pod: pod.to_owned(),
            container: container.to_owned(),
            previous,
            lines: lines
                .map(|line| Redacted::new(line.trim_end()).truncated(MAX_LINE_BYTES))
                .collect(),
            secrets,
        })
    }

    pub fn title(&self) -> String {
        let run = if self.previous { "previous" } else { "current" };
        format!("Log of {} in pod {}, {run} run", self.container, self.pod)
    }
}

fn without_control_codes(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\u{1b}' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                chars.next_if(|c| ('@'..='~').contains(c));
            }
            '\r' => plain.push('\n'),
            '\n' | '\t' => plain.push(c),
            _ if c.is_control() || c == '\u{feff}' => {}
            _ => plain.push(c),
        }
    }
    plain.replace("\n\n", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(raw: &[u8]) -> Vec<String> {
        let log = Log::new("pod", "app", false, raw).unwrap();
        log.lines.into_iter().map(String::from).collect()
    }

    #[test]
    fn colours_line_ends_and_bad_bytes_do_not_matter() {
        assert_eq!(
            lines(b"\xef\xbb\xbf\x1b[1;31mERROR\x1b[0m no\0 way\r\n\r\ncaf\xe9\n"),
            ["ERROR no way", "caf\u{fffd}"]
        );
    }

    #[test]
    fn a_colour_code_does_not_hide_a_secret() {
        let raw = b"\x1b[36mpassword\x1b[0m=tr0ub4dor-and-3";
        let log = Log::new("pod", "app", false, raw).unwrap();
        assert_eq!(log.secrets, [SecretKind::Password]);
        assert!(!log.lines[0].contains("tr0ub4dor"));
    }

    #[test]
    fn the_kubelets_apology_is_not_a_log() {
        let raw = b"unable to retrieve container logs for containerd://3f2a";
        assert_eq!(Log::new("pod", "app", true, raw), None);
    }
}
