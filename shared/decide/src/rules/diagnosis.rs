//! What a rule concludes.

use stanch_api::{Hypothesis, SignalClass};
use stanch_redact::Redacted;

use crate::{
    evidence::{Event, Facts, describe::describe_status},
    propose::Remedy,
};

const MAX_QUOTES: usize = 12;
const CANNOT_TELL: &str = " No rule can tell why.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// The rule or model, for `hypothesis.by`.
    pub by: String,
    pub cause: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    /// False where the rule cannot tell, and a model may do better.
    pub is_sure: bool,
    /// False where the cause is known to be one that no action in the catalog removes.
    pub allows_action: bool,
    /// Whether the next occurrence may lead to another conclusion.
    pub awaits_evidence: bool,
}

impl Diagnosis {
    pub fn sure(rule: &str, cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            by: format!("rule/{rule}"),
            cause: cause.into(),
            evidence: Vec::new(),
            next_step: next_step.into(),
            is_sure: true,
            allows_action: false,
            awaits_evidence: false,
        }
    }

    /// `seen` says what was observed, as a sentence.
    pub fn unsure(rule: &str, seen: impl AsRef<str>, next_step: impl Into<String>) -> Self {
        let cause = format!("{}{CANNOT_TELL}", seen.as_ref());
        Self {
            is_sure: false,
            allows_action: true,
            ..Self::sure(rule, cause, next_step)
        }
    }

    /// Restates the incident, with the evidence that a person would look at first.
    pub fn unknown(facts: &Facts) -> Self {
        let status = facts.pod().zip(facts.container_status());
        let warnings = facts.events.iter().filter(|event| event.warning);
        Self::unsure(
            "unknown",
            reported(facts),
            "Read the stored evidence with `stanch explain`.",
        )
        .quoting([facts.describe_incident()])
        .quoting(status.map(|(pod, status)| describe_status(pod, status)))
        .quoting(warnings.take(3).map(Event::describe))
        .quoting(facts.unread.iter().take(2))
    }

    /// What stands where the InvestigationPolicy turns the rules off and the model has no answer.
    pub fn without_rules(facts: &Facts) -> Self {
        Self {
            by: "none".into(),
            cause: format!("{} The cause is not known.", reported(facts)),
            ..Self::unknown(facts)
        }
    }

    /// Turns an observation into a conclusion, once something else has explained it.
    pub(super) fn resolved(self, rule: &str, next_step: String) -> Self {
        Self {
            by: format!("rule/{rule}"),
            cause: self.cause.replace(CANNOT_TELL, ""),
            next_step,
            is_sure: true,
            ..self
        }
    }

    /// Joins this with the conclusion of the rule that sizes an action.
    pub fn with_remedy(self, class: SignalClass, remedy: &Remedy) -> Self {
        let next_step = remedy.next_step.clone();
        if matches!(class, SignalClass::Memory | SignalClass::Autoscaler) {
            let rule = class.to_string().to_lowercase();
            return Self {
                awaits_evidence: remedy.awaits_evidence,
                ..Self::sure(&rule, &remedy.cause, next_step).quoting(&remedy.evidence)
            };
        }
        // A rollback blames an image, but only this diagnosis says what goes wrong with it.
        let mut joined = self.resolved("bad-rollout", next_step);
        if let Some(blame) = joined.cause.find(super::rollout::BLAME) {
            joined.cause.truncate(blame.saturating_sub(1));
        }
        joined.adding(Some(&remedy.cause)).quoting(&remedy.evidence)
    }

    pub fn allowing_action(mut self, allowed: bool) -> Self {
        self.allows_action = allowed;
        self
    }

    pub fn awaiting_evidence(mut self) -> Self {
        self.awaits_evidence = true;
        self
    }

    pub fn quoting(mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for line in lines {
            if !self.evidence.iter().any(|known| known == line.as_ref()) {
                self.evidence.push(line.as_ref().to_owned());
            }
        }
        self
    }

    /// Adds a sentence to the cause.
    pub fn adding(mut self, sentence: Option<impl AsRef<str>>) -> Self {
        if let Some(sentence) = sentence {
            self.cause = format!("{} {}", self.cause, sentence.as_ref());
        }
        self
    }

    /// Redacted, and cut to what the API server accepts.
    pub fn hypothesis(&self) -> Hypothesis {
        let quotes = self.evidence.iter().take(MAX_QUOTES);
        Hypothesis {
            cause: Redacted::new(&self.cause).truncated(2048),
            evidence: quotes.map(|q| Redacted::new(q).truncated(1024)).collect(),
            next_step: Redacted::new(&self.next_step).truncated(4096),
            by: Redacted::new(&self.by).truncated(256).into(),
        }
    }
}

fn reported(facts: &Facts) -> String {
    let (subject, reason) = (&facts.incident.subject, &facts.incident.reason);
    match facts.symptom() {
        "" => format!("{subject} reports {reason}."),
        symptom => format!(
            "{subject} reports {reason}: {}.",
            super::signs::excerpt(symptom)
        ),
    }
}
