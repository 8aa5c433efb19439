//! When a page begins, whom it covers, and when it ends.

use stanch_api::{incident_condition::RECOVERED, names};

use super::*;
use Purpose::{End, Open, Update};

impl Office {
    /// Changes an incident as `triage` would have, and tells the channels.
    fn set(&mut self, index: usize, change: impl FnOnce(&mut Incident, Timestamp)) {
        let incident = &mut self.incidents[index];
        change(incident, self.now);
        let audience = Audience {
            channels: &self.around.channels,
            named: &[],
            profile: None,
        };
        announce(incident, audience, Change::Moved, self.now);
    }

    fn happens(&mut self, index: usize, what: &str) {
        self.set(index, |incident, now| match what {
            "recovers" | "fails" => {
                let conditions = &mut incident.state_mut().conditions;
                conditions.set(RECOVERED, what == "recovers", "Seen", "", now);
            }
            "is ended" => {
                let annotations = incident.annotations_mut();
                annotations.insert(names::END_PAGE_ANNOTATION.into(), "true".into());
            }
            "is deleted" => incident.metadata.deletion_timestamp = Some(Time(now)),
            "turns Critical" => incident.state_mut().severity = Some(Severity::Critical),
            "gets a pull request" => {
                let request = json!({
                    "name": "fix", "change": "more", "phase": "AwaitingApproval", "since": now,
                    "pullRequestURL": "https://git.test/pull/7",
                });
                incident.state_mut().remediation = serde_json::from_value(request).unwrap();
            }
            decision => {
                judge(incident, decision);
                let status = incident.state_mut();
                status.phase = stanch_api::IncidentPhase::Resolved;
                status.resolved_at = Some(Time(now));
            }
        });
    }

    /// One High incident that the channel has heard of, and then each of these a minute apart.
    fn lives_through(mut self, story: &[&str]) -> Self {
        self.open("High", Found::Escalated);
        for what in ["fails"].iter().chain(story) {
            self.happens(0, what);
            self.wait(60);
        }
        self
    }

    fn open_fault(&mut self, class: &str, severity: &str, symptom: &str) {
        let index = self.incidents.len();
        let mut new = incident(&format!("app-{index}"), class, severity);
        new.spec.symptom = Some(symptom.into());
        new.state_mut().phase = stanch_api::IncidentPhase::Hypothesized;
        self.incidents.push(new);
        self.set(index, |_, _| {});
    }

    fn purposes(&self) -> Vec<Purpose> {
        self.events.iter().map(|(purpose, _)| *purpose).collect()
    }

    fn pages(&self) -> usize {
        let opened = self.events.iter().filter(|(purpose, _)| *purpose == Open);
        let keys: std::collections::BTreeSet<_> = opened.map(|(_, key)| key).collect();
        keys.len()
    }
}

#[test]
fn a_page_lasts_until_the_workload_recovers_or_a_person_ends_it() {
    #[rustfmt::skip]
    let cases: [(&[&str], &[Purpose]); 14] = [
        (&["gets a pull request"], &[Update]),
        (&["recovers"], &[End]),
        (&["recovers", "gets a pull request", "Quiet"], &[End]),
        (&["recovers", "fails", "recovers", "fails"], &[End, Open, End, Open]),
        (&["Confirmed"], &[Update]),
        (&["Confirmed", "recovers"], &[Update, End]),
        (&["Confirmed", "recovers", "fails"], &[Update, End, Open]),
        (&["Confirmed", "is ended"], &[Update, End]),
        (&["is ended", "gets a pull request", "turns Critical"], &[End]),
        (&["Rejected"], &[End]),
        (&["Fixed"], &[End]),
        (&["is deleted"], &[End]),
        (&["recovers", "is deleted"], &[End]),
        (&["turns Critical", "recovers"], &[End, Open, End]),
    ];
    for (story, later) in cases {
        let office = Office::new("PagerDuty").lives_through(story);
        assert_eq!(office.purposes(), [&[Open], later].concat(), "{story:?}");
        let opened = office.purposes().iter().filter(|it| **it == Open).count();
        assert_eq!(office.pages(), opened, "{story:?}");
    }
}

#[test]
fn a_room_hears_of_each_recovery_and_relapse() {
    #[rustfmt::skip]
    let cases: [(&[&str], &[&str]); 6] = [
        (&["recovers", "Quiet"], &["Recovered"]),
        (&["recovers", "Fixed"], &["Recovered", "Resolved"]),
        (&["recovers", "fails", "recovers"], &["Recovered", "High, failing again", "Recovered"]),
        (&["Confirmed", "recovers"], &["Confirmed, still failing", "Resolved"]),
        (&["turns Critical", "is ended"], &["Critical"]),
        (&["Rejected", "recovers"], &["Resolved"]),
    ];
    for (story, later) in cases {
        let office = Office::new("Slack").lives_through(story);
        let titles = office.titles();
        let states = titles.iter().map(|it| it[1..].split(']').next().unwrap());
        assert_eq!(
            states.collect::<Vec<_>>(),
            [&["High"], later].concat(),
            "{story:?}"
        );
        let ids: std::collections::BTreeSet<_> = office.sent.iter().map(|it| &it.id).collect();
        assert_eq!(ids.len(), titles.len(), "{story:?}");
    }
}

