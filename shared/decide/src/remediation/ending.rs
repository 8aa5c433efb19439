//! When a request must end before its merge, and how long it tries to clean up.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{
    Incident, IncidentPhase, Managed, Reason, RemediationPhase as Phase, RemediationRequest,
};

use super::{
    Why,
    phases::{self, is_overdue, time_in_phase},
    proof::ProofState,
    pull::Inputs,
};

/// How long a deleted request waits for its pull request to close, so it never blocks a namespace.
const FINALIZER_PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// How long past its deadline a request waits for a Git host that it cannot reach.
const DEADLINE_PATIENCE: SignedDuration = SignedDuration::from_hours(24);

/// A terminal phase that a request is bound for, once its pull request is closed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub phase: Phase,
    pub why: Why,
}

impl Ending {
    pub fn superseded(why: Why) -> Self {
        let phase = Phase::Superseded;
        Self { phase, why }
    }
}

/// Why the request must end, if it must.
pub fn due(request: &RemediationRequest, inputs: &Inputs, now: Timestamp) -> Option<Ending> {
    let status = request.state();
    let stale = match ProofState::of(status, None, None) {
        ProofState::Stale(why) => Some(why),
        _ => None,
    };
    // Once a person has pushed to the branch, the plan is theirs and cannot go stale.
    let superseded = inputs
        .changed
        .clone()
        .or(stale)
        .filter(|_| status.phase != Phase::NeedsIntervention);
    let expired = phases::expiry(status, now).filter(|_| !inputs.paused);
    [
        (
            Phase::Cancelled,
            phases::withdrawal(request, inputs.incident.as_ref()),
        ),
        (Phase::Superseded, superseded),
        (Phase::Expired, expired),
    ]
    .into_iter()
    .find_map(|(phase, why)| Some(Ending { phase, why: why? }))
}

/// Whether the host has asked for a wait that a webhook call or a repeated message must not cut short.
pub fn is_rate_limited(request: &RemediationRequest, now: Timestamp) -> bool {
    let status = request.state();
    status.reason == Some(Reason::RateLimited)
        && status
            .wake_at
            .get(stanch_api::Function::PullRequest)
            .is_some_and(|at| at > now)
        && !request.is_withdrawn()
}

/// When a deleted request stops trying to close its pull request.
pub fn finalizer_deadline(request: &RemediationRequest) -> Option<Timestamp> {
    request
        .metadata
        .deletion_timestamp
        .as_ref()
        .map(|deleted| deleted.0 + FINALIZER_PATIENCE)
}

/// Whether a deleted request must stay a while. The investigation that filed it was cut short, and
/// its next attempt would file it again if it were gone.
pub fn is_awaited(request: &RemediationRequest, incident: &Incident, now: Timestamp) -> bool {
    let status = incident.state();
    let is_listed = |name: &String| status.remediation_requests.contains(name);
    incident.metadata.uid.as_ref() == Some(&request.spec.incident_ref.uid)
        && incident.metadata.deletion_timestamp.is_none()
        && status.phase == IncidentPhase::Investigating
        && !request.metadata.name.as_ref().is_some_and(is_listed)
        && time_in_phase(request.state(), now) < FINALIZER_PATIENCE
}

/// How a request that cannot reach its pull request ends, once it has tried for long enough.
pub fn abandonment(request: &RemediationRequest, paused: bool, now: Timestamp) -> Option<Ending> {
    let status = request.state();
    let has_waited = finalizer_deadline(request).is_some_and(|deadline| deadline <= now)
        || (!paused && is_overdue(status, now - DEADLINE_PATIENCE));
    let inputs = Inputs {
        paused,
        ..Inputs::default()
    };
    due(request, &inputs, now).filter(|_| has_waited)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_deleted_request_stays_only_until_its_investigation_lists_it_or_time_is_up() {
        let cancelled_at: Timestamp = "2027-01-01T10:00:00Z".parse().unwrap();
        let subject = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "api" });
        let action = json!({ "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": { "previousValue": 2, "desiredValue": 3 } });
        let request = from_value(json!({
            "metadata": { "name": "api-1" },
            "spec": { "incidentRef": { "name": "api", "uid": "u" }, "targetRef": subject, "policyRef": "p", "action": action },
            "status": { "phase": "Cancelled", "phaseSince": cancelled_at },
        })).unwrap();
        for (uid, phase, listed, minutes, stays) in [
            ("u", "Investigating", "api-0", 14, true),
            ("u", "Investigating", "api-0", 15, false),
            ("u", "Investigating", "api-1", 0, false),
            ("u", "Hypothesized", "api-0", 0, false),
            ("other", "Investigating", "api-0", 0, false),
        ] {
            let incident = from_value(json!({
                "metadata": { "name": "api", "uid": uid },
                "spec": { "fingerprint": "f", "subject": subject, "reason": "OOMKilled" },
                "status": { "phase": phase, "remediationRequests": [listed] },
            }))
            .unwrap();
            let now = cancelled_at + SignedDuration::from_mins(minutes);
            assert_eq!(
                is_awaited(&request, &incident, now),
                stays,
                "{uid} {phase} {listed} {minutes}"
            );
        }
    }
}
