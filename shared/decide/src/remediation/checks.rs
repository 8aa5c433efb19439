//! The checks that a delivered change must pass, each on one look at the cluster.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodSpec};
use kube::ResourceExt;
use stanch_api::{
    Action, Reason, RemediationRequestSpec, SetContainerMemoryLimit, VerificationCheck as Check,
};

use super::{Target, Why, bounds::numbers};
use crate::workload::{
    self, Autoscaler, Memory, Unhealthy, Updates, Workload, autoscaler::Scaling,
};

/// How a check does not hold, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// Nothing has run that could show whether the change works.
    NoEvidence,
    /// It does not hold now, and may yet.
    Lapsed,
    /// It can never hold again.
    Broken,
}

pub type Outcome = Result<(), (Shortfall, Why)>;

fn no_evidence(reason: Reason, message: impl Into<String>) -> Outcome {
    Err((Shortfall::NoEvidence, Why::new(reason, message)))
}

fn lapsed(reason: Reason, message: impl Into<String>) -> Outcome {
    Err((Shortfall::Lapsed, Why::new(reason, message)))
}

/// The reason for a kill of `container` in a pod that has the change.
fn kill_after(change: &SetContainerMemoryLimit, container: &str) -> Reason {
    let is_own = change.container == container;
    if change.desired.bytes() < change.previous.bytes() && (is_own || change.is_of_pod()) {
        Reason::KilledAfterDecrease
    } else if is_own {
        Reason::KilledAgain
    } else {
        Reason::OOMKilled
    }
}

/// The request's own checks, and those that its action always needs.
pub fn required(spec: &RemediationRequestSpec) -> BTreeSet<Check> {
    let own: &[Check] = match spec.action {
        // A revert restores a state that was known to be faulty, so health would prove nothing.
        _ if spec.revert_of.is_some() => &[],
        Action::SetContainerMemoryLimit(_) => &[Check::WorkloadHealthy, Check::NoNewOOMKills],
        Action::AdjustKedaMaxReplicas(_) => &[Check::KedaReady],
        Action::AdjustHpaMaxReplicas(_) | Action::RollbackImage(_) => &[Check::WorkloadHealthy],
    };
    let asked = spec.verification.checks.iter();
    own.iter()
        .chain(asked)
        .copied()
        .chain([Check::DeliveryRevisionApplied])
        .collect()
}

fn has_desired_value(action: &Action, spec: &PodSpec) -> bool {
    let container = action
        .container()
        .and_then(|name| workload::container(Some(spec), name));
    let pod_limit = Memory::of_pod(spec).limit;
    match action {
        Action::SetContainerMemoryLimit(memory) if memory.is_of_pod() => {
            pod_limit == Some(memory.desired.bytes())
        }
        Action::SetContainerMemoryLimit(memory) => {
            container.and_then(workload::memory_limit) == Some(memory.desired.bytes())
                && memory
                    .pod_limits()
                    .is_none_or(|(_, desired)| pod_limit == Some(desired))
        }
        Action::RollbackImage(rollback) => {
            container.is_some_and(|container| container.image.as_ref() == Some(&rollback.desired))
        }
        Action::AdjustKedaMaxReplicas(_) | Action::AdjustHpaMaxReplicas(_) => false,
    }
}

/// Whether the live object shows the action's desired value.
pub fn is_live(action: &Action, target: &Target) -> bool {
    if let Action::AdjustKedaMaxReplicas(replicas) | Action::AdjustHpaMaxReplicas(replicas) = action
    {
        return target.autoscaler.as_ref().map(Autoscaler::max_replicas)
            == Some(replicas.desired_value.into());
    }
    let spec = target.workload.as_ref().and_then(Workload::spec);
    spec.is_some_and(|spec| has_desired_value(action, spec))
}

/// The pods that run with the change. What happens to a pod of a retired template proves nothing.
pub fn changed_pods<'a>(
    action: &'a Action,
    workload: &'a Workload,
) -> impl Iterator<Item = &'a Pod> {
    workload.pods.iter().filter(|pod| has_change(action, pod))
}

pub fn has_change(action: &Action, pod: &Pod) -> bool {
    match action {
        Action::SetContainerMemoryLimit(_) => {
            (pod.spec.as_ref()).is_some_and(|spec| has_desired_value(action, spec))
        }
        // An admission webhook may rewrite a pod's registry, so its image cannot be compared. The
        // rollout's own counts show that every pod is current.
        _ => true,
    }
}

pub struct Subject<'a> {
    pub action: &'a Action,
    pub target: &'a Target,
    pub delivered_at: Timestamp,
    pub backlog_peak: Option<u64>,
    /// The other containers that were being OOM-killed before the change.
    pub neighbours: &'a [String],
}

