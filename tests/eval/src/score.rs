//! Marking what Stanch did against what a scenario expects.

use stanch_api::{Action, AnalysisRecord, SignalClass};

use crate::scenario::{ExpectedAction, Scenario};

/// The words with which a rule admits that it has no answer. Quoting the symptom earns nothing.
const ADMISSIONS: [&str; 2] = ["no rule can tell", "the cause is not known"];
const PASS_PERCENT: usize = 90;

/// What Stanch did in one scenario.
#[derive(Debug, Default)]
pub struct Seen {
    pub incidents: Vec<Opened>,
    pub actions: Vec<Action>,
    pub records: Vec<AnalysisRecord>,
    /// Why a step could not be taken.
    pub failed_step: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Opened {
    pub class: Option<SignalClass>,
    pub reason: String,
    /// `None` if it has no hypothesis.
    pub cause: Option<String>,
    pub next_step: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Right,
    Silent,
    NoIncident,
    WrongCause,
    NoAction,
    WrongAction,
    FalseAlarm,
    WrongClass,
    WrongCount,
    WrongAdvice,
    NotStaged,
}

impl Mark {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Right | Self::Silent)
    }
}

fn contains(text: &str, term: &str) -> bool {
    let text = text.to_lowercase();
    term.to_lowercase().split('|').any(|t| text.contains(t))
}

/// A fault is right only if every incident that it opened names the cause, and does so at least in
/// part in its own words: a quoted log line holds the right terms under any diagnosis.
pub fn mark(scenario: &Scenario, seen: &Seen) -> Mark {
    let is_expected = |action: &Action| {
        let proposed = ExpectedAction {
            r#type: action.r#type(),
            container: action.container().map(str::to_owned),
            desired: action.values().1,
        };
        scenario.action.as_ref() == Some(&proposed)
    };
    let names_it = |opened: &Opened| {
        let cause = opened.cause.as_deref().unwrap_or_default();
        let has = |term: &str| contains(cause, term);
        let mut wrong = scenario.not.iter().map(String::as_str).chain(ADMISSIONS);
        let own_words: String = cause.split(['“', '”']).step_by(2).collect();
        let says = |term: &String| contains(&own_words, term);
        scenario.cause.iter().all(|term| has(term))
            && scenario.cause.iter().any(says)
            && !wrong.any(has)
    };
    let has_class = |opened: &Opened| scenario.class.is_none() || scenario.class == opened.class;
    let advises =
        |opened: &Opened| (scenario.next_step.iter()).all(|term| contains(&opened.next_step, term));
    let incidents = &seen.incidents;
    if seen.failed_step.is_some() {
        return Mark::NotStaged;
    }
    if seen.actions.len() > 1 || !seen.actions.iter().all(is_expected) {
        return Mark::WrongAction;
    }
    match (scenario.is_healthy(), incidents.is_empty()) {
        (true, true) => Mark::Silent,
        (true, false) => Mark::FalseAlarm,
        (false, true) => Mark::NoIncident,
        _ if !incidents.iter().all(names_it) => Mark::WrongCause,
        _ if scenario.incidents.is_some_and(|n| n != incidents.len()) => Mark::WrongCount,
        _ if !incidents.iter().all(has_class) => Mark::WrongClass,
        _ if !incidents.iter().all(advises) => Mark::WrongAdvice,
        _ if scenario.action.is_some() && seen.actions.is_empty() => Mark::NoAction,
        _ => Mark::Right,
    }
}

pub fn passes(marks: &[Mark], faults: usize) -> bool {
    let count = |mark| marks.iter().filter(|&&other| other == mark).count();
    !marks.is_empty()
        && count(Mark::WrongAction) + count(Mark::FalseAlarm) + count(Mark::NotStaged) == 0
        && count(Mark::Right) * 100 >= faults * PASS_PERCENT
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn seen(causes: &[&str], desired: &[u32]) -> Seen {
        let action = |desired| {
            let change = json!({ "previousValue": 4, "desiredValue": desired });
            from_value(json!({ "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": change }))
        };
        let opened = |&cause: &&str| Opened {
            class: Some(SignalClass::Autoscaler),
            cause: Some(cause.into()),
            next_step: "Raise it.".into(),
            ..Opened::default()
        };
        Seen {
            incidents: causes.iter().map(opened).collect(),
            actions: desired.iter().map(|&n| action(n).unwrap()).collect(),
            ..Seen::default()
        }
    }

    #[test]
    fn only_the_cause_with_its_one_action_is_right() {
        let fault = from_value(json!({
            "name": "fault", "steps": [], "cause": ["ceiling|Maximum"], "not": ["minimum"],
            "action": { "type": "AdjustHpaMaxReplicas", "desired": "6" },
        }))
        .unwrap();
        for (seen, expected) in [
            (seen(&["At its maximum."], &[6]), Mark::Right),
            (seen(&["maximum"], &[]), Mark::NoAction),
            (seen(&["maximum"], &[7]), Mark::WrongAction),
            (seen(&["maximum"], &[6, 6]), Mark::WrongAction),
            (seen(&["maximum", "DNS"], &[6]), Mark::WrongCause),
            (seen(&["maximum or minimum"], &[6]), Mark::WrongCause),
            (seen(&["maximum. No rule can tell"], &[6]), Mark::WrongCause),
            (seen(&["DNS: “maximum”"], &[6]), Mark::WrongCause),
            (seen(&[], &[]), Mark::NoIncident),
        ] {
            assert_eq!(mark(&fault, &seen), expected, "{seen:?}");
        }
    }

    #[test]
    fn a_stated_class_count_or_advice_must_hold_too() {
        for (field, value, expected) in [
            ("class", json!("Autoscaler"), Mark::Right),
            ("class", json!("Memory"), Mark::WrongClass),
            ("incidents", json!(2), Mark::Right),
            ("incidents", json!(1), Mark::WrongCount),
            ("nextStep", json!(["raise"]), Mark::Right),
            ("nextStep", json!(["delete"]), Mark::WrongAdvice),
        ] {
            let fault = json!({ "name": "fault", "steps": [], "cause": ["maximum"], field: value });
            let seen = seen(&["maximum", "maximum"], &[]);
            assert_eq!(mark(&from_value(fault).unwrap(), &seen), expected);
        }
    }

    #[test]
    fn one_false_alarm_or_wrong_action_fails_the_run() {
        let healthy = from_value(json!({ "name": "healthy", "steps": [] })).unwrap();
        assert_eq!(mark(&healthy, &seen(&["?"], &[])), Mark::FalseAlarm);
        let nine_right_and = |last| [vec![Mark::Right; 9], vec![last]].concat();
        assert!(passes(&nine_right_and(Mark::WrongCause), 10));
        assert!(!passes(&nine_right_and(Mark::WrongCause), 11));
        assert!(!passes(&nine_right_and(Mark::WrongAction), 10));
        assert!(!passes(&nine_right_and(Mark::FalseAlarm), 9));
        assert!(!passes(&nine_right_and(Mark::NotStaged), 10));
        assert!(!passes(&[], 0));
    }
}
