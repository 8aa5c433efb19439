//! The class of a symptom, and how much of it a healthy cluster shows.

use stanch_api::{ObjectRef, Origin, Shape, SignalClass};

use super::{
    explain::{LIMIT_TOO_LOW, PROBE_FAILED},
    observe::{FLUX_WAITING, is_flux},
    pod::{CANNOT_PULL, CRASHING, HOOK_FAILED, OOM_KILLED},
};

pub fn class_of(shape: &Shape, object: &ObjectRef) -> SignalClass {
    use SignalClass as C;
    let says = |parts: &[&str]| parts.iter().any(|part| shape.symptom.contains(part));
    let from_status = shape.origin == Origin::Status;
    match (object.kind.as_str(), shape.reason.as_str()) {
        _ if shape.origin == Origin::Alert => C::Alert,
        (_, OOM_KILLED) if from_status => C::Memory,
        ("Pod", LIMIT_TOO_LOW) => C::Memory,
        (_, reason) if reason.starts_with("Reported") => C::Other,
        _ if is_flux(&object.api_version) => C::Delivery,
        ("Application", _) if object.api_version.starts_with("argoproj.io/") => C::Delivery,
        ("Node", _)
        | ("Pod", "FailedCreatePodSandBox" | "NetworkNotReady" | "FailedCreatePodContainer") => {
            C::Node
        }
        ("HorizontalPodAutoscaler" | "ScaledObject" | "ScaledJob", _) => C::Autoscaler,
        ("Pod", CANNOT_PULL | "ErrImagePull" | "ErrImageNeverPull" | "InspectFailed") => {
            C::ImagePull
        }
        ("Pod", "Failed" | "BackOff")
            if says(&[
                "pull image",
                "pulling image",
                "ImagePull",
                "ImageName",
                "ImageNeverPull",
            ]) =>
        {
            C::ImagePull
        }
        ("Pod", CRASHING | HOOK_FAILED | "BackOff" | "FailedPostStartHook") => C::CrashLoop,
        ("Pod", "Failed" | "CreateContainerConfigError" | "CreateContainerError") => {
            C::ContainerConfig
        }
        ("Pod", PROBE_FAILED) => C::Probe,
        (_, "FailedScheduling") => C::Scheduling,
        ("PersistentVolumeClaim" | "PersistentVolume", _)
        | (
            _,
            "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" | "FailedBinding"
            | "VolumeResizeFailed",
        ) => C::Volume,
        ("Pod", "Evicted") => C::Eviction,
        (_, "FailedCreate")
            if says(&[
                "quota",
                "usage per Container",
                "usage per Pod",
                "limit to request ratio",
            ]) =>
        {
            C::Quota
        }
        (_, "FailedCreate" | "ProgressDeadlineExceeded" | "ReplicaSetCreateError") => C::Rollout,
        ("Job", _) if from_status => C::Job,
        (
            "Job",
            "BackoffLimitExceeded"
            | "DeadlineExceeded"
            | "PodFailurePolicy"
            | "MaxFailedIndexesExceeded",
        ) => C::Job,
        _ => C::Other,
    }
}

/// Warnings that report no fault, or only echo one that has its own signal.
pub fn is_noise(shape: &Shape, class: SignalClass) -> bool {
    const NOISE: [&str; 9] = [
        // Every pod of a lost node gets one; the node has the incident.
        "NodeNotReady",
        // The node's copy of a container's OOM kill.
        "OOMKilling",
        "InvalidDiskCapacity",
        "CgroupV1",
        "ProbeWarning",
        "FailedDaemonPod",
        "ExceededGracePeriod",
        "NodeShutdown",
        "RecreatingFailedPod",
    ];
    let reason = shape.reason.as_str();
    shape.origin == Origin::Event
        && (NOISE.contains(&reason)
            // The scheduler reports this at once for any pod that needs the claim.
            || (reason == "ProvisioningFailed"
                && shape.symptom.starts_with("storageclass.storage.k8s.io"))
            || (class == SignalClass::Delivery && FLUX_WAITING.contains(&reason)))
}

/// Warnings that come a few times in the ordinary course of a rollout, or that the API server
/// gives while it mends its own record of addresses and ports.
pub fn is_routine(shape: &Shape) -> bool {
    let reason = shape.reason.as_str();
    let starts = [
        "FailedToUpdateEndpoint",
        "FailedToCreateEndpoint",
        "FailedComputeMetricsReplicas",
        "FailedKillPod",
        "FailedPreStopHook",
    ];
    shape.origin == Origin::Event
        && (starts.iter().any(|start| reason.starts_with(start))
            || (reason.starts_with("FailedGet") && reason.ends_with("Metric"))
            || [
                "the object has been modified",
                "being terminated",
                "; repairing",
            ]
            .iter()
            .any(|part| shape.symptom.contains(part)))
}

/// Whether a failure to pull is the network's or the registry's, and so may pass by itself.
pub fn is_passing_pull_failure(message: &str) -> bool {
    [
        "timeout",
        "QPS exceeded",
        "connection reset",
        "Too Many Requests",
        "toomanyrequests",
        "Service Unavailable",
        "Bad Gateway",
        "context canceled",
    ]
    .iter()
    .any(|part| message.contains(part))
}
