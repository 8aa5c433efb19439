//! When a request ends before its merge, and the deadline of each phase.

use super::*;
use crate::remediation::{Why, ending::due, phases::Step, pull::Inputs};

#[test]
fn a_cancellation_outranks_a_stale_plan_which_outranks_the_deadline() {
    for (phase, is_cancelled, has_changed, deadline, is_paused, expected) in [
        ("AwaitingApproval", false, false, 1, false, None),
        (
            "AwaitingApproval",
            false,
            false,
            0,
            false,
            Some(Phase::Expired),
        ),
        ("AwaitingApproval", false, false, 0, true, None),
        (
            "AutoMergeQueued",
            false,
            true,
            0,
            true,
            Some(Phase::Superseded),
        ),
        (
            "AutoMergeQueued",
            true,
            true,
            0,
            true,
            Some(Phase::Cancelled),
        ),
        // A person has taken the branch over.
        ("NeedsIntervention", false, true, 1, false, None),
    ] {
        let mut request = request(
            "fix",
            -10,
            json!({ "phase": phase, "deadline": at(deadline) }),
        );
        request.metadata.annotations =
            Some([("stanch.dev/cancel".into(), is_cancelled.to_string())].into());
        let changed = has_changed.then(|| Why::new(Reason::PolicyChanged, ""));
        let inputs = Inputs {
            changed,
            paused: is_paused,
            ..Inputs::default()
        };
        let found = due(&request, &inputs, at(0)).map(|ending| ending.phase);
        assert_eq!(
            found, expected,
            "{phase} {is_cancelled} {has_changed} {deadline} {is_paused}"
        );
    }
}

#[test]
fn each_phase_starts_its_own_deadline_but_verification_keeps_that_of_the_merge() {
    const HOUR: i64 = 60;
    for (from, to, deadline) in [
        ("Pending", Phase::PolicyChecked, Some(24 * HOUR)),
        ("PRCreated", Phase::AwaitingApproval, Some(72 * HOUR)),
        (
            "AwaitingApproval",
            Phase::NeedsIntervention,
            Some(7 * 24 * HOUR),
        ),
        ("Merged", Phase::Verifying, Some(3)),
        ("Verifying", Phase::Succeeded, None),
    ] {
        let mut request = request("fix", -10, json!({ "phase": from, "deadline": at(3) }));
        Step::on(&mut request, at(0)).enter(to, &Why::new(Reason::Allowed, ""));
        let status = request.state();
        assert_eq!(
            status.deadline.as_ref().map(|time| time.0),
            deadline.map(at),
            "{to}"
        );
        let is_owner_woken = status
            .owner()
            .is_none_or(|owner| status.wake_at.get(owner) == Some(at(0)));
        assert!(is_owner_woken, "{to}");
    }
}
