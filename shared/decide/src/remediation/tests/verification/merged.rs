use stanch_api::Edit;

use super::*;
use crate::remediation::{
    result,
    verification::{Files, Planned},
};

fn files(text: &str) -> Files {
    [("api.yaml".to_owned(), text.to_owned())].into()
}

/// Gives `read` the plan that puts `new` in the place of every `old`.
fn with_plan<T>(
    action: &Action,
    base: &str,
    (old, new): (&str, &str),
    read: impl Fn(Planned) -> T,
) -> T {
    let edit = |(start, _)| Edit {
        path: "api.yaml".into(),
        blob: None,
        start,
        end: start + old.len(),
        replacement: new.into(),
    };
    let edits: Vec<_> = base.match_indices(old).map(edit).collect();
    read(Planned {
        action,
        edits: &edits,
        base: files(base),
    })
}

const BASE: &str =
    "image: shop/api:2.0\nrequests:\n  memory: 64Mi\nlimits:\n  memory: 256Mi\nport: 80\n";
const RAISE: (&str, &str) = ("256Mi", "384Mi");

#[test]
fn the_merged_limit_is_what_stands_where_stanch_wrote() {
    let with = |value| BASE.replace("256Mi", value);
    for (merged, expected) in [
        (with("384Mi"), Some("384Mi")),
        (with("512Mi"), Some("512Mi")),
        (with("128Mi"), Some("128Mi")),
        (with("\"1Gi\" # 384Mi was too tight\n  cpu: 1"), Some("1Gi")),
        (with("512Mi").replace("64Mi", "128Mi"), Some("512Mi")),
        (with("384Mi").replace("64Mi", "300Mi"), Some("384Mi")),
        (
            "requests: {memory: 64Mi}\r\nlimits: {memory: 512Mi}\r\n".into(),
            Some("512Mi"),
        ),
        (with("256Mi"), None),
        (with("0.25Gi"), None),
        (with("512m"), None),
        (with("${LIMIT}"), None),
        (BASE.replace("limits:\n  memory: 256Mi\n", ""), None),
        (String::new(), None),
    ] {
        let found = with_plan(&limit("384Mi"), BASE, RAISE, |plan| {
            plan.action_in(&files(&merged))
        });
        assert_eq!(found, expected.map(limit), "{merged}");
    }
}

#[test]
fn every_action_and_form_of_edit_is_read_back() {
    let guaranteed =
        |to| memory(json!({ "desired": to, "previousRequest": "256Mi", "desiredRequest": to }));
    let both = "requests: {memory: 256Mi}\nlimits: {memory: 256Mi}\n";
    let (layer, added) = (
        "values:\n  tag: 2.0\n",
        "values:\n  limits:\n    memory: 384Mi\n",
    );
    for (action, base, edit, merged, expected) in [
        (
            guaranteed("384Mi"),
            both,
            RAISE,
            "requests: {memory: 1Gi}\nlimits: {memory: 1Gi}\n",
            Some(guaranteed("1Gi")),
        ),
        (
            guaranteed("384Mi"),
            both,
            RAISE,
            "requests: {memory: 384Mi}\nlimits: {memory: 1Gi}\n",
            Some(limit("1Gi")),
        ),
        (
            limit("384Mi"),
            layer,
            ("values:\n", added),
            "values:\n  limits:\n    memory: 1Gi\n  tag: 2.0\n",
            Some(limit("1Gi")),
        ),
        (limit("384Mi"), layer, ("values:\n", added), layer, None),
        (
            limit("384Mi"),
            "literals: [LIMIT=256Mi]",
            RAISE,
            "literals: [LIMIT=1Gi]",
            Some(limit("1Gi")),
        ),
        (
            replicas("Hpa", 6),
            "min: 2\nmax: 4\n",
            ("4", "6"),
            "min: 6\nmax: 10\n",
            Some(replicas("Hpa", 10)),
        ),
        (
            replicas("Keda", 6),
            "max: 4\n",
            ("4", "6"),
            "max: 5000\n",
            None,
        ),
        (
            image("shop/api:1.0"),
            BASE,
            ("2.0", "1.0"),
            "image: shop/api:1.9\n",
            Some(image("shop/api:1.9")),
        ),
        (
            image("shop/api:1.0"),
            layer,
            ("2.0", "1.0"),
            "values:\n  tag: '2.1'\n",
            Some(image("shop/api:2.1")),
        ),
        (image("shop/api:1.0"), layer, ("2.0", "1.0"), layer, None),
        (
            image("shop/api:1.0"),
            layer,
            ("2.0", "1.0"),
            "values:\n  tag: *latest\n",
            None,
        ),
    ] {
        let found = with_plan(&action, base, edit, |plan| plan.action_in(&files(merged)));
        assert_eq!(found, expected, "{merged}");
    }
}

