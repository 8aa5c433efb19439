//! The fixed names that Stanch puts on objects and branches.

pub const GROUP: &str = "stanch.dev";
pub const API_VERSION: &str = "stanch.dev/v1alpha1";
pub const SYSTEM_NAMESPACE: &str = "stanch-system";
/// The name of the one RemediationSettings, and of the policies that apply where none is named.
pub const DEFAULT: &str = "default";
pub const BRANCH_PREFIX: &str = "stanch/";

/// Set to "true" on a RemediationRequest to cancel it.
pub const CANCEL_ANNOTATION: &str = "stanch.dev/cancel";
/// Set to "true" on an Incident to take it out of Stanch's hands.
pub const HOLD_ANNOTATION: &str = "stanch.dev/hold";
/// Set to "true" on an Incident to have it investigated again.
pub const REINVESTIGATE_ANNOTATION: &str = "stanch.dev/reinvestigate";
/// On a workload or an autoscaler: users and `org/team`s to ask for a review, parted by commas.
pub const REVIEWERS_ANNOTATION: &str = "stanch.dev/reviewers";
/// Set to "true" on an Incident to end its page while the workload still fails.
pub const END_PAGE_ANNOTATION: &str = "stanch.dev/end-page";
/// On a workload or its namespace: who answers for it.
pub const OWNER_ANNOTATION: &str = "stanch.dev/owner";
/// On a workload or its namespace: the address of its runbook.
pub const RUNBOOK_ANNOTATION: &str = "stanch.dev/runbook";
/// On a RemediationRequest that outlives its incident, because it bars its change for a week.
pub const KEPT_ANNOTATION: &str = "stanch.dev/kept";
/// Holds a deleted Incident until its alerts and issues are closed.
pub const ALERT_FINALIZER: &str = "stanch.dev/close-alerts";
/// Holds a deleted RemediationRequest until its pull request is closed.
pub const CLOSE_FINALIZER: &str = "stanch.dev/close-pull-request";

/// The ConfigMap in the system namespace in which SREWatches tell the forwarder what to watch.
pub const WATCHES_CONFIG_MAP: &str = "stanch-watches";

/// The Secret in the system namespace whose `token` Alertmanager must send.
pub const ALERTMANAGER_SECRET: &str = "stanch-alertmanager";

pub const WORKLOAD_LABEL: &str = "stanch.dev/workload";
pub const WORKLOAD_KIND_LABEL: &str = "stanch.dev/workload-kind";
pub const SIGNAL_CLASS_LABEL: &str = "stanch.dev/signal-class";
pub const SEVERITY_LABEL: &str = "stanch.dev/severity";
pub const FINGERPRINT_LABEL: &str = "stanch.dev/fingerprint";
pub const WATCH_LABEL: &str = "stanch.dev/srewatch";
pub const PHASE_LABEL: &str = "stanch.dev/phase";
/// Marks the ConfigMap that holds an IncidentTrace.
pub const TRACE_LABEL: &str = "stanch.dev/incident-trace";
pub const FULL_FINGERPRINT_ANNOTATION: &str = "stanch.dev/dedup-full-fingerprint";
pub const FIRST_DETECTOR_ANNOTATION: &str = "stanch.dev/first-detector";

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

pub fn is_dns_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// An object's name, cut to fit a label's value.
pub fn label_value(name: &str) -> String {
    let start = &name[..name.floor_char_boundary(63)];
    start.trim_end_matches(['-', '.']).to_owned()
}

/// The lower-case hexadecimal SHA-256 of `bytes`.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}

/// A DNS label of `stem`, cut to fit, and `suffix`, which is what makes it unique.
pub fn dns_label(stem: &str, suffix: &str) -> String {
    let stem: String = stem
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        })
        .take(62usize.saturating_sub(suffix.len()))
        .collect();
    let label = format!("{}-{suffix}", stem.trim_end_matches('-'));
    label.trim_start_matches('-').to_owned()
}

/// Whether `text` fits `pattern`. Only `*` is special, since messages are full of the other
/// characters that globs reserve.
pub fn is_like(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text
        .strip_prefix(start)
        .and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle
                .split('*')
                .try_fold(inner, |left, part| Some(left.split_once(part)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stem_is_cut_and_the_suffix_kept() {
        assert_eq!(dns_label("API.v2", "1a2b"), "api-v2-1a2b");
        let label = dns_label(&"checkout-".repeat(20), "1a2b3c4d");
        assert!(
            label.len() <= 63 && label.ends_with("checkout-1a2b3c4d"),
            "{label}"
        );
    }
}
