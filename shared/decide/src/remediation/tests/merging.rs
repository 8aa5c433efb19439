//! What becomes of a pull request, case by case.

use stanch_api::{
    ApprovalMode, Function,
    request_condition::{APPROVED, CONVENTIONS_FOLLOWED, PLAN_FRESH},
};
use stanch_pulls::{Mergeable, PullRequestState};

use super::{
    world::{Effect, Luck, World},
    *,
};
use crate::remediation::pull::{Next, Write};
use Phase::{
    AutoMergeQueued, AwaitingApproval, Cancelled, Expired, Failed, Merged, NeedsIntervention,
    PRCreated, PolicyChecked, Superseded,
};

type Change = fn(&mut World);

/// Open, with the time for its checks to start just over.
fn opened(prepare: Change) -> World {
    let mut world = World::new();
    prepare(&mut world);
    world.settle();
    world.pass(1);
    world
}

fn queued() -> World {
    let mut world = opened(|_| {});
    world.settle();
    assert!(world.is_auto_merge_on());
    world
}

fn reviewed() -> World {
    opened(|world| world.policy.spec.approval = ApprovalMode::Required)
}

fn checks(world: &mut World, mergeable: Mergeable) {
    world.on_open_pull(|pull| pull.mergeable = mergeable);
}

fn office_hours(world: &mut World) {
    let days = ["Mon", "Tue", "Wed", "Thu", "Fri"];
    let window =
        json!({ "days": days, "start": "09:00", "end": "17:00", "timeZone": "Europe/Berlin" });
    world.set_conventions(json!({ "mergeWindows": [window] }));
}

/// Each of these keeps a change from merging unreviewed, and takes it back from a host that holds it.
#[rustfmt::skip]
const OBSTACLES: [(Change, Phase, Reason); 12] = [
    (World::force_push, Superseded, Reason::BaseDropped),
    (|w| w.commit(Effect::Overrides), Superseded, Reason::GitDiffers),
    (|w| w.commit(Effect::Moves), Superseded, Reason::SourceChanged),
    (World::edit_policy, Superseded, Reason::PolicyChanged),
    (|w| w.request.state_mut().edits[0].path = "infra/a.yaml".into(), Superseded, Reason::PlanAltered),
    (World::cancel, Cancelled, Reason::Withdrawn),
    (World::push_to_branch, NeedsIntervention, Reason::ForeignCommits),
    (|w| w.on_open_pull(|pull| pull.base_branch = "other".into()), NeedsIntervention, Reason::ForeignCommits),
    (|w| w.ask_for_changes(""), AwaitingApproval, Reason::ChangesRequested),
    (|w| w.on_open_pull(|pull| pull.is_draft = true), AwaitingApproval, Reason::AutoMergeUnavailable),
    (|w| checks(w, Mergeable::Behind), AwaitingApproval, Reason::BehindBase),
    (|w| { office_hours(w); w.pass(5 * 60) }, AwaitingApproval, Reason::OutsideMergeWindow),
];

#[test]
fn an_obstacle_stops_a_merge_and_takes_back_one_that_the_host_holds() {
    for (change, phase, reason) in OBSTACLES {
        let mut ready = opened(|_| {});
        checks(&mut ready, Mergeable::Ready);
        for mut world in [ready, queued()] {
            change(&mut world);
            world.settle();
            assert_eq!(world.standing(), (phase, reason));
            assert!(!world.is_auto_merge_on(), "{reason}");
            let is_open = world.pull.unwrap().state == PullRequestState::Open;
            assert_eq!(is_open, !phase.is_terminal(), "{reason}");
        }
    }
}

#[test]
fn what_the_host_answers_decides_how_an_unreviewed_change_goes_on() {
    #[rustfmt::skip]
    let cases: [(Change, Phase, Reason); 9] = [
        (|w| checks(w, Mergeable::Ready), Merged, Reason::Merged),
        (|w| { checks(w, Mergeable::Ready); w.commit(Effect::Shifts) }, Merged, Reason::Merged),
        (|w| { checks(w, Mergeable::Ready); w.commit(Effect::BreaksRender) }, PRCreated, Reason::NotMergeableYet),
        (|w| { checks(w, Mergeable::Ready); w.settings.spec.paused = true }, PRCreated, Reason::Paused),
        (|_| {}, AutoMergeQueued, Reason::AutoMergeEnabled),
        (|w| checks(w, Mergeable::Unchecked), PRCreated, Reason::NotMergeableYet),
        (|w| { checks(w, Mergeable::Unchecked); w.pass(30) }, AwaitingApproval, Reason::AutoMergeUnavailable),
        (|w| w.refuses = |_| Some(Reason::RefusedByRepository), AwaitingApproval, Reason::AutoMergeUnavailable),
        (|w| w.refuses = |_| Some(Reason::BadCredential), PRCreated, Reason::BadCredential),
    ];
    for (row, (change, phase, reason)) in cases.into_iter().enumerate() {
        let mut world = opened(|_| {});
        change(&mut world);
        world.settle();
        assert_eq!(world.standing(), (phase, reason), "row {row}");
    }
}

