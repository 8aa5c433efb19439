//! Whether pods with a larger memory limit would be admitted and could be placed.

use k8s_openapi::api::core::v1::{Container, LimitRange, Node, PodSpec, ResourceQuota};
use kube::ResourceExt;
use stanch_api::SetContainerMemoryLimit;
use stanch_kinds::pod::peak;
use stanch_quantity::Bytes;

use crate::workload::{Memory, Updates, Workload, bytes_of, with_roles};

#[derive(Clone, Debug, Default)]
pub struct Capacity {
    pub limit_ranges: Vec<LimitRange>,
    pub quotas: Vec<ResourceQuota>,
    /// Needed only where the request rises.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the LimitRange {name} allows a {of} at most {max}")]
    LimitRange {
        name: String,
        of: String,
        max: Bytes,
    },
    #[error("the LimitRange {0} does not allow a limit that far above the request")]
    Ratio(String),
    #[error(
        "the ResourceQuota {name} has {left} of {resource} left, and the rollout needs {needed}"
    )]
    Quota {
        name: String,
        resource: &'static str,
        left: Bytes,
        needed: Bytes,
    },
    #[error(
        "the pod would request {request}, and no node that it may run on has more than {largest}"
    )]
    NoNode { request: Bytes, largest: Bytes },
    #[error("its containers would request {containers}, and the pod's own resources allow {pod}")]
    PodResources { containers: Bytes, pod: Bytes },
}

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    limit: u64,
    request: u64,
}

impl Size {
    fn of(memory: Memory) -> Self {
        let limit = memory.limit.map_or(0, |bytes| bytes.0);
        // Kubernetes sets a request that is left out to the limit.
        Self {
            limit,
            request: memory.request.map_or(limit, |bytes| bytes.0),
        }
    }

    fn of_containers(spec: &PodSpec, memory: impl Fn(&Container) -> Memory) -> Self {
        let total = |part: fn(Self) -> u64| {
            peak(
                with_roles(spec).map(|(role, container)| (role, part(Self::of(memory(container))))),
            )
        };
        Self {
            limit: total(|size| size.limit),
            request: total(|size| size.request),
        }
    }

    /// A pod's own figures replace its containers'. Its request defaults to theirs, or else to its limit.
    fn within(self, pod: Memory) -> Self {
        let by_default = Some(self.request).filter(|&request| request > 0);
        Self {
            limit: pod.limit.map_or(self.limit, |bytes| bytes.0),
            request: (pod.request.map(|bytes| bytes.0).or(by_default))
                .unwrap_or(Self::of(pod).request),
        }
    }
}

/// The size of the named container, of all containers, and of the pod, with the change made.
fn sizes_with(spec: &PodSpec, change: &SetContainerMemoryLimit) -> (Size, Size, Memory) {
    let changed = |now: Memory| Memory {
        limit: Some(change.desired.bytes()),
        request: change
            .desired_request
            .as_ref()
            .map(stanch_api::Quantity::bytes)
            .or(now.request),
    };
    let of_container = |container: &Container| match Memory::of_container(container) {
        now if container.name == change.container && !change.is_of_pod() => changed(now),
        now => now,
    };
    let mut pod = Memory::of_pod(spec);
    if change.is_of_pod() {
        pod = changed(pod);
    } else if let Some(limit) = &change.desired_pod_limit {
        pod.limit = Some(limit.bytes());
    }
    let own = crate::workload::container(Some(spec), &change.container).map(of_container);
    (
        Size::of(own.unwrap_or_default()),
        Size::of_containers(spec, of_container),
        pod,
    )
}

impl Capacity {
    /// Whether the change makes, or has made, the pods ask the scheduler for more or for less.
    pub fn moves_request(spec: &PodSpec, change: &SetContainerMemoryLimit) -> bool {
        let request = |change: &SetContainerMemoryLimit| {
            let (_, containers, pod) = sizes_with(spec, change);
            containers.within(pod).request
        };
        request(change) != request(&change.inverse())
    }

    /// Whether raising any of the pod's limits could raise its request, so that nodes matter.
    pub fn may_move_request(spec: &PodSpec, container: Option<&str>) -> bool {
        let own = container.and_then(|name| crate::workload::container(Some(spec), name));
        spec.resources.is_some()
            || own.is_none_or(|own| Memory::of_container(own).request_follows_limit())
    }

    pub fn check(
        &self,
        workload: &Workload,
        change: &SetContainerMemoryLimit,
    ) -> Result<(), Misfit> {
        let Some(spec) = workload.spec() else {
            return Ok(());
        };
        let before = Size::of_containers(spec, Memory::of_container).within(Memory::of_pod(spec));
        let (own, containers, pod) = sizes_with(spec, change);
        if let Some(pod) = pod
            .request
            .or(pod.limit)
            .filter(|pod| containers.request > pod.0)
        {
            return Err(Misfit::PodResources {
                containers: Bytes(containers.request),
                pod,
            });
        }
        let after = containers.within(pod);
        self.check_limit_ranges(own, after)?;
        self.check_quotas(workload, before, after)?;
        if after.request > before.request {
            self.check_nodes(spec, Bytes(after.request))
        } else {
            Ok(())
        }
    }

