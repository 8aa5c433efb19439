//! Marking what Stanch did against what a scenario expects.

use stanch_api::{Action, AnalysisRecord};

use crate::scenario::{ExpectedAction, Scenario};

/// The words with which a rule admits that it has no answer. Quoting the symptom earns nothing.
const ADMISSIONS: [&str; 2] = ["no rule can tell", "the cause is not known"];
const PASS_PERCENT: usize = 90;

/// What Stanch did in one scenario.
#[derive(Debug, Default)]
pub struct Seen {
    /// One for each incident; `None` if it has no hypothesis.
    pub causes: Vec<Option<String>>,
    /// The same incidents' reasons.
    pub reasons: Vec<String>,
    pub actions: Vec<Action>,
    pub records: Vec<AnalysisRecord>,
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
    let names_it = |cause: &Option<String>| {
        let cause = cause.as_deref().unwrap_or_default().to_lowercase();
        let has = |term: &str| term.to_lowercase().split('|').any(|t| cause.contains(t));
        let mut wrong = scenario.not.iter().map(String::as_str).chain(ADMISSIONS);
        let own_words: String = cause.split(['“', '”']).step_by(2).collect();
        let says = |term: &String| {
            term.to_lowercase()
                .split('|')
                .any(|t| own_words.contains(t))
        };
        scenario.cause.iter().all(|term| has(term))
            && scenario.cause.iter().any(says)
            && !wrong.any(has)
    };
    if seen.actions.len() > 1 || !seen.actions.iter().all(is_expected) {
        return Mark::WrongAction;
    }
    match (scenario.is_healthy(), seen.causes.is_empty()) {
        (true, true) => Mark::Silent,
        (true, false) => Mark::FalseAlarm,
        (false, true) => Mark::NoIncident,
        _ if !seen.causes.iter().all(names_it) => Mark::WrongCause,
        _ if scenario.action.is_some() && seen.actions.is_empty() => Mark::NoAction,
        _ => Mark::Right,
    }
}

pub fn passes(marks: &[Mark], faults: usize) -> bool {
    let count = |mark| marks.iter().filter(|&&other| other == mark).count();
    count(Mark::WrongAction) + count(Mark::FalseAlarm) == 0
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
        Seen {
            causes: causes.iter().map(|&cause| Some(cause.into())).collect(),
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
    fn one_false_alarm_or_wrong_action_fails_the_run() {
        let healthy = from_value(json!({ "name": "healthy", "steps": [] })).unwrap();
        assert_eq!(mark(&healthy, &seen(&["?"], &[])), Mark::FalseAlarm);
        let nine_right_and = |last| [vec![Mark::Right; 9], vec![last]].concat();
        assert!(passes(&nine_right_and(Mark::WrongCause), 10));
        assert!(!passes(&nine_right_and(Mark::WrongCause), 11));
        assert!(!passes(&nine_right_and(Mark::WrongAction), 10));
        assert!(!passes(&nine_right_and(Mark::FalseAlarm), 9));
    }
}
