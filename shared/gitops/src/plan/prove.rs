//! Renders an edit, and accepts it only if nothing but the plan and what follows from it changed.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Difference, Planner, Proof, Texts,
    compare::{Delta, deltas},
    mark::Source,
};
use crate::{
    edit::describe,
    error::{Reason, Result, listed},
    object::{Fields, Object, ObjectId},
    render::{Purpose, Stage},
    yaml::{Step, leaves},
};

#[derive(Default)]
pub(super) struct Changes {
    planned: Vec<Delta>,
    derived: Vec<Delta>,
    pub unplanned: Vec<Delta>,
}

/// What one difference between two renders is to a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Planned,
    Derived,
    /// It is in an earlier stage, and reaches nothing but the later ones.
    Carried,
    Unplanned,
}

impl Planner<'_, '_> {
    pub fn prove(
        &mut self,
        texts: &Texts,
        sources: &[Source],
        override_added: bool,
    ) -> Result<Proof> {
        let first_file = texts.keys().next().map_or("", String::as_str);
        let unproven = |why: String| {
            Reason::Unproven
                .because(format!(
                    "an edit of {first_file} {why}; make the change by hand"
                ))
                .in_file(first_file)
        };
        let after =
            self.render(texts, Purpose::Faithful)
                .map_err(|error| match error.reason() {
                    Some(Reason::RenderFailed) => unproven(format!("does not render ({error})")),
                    _ => error,
                })?;
        let Changes {
            planned,
            mut derived,
            mut unplanned,
        } = self.changes(&after);
        for goal in &self.goals {
            if !planned.iter().any(|delta| goal.is_reached_by(delta)) {
                return Err(unproven(format!(
                    "does not make the {} {}",
                    goal.field, goal.desired
                )));
            }
        }
        let mut notes: Vec<_> = after.iter().flat_map(|stage| stage.notes.clone()).collect();
        if !derived.is_empty() || !unplanned.is_empty() {
            let noise = self.noise()?;
            let by_chance = |delta: &Delta| noise.iter().any(|noise| same_place(noise, delta));
            derived.retain(|delta| !by_chance(delta));
            unplanned.retain(|delta| !by_chance(delta));
            if !noise.is_empty() {
                let places = listed(noise.iter().map(ToString::to_string));
                notes.push(format!(
                    "these differ between any two renders, and were not compared: {places}"
                ));
            }
        }
        if !unplanned.is_empty() {
            return Err(unproven(format!(
                "also changes {}",
                listed(unplanned.iter().map(ToString::to_string))
            )));
        }
        let heirs: BTreeSet<_> = texts
            .keys()
            .flat_map(|file| self.ownership.sharing(file).heirs)
            .collect();
        if !heirs.is_empty() {
            notes.push(format!(
                "these are built on the same root, and get the change unless they override it: {}",
                listed(heirs)
            ));
        }
        let described = texts
            .iter()
            .map(|(file, new)| describe(file, self.text(&Texts::new(), file).as_deref(), new));
        let (edits, diffs): (Vec<_>, Vec<_>) = described.unzip();
        Ok(Proof {
            edits: edits.concat(),
            locations: sources.iter().map(|source| self.location(source)).collect(),
            override_added,
            planned: planned.iter().map(difference).collect(),
            derived: derived.iter().map(difference).collect(),
            notes,
            diff: diffs.concat(),
        })
    }

    pub fn noise(&mut self) -> Result<&[Delta]> {
        if self.noise.is_none() {
            let again = self.render(&Texts::new(), Purpose::Repeat)?;
            self.noise = Some(self.deltas_to(&again).map(|(_, delta)| delta).collect());
        }
        Ok(self.noise.as_deref().unwrap_or_default())
    }

    /// How another render differs from that of the unchanged checkout, with the stage of each difference.
    pub fn deltas_to(&self, other: &[Arc<Stage>]) -> impl Iterator<Item = (usize, Delta)> {
        let stages = self.stages.iter().zip(other).enumerate();
        let rendered_anew = stages.filter(|(_, (before, after))| !Arc::ptr_eq(before, after));
        rendered_anew.flat_map(|(stage, (before, after))| {
            let found = deltas(&before.objects, &after.objects).into_iter();
            found.map(move |delta| (stage, delta))
        })
    }

