//! What a message says, in each receiver's format.

use super::*;

fn every_format(notice: &Notice) -> Vec<String> {
    let thread = schedule::thread_for(&incident("api", "Memory", "High"), "c", false);
    let bodies = [
        format::slack(notice),
        format::pager_duty(notice, Purpose::Open, &thread, at(0)),
        format::pager_duty(notice, Purpose::Update, &thread, at(0)),
        format::generic(notice, at(0)),
        format::teams(notice),
        format::discord(notice),
        json!(format::issue(notice)),
    ];
    bodies.iter().map(ToString::to_string).collect()
}

fn notice_saying(text: &str) -> Notice {
    let mut incident = incident("api", "Memory", "High");
    incident.spec.reason = text.chars().take(128).collect();
    incident.spec.symptom = Some(text.into());
    Notice::about(&[&incident], "c", Some("prod-eu"))
}

#[test]
fn a_workload_s_words_stay_text() {
    let notice =
        notice_saying("<!channel> @everyone [x](https://x.test) ```\n/close\nCloses #1 **a**");
    assert!(
        !notice.title.contains(['@', '#', '<', '`', '\n']),
        "{}",
        notice.title
    );
    let slack = format::slack(&notice).to_string();
    assert!(slack.contains("&lt;!channel&gt;") && !slack.contains('<'));
    assert!(!slack.contains(r#""type":"mrkdwn""#));
    let discord = format::discord(&notice);
    assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));
    let field = discord["embeds"][0]["fields"][0]["value"].as_str().unwrap();
    assert!(
        field.starts_with(r"\<!channel\> \@everyone \[x\]"),
        "{field}"
    );
    assert!(
        !format::teams(&notice)
            .to_string()
            .contains(r#""TextBlock""#)
    );
    let issue = format::issue(&notice);
    assert!(issue.contains("````text\n<!channel>"), "{issue}");
    assert!(
        !["@everyone", "#1", "\n/close"]
            .iter()
            .any(|live| issue.contains(live))
    );
}

#[test]
fn long_text_is_cut_to_each_receiver_s_limits() {
    let notice = notice_saying(&"é<".repeat(5000));
    let slack = format::slack(&notice);
    let length = |text: &Value| text.as_str().unwrap().chars().count();
    assert!(length(&slack["blocks"][0]["text"]["text"]) <= 150);
    let section = &slack["blocks"][1]["text"]["text"];
    assert!(length(section) <= 3000);
    assert!(
        ["&lt;…", "é…"]
            .iter()
            .any(|end| section.as_str().unwrap().ends_with(end))
    );
    assert!(length(&format::discord(&notice)["embeds"][0]["fields"][0]["value"]) <= 1024);
}

#[test]
fn a_secret_in_any_field_is_redacted_in_every_format() {
    let notice = notice_saying("login failed: password=correct-horse-9");
    for body in every_format(&notice) {
        assert!(
            body.contains("login failed") && !body.contains("horse"),
            "{body}"
        );
    }
}

fn annotated(owner: &str, runbook: &str) -> Value {
    json!({ "metadata": { "annotations": { "stanch.dev/owner": owner, "stanch.dev/runbook": runbook } } })
}

#[test]
fn every_format_names_the_cluster_the_owner_and_the_runbook() {
    let mut office = Office::new("Slack");
    let namespace = annotated("platform", "https://wiki.test/shop");
    office.around.profile = Some(Profile::of(&annotated("payments", ""), &namespace));
    (0..2).for_each(|_| _ = office.open("High", Found::Escalated));
    let all: Vec<_> = office.incidents.iter().collect();
    for about in [&all[..1], &all[..]] {
        let notice = Notice::about(about, "c", Some("prod-eu"));
        assert!(notice.title.ends_with(" in prod-eu"));
        for body in every_format(&notice) {
            for part in ["prod-eu", "payments", "https://wiki.test/shop"] {
                assert!(body.contains(part), "{part} is missing from {body}");
            }
        }
    }
}

#[test]
fn only_a_web_address_with_no_credential_is_linked_as_a_runbook() {
    let page = "https://wiki.test/Shop-1f0c9a7be35d4c28a6b1d94e07c3f852";
    for (given, linked) in [
        (page, Some(page)),
        (
            "https://wiki.test/a?page=oom#steps",
            Some("https://wiki.test/a?page=oom#steps"),
        ),
        (
            "https://wiki.test/a?password=correct-horse-9",
            Some("https://wiki.test/a"),
        ),
        ("https://me:correct-horse-9@wiki.test/a", None),
        ("javascript:alert(1)", None),
        ("https://wiki.test/a b", None),
        ("https://", None),
    ] {
        let profile = Profile::of(&annotated("", given), &Value::Null);
        assert_eq!(profile.ownership.runbook.as_deref(), linked, "{given}");
    }
}

#[test]
fn a_digest_gives_each_cause_and_links_only_open_pull_requests_by_workload() {
    let mut office = Office::new("Slack");
    for (index, phase) in ["AwaitingApproval", "Cancelled", "Merged"]
        .iter()
        .enumerate()
    {
        office.around.requests.clear();
        office.open("High", Found::Proposed);
        let mut status = with_pull_request(phase);
        status["pullRequest"]["url"] = format!("https://git.test/pull/{index}").into();
        office.around.requests = vec![request("fix", 0, status)];
        office.change(index, |incident, _| {
            let found = incident.state_mut().hypothesis.as_mut().unwrap();
            found.cause = format!("Cause {index}.").into();
        });
    }
    let notice = Notice::about(&office.incidents.iter().collect::<Vec<_>>(), "c", None);
    let labels: Vec<_> = notice.links.iter().map(|link| &link.label).collect();
    assert_eq!(labels, ["Pull request 0 for Deployment shop/app-0"]);
    for body in every_format(&notice) {
        assert!(
            (0..3).all(|n| body.contains(&format!("Cause {n}."))),
            "{body}"
        );
    }
}

#[test]
fn the_largest_digest_fits_a_discord_embed() {
    let incidents: Vec<_> = (0..30)
        .map(|number| {
            let mut incident =
                incident(&format!("{}{number}", "long-".repeat(40)), "Memory", "High");
            incident.spec.symptom = Some("a_b ".repeat(250).into());
            let runbook = format!("https://wiki.test/{number}/{}", "page/".repeat(90));
            let profile = Profile::of(&annotated(&"team ".repeat(60), &runbook), &Value::Null);
            incident.state_mut().ownership = Some(profile.ownership);
            incident
        })
        .collect();
    let notice = Notice::about(&incidents.iter().collect::<Vec<_>>(), "c", Some("prod-eu"));
    let embed = &format::discord(&notice)["embeds"][0];
    let fields = embed["fields"].as_array().unwrap().iter();
    let texts = fields.flat_map(|field| [&field["name"], &field["value"]]);
    let texts = texts.chain([&embed["title"], &embed["description"]]);
    let length: usize = texts.map(|it| it.as_str().unwrap().chars().count()).sum();
    assert!(length <= 6000, "{length}");
}
