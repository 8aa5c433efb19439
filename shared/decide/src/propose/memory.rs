//! The rule for a container that is OOM-killed at its memory limit.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Event, Pod};
use kube::ResourceExt;
use regex::Regex;
use serde_json::Value;
use stanch_api::{Action, Managed, PolicyAction, Quantity, SetContainerMemoryLimit};
use stanch_quantity::Bytes;

use super::{Capacity, Diagnosis, Escalation, Fix, Situation};
use crate::{
    remediation::bounds::{Unit, numbers},
    workload::{self, Workload, memory_limit},
};

/// How close in time a node's own OOM must be to a kill to explain it.
const SAME_MOMENT: SignedDuration = SignedDuration::from_mins(2);
const KILLS_SHOWN: usize = 5;

/// What the memory rule needs besides the workload.
#[derive(Clone, Debug, Default)]
pub struct MemoryFacts {
    pub capacity: Capacity,
    pub vertical_autoscalers: Vec<Value>,
    /// The kubelets' SystemOOM Events.
    pub node_kills: Vec<Event>,
}

struct Kill<'a> {
    pod: &'a Pod,
    at: Timestamp,
    limit: Option<Bytes>,
    restarts: i32,
}

impl Kill<'_> {
    fn node(&self) -> Option<&str> {
        self.pod.spec.as_ref()?.node_name.as_deref()
    }

    fn describe(&self) -> String {
        let limit = self
            .limit
            .map_or("no limit".into(), |limit| format!("limit {limit}"));
        let at = self.at.strftime("%F %T UTC");
        format!(
            "pod {}: OOMKilled, exit code 137, at {at}, {limit}, {} restarts",
            self.pod.name_any(),
            self.restarts
        )
    }

    fn was_the_nodes(&self, node_kills: &[Event]) -> bool {
        node_kills.iter().any(|event| {
            let at = event
                .last_timestamp
                .as_ref()
                .map(|time| time.0)
                .or(event.event_time.as_ref().map(|time| time.0));
            event.involved_object.kind.as_deref() == Some("Node")
                && event.involved_object.name.as_deref() == self.node()
                && at.is_some_and(|at| at.duration_since(self.at).abs() <= SAME_MOMENT)
        })
    }
}

/// The container's kills that live pod status confirms, newest first.
fn kills<'a>(workload: &'a Workload, name: &str) -> Vec<Kill<'a>> {
    let kill_in = |pod: &'a Pod| {
        let status = workload::container_statuses(pod).find(|status| status.name == name)?;
        let limit = workload::container(pod.spec.as_ref(), name).and_then(memory_limit);
        Some(Kill {
            pod,
            at: workload::oom_killed_at(status)?,
            limit,
            restarts: status.restart_count,
        })
    };
    let mut kills: Vec<_> = workload.pods.iter().filter_map(kill_in).collect();
    kills.sort_by_key(|kill| std::cmp::Reverse(kill.at));
    kills
}

pub(super) fn diagnose(situation: &Situation, allowed: Option<&PolicyAction>) -> Option<Diagnosis> {
    let workload = situation
        .target
        .workload
        .as_ref()
        .filter(|_| situation.target.autoscaler.is_none())?;
    let name = situation.incident.spec.container.as_deref()?;
    let kills = kills(workload, name);
    let latest = kills.first()?;
    let container = workload.container(name);
    let limit = container.and_then(memory_limit);
    let at_limit: Vec<_> = kills
        .iter()
        .filter(|kill| limit.is_some() && kill.limit == limit)
        .collect();
    let killed = format!("The container {name} was OOM-killed");
    let escalate = |cause: String, next_step: &str| (cause, Err(next_step.to_owned()));

    let (cause, fix) = match (container, limit) {
        (None, _) => escalate(
            format!("{killed}. It is injected into the pod, and is not in the pod template."),
            "Raise its limit where the injector is configured.",
        ),
        _ if kills
            .iter()
            .all(|kill| kill.was_the_nodes(&situation.memory.node_kills)) =>
        {
            escalate(
                format!(
                    "{killed} because the node {} ran out of memory, not at its own limit.",
                    latest.node().unwrap_or_default()
                ),
                "A higher limit would not help. Raise the memory requests of the pods on that node, or add capacity.",
            )
        }
        _ if is_managed_by_vpa(workload, name, &situation.memory.vertical_autoscalers) => escalate(
            format!("{killed}, and a VerticalPodAutoscaler sets its memory."),
            "It would override a change in Git. Raise its minAllowed or maxAllowed instead.",
        ),
        (_, None) => escalate(
            match latest.limit {
                Some(default) => format!(
                    "{killed} at {default}, the namespace's default: the pod template sets no memory limit."
                ),
                None => {
                    format!("{killed} with no memory limit set, so the node ran out of memory.")
                }
            },
            "Set a memory request and limit that fit what it needs.",
        ),
        (_, Some(limit)) if at_limit.is_empty() => escalate(
            format!(
                "{killed} only in pods that do not have the template's present limit of {limit}."
            ),
            "Let the rollout finish: no pod has been killed at the present limit.",
        ),
        (Some(container), Some(limit)) => (
            format!("{killed}: it needs more than its memory limit of {limit}."),
            raise(situation, allowed, workload, container, limit),
        ),
    };
    let shown = if at_limit.is_empty() {
        kills.iter().collect()
    } else {
        at_limit
    };
    let mut evidence: Vec<_> = shown
        .iter()
        .take(KILLS_SHOWN)
        .map(|kill| kill.describe())
        .collect();
    evidence.push(format!(
        "{} of {} pods show an OOM kill of {name}",
        shown.len(),
        workload.pods.len()
    ));
    Some(Diagnosis {
        cause,
        evidence,
        fix,
    })
}

