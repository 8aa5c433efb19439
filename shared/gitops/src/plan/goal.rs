//! A change, checked against what Git renders now and split into the texts to look for.

use stanch_quantity::Bytes;

use super::compare::Delta;
use crate::{
    Change, Field,
    change::image_parts,
    error::{Reason, Result},
    object::{Object, scalar_text},
    yaml::Route,
};

/// A change whose previous value may be unknown.
#[derive(Clone)]
pub(crate) struct Wish {
    pub field: Field,
    pub previous: Option<String>,
    pub desired: String,
}

impl From<&Change> for Wish {
    fn from(change: &Change) -> Self {
        let Change {
            field,
            previous,
            desired,
        } = change.clone();
        Self {
            field,
            previous: Some(previous),
            desired,
        }
    }
}

#[derive(Clone)]
pub(super) struct Goal {
    pub field: Field,
    pub route: Route,
    pub current: String,
    /// In the unit that the current value has, where that is exact.
    pub desired: String,
    /// The field is absent, and `current` is its default.
    pub left_out: bool,
}

impl Goal {
    pub fn unchanged(field: &Field, target: &Object) -> Result<Self> {
        let route = field.route(&target.body)?;
        let written = route.get(&target.body).and_then(scalar_text);
        let current = written
            .as_deref()
            .or(field.default_value())
            .map(str::to_owned)
            .ok_or_else(|| {
                Reason::NotSet.because(format!(
                    "Git sets no {field} in {}; set one by hand",
                    target.id
                ))
            })?;
        Ok(Self {
            field: field.clone(),
            route,
            desired: current.clone(),
            current,
            left_out: written.is_none(),
        })
    }

    pub fn all(wishes: &[Wish], target: &Object, exact_spelling: bool) -> Result<Vec<Self>> {
        let mut goals = Vec::new();
        let mut done = None;
        for Wish {
            field,
            previous,
            desired,
        } in wishes
        {
            let mut goal = Self::unchanged(field, target)?;
            let holds = format!("Git holds {} as the {field} in {}", goal.current, target.id);
            let is_previous = previous
                .as_ref()
                .is_none_or(|previous| field.same(&goal.current, previous));
            if field.same(&goal.current, desired) {
                if previous.is_none() || !is_previous {
                    done = Some(holds);
                }
            } else if is_previous {
                let in_unit = whole_number_of(desired, unit_of(&goal.current))
                    .filter(|_| field.is_memory() && !exact_spelling);
                goal.desired = in_unit.map_or_else(
                    || desired.clone(),
                    |number| format!("{number}{}", unit_of(&goal.current)),
                );
                goals.push(goal);
            } else {
                let previous = previous.as_deref().unwrap_or_default();
                return Err(Reason::Diverged.because(format!("{holds}, which is neither {previous} nor {desired}; someone else has changed it")));
            }
        }
        match (done, goals.is_empty()) {
            (None, false) => super::pod_resources::check(&goals, target).map(|()| goals),
            (None, true) => Err(Reason::InvalidChange.because("the change asks for no new value")),
            (Some(holds), true) => Err(Reason::AlreadyDesired.because(format!("{holds} already"))),
            (Some(holds), false) => Err(Reason::Diverged.because(format!(
                "{holds} already, but not the rest of the change; someone else has changed it"
            ))),
        }
    }

    pub fn is_reached_by(&self, delta: &Delta) -> bool {
        let is_desired = |after: &String| self.field.same(after, &self.desired);
        delta.route == self.route && delta.after.as_ref().is_some_and(is_desired)
    }

    /// Each piece of the value that changes, old and new. An image's pieces may be in different files.
    pub fn pieces(&self) -> Vec<(&str, &str)> {
        let whole = vec![(self.current.as_str(), self.desired.as_str())];
        if !matches!(self.field, Field::Image { .. }) {
            return whole;
        }
        let (old, new) = (image_parts(&self.current), image_parts(&self.desired));
        if old == new {
            return old[1..]
                .iter()
                .find(|part| !part.is_empty())
                .map_or(whole, |part| vec![(*part, *part)]);
        }
        if old.map(str::is_empty) != new.map(str::is_empty) {
            let tagged = old[0] == new[0] && !old[1].is_empty() && !new[1].is_empty();
            let tag_on = old[0].len() + 1;
            return if tagged {
                vec![(&self.current[tag_on..], &self.desired[tag_on..])]
            } else {
                whole
            };
        }
        // A registry is often a value of its own.
        let repository = match (old[0].split_once('/'), new[0].split_once('/')) {
            (Some(old), Some(new)) if old.0 == new.0 => (old.1, new.1),
            (Some(old), Some(new)) if old.1 == new.1 => (old.0, new.0),
            _ => (old[0], new[0]),
        };
        [repository, (old[1], new[1]), (old[2], new[2])]
            .into_iter()
            .filter(|(old, new)| old != new)
            .collect()
    }
}

pub(super) fn unit_of(quantity: &str) -> &str {
    &quantity[quantity
        .trim_end_matches(|c: char| c.is_ascii_alphabetic())
        .len()..]
}

/// How many of `unit` make `quantity`, if that is a whole number.
pub(super) fn whole_number_of(quantity: &str, unit: &str) -> Option<u64> {
    let (Bytes(size), Bytes(one)) = (quantity.parse().ok()?, format!("1{unit}").parse().ok()?);
    (!matches!(unit, "m" | "u" | "n") && size.is_multiple_of(one)).then_some(size / one)
}
