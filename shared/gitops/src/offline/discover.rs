//! Finds a repository's roots, and everything that the deliverers in them would render.

use std::{collections::BTreeSet, sync::Arc};

use super::{default_release, team::at_once};
use crate::{
    checkout::{Checkout, below, parent, shown},
    error::Result,
    graph::Graph,
    object::{Deliverer, Object, ObjectId},
    render::{Head, Overlay, Purpose, Recipe, Repository, Session, Stage},
};

const MAX_DELIVERERS: usize = 5_000;
const MAX_CHAIN: usize = 8;

/// A recipe and its last stage.
pub(super) struct Unit {
    pub recipe: Recipe,
    pub stage: Result<Arc<Stage>>,
    /// Which of the team's sessions rendered it, and so has its charts and its output.
    pub session: usize,
}

impl Unit {
    /// The file that declares its deliverer, if only one does.
    pub fn declared_in<'c>(&self, checkout: &'c Checkout) -> Option<&'c str> {
        let id = match (self.recipe.links.last(), &self.recipe.head) {
            (Some(link), _) => link,
            (None, Head::Deliverer(head)) => &head.id,
            _ => return None,
        };
        let mut definitions = checkout
            .graph()
            .definitions
            .iter()
            .filter(|it| it.object.id.may_be(id));
        let first = definitions.next()?;
        definitions.next().is_none().then_some(&first.file)
    }

    pub fn label(&self) -> String {
        let root = match &self.recipe.head {
            Head::Deliverer(deliverer) => {
                let spec = &deliverer.body["spec"];
                spec["path"]
                    .as_str()
                    .or(spec["source"]["path"].as_str())
                    .unwrap_or("")
            }
            Head::Kustomization(folder)
            | Head::Manifests { folder, .. }
            | Head::Chart { folder, .. } => folder,
        };
        let root = shown(root.trim_start_matches("./"));
        self.recipe
            .links
            .last()
            .map_or_else(|| root.to_owned(), |link| format!("{link} under {root}"))
    }
}

/// Every root that nothing else in the repository reads.
pub(super) fn heads(checkout: &Checkout) -> Vec<Head> {
    let graph = checkout.graph();
    let roots = graph
        .kustomizations
        .keys()
        .chain(graph.charts.keys())
        .chain(&graph.workload_files);
    let files = roots.chain(graph.definitions.iter().map(|definition| &definition.file));
    heads_among(graph, &files.map(String::as_str).collect())
}

/// The roots that lead to a Flux or Argo CD object.
pub(super) fn delivered_heads(checkout: &Checkout) -> Vec<Head> {
    let graph = checkout.graph();
    let files = graph
        .definitions
        .iter()
        .map(|definition| definition.file.as_str());
    heads_among(
        graph,
        &files
            .flat_map(|file| graph.above(file).into_iter().chain([file]))
            .collect(),
    )
}

fn heads_among(graph: &Graph, files: &BTreeSet<&str>) -> Vec<Head> {
    let mut heads = Vec::new();
    let mut loose = BTreeSet::new();
    for file in files.iter().filter(|file| !graph.is_read(file)) {
        let folder = parent(file).to_owned();
        match (graph.kustomizations.get(*file), graph.charts.get(*file)) {
            (Some(false), _) => heads.push(Head::Kustomization(folder)),
            (_, Some(true)) => {
                let (namespace, values, set) = Default::default();
                heads.push(Head::Chart {
                    release: default_release(&folder),
                    folder,
                    namespace,
                    values,
                    set,
                });
            }
            // A file that a kustomization or a chart beside it leaves out is not applied.
            (None, None)
                if !graph
                    .kustomizations
                    .keys()
                    .any(|root| parent(root) == folder)
                    && !graph
                        .charts
                        .keys()
                        .any(|chart| below(file, parent(chart)).is_some()) =>
            {
                loose.insert(folder);
            }
            _ => {}
        }
    }
    heads.extend(loose.into_iter().map(|folder| Head::Manifests {
        folder,
        recurse: false,
    }));
    // A bootstrap object applies the folder that declares it, so nothing is above it.
    let bootstraps = graph.self_applying().filter(|own| {
        graph
            .above(&own.file)
            .iter()
            .all(|file| graph.is_read(file))
    });
    heads.extend(bootstraps.map(|definition| Head::Deliverer(definition.object.clone())));
    heads
}

