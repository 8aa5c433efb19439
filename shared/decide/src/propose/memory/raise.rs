//! Sizing the raise of a container's or a pod's memory limit.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use regex::Regex;
use stanch_api::{Action, Managed, MemoryLevel, PolicyAction, Quantity, SetContainerMemoryLimit};
use stanch_quantity::Bytes;

use crate::{
    propose::{Escalation, Fix, Situation},
    remediation::bounds::{Bounds, Unit, numbers},
    workload::{Limit, Memory, Workload},
};

/// runc cannot set up a sandbox in less.
const LEAST_TO_START: Bytes = Bytes(6 * Bytes::MI.0);

/// `why` says what shows `limit` to be too small.
pub(super) fn raise(
    situation: &Situation,
    allowed: Option<&PolicyAction>,
    (workload, spec, container): (&Workload, &PodSpec, &Container),
    limit: Limit,
    why: String,
) -> Result<Fix, Escalation> {
    let raises = merged_raises(situation, &container.name);
    if raises >= situation.investigation.max_raises_per_week as usize {
        return Err(Escalation::Other(format!(
            "Suspected memory leak: the limit was raised {raises} times in 7 days and was exceeded each time. Profile the application's memory; Stanch raises it no further."
        )));
    }
    let previous = limit.bytes();
    if previous < Bytes::MI {
        return Err(Escalation::Other(format!(
            "A limit of {previous} bytes is probably a mistyped unit, such as m for Mi: correct it."
        )));
    }
    let (desired, how) = situation.raise(allowed, Unit::Bytes, previous.0)?;
    let desired = Bytes(desired);
    if desired < LEAST_TO_START {
        return Err(Escalation::Policy(format!(
            "The policy allows a raise to {desired} only, and no pod starts in less than {LEAST_TO_START}. Set the limit to what the program needs by hand."
        )));
    }
    let pod = Memory::of_pod(spec);
    let (level, own) = match limit {
        Limit::Container(_) => (None, Memory::of_container(container)),
        Limit::Pod(_) => (Some(MemoryLevel::Pod), pod),
    };
    // The API server rejects a container's limit above the pod's, so that one then rises as much.
    let outgrown = pod.limit.filter(|&pod| level.is_none() && desired > pod);
    let pod_limits = outgrown.map(|pod| (pod, Bytes(pod.0.saturating_add(desired.0 - previous.0))));
    if let Some((before, after)) = pod_limits {
        let needs = format!(
            "The limit should rise to {desired}, and with it the pod's own limit of {before} to {after}"
        );
        if pod.requests_its_limit() {
            return Err(Escalation::Other(format!(
                "{needs}, and the pod's request too. Raise them by hand."
            )));
        }
        if let Some(Err(refusal)) = allowed
            .and_then(Bounds::of)
            .map(|b| b.check(before.0, after.0))
        {
            return Err(Escalation::Policy(format!("{needs}, but {refusal}.")));
        }
    }
    let with_request = own.requests_its_limit();
    let change = SetContainerMemoryLimit {
        container: container.name.clone(),
        level,
        previous: previous.into(),
        desired: desired.into(),
        previous_request: with_request.then(|| Quantity::from(previous)),
        desired_request: with_request.then(|| Quantity::from(desired)),
        previous_pod_limit: pod_limits.map(|(before, _)| before.into()),
        desired_pod_limit: pod_limits.map(|(_, after)| after.into()),
    };
    situation.memory.capacity.check(workload, &change).map_err(|misfit| {
        Escalation::Other(format!("The limit should rise to {desired}, but {misfit}. Make room first; until then Stanch proposes nothing."))
    })?;
    let guaranteed =
        "The memory request equals the limit, so both rise, and a Guaranteed pod stays Guaranteed.";
    let mut rationale = vec![why, how];
    rationale.extend(with_request.then(|| guaranteed.to_owned()));
    rationale.extend(pod_limits.map(|(before, _)| {
        format!("No container's limit may be above the pod's own, which is {before}, so that rises by as much.")
    }));
    rationale.extend(fixed_heaps(container).map(|setting| {
        format!("The container sets {setting}, which does not follow the limit. Check that it leaves room under {desired}.")
    }));
    Ok(Fix {
        action: Action::SetContainerMemoryLimit(change),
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
