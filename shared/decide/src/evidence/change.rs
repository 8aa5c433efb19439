//! What changed in the pod template since the last healthy revision.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use super::{items, text};
use crate::workload::Workload;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// The number of the revision that the current one is compared with.
    pub since_revision: i64,
    /// Whether that revision has ready pods and the current one none, which shows the change to be at fault.
    pub was_healthy: bool,
    pub rolled_out: Timestamp,
    /// As in "containers[app].image: shop:1 → shop:2".
    pub differences: Vec<String>,
}

impl Change {
    pub fn since_last_healthy(workload: &Workload) -> Option<Self> {
        let (current, healthy) = workload.last_healthy()?;
        Some(Self {
            since_revision: healthy.number,
            was_healthy: healthy.has_ready_pod(workload) && !current.has_ready_pod(workload),
            rolled_out: current.created,
            differences: Self::differences(&healthy.template, &current.template),
        })
    }

    fn differences(before: &PodTemplateSpec, after: &PodTemplateSpec) -> Vec<String> {
        let [before, after] = [before, after].map(|template| {
            let mut fields = BTreeMap::new();
            flatten(String::new(), &json!(template.spec), &mut fields);
            flatten("metadata".into(), &json!(template.metadata), &mut fields);
            fields
        });
        let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changed = paths.into_iter().filter_map(|path| {
            let hidden = may_hold_a_secret(path);
            Some(match (before.get(path), after.get(path)) {
                (old, new) if old == new => return None,
                (Some(_), Some(_)) if hidden => format!("{path} changed"),
                (None, _) if hidden => format!("{path} added"),
                (_, None) if hidden => format!("{path} removed"),
                (old, new) => {
                    let [old, new] = [old, new].map(|side| side.map_or("none", String::as_str));
                    format!("{path}: {old} → {new}")
                }
            })
        });
        let mut differences: Vec<_> = changed.collect();
        // Labels and annotations change with every release and seldom matter.
        differences.sort_by_key(|line| (line.starts_with("metadata"), !line.contains(".image:")));
        differences
    }
}

/// Free-form values, in which redaction could not recognise a secret of no known shape.
fn may_hold_a_secret(path: &str) -> bool {
    let literal = path.ends_with("].value") && !path.starts_with("tolerations");
    literal
        || [".annotations.", ".volumeAttributes.", ".options."]
            .iter()
            .any(|part| path.contains(part))
}

/// Lists every scalar by its path. Named list entries go by name, so that order does not count.
fn flatten(path: String, value: &Value, fields: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            let is_entry = path.ends_with(']') && members.len() > 1;
            for (key, member) in members {
                if !(is_entry && key == "name") {
                    let inner = format!("{path}.{key}");
                    flatten(inner.trim_start_matches('.').into(), member, fields);
                }
            }
        }
        // A command stays on one line, where redaction sees a flag together with its value.
        Value::Array(words) if words.iter().all(Value::is_string) => {
            let words: Vec<_> = items(value).iter().map(text).collect();
            fields.insert(path, words.join(" "));
        }
        Value::Array(entries) => {
            for (index, entry) in entries.iter().enumerate() {
                let name = entry["mountPath"].as_str().or(entry["name"].as_str());
                let name = name.map_or_else(|| index.to_string(), str::to_owned);
                flatten(format!("{path}[{name}]"), entry, fields);
            }
        }
        Value::String(scalar) => drop(fields.insert(path, scalar.clone())),
        scalar => drop(fields.insert(path, scalar.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(containers: &Value) -> PodTemplateSpec {
        serde_json::from_value(json!({ "spec": { "containers": containers } })).unwrap()
    }

    #[test]
    fn it_names_what_changed_and_shows_no_literal_variable() {
        let before = json!([
            { "name": "proxy", "image": "envoy:1" },
            { "name": "app", "image": "shop:1", "env": [{ "name": "DSN", "value": "old-words" }] },
        ]);
        let after = json!([
            { "name": "app", "image": "shop:2", "args": ["--port", "80"], "env": [{ "name": "DSN", "value": "new-words" }] },
            { "name": "proxy", "image": "envoy:1" },
        ]);
        assert_eq!(
            Change::differences(&template(&before), &template(&after)),
            [
                "containers[app].image: shop:1 → shop:2",
                "containers[app].args: none → --port 80",
                "containers[app].env[DSN].value changed",
            ]
        );
    }
}
