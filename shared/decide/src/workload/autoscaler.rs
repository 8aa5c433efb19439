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

fn condition<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions
        .iter()
        .find(|condition| condition["type"] == r#type && condition["status"] == "True")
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

    /// Whether it wants more replicas than its maximum. Its minimum and its rate limits set the
    /// same condition, with other reasons.
    pub fn is_limited_by_max(&self) -> bool {
        condition(&self.hpa, "ScalingLimited")
            .is_some_and(|limit| limit["reason"] == "TooManyReplicas")
    }

    /// Whether a higher maximum is called for. For KEDA, that takes a backlog.
    pub fn is_held_at_max(&self) -> bool {
        let has_demand = !self.is_keda() || self.backlog().is_some_and(|backlog| backlog > 0);
        self.is_limited_by_max() && self.current_replicas() >= self.max_replicas() && has_demand
    }

    pub fn is_scaling(&self) -> bool {
        condition(&self.hpa, "ScalingActive").is_some()
    }

    pub fn is_keda_ready(&self) -> bool {
        condition(&self.object, "Ready").is_some()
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
