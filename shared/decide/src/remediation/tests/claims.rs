//! Who holds a slot or a target, and who goes next.

use kube::ResourceExt;

use super::*;
use crate::remediation::claims::Ledger;

/// With one slot.
fn ledger(claimants: Vec<RemediationRequest>) -> Ledger {
    let settings =
        json!({ "metadata": { "name": "default" }, "spec": { "maxConcurrentRemediations": 1 } });
    Ledger {
        settings: from_value(settings).unwrap(),
        claimants,
        now: at(0),
    }
}

fn waiting(name: &str, target: &str, minute: i64) -> RemediationRequest {
    let mut request = request(name, minute, json!({ "reason": Reason::WaitingForSlot }));
    request.spec.target_ref.name = target.into();
    request
}

#[test]
fn what_a_claimant_holds_follows_from_its_phase() {
    let (locked, no_slot) = (Some(Reason::TargetLocked), Some(Reason::WaitingForSlot));
    let harmful = json!({ "phase": "Failed", "verification": { "worse": true } });
    for (status, minute, same_target, other_target) in [
        (json!({ "phase": "Verifying" }), 0, locked, no_slot),
        (
            json!({ "phase": "NeedsIntervention", "pullRequest": pull_request(None) }),
            0,
            locked,
            None,
        ),
        (json!({ "phase": "NeedsIntervention" }), 0, None, None),
        (
            json!({ "phase": "Succeeded", "pullRequest": pull_request(Some("def")) }),
            0,
            None,
            None,
        ),
        (harmful.clone(), -1, locked, no_slot),
        (harmful, -2, None, None),
    ] {
        let ledger = ledger(vec![request("holder", minute, status.clone())]);
        let obstacles = ["api", "web"].map(|target| ledger.obstacle(&waiting("next", target, 0)));
        let reasons = obstacles.each_ref().map(|why| Some(why.as_ref()?.reason));
        assert_eq!(reasons, [same_target, other_target], "{status} {minute}");
    }
}

#[test]
fn a_free_slot_goes_to_a_revert_and_then_to_the_oldest() {
    let next = |ledger: Ledger, line| {
        ledger
            .next_in_line(line)
            .iter()
            .map(ResourceExt::name_any)
            .collect::<Vec<_>>()
    };
    let mut line = vec![waiting("newer", "web", -1), waiting("older", "db", -5)];
    assert_eq!(next(ledger(Vec::new()), line.clone()), ["older"]);

    let mut revert = waiting("revert", "api", 0);
    revert.spec.revert_of = Some("holder".into());
    line.push(revert);
    let failed = request(
        "holder",
        0,
        json!({ "phase": "Failed", "verification": { "worse": true } }),
    );
    assert_eq!(next(ledger(vec![failed]), line), ["revert"]);
}
