//! Finds the text behind a field, tries edits from the smallest up, and keeps the first proven.

mod compare;
mod foresee;
mod goal;
mod guard;
mod mark;
mod overrides;
mod patch;
mod pod_resources;
mod proof;
mod prove;
mod survey;
mod values;

use std::{collections::BTreeMap, sync::Arc, thread, time::Instant};

pub(crate) use goal::Wish;
pub use proof::{Difference, Location, Proof};
pub(crate) use survey::{Fix, survey};
use tokio::runtime::Handle;

use self::{goal::Goal, mark::Source};
use crate::{
    Change, Checkout, Clues, Delivery, Field, Options, Target,
    error::{Error, Reason, Result, blocking},
    graph::Ownership,
    object::Object,
    render::{Form, Head, Layer, Overlay, Purpose, Recipe, Session, Stage},
};

const MAX_EDITS_TRIED: usize = 12;

/// The whole new text of each file that an edit changes.
type Texts = BTreeMap<String, String>;

fn overlay_of(texts: &Texts) -> Overlay {
    let files = texts
        .iter()
        .map(|(file, text)| (file.clone(), text.as_bytes().into()));
    files.collect()
}

/// Finds where the fields' values live, and proves edits that change them and nothing else.
pub async fn plan(
    checkout: &Checkout,
    delivery: &Delivery,
    target: &Target,
    changes: &[Change],
    options: &Options,
) -> Result<Proof> {
    let (recipes, target) = (delivery.recipes.clone(), target.clone());
    let wishes: Vec<_> = changes.iter().map(Wish::from).collect();
    let words: Vec<_> = changes.iter().flat_map(Change::words).collect();
    in_session(checkout, options, move |session| {
        plan_outwards(session, &recipes, &target, &wishes).map_err(|error| match recipes.last() {
            Some(outermost) => {
                Clues::of(outermost, target.id()).point(session.checkout, &words, error)
            }
            None => error,
        })
    })
    .await
}

