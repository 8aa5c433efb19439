//! How bad a fault is: by its class, and by how much of the workload is down.

use stanch_api::{ObjectRef, Origin, Severity, Shape, SignalClass};

use super::{
    Fault,
    classify::{class_of, is_passing_pull_failure},
    observe::NODE_LOST,
};
use crate::workload::{Outage, autoscaler::AT_CEILING};

/// Faults that autoscalers and retries usually clear are Low until they have lasted this long.
const SETTLING_SECONDS: i64 = 120;

pub fn of(fault: &Fault, outage: Outage, lasted_seconds: i64) -> Severity {
    use SignalClass as C;
    let (kind, reason) = (fault.spec.subject.kind.as_str(), fault.spec.reason.as_str());
    let may_pass = match fault.class {
        C::Scheduling | C::Volume => true,
        C::Node => kind != "Node",
        C::ImagePull => is_passing_pull_failure(&fault.message),
        C::Delivery => kind.ends_with("Repository"),
        C::Autoscaler => reason != AT_CEILING,
        _ => false,
    };
    match fault.class {
        _ if may_pass && lasted_seconds < SETTLING_SECONDS => Severity::Low,
        C::Other => Severity::Low,
        // The pod that waits for the volume has the incident that matters.
        C::Volume if kind.starts_with("PersistentVolume") && reason == "ProvisioningFailed" => {
            Severity::Low
        }
        C::Node if reason == NODE_LOST => Severity::High,
        C::Node if kind == "Node" && fault.stands_at.is_none() && reason != "SystemOOM" => {
            Severity::Low
        }
        C::Job | C::Autoscaler | C::Delivery | C::Alert => Severity::Medium,
        _ => match outage {
            Outage::Total => Severity::Critical,
            Outage::Half => Severity::High,
            Outage::UnderHalf | Outage::None => Severity::Medium,
        },
    }
}

/// Whether a symptom may be a Critical fault, as far as can be told without asking the cluster.
/// What follows from such a fault counts too, so that it cannot be handled before its cause.
pub fn is_urgent(shape: &Shape, object: &ObjectRef, is_pod_unwell: impl FnOnce() -> bool) -> bool {
    use SignalClass as C;
    match class_of(shape, object) {
        C::Other | C::Delivery | C::Autoscaler | C::Alert => false,
        _ if shape.origin == Origin::Status => true,
        _ if object.kind == "Pod" => is_pod_unwell(),
        class => class != C::Volume,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_may_be_an_outage_is_urgent() {
        use Origin::{Event, Status};
        for (origin, kind, reason, is_unwell, expected) in [
            (Status, "Pod", "OOMKilled", false, true),
            (Status, "Pod", "ImagePullBackOff", true, true),
            (
                Status,
                "Deployment",
                "ProgressDeadlineExceeded",
                false,
                true,
            ),
            (Status, "HorizontalPodAutoscaler", AT_CEILING, false, false),
            (Event, "Pod", "FailedMount", true, true),
            (Event, "Pod", "Unhealthy", true, true),
            (Event, "Pod", "Unhealthy", false, false),
            (Event, "Pod", "DNSConfigForming", true, false),
            (Event, "ReplicaSet", "FailedCreate", false, true),
            (
                Event,
                "PersistentVolumeClaim",
                "FailedBinding",
                false,
                false,
            ),
            (Event, "Service", "Odd", false, false),
        ] {
            let shape = Shape {
                origin,
                reason: reason.into(),
                reporter: "test".into(),
                container: None,
                exit_code: None,
                symptom: "it fails".into(),
            };
            let object = ObjectRef {
                kind: kind.into(),
                ..super::super::Snapshot::namespace("web")
            };
            let found = is_urgent(&shape, &object, || is_unwell);
            assert_eq!(found, expected, "{origin:?} {kind} {reason}");
        }
    }
}
