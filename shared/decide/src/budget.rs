//! The ledger of model use: analyses and tokens per UTC day, and the calls in progress.
//!
//! It is one ConfigMap, so that one compare-and-swap claims all three limits, and so that they hold
//! where there is no RemediationSettings.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::Offset};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use stanch_api::{DEFAULT_ANALYSES_PER_DAY, InvestigationPolicySpec, RemediationSettings};

/// The ledger's name in stanch-system.
pub const LEDGER: &str = "stanch-model-budget";
pub const LEDGER_KEY: &str = "ledger.json";

/// Below the investigate function's concurrency, so that slow models leave room for the rules.
pub const MAX_CONCURRENT_ANALYSES: usize = 4;

/// What one investigation is subject to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The InvestigationPolicy whose tokens are spent.
    pub policy: String,
    pub analyses_per_day: u32,
    pub tokens_per_day: u64,
    pub tokens_per_investigation: u64,
}

impl Limits {
    pub fn new(
        settings: Option<&RemediationSettings>,
        policy_name: &str,
        policy: &InvestigationPolicySpec,
    ) -> Self {
        Self {
            policy: policy_name.to_owned(),
            analyses_per_day: settings
                .map_or(DEFAULT_ANALYSES_PER_DAY, |s| s.spec.max_analyses_per_day),
            tokens_per_day: policy.max_tokens_per_day,
            tokens_per_investigation: policy
                .max_tokens_per_investigation
                .min(policy.max_tokens_per_day),
        }
    }

    pub fn is_disabled(&self) -> bool {
        self.analyses_per_day == 0 || self.tokens_per_day == 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("the model is turned off: maxAnalysesPerDay or maxTokensPerDay is 0")]
    Disabled,
    #[error("today's {0} model analyses are used up (maxAnalysesPerDay in RemediationSettings)")]
    Analyses(u32),
    #[error(
        "too few of today's {limit} tokens are left for an investigation (maxTokensPerDay in InvestigationPolicy {policy})"
    )]
    Tokens { policy: String, limit: u64 },
}

impl Exhausted {
    /// The reason for a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Disabled => "ModelDisabled",
            Self::Analyses(_) => "DailyAnalysesSpent",
            Self::Tokens { .. } => "DailyTokensSpent",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Exhausted(Exhausted),
    /// Other analyses hold every slot, or tokens that they may yet give back.
    Busy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub day: Date,
    pub analyses: u32,
    /// Tokens used, by InvestigationPolicy.
    pub tokens: BTreeMap<String, u64>,
    /// The analyses in progress, by investigator.
    pub running: BTreeMap<String, Reservation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub policy: String,
    pub tokens: u64,
    pub until: Timestamp,
}

fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// When the daily budgets start again.
pub fn next_day(now: Timestamp) -> Timestamp {
    let midnight = day_of(now).tomorrow().map(Into::into);
    midnight
        .and_then(|midnight| Offset::UTC.to_timestamp(midnight))
        .unwrap_or(Timestamp::MAX)
}

impl Ledger {
    /// The ledger as it stands at `now`.
    pub fn read(stored: Option<&ConfigMap>, now: Timestamp) -> Self {
        let text = stored.and_then(|stored| stored.data.as_ref()?.get(LEDGER_KEY));
        let ledger = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        ledger.unwrap_or_default().at(now)
    }

    fn at(mut self, now: Timestamp) -> Self {
        // Nobody knows what an investigator that died had used, so it is charged all that it could have.
        for (_, lost) in self.running.extract_if(.., |_, held| held.until <= now) {
            *self.tokens.entry(lost.policy).or_default() += lost.tokens;
        }
        // Only forwards: a host whose clock is behind must not start a day twice.
        if day_of(now) > self.day {
            self.day = day_of(now);
            self.analyses = 0;
            self.tokens.clear();
        }
        self
    }

    fn used(&self, limits: &Limits) -> u64 {
        self.tokens.get(&limits.policy).copied().unwrap_or(0)
    }

