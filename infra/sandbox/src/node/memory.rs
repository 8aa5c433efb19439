//! The memory limits that the kernel would enforce on a pod and its containers.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};

/// runc itself is killed in a smaller cgroup. It is known to fail in 4 MiB.
pub const NEEDED_BY_RUNC: f64 = 6.0 * 1024.0 * 1024.0;
/// A page for each file of the service account's volume, whose tmpfs is sized by the pod's limit.
pub const NEEDED_BY_TOKEN: f64 = 3.0 * 4096.0;

pub fn limit(resources: Option<&ResourceRequirements>) -> Option<f64> {
    bytes(&resources?.limits.as_ref()?.get("memory")?.0)
}

/// The limit of the pod's cgroup: its own, or what its containers add up to if each has one.
pub fn pod_limit(pod: &PodSpec) -> Option<f64> {
    let of = |container: &Container| limit(container.resources.as_ref());
    limit(pod.resources.as_ref()).or_else(|| {
        let (mut sidecars, mut peak) = (0.0, 0.0_f64);
        for init in pod.init_containers.iter().flatten() {
            peak = peak.max(sidecars + of(init)?);
            if init.restart_policy.as_deref() == Some("Always") {
                sidecars += of(init)?;
            }
        }
        let mains: f64 = pod.containers.iter().map(of).sum::<Option<_>>()?;
        Some(peak.max(sidecars + mains))
    })
}

/// Exact for every whole number of bytes below 8 PiB.
pub fn bytes(quantity: &str) -> Option<f64> {
    if let Ok(plain) = quantity.parse() {
        return Some(plain);
    }
    let (number, unit) = quantity.split_at(quantity.find(char::is_alphabetic)?);
    let power = |units: [&str; 5]| {
        (1..)
            .zip(units)
            .find(|(_, known)| *known == unit)
            .map(|found| found.0)
    };
    let factor = match unit {
        "m" => 0.001,
        _ if unit.ends_with('i') => 1024_f64.powi(power(["Ki", "Mi", "Gi", "Ti", "Pi"])?),
        _ => 1000_f64.powi(power(["k", "M", "G", "T", "P"])?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
