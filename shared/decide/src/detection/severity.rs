//! How bad a fault is: by its class, and by how much of the workload is down.

use stanch_api::{Severity, SignalClass};

use super::{Fault, classify::is_passing_pull_failure, observe::NODE_LOST};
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
