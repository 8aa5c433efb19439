//! Whatever people, the host and the cluster do, and wherever a look fails, nothing is merged but
//! the proven edit, on the proven base, inside the policy, unpaused.

use std::cell::Cell;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use stanch_api::ApprovalMode;
use stanch_pulls::{Mergeable, PullRequestState};

use super::{
    world::{Effect, Luck, OURS, World},
    *,
};
use crate::remediation::pull::{Next, Write, is_ours};

#[derive(Clone, Copy, Debug)]
enum Event {
    Pass(i64),
    Commit(Effect),
    ForcePush,
    Push,
    Retarget,
    MakeDraft,
    AskForChanges,
    Checks(Mergeable),
    PersonCloses,
    Pause(bool),
    Cancel,
    EditPolicy,
    EditDelivery,
    PolicyLooks {
        is_host_up: bool,
    },
    /// At that step of the look, this happens and the step then goes like so.
    Look(usize, Option<&'static Event>, Luck),
    Settle,
}

/// What a guard on the write, or a later read, must catch in the middle of a look.
const IN_A_LOOK: [Event; 6] = [
    Event::Push,
    Event::Pause(true),
    Event::PersonCloses,
    Event::ForcePush,
    Event::Commit(Effect::Overrides),
    Event::PolicyLooks { is_host_up: true },
];

fn event() -> impl Strategy<Value = Event> {
    use prop::sample::select;
    let luck = select(vec![
        Luck::Works,
        Luck::Fails,
        Luck::LosesReply,
        Luck::Crashes,
    ]);
    let meanwhile = prop::option::weighted(0.3, select(Vec::from_iter(&IN_A_LOOK)));
    let checks = [Mergeable::Ready, Mergeable::Blocked, Mergeable::Unknown];
    prop_oneof![
        12 => Just(Event::Look(0, None, Luck::Works)),
        10 => (0..9usize, meanwhile, luck).prop_map(|(step, it, luck)| Event::Look(step, it, luck)),
        8 => prop::bool::weighted(0.8).prop_map(|is_host_up| Event::PolicyLooks { is_host_up }),
        4 => Just(Event::Settle),
        8 => select(vec![1, 1, 1, 1, 1, 1, 40, 290, 1100]).prop_map(Event::Pass),
        4 => select(checks.to_vec()).prop_map(Event::Checks),
        4 => select(vec![Effect::None, Effect::Shifts, Effect::BreaksRender]).prop_map(Event::Commit),
        3 => prop::bool::weighted(0.3).prop_map(Event::Pause),
        1 => Just(Event::EditDelivery),
        3 => select(vec![
            Event::ForcePush, Event::ForcePush, Event::Commit(Effect::Overrides), Event::Commit(Effect::Moves), Event::Push,
            Event::Retarget, Event::MakeDraft, Event::AskForChanges, Event::PersonCloses,
            Event::Cancel, Event::EditPolicy, Event::Checks(Mergeable::Behind),
        ]),
    ]
}

/// Judges by what is true of the world, not by what the request's status says.
fn assert_may_merge(world: &World) {
    let pull = world.pull.as_ref().unwrap();
    let (head, base) = world.branch.as_ref().unwrap();
    assert_eq!((head.as_str(), pull.base_branch.as_str()), (OURS, "main"));
    assert!(world.has_in_history(base), "a dropped commit comes back");
    assert!(
        world.proven.contains(&world.basis()),
        "it is not proven here"
    );
    assert!(
        world.since(base).all(|it| it != Effect::Moves),
        "the edited line no longer sets the value"
    );
    assert!(!world.settings.spec.paused, "Stanch is paused");
    assert_eq!(world.policy.spec.approval, ApprovalMode::Optional);
    let planned = world.request.state().policy_revision.clone();
    let generation = world.policy.metadata.generation.unwrap();
    assert_eq!(planned, Some(format!("memory/{generation}")));
    assert!(
        world.edited_path.starts_with("apps/"),
        "outside allowedPaths"
    );
    assert!(!world.request.is_withdrawn() && !pull.is_draft);
    assert!(world.review.changes_requested.is_empty());
    if world.settings.spec.repositories[0].pull_requests.is_some() {
        let hour = world.now.as_second() / 3600 % 24;
        assert!((9..17).contains(&hour), "outside the window");
    }
}

#[derive(Default)]
struct Merges {
    by_stanch: Cell<u32>,
    by_the_host: Cell<u32>,
}

fn look(world: &mut World, (at, meanwhile, luck): (usize, Option<&Event>, Luck), seen: &Merges) {
    let mut steps = 0..;
    world.looks_with(|world, facts, next| {
        let is_the_step = steps.next() == Some(at);
        // No host guards a merge by its base, so a move just after the head is read goes unseen.
        let is_unguarded = |event: &&Event| {
            matches!(event, Event::ForcePush | Event::Commit(_))
                && (facts.target_head.is_some() || matches!(next, Next::Write(_)))
        };
        if let Some(event) = meanwhile.filter(|event| is_the_step && !is_unguarded(event)) {
            happen(world, *event, seen);
        }
        let pull = world.pull.as_ref();
        if let (Next::Write(Write::Merge { head }), Some(pull)) = (next, pull)
            && (&pull.head_commit, pull.state) == (head, PullRequestState::Open)
            && !world.settings.spec.paused
        {
            assert_may_merge(world);
            seen.by_stanch.update(|count| count + 1);
        }
        if is_the_step { luck } else { Luck::Works }
    });
}

fn happen(world: &mut World, event: Event, seen: &Merges) {
    match event {
        Event::Pass(minutes) => world.pass(minutes),
        Event::Commit(effect) => world.commit(effect),
        Event::ForcePush => world.force_push(),
        Event::Push => world.push_to_branch(),
        Event::Retarget => world.on_open_pull(|pull| pull.base_branch = "other".into()),
        Event::MakeDraft => world.on_open_pull(|pull| pull.is_draft = true),
        Event::AskForChanges => world.ask_for_changes("No."),
        Event::Checks(mergeable) => world.on_open_pull(|pull| pull.mergeable = mergeable),
        Event::PersonCloses => world.finish_pull(PullRequestState::Closed),
        Event::Pause(paused) => world.settings.spec.paused = paused,
        Event::Cancel => world.cancel(),
        Event::EditPolicy => world.edit_policy(),
        Event::EditDelivery => world.delivery += 1,
        Event::PolicyLooks { is_host_up } => _ = world.policy_looks(is_host_up),
        Event::Look(step, meanwhile, luck) => look(world, (step, meanwhile, luck), seen),
        Event::Settle => settle(world, seen),
    }
}

/// A host that holds a merge may carry it out at any time. Once Stanch has looked, it may hold only
/// what Stanch would merge itself.
fn settle(world: &mut World, seen: &Merges) {
    for _ in 0..3 {
        world.policy_looks(true);
        look(world, (0, None, Luck::Works), seen);
    }
    let is_abandoned = world.message().contains("by hand: Stanch could not");
    if world.settings.spec.paused || is_abandoned {
        return;
    }
    if world.is_auto_merge_on() {
        assert_may_merge(world);
        seen.by_the_host.update(|count| count + 1);
    }
    let status = world.request.state();
    if let Some(pull) = &world.pull {
        let is_theirs = pull.head_commit != OURS || pull.base_branch != "main";
        match pull.state {
            PullRequestState::Merged => assert!(status.is_merged(), "a merge went unseen"),
            PullRequestState::Closed => assert!(status.phase.is_terminal()),
            PullRequestState::Open => assert!(is_ours(&world.request) || is_theirs, "an orphan"),
        }
    }
    let has_a_wake = |owner| status.wake_at.get(owner).is_some();
    assert!(status.owner().is_none_or(has_a_wake), "nobody looks again");
}

#[test]
fn nothing_is_merged_but_the_proven_edit_on_the_proven_base_inside_the_policy_unpaused() {
    let config = Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let rarely = || prop::bool::weighted(0.08);
    let events = prop::collection::vec(event(), 10..50);
    let seen = Merges::default();
    let run = |(is_reviewed, is_outside_paths, has_windows, events): (_, _, _, Vec<Event>)| {
        let mut world = World::new();
        if is_reviewed {
            world.policy.spec.approval = ApprovalMode::Required;
        }
        if is_outside_paths {
            world.edited_path = "infra/api.yaml";
        }
        if has_windows {
            let window = json!({ "start": "09:00", "end": "17:00", "timeZone": "UTC" });
            world.set_conventions(json!({ "mergeWindows": [window] }));
        }
        for event in events
            .into_iter()
            .chain([Event::Pause(false), Event::Settle])
        {
            happen(&mut world, event, &seen);
        }
        Ok(())
    };
    TestRunner::new(config)
        .run(&(rarely(), rarely(), any::<bool>(), events), run)
        .unwrap();
    let merges = (seen.by_stanch.get(), seen.by_the_host.get());
    assert!(
        merges.0 > 200 && merges.1 > 200,
        "too few to judge: {merges:?}"
    );
}
