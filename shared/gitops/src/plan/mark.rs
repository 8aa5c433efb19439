//! Finds the text that becomes a value, by giving each candidate a marker and rendering.
//!
//! Candidates are words in a file's text and not YAML scalars, so templates, `.env` files,
//! `${NAME:=default}` and YAML inside a string need nothing of their own.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    Location, Planner, Texts,
    goal::{Goal, unit_of, whole_number_of},
};
use crate::{
    error::{Reason, Result},
    object::{Deliverer, scalar_text},
    render::{Form, Purpose, Session, Stage},
    yaml::{self, Route, leaves, scalar_for},
};

/// Six digits: Helm would print a larger number with an exponent.
const FIRST_MARKER: usize = 917_000;
const MAX_CANDIDATES: usize = 20_000;
const MAX_RENDERS_PER_SEARCH: usize = 24;

/// Text in a file that becomes all or part of a goal's value.
#[derive(Clone)]
pub(super) struct Source {
    pub goal: usize,
    pub stage: usize,
    pub file: String,
    pub form: Form,
    pub range: Range<usize>,
    pub old: String,
    /// `None` if the desired value cannot be written here.
    pub new: Option<String>,
    pub is_text: bool,
    /// Other rendered fields that it becomes.
    pub lands_elsewhere: Vec<String>,
    /// Where it is among the last stage's Helm values: a document, and a route in it.
    pub in_values: Vec<(usize, Route)>,
}

/// One idea of how a value is written in the files.
pub(super) struct Search<'a> {
    old: &'a str,
    new: Option<String>,
    /// A bare number is everywhere, so it counts only on a line with one of these.
    hints: &'a [&'a str],
}

impl Source {
    /// The new text, quoted if it would stand alone and stop being a string, as the tag `1.10` would.
    pub fn spelled_in(&self, text: &str) -> String {
        let new = self.new.clone().unwrap_or_default();
        let stands_alone = text[..self.range.start].ends_with(' ')
            && text[..self.range.start]
                .trim_end_matches(' ')
                .ends_with(':')
            && text[self.range.end..]
                .chars()
                .next()
                .is_none_or(|next| next.is_whitespace() || ",}".contains(next));
        if self.is_text && stands_alone {
            scalar_for(&new)
        } else {
            new
        }
    }

    fn marker(&self, number: usize) -> String {
        if self.is_text {
            format!("m{number}")
        } else {
            format!("{number}{}", unit_of(&self.old))
        }
    }
}

pub(super) fn searches<'a>(goal: &Goal, old: &'a str, new: &str) -> Vec<Search<'a>> {
    let whole = |hints| Search {
        old,
        new: Some(new.to_owned()),
        hints,
    };
    let unit = unit_of(old);
    if goal.field.is_count() {
        vec![whole(&["max", "value", "replica"]), whole(&[])]
    } else if goal.field.is_memory() && !unit.is_empty() {
        // A template may add the unit to a number.
        let new = whole_number_of(new, unit).map(|number| number.to_string());
        vec![
            whole(&[]),
            Search {
                old: &old[..old.len() - unit.len()],
                new,
                hints: &["mem", "limit", "request", "ram"],
            },
        ]
    } else {
        vec![whole(&[])]
    }
}

fn occurrences(goal: &Goal, search: &Search, text: &str) -> Vec<Range<usize>> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "._+".contains(c);
    let mut found: Vec<Range<usize>> = Vec::new();
    if goal.field.is_memory() {
        let words = text
            .split(|c| !in_word(c))
            .filter(|word| word.starts_with(|c: char| c.is_ascii_digit() || c == '.'));
        for word in words.filter(|word| goal.field.same(word, search.old)) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            found.push(start..start + word.len());
        }
    } else {
        found.extend(
            text.match_indices(search.old)
                .map(|(start, old)| start..start + old.len()),
        );
        found.retain(|at| {
            !text[..at.start].ends_with(in_word) && !text[at.end..].starts_with(in_word)
        });
    }
    found.retain(|at| {
        let line = || {
            text[..at.start]
                .rsplit('\n')
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        search.hints.is_empty() || search.hints.iter().any(|hint| line().contains(hint))
    });
    found
}

