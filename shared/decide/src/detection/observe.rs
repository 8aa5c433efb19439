//! Trimming an object or an Event to its symptoms. All text is redacted here, before it goes anywhere.

use std::sync::Arc;

use jiff::Timestamp;
use stanch_api::{About, ObjectRef, Origin, Shape, Signal, Source, names};
use stanch_redact::{Redacted, SecretKind};

use super::{
    explain::LIMIT_TOO_LOW,
    mask::mask,
    pod,
    seen::{Condition, Seen, SeenEvent},
};
use crate::workload::{
    Kind,
    autoscaler::{AT_CEILING, Scaling},
};

const MAX_TEXT_BYTES: usize = 1024;
/// How long a new node may take to bring up its network and storage.
const NODE_BOOT_SECONDS: i64 = 600;
/// Why a Flux object is not ready, where the fault is another object's or there is none yet.
pub(super) const FLUX_WAITING: [&str; 5] = [
    "Progressing",
    "DependencyNotReady",
    "ArtifactFailed",
    "SourceNotReady",
    "Suspended",
];
pub(super) const NODE_LOST: &str = "NodeNotReady";

/// One symptom in one place.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub shape: Shape,
    pub message: Redacted,
    pub secrets: Vec<SecretKind>,
    pub source: Source,
    /// Whether it is a state that still holds, rather than something that happened.
    pub standing: bool,
}

impl Sighting {
    pub fn into_signal(self, observed_at: Timestamp) -> Signal {
        Signal {
            shape: self.shape,
            message: self.message,
            secrets: self.secrets,
            severity: None,
            observed_at,
            sources: vec![self.source],
        }
    }
}

/// FNV-1a, cut to 48 bits. Incidents store these, so it must never change.
pub fn source_id(parts: &[&str]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    (hash ^ (hash >> 48)) & 0xffff_ffff_ffff
}

/// A symptom in an object's status, before redaction.
#[derive(Default)]
pub(super) struct Report<'a> {
    pub reason: &'a str,
    pub reporter: &'a str,
    pub container: Option<&'a str>,
    pub exit_code: Option<i32>,
    pub message: String,
    /// Where the message varies in ways that say nothing about the fault.
    pub symptom: Option<String>,
    /// What tells this occurrence from the object's others.
    pub occurrence: String,
    pub at: Option<Timestamp>,
    /// It happened, and is no longer the object's state.
    pub past: bool,
    /// Events tell how often it occurs.
    pub uncounted: bool,
}

impl<'a> Report<'a> {
    pub fn of(condition: &'a Condition, reporter: &'a str) -> Self {
        let reason = [&condition.reason, &condition.r#type]
            .into_iter()
            .find(|reason| !reason.is_empty());
        Self {
            reason: reason.map_or("Unknown", String::as_str),
            reporter,
            message: condition.message.clone(),
            occurrence: format!("{} {:?}", condition.r#type, condition.last_transition_time),
            at: condition.last_transition_time,
            ..Self::default()
        }
    }

    fn about(self, about: &Arc<About>) -> Sighting {
        let object = &about.object;
        let (message, secrets) = Redacted::scan(&self.message);
        let symptom = self.symptom.unwrap_or_else(|| mask(&message, &object.name));
        let identity = object.uid.clone().unwrap_or_else(|| object.to_string());
        let at = self.at.map_or(0, Timestamp::as_second);
        Sighting {
            shape: Shape {
                origin: Origin::Status,
                reason: Redacted::new(self.reason).truncated(128),
                reporter: Redacted::new(self.reporter),
                container: self.container.map(str::to_owned),
                exit_code: self.exit_code,
                symptom: Redacted::new(symptom).truncated(MAX_TEXT_BYTES),
            },
            message: message.truncated(MAX_TEXT_BYTES),
            secrets,
            source: Source {
                id: source_id(&[
                    &identity,
                    self.container.unwrap_or_default(),
                    &self.occurrence,
                ]),
                about: Arc::clone(about),
                count: u32::from(!self.uncounted),
                first: at,
                last: at,
            },
            standing: !self.past,
        }
    }
}

/// The symptoms in an object's status. A healthy object has none.
pub fn status(object: &Seen) -> Vec<Sighting> {
    let reports = match object.kind.as_str() {
        _ if object.metadata.deletion_timestamp.is_some() || object.spec.suspend => Vec::new(),
        "Pod" => pod::reports(object),
        "Deployment" => stuck_rollout(object).into_iter().collect(),
        "Job" => failed_job(object).into_iter().collect(),
        "HorizontalPodAutoscaler" => ceiling(object).into_iter().collect(),
        "Node" => node(object),
        "Application" => argo(object).into_iter().collect(),
        _ if is_flux(&object.api_version) => flux(object).into_iter().collect(),
        _ => Vec::new(),
    };
    if reports.is_empty() {
        return Vec::new();
    }
    let about = Arc::new(About {
        object: object.reference(),
        owner: object.owner().map(Arc::new),
    });
    reports
        .into_iter()
        .map(|report| report.about(&about))
        .collect()
}

pub(super) fn is_flux(api_version: &str) -> bool {
    api_version.contains(".toolkit.fluxcd.io/")
}

fn stuck_rollout(deployment: &Seen) -> Option<Report<'_>> {
    let stuck = deployment.condition("Progressing", "False")?;
    Some(Report::of(stuck, "deployment-controller"))
}

fn failed_job(job: &Seen) -> Option<Report<'_>> {
    Some(Report {
        past: true,
        ..Report::of(job.condition("Failed", "True")?, "job-controller")
    })
}

