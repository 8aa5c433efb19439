//! Tries the edits of a root's containers together, so that two renders serve them all.
//!
//! Only the first edit that a plan would try is tried here, and only where a value feeds nothing
//! else in the render. Whatever that does not settle is left to a plan of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    Location, Planner, Texts, Wish,
    compare::Delta,
    goal::Goal,
    mark::{Source, marker_numbers},
    prove::{Effect, same_place},
};
use crate::{
    error::Result,
    object::{Object, ObjectId},
    render::{Overlay, Purpose, Recipe, Session},
};

pub(crate) struct Fix {
    pub location: Location,
    pub override_added: bool,
}

/// One container.
struct Member<'a> {
    position: usize,
    target: &'a Object,
    goal: Goal,
}

struct Located<'a> {
    member: Member<'a>,
    source: Source,
    in_place: bool,
    /// Where its marker landed.
    feeds: Vec<Delta>,
}

/// The fixes that were proven together, by the position of their wish.
pub(crate) fn survey(
    session: &mut Session,
    recipe: &Recipe,
    wishes: &[(&Object, Wish)],
) -> Result<BTreeMap<usize, Fix>> {
    let mut fixes = BTreeMap::new();
    let [(first, _), _, ..] = wishes else {
        return Ok(fixes);
    };
    let stages = session.render(recipe, &Overlay::new(), Purpose::Faithful)?;
    let exact_spelling = session.options.exact_spelling;
    let mut planner = Planner::aimed_at(session, recipe, &stages, first);
    let members = wishes.iter().enumerate();
    let members = members.filter_map(|(position, (target, wish))| {
        // Twins are refused, which a plan of their own does.
        planner.last_stage().find(&target.id).ok()?;
        let goals = Goal::all(std::slice::from_ref(wish), target, exact_spelling);
        let goal = goals.ok()?.pop()?;
        Some(Member {
            position,
            target,
            goal,
        })
    });
    let members = members.collect();
    let located = planner.locate_all(members)?;
    let mut pending = vec![located.as_slice()];
    while let Some(group) = pending.pop() {
        if group.len() < 2 {
            continue;
        }
        match planner.prove_all(group) {
            Some(proven) => fixes.extend(proven.into_iter().map(|it| {
                let fix = Fix {
                    location: planner.location(&it.source),
                    override_added: !it.in_place,
                };
                (it.member.position, fix)
            })),
            None => pending.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
        }
    }
    Ok(fixes)
}

impl<'a> Planner<'a, '_> {
    fn aim(&mut self, member: &Member<'a>) {
        (self.target, self.goals) = (member.target, vec![member.goal.clone()]);
        self.started = Instant::now();
    }

    /// One render, in which every word that could be any member's value is a marker.
    fn locate_all(&mut self, members: Vec<Member<'a>>) -> Result<Vec<Located<'a>>> {
        let (mut values, mut words) = (BTreeSet::new(), BTreeMap::new());
        for member in &members {
            if values.insert(&member.goal.current) {
                self.aim(member);
                let found = self.whole_value_candidates()?.into_iter();
                words.extend(found.map(|word| ((word.file.clone(), word.range.start), word)));
            }
        }
        let words: Vec<_> = words.into_values().collect();
        let rendered = self.mark(&words)?;
        let deltas: Vec<_> = self.deltas_to(&rendered).collect();
        let mut landings: BTreeMap<usize, Vec<&(usize, Delta)>> = BTreeMap::new();
        for landing in &deltas {
            for number in marker_numbers(landing.1.after.as_deref().unwrap_or_default()) {
                landings.entry(number).or_default().push(landing);
            }
        }
        let mut located = Vec::new();
        for member in members {
            self.aim(&member);
            let Some((number, word)) = self.landed(&words, &rendered)? else {
                continue;
            };
            let own = landings.get(&number).map_or(&[][..], Vec::as_slice);
            if own
                .iter()
                .any(|(stage, delta)| self.effect(*stage, delta) == Effect::Unplanned)
            {
                continue;
            }
            let source = Source {
                new: Some(member.goal.desired.clone()),
                ..word
            };
            let in_place =
                self.obstacle(&source, &[]).is_none() && !self.has_nearer_values(&source);
            // A patch also selects by the name before a prefix, and that object's own edit would hide it.
            let own_id = &member.target.id;
            let is_renamed_twin = |other: &Object| {
                other.id != *own_id
                    && other.id.kind == own_id.kind
                    && other.id.has_in_name(&own_id.name)
            };
            if !in_place && self.last_stage().objects.iter().any(is_renamed_twin) {
                continue;
            }
            located.push(Located {
                member,
                source,
                in_place,
                feeds: own.iter().map(|(_, delta)| delta.clone()).collect(),
            });
        }
        Ok(located)
    }

    /// The members that their edits reach, or `None` if the edits together do anything else.
    fn prove_all<'g>(&mut self, group: &'g [Located<'a>]) -> Option<Vec<&'g Located<'a>>> {
        let spliced = group.iter().filter(|it| it.in_place);
        let mut texts: Texts = self.splice(spliced.map(|it| &it.source));
        let mut by_object: BTreeMap<&ObjectId, Vec<&Located>> = BTreeMap::new();
        for it in group {
            if !it.in_place {
                self.aim(&it.member);
                let ways = self.overrides(&texts, &[0], std::slice::from_ref(&it.source));
                let Some(edited) = ways.into_iter().next() else {
                    continue;
                };
                texts = edited;
            }
            by_object.entry(&it.member.target.id).or_default().push(it);
        }
        self.started = Instant::now();
        let after = self.render(&texts, Purpose::Faithful).ok()?;
        let everyone: Vec<_> = by_object.values().flatten().copied().collect();
        let mut reached = Vec::new();
        for (stage, delta) in self.deltas_to(&after).collect::<Vec<_>>() {
            let mut is_expected = false;
            for &it in by_object.get(&delta.object).unwrap_or(&everyone) {
                self.aim(&it.member);
                match self.effect(stage, &delta) {
                    Effect::Planned if it.member.goal.is_reached_by(&delta) => reached.push(it),
                    // A checksum could as well follow from another member's edit, which a plan refuses.
                    Effect::Derived if it.feeds.iter().any(|own| same_place(own, &delta)) => {}
                    Effect::Carried => {}
                    _ => continue,
                }
                is_expected = true;
                break;
            }
            if !is_expected && !self.noise().ok()?.iter().any(|it| same_place(it, &delta)) {
                return None;
            }
        }
        Some(reached)
    }
}
