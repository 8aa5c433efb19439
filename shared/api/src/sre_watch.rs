//! SREWatch: which workloads Stanch looks after, and under which policies.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    CustomResource, ResourceExt,
    core::{ParseExpressionError, Selector, SelectorExt},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Conditions, WakeAt, managed::managed, names::SYSTEM_NAMESPACE, schema};

/// What is watched. An empty spec selects all that the SREWatch may cover: the whole cluster from
/// stanch-system, and its own namespace from anywhere else.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "stanch.dev",
    version = "v1alpha1",
    kind = "SREWatch",
    plural = "srewatches",
    namespaced,
    status = "SREWatchStatus",
    category = "stanch",
    doc = "Selects the workloads that Stanch looks after. Their incidents live in its namespace.",
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.watchedPods"),
    printcolumn(
        name = "Open-Incidents",
        type_ = "integer",
        json_path = ".status.openIncidents"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct SREWatchSpec {
    /// Only these namespaces. Naming any leaves out nodes and other cluster-scoped objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<schema::Name>", length(max = 256))]
    pub namespaces: Vec<String>,
    /// Never these namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<schema::Name>", length(max = 256))]
    pub exclude_namespaces: Vec<String>,
    /// Only namespaces with these labels.
    pub namespace_selector: Option<LabelSelector>,
    /// Only workloads with these labels, on themselves or on their pods.
    pub selector: Option<LabelSelector>,
    /// The DetectionPolicy to use. Without it, the one named default, or else the built-in values.
    #[serde(default)]
    #[schemars(with = "Option<schema::Subdomain>")]
    pub detection_policy_ref: Option<String>,
    /// The InvestigationPolicy to use. Without it, the one named default, or else the built-in values.
    #[serde(default)]
    #[schemars(with = "Option<schema::Subdomain>")]
    pub investigation_policy_ref: Option<String>,
    /// The NotificationChannels to tell. Without any, every channel whose `default` is true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "schema::Set<schema::Subdomain>", length(max = 32))]
    pub notification_channel_refs: Vec<String>,
}

managed!(SREWatch, SREWatchStatus);

/// What the SREWatch covers now.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SREWatchStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// How many pods it looks after, not counting those that another SREWatch wins.
    pub watched_pods: Option<u64>,
    /// How many of its incidents are not yet Resolved.
    pub open_incidents: Option<u64>,
    /// The DetectionPolicy in force. Absent where the built-in values are.
    pub detection_policy: Option<String>,
    /// The InvestigationPolicy in force. Absent where the built-in values are.
    pub investigation_policy: Option<String>,
    /// `Ready`, which names any policy, channel, namespace or selector that cannot be used.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

pub type Labels = BTreeMap<String, String>;

/// The namespaces that an SREWatch covers, as far as their names tell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// `None` is the whole cluster.
    pub only: Option<Vec<String>>,
    pub except: Vec<String>,
}

impl Scope {
    /// A namespace of `None` is a cluster-scoped object's.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        let among = |names: &[String]| names.iter().any(|name| Some(name.as_str()) == namespace);
        self.only.as_deref().is_none_or(among) && !among(&self.except)
    }
}

/// An SREWatch's entry in the ConfigMap that the forwarder follows, under the SREWatch's UID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublishedWatch {
    /// The SREWatch, as namespace/name.
    pub watch: String,
    pub generation: i64,
    /// The forwarder goes by this, so that a new workload is watched from its first pod.
    pub namespaces: Scope,
    /// The workloads that it selected at the last look.
    pub workloads: Vec<String>,
}

/// What selectors are matched against.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub namespace: Option<&'a str>,
    pub namespace_labels: &'a Labels,
    /// The labels of the workload and of its pods. One match is enough.
    pub labels: &'a [&'a Labels],
}

impl SREWatch {
    pub fn is_cluster_wide(&self) -> bool {
        self.metadata.namespace.as_deref() == Some(SYSTEM_NAMESPACE)
    }

    pub fn scope(&self) -> Scope {
        let named = &self.spec.namespaces;
        let only = if self.is_cluster_wide() {
            Some(named.clone()).filter(|named| !named.is_empty())
        } else {
            let own = self.namespace().into_iter();
            let own = own.filter(|own| named.is_empty() || named.contains(own));
            Some(own.collect())
        };
        Scope {
            only,
            except: self.spec.exclude_namespaces.clone(),
        }
    }