impl Subject<'_> {
    pub fn run(&self, check: Check) -> Outcome {
        let (workload, autoscaler) = (
            self.target.workload.as_ref(),
            self.target.autoscaler.as_ref(),
        );
        match (check, workload, autoscaler) {
            (Check::DeliveryRevisionApplied, ..) if is_live(self.action, self.target) => Ok(()),
            (Check::DeliveryRevisionApplied, ..) => no_evidence(
                Reason::Overwritten,
                "The change was delivered, and then something overwrote it.",
            ),
            (_, _, Some(autoscaler)) if autoscaler.is_paused() => no_evidence(
                Reason::KedaPaused,
                "The ScaledObject is paused, so it does not use its new maximum.",
            ),
            // KEDA scales to zero once the queue has drained, which leaves no pod and no metric.
            (Check::WorkloadHealthy | Check::QueueBacklogDecreasing, Some(workload), Some(hpa))
                if hpa.is_keda() && workload.replicas.desired == 0 =>
            {
                Ok(())
            }
            (Check::WorkloadHealthy, Some(workload), _) => self
                .is_healthy(workload)
                .and_then(|()| self.uses_headroom()),
            // What it scales is a kind whose health Stanch cannot read.
            (Check::WorkloadHealthy, None, Some(autoscaler)) if !autoscaler.follows_backlog() => {
                self.uses_headroom()
            }
            (Check::NoNewOOMKills, Some(workload), _) => self.has_no_new_kills(workload),
            (Check::KedaReady, _, Some(autoscaler)) if autoscaler.is_keda_ready() => Ok(()),
            (Check::KedaReady, _, Some(autoscaler)) if autoscaler.is_keda() => {
                lapsed(Reason::KedaNotReady, "The ScaledObject is not Ready.")
            }
            (Check::QueueBacklogDecreasing, _, Some(autoscaler)) => self.backlog_falls(autoscaler),
            _ => no_evidence(
                Reason::CheckNotApplicable,
                format!("{check} cannot be run on this target."),
            ),
        }
    }

    fn is_healthy(&self, workload: &Workload) -> Outcome {
        let pods: Vec<_> = changed_pods(self.action, workload).collect();
        if let Some((pod, why)) = pods
            .iter()
            .find_map(|pod| Some((pod.name_any(), workload::unschedulable(pod)?)))
        {
            return lapsed(
                Reason::PodsPending,
                format!("The new pod {pod} cannot be scheduled: {why}"),
            );
        }
        let replicas = workload.replicas;
        // A run that began before the change may have succeeded after it, so only its pods can tell.
        let health = workload.health(&pods, Timestamp::MAX);
        if workload.is_scheduled() {
            return match health {
                Ok(()) => Ok(()),
                Err(Unhealthy::RunFailed(pod)) => {
                    lapsed(Reason::JobFailed, format!("The pod {pod} failed."))
                }
                Err(_) => no_evidence(
                    Reason::NotYetRun,
                    "The CronJob has not finished a run since the change.",
                ),
            };
        }
        if replicas.desired == 0 {
            no_evidence(
                Reason::ScaledToZero,
                "The workload is scaled to zero, so nothing has run with the change.",
            )
        } else if pods.is_empty() || !replicas.is_current || replicas.updated == 0 {
            let hint = match workload.updates {
                Updates::InOrder => {
                    " A StatefulSet does not replace a pod that is not ready: delete that pod."
                }
                Updates::Rolling { .. } | Updates::Lazily => "",
            };
            no_evidence(
                Reason::NotRolledOut,
                format!("No pod runs with the change yet.{hint}"),
            )
        } else if replicas.are_updated() && health.is_ok() {
            Ok(())
        } else if let Some(neighbour) = self.killed_neighbour() {
            self.is_healthy_beside(neighbour, &pods)
        } else {
            let (updated, available, desired) =
                (replicas.updated, replicas.available, replicas.desired);
            lapsed(
                Reason::WorkloadUnhealthy,
                format!("Of {desired} replicas, {updated} are updated and {available} available."),
            )
        }
    }

    /// The containers of the changed pods that the change answers for.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let is_judged = |status: &&ContainerStatus| !self.neighbours.contains(&status.name);
        self.all_containers().filter(is_judged)
    }

    fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let workload = self.target.workload.iter();
        let pods = workload.flat_map(|workload| changed_pods(self.action, workload));
        pods.flat_map(workload::container_statuses)
    }

    /// One of the neighbours that is killed in the changed pods as it was before.
    pub fn killed_neighbour(&self) -> Option<&str> {
        // The kubelet may forget how a run ended, and a runtime may label an OOM kill `Error`.
        let is_killed = |status: &ContainerStatus| {
            workload::last_exit(status).map_or(status.restart_count > 0, |exit| {
                exit.oom_kill().is_some() || exit.code == workload::SIGKILL
            })
        };
        self.all_containers()
            .find(|status| self.neighbours.contains(&status.name) && is_killed(status))
            .map(|status| status.name.as_str())
    }

    /// No pod gets ready and no rollout ends while a neighbour is down, so only containers can tell.
    fn is_healthy_beside(&self, neighbour: &str, pods: &[&Pod]) -> Outcome {
        let running = pods.iter().filter(|pod| !workload::has_ended(pod));
        let unready: Vec<_> = running
            .flat_map(|pod| workload::container_statuses(pod))
            .filter(|status| !status.ready && !self.neighbours.contains(&status.name))
            .collect();
        match unready.iter().max_by_key(|status| status.restart_count) {
            None => Ok(()),
            Some(status) if status.restart_count > 0 => lapsed(
                Reason::WorkloadUnhealthy,
                format!(
                    "The container {} has restarted and is not ready.",
                    status.name
                ),
            ),
            Some(status) => no_evidence(
                Reason::WorkloadUnhealthy,
                format!(
                    "The container {} is not ready, perhaps because {neighbour} is still being OOM-killed.",
                    status.name
                ),
            ),
        }
    }

    /// A raised autoscaler has helped once it has scaled past its old maximum, or no longer wants to.
    /// One that follows a backlog is judged by that instead.
    fn uses_headroom(&self) -> Outcome {
        let (
            Action::AdjustHpaMaxReplicas(replicas) | Action::AdjustKedaMaxReplicas(replicas),
            Some(hpa),
        ) = (
            self.action,
            self.target
                .autoscaler
                .as_ref()
                .filter(|hpa| !hpa.follows_backlog()),
        )
        else {
            return Ok(());
        };
        let is_raise = replicas.desired_value > replicas.previous_value;
        if hpa.scaling() == Scaling::Inactive {
            no_evidence(
                Reason::NotScaling,
                "The HorizontalPodAutoscaler cannot read its metrics.",
            )
        } else if is_raise
            && hpa.is_limited_by_max()
            && hpa.current_replicas() <= replicas.previous_value.into()
        {
            lapsed(
                Reason::StillAtOldMaximum,
                "The HorizontalPodAutoscaler has not scaled past its old maximum.",
            )
        } else {
            Ok(())
        }
    }

    fn has_no_new_kills(&self, workload: &Workload) -> Outcome {
        // Only a new limit makes new pods for certain; otherwise a kill is new by its time.
        let raised = matches!(self.action, Action::SetContainerMemoryLimit(_));
        let containers = changed_pods(self.action, workload)
            .flat_map(|pod| workload::container_statuses(pod).map(move |status| (pod, status)));
        let killed = containers.filter(|(_, status)| {
            !self.neighbours.contains(&status.name)
                && workload::oom_kills(status).any(|(_, at)| raised || at >= self.delivered_at)
        });
        // A kill of the changed container says the most about the change.
        let is_other = |name: &str| Some(name) != self.action.container();
        let Some((pod, status)) = killed.min_by_key(|(_, status)| is_other(&status.name)) else {
            return Ok(());
        };
        let reason = match self.action {
            Action::SetContainerMemoryLimit(memory) => kill_after(memory, &status.name),
            _ => Reason::OOMKilled,
        };
        let message = format!(
            "The container {} of {} was OOM-killed after the change.",
            status.name,
            pod.name_any()
        );
        Err((Shortfall::Broken, Why::new(reason, message)))
    }

    fn backlog_falls(&self, autoscaler: &Autoscaler) -> Outcome {
        // A rate or a schedule does not fall as replicas are added.
        let current = autoscaler.current_replicas();
        let has_outgrown = numbers(self.action)
            .is_some_and(|(previous, desired)| desired > previous && current > previous);
        if has_outgrown || autoscaler.scaling() == Scaling::Active {
            return Ok(());
        }
        match (self.backlog_peak, autoscaler.backlog()) {
            // The HPA rounds each replica's share, so a fall of under a hundredth may be none.
            (_, Some(0)) => Ok(()),
            (Some(before), Some(now)) if now.saturating_add(current) < before - before / 100 => {
                Ok(())
            }
            (Some(before), Some(now)) => lapsed(
                Reason::BacklogNotFalling,
                format!(
                    "The total backlog peaked at {} and is {}.",
                    before / 1000,
                    now / 1000
                ),
            ),
            _ => no_evidence(
                Reason::NoBacklogMetric,
                "The autoscaler reports no external metric to compare.",
            ),
        }
    }
}
