//! What a container wrote, in its log or its termination message, made safe to keep and to show.

use k8s_openapi::api::core::v1::Pod;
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
        // The whole is redacted before it is cut, as a private key spans lines, a value may stand
        // on the line after its label, and half a token is not recognised.
        let (text, secrets) = Redacted::scan(raw);
        let lines = text
            .split(['\r', '\n'])
            .filter(|line| !line.trim().is_empty());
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

/// Redacts the containers' messages whole, before a rule can quote a secret without its label.
pub fn redact_messages(pod: &mut Pod) {
    let Some(status) = &mut pod.status else {
        return;
    };
    let containers = [
        &mut status.init_container_statuses,
        &mut status.container_statuses,
    ];
    let runs = (containers.into_iter().flatten().flatten())
        .flat_map(|container| [&mut container.state, &mut container.last_state])
        .flatten();
    for state in runs {
        let waiting = state.waiting.as_mut().and_then(|it| it.message.as_mut());
        let ended = state.terminated.as_mut().and_then(|it| it.message.as_mut());
        for message in waiting.into_iter().chain(ended) {
            *message = Redacted::new(&message).into();
        }
    }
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
    fn a_termination_message_is_cleaned_as_a_log_is() {
        let raw = "\x1b]0;title\x07\x1b[36mpassword\x1b[0m:\n  tr0ub4dor";
        let ended = serde_json::json!({ "terminated": { "exitCode": 1, "message": raw } });
        let container = serde_json::json!({
            "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 1, "lastState": ended,
        });
        let pod = serde_json::json!({ "status": { "initContainerStatuses": [container] } });
        let mut pod = serde_json::from_value(pod).unwrap();
        redact_messages(&mut pod);
        let state = &serde_json::json!(pod)["status"]["initContainerStatuses"][0]["lastState"];
        assert_eq!(state["terminated"]["message"], "password:\n  [REDACTED]");
        assert_eq!(lines(raw.as_bytes()), ["password:", "  [REDACTED]"]);
    }

    #[test]
    fn the_kubelets_apology_is_not_a_log() {
        let raw = b"unable to retrieve container logs for containerd://3f2a";
        assert_eq!(Log::new("pod", "app", true, raw), None);
    }
}
