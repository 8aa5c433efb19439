//! One view of a HorizontalPodAutoscaler and of a KEDA ScaledObject with the HPA that it runs.

use serde_json::Value;
use stanch_api::ObjectRef;

use super::{reference_to, thousandths};

const KEDA_DEFAULT_MAX_REPLICAS: u64 = 100;

#[derive(Clone, Debug)]
pub struct Autoscaler {
    /// The ScaledObject, or the HPA itself.
    object: Value,
    /// The HPA, which is null until KEDA has made one.
    hpa: Value,
}

/// The reason of an HPA that wants more than its maximum.
pub const AT_CEILING: &str = "TooManyReplicas";

/// What an HPA's conditions say together. Its controller leaves the later ones as they were when an
/// earlier step fails, so none can be read alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// It cannot reach its target or read its metrics, is scaled to zero, or has yet to try.
    Inactive,
    Active,
    /// It wants more replicas than its maximum.
    AtCeiling,
}

impl Scaling {
    /// `reason` gives the reason of the condition that has a type and a status, if there is one.
    pub fn of<'a>(reason: impl Fn(&str, &str) -> Option<&'a str>) -> Self {
        if reason("AbleToScale", "False").is_some() || reason("ScalingActive", "True").is_none() {
            Self::Inactive
        // Its minimum and its rate limits set the same condition, with other reasons.
        } else if reason("ScalingLimited", "True") == Some(AT_CEILING) {
            Self::AtCeiling
        } else {
            Self::Active
        }
    }
}

fn reason<'a>(object: &'a Value, r#type: &str, status: &str) -> Option<&'a str> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    let found = conditions.find(|c| c["type"] == r#type && c["status"] == status)?;
    Some(found["reason"].as_str().unwrap_or_default())
}

impl Autoscaler {
    pub fn plain(hpa: Value) -> Self {
        Self {
            object: hpa.clone(),
            hpa,
        }
    }

    pub fn keda(scaled_object: Value, hpa: Option<Value>) -> Self {
        Self {
            object: scaled_object,
            hpa: hpa.unwrap_or_default(),
        }
    }

    /// The name of the HPA that KEDA runs for a ScaledObject.
    pub fn hpa_name(scaled_object: &Value) -> String {
        let default = || {
            format!(
                "keda-hpa-{}",
                scaled_object["metadata"]["name"]
                    .as_str()
                    .unwrap_or_default()
            )
        };
        scaled_object["status"]["hpaName"]
            .as_str()
            .map_or_else(default, str::to_owned)
    }

    pub fn is_keda(&self) -> bool {
        self.object["kind"] == "ScaledObject"
    }

    /// The ScaledObject that would overwrite any change to this plain HPA.
    pub fn keda_owner(&self) -> Option<&str> {
        let meta = &self.object["metadata"];
        let mut owners = meta["ownerReferences"].as_array().into_iter().flatten();
        let owner = owners
            .find(|owner| owner["kind"] == "ScaledObject")
            .map(|owner| &owner["name"]);
        owner
            .unwrap_or(&meta["labels"]["scaledobject.keda.sh/name"])
            .as_str()
            .filter(|_| !self.is_keda())
    }

    pub fn max_replicas(&self) -> u64 {
        let field = if self.is_keda() {
            "maxReplicaCount"
        } else {
            "maxReplicas"
        };
        self.object["spec"][field]
            .as_u64()
            .unwrap_or(KEDA_DEFAULT_MAX_REPLICAS)
    }

    pub fn current_replicas(&self) -> u64 {
        self.hpa["status"]["currentReplicas"]
            .as_u64()
            .unwrap_or_default()
    }

    pub fn scaling(&self) -> Scaling {
        Scaling::of(|r#type, status| reason(&self.hpa, r#type, status))
    }

    pub fn is_limited_by_max(&self) -> bool {
        self.scaling() == Scaling::AtCeiling
    }

    /// Whether a higher maximum is called for. For KEDA, that takes a backlog or busy pods.
    pub fn is_held_at_max(&self) -> bool {
        let has_demand = !self.follows_backlog() || self.backlog() > Some(0);
        self.is_limited_by_max() && self.current_replicas() >= self.max_replicas() && has_demand
    }

    /// Whether it is KEDA's, with no CPU or memory trigger. Those become Resource metrics.
    pub fn follows_backlog(&self) -> bool {
        let has = |metrics: &Value, sources: &[&str]| {
            let mut metrics = metrics.as_array().into_iter().flatten();
            metrics.any(|metric| sources.iter().any(|source| metric[source].is_object()))
        };
        // The status drops what cannot be read. Where that is everything, only the spec can tell.
        let mut metrics = &self.hpa["status"]["currentMetrics"];
        if !has(metrics, &["external", "resource", "containerResource"]) {
            metrics = &self.hpa["spec"]["metrics"];
        }
        self.is_keda() && !has(metrics, &["resource", "containerResource"])
    }

    /// A paused ScaledObject stays Ready. An older KEDA shows a pause only in the annotation.
    pub fn is_paused(&self) -> bool {
        let annotations = &self.object["metadata"]["annotations"];
        reason(&self.object, "Paused", "True").is_some()
            || annotations["autoscaling.keda.sh/paused-replicas"].is_string()
    }

    pub fn is_keda_ready(&self) -> bool {
        reason(&self.object, "Ready", "True").is_some()
    }

    /// The sum of the external metrics, in thousandths. An average is multiplied back by the
    /// replicas, or scaling up alone would look like progress.
    pub fn backlog(&self) -> Option<u64> {
        let metrics = self.hpa["status"]["currentMetrics"].as_array()?;
        let totals = metrics.iter().filter_map(|metric| {
            let current = &metric["external"]["current"];
            let average = current["averageValue"].as_str().and_then(thousandths);
            average
                .map(|each| each.saturating_mul(self.current_replicas()))
                .or_else(|| thousandths(current["value"].as_str()?))
        });
        totals.reduce(u64::saturating_add)
    }

    /// The workload that it scales.
    pub fn scale_target(&self) -> Option<ObjectRef> {
        let target = &self.object["spec"]["scaleTargetRef"];
        Some(ObjectRef {
            api_version: target["apiVersion"]
                .as_str()
                .unwrap_or("apps/v1")
                .to_owned(),
            kind: target["kind"].as_str().unwrap_or("Deployment").to_owned(),
            namespace: reference_to(&self.object)?.namespace,
            name: target["name"].as_str()?.to_owned(),
            uid: None,
        })
    }
}
