use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, Managed, NotificationChannel, Outcome as Found, Severity, Silence,
};

mod finding;
mod pages;
mod reviews;
mod words;

use super::*;
use crate::triage::{
    self, Surroundings,
    tests::{at, conclude, incident, judge, request},
};

/// One channel and its incidents, run on their own timers as the forwarder would.
struct Office {
    around: Surroundings,
    incidents: Vec<Incident>,
    now: Timestamp,
    sent: Vec<Notice>,
    /// The purpose and the thread of each.
    events: Vec<(Purpose, String)>,
    rounds: usize,
}

impl Office {
    fn new(r#type: &str) -> Self {
        Self::with(json!({ "type": r#type }))
    }

    fn with(spec: Value) -> Self {
        let spec = serde_json::from_value(spec).unwrap();
        let mut around = Surroundings::default();
        around.channels.push(NotificationChannel::new("c", spec));
        Self {
            around,
            incidents: Vec::new(),
            now: at(0),
            sent: Vec::new(),
            events: Vec::new(),
            rounds: 0,
        }
    }

    fn change(&mut self, index: usize, change: impl FnOnce(&mut Incident, Timestamp)) {
        change(&mut self.incidents[index], self.now);
        triage::advance(&mut self.incidents[index], &self.around, self.now);
    }

    fn open(&mut self, severity: &str, found: Found) -> usize {
        let index = self.incidents.len();
        self.incidents
            .push(incident(&format!("app-{index}"), "Memory", severity));
        self.change(index, |_, _| {});
        self.change(index, |incident, now| conclude(incident, found, now));
        index
    }

    fn report(&mut self, status: Value) {
        let minute = self.now.duration_since(at(0)).as_mins();
        self.around.requests = vec![request("fix", minute, status)];
        self.change(0, |_, _| {});
    }

    fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.now += SignedDuration::from_secs(1);
            let (now, channel) = (self.now, &mut self.around.channels[0]);
            let is_due = |at: Option<Timestamp>| at.is_some_and(|at| at <= now);
            for incident in &mut self.incidents {
                if is_due(incident.wake_at().get(Function::Notify)) {
                    incident.wake_at_mut().clear(Function::Notify);
                    if let Some(at) = next_look(channel, incident, now) {
                        channel.wake_at_mut().set(Function::Notify, at);
                    }
                }
            }
            if is_due(channel.wake_at().get(Function::Notify)) {
                self.run_round();
            }
        }
    }

    fn run_round(&mut self) {
        self.rounds += 1;
        let (seen, channel) = (self.incidents.clone(), &mut self.around.channels[0]);
        let round = Round::plan(channel, &seen, &self.around.silences, self.now);
        let mut outcome = Outcome {
            again_at: round.again_at,
            ..Outcome::default()
        };
        let mut record = |about: &[&Incident], thread: Option<stanch_api::Thread>| {
            for sent in about {
                let mut incidents = self.incidents.iter_mut();
                let incident = incidents.find(|it| it.uid() == sent.uid()).unwrap();
                record_told(incident, sent, channel, thread.clone(), self.now);
            }
        };
        record(&round.dropped, None);
        for message in &round.messages {
            let covers_others = seen.iter().any(|other| {
                entry(other, "c").is_some_and(|it| it.thread.as_ref() == Some(&message.thread))
                    && message.incidents.iter().all(|it| it.uid() != other.uid())
            });
            if !(message.purpose == Purpose::End && covers_others) {
                let notice = Notice::about(&message.incidents, "c", None);
                self.sent.push(notice);
                self.events
                    .push((message.purpose, message.thread.key.clone()));
            }
            outcome.count(message);
            let is_bot = channel.spec.slack.is_some() && message.purpose == Purpose::Open;
            let posted = is_bot.then(|| format!("C1/{}", self.sent.len()));
            if message.settles {
                record(&message.incidents, message.thread_after(channel, posted));
            }
        }
        outcome.record(channel, self.now);
    }

    fn titles(&self) -> Vec<&str> {
        self.sent
            .iter()
            .map(|notice| notice.title.as_str())
            .collect()
    }
}

fn with_pull_request(phase: &str) -> Value {
    let pull = json!({ "number": 7, "url": "https://git.test/pull/7", "headSHA": "0" });
    json!({ "phase": phase, "pullRequest": pull })
}

#[test]
fn a_fault_that_is_fixed_makes_one_message_and_one_when_it_is_over() {
    let mut office = Office::new("Slack");
    office.open("High", Found::Proposed);
    for (status, seconds) in [
        (json!({ "phase": "Pending" }), 30),
        (with_pull_request("PRCreated"), 2),
        (with_pull_request("AwaitingApproval"), 600),
        (with_pull_request("Merged"), 300),
        (with_pull_request("Succeeded"), 600),
    ] {
        office.report(status);
        office.wait(seconds);
    }
    let subject = "OOMKilled on Deployment shop/app-0";
    assert_eq!(
        office.titles(),
        [format!("[High] {subject}"), format!("[Resolved] {subject}")]
    );
    let first = format::slack(&office.sent[0]).to_string();
    for part in [
        "It needs more.",
        "256Mi → 384Mi",
        "https://git.test/pull/7",
        "Review and merge",
    ] {
        assert!(first.contains(part), "{part} is missing from {first}");
    }
    assert_eq!(office.rounds, 2);
}

#[test]
fn a_slow_investigation_does_not_keep_the_fault_a_secret() {
    let mut office = Office::new("Slack");
    office.incidents.push(incident("api", "Memory", "Critical"));
    office.change(0, |_, _| {});
    office.wait(92);
    assert_eq!(office.sent.len(), 1);
}

#[test]
fn a_new_investigation_that_finds_the_same_says_nothing() {
    let mut office = Office::new("Slack");
    office.open("High", Found::Escalated);
    office.wait(1800);
    office.change(0, |incident, now| {
        incident.state_mut().last_seen = Some(Time(now))
    });
    office.wait(200);
    office.change(0, |incident, now| conclude(incident, Found::Escalated, now));
    office.wait(200);
    assert_eq!(office.sent.len(), 1);
}

#[test]
fn a_fix_that_needs_a_person_is_news_even_after_a_confirmed_verdict() {
    let mut office = Office::new("Slack");
    office.open("High", Found::Proposed);
    office.report(with_pull_request("AwaitingApproval"));
    office.wait(60);
    office.change(0, |incident, _| judge(incident, "Confirmed"));
    office.wait(60);
    office.report(with_pull_request("Failed"));
    office.wait(60);
    assert_eq!(office.sent.len(), 3);
    assert!(office.sent[2].incidents[0].next_step.contains("Failed"));
}

#[test]
fn a_fix_that_did_harm_is_news_even_if_its_revert_is_stuck() {
    let mut office = Office::new("Slack");
    office.open("High", Found::Proposed);
    office.report(with_pull_request("AwaitingApproval"));
    office.wait(60);
    let mut revert = request("undo", 1, json!({ "phase": "Pending", "reason": "Paused" }));
    revert.spec.revert_of = Some("fix".into());
    office.around.requests = vec![request("fix", 1, with_pull_request("Failed")), revert];
    office.change(0, |_, _| {});
    office.wait(100);
    assert!(
        office.sent[1].incidents[0]
            .next_step
            .contains("made things worse")
    );
}

#[test]
fn a_pager_hears_from_high_and_chat_from_medium() {
    for (r#type, at_medium) in [("Slack", 1), ("PagerDuty", 0)] {
        let mut office = Office::new(r#type);
        office.open("Medium", Found::Escalated);
        office.wait(20);
        assert_eq!(office.sent.len(), at_medium);
        office.change(0, |incident, _| {
            incident.state_mut().severity = Some(Severity::High)
        });
        office.wait(20);
        assert_eq!(office.sent.len(), 1);
    }
}

#[test]
fn a_watch_that_names_channels_gets_no_others() {
    let mut office = Office::new("Slack");
    office.around.named_channels.push("another".into());
    office.open("High", Found::Escalated);
    office.wait(20);
    assert!(office.sent.is_empty() && office.incidents[0].state().notifications.is_empty());
}

#[test]
fn eighty_workloads_that_fail_together_make_one_digest() {
    for r#type in ["Slack", "GitIssue"] {
        let mut office = Office::new(r#type);
        for gust in 0..20 {
            (0..4).for_each(|_| _ = office.open("High", Found::Escalated));
            office.wait(if gust == 12 { 25 } else { 1 });
        }
        office.wait(900);
        assert_eq!(office.titles(), ["[High] 80 incidents"]);
        assert!(
            office
                .incidents
                .iter()
                .all(|incident| !incident.state().unsent)
        );
    }
}

#[test]
fn a_steady_stream_of_faults_is_never_a_flood_and_none_is_lost() {
    let mut office = Office::new("Slack");
    for _ in 0..120 {
        office.open("High", Found::Escalated);
        office.wait(15);
    }
    office.wait(400);
    let told: usize = office
        .sent
        .iter()
        .map(|notice| notice.incidents.len())
        .sum();
    assert_eq!(told, 120);
    assert!(office.sent.len() <= 12, "{:?}", office.titles());
}

#[test]
fn worse_news_does_not_wait_behind_a_digest() {
    let mut office = Office::new("Slack");
    (0..5).for_each(|_| _ = office.open("High", Found::Escalated));
    office.wait(35);
    office.open("Critical", Found::Escalated);
    office.wait(15);
    assert!(office.titles()[1].starts_with("[Critical] OOMKilled"));
}

#[test]
fn a_silence_delays_what_is_still_open_and_never_the_end_of_an_alert() {
    let silence = json!({ "selector": { "namespace": "shop" }, "until": at(10) });
    let silence = Silence::new("s", serde_json::from_value(silence).unwrap());
    for (r#type, during) in [("Slack", 1), ("PagerDuty", 2)] {
        let mut office = Office::new(r#type);
        office.open("High", Found::Escalated);
        office.wait(20);
        office.open("High", Found::Escalated);
        office.around.silences.push(silence.clone());
        office.change(0, |incident, _| judge(incident, "Rejected"));
        office.wait(570);
        assert_eq!(office.sent.len(), during);
        office.wait(30);
        assert_eq!(office.sent.len(), during + 1);
        assert_eq!(office.sent[during].incidents[0].name, "app-1");
    }
}

#[test]
fn a_failing_channel_backs_off_and_waits_as_long_as_it_is_told() {
    let channel = &mut Office::new("Slack").around.channels[0];
    let mut waits = |asked: i64| {
        let mut failure = Failure::new("RateLimited", "later");
        failure.wait = Some(SignedDuration::from_secs(asked));
        let outcome = Outcome {
            failure: Some(failure),
            ..Outcome::default()
        };
        outcome.record(channel, at(0));
        channel
            .wake_at()
            .get(Function::Notify)
            .unwrap()
            .duration_since(at(0))
            .as_secs()
    };
    assert_eq!(
        [0, 0, 90, 0, 0, 0, 0, 0].map(&mut waits),
        [5, 10, 90, 40, 80, 160, 300, 300]
    );
    assert_eq!(waits(i64::MAX), 3600);
}
