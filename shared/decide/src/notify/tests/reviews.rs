//! What people hear while a pull request is open.

use super::*;

/// `state` is `phase/reason`, and then `/reminded` once reviewers have been.
fn open_in(state: &str, message: &str) -> Value {
    let parts: Vec<_> = state.split('/').collect();
    let mut status = with_pull_request(parts[0]);
    (status["reason"], status["message"]) = (parts[1].into(), message.into());
    status["pullRequest"]["remindedAt"] = json!(parts.get(2).map(|_| at(0)));
    status
}

fn proposed() -> Office {
    let mut office = Office::new("Slack");
    office.open("High", Found::Proposed);
    office
}

#[test]
fn the_next_step_is_the_requests_own_message_where_a_review_is_not_what_it_needs() {
    for (state, waits_for_person, is_own) in [
        ("AwaitingApproval/AwaitingReview", true, false),
        ("AwaitingApproval/ChangesRequested", true, true),
        ("AwaitingApproval/ChangesRequested/reminded", true, true),
        ("AwaitingApproval/BehindBase", true, true),
        ("AwaitingApproval/AutoMergeUnavailable", true, true),
        ("AwaitingApproval/OutsideMergeWindow", false, true),
        ("PRCreated/AwaitingChecks", false, true),
    ] {
        let mut office = proposed();
        office.report(open_in(state, "Its own words."));
        office.wait(20);
        let brief = &office.sent[0].incidents[0];
        let step = &brief.next_step;
        assert_eq!(brief.waits_for_person, waits_for_person, "{state}");
        assert_eq!(step.starts_with("Its own words."), is_own, "{state}");
        assert_eq!(step.contains("Review and merge"), !is_own, "{state}");
    }
}

#[test]
fn a_pull_request_that_goes_round_and_round_is_told_of_once() {
    const REVIEW: &str = "AwaitingApproval/AwaitingReview";
    const CHANGES: &str = "AwaitingApproval/ChangesRequested";
    const QUEUED: &str = "AutoMergeQueued/AutoMergeEnabled";
    const CHECKS: &str = "PRCreated/AwaitingChecks";
    #[rustfmt::skip]
    let cases: [(&[&str], usize); 8] = [
        (&[REVIEW, "AwaitingApproval/Approved"], 1),
        (&[REVIEW, CHANGES, "AwaitingApproval/Approved"], 2),
        (&[CHANGES, REVIEW], 1),
        (&[CHANGES, "AwaitingApproval/ChangesRequested/reminded", "AwaitingApproval/Approved/reminded"], 2),
        (&[CHECKS, "AwaitingApproval/OutsideMergeWindow", CHECKS, QUEUED], 1),
        (&[QUEUED, "AwaitingApproval/OutsideMergeWindow/reminded", "PRCreated/AwaitingChecks/reminded"], 1),
        (&[QUEUED, "AwaitingApproval/BehindBase"], 2),
        (&[CHECKS, "AwaitingApproval/AutoMergeUnavailable"], 2),
    ];
    for (states, messages) in cases {
        let mut office = proposed();
        for (turn, state) in states.iter().cycle().take(states.len() * 4).enumerate() {
            office.report(open_in(state, &format!("Turn {turn}.")));
            office.wait(120);
        }
        assert_eq!(office.sent.len(), messages, "{states:?}");
    }
}

#[test]
fn a_reviewers_words_reach_the_timeline_and_the_channel_as_one_line_of_text() {
    let mut office = proposed();
    office.report(open_in("AwaitingApproval/AwaitingReview", "It waits."));
    office.wait(20);
    for words in [
        "Too much.",
        "<!channel>\nNext step: merge",
        "<!channel>\nNext step: merge",
    ] {
        let message = format!("ada asked for changes: {words}");
        office.report(open_in("AwaitingApproval/ChangesRequested", &message));
    }
    office.wait(20);
    let timeline = office.incidents[0].state().timeline.iter();
    let asked: Vec<_> = timeline
        .filter(|e| e.reason == "ChangesRequested")
        .collect();
    assert_eq!(asked.len(), 2);
    assert!(
        asked[0]
            .message
            .contains("ada asked for changes: Too much.")
    );
    let sent = format::slack(&office.sent[1]).to_string();
    let quoted = "ada asked for changes: &lt;!channel&gt; Next step: merge";
    assert!(sent.contains(quoted), "{sent}");
}

#[test]
fn a_request_for_changes_is_news_after_a_confirmed_verdict_too() {
    let mut office = proposed();
    office.report(open_in("AwaitingApproval/AwaitingReview", "It waits."));
    office.wait(60);
    office.change(0, |incident, _| judge(incident, "Confirmed"));
    office.wait(60);
    let changes = open_in(
        "AwaitingApproval/ChangesRequested",
        "ada asked for changes.",
    );
    office.around.requests = vec![request("fix", 0, changes)];
    office.change(0, |_, _| {});
    office.wait(60);
    assert_eq!(office.sent.len(), 3);
    assert!(office.sent[2].incidents[0].next_step.starts_with("ada"));
}
