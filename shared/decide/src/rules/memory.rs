//! Memory faults, as far as they can be told without sizing a change. `propose` does that, and
//! says more where it can.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use stanch_quantity::Bytes;

use super::{Diagnosis, container_subject, signs::in_events};
use crate::{
    detection::LIMIT_TOO_LOW,
    evidence::{Facts, describe::describe_status},
    workload::{self, Limit, Memory, OomKill},
};

pub(super) fn diagnose(facts: &Facts) -> Diagnosis {
    let found = mistyped_unit(facts)
        .or_else(|| killed(facts))
        .or_else(|| too_low_to_start(facts));
    found.unwrap_or_else(|| {
        let who = container_subject(facts);
        let cause = format!("{who} was OOM-killed, but none of the present pods shows a kill.");
        let next_step =
            "Nothing is proposed without live evidence. A further kill is investigated again.";
        Diagnosis::sure("memory", cause, next_step)
            .allowing_action(true)
            .awaiting_evidence()
    })
}

/// `512m` is half a byte, and a bare `512` is 512 of them.
pub(super) fn mistyped_unit(facts: &Facts) -> Option<Diagnosis> {
    let spec = facts.spec()?;
    let of_containers = workload::containers(Some(spec))
        .map(|c| (format!("the container {}", c.name), c.resources.as_ref()));
    let mut all = of_containers.chain([("the pod".to_owned(), spec.resources.as_ref())]);
    let (whose, written) =
        all.find_map(|(whose, resources): (_, Option<&ResourceRequirements>)| {
            Memory::of(resources)
                .limit
                .filter(|limit| limit.0 > 0 && *limit < Bytes::MI)?;
            Some((whose, &resources?.limits.as_ref()?.get("memory")?.0))
        })?;
    let number = written.trim_end_matches(char::is_alphabetic);
    let meaning = match &written[number.len()..] {
        "m" => "the unit m means thousandths of a byte",
        "" => "with no unit, that is a number of bytes",
        _ => "its unit makes that less than 1Mi",
    };
    Some(Diagnosis::sure(
        "memory-unit",
        format!(
            "The memory limit of {whose} is {written}, and {meaning}, so the pod cannot start."
        ),
        format!("Write the limit and its request with the unit that is meant, such as {number}Mi."),
    ))
}

fn too_low_to_start(facts: &Facts) -> Option<Diagnosis> {
    if facts.incident.reason != LIMIT_TOO_LOW {
        return None;
    }
    let said = in_events(
        facts,
        &["FailedCreatePodSandBox", "FailedCreatePodContainer"],
    );
    let diagnosis = Diagnosis::sure(
        "limit-below-runtime",
        "The pod cannot start: its memory limit is too low even for its sandbox.",
        "Raise the limit to what the program needs.",
    );
    Some(
        diagnosis
            .allowing_action(true)
            .quoting(said.take(1).map(|said| said.line)),
    )
}

/// A kill that ended the container's last run or, in a Memory incident, the one before.
pub(super) fn killed(facts: &Facts) -> Option<Diagnosis> {
    let (pod, status) = facts.pod().zip(facts.container_status())?;
    let runs = if facts.class() == stanch_api::SignalClass::Memory {
        2
    } else {
        1
    };
    let kill = workload::exits(status)
        .take(runs)
        .find_map(|exit| exit.oom_kill())?;
    let (spec, container) = facts.spec().zip(facts.container())?;
    let limit = Limit::of(spec, &container.name);
    let next_step = match limit {
        Some(_) => "Raise the limit, or make it use less.",
        None => "Set a memory request and limit that fit what it needs.",
    };
    let cause = cause_of_kill(&container_subject(facts), kill, limit, spec, container);
    let diagnosis = Diagnosis::sure("memory", cause, next_step).allowing_action(true);
    Some(diagnosis.quoting([describe_status(pod, status)]))
}

/// `who` is the sentence's subject.
pub(crate) fn cause_of_kill(
    who: &str,
    kill: OomKill,
    limit: Option<Limit>,
    spec: &PodSpec,
    container: &Container,
) -> String {
    let what = match kill {
        OomKill::MainProcess => format!("{who} was OOM-killed"),
        OomKill::Child { code } => {
            format!("{who} exited with code {code} after a child process was OOM-killed")
        }
        OomKill::Runtime => format!("{who} was OOM-killed before it could start"),
    };
    let Some(limit) = limit else {
        return format!("{what} with no memory limit set, so the node ran out of memory.");
    };
    let why = match (limit, workload::memory_limit(container)) {
        (Limit::Container(limit), _) => format!("it needs more than its memory limit of {limit}"),
        (Limit::Pod(limit), None) => {
            format!("the pod needs more than its pod-level memory limit of {limit}")
        }
        (Limit::Pod(limit), Some(own)) => format!(
            "its containers share a pod-level memory limit of {limit}, which can leave this one less than its own {own}"
        ),
    };
    match volumes_in_memory(spec, container, limit.bytes()).as_slice() {
        [] => format!("{what}: {why}."),
        names => format!(
            "{what}: {why}. The files in its memory-backed emptyDir {} count against that limit, and outlast a restart.",
            names.join(" and ")
        ),
    }
}

/// The tmpfs volumes into which the container could write at least half of its limit.
fn volumes_in_memory<'a>(spec: &'a PodSpec, container: &Container, limit: Bytes) -> Vec<&'a str> {
    let volumes = spec.volumes.iter().flatten().filter(|volume| {
        let mut mounts = container.volume_mounts.iter().flatten();
        let is_large = volume.empty_dir.as_ref().is_some_and(|dir| {
            let size = dir
                .size_limit
                .as_ref()
                .and_then(|size| size.0.parse::<Bytes>().ok());
            dir.medium.as_deref() == Some("Memory") && size.is_none_or(|size| size.0 >= limit.0 / 2)
        });
        is_large && mounts.any(|mount| mount.name == volume.name && mount.read_only != Some(true))
    });
    volumes.map(|volume| volume.name.as_str()).collect()
}