#[test]
fn a_reviewed_change_follows_its_reviewers_and_is_never_merged_by_stanch() {
    #[rustfmt::skip]
    let cases: [(Change, Phase, Reason); 9] = [
        (|w| checks(w, Mergeable::Ready), AwaitingApproval, Reason::AwaitingReview),
        (|w| w.review.approved_by.push("reviewer".into()), AwaitingApproval, Reason::Approved),
        (|w| w.finish_pull(PullRequestState::Closed), Cancelled, Reason::Rejected),
        (|w| { w.finish_pull(PullRequestState::Merged); w.cancel() }, Merged, Reason::Merged),
        (World::force_push, Superseded, Reason::BaseDropped),
        (|w| checks(w, Mergeable::Conflict), AwaitingApproval, Reason::AwaitingReview),
        (|w| { checks(w, Mergeable::Conflict); w.looks(); w.pass(1) }, Superseded, Reason::MergeConflict),
        (|w| w.pass(72 * 60), Expired, Reason::DeadlineExceeded),
        (|w| w.settings.spec.repositories.clear(), Superseded, Reason::RepositoryChanged),
    ];
    for (change, phase, reason) in cases {
        let mut world = reviewed();
        change(&mut world);
        world.looks();
        assert_eq!(world.standing(), (phase, reason));
        assert!(
            !world
                .writes
                .iter()
                .any(|it| matches!(it, Write::Merge { .. }))
        );
    }
}

#[test]
fn nothing_is_opened_on_a_stale_proof_and_a_refusal_leaves_no_branch() {
    #[rustfmt::skip]
    let cases: [(Change, Phase, Reason); 5] = [
        (|w| w.commit(Effect::BreaksRender), PolicyChecked, Reason::BranchMoved),
        (|w| w.settings.spec.paused = true, PolicyChecked, Reason::Paused),
        (World::force_push, Superseded, Reason::BaseDropped),
        (|w| w.refuses = |it| matches!(it, Write::Commit { .. }).then_some(Reason::Conflict), Failed, Reason::BranchTaken),
        (|w| w.refuses = |it| matches!(it, Write::Open { .. }).then_some(Reason::RefusedByRepository), Failed, Reason::RefusedByRepository),
    ];
    for (change, phase, reason) in cases {
        let mut world = World::new();
        world.policy_looks(true);
        change(&mut world);
        world.settle();
        assert_eq!(world.standing(), (phase, reason));
        assert_eq!((world.pull, world.branch), (None, None), "{reason}");
    }
}

#[test]
fn an_auto_merge_whose_reply_was_lost_is_turned_off_when_the_proof_fails() {
    let mut world = opened(|_| {});
    world.looks_with(|_, _, next| match next {
        Next::Write(Write::Merge { .. }) => Luck::LosesReply,
        _ => Luck::Works,
    });
    assert!(world.is_auto_merge_on());
    world.commit(Effect::BreaksRender);
    world.settle();
    assert!(!world.is_auto_merge_on());
}

#[test]
fn a_change_waits_for_the_window_over_a_weekend_and_then_merges() {
    // Friday, 17:30 in Berlin.
    let mut world = opened(|world| {
        office_hours(world);
        world.pass(3 * 24 * 60 + 270);
    });
    checks(&mut world, Mergeable::Ready);
    assert!(
        world.message().contains("from 2030-01-07 08:00 UTC"),
        "{}",
        world.message()
    );
    while world.request.state().owner() == Some(Function::PullRequest) {
        world.now = world.request.wake_at().get(Function::PullRequest).unwrap();
        world.looks();
    }
    assert_eq!(world.standing(), (Merged, Reason::Merged));
    assert_eq!(world.now.to_string(), "2030-01-07T08:00:30Z");
    assert_eq!(world.comment("reminder"), None);
    assert_eq!(
        world.request.state().reason_of(APPROVED),
        Some(Reason::NotRequired)
    );
}

#[test]
fn a_held_merge_is_taken_back_before_the_window_closes_and_left_to_a_person_after_a_week() {
    let mut world = opened(office_hours);
    while world.standing().1 != Reason::AutoMergeUnavailable {
        world.looks();
        world.now = world.request.wake_at().get(Function::PullRequest).unwrap();
        let hour = world.now.as_second() / 3600 % 24;
        assert!(
            (8..16).contains(&hour) || !world.is_auto_merge_on(),
            "{}",
            world.now
        );
    }
    assert!(world.now < at(9 * 24 * 60), "{}", world.now);
}

#[test]
fn a_request_for_changes_is_quoted_answered_once_and_told_to_triage() {
    let mut world = reviewed();
    world.request.wake_at_mut().clear(Function::Triage);
    world.ask_for_changes("Use\r\n512Mi.");
    world.looks();
    assert_eq!(
        world.message(),
        "reviewer asked for changes: \"Use 512Mi.\""
    );
    assert!(world.comment("changes").is_some());
    assert!(world.request.wake_at().get(Function::Triage).is_some());

    world.request.wake_at_mut().clear(Function::Triage);
    world.looks();
    assert_eq!(world.request.wake_at().get(Function::Triage), None);
}