fn ceiling(autoscaler: &Seen) -> Option<Report<'_>> {
    let limited = autoscaler.condition("ScalingLimited", "True")?;
    let max = autoscaler.spec.max_replicas?;
    // One with equal bounds is pinned on purpose, and one below its bound has just had it raised.
    let pinned = autoscaler.spec.min_replicas == Some(max);
    let has_room = autoscaler.status.current_replicas < max;
    (autoscaler.scaling() == Scaling::AtCeiling && !pinned && !has_room).then(|| Report {
        message: format!("the autoscaler wants more than its maximum of {max} replicas"),
        occurrence: format!("{max} {:?}", limited.last_transition_time),
        ..Report::of(limited, "horizontal-pod-autoscaler")
    })
}

fn node(node: &Seen) -> Vec<Report<'_>> {
    let booting = |condition: &Condition| {
        let created = node
            .metadata
            .creation_timestamp
            .zip(condition.last_transition_time);
        let awaited = [
            "not initialized",
            "not yet initialized",
            "failed to initialize CSINode",
            "not have completed yet",
            "without a route",
        ];
        created.is_some_and(|(created, since)| {
            since.as_second() - created.as_second() < NODE_BOOT_SECONDS
        }) && awaited.iter().any(|part| condition.message.contains(part))
    };
    let failing = node.status.conditions.iter().filter(|condition| {
        let bad = match condition.r#type.as_str() {
            "Ready" => condition.status != "True",
            "MemoryPressure" | "DiskPressure" | "PIDPressure" | "NetworkUnavailable"
            | "KernelDeadlock" | "ReadonlyFilesystem" => condition.status == "True",
            _ => false,
        };
        bad && !booting(condition) && !is_leaving(node)
    });
    failing
        .map(|condition| Report {
            reason: if condition.r#type == "Ready" {
                NODE_LOST
            } else {
                &condition.r#type
            },
            ..Report::of(condition, "kubelet")
        })
        .collect()
}

/// A node that is cordoned, or that an autoscaler is removing, is expected to go.
fn is_leaving(node: &Seen) -> bool {
    let mut taints = node.spec.taints.iter().map(|taint| taint.key.as_str());
    node.spec.unschedulable
        || taints.any(|key| {
            matches!(
                key,
                "ToBeDeletedByClusterAutoscaler" | "karpenter.sh/disrupted"
            )
        })
}

/// Stands before a list of workloads of which at least one, rather than each, is at fault.
pub(super) const ONE_OF: &str = " in one of";

fn flux(object: &Seen) -> Option<Report<'_>> {
    let failed = object.condition("Ready", "False")?;
    let reporter = match object.kind.as_str() {
        "Kustomization" => "kustomize-controller",
        "HelmRelease" => "helm-controller",
        _ => "source-controller",
    };
    (!FLUX_WAITING.contains(&failed.reason.as_str())).then(|| Report {
        uncounted: true,
        ..Report::of(failed, reporter)
    })
}

fn argo(application: &Seen) -> Option<Report<'_>> {
    const REPORTER: &str = "argocd-application-controller";
    let status = &application.status;
    if let Some(error) = status
        .conditions
        .iter()
        .find(|c| c.r#type.ends_with("Error"))
    {
        return Some(Report::of(error, REPORTER));
    }
    let operation = &status.operation_state;
    let (reason, message, at) = if matches!(operation.status.as_str(), "Failed" | "Error")
        && status.sync.status != "Synced"
    {
        (
            "SyncFailed",
            operation.message.clone(),
            operation.last_transition_time,
        )
    } else if status.health.status == "Degraded" {
        // Argo CD 3 no longer stores each resource's health.
        let says_which = status
            .resources
            .iter()
            .any(|resource| resource.health.is_some());
        let degraded = status
            .resources
            .iter()
            .filter(|resource| match &resource.health {
                Some(health) => health.status == "Degraded",
                None => !says_which && Kind::named(&resource.kind).is_some_and(Kind::rolls_out),
            });
        let names: Vec<_> = degraded
            .map(|r| format!("{}/{}/{}", r.kind, r.namespace, r.name))
            .collect();
        let message = format!(
            "the application is degraded{}: [{}] {}",
            if says_which || names.is_empty() {
                ""
            } else {
                ONE_OF
            },
            names.join(", "),
            status.health.message
        );
        (
            "Degraded",
            message.replace(": []", "").trim().to_owned(),
            status.health.last_transition_time,
        )
    } else {
        return None;
    };
    Some(Report {
        reason,
        reporter: REPORTER,
        message,
        occurrence: format!("{reason} {at:?}"),
        at,
        ..Report::default()
    })
}

