//! The memory that a container or a whole pod is given.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use stanch_kinds::pod::{Role, peak};
use stanch_quantity::Bytes;

/// No runtime needs more than this to set up a pod's sandbox.
const ENOUGH_TO_START: Bytes = Bytes(32 * Bytes::MI.0);

pub fn bytes_of(resources: Option<&BTreeMap<String, Quantity>>, name: &str) -> Option<Bytes> {
    resources?.get(name)?.0.parse().ok()
}

/// What is written in `resources`, of a container or of a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub limit: Option<Bytes>,
    pub request: Option<Bytes>,
}

impl Memory {
    pub fn of(resources: Option<&ResourceRequirements>) -> Self {
        resources.map_or_else(Self::default, |resources| Self {
            limit: bytes_of(resources.limits.as_ref(), "memory"),
            request: bytes_of(resources.requests.as_ref(), "memory"),
        })
    }

    pub fn of_container(container: &Container) -> Self {
        Self::of(container.resources.as_ref())
    }

    pub fn of_pod(spec: &PodSpec) -> Self {
        Self::of(spec.resources.as_ref())
    }

    /// Whether it spells out a request equal to its limit, as a Guaranteed pod's does.
    pub fn requests_its_limit(self) -> bool {
        self.request.is_some() && self.request == self.limit
    }

    /// Kubernetes sets a request that is left out to the limit.
    pub fn request_follows_limit(self) -> bool {
        self.request.is_none() || self.requests_its_limit()
    }
}

pub fn memory_limit(container: &Container) -> Option<Bytes> {
    Memory::of_container(container).limit
}

/// Each container with its role, the init containers in their order.
pub fn with_roles(spec: &PodSpec) -> impl Iterator<Item = (Role, &Container)> {
    let init = spec.init_containers.iter().flatten();
    let init = init.map(|init| {
        (
            Role::of_init_container(init.restart_policy.as_deref()),
            init,
        )
    });
    init.chain(spec.containers.iter().map(|main| (Role::Main, main)))
}

/// The limit that a container is killed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Container(Bytes),
    /// The pod's own, which its containers share.
    Pod(Bytes),
}

impl Limit {
    /// Pod status does not say which limit a kill was at. It is taken to be the pod's wherever that
    /// leaves the container less than its own, once the others have what they were promised.
    pub fn of(spec: &PodSpec, name: &str) -> Option<Self> {
        let own = memory_limit(super::container(Some(spec), name)?);
        let (Some(own), Some(pod)) = (own, Memory::of_pod(spec).limit) else {
            let pod = Memory::of_pod(spec).limit;
            return own.map(Self::Container).or(pod.map(Self::Pod));
        };
        let is_init = with_roles(spec).any(|(role, one)| role == Role::Init && one.name == name);
        // An init container runs beside the sidecars before it, and any other beside all that last.
        let beside = with_roles(spec)
            .take_while(|(_, other)| !is_init || other.name != name)
            .filter(|(role, other)| *role != Role::Init && other.name != name)
            .map(|(role, other)| (role, Memory::of_container(other)))
            .filter_map(|(role, other)| Some((role, other.limit.or(other.request)?.0)));
        let needed = peak(beside).saturating_add(own.0);
        Some(if needed > pod.0 {
            Self::Pod(pod)
        } else {
            Self::Container(own)
        })
    }

    pub fn bytes(self) -> Bytes {
        let (Self::Container(bytes) | Self::Pod(bytes)) = self;
        bytes
    }
}

/// The limit of a pod as a whole, if it is so small that its sandbox may not fit. That is the pod's
/// own limit or, where every container has one, their sum.
pub fn scant_pod_limit(
    pod: Option<Bytes>,
    containers: impl IntoIterator<Item = Option<Bytes>>,
) -> Option<Bytes> {
    let mut limits = containers.into_iter();
    let sum = limits.try_fold(0, |sum: u64, limit| Some(sum.saturating_add(limit?.0)));
    pod.or(sum.map(Bytes))
        .filter(|limit| limit.0 > 0 && *limit <= ENOUGH_TO_START)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_kill_is_at_the_pods_limit_only_if_what_runs_beside_the_container_leaves_it_too_little() {
        let sized = |name: &str, limit: &str, policy: Option<&str>| json!({ "name": name, "restartPolicy": policy, "resources": { "limits": { "memory": limit } } });
        let spec = from_value(json!({
            "resources": { "limits": { "memory": "100Mi" } },
            "initContainers": [sized("early", "90Mi", None), sized("proxy", "20Mi", Some("Always")), sized("late", "90Mi", None)],
            "containers": [sized("app", "80Mi", None)],
        }))
        .unwrap();
        for (name, is_the_pods) in [
            ("early", false),
            ("late", true),
            ("proxy", false),
            ("app", false),
        ] {
            let limit = Limit::of(&spec, name).unwrap();
            assert_eq!(matches!(limit, Limit::Pod(_)), is_the_pods, "{name}");
        }
    }
}
