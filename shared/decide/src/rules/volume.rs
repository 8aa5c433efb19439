//! Why a claim is not bound, or a volume not mounted.

use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use kube::ResourceExt;

use super::{
    Diagnosis,
    signs::{Known, between, excerpt, first, in_events, in_incident, known},
    startup::missing_reference,
};
use crate::evidence::{Facts, describe::joined};

const MOUNT_REASONS: [&str; 5] = [
    "FailedMount",
    "FailedAttachVolume",
    "FailedMapVolume",
    "VolumeResizeFailed",
    "FileSystemResizeFailed",
];

const CAUSES: &[Known] = known! {
    "multi-attach": "multi-attach error|volumeinuse|already attached to"
        => "it is still attached to another node, and can be on only one",
        "Stop the pod that holds it, or detach it from a dead node. A Deployment with such a volume needs the Recreate strategy.";
    "csi-driver-missing": "not found in the list of registered csi drivers|does not contain driver"
        => "its CSI driver is not running on the node",
        "Check the driver's DaemonSet on that node, and its tolerations.";
    "kubelet-cache": "failed to sync * cache|object * not registered"
        => "the kubelet could not fetch its ConfigMap or Secret from the API server in time",
        "It should pass. If it does not, check the node's connection to the API server, and that server's load.";
    "secret-provider": "failed to get secretproviderclass|failed to mount secrets store objects"
        => "the secrets store driver cannot fetch its secrets",
        "Check the SecretProviderClass, and the pod's cloud identity.";
    "host-path": "hostpath type check failed"
        => "its hostPath is missing on the node, or is of another type",
        "Create the path on the node, or use the type DirectoryOrCreate.";
    "mount-helper-missing": "mount.<type> helper|unknown filesystem type"
        => "the node lacks the client for its file system",
        "Install it on the node, such as nfs-common or cifs-utils.";
    "file-system-damaged": "unexpected inconsistency|structure needs cleaning|bad superblock|fsck*found errors"
        => "its file system is damaged or of another type",
        "Take a snapshot, check fsType, then repair it with fsck.";
    "storage-denied": "access denied|permission denied|unauthorizedoperation|accessdenied|not authorized|permissiondenied"
        => "the storage system denies access",
        "Check the export's rules, or the CSI driver's cloud permissions.";
    "storage-unreachable": "connection timed out|no route to host|failed to resolve|connection refused"
        => "the node cannot reach the storage system",
        "Check the server's address, and the firewall between it and the node.";
    "volume-gone": "invalidvolume.notfound|code = notfound|reason given by server: no such file"
        => "the disk or share behind it no longer exists",
        "Restore it from a snapshot, or correct the PersistentVolume.";
    "csi-timeout": "code = deadlineexceeded|timed out waiting for external-attacher"
        => "its CSI driver does not finish in time",
        "Read the driver's logs, and check that the node can reach the storage system.";
};

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    claims(facts).or_else(|| mounts(facts))
}

fn mounts(facts: &Facts) -> Option<Diagnosis> {
    let own = in_incident(facts).into_iter();
    let own = own.filter(|_| MOUNT_REASONS.contains(&facts.incident.reason.as_str()));
    let messages: Vec<_> = in_events(facts, &MOUNT_REASONS).chain(own).collect();
    let opening = |message: &str| {
        let name = between(message, "olume \"", "\"")
            .or_else(|| between(message, "unmounted volumes=[", "]"));
        name.map_or("A volume cannot be mounted:".into(), |name| {
            format!("The volume {name} cannot be mounted:")
        })
    };
    let unknown = messages.first().map(|said| {
        let seen = format!("{} {}.", opening(said.text), excerpt(said.text));
        let next_step =
            "Read the logs of the volume's CSI driver, and of the kubelet on that node.";
        Diagnosis::unsure("volume", seen, next_step).quoting([&said.line])
    });
    let known = first(messages, |message| {
        let opening = opening(message);
        let by_table = || Some(Known::find(CAUSES, message)?.diagnosis_citing(&opening, message));
        missing_reference(facts, &opening, message).or_else(by_table)
    });
    known.or(unknown)
}