/// In the order of the files' names and text. A goal comes with its place among the plan's.
pub(super) fn candidates(
    session: &Session,
    stages: &[Arc<Stage>],
    (index, goal): (usize, &Goal),
    search: &Search,
) -> Result<Vec<Source>> {
    let files = stages.iter().enumerate().flat_map(|(stage, it)| {
        it.files
            .iter()
            .map(move |(file, form)| (file, (stage, *form)))
    });
    let mut candidates = Vec::new();
    for (file, (stage, form)) in files.collect::<BTreeMap<_, _>>() {
        let text = session.text(file).unwrap_or_default();
        candidates.extend(
            occurrences(goal, search, &text)
                .into_iter()
                .map(|range| Source {
                    goal: index,
                    stage,
                    file: file.clone(),
                    form,
                    old: text[range.clone()].to_owned(),
                    range,
                    new: search.new.clone(),
                    is_text: !goal.field.is_memory() && !goal.field.is_count(),
                    lands_elsewhere: Vec::new(),
                    in_values: Vec::new(),
                }),
        );
    }
    if candidates.len() > MAX_CANDIDATES {
        return Err(Reason::LimitExceeded.because(format!(
            "{} is written in more than {MAX_CANDIDATES} places",
            search.old
        )));
    }
    Ok(candidates)
}

/// The files of `group`, with a marker in the place of each.
pub(super) fn marked(session: &Session, group: &[Source]) -> Texts {
    let mut texts = Texts::new();
    for (number, candidate) in group.iter().enumerate().rev() {
        let unmarked = || session.text(&candidate.file).unwrap_or_default();
        let text = texts.entry(candidate.file.clone()).or_insert_with(unmarked);
        text.replace_range(
            candidate.range.clone(),
            &candidate.marker(FIRST_MARKER + number),
        );
    }
    texts
}

impl Planner<'_, '_> {
    pub fn find_sources(&mut self, index: usize) -> Result<Vec<Source>> {
        let goal = self.goals[index].clone();
        let mut sources = Vec::new();
        for (old, new) in goal.pieces().into_iter().filter(|_| !goal.left_out) {
            let mut found = None;
            for search in searches(&goal, old, new) {
                if found.is_none() {
                    let candidates =
                        candidates(self.session, self.stages, (index, &goal), &search)?;
                    found = self.bisect(&candidates)?;
                }
            }
            sources.push(found.ok_or_else(|| self.not_found(&goal))?);
        }
        Ok(sources)
    }

    /// The words that spell the whole value of the only goal.
    pub fn whole_value_candidates(&self) -> Result<Vec<Source>> {
        let search = Search {
            old: &self.goals[0].current,
            new: None,
            hints: &[],
        };
        candidates(self.session, self.stages, (0, &self.goals[0]), &search)
    }

    /// Marks all candidates at once. A marker may break the render, and then each half is tried.
    fn bisect(&mut self, candidates: &[Source]) -> Result<Option<Source>> {
        let mut pending = vec![candidates];
        for _ in 0..MAX_RENDERS_PER_SEARCH {
            let Some(group) = pending.pop().filter(|group| !group.is_empty()) else {
                break;
            };
            match self.render_marked(group) {
                Ok(None) => {}
                Err(error)
                    if error
                        .reason()
                        .is_some_and(|reason| reason != Reason::LimitExceeded) =>
                {
                    if group.len() > 1 {
                        pending.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
                    }
                }
                outcome => return outcome,
            }
        }
        Ok(None)
    }

