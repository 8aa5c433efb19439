//! Whether an incident that has not been investigated yet should be.

use kube::ResourceExt;
use stanch_api::{
    Incident, IncidentPhase as Phase, InvestigationPolicySpec, OnSensitiveData, Rules,
    incident_condition as condition, names,
};

use super::{Step, is_replaced};
use crate::{
    budget::{self, Exhausted},
    rules,
};

/// Whether a model could be asked now.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub exhausted: Option<Exhausted>,
    pub endpoint: Endpoint,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endpoint {
    #[default]
    Missing,
    NotReady,
    Ready,
}

/// Whether only a model can investigate the incident.
pub fn needs_model(incident: &Incident, policy: &InvestigationPolicySpec) -> bool {
    policy.rules == Rules::Disabled || !incident.spec.signal_class.is_some_and(rules::covers)
}

impl Step<'_> {
    pub(super) fn pass_gate(&mut self) {
        let from = self.status().phase;
        if from == Phase::ManualReviewRequired && self.was_held_by_hand() {
            return;
        }
        let (mut to, why) = self.destination();
        if to == Phase::Investigating && self.is_blocked() {
            to = Phase::ManualReviewRequired;
        }
        if to == Phase::Investigating && is_replaced(self.incident) {
            if from == Phase::ManualReviewRequired {
                self.enter(Phase::Detected, "Nothing blocks it any more");
                self.look_again_at(self.now);
            }
            return;
        }
        if to == from {
            return;
        }
        if !from.successors().contains(&to) {
            // Every other way leads through Detected, and the API server must see it do so.
            self.enter(Phase::Detected, "It is evaluated again");
            self.look_again_at(self.now);
        } else if to == Phase::Investigating {
            self.dispatch(&why);
        } else {
            self.enter(to, why);
        }
    }

    fn is_blocked(&self) -> bool {
        self.around.policy.on_sensitive_data_active == OnSensitiveData::ManualReviewOnly
            && !self.around.findings.is_empty()
    }

    /// An admin who set the phase directly has not asked for it to be set back.
    fn was_held_by_hand(&self) -> bool {
        let conditions = &self.status().conditions;
        !conditions.is_true(condition::HELD)
            && !conditions.is_true(condition::SENSITIVE_DATA_BLOCKING)
            && !self
                .incident
                .annotations()
                .contains_key(names::HOLD_ANNOTATION)
    }

    /// The decision tree. It sets the condition of each branch that it passes.
    fn destination(&mut self) -> (Phase, String) {
        let around = self.around;
        let policy = &around.policy;
        // A finding does not reach back: it stops a Suppressed incident only on its way out.
        if self.is_blocked() && self.status().phase != Phase::Suppressed {
            let why = format!(
                "A secret was seen in this workload's output: SensitiveDataFinding {}",
                around.findings.join(", ")
            );
            let blocking = condition::SENSITIVE_DATA_BLOCKING;
            self.set(blocking, true, "FindingActive", &why);
            return (Phase::ManualReviewRequired, why);
        }
        let cleared = "No finding blocks the investigation";
        self.unset(
            condition::SENSITIVE_DATA_BLOCKING,
            "FindingsCleared",
            cleared,
        );
        if self.incident.is_held() {
            let why = "A person holds the incident".to_owned();
            return (Phase::ManualReviewRequired, why);
        }
        let least = policy.min_severity_for_investigation;
        if self.status().severity < Some(least)
            && !self.incident.is_marked(names::REINVESTIGATE_ANNOTATION)
        {
            let why = format!("Its severity is below minSeverityForInvestigation, {least}");
            return (Phase::Suppressed, why);
        }
        if !needs_model(self.incident, policy) {
            let why = "A built-in rule covers it, at no cost";
            self.set(condition::BUDGET_AVAILABLE, true, "NoModelNeeded", why);
            self.unset(condition::NO_LLM_ENDPOINT, "NoModelNeeded", why);
            return (Phase::Investigating, why.to_owned());
        }
        self.destination_by_model()
    }

    fn destination_by_model(&mut self) -> (Phase, String) {
        let around = self.around;
        if let Some(exhausted) = &around.model.exhausted {
            let why = format!("No rule covers it, and {exhausted}");
            self.set(condition::BUDGET_AVAILABLE, false, exhausted.reason(), &why);
            self.look_again_at(budget::next_day(self.now));
            return (Phase::Suppressed, why);
        }
        let within = "Today's budget allows an analysis";
        self.set(condition::BUDGET_AVAILABLE, true, "WithinBudget", within);
        let Some(name) = &around.policy.llm_endpoint_ref else {
            let why = "No rule covers it, and the InvestigationPolicy names no LLMEndpoint";
            self.unset(condition::NO_LLM_ENDPOINT, "NotConfigured", why);
            return (Phase::Detected, why.to_owned());
        };
        let (reason, state, to) = match around.model.endpoint {
            Endpoint::Missing => ("NotFound", "does not exist", Phase::Detected),
            Endpoint::NotReady => ("NotReady", "is not Ready", Phase::Detected),
            Endpoint::Ready => ("Ready", "is asked", Phase::Investigating),
        };
        let why = format!("No rule covers it, and the LLMEndpoint {name} {state}");
        self.set(
            condition::NO_LLM_ENDPOINT,
            to == Phase::Detected,
            reason,
            &why,
        );
        (to, why)
    }

    pub(super) fn can_be_investigated(&self) -> bool {
        let model = &self.around.model;
        !needs_model(self.incident, &self.around.policy)
            || (model.exhausted.is_none() && model.endpoint == Endpoint::Ready)
    }
}
