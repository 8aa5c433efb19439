//! Whether anything but one delivery reads a file.

use std::{collections::BTreeSet, sync::Arc};

use super::{Definition, Graph, Reader, deliverer_reads};
use crate::{
    checkout::{Checkout, below, file_name, parent, shown},
    delivery::GitSource,
    object::{Object, ObjectId},
    render::{Form, Head, Recipe, Stage},
};

/// Folders that, by convention, are only ever included and never applied themselves.
const BUILDING_BLOCKS: [&str; 5] = ["base", "bases", "_base", "common", "shared"];

/// The part of the graph that is one delivery's own.
pub(crate) struct Ownership<'a> {
    graph: &'a Graph,
    head: &'a Head,
    stages: &'a [Arc<Stage>],
    files: BTreeSet<&'a str>,
    /// What the outermost deliverer reads.
    head_reads: BTreeSet<String>,
    /// Deliverers that the cluster or a render shows, and what each reads.
    pub peers: Vec<(&'a Object, BTreeSet<String>)>,
}

#[derive(Default)]
pub(crate) struct Sharing {
    /// Other roots and deliverers, which an edit of the file would change too.
    pub others: BTreeSet<String>,
    /// What is built on a root that a person named, and so is meant to follow it.
    pub heirs: BTreeSet<String>,
}

impl<'a> Ownership<'a> {
    pub fn new(checkout: &'a Checkout, recipe: &'a Recipe, stages: &'a [Arc<Stage>]) -> Self {
        let in_chain = |id: &ObjectId| {
            stages
                .iter()
                .filter_map(|stage| stage.deliverer.as_ref())
                .any(|link| link.id.may_be(id))
        };
        let rendered = stages.iter().flat_map(|stage| &stage.objects);
        let peers = rendered
            .chain(recipe.context.iter())
            .filter(|peer| peer.deliverer().is_some() && !in_chain(&peer.id));
        let reads = |peer: &Object| {
            if reads_elsewhere(checkout, recipe, peer) {
                BTreeSet::new()
            } else {
                deliverer_reads(checkout, peer)
            }
        };
        Self {
            graph: checkout.graph(),
            head: &recipe.head,
            stages,
            files: stages
                .iter()
                .flat_map(|stage| &stage.files)
                .map(|(file, _)| file.as_str())
                .collect(),
            head_reads: stages[0]
                .deliverer
                .as_ref()
                .map(|head| deliverer_reads(checkout, head))
                .unwrap_or_default(),
            peers: peers.map(|peer| (peer, reads(peer))).collect(),
        }
    }

    pub fn reads(&self, file: &str) -> bool {
        self.files.contains(file)
    }