/// The first of the pod's claims that cannot be used.
pub(super) fn claims(facts: &Facts) -> Option<Diagnosis> {
    let diagnosis = facts.claims.iter().find_map(|(name, claim)| match claim {
        Some(claim) => unusable(facts, claim),
        None => Some(Diagnosis::sure(
            "claim-missing",
            format!("The PersistentVolumeClaim {name} does not exist."),
            "Create it in this namespace, or correct claimName.",
        )),
    })?;
    Some(diagnosis.quoting(facts.describe_storage().iter().take(6)))
}

fn unusable(facts: &Facts, claim: &PersistentVolumeClaim) -> Option<Diagnosis> {
    let (name, spec) = (claim.name_any(), claim.spec.as_ref()?);
    let sure = |rule, what: &str, next_step: &str| {
        let cause = format!("The PersistentVolumeClaim {name} {what}.");
        Some(Diagnosis::sure(rule, cause, next_step))
    };
    if claim.metadata.deletion_timestamp.is_some() {
        let next_step = "Stop the pods that still use it so that it can go, then create it again.";
        return sure("claim-deleted", "is being deleted", next_step);
    }
    match claim.status.as_ref().and_then(|s| s.phase.as_deref()) {
        Some("Bound") => return None,
        Some("Lost") => {
            return sure(
                "claim-lost",
                "has lost its PersistentVolume",
                "Restore the volume, or replace the claim.",
            );
        }
        _ => {}
    }
    if let Some(volume) = &spec.volume_name {
        let what = match facts
            .volumes
            .iter()
            .find(|other| other.name_any() == *volume)
        {
            Some(_) => "belongs to another claim, or differs in class, size or access mode",
            None if facts.unread.is_empty() => "does not exist",
            None => return None,
        };
        let what = format!("names the PersistentVolume {volume}, which {what}");
        return sure(
            "claim-volume",
            &what,
            "Make volumeName and that volume's claimRef and settings agree.",
        );
    }
    let classes = facts.storage_classes.as_ref()?;
    let known = match joined(classes.iter().map(ResourceExt::name_any), ", ") {
        none if none.is_empty() => {
            "The cluster has no StorageClass: install a provisioner.".to_owned()
        }
        names => format!("Set storageClassName to one of: {names}."),
    };
    let no_volume = "Create a PersistentVolume with its class, size and access mode.";
    let Some(wanted) = spec.storage_class_name.as_deref() else {
        return sure(
            "no-default-class",
            "names no StorageClass, and the cluster has no default one",
            &known,
        );
    };
    match classes.iter().find(|class| class.name_any() == wanted) {
        None if wanted.is_empty() => sure(
            "no-volume",
            "asks for an existing PersistentVolume, and none fits",
            no_volume,
        ),
        None => sure(
            "class-missing",
            &format!("asks for the StorageClass {wanted}, which does not exist"),
            &known,
        ),
        Some(class) if class.provisioner == "kubernetes.io/no-provisioner" => {
            let what = format!(
                "is of the class {wanted}, which makes no volumes, and no PersistentVolume fits"
            );
            sure("no-volume", &what, no_volume)
        }
        Some(class) => provisioning(facts, &name, class),
    }
}

fn provisioning(facts: &Facts, claim: &str, class: &StorageClass) -> Option<Diagnosis> {
    let event = |reason| {
        facts
            .events
            .iter()
            .find(|e| e.name == claim && e.reason == reason)
    };
    let (opening, provisioner) = (
        format!("The PersistentVolumeClaim {claim} is Pending:"),
        &class.provisioner,
    );
    if let Some(failure) = event("ProvisioningFailed") {
        let cause = format!(
            "{opening} {provisioner} fails to make its volume: {}.",
            excerpt(&failure.message)
        );
        let next_step = "Correct what the provisioner objects to: the claim, the StorageClass's parameters, or its own permissions or quota.";
        return Some(
            Diagnosis::sure("provisioning-failed", cause, next_step).quoting([failure.describe()]),
        );
    }
    // A class that waits for the pod to be placed leaves its claims Pending by design.
    let is_awaited = class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer");
    let waiting = event("ExternalProvisioning");
    let has_begun = event("Provisioning").is_some();
    ((is_awaited || waiting.is_some()) && !has_begun).then(|| {
        let cause = format!("{opening} its provisioner, {provisioner}, has not responded, so it is probably not running.");
        let diagnosis = Diagnosis::sure("provisioner-absent", cause, "Install that CSI driver, or repair its controller.");
        diagnosis.quoting(waiting.map(crate::evidence::Event::describe))
    })
}
