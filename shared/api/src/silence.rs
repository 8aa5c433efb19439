//! Silence: no messages and no proposals for some incidents, until a set time.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

use crate::{Incident, Managed, Severity, SignalClass};

/// What is muted, and until when.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "Silence",
    category = "stanch",
    doc = "Mutes messages and proposals for the incidents that it selects. Detection and diagnosis go on.",
    printcolumn(name = "Selector", type_ = "string", json_path = ".spec.selector"),
    printcolumn(name = "Until", type_ = "string", json_path = ".spec.until"),
    printcolumn(name = "By", type_ = "string", json_path = ".spec.by"),
    printcolumn(name = "Note", type_ = "string", json_path = ".spec.note")
)]
pub struct SilenceSpec {
    /// The incidents that are muted.
    pub selector: IncidentSelector,
    /// When the silence ends.
    pub until: Time,
    /// Who asked for it.
    #[schemars(length(max = 256))]
    pub by: Option<Redacted>,
    /// Why.
    #[schemars(length(max = 1024))]
    pub note: Option<Redacted>,
}

/// Every field that is set must match. In a name, `*` stands for any text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// An empty selector is more likely a misspelt field that was pruned than a wish to mute everything.
#[schemars(extend("minProperties" = 1))]
pub struct IncidentSelector {
    /// The subject's namespace. `*` mutes the whole cluster.
    #[schemars(length(min = 1, max = 253))]
    pub namespace: Option<String>,
    /// The subject's name.
    #[schemars(length(min = 1, max = 253))]
    pub workload: Option<String>,
    /// The subject's kind.
    #[schemars(length(min = 1, max = 253))]
    pub workload_kind: Option<String>,
    /// The Incident's name.
    #[schemars(length(min = 1, max = 253))]
    pub incident: Option<String>,
    /// The reason that Kubernetes gave.
    #[schemars(length(min = 1, max = 253))]
    pub reason: Option<String>,
    /// The kind of fault.
    pub signal_class: Option<SignalClass>,
    /// This severity and those below it.
    pub severity: Option<Severity>,
}

impl IncidentSelector {
    pub fn selects(&self, incident: &Incident) -> bool {
        let (spec, subject) = (&incident.spec, &incident.spec.subject);
        let namespace = subject.namespace.as_deref().unwrap_or_default();
        let names = [
            (&self.namespace, namespace),
            (&self.workload, &subject.name),
            (&self.workload_kind, &subject.kind),
            (&self.incident, &incident.name_any()),
            (&self.reason, &spec.reason),
        ];
        names
            .iter()
            .all(|(pattern, text)| pattern.as_ref().is_none_or(|p| is_like(text, p)))
            && (self.signal_class.is_none() || self.signal_class == spec.signal_class)
            && (self.severity.is_none() || incident.state().severity <= self.severity)
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    crate::names::is_like(&pattern.to_ascii_lowercase(), &text.to_ascii_lowercase())
}

/// As `stanch silence` takes it.
impl fmt::Display for IncidentSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = [
            ("namespace", self.namespace.clone()),
            ("kind", self.workload_kind.clone()),
            ("workload", self.workload.clone()),
            ("incident", self.incident.clone()),
            ("reason", self.reason.clone()),
            ("class", self.signal_class.map(|class| class.to_string())),
            ("severity", self.severity.map(|level| level.to_string())),
        ];
        let set = terms.map(|(key, value)| Some(format!("{key}={}", value?)));
        f.write_str(&set.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

impl Silence {
    /// Of the silences that mute `incident` at `now`, the one that lasts longest.
    pub fn muting<'a>(
        silences: &'a [Self],
        incident: &Incident,
        now: jiff::Timestamp,
    ) -> Option<&'a Self> {
        let muting = silences.iter().filter(|silence| {
            now < silence.spec.until.0 && silence.spec.selector.selects(incident)
        });
        muting.max_by_key(|silence| silence.spec.until.0)
    }

    pub fn describe(&self) -> String {
        let SilenceSpec {
            selector, until, ..
        } = &self.spec;
        format!("{selector} is silenced until {:.0}", until.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_does() {
        for (text, pattern, expected) in [
            ("checkout", "checkout", true),
            ("checkout-v2", "checkout", false),
            ("checkout-v2", "checkout*", true),
            ("", "*", true),
            ("Deployment", "deployment", true),
            ("team-a-prod", "team-*-prod", true),
            ("team-prod", "team-*-prod", false),
            ("a-b-c", "*c*b*", false),
            ("a-b-c", "*b*c*", true),
            ("api", "a.i", false),
        ] {
            assert_eq!(is_like(text, pattern), expected, "{text} {pattern}");
        }
    }
}
