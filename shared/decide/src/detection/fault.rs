//! A fault: all that a batch of signals says under one fingerprint.

use std::collections::BTreeMap;

use jiff::Timestamp;
use stanch_api::{
    FindingSource, IncidentSpec, ObjectRef, Origin, Severity, Shape, SignalClass, names,
};
use stanch_redact::{Redacted, SecretKind};

use super::{blame::Blamed, marks::Occurrence, mask::canonical};

#[derive(Clone, Debug)]
pub struct Fault {
    pub spec: IncidentSpec,
    pub class: SignalClass,
    pub origin: Origin,
    pub exit_code: Option<i32>,
    /// The namespace and name of the SREWatch that selects the workload.
    pub watch: (String, String),
    pub severity: Severity,
    pub message: Redacted,
    /// The symptoms that follow from it.
    pub consequences: Vec<Redacted>,
    pub blamed: Blamed,
    pub secrets: Vec<(FindingSource, Vec<SecretKind>)>,
    /// The believable occurrences, by source.
    pub occurrences: BTreeMap<u64, Occurrence>,
    /// The counts of the sources that were set aside.
    pub set_aside: BTreeMap<u64, u32>,
    /// When it was last known to be going on, if it is a state.
    pub stands_at: Option<Timestamp>,
    /// Why it opens no incident. It may still count towards one that is open.
    pub reservation: Option<Reservation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reservation {
    #[error("the DetectionPolicy ignores it")]
    Ignored,
    #[error("healthy clusters show this warning")]
    Routine,
    #[error("it has not occurred often enough")]
    TooFew,
    #[error("it has not lasted long enough")]
    TooBrief,
    #[error("it is old")]
    Old,
    #[error("live status does not show it")]
    Recovered,
    #[error("the container is still starting")]
    Starting,
    #[error("the object is stopping or gone")]
    Gone,
    #[error("the pod's template has been replaced")]
    RetiredTemplate,
    #[error("the container stopped with its sandbox, as in a reboot")]
    SandboxStopped,
    #[error("the Job has retries left")]
    Retrying,
}

impl Fault {
    /// How often it has occurred.
    pub fn count(&self) -> u64 {
        let counted = self
            .occurrences
            .values()
            .filter(|occurrence| occurrence.counts);
        counted.map(|occurrence| u64::from(occurrence.count)).sum()
    }
}

/// It holds no UID and no time, so a restart, a relist or a recreated workload cannot change it.
pub fn fingerprint(cluster: &str, subject: &ObjectRef, shape: &Shape) -> String {
    let identity = serde_json::json!([
        cluster,
        subject.namespace,
        subject.kind,
        subject.name,
        shape.reason,
        shape.reporter,
        shape.container,
        canonical(&shape.symptom),
    ]);
    format!(
        "sha256:{}",
        names::sha256_hex(identity.to_string().as_bytes())
    )
}