    fn render_marked(&mut self, group: &[Source]) -> Result<Option<Source>> {
        let rendered = self.mark(group)?;
        let Some((number, source)) = self.landed(group, &rendered)? else {
            return Ok(None);
        };
        let (marker, unplanned) = (number.to_string(), self.changes(&rendered).unplanned);
        let elsewhere = unplanned.iter().filter(|delta| {
            delta
                .after
                .as_ref()
                .is_some_and(|after| after.contains(&marker))
        });
        Ok(Some(Source {
            lands_elsewhere: elsewhere.map(ToString::to_string).collect(),
            ..source
        }))
    }

    pub fn mark(&mut self, group: &[Source]) -> Result<Vec<Arc<Stage>>> {
        self.render(&marked(self.session, group), Purpose::Marking)
    }

    /// The marker that has become the goal's value, and the text that it stood for.
    pub fn landed(
        &self,
        group: &[Source],
        rendered: &[Arc<Stage>],
    ) -> Result<Option<(usize, Source)>> {
        let (Some(first), Some(last)) = (group.first(), rendered.last()) else {
            return Ok(None);
        };
        let goal = &self.goals[first.goal];
        let value = goal
            .route
            .get(&last.find(&self.target.id)?.body)
            .and_then(scalar_text);
        let value = value
            .filter(|value| *value != goal.current)
            .unwrap_or_default();
        let landed = marker_numbers(&value)
            .find_map(|number| Some((number, group.get(number - FIRST_MARKER)?)));
        Ok(landed.map(|(number, source)| {
            let in_values = in_values(last, &number.to_string());
            (
                number,
                Source {
                    in_values,
                    ..source.clone()
                },
            )
        }))
    }

    fn not_found(&self, goal: &Goal) -> crate::Error {
        let notes = self.stages.iter().flat_map(|stage| &stage.notes);
        let notes: String = notes.flat_map(|note| ["; ", note]).collect();
        self.point_at_likeliest_file(Reason::SourceNotFound.because(format!(
            "no text in the repository becomes {}, the {} in {}: it is computed, set outside the \
             repository or in a file that is not UTF-8, so change it by hand{notes}",
            goal.current, goal.field, self.target.id
        )))
    }

    pub fn location(&self, source: &Source) -> Location {
        let text = self.text(&Texts::new(), &source.file).unwrap_or_default();
        let sharing = self.ownership.sharing(&source.file);
        // Text in a manifest that the next stage reads is known by the kind that carries it.
        let carrier = self.stages[source.stage + 1..]
            .last()
            .and_then(|stage| stage.deliverer.as_ref()?.deliverer());
        let form = match (source.form, carrier) {
            (Form::Manifest | Form::KustomizePatch | Form::GeneratorInput, Some(carrier)) => {
                match carrier {
                    Deliverer::Kustomization => Form::FluxKustomization,
                    Deliverer::HelmRelease => Form::HelmRelease,
                    Deliverer::Application | Deliverer::ApplicationSet => Form::ArgoApplication,
                }
            }
            (Form::KustomizePatch, None) if !source.in_values.is_empty() => Form::HelmValues,
            (form, _) => form,
        };
        Location {
            file: self.session.describe(&source.file),
            line: text[..source.range.start].matches('\n').count() + 1,
            value: source.old.clone(),
            form,
            also_feeds: source
                .lands_elsewhere
                .iter()
                .cloned()
                .chain(sharing.others)
                .chain(sharing.heirs)
                .collect(),
        }
    }
}

/// The numbers in a rendered text that may be markers.
pub(super) fn marker_numbers(text: &str) -> impl Iterator<Item = usize> {
    let numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok());
    numbers.filter(|number| *number >= FIRST_MARKER)
}

fn in_values(stage: &Stage, marker: &str) -> Vec<(usize, Route)> {
    let mut found = Vec::new();
    for (index, (_, content)) in stage.values.iter().enumerate() {
        if String::from_utf8_lossy(content).contains(marker) {
            let document = yaml::document(content).unwrap_or_default();
            let holders = leaves(&document)
                .into_iter()
                .filter(|(_, leaf)| scalar_text(leaf).is_some_and(|text| text.contains(marker)));
            found.extend(holders.map(|(route, _)| (index, route)));
        }
    }
    found
}
