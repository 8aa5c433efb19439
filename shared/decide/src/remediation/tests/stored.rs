//! A request that the released version left open goes on. The file is one as that version stored it.

use stanch_pulls::{Mergeable, PullRequest, PullRequestState};

use super::{
    world::{Effect, World},
    *,
};

const STORED: &str = include_str!("stored-format-1.json");

#[test]
fn a_stored_request_reads_whole_and_its_merge_is_followed_under_new_conventions() {
    let mut world = World::new();
    world.request = serde_json::from_str(STORED).unwrap();
    let status = world.request.state().clone();
    let stored: Value = serde_json::from_str(STORED).unwrap();
    assert_eq!(json!(status), stored["status"]);

    let (ours, base) = (
        status.pull_request.unwrap(),
        status.source.unwrap().base_commit,
    );
    world.now = status.phase_since.unwrap().0;
    world.policy.metadata =
        from_value(json!({ "name": "shop", "generation": 2, "uid": status.policy_uid })).unwrap();
    world.settings.spec.repositories[0].url = status.plan_repository.unwrap().url;
    world.set_conventions(json!({ "branchPrefix": "bots/" }));
    world.main = vec![(base, Effect::None)];
    world.request.state_mut().checked_delivery = Some(world.basis().delivery_id);
    world.pull = Some(PullRequest {
        head_commit: ours.head_sha,
        base_branch: "main".into(),
        mergeable: Mergeable::Blocked,
        auto_merge: Some(true),
        ..PullRequest::default()
    });
    world.settle();
    assert_eq!(
        world.standing(),
        (Phase::AutoMergeQueued, Reason::AutoMergeEnabled)
    );
    assert_eq!(world.request.branch(), "stanch/free-f89bc5c31105");

    world.finish_pull(PullRequestState::Merged);
    world.looks();
    assert_eq!(world.standing(), (Phase::Merged, Reason::Merged));
}