    /// Whether today's budgets allow one more analysis.
    pub fn check(&self, limits: &Limits) -> Result<(), Exhausted> {
        if limits.is_disabled() {
            Err(Exhausted::Disabled)
        } else if self.analyses >= limits.analyses_per_day {
            Err(Exhausted::Analyses(limits.analyses_per_day))
        } else if self.used(limits) + limits.tokens_per_investigation > limits.tokens_per_day {
            Err(Exhausted::Tokens {
                policy: limits.policy.clone(),
                limit: limits.tokens_per_day,
            })
        } else {
            Ok(())
        }
    }

    /// Takes one analysis, one slot and a whole investigation's tokens. Safe to repeat.
    pub fn reserve(&mut self, id: &str, limits: &Limits, until: Timestamp) -> Result<(), Refusal> {
        if self.running.contains_key(id) {
            return Ok(());
        }
        self.check(limits).map_err(Refusal::Exhausted)?;
        let others = self.running.values().filter(|r| r.policy == limits.policy);
        let promised = others.map(|r| r.tokens).sum::<u64>() + limits.tokens_per_investigation;
        if self.running.len() >= MAX_CONCURRENT_ANALYSES
            || self.used(limits) + promised > limits.tokens_per_day
        {
            return Err(Refusal::Busy);
        }
        self.analyses += 1;
        let reservation = Reservation {
            policy: limits.policy.clone(),
            tokens: limits.tokens_per_investigation,
            until,
        };
        self.running.insert(id.to_owned(), reservation);
        Ok(())
    }

    /// Frees the slot and charges what was really used. Safe to repeat.
    pub fn settle(&mut self, id: &str, used: u64) {
        if let Some(reservation) = self.running.remove(id) {
            let total = self.tokens.entry(reservation.policy).or_default();
            *total = total.saturating_add(used);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2030-05-{time}:00Z").parse().unwrap()
    }

    fn limits(analyses_per_day: u32, tokens_per_day: u64) -> Limits {
        Limits {
            policy: "default".into(),
            analyses_per_day,
            tokens_per_day,
            tokens_per_investigation: 100,
        }
    }

    #[test]
    fn analyses_run_out_until_the_next_utc_day() {
        let (limits, now) = (limits(1, 1000), at("01T23:00"));
        let mut ledger = Ledger::read(None, now);
        ledger.reserve("a", &limits, at("01T23:05")).unwrap();
        ledger.reserve("a", &limits, at("01T23:05")).unwrap();
        ledger.settle("a", 10);
        assert_eq!(ledger.check(&limits), Err(Exhausted::Analyses(1)));
        assert!(ledger.clone().at(at("01T23:59")).check(&limits).is_err());
        assert_eq!(next_day(now), at("02T00:00"));
        assert_eq!(ledger.at(next_day(now)).check(&limits), Ok(()));
    }

    #[test]
    fn zero_turns_the_model_off() {
        for limits in [limits(0, 1000), limits(10, 0)] {
            assert_eq!(Ledger::default().check(&limits), Err(Exhausted::Disabled));
        }
    }

    #[test]
    fn tokens_that_are_only_reserved_make_others_wait() {
        let (limits, until) = (limits(10, 150), at("01T10:05"));
        let mut ledger = Ledger::read(None, at("01T10:00"));
        ledger.reserve("a", &limits, until).unwrap();
        assert_eq!(ledger.reserve("b", &limits, until), Err(Refusal::Busy));
        ledger.settle("a", 30);
        ledger.settle("a", 30);
        ledger.reserve("b", &limits, until).unwrap();
        ledger.settle("b", 30);
        assert!(matches!(
            ledger.check(&limits),
            Err(Exhausted::Tokens { .. })
        ));
    }

    #[test]
    fn a_dead_investigator_loses_its_slot_and_is_charged_in_full() {
        let (limits, until) = (limits(10, 1000), at("01T10:05"));
        let mut ledger = Ledger::read(None, at("01T10:00"));
        for id in 0..MAX_CONCURRENT_ANALYSES {
            ledger.reserve(&id.to_string(), &limits, until).unwrap();
        }
        assert_eq!(ledger.reserve("late", &limits, until), Err(Refusal::Busy));
        let ledger = ledger.at(until);
        assert!(ledger.running.is_empty());
        assert_eq!(ledger.used(&limits), 400);
    }
}
