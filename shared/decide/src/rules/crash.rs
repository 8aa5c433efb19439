//! Why a container keeps ending.

use k8s_openapi::api::core::v1::ContainerStatus;

use super::{
    Diagnosis, container_subject, logs, memory, probe,
    signs::{excerpt, first, in_events},
    startup,
};
use crate::{
    evidence::{Facts, describe::describe_status},
    workload::{Exit, last_exit, waiting_reason},
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let found = memory::killed(facts)
        .or_else(|| failed_hook(facts))
        .or_else(|| startup::diagnose(facts));
    if found.is_some() {
        return found;
    }
    let (pod, status) = facts.pod().zip(facts.container_status())?;
    let exit = last_exit(status)?;
    let diagnosis =
        probe::killed_by(facts, exit).unwrap_or_else(|| ended_itself(facts, status, exit));
    let diagnosis = left_down(facts, status, diagnosis);
    Some(diagnosis.quoting([describe_status(pod, status)]))
}

/// Adds that the container's own restart policy keeps it down, in a pod that is meant to keep running.
fn left_down(facts: &Facts, status: &ContainerStatus, mut diagnosis: Diagnosis) -> Diagnosis {
    let end = status.state.as_ref().and_then(|s| s.terminated.as_ref());
    let (Some(end), Some(container), Some(pod)) = (end, facts.container(), facts.spec()) else {
        return diagnosis;
    };
    let mut rules = container.restart_policy_rules.iter().flatten();
    let is_restarted = rules.any(|rule| {
        rule.exit_codes.as_ref().is_some_and(|codes| {
            let is_listed = codes
                .values
                .iter()
                .flatten()
                .any(|&code| code == end.exit_code);
            is_listed == (codes.operator == "In")
        })
    });
    if is_restarted
        || container.restart_policy.as_deref() != Some("Never")
        || matches!(pod.restart_policy.as_deref(), Some("Never" | "OnFailure"))
    {
        return diagnosis;
    }
    let next_step = "Delete the pod to run it again, and cover that exit code in restartPolicyRules if a restart is wanted.";
    // With no log there is nothing more to learn about the exit, from a model either.
    if !diagnosis.is_sure && last_words(facts, status).is_empty() {
        diagnosis = diagnosis.resolved("not-restarted", next_step.to_owned());
    } else {
        diagnosis.next_step = format!("{} {next_step}", diagnosis.next_step);
    }
    diagnosis.adding(Some(
        "It stays down: its own restartPolicy is Never, and no restart rule covers that exit code.",
    ))
}

/// The Event only says that the hook failed. What it printed is in the status, until the back-off.
fn failed_hook(facts: &Facts) -> Option<Diagnosis> {
    let hooks = facts.container()?.lifecycle.as_ref()?;
    hooks.post_start.as_ref()?;
    let (pod, status) = facts.pod().zip(facts.container_status())?;
    let who = container_subject(facts);
    let diagnosis = Diagnosis::sure(
        "post-start-hook",
        format!("{who} is killed because its postStart hook fails."),
        "Run the hook by hand in the image. It starts with the program, and cannot count on it being up.",
    )
    .quoting([describe_status(pod, status)]);
    if waiting_reason(status) == Some("PostStartHookError") {
        return Some(diagnosis);
    }
    // A hook also fails when the program has already died of an error of its own.
    last_exit(status).filter(|exit| exit.code != 1 && exit.reason != "StartError")?;
    first(in_events(facts, &["FailedPostStartHook"]), |_| {
        Some(diagnosis.clone())
    })
}

/// The log of the run that ended, and the message that it left.
fn last_words<'a>(facts: &'a Facts, status: &'a ContainerStatus) -> Vec<&'a str> {
    let is_current = status.state.iter().any(|s| s.terminated.is_some());
    let log = facts.logs.iter().find(|log| log.previous != is_current);
    let lines = log
        .or(facts.logs.first())
        .into_iter()
        .flat_map(|l| &l.lines);
    let message = last_exit(status).map(|exit| exit.message);
    let lines = lines.map(AsRef::as_ref);
    lines.chain(message.unwrap_or_default().lines()).collect()
}

fn ended_itself(facts: &Facts, status: &ContainerStatus, exit: Exit) -> Diagnosis {
    let (who, code) = (container_subject(facts), exit.code);
    let lines = last_words(facts, status);
    // A kill comes from outside, and a success has no error to explain it.
    let clue = logs::clue(&lines).filter(|_| ![0, 137, 143].contains(&code));
    let opening = format!("{who} exits with code {code} because");
    if let Some(diagnosis) = clue.as_ref().and_then(|clue| clue.diagnosis(&opening)) {
        return diagnosis;
    }
    let sure =
        |rule, what: &str, next_step| Diagnosis::sure(rule, format!("{who} {what}"), next_step);
    let last = clue.map(|clue| clue.line).or(lines.last().copied());
    let diagnosis = match code {
        0 => sure(
            "exits-at-once",
            "finishes with code 0, and is restarted because its pod must keep running.",
            "Keep its command in the foreground, or run it as a Job.",
        )
        .allowing_action(true),
        137 => sure(
            "killed",
            "was killed by SIGKILL (exit code 137). That may be an OOM kill, but the runtime did not confirm one.",
            "Look for an OOM kill in the node's kernel log, and compare its memory use with its limit.",
        )
        .awaiting_evidence(),
        126 | 127 => sure(
            "command-not-found",
            &format!("exits with code {code}: its shell cannot find or cannot execute a command."),
            "Check command and args against the image.",
        )
        .allowing_action(true),
        132 => sure(
            "illegal-instruction",
            "dies of SIGILL (exit code 132): it uses an instruction that the node's CPU lacks.",
            "Use a build for older CPUs, or select nodes that have the instruction set, such as AVX.",
        )
        .allowing_action(true),
        _ => {
            let how = match code {
                134 => "aborts (SIGABRT, exit code 134)".to_owned(),
                139 => "dies of a segmentation fault (exit code 139)".to_owned(),
                143 => "is stopped by SIGTERM (exit code 143)".to_owned(),
                _ => format!("exits with code {code}"),
            };
            let seen = match last {
                Some(line) => format!("{who} {how} after logging {}.", excerpt(line)),
                None => format!("{who} {how}, and no log says why."),
            };
            Diagnosis::unsure("crash", seen, "Read its previous log with `stanch explain`.")
        }
    };
    diagnosis.quoting(last)
}
