//! Alertmanager's webhook body, as signals.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;
use stanch_api::{About, Labels, ObjectRef, Origin, Severity, Shape, Signal, Signals, Source};
use stanch_redact::Redacted;

use super::{
    Snapshot, guess_workload, judge::home_of, observe::source_id, snapshot::api_version_of,
};

const MAX_SIGNALS_PER_MESSAGE: usize = 100;
/// The labels that can name an alert's subject, best first. Where kube-state-metrics names a
/// workload, `pod` is the exporter's own.
const SUBJECT_LABELS: [(&str, &str); 9] = [
    ("deployment", "Deployment"),
    ("statefulset", "StatefulSet"),
    ("daemonset", "DaemonSet"),
    ("cronjob", "CronJob"),
    ("job_name", "Job"),
    ("horizontalpodautoscaler", "HorizontalPodAutoscaler"),
    ("persistentvolumeclaim", "PersistentVolumeClaim"),
    ("pod", "Pod"),
    ("node", "Node"),
];

#[derive(Deserialize)]
pub struct Alerts {
    pub alerts: Vec<Alert>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    status: String,
    labels: Labels,
    #[serde(default)]
    annotations: Option<Labels>,
    starts_at: Option<Timestamp>,
}

impl Alerts {
    /// The alerts that fire, by workload.
    pub fn signals(&self, now: Timestamp) -> Vec<Signals> {
        let mut by_workload: BTreeMap<String, Vec<Signal>> = BTreeMap::new();
        for signal in self.alerts.iter().filter_map(|alert| alert.signal(now)) {
            let about = &signal.sources[0].about;
            let workload = format!(
                "{}/{}",
                home_of(&about.object).unwrap_or_default(),
                guess_workload(about)
            );
            by_workload.entry(workload).or_default().push(signal);
        }
        let messages = by_workload.iter().flat_map(|(workload, signals)| {
            let chunks = signals.chunks(MAX_SIGNALS_PER_MESSAGE);
            chunks.map(|chunk| Signals {
                workload: workload.clone(),
                urgent: chunk
                    .iter()
                    .any(|one| one.severity == Some(Severity::Critical)),
                signals: chunk.to_vec(),
            })
        });
        messages.collect()
    }
}

impl Alert {
    fn label(&self, name: &str) -> Option<&str> {
        self.labels
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn signal(&self, now: Timestamp) -> Option<Signal> {
        let severity = match self
            .label("severity")
            .unwrap_or_default()
            .to_lowercase()
            .as_str()
        {
            _ if self.status != "firing" => return None,
            // Watchdog and its like always fire.
            "none" => return None,
            "critical" | "emergency" => Severity::Critical,
            "high" | "error" | "page" | "major" => Severity::High,
            "info" | "low" | "minor" => Severity::Low,
            _ => Severity::Medium,
        };
        let name = self.label("alertname").unwrap_or("Alert");
        let told = ["summary", "description", "message"]
            .map(|key| self.annotations.as_ref()?.get(key).map(String::as_str));
        let told: Vec<_> = [Some(name)].into_iter().chain(told).flatten().collect();
        let (message, secrets) = Redacted::scan(told.join(": "));
        let reason = Redacted::new(name).truncated(128);
        let started = self.starts_at.unwrap_or_default().as_second().max(0);
        let labels = self
            .labels
            .iter()
            .flat_map(|(key, value)| [key.as_str(), value]);
        Some(Signal {
            shape: Shape {
                origin: Origin::Alert,
                symptom: Redacted::new(format!("the alert {reason} is firing")),
                reason,
                reporter: Redacted::new("alertmanager"),
                container: None,
                exit_code: None,
            },
            message: message.truncated(1024),
            secrets,
            severity: Some(severity),
            observed_at: now,
            sources: vec![Source {
                id: source_id(
                    &labels
                        .chain([started.to_string().as_str()])
                        .collect::<Vec<_>>(),
                ),
                about: Arc::new(About {
                    object: self.subject(),
                    owner: None,
                }),
                count: 1,
                first: started,
                last: started,
            }],
        })
    }

    /// An alert that names no object is about its namespace, or else about the cluster.
    fn subject(&self) -> ObjectRef {
        let namespace = self.label("exported_namespace").or(self.label("namespace"));
        let named = SUBJECT_LABELS.into_iter().find_map(|(label, kind)| {
            let is_exporter =
                kind == "Pod" && self.label("container") == Some("kube-state-metrics");
            let own = self.label(label).filter(|_| !is_exporter);
            let object = ObjectRef {
                api_version: api_version_of(kind).unwrap_or("v1").to_owned(),
                kind: kind.to_owned(),
                namespace: if kind == "Node" {
                    None
                } else {
                    Some(namespace?.to_owned())
                },
                name: self.label(&format!("exported_{label}")).or(own)?.to_owned(),
                uid: None,
            };
            object.into_valid()
        });
        let home = namespace.and_then(|name| Snapshot::namespace(name).into_valid());
        named
            .or(home)
            .unwrap_or_else(|| Snapshot::namespace("kube-system"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn heard(status: &str, labels: &Value) -> Option<(String, Severity)> {
        let alerts: Alerts =
            serde_json::from_value(json!({ "alerts": [{ "status": status, "labels": labels }] }))
                .unwrap();
        let signal = alerts.signals(Timestamp::UNIX_EPOCH).pop()?.signals.pop()?;
        Some((signal.sources[0].about.object.to_string(), signal.severity?))
    }

    #[test]
    fn an_alert_is_about_the_object_that_its_labels_name() {
        for (labels, subject) in [
            (
                json!({ "namespace": "shop", "deployment": "web", "pod": "exporter" }),
                "Deployment shop/web",
            ),
            (
                json!({ "namespace": "metrics", "pod": "exporter", "exported_namespace": "shop", "exported_pod": "web-0" }),
                "Pod shop/web-0",
            ),
            (
                json!({ "namespace": "metrics", "pod": "exporter", "container": "kube-state-metrics", "node": "n1" }),
                "Node n1",
            ),
            (
                json!({ "namespace": "shop", "pod": "../Not A Name" }),
                "Namespace shop",
            ),
            (json!({ "pod": "web-0" }), "Namespace kube-system"),
        ] {
            assert_eq!(
                heard("firing", &labels),
                Some((subject.to_owned(), Severity::Medium))
            );
        }
    }

    #[test]
    fn resolved_alerts_and_heartbeats_are_no_signals() {
        assert_eq!(heard("resolved", &json!({ "severity": "critical" })), None);
        assert_eq!(
            heard(
                "firing",
                &json!({ "alertname": "Watchdog", "severity": "none" })
            ),
            None
        );
    }
}