fn raise(
    situation: &Situation,
    allowed: Option<&PolicyAction>,
    workload: &Workload,
    container: &Container,
    limit: Bytes,
) -> Result<Fix, Escalation> {
    let raises = merged_raises(situation, &container.name);
    if raises >= situation.investigation.max_raises_per_week as usize {
        return Err(format!(
            "Suspected memory leak: the limit was raised {raises} times in 7 days and was exceeded each time. Profile the application's memory; Stanch raises it no further."
        ));
    }
    if limit < Bytes::MI {
        return Err(format!(
            "A limit of {limit} bytes is probably a mistyped unit, such as m for Mi: correct it."
        ));
    }
    let (desired, why) = situation.raise(allowed, Unit::Bytes, limit.0)?;
    let desired = Bytes(desired);
    situation.memory.capacity.check(workload, &container.name, desired).map_err(|misfit| {
        format!("The limit should rise to {desired}, but {misfit}. Make room first; until then Stanch proposes nothing.")
    })?;
    let with_request = workload::requests_its_limit(container);
    let guaranteed =
        "The memory request equals the limit, so both rise, and a Guaranteed pod stays Guaranteed.";
    let mut rationale = vec![
        format!("The container was killed at {limit}. A kill hides how much more it needs."),
        why,
    ];
    rationale.extend(with_request.then(|| guaranteed.to_owned()));
    rationale.extend(fixed_heaps(container).map(|setting| {
        format!("The container sets {setting}, which does not follow the limit. Check that it leaves room under {desired}.")
    }));
    let action = Action::SetContainerMemoryLimit(SetContainerMemoryLimit {
        container: container.name.clone(),
        previous: limit.into(),
        desired: desired.into(),
        previous_request: with_request.then(|| Quantity::from(limit)),
        desired_request: with_request.then(|| Quantity::from(desired)),
    });
    Ok(Fix {
        action,
        rationale,
        checks: Vec::new(),
    })
}

fn merged_raises(situation: &Situation, container: &str) -> usize {
    let raises = situation.recent_requests().filter(|request| {
        let action = &request.spec.action;
        matches!(action, Action::SetContainerMemoryLimit(memory) if memory.container == container)
            && numbers(action).is_some_and(|(previous, desired)| desired > previous)
            && request.state().is_merged()
    });
    raises.count()
}

fn is_managed_by_vpa(workload: &Workload, container: &str, autoscalers: &[Value]) -> bool {
    autoscalers
        .iter()
        .map(|autoscaler| &autoscaler["spec"])
        .any(|spec| {
            let policies = spec["resourcePolicy"]["containerPolicies"]
                .as_array()
                .map(Vec::as_slice)
                .unwrap_or_default();
            let named = |name: &str| {
                policies
                    .iter()
                    .find(|policy| policy["containerName"] == name)
            };
            let policy = named(container)
                .or_else(|| named("*"))
                .unwrap_or(&Value::Null);
            spec["targetRef"]["kind"] == workload.reference.kind
                && spec["targetRef"]["name"] == workload.reference.name
                && spec["updatePolicy"]["updateMode"] != "Off"
                && policy["mode"] != "Off"
                && policy["controlledValues"] != "RequestsOnly"
                && policy["controlledResources"]
                    .as_array()
                    .is_none_or(|names| names.iter().any(|name| name == "memory"))
        })
}

/// Runtime settings that fix the heap's size. Only the setting is quoted, never the rest of a value.
fn fixed_heaps(container: &Container) -> impl Iterator<Item = String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(-Xmx|-XX:MaxHeapSize=|--max[-_]old[-_]space[-_]size=|GOMEMLIMIT=)[0-9][0-9.]{0,19}[A-Za-z]{0,3}").expect("the pattern is valid")
    });
    let env = container
        .env
        .iter()
        .flatten()
        .filter_map(|variable| Some(format!("{}={}", variable.name, variable.value.as_ref()?)));
    let words = container
        .command
        .iter()
        .chain(&container.args)
        .flatten()
        .cloned();
    env.chain(words)
        .filter_map(|text| Some(SETTING.find(&text)?.as_str().to_owned()))
        .take(3)
}