    pub fn changes(&self, other: &[Arc<Stage>]) -> Changes {
        let mut changes = Changes::default();
        for (stage, delta) in self.deltas_to(other) {
            match self.effect(stage, &delta) {
                Effect::Planned => changes.planned.push(delta),
                Effect::Derived => changes.derived.push(delta),
                Effect::Carried => {}
                Effect::Unplanned => changes.unplanned.push(delta),
            }
        }
        changes
    }

    pub fn effect(&self, stage: usize, delta: &Delta) -> Effect {
        let (later, in_target) = (&self.stages[stage + 1..], delta.object == self.target.id);
        if !later.is_empty() {
            if self.only_carries(later, delta) {
                Effect::Carried
            } else {
                Effect::Unplanned
            }
        } else if in_target && self.goals.iter().any(|goal| goal.route == delta.route) {
            Effect::Planned
        } else if (in_target && is_derived(delta)) || self.is_own_config_map(delta) {
            Effect::Derived
        } else {
            Effect::Unplanned
        }
    }

    /// Whether a difference in an earlier stage reaches nothing but the later ones.
    fn only_carries(&self, later: &[Arc<Stage>], delta: &Delta) -> bool {
        let takes = |deliverer: &Object| deliverer.config_maps().any(|id| id.may_be(&delta.object));
        let mut links = later.iter().filter_map(|stage| stage.deliverer.as_ref());
        if links.clone().any(|link| link.id == delta.object) {
            return true;
        }
        let is_own_variable = || {
            let [_, Step::Key(variable)] = &delta.route.0[..] else {
                return false;
            };
            let mut files = self.session.checkout.graph().files_using(variable);
            files.all(|file| {
                self.ownership.reads(file) && self.ownership.sharing(file).others.is_empty()
            })
        };
        let mut peers = self
            .ownership
            .peers
            .iter()
            .map(|(peer, _)| *peer)
            .filter(|peer| takes(peer));
        links.any(takes)
            && peers.all(|peer| peer.body.items("/spec/valuesFrom").is_empty() && is_own_variable())
    }

    /// Whether it is in a ConfigMap that the target uses and nothing else does.
    fn is_own_config_map(&self, delta: &Delta) -> bool {
        let ObjectId { kind, name, .. } = &delta.object;
        let uses = |object: &&Object| {
            let mut leaves = leaves(&object.body).into_iter();
            leaves.any(|(route, leaf)| {
                leaf == name.as_str()
                    && [
                        "configMap.name",
                        "configMapRef.name",
                        "configMapKeyRef.name",
                    ]
                    .iter()
                    .any(|keys| route.ends_with(keys))
            })
        };
        kind == "ConfigMap"
            && delta.before.is_some()
            && delta.after.is_some()
            && self
                .last_stage()
                .objects
                .iter()
                .filter(uses)
                .map(|user| &user.id)
                .eq([&self.target.id])
    }
}

/// What tells a program or a controller about the value, as opposed to another setting.
fn is_derived(delta: &Delta) -> bool {
    let route = &delta.route;
    let is_scalar = |text: &Option<String>| {
        text.as_ref()
            .is_some_and(|text| !text.starts_with(['[', '{']))
    };
    let informs = ["env", "args", "command", "annotations"]
        .iter()
        .any(|key| route.has_key(key))
        || ["configMap.name", "configMapRef.name"]
            .iter()
            .any(|keys| route.ends_with(keys))
        || route.0.last() == Some(&Step::Key("app.kubernetes.io/version".into()))
            && !route.has_key("selector");
    informs && is_scalar(&delta.before) && is_scalar(&delta.after)
}

/// An object with a random name is a new one in each render, so only its kind can be matched.
pub(super) fn same_place(a: &Delta, b: &Delta) -> bool {
    a.route == b.route
        && (a.object == b.object
            || (a.route.0.is_empty()
                && a.after.is_some()
                && b.after.is_some()
                && a.object.kind == b.object.kind))
}

/// Of a text with many lines, only the lines that differ.
fn difference(delta: &Delta) -> Difference {
    let only_in = |own: &Option<String>, other: &Option<String>| {
        let other: BTreeSet<_> = other.iter().flat_map(|text| text.lines()).collect();
        own.as_ref().map(|text| {
            text.lines()
                .filter(|line| !other.contains(line))
                .collect::<Vec<_>>()
                .join("\n")
        })
    };
    Difference {
        object: delta.object.to_string(),
        path: delta.route.to_string(),
        before: only_in(&delta.before, &delta.after),
        after: only_in(&delta.after, &delta.before),
    }
}
