//! Whether a workload is healthy, and how much of it is down.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;

use super::{Kind, Runs, Updates, Workload, has_ended, is_ready, pod_phase};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    pub desired: i32,
    pub existing: i32,
    pub updated: i32,
    pub ready: i32,
    pub available: i32,
    /// Whether the counts describe the current spec.
    pub is_current: bool,
}

impl Replicas {
    pub(super) fn of(kind: &Kind, object: &Value) -> Self {
        let count = |pointer: &str| {
            let absent = i32::from(pointer.starts_with("/spec/"));
            let given = object.pointer(pointer).and_then(Value::as_i64);
            given.map_or(absent, |count| count.try_into().unwrap_or(i32::MAX))
        };
        let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        match &kind.runs {
            Runs::Always(at) => Self {
                desired: count(at.desired),
                existing: count(at.existing),
                updated: count(at.updated),
                ready: count(at.ready),
                available: count(at.available),
                is_current,
            },
            Runs::Once { .. } => Self {
                ready: count("/status/ready"),
                available: count("/status/ready").saturating_add(count("/status/succeeded")),
                ..Self::default()
            },
            Runs::OnSchedule { parallelism } => Self {
                desired: count(parallelism),
                ..Self::default()
            },
        }
    }

    /// Whether every pod has the present template.
    pub fn are_updated(self) -> bool {
        self.is_current && self.updated >= self.desired.max(self.existing)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unhealthy {
    #[error("only {available} of {wanted} pods are available")]
    Unavailable { available: i32, wanted: i32 },
    #[error("only {updated} of {wanted} pods are up to date")]
    RollingOut { updated: i32, wanted: i32 },
    #[error("the pod {0} is not ready")]
    PodNotReady(String),
    #[error("the pod {0} failed")]
    RunFailed(String),
    #[error("no run has succeeded since")]
    NotYetRun,
    #[error("the Job has no ready or finished pod")]
    NotRunning,
}

impl Unhealthy {
    /// The first pod that should be ready and is not. One that has ended is no longer a replica.
    pub fn among<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Option<Self> {
        let mut pods = pods.into_iter();
        let unready = pods.find(|pod| !has_ended(pod) && !is_ready(pod))?;
        Some(Self::PodNotReady(unready.name_any()))
    }
}

/// How much of a workload that keeps pods running is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    None,
    UnderHalf,
    /// At least half, or the only replica.
    Half,
    /// All of several replicas.
    Total,
}

impl Outage {
    pub fn of(desired: i32, up: i32) -> Self {
        match desired.saturating_sub(up) {
            ..=0 => Self::None,
            _ if up == 0 && desired > 1 => Self::Total,
            down if down >= up => Self::Half,
            _ => Self::UnderHalf,
        }
    }
}

impl Workload {
    /// Judges by the counts, and by those of its pods that the caller has to show. Where none of a
    /// scheduled workload's has ended, a run that succeeded at or after `succeeded_since` will do.
    pub fn health(&self, pods: &[&Pod], succeeded_since: Timestamp) -> Result<(), Unhealthy> {
        let Replicas {
            desired,
            existing,
            updated,
            available,
            ..
        } = self.replicas;
        let wanted = desired.max(existing);
        match self.kind.runs {
            Runs::Always(_) if available < wanted => {
                Err(Unhealthy::Unavailable { available, wanted })
            }
            Runs::Always(_) if self.updates != Updates::Lazily && !self.replicas.are_updated() => {
                Err(Unhealthy::RollingOut { updated, wanted })
            }
            Runs::Always(_) => Unhealthy::among(pods.iter().copied()).map_or(Ok(()), Err),
            Runs::Once { .. } if available == 0 => Err(Unhealthy::NotRunning),
            Runs::Once { .. } => Ok(()),
            Runs::OnSchedule { .. } => {
                let ended = pods.iter().filter(|pod| has_ended(pod));
                match ended.max_by_key(|pod| pod.creation_timestamp()) {
                    Some(pod) if pod_phase(pod) == "Succeeded" => Ok(()),
                    Some(pod) => Err(Unhealthy::RunFailed(pod.name_any())),
                    None if self.last_success >= Some(succeeded_since) => Ok(()),
                    None => Err(Unhealthy::NotYetRun),
                }
            }
        }
    }

    /// `failing` pods are known to be down, which the workload's own counts show only later.
    pub fn outage(&self, failing: i32) -> Outage {
        let Replicas {
            desired,
            existing,
            ready,
            ..
        } = self.replicas;
        let up = ready.min(existing.saturating_sub(failing).max(0));
        match self.kind.runs {
            Runs::Always(_) => Outage::of(desired, up),
            Runs::Once { .. } | Runs::OnSchedule { .. } => Outage::None,
        }
    }
}
