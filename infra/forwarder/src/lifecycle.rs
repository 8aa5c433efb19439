//! The lifecycle's metrics for Prometheus, from the changes that the forwarder watches anyway.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use kube::runtime::watcher::Event;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use stanch_api::{
    Kind, Routable,
    metrics::{self, Labels, Measured, Metric, Unit},
};

/// One of Stanch's own objects, as routing and metrics each need it.
#[derive(Clone, Debug)]
pub struct Own {
    pub routable: Routable,
    measured: Measured,
}

impl<'de> Deserialize<'de> for Own {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        Ok(Self {
            routable: serde_json::from_str(text).map_err(D::Error::custom)?,
            measured: serde_json::from_str(text).unwrap_or_default(),
        })
    }
}

enum Series {
    Events(Family<Labels, Counter<f64>>),
    Seconds(Family<Labels, Histogram>),
    Objects(Family<Labels, Gauge>),
}

pub struct Lifecycle(HashMap<Metric, Series>);

impl Lifecycle {
    pub fn registered_in(registry: &mut Registry) -> Self {
        let mut register = |metric: Metric| match metric.unit {
            Unit::Events => {
                let family = Family::default();
                registry.register(metric.name, metric.help, family.clone());
                Series::Events(family)
            }
            Unit::Seconds => {
                // From a second to three days.
                let buckets: fn() -> _ = || Histogram::new(exponential_buckets(1.0, 4.0, 10));
                let family = Family::new_with_constructor(buckets);
                registry.register(metric.name, metric.help, family.clone());
                Series::Seconds(family)
            }
            Unit::Objects => {
                let family = Family::default();
                registry.register(metric.name, metric.help, family.clone());
                Series::Objects(family)
            }
        };
        Self(
            metrics::ALL
                .iter()
                .map(|&metric| (metric, register(metric)))
                .collect(),
        )
    }

    pub fn tally(&self, kind: Kind) -> Tally<'_> {
        Tally {
            series: self,
            kind,
            known: HashMap::new(),
            unlisted: HashSet::new(),
            has_baseline: false,
        }
    }

    fn stand(&self, object: &Measured, kind: Kind, change: i64) {
        if let Some((metric, labels)) = object.standing(kind)
            && let Some(Series::Objects(family)) = self.0.get(&metric)
        {
            family.get_or_create(&labels).inc_by(change);
        }
    }
}

/// Follows the objects of one kind.
pub struct Tally<'a> {
    series: &'a Lifecycle,
    kind: Kind,
    known: HashMap<String, Measured>,
    /// The known objects that the running list has not shown yet.
    unlisted: HashSet<String>,
    /// What the first list shows happened before this process, and is not counted.
    has_baseline: bool,
}

impl Tally<'_> {
    pub fn see(&mut self, event: &Event<Own>, now: Timestamp) {
        match event {
            Event::Init => self.unlisted = self.known.keys().cloned().collect(),
            Event::InitApply(object) | Event::Apply(object) => self.apply(object, now),
            Event::Delete(object) => self.forget(&object.routable.look(self.kind).uid),
            Event::InitDone => {
                for uid in std::mem::take(&mut self.unlisted) {
                    self.forget(&uid);
                }
                self.has_baseline = true;
            }
        }
    }

    fn apply(&mut self, Own { routable, measured }: &Own, now: Timestamp) {
        let uid = routable.look(self.kind).uid;
        self.unlisted.remove(&uid);
        self.series.stand(measured, self.kind, 1);
        let old = self.known.insert(uid, measured.clone());
        if let Some(old) = &old {
            self.series.stand(old, self.kind, -1);
        }
        if !self.has_baseline {
            return;
        }
        for sample in measured.samples_since(&old.unwrap_or_default(), self.kind, now) {
            match self.series.0.get(&sample.metric) {
                Some(Series::Events(family)) => {
                    _ = family.get_or_create(&sample.labels).inc_by(sample.value)
                }
                Some(Series::Seconds(family)) => {
                    family.get_or_create(&sample.labels).observe(sample.value)
                }
                _ => {}
            }
        }
    }

    fn forget(&mut self, uid: &str) {
        if let Some(old) = self.known.remove(uid) {
            self.series.stand(&old, self.kind, -1);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_relist_counts_only_what_changed_meanwhile() {
        let incident = |uid: &str, phase: &str| {
            let status = json!({ "observedGeneration": 1, "phase": phase, "severity": "High" });
            let object = json!({ "metadata": { "uid": uid }, "status": status });
            Event::InitApply(serde_json::from_str(&object.to_string()).unwrap())
        };
        let mut registry = Registry::default();
        let lifecycle = Lifecycle::registered_in(&mut registry);
        let mut tally = lifecycle.tally(Kind::Incident);
        for list in [
            [
                incident("a", "Suppressed"),
                incident("b", "Suppressed"),
                incident("c", "Suppressed"),
            ],
            [
                incident("a", "Suppressed"),
                incident("b", "Resolved"),
                incident("d", "Detected"),
            ],
        ] {
            for event in [Event::Init].iter().chain(&list).chain(&[Event::InitDone]) {
                tally.see(event, Timestamp::UNIX_EPOCH);
            }
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        for line in [
            r#"stanch_incidents{phase="Suppressed",severity="High"} 1"#,
            r#"stanch_incident_transitions_total{phase="Resolved"} 1"#,
            r#"stanch_incidents_opened_total{class="None"} 1"#,
        ] {
            assert!(text.contains(line), "{line} is missing from {text}");
        }
        assert!(!text.contains(r#"transitions_total{phase="Suppressed"}"#));
    }
}
