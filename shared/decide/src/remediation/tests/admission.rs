//! What `policy` makes of a new request, and how little it reads to find that out.

use super::{
    world::{Effect, World},
    *,
};
use crate::remediation::{
    Delay, Why,
    admission::{Facts, Next, Read, next},
    proof::Unproven,
};

#[test]
fn a_request_is_admitted_only_with_a_proven_edit_inside_the_policy() {
    type Row = (fn(&mut World), Phase, Reason, Option<Read>);
    #[rustfmt::skip]
    let cases: [Row; 9] = [
        (|_| {}, Phase::PolicyChecked, Reason::Allowed, Some(Read::Proof)),
        (World::cancel, Phase::Cancelled, Reason::Withdrawn, None),
        (|w| w.request.state_mut().deadline = from_value(json!(at(0))).unwrap(), Phase::Expired, Reason::DeadlineExceeded, None),
        (|w| w.policy.spec.targets.namespaces.clear(), Phase::Denied, Reason::TargetNotAllowed, Some(Read::Policy)),
        (|w| w.settings.spec.max_concurrent_remediations = 0, Phase::Pending, Reason::WaitingForSlot, Some(Read::Ledger)),
        (|w| w.settings.spec.repositories[0].name = "other".into(), Phase::Denied, Reason::RepositoryNotAllowed, Some(Read::Source)),
        (|w| w.edited_path = "infra/api.yaml", Phase::Denied, Reason::PathNotAllowed, Some(Read::Proof)),
        (|w| w.commit(Effect::Overrides), Phase::Superseded, Reason::GitDiffers, Some(Read::Proof)),
        (|w| w.commit(Effect::BreaksRender), Phase::NeedsIntervention, Reason::RenderFailed, Some(Read::Proof)),
    ];
    for (change, phase, reason, last_read) in cases {
        let mut world = World::new();
        change(&mut world);
        assert_eq!(world.policy_looks(true).pop(), last_read, "{reason}");
        assert_eq!(world.standing(), (phase, reason));
    }
}

#[test]
fn a_refusal_stays_in_sight_and_is_tried_again_only_at_a_new_commit() {
    let mut world = World::new();
    world.commit(Effect::BreaksRender);
    world.policy_looks(true);
    for is_host_up in [true, false] {
        assert_eq!(world.policy_looks(is_host_up).pop(), Some(Read::Basis));
        assert_eq!(
            world.standing(),
            (Phase::NeedsIntervention, Reason::RenderFailed)
        );
    }
    world.commit(Effect::None);
    world.policy_looks(true);
    assert_eq!(world.standing(), (Phase::PolicyChecked, Reason::Allowed));
}

#[test]
fn an_untraced_target_needs_a_person_whether_or_not_a_file_is_found() {
    let down = Unproven::Delayed(Delay::new(Reason::GitHostUnavailable, ""));
    for (found, expected) in [
        (
            Ok(Some("a.yaml".into())),
            "No. The likeliest file is a.yaml, in the repository gitops.",
        ),
        (
            Ok(None),
            "No. No file in the repository gitops seems to describe it.",
        ),
        (Err(down), "No."),
    ] {
        let mut world = World::new();
        let facts = Facts {
            policy: Some(Some(world.policy.clone())),
            target: Some(Some((world.target.clone(), Vec::new()))),
            settings: Some(Some(world.settings.clone())),
            ledger: Some(world.ledger(Vec::new())),
            source: Some(Err(Unproven::Refused(Why::new(
                Reason::NotDelivered,
                "No.",
            )))),
            policy_head: Some(Ok("base".into())),
            likeliest_file: Some(found),
            ..Facts::default()
        };
        if let Next::Finish(outcome) = next(&world.request, &facts, at(0)) {
            outcome.record(&mut world.request, at(0));
        }
        assert_eq!(
            world.standing(),
            (Phase::NeedsIntervention, Reason::NotDelivered)
        );
        assert_eq!(world.message(), expected);
    }
}