/// The value, or the only place for an override, may be in an object further out.
fn plan_outwards(
    session: &mut Session,
    recipes: &[Recipe],
    target: &Target,
    wishes: &[Wish],
) -> Result<Proof> {
    let mut refusal = None;
    for recipe in recipes {
        let error = match plan_with(session, recipe, target, wishes) {
            Ok(proof) => return Ok(proof),
            Err(error) => error,
        };
        match error.reason() {
            None | Some(Reason::AlreadyDesired | Reason::Diverged) => return Err(error),
            Some(
                Reason::SourceNotFound
                | Reason::Shared
                | Reason::Generated
                | Reason::Encrypted
                | Reason::ChartVersionUnchanged
                | Reason::Unproven,
            ) => refusal = Some(error),
            Some(_) => return Err(refusal.unwrap_or(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| Reason::NotDelivered.because("nothing delivers the target")))
}

/// Runs `work` off the async runtime, while another thread reads the repository's graph.
pub(crate) async fn in_session<T: Send + 'static>(
    checkout: &Checkout,
    options: &Options,
    work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (checkout, options) = (checkout.clone(), options.clone());
    blocking(move || {
        thread::scope(|scope| {
            scope.spawn(|| checkout.graph());
            work(&mut Session::new(&checkout, &options, Handle::current())?)
        })
    })
    .await
}

pub(crate) fn plan_with(
    session: &mut Session,
    recipe: &Recipe,
    target: &Target,
    wishes: &[Wish],
) -> Result<Proof> {
    wishes
        .iter()
        .try_for_each(|wish| wish.field.check(&wish.desired))?;
    if let Some(first) = wishes.first() {
        foresee::render_ahead(session, recipe, first)?;
    }
    let stages = session.render(recipe, &Overlay::new(), Purpose::Faithful)?;
    let mut planner = Planner::new(session, recipe, &stages, target)?;
    planner.require_updates()?;
    let goals = Goal::all(
        wishes,
        planner.target,
        planner.session.options.exact_spelling,
    );
    planner.goals = goals.map_err(|error| planner.point_at_likeliest_file(error))?;
    let mut sources = Vec::new();
    for goal in 0..planner.goals.len() {
        sources.append(&mut planner.find_sources(goal)?);
    }
    planner.edit(&sources)
}

pub(crate) fn locate_with(
    session: &mut Session,
    recipe: &Recipe,
    target: &Target,
    field: &Field,
) -> Result<Location> {
    let stages = session.render(recipe, &Overlay::new(), Purpose::Faithful)?;
    let mut planner = Planner::new(session, recipe, &stages, target)?;
    let goal = Goal::unchanged(field, planner.target)
        .map_err(|error| planner.point_at_likeliest_file(error))?;
    planner.goals = vec![goal];
    let sources = planner.find_sources(0)?;
    let left_out = || Reason::NotSet.because(format!("{target} does not set the {field}"));
    Ok(planner.location(sources.first().ok_or_else(left_out)?))
}

struct Planner<'a, 's> {
    session: &'a mut Session<'s>,
    recipe: &'a Recipe,
    /// The render of the unchanged checkout.
    stages: &'a [Arc<Stage>],
    target: &'a Object,
    goals: Vec<Goal>,
    ownership: Ownership<'a>,
    /// What differs between two renders of the same files. It is looked for only when needed.
    noise: Option<Vec<compare::Delta>>,
    started: Instant,
}

impl<'a, 's: 'a> Planner<'a, 's> {
    fn new(
        session: &'a mut Session<'s>,
        recipe: &'a Recipe,
        stages: &'a [Arc<Stage>],
        target: &Target,
    ) -> Result<Self> {
        let target = stages[stages.len() - 1].find(&target.id())?;
        Ok(Self::aimed_at(session, recipe, stages, target))
    }

    fn aimed_at(
        session: &'a mut Session<'s>,
        recipe: &'a Recipe,
        stages: &'a [Arc<Stage>],
        target: &'a Object,
    ) -> Self {
        let ownership = Ownership::new(session.checkout, recipe, stages);
        Self {
            session,
            recipe,
            stages,
            target,
            goals: Vec::new(),
            ownership,
            noise: None,
            started: Instant::now(),
        }
    }
}

