//! A request that was closed unmerged, or did harm, bars its change for a week. Its incident owns
//! it, so it has to be detached to last that long whatever becomes of the incident.

use jiff::Timestamp;
use kube::ResourceExt;
use stanch_api::{Managed, Reason, RemediationPhase as Phase, RemediationRequest, names};

use super::phases::{WEEK, is_recent, time_in_phase};

#[derive(Debug, PartialEq, Eq)]
pub enum Fate {
    Leave,
    Detach,
    KeepUntil(Timestamp),
    Delete,
}

pub fn is_kept(request: &RemediationRequest) -> bool {
    request.annotations().contains_key(names::KEPT_ANNOTATION)
}

/// `is_orphan` says that it was detached, and that its incident is gone.
pub fn fate(request: &RemediationRequest, is_orphan: bool, now: Timestamp) -> Fate {
    let status = request.state();
    let is_rejected = (status.phase, status.reason) == (Phase::Cancelled, Some(Reason::Rejected));
    let bars = (is_rejected || status.made_things_worse()) && is_recent(status, now);
    let mut owners = request.owner_references().iter();
    let is_owned = owners.any(|owner| owner.uid == request.spec.incident_ref.uid);
    match (bars, is_orphan) {
        (true, true) => Fate::KeepUntil(now + WEEK - time_in_phase(status, now)),
        (false, true) => Fate::Delete,
        (true, false) if is_owned => Fate::Detach,
        _ => Fate::Leave,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::triage::tests::{at, request};

    #[test]
    fn a_rejection_outlives_its_incident_by_the_rest_of_its_week() {
        const END: i64 = 7 * 24 * 60;
        for (reason, is_owned, is_orphan, minute, expected) in [
            ("Rejected", true, false, 1, Fate::Detach),
            ("Withdrawn", true, false, 1, Fate::Leave),
            ("Rejected", false, false, 1, Fate::Leave),
            ("Rejected", false, false, END, Fate::Leave),
            ("Rejected", false, true, 1, Fate::KeepUntil(at(END))),
            ("Rejected", false, true, END, Fate::Delete),
        ] {
            let mut request = request("fix", 0, json!({ "phase": "Cancelled", "reason": reason }));
            let owner = json!([{ "apiVersion": names::API_VERSION, "kind": "Incident", "name": "api", "uid": "api" }]);
            request.metadata.owner_references =
                is_owned.then(|| serde_json::from_value(owner).unwrap());
            assert_eq!(
                fate(&request, is_orphan, at(minute)),
                expected,
                "{reason} at {minute}"
            );
        }
    }
}
