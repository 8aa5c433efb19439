//! How an incident finds its channels, and a channel its incidents.

use stanch_api::names;

use super::{index::Muting, *};

#[test]
fn a_channel_selects_by_the_labels_of_a_workload_its_pods_or_its_namespace() {
    let team = |name: &str| json!({ "metadata": { "labels": { "team": name } } });
    let ours = json!({ "matchLabels": { "team": "a" } });
    let senseless = json!({ "matchExpressions": [{ "key": "team", "operator": "Near" }] });
    let by_pods = json!({ "spec": { "template": team("a") } });
    for (field, selector, workload, namespace, is_told) in [
        ("selector", &ours, team("a"), team("b"), true),
        ("selector", &ours, by_pods, Value::Null, true),
        ("selector", &ours, team("b"), team("a"), false),
        ("selector", &ours, Value::Null, team("a"), false),
        ("selector", &senseless, team("a"), team("a"), false),
        ("namespaceSelector", &ours, Value::Null, team("a"), true),
        ("namespaceSelector", &ours, team("a"), team("b"), false),
    ] {
        let mut office = Office::with(json!({ "type": "PagerDuty", field: selector }));
        office.around.profile = Some(Profile::of(&workload, &namespace));
        office.open("High", Found::Escalated);
        office.wait(20);
        // A page ends even if the labels have changed since.
        office.around.profile = Some(Profile::default());
        office.change(0, |incident, _| judge(incident, "Rejected"));
        office.wait(20);
        assert_eq!(
            office.sent.len(),
            2 * usize::from(is_told),
            "{field} {workload}"
        );
    }
}

#[test]
fn only_one_of_two_senders_gets_a_round_and_a_dead_one_loses_it() {
    let channel = &mut Office::new("Slack").around.channels[0];
    assert!(claim(channel, 0, false, at(0)) && is_claimed(channel, at(0)));
    assert!(
        !claim(channel, 0, false, at(0)),
        "both planned the same round"
    );
    assert!(claim(channel, 0, true, at(0)));
    let ended = Outcome {
        round: Some(1),
        ..Outcome::default()
    };
    ended.record(channel, at(0));
    assert!(!is_claimed(channel, at(0)));
    assert!(!claim(channel, 0, false, at(0)), "its plan has been sent");
    assert!(claim(channel, 1, false, at(0)) && !is_claimed(channel, at(1)));
    assert!(claim(channel, 2, false, at(1)));
    assert!(!claim(channel, 1, true, at(1)), "it was taken over");
}

#[test]
fn labels_and_the_finalizer_follow_from_what_is_owed_and_what_is_open() {
    let owed = json!({ "owedSince": at(0) });
    let paged = json!({ "told": ["Detected"], "thread": { "key": "k", "since": at(0) } });
    let ended = json!({ "told": ["Resolved"] });
    let posted = |failing| json!({ "failing": failing, "thread": { "key": "k", "since": at(0), "message": "C/1" } });
    // Then the minute of its deletion, the debt's label, and whether it is held.
    for (entry, severity, muting, deleted, label, is_held) in [
        (&owed, "High", Muting::Keep, None, Some("ordinary"), false),
        (&owed, "Critical", Muting::Keep, None, Some("urgent"), false),
        (&owed, "High", Muting::Mute("c"), None, Some("muted"), false),
        (
            &owed,
            "High",
            Muting::Mute("d"),
            None,
            Some("ordinary"),
            false,
        ),
        (&paged, "High", Muting::Keep, None, None, true),
        (&paged, "High", Muting::Keep, Some(-14), None, true),
        (&paged, "High", Muting::Keep, Some(-15), None, false),
        (&ended, "High", Muting::Keep, Some(0), None, false),
        (&posted(true), "High", Muting::Keep, None, None, true),
        (&posted(false), "High", Muting::Keep, None, None, false),
    ] {
        let (mut incident, mut entry) = (incident("api", "Memory", severity), entry.clone());
        entry["channel"] = "c".into();
        incident.state_mut().notifications = vec![serde_json::from_value(entry.clone()).unwrap()];
        incident.metadata.deletion_timestamp = deleted.map(|minute| Time(at(minute)));
        incident.metadata.finalizers = deleted.map(|_| vec![names::ALERT_FINALIZER.into()]);
        if let Some(patch) = index::patch(&incident, muting, at(0)) {
            incident.metadata.labels =
                serde_json::from_value(patch["metadata"]["labels"].clone()).unwrap();
            incident.metadata.finalizers =
                serde_json::from_value(patch["metadata"]["finalizers"].clone()).unwrap();
        }
        assert_eq!(
            incident.labels().values().next().map(String::as_str),
            label,
            "{entry}"
        );
        assert_eq!(incident.finalizers().len(), usize::from(is_held), "{entry}");
        assert_eq!(index::patch(&incident, Muting::Keep, at(0)), None);
    }
}