    /// The namespace selector and the workload selector.
    pub fn selectors(&self) -> Result<(Selector, Selector), ParseExpressionError> {
        let parse =
            |selector: &Option<LabelSelector>| selector.clone().unwrap_or_default().try_into();
        Ok((
            parse(&self.spec.namespace_selector)?,
            parse(&self.spec.selector)?,
        ))
    }

    /// A selector that makes no sense selects nothing, and `Ready` says so.
    pub fn selects(&self, candidate: Candidate) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self.scope().covers(candidate.namespace)
            && self.selectors().is_ok_and(|(namespaces, workloads)| {
                let matches = |labels: &&Labels| workloads.matches(labels);
                namespaces.matches(candidate.namespace_labels)
                    && (workloads.selects_all() || candidate.labels.iter().any(matches))
            })
    }

    /// Of the SREWatches that select a workload, one in stanch-system wins, then the oldest.
    pub fn winner<'a>(watches: &'a [Self], candidate: Candidate) -> Option<&'a Self> {
        let selecting = watches.iter().filter(|watch| watch.selects(candidate));
        selecting.min_by_key(|watch| {
            (
                !watch.is_cluster_wide(),
                &watch.metadata.creation_timestamp,
                &watch.metadata.name,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn watch(namespace: &str, name: &str, day: u8, spec: &Value) -> SREWatch {
        let created = format!("2026-01-{day:02}T00:00:00Z");
        let metadata =
            json!({ "namespace": namespace, "name": name, "creationTimestamp": created });
        serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
    }

    fn winner(watches: &[SREWatch], namespace: Option<&str>) -> Option<String> {
        let labels = |key: &str, value: &str| Labels::from([(key.into(), value.into())]);
        let candidate = Candidate {
            namespace,
            namespace_labels: &labels("env", "prod"),
            labels: &[&labels("team", "a"), &labels("app", "web")],
        };
        SREWatch::winner(watches, candidate).map(ResourceExt::name_any)
    }

    #[test]
    fn the_system_namespace_wins_and_then_the_oldest() {
        let all = &json!({});
        let watches = [
            watch("shop", "newer", 2, all),
            watch("shop", "older", 1, all),
            watch(SYSTEM_NAMESPACE, "admin", 3, all),
        ];
        assert_eq!(winner(&watches, Some("shop")).unwrap(), "admin");
        assert_eq!(winner(&watches[..2], Some("shop")).unwrap(), "older");
    }

    #[test]
    fn a_watch_selects_by_namespace_and_label_and_never_beyond_its_own_namespace() {
        let system = SYSTEM_NAMESPACE;
        let labelled = |field: &str, key: &str, value: &str| json!({ field: { "matchLabels": { key: value } } });
        let senseless =
            json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "Near" }] } });
        for (home, spec, namespace, selected) in [
            (system, json!({}), Some("shop"), true),
            (system, json!({}), None, true),
            (system, json!({ "namespaces": ["shop"] }), None, false),
            (
                system,
                json!({ "excludeNamespaces": ["shop"] }),
                Some("shop"),
                false,
            ),
            (
                system,
                labelled("selector", "app", "web"),
                Some("shop"),
                true,
            ),
            (
                system,
                labelled("selector", "app", "db"),
                Some("shop"),
                false,
            ),
            (
                system,
                labelled("namespaceSelector", "env", "prod"),
                Some("shop"),
                true,
            ),
            (
                system,
                labelled("namespaceSelector", "env", "dev"),
                Some("shop"),
                false,
            ),
            (system, senseless, Some("shop"), false),
            ("shop", json!({}), Some("shop"), true),
            ("shop", json!({}), Some("bank"), false),
            ("shop", json!({}), None, false),
            (
                "shop",
                json!({ "namespaces": ["bank"] }),
                Some("bank"),
                false,
            ),
        ] {
            let found = winner(&[watch(home, "w", 1, &spec)], namespace);
            assert_eq!(found.is_some(), selected, "{home} {spec} {namespace:?}");
        }
    }
}
