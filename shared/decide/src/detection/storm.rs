//! Folding minor faults into a few incidents, once an SREWatch has too many open.

use jiff::Timestamp;
use stanch_api::{Incident, IncidentSpec, Severity, Shape, SignalClass};
use stanch_redact::Redacted;

use super::{
    Fault, Snapshot,
    blame::Blamed,
    episode::{self, Step},
    fault::fingerprint,
    judge::home_of,
};

pub const REASON: &str = "WarningStorm";
const SYMPTOM: &str = "too many minor incidents are open, so further minor faults are counted here";
const MAX_MESSAGE_BYTES: usize = 1024;
/// With this many Low incidents open, further minor faults share one in each namespace.
const MAX_OWN: usize = 100;
/// With this many, they share one for the whole SREWatch. Nothing needs to count beyond it.
pub const MAX_OPEN: usize = 120;

/// Whether the fault would open one more minor incident. One that gets worse opens its own then.
pub fn may_fold(fault: &Fault, incidents: &[Incident], now: Timestamp) -> bool {
    fault.severity == Severity::Low && matches!(episode::step(fault, incidents, now), Step::Open(_))
}

/// The fault as part of its namespace's storm, if its SREWatch has `open` Low incidents too many.
pub fn fold(fault: &Fault, open: usize, cluster: &str) -> Option<Fault> {
    let own = &fault.spec;
    if open < MAX_OWN {
        return None;
    }
    let home = home_of(&own.subject);
    let place = home.map(|home| format!(" in {home}")).unwrap_or_default();
    let symptom = own.symptom.as_deref().unwrap_or_default();
    // Without the name, so that the few related symptoms show different kinds of fault.
    let kind = format!("{} on a {}{place}: {symptom}", own.reason, own.subject.kind);
    let latest = format!(
        "{SYMPTOM}. The latest is {} on {}: {}",
        own.reason, own.subject, fault.message
    );
    let folded = Fault {
        class: SignalClass::Other,
        exit_code: None,
        message: Redacted::new(latest).truncated(MAX_MESSAGE_BYTES),
        consequences: vec![Redacted::new(kind)],
        blamed: Blamed::default(),
        secrets: Vec::new(),
        stands_at: None,
        ..fault.clone()
    };
    Some(in_namespace(
        folded,
        home.unwrap_or(&fault.watch.0),
        cluster,
    ))
}

/// The folded fault as part of the whole SREWatch's storm, if there is no room for its namespace's.
/// `incidents` are those of that namespace.
pub fn widen(
    folded: Fault,
    incidents: &[Incident],
    open: usize,
    cluster: &str,
    now: Timestamp,
) -> Fault {
    if open < MAX_OPEN || !may_fold(&folded, incidents, now) {
        return folded;
    }
    let home = folded.watch.0.clone();
    in_namespace(folded, &home, cluster)
}

fn in_namespace(folded: Fault, namespace: &str, cluster: &str) -> Fault {
    let subject = Snapshot::namespace(namespace);
    let shape = Shape {
        origin: folded.origin,
        reason: REASON.into(),
        reporter: "stanch".into(),
        container: None,
        exit_code: None,
        symptom: SYMPTOM.into(),
    };
    Fault {
        spec: IncidentSpec {
            fingerprint: fingerprint(cluster, &subject, &shape),
            subject,
            reason: REASON.to_owned(),
            reporting_controller: Some(shape.reporter.to_string()),
            symptom: Some(shape.symptom),
            signal_class: Some(SignalClass::Other),
            container: None,
            ..folded.spec
        },
        ..folded
    }
}
