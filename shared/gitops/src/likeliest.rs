//! The file that a person should open when there is no render to say where a value lives.
//!
//! This searches by name, which is good enough for a hint and never for an edit.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    Checkout,
    checkout::{below, extension},
    error::{Error, Reason, Result, blocking},
    graph::deliverer_reads,
    object::{Deliverer, Fields, Object, ObjectId},
    render::{Head, Recipe, objects_in},
};

const MANIFESTS: [&str; 3] = ["yaml", "yml", "json"];
/// Languages that make manifests. A name in quotes is all that can be seen in them.
const PROGRAMS: [&str; 3] = ["jsonnet", "libsonnet", "cue"];

/// What is known of an object without rendering it.
#[derive(Clone)]
pub struct Clues {
    /// The workload, or the operator's resource that it is made from.
    pub(crate) subject: ObjectId,
    /// What applies the subject, then what applies that.
    pub(crate) deliverers: Vec<Object>,
    /// The root that a person named.
    pub(crate) folder: Option<String>,
}

/// Ordered by its fields, the strongest sign first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "a sort key")]
struct Likelihood {
    /// The chain of deliverers reads it too, so it is not another cluster's twin.
    is_own_here: bool,
    /// The subject's own deliverer or root reads the file, or holds values and is declared in it.
    is_own: bool,
    names_subject: bool,
    words_held: usize,
    declares_deliverer: bool,
    /// A base has more readers than the overlay that overrides it.
    readers: Reverse<usize>,
}

impl Clues {
    pub(crate) fn of(recipe: &Recipe, subject: ObjectId) -> Self {
        let known = |id: &ObjectId| recipe.context.iter().find(|object| object.id == *id);
        let links = recipe.links.iter().rev().filter_map(known);
        let (head, folder) = match &recipe.head {
            Head::Deliverer(head) => (Some(head), None),
            Head::Kustomization(folder)
            | Head::Manifests { folder, .. }
            | Head::Chart { folder, .. } => (None, Some(folder.clone())),
        };
        Self {
            subject,
            deliverers: links.chain(head).cloned().collect(),
            folder: folder.filter(|_| recipe.links.is_empty()),
        }
    }

    /// `words` are what the file should hold, such as the value and its key.
    pub async fn likeliest_file(
        self,
        checkout: &Checkout,
        words: Vec<String>,
    ) -> Result<Option<String>> {
        let checkout = checkout.clone();
        blocking(move || Ok(self.search(&checkout, checkout.under(""), &words))).await
    }

    /// Gives a file to a refusal that has none, unless the fault is not in the repository.
    pub(crate) fn point(&self, checkout: &Checkout, words: &[String], error: Error) -> Error {
        self.point_among(checkout, checkout.under(""), words, error)
    }

    pub(crate) fn point_among<'f>(
        &self,
        checkout: &Checkout,
        files: impl Iterator<Item = &'f str>,
        words: &[String],
        error: Error,
    ) -> Error {
        let Error::Refused(refusal) = &error else {
            return error;
        };
        if refusal.file.is_some() || refusal.reason == Reason::InvalidChange {
            return error;
        }
        match self.search(checkout, files, words) {
            Some(file) => error.in_file(&file),
            None => error,
        }
    }

    fn search<'f>(
        &self,
        checkout: &Checkout,
        files: impl Iterator<Item = &'f str>,
        words: &[String],
    ) -> Option<String> {
        let graph = checkout.graph();
        let reads = |deliverer| {
            if graph.reads_top_of_another_repository(checkout, deliverer) {
                BTreeSet::new()
            } else {
                deliverer_reads(checkout, deliverer)
            }
        };
        let holds_values = self
            .deliverers
            .first()
            .is_some_and(|first| first.deliverer() != Some(Deliverer::Kustomization));
        let reads: Vec<BTreeSet<String>> = self.deliverers.iter().map(reads).collect();
        let own_folders = self.own_folders(checkout);
        let rate = |file: &str| {
            let is_program = PROGRAMS.contains(&extension(file));
            if !is_program && !MANIFESTS.contains(&extension(file)) {
                return None;
            }
            let content = checkout.file(file).ok()??;
            let text = String::from_utf8_lossy(&content);
            let mut above = graph.above(file);
            above.insert(file);
            let is_read = |nodes: &BTreeSet<String>| above.iter().any(|it| nodes.contains(*it));
            let in_own_folder = |node: &&str| {
                let mut folders = own_folders.iter();
                folders.any(|folder| below(node, folder).is_some())
            };
            let declares_deliverer =
                (self.deliverers.first()).is_some_and(|first| declares(&text, &first.id));
            let is_own = (declares_deliverer && holds_values)
                || reads.first().is_some_and(is_read)
                || ((is_program || self.folder.is_some()) && above.iter().any(in_own_folder));
            let likelihood = Likelihood {
                is_own_here: is_own && (is_program || reads.iter().any(is_read)),
                is_own,
                names_subject: if is_program {
                    ['"', '\'']
                        .iter()
                        .any(|quote| text.contains(&format!("{quote}{}{quote}", self.subject.name)))
                } else {
                    declares(&text, &self.subject)
                },
                words_held: words.iter().filter(|word| text.contains(*word)).count(),
                declares_deliverer,
                readers: Reverse(above.len()),
            };
            // Another workload's manifest holds the same words, and would only mislead.
            let may_set_it = likelihood.is_own
                && likelihood.words_held > 0
                && (is_program || !graph.workload_files.contains(file));
            (likelihood.names_subject || declares_deliverer || may_set_it).then_some(likelihood)
        };
        let rated = files.filter_map(|file| Some((rate(file)?, Reverse(file))));
        rated.max().map(|(_, Reverse(file))| file.to_owned())
    }

    fn own_folders(&self, checkout: &Checkout) -> Vec<String> {
        let sources = self
            .deliverers
            .iter()
            .take(1)
            .flat_map(Object::argo_sources);
        let paths = sources.filter_map(|source| source["path"].as_str());
        let resolved = paths.filter_map(|path| Some(checkout.resolve("", path).ok()?.path));
        resolved.chain(self.folder.clone()).collect()
    }
}

/// Whether a text has a manifest or a patch for the object.
fn declares(text: &str, id: &ObjectId) -> bool {
    let is_it = |object: &Object| {
        let namespace = object.body.text_or("/metadata/namespace", &id.namespace);
        object.id.kind == id.kind
            && object.id.name == id.name
            && (id.namespace.is_empty() || namespace == id.namespace)
    };
    text.contains(&id.name)
        && text.contains(&id.kind)
        && objects_in(text.as_bytes()).is_ok_and(|objects| objects.iter().any(is_it))
}
