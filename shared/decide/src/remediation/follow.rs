//! What to do next about a request's pull request.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{
    Incident, IncidentPhase, Managed, Reason, RemediationPhase as Phase, RemediationRequest,
    request_condition::{PLAN_FRESH, PULL_REQUEST_OPENED},
};

use super::{
    Why,
    phases::{self, is_overdue, time_in_phase},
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

/// Why the request must end, if it must. `changed` is an input that no longer matches the plan.
pub fn ending(
    request: &RemediationRequest,
    changed: Option<Why>,
    paused: bool,
    now: Timestamp,
) -> Option<Ending> {
    let status = request.state();
    let stale = status
        .conditions
        .get(PLAN_FRESH)
        .filter(|_| status.conditions.is_false(PLAN_FRESH));
    let stale = stale
        .zip(status.reason_of(PLAN_FRESH))
        .map(|(condition, reason)| Why::new(reason, condition.message.as_str()));
    // Once a person has pushed to the branch, the plan is theirs and cannot go stale.
    let superseded = changed
        .or(stale)
        .filter(|_| status.phase != Phase::NeedsIntervention);
    let expired = phases::expiry(status, now).filter(|_| !paused);
    [
        (Phase::Cancelled, phases::withdrawal(request)),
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
    ending(request, None, paused, now).filter(|_| has_waited)
}

/// What is left open when a request is abandoned.
pub fn orphan(request: &RemediationRequest) -> String {
    match &request.state().pull_request {
        Some(pull_request) => format!("the pull request {}", pull_request.url),
        None => format!("any pull request of the branch {}", request.branch()),
    }
}

/// How a request ends whose pull request is found closed and unmerged.
pub fn closed(request: &RemediationRequest, ending: Option<Ending>) -> Ending {
    let by_us = request.state().reason_of(PULL_REQUEST_OPENED) == Some(Reason::Closing);
    let fallback = if by_us {
        Ending {
            phase: Phase::Superseded,
            why: Why::new(
                Reason::InputChanged,
                "Stanch closed the pull request when an input of the plan changed.",
            ),
        }
    } else {
        let message =
            "A person closed the pull request. The same change is not proposed again for 7 days.";
        Ending {
            phase: Phase::Cancelled,
            why: Why::new(Reason::Rejected, message),
        }
    };
    ending.filter(|_| by_us).unwrap_or(fallback)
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