#[test]
fn a_value_that_the_branch_had_before_the_merge_is_not_the_reviewers() {
    let [ours, theirs] = ["384Mi", "512Mi"].map(Some);
    for (ancestors, expected) in [
        (&[None][..], true),
        (&[ours], true),
        (&[theirs, ours], true),
        (&[theirs, None], false),
        (&[theirs, theirs], false),
    ] {
        let shown: Vec<_> = ancestors.iter().map(|it| it.map(limit)).collect();
        let came = |plan: Planned| plan.came_with_merge(&limit("512Mi"), &shown);
        assert_eq!(
            with_plan(&limit("384Mi"), BASE, RAISE, came),
            expected,
            "{ancestors:?}"
        );
    }
}

#[test]
fn the_edit_is_alone_only_if_nothing_else_in_its_files_changed_since_the_last_good_commit() {
    let newer = BASE.replace("2.0", "3.0");
    for (before, after, expected) in [
        (BASE, BASE.replace("256Mi", "384Mi # more"), true),
        (&newer, newer.replace("256Mi", "384Mi"), true),
        (BASE, newer.replace("256Mi", "384Mi"), false),
        (BASE, newer.clone(), false),
        (BASE, BASE.replace("256Mi", "1Gi"), false),
    ] {
        let action = limit("384Mi");
        let is_all = |plan: Planned| plan.is_all_between(&action, &files(before), &files(&after));
        assert_eq!(with_plan(&action, BASE, RAISE, is_all), expected, "{after}");
    }
}

#[test]
fn the_merged_value_is_verified_named_and_reverted_in_place_of_the_planned_one() {
    let guaranteed = memory(
        json!({ "desired": "384Mi", "previousRequest": "256Mi", "desiredRequest": "384Mi" }),
    );
    let crashing = || deployment("512Mi", 1, 0, &crashed("app"));
    for (planned, merged, live, expected, says) in [
        (
            limit("384Mi"),
            "512Mi",
            healthy("512Mi"),
            (Phase::Succeeded, Reason::Stable, false),
            "that held is the reviewer's",
        ),
        (
            limit("384Mi"),
            "384Mi",
            healthy("384Mi"),
            (Phase::Succeeded, Reason::Stable, false),
            "that held is Stanch's own",
        ),
        (
            limit("384Mi"),
            "512Mi",
            healthy("1Gi"),
            (Phase::Expired, Reason::ValueNotLive, false),
            "that was merged is the reviewer's",
        ),
        (
            limit("384Mi"),
            "512Mi",
            crashing(),
            (Phase::Failed, Reason::WorkloadUnhealthy, true),
            "that was checked is the reviewer's",
        ),
        (
            guaranteed,
            "512Mi",
            crashing(),
            (Phase::Failed, Reason::WorkloadUnhealthy, false),
            "that was checked is the reviewer's",
        ),
    ] {
        let mut request = just_merged(planned);
        let show = |minute| {
            let merged = (minute == 0).then(|| limit(merged));
            (
                live.clone(),
                Delivery {
                    merged,
                    ..applied()
                },
            )
        };
        assert_eq!(run(&mut request, show), expected);
        let revert = revert_for(&request);
        let comment = result::comment(&request, revert.as_ref());
        assert!(
            comment.contains(says) && comment.contains(merged),
            "{comment}"
        );
        assert!(revert.is_none_or(|revert| revert.spec.action == limit(merged).inverse()));
    }
}