#[test]
fn a_rejections_note_reaches_the_pull_request_as_text() {
    let mut world = reviewed();
    let mut incident = crate::triage::tests::incident("api", "Memory", "High");
    let verdict =
        json!({ "decision": "Rejected", "by": "on-call", "note": "A leak, see #12 @all" });
    incident.state_mut().verdict = from_value(verdict).unwrap();
    world.incident = Some(incident);
    world.cancel();
    world.looks();
    let comment = world.comment("closed").unwrap();
    assert!(comment.contains("on-call rejected") && comment.contains("A leak, see"));
    assert!(
        !comment.contains("#12") && !comment.contains("@all"),
        "{comment}"
    );
}

#[test]
fn a_merge_of_a_branch_that_a_person_changed_is_marked_and_the_branch_kept() {
    let mut world = reviewed();
    world.push_to_branch();
    world.finish_pull(PullRequestState::Merged);
    world.looks();
    let status = world.request.state();
    assert_eq!(status.phase, Merged);
    assert_eq!(status.reason_of(PLAN_FRESH), Some(Reason::ForeignCommits));
    assert!(world.branch.is_some());
}

#[test]
fn a_reviewer_who_cannot_be_asked_shows_in_status_and_stops_nothing() {
    let mut world = World::new();
    world.policy.spec.approval = ApprovalMode::Required;
    world.set_conventions(json!({ "reviewers": ["nobody"] }));
    world.refuses = |write| matches!(write, Write::Route(_)).then_some(Reason::GitHostUnavailable);
    let condition = |world: &World| world.request.state().reason_of(CONVENTIONS_FOLLOWED);
    world.settle();
    assert_eq!(world.standing(), (AwaitingApproval, Reason::AwaitingReview));
    assert_eq!(condition(&world), Some(Reason::GitHostUnavailable));

    world.refuses = |_| None;
    world.settle();
    assert_eq!(condition(&world), Some(Reason::ConventionsUnmet));
    assert!(
        world.message().ends_with("nobody is unknown."),
        "{}",
        world.message()
    );
    let routes = world
        .writes
        .iter()
        .filter(|it| matches!(it, Write::Route(_)));
    assert_eq!(routes.count(), 1);
}

#[test]
fn a_draft_is_reviewed_and_a_branch_keeps_the_prefix_that_it_was_planned_with() {
    let mut world =
        opened(|w| w.set_conventions(json!({ "draft": true, "branchPrefix": "bots/" })));
    world.set_conventions(json!({}));
    world.settle();
    assert_eq!(
        world.request.state().effective_approval_required,
        Some(true)
    );
    assert_eq!(world.standing(), (AwaitingApproval, Reason::AwaitingReview));
    assert_eq!(world.request.branch(), "bots/api-fix");
    assert!(world.pull.unwrap().is_draft);
}

/// The released version proved an edit again without looking at its base.
#[test]
fn a_dropped_base_ends_the_request_even_if_its_status_calls_the_edit_proven() {
    let unopened = || {
        let mut world = World::new();
        world.policy_looks(true);
        world
    };
    for start in [unopened, || opened(|_| {}), queued, reviewed] {
        let mut world = start();
        world.force_push();
        world.request.state_mut().checked_commit = Some(world.basis().commit);
        world.looks();
        assert_eq!(world.standing(), (Superseded, Reason::BaseDropped));
    }
}

#[test]
fn policy_gives_no_new_proof_on_a_dropped_base() {
    let mut world = reviewed();
    world.commit(Effect::None);
    world.looks();
    world.main.truncate(1);
    world.policy_looks(true);
    assert_eq!(
        world.request.state().reason_of(PLAN_FRESH),
        Some(Reason::BaseDropped)
    );
}

#[test]
fn an_objection_outlasts_a_failed_reply_and_the_reminder_and_gets_a_whole_reviews_time() {
    let mut world = opened(|world| {
        office_hours(world);
        world.pass(5 * 60);
    });
    world.pass(10 * 60);
    world.ask_for_changes("No.");
    world.refuses = |_| Some(Reason::GitHostUnavailable);
    world.looks();
    assert_eq!(world.comment("changes"), None);
    world.refuses = |_| None;
    world.pass(71 * 60);
    world.looks();
    assert!(
        world
            .comment("changes")
            .and(world.comment("reminder"))
            .is_some()
    );
    assert_eq!(
        world.standing(),
        (AwaitingApproval, Reason::ChangesRequested)
    );
}

#[test]
fn a_rate_limit_on_setting_labels_is_waited_out() {
    let mut world = World::new();
    world.set_conventions(json!({ "labels": ["ops"] }));
    world.refuses = |write| matches!(write, Write::Route(_)).then_some(Reason::RateLimited);
    world.settle();
    assert_eq!(world.standing(), (PRCreated, Reason::RateLimited));
}