impl<'a> Planner<'a, '_> {
    fn last_stage(&self) -> &'a Stage {
        &self.stages[self.stages.len() - 1]
    }

    fn render(&mut self, texts: &Texts, purpose: Purpose) -> Result<Vec<Arc<Stage>>> {
        let limit = self.session.options.limits.plan_time;
        if self.started.elapsed() > limit {
            return Err(Reason::LimitExceeded.because(format!(
                "no edit was proven in {} s; make the change by hand",
                limit.as_secs()
            )));
        }
        self.session
            .render(self.recipe, &overlay_of(texts), purpose)
    }

    /// A file's text with the edits so far.
    fn text(&self, texts: &Texts, file: &str) -> Option<String> {
        texts.get(file).cloned().or_else(|| self.session.text(file))
    }

    fn edit(&mut self, sources: &[Source]) -> Result<Proof> {
        let obstacles: Vec<_> = sources
            .iter()
            .map(|source| self.obstacle(source, sources))
            .collect();
        let in_place = |keep: &dyn Fn(&Source) -> bool| -> Vec<usize> {
            let splicable = |goal: &usize| {
                let mut own = sources
                    .iter()
                    .zip(&obstacles)
                    .filter(|(source, _)| source.goal == *goal)
                    .peekable();
                own.peek().is_some()
                    && own.all(|(source, obstacle)| obstacle.is_none() && keep(source))
            };
            (0..self.goals.len()).filter(splicable).collect()
        };
        // Each choice lists the goals to splice in place. The others get an override.
        let mut choices = vec![
            in_place(&|source| !self.has_nearer_values(source)),
            in_place(&|source| !self.is_common_values(source)),
            Vec::new(),
        ];
        choices.dedup();

        let mut tried: Vec<Texts> = Vec::new();
        let mut failure = None;
        for spliced in choices {
            let texts = self.splice(
                sources
                    .iter()
                    .filter(|source| spliced.contains(&source.goal)),
            );
            let rest: Vec<_> = (0..self.goals.len())
                .filter(|goal| !spliced.contains(goal))
                .collect();
            let attempts = if rest.is_empty() {
                vec![texts]
            } else {
                self.overrides(&texts, &rest, sources)
            };
            for texts in attempts {
                if tried.len() == MAX_EDITS_TRIED || tried.contains(&texts) {
                    continue;
                }
                match self.prove(&texts, sources, !rest.is_empty()) {
                    Err(error)
                        if error
                            .reason()
                            .is_some_and(|reason| reason != Reason::LimitExceeded) =>
                    {
                        tracing::debug!(%error, files = ?texts.keys(), "an edit was not proven");
                        failure.get_or_insert(error);
                    }
                    outcome => return outcome,
                }
                tried.push(texts);
            }
        }
        let nowhere = || {
            Reason::SourceNotFound.because(format!(
                "{} has no layer of its own that could set the value; set it by hand",
                self.target.id
            ))
        };
        let error = obstacles
            .into_iter()
            .flatten()
            .next()
            .or(failure)
            .unwrap_or_else(nowhere);
        Err(self.point_at_likeliest_file(error))
    }

    /// A chart's defaults and a release's earlier values files usually serve other releases, which
    /// the repository need not show. The last values file is the release's own.
    fn has_nearer_values(&self, source: &Source) -> bool {
        let named_by_a_person = matches!(self.recipe.head, Head::Chart { .. });
        let general = source.form == Form::ChartDefault
            || (source.form == Form::HelmValues && named_by_a_person)
            || self.is_common_values(source);
        let nearer = |layer: &Layer| matches!(layer, Layer::Values { file: Some(file), .. } if *file != source.file);
        general && self.last_stage().layers.iter().any(nearer)
    }

    /// A deliverer's earlier values file, which another cluster's may read unseen. It is never edited.
    fn is_common_values(&self, source: &Source) -> bool {
        let stage = self.last_stage();
        let is_values_file = |file: &String| {
            stage
                .files
                .iter()
                .any(|(read, form)| read == file && *form == Form::HelmValues)
        };
        let own: Vec<_> = stage
            .layers
            .iter()
            .filter_map(|layer| match layer {
                Layer::Values {
                    file: Some(file), ..
                } if is_values_file(file) => Some(file),
                _ => None,
            })
            .collect();
        matches!(self.recipe.head, Head::Deliverer(_))
            && source.form == Form::HelmValues
            && !own.is_empty()
            && !own.contains(&&source.file)
    }

    fn splice<'x>(&self, sources: impl Iterator<Item = &'x Source>) -> Texts {
        let by_place: BTreeMap<_, _> = sources
            .map(|source| ((&source.file, source.range.start), source))
            .collect();
        let mut texts = Texts::new();
        for source in by_place.values().rev() {
            let mut text = self.text(&texts, &source.file).unwrap_or_default();
            let written = source.spelled_in(&text);
            text.replace_range(source.range.clone(), &written);
            texts.insert(source.file.clone(), text);
        }
        texts
    }

    /// The last file read that names the target, since later files override earlier ones.
    fn point_at_likeliest_file(&self, error: Error) -> Error {
        let files = self.stages.iter().flat_map(|stage| &stage.files);
        let local = files
            .map(|(file, _)| file)
            .filter(|file| !self.session.is_remote(file));
        let mentions = |file: &str| {
            let text = self.text(&Texts::new(), file).unwrap_or_default();
            [self.target.id.name.as_str(), &self.target.id.kind, "memory"]
                .map(|word| text.contains(word))
        };
        match local.max_by_key(|file| mentions(file)) {
            Some(file) => error.in_file(file),
            None => error,
        }
    }
}
