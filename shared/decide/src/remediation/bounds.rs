//! A policy's bounds on one number, in exact integer arithmetic.

use stanch_api::{Action, ActionType, PolicyAction, Step};
use stanch_quantity::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Replicas,
}

impl Unit {
    pub fn show(self, value: u64) -> String {
        match self {
            Self::Bytes => Bytes(value).to_string(),
            Self::Replicas => value.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub unit: Unit,
    pub min: u64,
    pub max: u64,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutOfBounds {
    #[error("{0} is above the policy's max of {1}")]
    AboveMax(String, String),
    #[error("{0} is below the policy's min of {1}")]
    BelowMin(String, String),
    #[error("{desired} is more than the policy's maxIncreasePercent of {percent} above {previous}")]
    IncreaseTooLarge {
        previous: String,
        desired: String,
        percent: u32,
    },
    #[error("{desired} is more than the policy's maxDecreasePercent of {percent} below {previous}")]
    DecreaseTooLarge {
        previous: String,
        desired: String,
        percent: u32,
    },
    #[error("the desired value is the same as the previous one")]
    NoChange,
}

/// The previous and desired numbers of an action that has them.
pub fn numbers(action: &Action) -> Option<(u64, u64)> {
    match action {
        Action::SetContainerMemoryLimit(m) => Some((m.previous.bytes().0, m.desired.bytes().0)),
        Action::AdjustKedaMaxReplicas(r) | Action::AdjustHpaMaxReplicas(r) => {
            Some((r.previous_value.into(), r.desired_value.into()))
        }
        Action::RollbackImage(_) => None,
    }
}

/// Whether two actions make the same change, however their quantities are spelled.
pub fn same_change(a: &Action, b: &Action) -> bool {
    let same_values = numbers(a).map_or_else(|| a == b, |values| numbers(b) == Some(values));
    let pod_limit = |action: &Action| match action {
        Action::SetContainerMemoryLimit(m) => Some((m.is_of_pod(), m.pod_limits())),
        _ => None,
    };
    // A pod has one limit, whichever of its containers was killed at it.
    let same_place =
        a.container() == b.container() || pod_limit(a).is_some_and(|(of_pod, _)| of_pod);
    a.r#type() == b.r#type() && same_place && same_values && pod_limit(a) == pod_limit(b)
}

impl Bounds {
    pub fn of(allowed: &PolicyAction) -> Option<Self> {
        let replicas = match allowed.r#type {
            ActionType::SetContainerMemoryLimit => {
                let memory = allowed.set_container_memory_limit.as_ref()?;
                let (min, max) = (memory.min.bytes().0, memory.max.bytes().0);
                return Some(Self {
                    unit: Unit::Bytes,
                    min,
                    max,
                    step: memory.step,
                });
            }
            ActionType::AdjustKedaMaxReplicas => allowed.adjust_keda_max_replicas?,
            ActionType::AdjustHpaMaxReplicas => allowed.adjust_hpa_max_replicas?,
            ActionType::RollbackImage => return None,
        };
        Some(Self {
            unit: Unit::Replicas,
            min: replicas.min.into(),
            max: replicas.max.into(),
            step: replicas.step,
        })
    }

    pub fn check(self, previous: u64, desired: u64) -> Result<(), OutOfBounds> {
        let show = |value| self.unit.show(value);
        let exceeds = |percent| {
            u128::from(desired.abs_diff(previous)) * 100
                > u128::from(previous) * u128::from(percent)
        };
        let Step {
            max_increase_percent: up,
            max_decrease_percent: down,
        } = self.step;
        if desired > self.max {
            Err(OutOfBounds::AboveMax(show(desired), show(self.max)))
        } else if desired < self.min {
            Err(OutOfBounds::BelowMin(show(desired), show(self.min)))
        } else if desired == previous {
            Err(OutOfBounds::NoChange)
        } else if desired > previous && exceeds(up) {
            Err(OutOfBounds::IncreaseTooLarge {
                previous: show(previous),
                desired: show(desired),
                percent: up,
            })
        } else if desired < previous && exceeds(down) {
            Err(OutOfBounds::DecreaseTooLarge {
                previous: show(previous),
                desired: show(desired),
                percent: down,
            })
        } else {
            Ok(())
        }
    }

    /// The value that a built-in rule proposes: the largest allowed raise, in whole Mi or replicas.
    pub fn largest_raise(self, previous: u64) -> Option<u64> {
        let raised = u128::from(previous) * u128::from(100 + self.step.max_increase_percent) / 100;
        let raised = u64::try_from(raised).unwrap_or(u64::MAX);
        let whole = if self.unit == Unit::Bytes {
            Bytes(raised).round_down_to_mi().0
        } else {
            raised
        };
        Some(whole.min(self.max)).filter(|&value| value > previous && value >= self.min)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const MI: u64 = Bytes::MI.0;

    fn memory(min: u64, max: u64, up: u32, down: u32) -> Bounds {
        Bounds {
            unit: Unit::Bytes,
            min,
            max,
            step: Step {
                max_increase_percent: up,
                max_decrease_percent: down,
            },
        }
    }

    #[test]
    fn one_byte_past_a_bound_is_refused() {
        use OutOfBounds::*;
        let bounds = memory(64 * MI, 1024 * MI, 50, 25);
        for (previous, desired) in [(256, 384), (256, 192), (1000, 1024), (80, 64)] {
            assert_eq!(bounds.check(previous * MI, desired * MI), Ok(()));
        }
        assert!(matches!(
            bounds.check(256 * MI, 384 * MI + 1),
            Err(IncreaseTooLarge { .. })
        ));
        assert!(matches!(
            bounds.check(256 * MI, 192 * MI - 1),
            Err(DecreaseTooLarge { .. })
        ));
        assert!(matches!(
            bounds.check(1000 * MI, 1024 * MI + 1),
            Err(AboveMax(..))
        ));
        assert!(matches!(
            bounds.check(80 * MI, 64 * MI - 1),
            Err(BelowMin(..))
        ));
    }

    #[test]
    fn decreases_are_refused_unless_the_policy_allows_them() {
        let refusal = memory(MI, 1024 * MI, 50, 0)
            .check(256 * MI, 255 * MI)
            .unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "255Mi is more than the policy's maxDecreasePercent of 0 below 256Mi"
        );
    }

    #[test]
    fn the_raise_is_whole_mi_and_stops_at_max() {
        let bounds = memory(MI, 1024 * MI, 50, 0);
        assert_eq!(bounds.largest_raise(256 * MI), Some(384 * MI));
        assert_eq!(bounds.largest_raise(100_000_000), Some(143 * MI));
        assert_eq!(bounds.largest_raise(900 * MI), Some(1024 * MI));
        assert_eq!(bounds.largest_raise(1024 * MI), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_rule_never_lowers_a_limit_or_leaves_the_bounds(
            previous in MI..1 << 40, min in MI..1 << 39, room in 0..1u64 << 39, up in 1..=1000u32, down in 0..=90u32
        ) {
            let bounds = memory(min, min + room, up, down);
            if let Some(desired) = bounds.largest_raise(previous) {
                prop_assert!(desired > previous);
                prop_assert_eq!(bounds.check(previous, desired), Ok(()));
            }
        }
    }
}