/// Renders a head and each deliverer below it, or just the head if that is `enough`.
pub(super) fn expand(
    team: &mut [Session],
    head: Head,
    enough: &dyn Fn(&Unit) -> bool,
) -> Vec<Unit> {
    let checkout = team[0].checkout;
    let mut seen: BTreeSet<ObjectId> = BTreeSet::new();
    let mut known: Vec<Object> = Vec::new();
    if let Head::Deliverer(deliverer) = &head {
        seen.insert(deliverer.id.clone());
    }
    let context = |known: &[Object]| {
        known
            .iter()
            .chain(&checkout.graph().sources)
            .cloned()
            .collect()
    };
    let mut recipe = Recipe {
        head,
        links: Vec::new(),
        context: [].into(),
        repository: Repository::Clone(checkout.remotes()),
    };
    let mut units: Vec<Unit> = Vec::new();
    // What takes sources or values from any other deliverer goes after the rest, and releases last.
    let mut waves = [vec![Vec::new()], Vec::new(), Vec::new()];
    while let Some(wave) = waves.iter_mut().find(|wave| !wave.is_empty()) {
        let mut wave = std::mem::take(wave);
        wave.truncate(MAX_DELIVERERS - units.len());
        // A plain root needs no context, so its render does not wait for the graph.
        if !units.is_empty() || matches!(recipe.head, Head::Deliverer(_)) {
            recipe.context = context(&known);
        }
        for unit in render_all(team, &recipe, &wave) {
            if units.is_empty() && enough(&unit) {
                return vec![unit];
            }
            let links = unit.recipe.links.as_slice();
            for object in unit.stage.iter().flat_map(|stage| &stage.objects) {
                let kind = object.deliverer();
                if kind.is_some()
                    || object.id.kind == "ConfigMap"
                    || object.group() == "source.toolkit.fluxcd.io"
                {
                    known.push(object.clone());
                }
                if kind.is_some() && links.len() < MAX_CHAIN && seen.insert(object.id.clone()) {
                    let turn = if kind == Some(Deliverer::HelmRelease) {
                        2
                    } else {
                        usize::from(object.config_maps().next().is_some())
                    };
                    waves[turn].push([links, std::slice::from_ref(&object.id)].concat());
                }
            }
            units.push(unit);
        }
    }
    recipe.context = context(&known);
    for unit in &mut units {
        unit.recipe.context = recipe.context.clone();
    }
    units
}

/// The recipe with each of these links, in their order.
fn render_all(team: &mut [Session], recipe: &Recipe, wave: &[Vec<ObjectId>]) -> Vec<Unit> {
    let size = team.len();
    let members = team.iter_mut().take(wave.len()).enumerate();
    let shares = at_once(members, |(number, session)| {
        let share = wave.iter().enumerate().skip(number).step_by(size);
        let units = share.map(|(position, links)| {
            let recipe = Recipe {
                links: links.clone(),
                ..recipe.clone()
            };
            let stages = session.render(&recipe, &Overlay::new(), Purpose::Faithful);
            let stage = stages.map(|mut stages| stages.pop().unwrap_or_default());
            (
                position,
                Unit {
                    recipe,
                    stage,
                    session: number,
                },
            )
        });
        units.collect::<Vec<_>>()
    });
    let mut units: Vec<_> = shares.into_iter().flatten().collect();
    units.sort_by_key(|(position, _)| *position);
    units.into_iter().map(|(_, unit)| unit).collect()
}
