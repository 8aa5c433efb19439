//! Titles, commit messages, reviewers and merge windows.

use stanch_api::Conventions;

use super::{world::World, *};
use crate::remediation::{
    conventions::{commit_message, effective, routing, title},
    description,
    pull::Background,
    windows::Window,
};

fn conventions(value: Value) -> Conventions {
    from_value(value).unwrap()
}

#[test]
fn a_policy_overrides_field_by_field_and_an_empty_list_clears() {
    let mut world = World::new();
    world.set_conventions(json!({ "labels": ["ops"], "reviewers": ["sre"], "draft": true }));
    let own = conventions(json!({ "reviewers": [], "draft": false }));
    world.policy.spec.git_ops.pull_requests = Some(own);
    assert_eq!(
        effective(&world.settings.spec.repositories[0], Some(&world.policy)),
        conventions(json!({ "labels": ["ops"], "reviewers": [], "draft": false }))
    );
}

#[test]
fn an_annotation_adds_reviewers_and_teams_and_only_names_get_through() {
    let listed = conventions(json!({ "reviewers": ["@Lead"], "teams": ["sre"] }));
    let annotation = " @lead,dev-1 ,\r\n@acme/shop ../x";
    let workload = json!({ "metadata": { "annotations": { "stanch.dev/reviewers": annotation } } });
    let (routing, problems) = routing(&listed, &[&workload]);
    assert_eq!(routing.reviewers, ["Lead", "dev-1"]);
    assert_eq!(routing.teams, ["sre", "acme/shop"]);
    assert_eq!(
        problems,
        ["\"../x\" in stanch.dev/reviewers is no name of a user or team"]
    );
}

#[test]
fn a_commit_follows_its_templates_and_a_sign_off_stays_among_the_trailers() {
    const TRAILERS: &str = "Stanch-Request: shop/fix\nStanch-Plan: \n";
    const CHANGE: &str = "memory limit of app: 256Mi → 384Mi";
    for (set, expected) in [
        (json!({}), format!("shop/api: Raise {CHANGE}\n\n")),
        (
            json!({ "title": "fix({name}): {change}\n" }),
            format!("fix(api): raise {CHANGE}\n\n"),
        ),
        (
            json!({ "title": "fix: {kind}", "commitMessage": "{title}\r\n\r\nSigned-off-by: Stanch <stanch@example.com>\r\n" }),
            "fix: Deployment\n\nSigned-off-by: Stanch <stanch@example.com>\n".into(),
        ),
        (
            json!({ "commitMessage": "chore: size\n\nSee the incident: {incident}" }),
            "chore: size\n\nSee the incident: api\n\n".into(),
        ),
    ] {
        let message = commit_message(&request("fix", 0, json!({})), &conventions(set));
        assert_eq!(message.as_str(), expected + TRAILERS);
    }
}

#[test]
fn a_title_keeps_the_change_however_long_the_names_are() {
    let image = |tag| format!("registry.example.com/{}:{tag}", "team/".repeat(60));
    let rollback =
        json!({ "container": "app", "previous": image("v2.0.0"), "desired": image("v1.9.0") });
    let rollback = json!({ "type": "RollbackImage", "rollbackImage": rollback });
    for (action, end) in [
        (None, "Raise memory limit of app: 256Mi → 384Mi"),
        (Some(rollback), ":v1.9.0"),
    ] {
        let mut request = request("fix", 0, json!({}));
        request.spec.target_ref.name = "a".repeat(240);
        request.spec.action = action.map_or(request.spec.action, |it| from_value(it).unwrap());
        let title = title(&request, &Conventions::default());
        assert!(
            title.len() <= 240 && title.starts_with("shop/aaaa") && title.ends_with(end),
            "{title}"
        );
    }
}

#[test]
fn a_third_raise_tells_of_the_first_two() {
    let earlier = |minute, merge| {
        let status = json!({ "phase": "Failed", "message": "Killed again.", "pullRequest": pull_request(merge) });
        request("earlier", minute, status)
    };
    let background = Background {
        history: vec![
            earlier(-9, Some("a")),
            earlier(-5, Some("b")),
            earlier(-3, None),
            earlier(-20_000, Some("c")),
        ],
        incident: None,
        cluster: Some("prod-eu".into()),
    };
    let body = description::body(&request("fix", 0, json!({})), &background);
    assert!(body.contains("Cluster: `prod-eu`"), "{body}");
    assert!(
        body.contains("This is change number 3 to this target in 7 days."),
        "{body}"
    );
    assert_eq!(
        body.matches("in <https://git.example.com/1>. Failed: Killed again.")
            .count(),
        2
    );
}

#[test]
fn a_window_follows_its_zone_across_midnight_and_a_change_of_clocks() {
    let window = |days: &[&str], start, end, zone| json!({ "days": days, "start": start, "end": end, "timeZone": zone });
    let time = |text: &str| format!("2030-{text}Z").parse().unwrap();
    let (open, closed) = (
        |at| Window::OpenUntil(time(at)),
        |at| Window::ClosedUntil(time(at)),
    );
    let office = window(&["Mon", "Fri"], "09:00", "17:00", "Europe/Berlin");
    let night = window(&["Fri"], "22:00", "06:00", "America/New_York");
    let day = |day| window(&[day], "00:00", "24:00", "Pacific/Auckland");
    // 29 March is a Friday, and Berlin's clocks change on the Sunday after it.
    for (windows, now, expected) in [
        (json!([]), "03-29T07:59", Window::Always),
        (json!([office]), "03-29T07:59", closed("03-29T08:00")),
        (json!([office]), "03-29T08:00", open("03-29T16:00")),
        (json!([office]), "03-29T16:00", closed("04-01T07:00")),
        (json!([night]), "03-30T09:00", open("03-30T10:00")),
        (json!([night]), "03-30T10:00", closed("04-06T02:00")),
        (
            json!([day("Sat"), day("Sun")]),
            "03-29T12:00",
            open("03-31T11:00"),
        ),
        (
            json!([window(&[], "09:00", "17:00", "Mars/Olympus")]),
            "03-29T12:00",
            Window::Never,
        ),
    ] {
        let parsed: Vec<_> = from_value(windows.clone()).unwrap();
        assert_eq!(Window::at(&parsed, time(now)), expected, "{windows} {now}");
    }
}
