//! Whose a workload is, and so which channels hear of its faults.

use kube::{ResourceExt, core::SelectorExt};
use serde_json::Value;
use stanch_api::{Incident, Labels, Managed, NotificationChannel, Ownership, names};
use stanch_redact::Redacted;

const MAX_OWNER_BYTES: usize = 200;
const MAX_RUNBOOK_BYTES: usize = 500;

/// What the metadata of a workload and of its namespace say.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Those of the workload, and of its pod template.
    labels: Vec<Labels>,
    namespace_labels: Labels,
    pub(super) ownership: Ownership,
}

impl Profile {
    /// Whether a look at the incident can lead to a message that depends on its profile.
    pub fn is_needed(incident: &Incident, channels: &[NotificationChannel]) -> bool {
        let status = incident.state();
        let is_selected = channels.iter().any(|channel| channel.spec.has_selectors());
        !status.phase.is_closed() && (status.ownership.is_none() || is_selected)
    }

    /// Either is null where it is gone, or may not be read.
    pub fn of(workload: &Value, namespace: &Value) -> Self {
        let labels = |object: &Value| {
            serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
        };
        let annotations = |key: &'static str| {
            let values =
                [workload, namespace].map(|it| it["metadata"]["annotations"][key].as_str());
            values.into_iter().flatten().map(str::trim)
        };
        let spec = &workload["spec"];
        let templates = [&spec["template"], &spec["jobTemplate"]["spec"]["template"]];
        let owner = annotations(names::OWNER_ANNOTATION).find(|owner| !owner.is_empty());
        let owner = owner.map(|owner| Redacted::new(owner.replace(char::is_control, " ")));
        Self {
            labels: (templates.into_iter().filter(|it| it.is_object()))
                .chain([workload])
                .map(labels)
                .collect(),
            namespace_labels: labels(namespace),
            ownership: Ownership {
                owner: owner.map(|owner| owner.truncated(MAX_OWNER_BYTES)),
                runbook: annotations(names::RUNBOOK_ANNOTATION).find_map(runbook),
            },
        }
    }
}

/// A web address with no credential in it. Its path is not redacted, because wikis name their pages
/// with IDs that look like secrets.
fn runbook(url: &str) -> Option<String> {
    let rest = url
        .strip_prefix("https://")
        .or(url.strip_prefix("http://"))?;
    let host = rest.split(['/', '?', '#']).next()?;
    let (page, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let is_clean = Redacted::new(query).as_str() == query;
    let url = if is_clean { url } else { page };
    let is_plain = !url.contains(|c: char| c.is_whitespace() || c.is_control());
    (is_plain && !host.is_empty() && !host.contains('@') && url.len() <= MAX_RUNBOOK_BYTES)
        .then(|| url.to_owned())
}

#[derive(Clone, Copy)]
pub struct Audience<'a> {
    pub channels: &'a [NotificationChannel],
    /// The channels that the incident's SREWatch names.
    pub named: &'a [String],
    pub profile: Option<&'a Profile>,
}

impl Audience<'_> {
    /// Whether the channel serves the incident. `None` where that takes labels that were not read.
    pub(super) fn includes(&self, channel: &NotificationChannel) -> Option<bool> {
        let spec = &channel.spec;
        let is_named =
            self.named.contains(&channel.name_any()) || (self.named.is_empty() && spec.default);
        if !is_named || !spec.has_selectors() {
            return Some(is_named);
        }
        let profile = self.profile?;
        Some(spec.selectors().is_ok_and(|(namespaces, workloads)| {
            namespaces.matches(&profile.namespace_labels)
                && profile.labels.iter().any(|it| workloads.matches(it))
        }))
    }
}