#[test]
fn a_recovery_drops_the_old_advice_and_a_confirmed_verdict_does_not() {
    #[rustfmt::skip]
    let cases: [(&[&str], &str, &str, bool); 3] = [
        (&["recovers"], "has recovered", "Raise it", false),
        (&["gets a pull request", "recovers"], "merge it if the fault can return", "Review", true),
        (&["Confirmed"], "Raise it. The workload has not recovered", "Nothing more", true),
    ];
    for (story, said, unsaid, waits) in cases {
        let brief = Brief::of(&Office::new("Slack").lives_through(story).incidents[0]);
        let step = &brief.next_step;
        assert!(step.contains(said) && !step.contains(unsaid), "{step}");
        assert_eq!(brief.waits_for_person, waits, "{story:?}");
    }
}

#[test]
fn an_issue_and_a_slack_thread_last_as_long_as_their_incident() {
    let bot = json!({ "type": "Slack", "slack": { "bot": { "tokenSecretRef": { "name": "t" }, "channel": "c" } } });
    for (spec, last) in [(json!({ "type": "GitIssue" }), End), (bot, Update)] {
        let office = Office::with(spec).lives_through(&["recovers", "fails", "recovers", "Quiet"]);
        assert_eq!(office.purposes(), [Open, Update, Update, Update, last]);
        assert!(office.events.iter().all(|it| it.1 == office.events[0].1));
        let replies = office.sent[1..].iter().map(format::slack_reply);
        let seen_by_all: Vec<_> = replies.map(|it| it["reply_broadcast"] == true).collect();
        assert_eq!(seen_by_all, [false, true, false, false]);
    }
}

#[test]
fn a_critical_fault_is_never_held_back() {
    for r#type in ["Slack", "PagerDuty", "GitIssue"] {
        let mut office = Office::new(r#type);
        (0..9).for_each(|_| office.open_fault("Memory", "Critical", "killed"));
        (0..9).for_each(|_| office.open_fault("Memory", "High", "killed"));
        office.wait(45);
        for _ in 0..8 {
            // It is still being investigated, and the channel is backing off.
            let name = format!("late-{}", office.incidents.len());
            office.incidents.push(incident(&name, "Memory", "Critical"));
            office.change(office.incidents.len() - 1, |_, _| {});
            let later = office.now + SignedDuration::from_mins(5);
            office.around.channels[0].state_mut().retry_at = Some(Time(later));
            office.wait(12);
            assert_eq!(
                office.sent.last().unwrap().incidents[0].name,
                name,
                "{type}"
            );
        }
    }
}

#[test]
fn only_faults_of_one_cause_share_a_page_until_they_are_a_storm() {
    // Faults, seconds between them, and pages.
    for (class, severity, is_same_symptom, count, gap, pages) in [
        ("Memory", "Critical", true, 9, 0, 9),
        ("CrashLoop", "High", true, 9, 0, 9),
        ("ImagePull", "Critical", false, 9, 0, 9),
        ("ImagePull", "Critical", true, 9, 0, 1),
        ("Eviction", "High", true, 9, 20, 1),
        ("Eviction", "High", true, 2, 400, 2),
        ("Memory", "High", true, 80, 0, 1),
        ("Memory", "Critical", true, 80, 0, 1),
        ("Memory", "Critical", true, 24, 12, 21),
    ] {
        let mut office = Office::new("PagerDuty");
        for number in 0..count {
            let symptom = format!("symptom {}", if is_same_symptom { 0 } else { number });
            office.open_fault(class, severity, &symptom);
            office.wait(gap);
        }
        office.wait(12);
        let told: usize = office.sent.iter().map(|it| it.incidents.len()).sum();
        assert_eq!(
            (office.pages(), told),
            (pages, count),
            "{count} of {severity} {class}"
        );
    }
}

#[test]
fn a_shared_page_is_updated_ends_with_its_last_fault_and_never_hides_a_worse_one() {
    let mut office = Office::new("PagerDuty");
    (0..3).for_each(|_| office.open_fault("Eviction", "High", "low on memory"));
    office.wait(20);
    for (index, what, expected) in [
        (1, "gets a pull request", &[Update][..]),
        (0, "turns Critical", &[Open]),
        (1, "recovers", &[]),
        (2, "is deleted", &[End]),
    ] {
        let before = office.events.len();
        office.happens(index, what);
        office.wait(20);
        assert_eq!(&office.purposes()[before..], expected, "{what}");
    }
    assert_eq!(office.pages(), 2);
    assert_eq!(office.events[3].1, office.events[0].1);
}

#[test]
fn what_the_released_version_sent_is_not_sent_again() {
    let thread = json!({ "key": "stanch.dev/digest/app-0", "since": at(0), "shared": true });
    let open = json!({ "channel": "c", "told": ["Hypothesized/escalated"], "thread": thread });
    let closed = json!({ "channel": "c", "told": ["Hypothesized/escalated", "Resolved"] });
    #[rustfmt::skip]
    let cases: [(&str, &Value, &[&str], &[Purpose]); 5] = [
        ("PagerDuty", &open, &["fails"], &[]),
        ("PagerDuty", &open, &["recovers"], &[End]),
        ("PagerDuty", &closed, &["Confirmed", "fails"], &[]),
        ("Slack", &closed, &["Confirmed", "fails"], &[]),
        ("Slack", &closed, &["Confirmed", "recovers"], &[]),
    ];
    for (r#type, stored, story, sent) in cases {
        let mut office = Office::new(r#type);
        office.open("Critical", Found::Escalated);
        let status = office.incidents[0].state_mut();
        status.notifications = vec![serde_json::from_value(stored.clone()).unwrap()];
        status.conditions.remove(RECOVERED);
        for what in story {
            office.happens(0, what);
            office.wait(60);
        }
        assert_eq!(office.purposes(), sent, "{story:?}");
    }
}