/// The symptom in a Warning Event. `about` gives what is known of the object that it names.
pub fn event(event: &SeenEvent, about: impl FnOnce(ObjectRef) -> Arc<About>) -> Option<Sighting> {
    let object = involved(event)?;
    let reporters = [&event.reporting_component, &event.source.component];
    let reporter = reporters
        .into_iter()
        .find(|name| !name.is_empty())
        .map_or("", String::as_str);
    if event.r#type != "Warning" || reporter.starts_with(names::GROUP) {
        return None;
    }
    let (message, mut secrets) = Redacted::scan(&event.message);
    let (reason, in_reason) = Redacted::scan(if event.reason.is_empty() {
        "Warning"
    } else {
        &event.reason
    });
    secrets.extend(in_reason);
    // These lead to a pull request, so only status may give them.
    let reason = match reason.as_str() {
        claimed @ (pod::OOM_KILLED | AT_CEILING | LIMIT_TOO_LOW) => {
            Redacted::new(format!("Reported{claimed}"))
        }
        _ => reason,
    };
    let symptom = mask(
        &message[..message.floor_char_boundary(4 * MAX_TEXT_BYTES)],
        &object.name,
    );
    let (first, last) = event.span();
    let in_series = event.series.as_ref().map_or(0, |series| series.count);
    let count = event.count.unwrap_or(1).max(in_series).max(1);
    Some(Sighting {
        shape: Shape {
            origin: Origin::Event,
            reason: reason.truncated(128),
            reporter: Redacted::new(reporter).truncated(253),
            container: container_of(event, &message),
            exit_code: None,
            symptom: Redacted::new(symptom).truncated(MAX_TEXT_BYTES),
        },
        message: message.truncated(MAX_TEXT_BYTES),
        secrets,
        source: Source {
            id: event_id(event),
            about: about(object),
            count: count.try_into().unwrap_or(u32::MAX),
            first,
            last,
        },
        standing: false,
    })
}

pub fn event_id(event: &SeenEvent) -> u64 {
    let pod = &event.involved_object.uid;
    match &event.metadata.uid {
        // A pod is evicted once, and its status tells of the same eviction.
        _ if event.reason == "Evicted" && !pod.is_empty() => source_id(&[pod, "", pod::EVICTION]),
        // A kubelet that starts reports the kernel's old kills again, each with its process ID.
        _ if event.reason == "SystemOOM" => {
            source_id(&[&event.involved_object.name, &event.message])
        }
        Some(uid) => source_id(&[uid]),
        None => source_id(&[
            &event.metadata.name,
            &event.involved_object.name,
            &event.message,
        ]),
    }
}

/// The object that an Event names, if its writer may speak for it.
fn involved(event: &SeenEvent) -> Option<ObjectRef> {
    let named = &event.involved_object;
    let home = event
        .metadata
        .namespace
        .as_deref()
        .unwrap_or(&named.namespace);
    let namespace = match named.namespace.as_str() {
        "" if matches!(home, "" | "default" | "kube-system") => None,
        _ if named.kind == "Node" => return None,
        "" => Some(home),
        namespace if namespace == home => Some(home),
        _ => return None,
    };
    let api_version = match (named.api_version.as_str(), named.kind.as_str()) {
        (given, _) if given.starts_with(names::GROUP) => return None,
        ("", kind) => super::snapshot::api_version_of(kind).unwrap_or("v1"),
        (given, _) => given,
    };
    let object = ObjectRef {
        api_version: api_version.to_owned(),
        kind: named.kind.clone(),
        namespace: namespace.map(str::to_owned),
        name: named.name.clone(),
        uid: Some(named.uid.clone()),
    };
    object.into_valid()
}

fn container_of(event: &SeenEvent, message: &str) -> Option<String> {
    let in_message = || {
        message
            .split_once("restarting failed container ")?
            .1
            .split(' ')
            .next()
    };
    let name = event.container().or_else(in_message)?;
    (event.involved_object.kind == "Pod" && names::is_dns_label(name)).then(|| name.to_owned())
}