    fn check_limit_ranges(&self, container: Size, pod: Size) -> Result<(), Misfit> {
        for range in &self.limit_ranges {
            for item in range.spec.iter().flat_map(|spec| &spec.limits) {
                let size = match item.type_.as_str() {
                    "Container" => container,
                    "Pod" => pod,
                    _ => continue,
                };
                if let Some(max) =
                    bytes_of(item.max.as_ref(), "memory").filter(|max| size.limit > max.0)
                {
                    return Err(Misfit::LimitRange {
                        name: range.name_any(),
                        of: item.type_.to_lowercase(),
                        max,
                    });
                }
                let ratio = item
                    .max_limit_request_ratio
                    .as_ref()
                    .and_then(|ratios| ratios.get("memory"));
                let ratio = ratio.and_then(|ratio| crate::workload::thousandths(&ratio.0));
                if ratio.is_some_and(|ratio| {
                    u128::from(size.limit) * 1000 > u128::from(size.request) * u128::from(ratio)
                }) {
                    return Err(Misfit::Ratio(range.name_any()));
                }
            }
        }
        Ok(())
    }

    fn check_quotas(&self, workload: &Workload, before: Size, after: Size) -> Result<(), Misfit> {
        let replicas = u64::try_from(workload.replicas.desired).unwrap_or_default();
        let needs_surge = workload.updates == Updates::Rolling { needs_surge: true };
        let needed = |before: u64, after: u64| match after.saturating_sub(before) {
            0 => 0,
            // Between its runs, a CronJob uses none of the quota.
            _ if workload.is_scheduled() => after.saturating_mul(replicas),
            more => more
                .saturating_mul(replicas)
                .saturating_add(if needs_surge { before } else { 0 }),
        };
        let (limits, requests) = (
            needed(before.limit, after.limit),
            needed(before.request, after.request),
        );
        for quota in self.quotas.iter().filter(|quota| covers(quota, workload)) {
            let hard = quota.spec.as_ref().and_then(|spec| spec.hard.as_ref());
            let used = quota
                .status
                .as_ref()
                .and_then(|status| status.used.as_ref());
            for (resource, needed) in [
                ("limits.memory", limits),
                ("requests.memory", requests),
                ("memory", requests),
            ] {
                let used = bytes_of(used, resource).map_or(0, |used| used.0);
                let left = bytes_of(hard, resource).map(|hard| hard.0.saturating_sub(used));
                if let Some(left) = left.filter(|&left| needed > left) {
                    return Err(Misfit::Quota {
                        name: quota.name_any(),
                        resource,
                        left: Bytes(left),
                        needed: Bytes(needed),
                    });
                }
            }
        }
        Ok(())
    }

    fn check_nodes(&self, spec: &PodSpec, request: Bytes) -> Result<(), Misfit> {
        let is_candidate = |node: &&Node| {
            spec.node_selector
                .iter()
                .flatten()
                .all(|(key, value)| node.labels().get(key) == Some(value))
        };
        let allocatable =
            |node: &Node| bytes_of(node.status.as_ref()?.allocatable.as_ref(), "memory");
        let largest = self
            .nodes
            .iter()
            .filter(is_candidate)
            .filter_map(allocatable)
            .max();
        largest
            .filter(|&largest| request > largest)
            .map_or(Ok(()), |largest| Err(Misfit::NoNode { request, largest }))
    }
}

/// Whether a quota's scopes take in the workload's pods.
fn covers(quota: &ResourceQuota, workload: &Workload) -> bool {
    let (Some(spec), Some(pod)) = (&quota.spec, &workload.template.spec) else {
        return false;
    };
    let holds = |scope: &str, operator: &str, values: &[String]| match scope {
        "NotBestEffort" => true,
        "Terminating" => pod.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.active_deadline_seconds.is_none(),
        "PriorityClass" => match (operator, &pod.priority_class_name) {
            ("In", class) => class.as_ref().is_some_and(|class| values.contains(class)),
            ("NotIn", class) => class.as_ref().is_none_or(|class| !values.contains(class)),
            (operator, class) => class.is_some() == (operator == "Exists"),
        },
        _ => false,
    };
    let mut expressions = spec
        .scope_selector
        .iter()
        .flat_map(|selector| selector.match_expressions.iter().flatten());
    spec.scopes
        .iter()
        .flatten()
        .all(|scope| holds(scope, "Exists", &[]))
        && expressions.all(|e| {
            holds(
                &e.scope_name,
                &e.operator,
                e.values.as_deref().unwrap_or_default(),
            )
        })
}