    /// Climbs from a file through this delivery's own readers, and collects every other reader.
    pub fn sharing(&self, file: &str) -> Sharing {
        let mut sharing = Sharing::default();
        let mut seen = BTreeSet::new();
        let mut pending = vec![file];
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            let (own, foreign) = self.split_readers(node);
            let mut names: BTreeSet<_> = foreign
                .iter()
                .flat_map(|reader| self.users(reader))
                .collect();
            if self.is_named_root(node) {
                sharing.heirs.append(&mut names);
                continue;
            }
            if self.reads(node) {
                let defined = |peer: &Object| {
                    foreign
                        .iter()
                        .filter_map(|reader| self.definition(reader))
                        .any(|own| own.object.id.may_be(&peer.id))
                };
                let peers = self
                    .peers
                    .iter()
                    .filter(|(peer, reads)| reads.contains(node) && !defined(peer));
                names.extend(peers.map(|(peer, _)| peer.id.to_string()));
                names.extend(
                    self.may_be_applied_alone(node)
                        .then(|| shown(parent(node)).to_owned()),
                );
            }
            sharing.others.append(&mut names);
            pending.extend(own.into_iter().map(|reader| self.graph.file_of(reader)));
            pending.extend(self.chart_of_loose_file(node));
        }
        sharing
    }

    fn definition(&self, reader: &Reader) -> Option<&'a Definition> {
        match reader {
            Reader::Definition(index) => self.graph.definitions.get(*index),
            Reader::File(_) => None,
        }
    }

    fn split_readers(&self, node: &str) -> (Vec<&'a Reader>, Vec<&'a Reader>) {
        let links = || {
            self.stages
                .iter()
                .filter_map(|stage| stage.deliverer.as_ref())
        };
        let is_own = |reader: &&Reader| {
            let defines_a_link = self
                .definition(reader)
                .is_none_or(|own| links().any(|link| own.defines(link)));
            self.reads(self.graph.file_of(reader)) && defines_a_link
        };
        let (mut own, mut foreign): (Vec<_>, Vec<_>) =
            self.graph.readers_of(node).iter().partition(is_own);
        foreign.retain(|reader| !self.users(reader).is_empty());

        // Above what was rendered, a reader is this delivery's only if no other could be.
        let could_be_own = |reader: &Reader| match (self.definition(reader), self.head) {
            _ if !self.reads(node) => own.is_empty(),
            (Some(definition), Head::Deliverer(head)) => {
                let declared_in_render = own
                    .iter()
                    .filter_map(|own| self.definition(own))
                    .any(|own| own.defines(head));
                definition.defines(head) && self.head_reads.contains(node) && !declared_in_render
            }
            _ => false,
        };
        if let [only] = (0..foreign.len())
            .filter(|at| could_be_own(foreign[*at]))
            .collect::<Vec<_>>()[..]
        {
            own.push(foreign.remove(only));
        }
        (own, foreign)
    }

    /// The nearest deliverers above a reader, or else its roots. An unused component has none.
    fn users(&self, reader: &Reader) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut pending = vec![reader];
        while let Some(reader) = pending.pop() {
            let file = self.graph.file_of(reader);
            if let Some(definition) = self.definition(reader) {
                names.insert(format!("{} ({file})", definition.object.id));
            } else if self.graph.is_read(file) {
                pending.extend(
                    self.graph
                        .readers_of(file)
                        .iter()
                        .filter(|above| seen.insert(*above)),
                );
            } else if self.graph.kustomizations.get(file) != Some(&true) {
                names.insert(shown(parent(file)).to_owned());
            }
        }
        names
    }

    fn is_named_root(&self, node: &str) -> bool {
        let form = self.stages[0]
            .files
            .iter()
            .find(|(file, _)| file == node)
            .map(|(_, form)| *form);
        match self.head {
            Head::Deliverer(_) => false,
            // A kustomization file that links to another folder's belongs to that one.
            Head::Kustomization(folder) => {
                parent(node) == folder
                    && self.stages[0]
                        .files
                        .first()
                        .is_some_and(|(root, _)| root == node)
            }
            Head::Manifests { .. } => form.is_some(),
            Head::Chart { folder, .. } => {
                form == Some(Form::HelmValues) || below(node, folder).is_some()
            }
        }
    }

    /// With no deliverer to say, a kustomization that the root includes may be an environment too.
    fn may_be_applied_alone(&self, node: &str) -> bool {
        let Head::Kustomization(root) = self.head else {
            return false;
        };
        let folder = parent(node);
        self.graph.kustomizations.get(node) == Some(&false)
            && self.stages[0].files.iter().any(|(file, _)| file == node)
            && below(node, root).is_none()
            && !folder
                .split('/')
                .any(|part| BUILDING_BLOCKS.contains(&part))
    }

    /// A template can read any file of its chart, which no reference shows.
    fn chart_of_loose_file(&self, node: &str) -> Option<&'a str> {
        let files = self.stages.iter().flat_map(|stage| &stage.files);
        files
            .clone()
            .find(|(file, form)| file == node && *form == Form::ChartTemplate)?;
        let charts = files
            .map(|(file, _)| file.as_str())
            .filter(|file| file_name(file) == crate::render::CHART_FILE);
        charts
            .filter(|chart| below(node, parent(chart)).is_some())
            .max_by_key(|chart| chart.len())
    }
}

impl Definition {
    fn defines(&self, link: &Object) -> bool {
        let unnamed = self.object.id.name.contains("{{");
        let made_by_its_set = self
            .set
            .as_ref()
            .zip(link.controller())
            .is_some_and(|(set, owner)| set.may_be(&owner));
        self.object.id.may_be(&link.id) || (unnamed && made_by_its_set)
    }
}

/// Whether every source of a deliverer is known to be another repository or branch.
fn reads_elsewhere(checkout: &Checkout, recipe: &Recipe, deliverer: &Object) -> bool {
    let holds = |git: GitSource, path: &str| recipe.repository.holds(checkout, Some(&git), path);
    let Some(source) = deliverer.flux_source() else {
        let mut sources = deliverer.argo_sources().iter();
        return !sources.any(|source| {
            GitSource::of_argo(source)
                .is_some_and(|git| holds(git, source["path"].as_str().unwrap_or("")))
        });
    };
    let spec = &deliverer.body["spec"];
    let path = spec["path"]
        .as_str()
        .or(spec["chart"]["spec"]["chart"].as_str())
        .unwrap_or("");
    let known = recipe
        .context
        .iter()
        .find(|object| object.id.may_be(&source));
    source.kind != "GitRepository"
        || known.is_some_and(|known| !holds(GitSource::of_flux(known), path))
}
