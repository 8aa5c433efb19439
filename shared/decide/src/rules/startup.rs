//! Why a container cannot be created or started.

use super::{
    Diagnosis, container_subject,
    signs::{Known, between, first, in_events, in_incident, in_status, known, near_miss, shows},
};
use crate::{evidence::Facts, workload::waiting_reason};

const CAUSES: &[Known] = known! {
    "non-numeric-user": "runasnonroot and image has non-numeric user"
        => "runAsNonRoot is set, but the image names its user, so the kubelet cannot tell that it is not root",
        "Set runAsUser to that user's number.";
    "runs-as-root": "runasnonroot and image will run as root|breaks non-root policy"
        => "runAsNonRoot is set, but it would run as root",
        "Set a runAsUser other than 0, or build the image with a numeric USER.";
    "limit-below-runtime": "container init was oom-killed|memory limit too low|minimum memory limit allowed|memory limit * too low"
        => "its memory limit is too low even for the runtime to start it",
        "Raise the limit, and check its unit: 128m is a fraction of a byte, where 128Mi is meant.";
    "no-command": "no command specified"
        => "neither the image nor the pod gives a command",
        "Set command, or give the image an ENTRYPOINT.";
    "mount-mismatch": "error mounting *not a directory|mount a directory onto a file"
        => "a mount puts a directory where the image has a file, or the reverse",
        "Check the mountPath, and that its subPath names a key or file that exists.";
    "mount-failed": "error mounting|failed to prepare subpath|failed to create subpath"
        => "one of its mounts cannot be made",
        "Check the mountPath and subPath, and that no mount lies inside a read-only one.";
    "working-directory": "chdir to cwd"
        => "its working directory cannot be entered",
        "Correct workingDir.";
    "command-not-found": "executable file*not found|exec: *no such file or directory"
        => "its command does not exist in the image",
        "Correct command, or the image. Each argument must be its own list entry.";
    "command-not-executable": "exec: *permission denied|exec: *is a directory"
        => "its command is not executable",
        "Make the file executable in the image for the user that runs it.";
    "wrong-architecture": "exec format error"
        => "its program is built for another CPU architecture, or is a script with no #! line",
        "Publish the image for the node's architecture.";
    "gpu-runtime": "nvidia-container-cli|nvidia-container-runtime"
        => "the node's GPU driver or runtime fails",
        "Check the driver and the device plugin on that node.";
    "security-profile": "apparmor profile|seccomp profile"
        => "the node lacks its AppArmor or seccomp profile",
        "Install the profile on the node, or correct its name.";
};

/// These can come with a new image.
const OF_THE_IMAGE: [&str; 6] = [
    "non-numeric-user",
    "runs-as-root",
    "no-command",
    "command-not-found",
    "command-not-executable",
    "wrong-architecture",
];

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let opening = format!("{} cannot start:", container_subject(facts));
    let rule = |message: &str| {
        missing_reference(facts, &opening, message).or_else(|| {
            let known = Known::find(CAUSES, message)?;
            // What comes before is the same chain of runtime layers every time.
            let (_, particulars) = message.rsplit_once("process: ").unwrap_or(("", message));
            let diagnosis = known.diagnosis_citing(&opening, particulars);
            Some(diagnosis.allowing_action(OF_THE_IMAGE.contains(&known.rule)))
        })
    };
    // An Event lasts an hour, by when a container that has since started may fail in another way.
    let has_started = facts.container_status().is_some_and(|status| {
        let exit = crate::workload::last_exit(status);
        let reason = exit.map(|exit| exit.reason);
        matches!(reason, Some("Error" | "Completed" | "OOMKilled"))
            && !waiting_reason(status).is_some_and(|reason| reason.ends_with("Error"))
    });
    let events = in_events(facts, &["Failed"]).chain(in_incident(facts));
    let messages = in_status(facts).chain(events).filter(|_| !has_started);
    first(messages, rule)
}

/// A ConfigMap, a Secret or a key of one, as the kubelet reports it for variables and for volumes.
pub(super) fn missing_reference(facts: &Facts, opening: &str, message: &str) -> Option<Diagnosis> {
    let (kind, name, key) = if let Some(key) = between(message, "couldn't find key ", " in ") {
        let (kind, path) = message.rsplit_once(" in ")?.1.split_once(' ')?;
        (kind, path.rsplit('/').next()?, Some(key))
    } else if let Some((before, key)) = message.split_once(" key: ")
        && before.contains("references non-existent")
    {
        let volume = between(message, "for volume \"", "\"")?;
        let mut volumes = facts
            .spec()
            .into_iter()
            .flat_map(|s| s.volumes.iter().flatten());
        let volume = volumes.find(|other| other.name == volume);
        let name = volume.and_then(|volume| match &volume.config_map {
            Some(config_map) => Some(config_map.name.as_str()),
            None => volume.secret.as_ref()?.secret_name.as_deref(),
        });
        let is_secret = before.ends_with("secret");
        let kind = if is_secret { "Secret" } else { "ConfigMap" };
        (kind, name.unwrap_or("behind that volume"), Some(key))
    } else if shows(message, "configmap*\" not found") {
        ("ConfigMap", message.rsplit('"').nth(1)?, None)
    } else if shows(message, "secret \"*\" not found|secrets \"*\" not found") {
        ("Secret", message.rsplit('"').nth(1)?, None)
    } else {
        return None;
    };
    let Some(key) = key.map(str::trim) else {
        return Some(Diagnosis::sure(
            "missing-object",
            format!("{opening} the {kind} {name} does not exist."),
            format!("Create the {kind} {name} in this namespace, or correct the reference to it."),
        ));
    };
    let keys = facts.config_maps.get(name).filter(|_| kind == "ConfigMap");
    let similar = keys.and_then(|keys| near_miss(key, keys.as_ref()?));
    let diagnosis = Diagnosis::sure(
        "missing-key",
        format!("{opening} the {kind} {name} has no key {key}."),
        format!("Add the key {key} to the {kind} {name}, or correct the reference to it."),
    );
    Some(diagnosis.adding(similar.map(|other| format!("It does have {other}."))))
}
