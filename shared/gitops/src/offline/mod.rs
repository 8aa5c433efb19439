//! The same engine with no cluster: a checkout alone says what would be delivered.

mod coverage;
mod discover;
mod missing;
mod team;

pub use coverage::{Finding, Outcome, coverage};

use self::{
    discover::{Unit, delivered_heads, expand, heads},
    team::{cores, for_each_head},
};
use crate::{
    Checkout, Clues, Field, Location, Options, Proof, Target,
    checkout::{file_name, join, shown},
    error::{Reason, Result, listed},
    object::ObjectId,
    plan::{Wish, in_session, locate_with, plan_with},
    render::{CHART_FILE, Head, Recipe, Session, references::kustomization_in},
};

/// What to render. Paths start at the top of the checkout.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A kustomize folder, a chart or a folder of manifests. Without one, the Flux and Argo CD
    /// objects in the checkout say.
    pub root: Option<String>,
    pub values: Vec<String>,
    pub set: Vec<String>,
    pub release: Option<String>,
}

pub async fn locate(
    checkout: &Checkout,
    selection: &Selection,
    target: &Target,
    field: &Field,
    options: &Options,
) -> Result<Location> {
    let (selection, target, field) = (selection.clone(), target.clone(), field.clone());
    in_session(checkout, options, move |session| {
        let (recipe, target) = select(session, &selection, &target, &field)?;
        locate_with(session, &recipe, &target, &field).map_err(|error| {
            Clues::of(&recipe, target.id()).point(session.checkout, &[field.word()], error)
        })
    })
    .await
}

/// Proves a change from whatever value the checkout holds.
pub async fn plan(
    checkout: &Checkout,
    selection: &Selection,
    target: &Target,
    field: &Field,
    desired: &str,
    options: &Options,
) -> Result<Proof> {
    let (selection, target) = (selection.clone(), target.clone());
    let wish = Wish {
        field: field.clone(),
        previous: None,
        desired: desired.to_owned(),
    };
    in_session(checkout, options, move |session| {
        let (recipe, target) = select(session, &selection, &target, &wish.field)?;
        let words = [wish.field.word()];
        plan_with(session, &recipe, &target, &[wish])
            .map_err(|error| Clues::of(&recipe, target.id()).point(session.checkout, &words, error))
    })
    .await
}

/// The one recipe that renders the target, and the target as that recipe names it.
fn select(
    session: &mut Session,
    selection: &Selection,
    target: &Target,
    field: &Field,
) -> Result<(Recipe, Target)> {
    let wanted = |head: &Head| {
        // For a chart the namespace is the release's, and an object may name another.
        let namespace = if matches!(head, Head::Chart { .. }) {
            ""
        } else {
            &target.namespace
        };
        ObjectId::new(&target.kind, namespace, &target.name)
    };
    let exact = target.id();
    let find = |unit: &Unit| -> Result<ObjectId> {
        let stage = unit.stage.as_ref().map_err(Clone::clone)?;
        stage
            .find(&exact)
            .or_else(|_| stage.find(&wanted(&unit.recipe.head)))
            .map(|object| object.id.clone())
    };
    let (checkout, options) = (session.checkout, session.options);
    let mut units = Vec::new();
    let mut team = Vec::new();
    if let Some(root) = &selection.root {
        team = (0..cores())
            .map(|_| session.fork(options))
            .collect::<Result<_>>()?;
        for head in named_heads(checkout, root, selection, &target.namespace)? {
            if !units.iter().any(|unit| find(unit).is_ok()) {
                units = expand(&mut team, head, &|unit| find(unit).is_ok());
            }
        }
    } else {
        let mut roots = delivered_heads(checkout);
        if roots.is_empty() {
            roots = heads(checkout);
        }
        units = for_each_head(checkout, options, &roots, |team, head, _| {
            expand(team, head.clone(), &|_| false)
        })?;
    }
    let found: Vec<_> = units
        .iter()
        .filter_map(|unit| Some((unit, find(unit).ok()?)))
        .collect();
    match &found[..] {
        [(unit, id)] => {
            if let Some(own) = team.into_iter().nth(unit.session) {
                *session = own;
            }
            Ok((
                unit.recipe.clone(),
                Target {
                    namespace: id.namespace.clone(),
                    ..target.clone()
                },
            ))
        }
        [] => {
            let errors = units
                .iter()
                .filter_map(|unit| Some((unit, find(unit).err()?)));
            Err(missing::explain(
                session.checkout,
                &errors.collect::<Vec<_>>(),
                &exact,
                field,
            ))
        }
        _ => {
            let all: Vec<_> = found.iter().map(|(unit, _)| unit.label()).collect();
            Err(Reason::Ambiguous.because(format!(
                "{exact} is rendered by {}; choose with --path or --namespace",
                listed(all)
            )))
        }
    }
}

/// The ways to read a folder that a person named, to be tried in turn.
fn named_heads(
    checkout: &Checkout,
    root: &str,
    selection: &Selection,
    namespace: &str,
) -> Result<Vec<Head>> {
    let folder = checkout.resolve("", root)?.path;
    if !checkout.is_folder(&folder) {
        return Err(Reason::TargetNotFound.because(format!(
            "{root} is not a folder with files in the repository"
        )));
    }
    let Selection {
        values,
        set,
        release,
        ..
    } = selection.clone();
    let for_helm = !values.is_empty() || !set.is_empty() || release.is_some();
    let is_kustomization = kustomization_in(checkout, &folder).is_some();
    if checkout.has(&join(&folder, CHART_FILE)) && (for_helm || !is_kustomization) {
        let release = release.unwrap_or_else(|| default_release(&folder));
        return Ok(vec![Head::Chart {
            folder,
            release,
            namespace: namespace.to_owned(),
            values,
            set,
        }]);
    }
    if for_helm {
        return Err(Reason::InvalidChange.because(format!(
            "--values, --set and --release need a chart, and {} has no {CHART_FILE}",
            shown(&folder)
        )));
    }
    if is_kustomization {
        return Ok(vec![Head::Kustomization(folder)]);
    }
    Ok([false, true]
        .map(|recurse| Head::Manifests {
            folder: folder.clone(),
            recurse,
        })
        .into())
}

fn default_release(folder: &str) -> String {
    let name = file_name(folder)
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    match name.trim_matches('-') {
        "" => "release".into(),
        name => name.into(),
    }
}
