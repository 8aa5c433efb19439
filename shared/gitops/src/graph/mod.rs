//! Who reads which file, across the whole repository, without rendering anything.
//!
//! A node is a file. A kustomization stands for its folder, and a `Chart.yaml` for its chart.

mod sharing;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::LazyLock,
};

use regex::bytes::Regex;
use serde_json::{Value, json};
pub(crate) use sharing::Ownership;

use crate::{
    checkout::{Checkout, below, file_name, parent},
    object::{Deliverer, Fields, Object, ObjectId},
    remote::RemoteBase,
    render::{
        CHART_FILE, applications, directory_filter, is_manifest, local_dependencies, objects_in,
        references::{self, Role, is_kustomization, kustomization_in},
        scan_like_flux,
    },
    yaml,
};

/// Only files that show these signs are parsed, which keeps a large repository quick.
static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?-u)\$\{\w+|apiVersion"?: *["']?(?:\w+\.toolkit\.fluxcd\.io|argoproj\.io|apps|batch)/"#,
    )
    .expect("the pattern is valid")
});

#[derive(Default)]
pub(crate) struct Graph {
    readers: HashMap<String, Vec<Reader>>,
    pub definitions: Vec<Definition>,
    /// Flux's sources.
    pub sources: Vec<Object>,
    /// Each kustomization file, and whether it is a component.
    pub kustomizations: BTreeMap<String, bool>,
    /// Each `Chart.yaml`, and whether its chart can be installed.
    pub charts: BTreeMap<String, bool>,
    pub workload_files: BTreeSet<String>,
    /// The files that mention each `${variable}`.
    variables: HashMap<String, BTreeSet<String>>,
}

/// A deliverer as a file declares it, before any patch.
pub(crate) struct Definition {
    pub file: String,
    pub object: Object,
    /// The ApplicationSet that makes it.
    set: Option<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reader {
    File(String),
    Definition(usize),
}

impl Graph {
    /// A file that cannot be read or parsed stops nothing.
    pub fn scan(checkout: &Checkout) -> Self {
        let mut graph = Self::default();
        for path in checkout.under("") {
            let name = file_name(path);
            let content = || checkout.file(&real(checkout, "", path)?).ok()?;
            let document = || yaml::document(&content()?).ok();
            if is_kustomization(name)
                && let Some(document) = document()
                    .or_else(|| Some(words_as_resources(&content()?)))
                    .filter(|it| !it.text("/apiVersion").contains("fluxcd"))
            {
                graph
                    .kustomizations
                    .insert(path.to_owned(), document["kind"] == "Component");
                let reads = kustomization_reads(checkout, path, &document);
                // Variables reach the output from inline patches and generators' inputs too.
                for file in reads
                    .iter()
                    .map(String::as_str)
                    .filter(|read| !is_manifest(read))
                    .chain([path])
                {
                    if let Ok(Some(content)) = checkout.file(file) {
                        graph.scan_signs(file, &content, |_| {});
                    }
                }
                graph.add(&Reader::File(path.to_owned()), reads);
            } else if name == CHART_FILE
                && let Some(chart) = document()
            {
                graph
                    .charts
                    .insert(path.to_owned(), chart["type"] != "library");
                graph.add(
                    &Reader::File(path.to_owned()),
                    chart_reads(checkout, parent(path), &chart),
                );
            } else if is_manifest(path)
                && !is_template(checkout, path)
                && let Some(content) = content()
            {
                graph.scan_manifest(checkout, path, &content);
            }
        }
        for index in 0..graph.definitions.len() {
            let deliverer = &graph.definitions[index].object;
            if !graph.reads_top_of_another_repository(checkout, deliverer) {
                graph.add(
                    &Reader::Definition(index),
                    deliverer_reads(checkout, deliverer),
                );
            }
        }
        graph
    }

    /// Notes the variables that a file uses, and passes on its other signs.
    fn scan_signs(&mut self, path: &str, content: &[u8], mut other: impl FnMut(&[u8])) {
        for sign in SIGNS.find_iter(content).map(|found| found.as_bytes()) {
            match sign.strip_prefix(b"${") {
                Some(name) => {
                    _ = self
                        .variables
                        .entry(String::from_utf8_lossy(name).into())
                        .or_default()
                        .insert(path.to_owned())
                }
                None => other(sign),
            }
        }
    }

    fn scan_manifest(&mut self, checkout: &Checkout, path: &str, content: &[u8]) {
        let (mut delivers, mut has_workload) = (false, false);
        self.scan_signs(path, content, |sign| {
            delivers |= sign.ends_with(b".io/");
            has_workload |= !sign.ends_with(b".io/");
        });
        if has_workload {
            self.workload_files.insert(path.to_owned());
        }
        for object in delivers
            .then(|| objects_in(content).ok())
            .flatten()
            .unwrap_or_default()
        {
            let define = |object, set| Definition {
                file: path.to_owned(),
                object,
                set,
            };
            match object.deliverer() {
                Some(Deliverer::ApplicationSet) => {
                    let mut inputs = BTreeSet::new();
                    let made = applications(&object, checkout, &mut |path| {
                        inputs.insert(path.to_owned());
                        checkout.file(path).ok()?
                    });
                    self.add(&Reader::Definition(self.definitions.len()), inputs);
                    self.definitions.push(define(object.clone(), None));
                    self.definitions.extend(
                        made.into_iter()
                            .map(|made| define(made, Some(object.id.clone()))),
                    );
                }
                Some(_) => self.definitions.push(define(object, None)),
                None if object.group() == "source.toolkit.fluxcd.io" => self.sources.push(object),
                None => {}
            }
        }
    }

    /// Every repository has a top folder, so that path alone does not show that it means this one.
    pub fn reads_top_of_another_repository(&self, checkout: &Checkout, deliverer: &Object) -> bool {
        let is_top = |path: &str| {
            real(checkout, "", path.trim_start_matches('/')).is_some_and(|path| path.is_empty())
        };
        let Some(source) = deliverer
            .flux_source()
            .filter(|_| deliverer.deliverer() == Some(Deliverer::Kustomization))
        else {
            return false;
        };
        let url_of = |id: &ObjectId| {
            self.sources
                .iter()
                .find(|known| known.id.may_be(id))
                .map(|known| known.body.text("/spec/url"))
        };
        let bootstrap = url_of(&ObjectId::new("GitRepository", "", "flux-system"));
        let differs = url_of(&source)
            .zip(bootstrap)
            .is_some_and(|(own, ours)| !crate::same_repository(own, ours));
        is_top(deliverer.body.text("/spec/path")) && (source.kind != "GitRepository" || differs)
    }

    fn add(&mut self, reader: &Reader, nodes: BTreeSet<String>) {
        for node in nodes {
            self.readers.entry(node).or_default().push(reader.clone());
        }
    }

    fn readers_of(&self, node: &str) -> &[Reader] {
        self.readers.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn is_read(&self, node: &str) -> bool {
        !self.readers_of(node).is_empty()
    }

    fn file_of<'a>(&'a self, reader: &'a Reader) -> &'a str {
        match reader {
            Reader::File(file) => file,
            Reader::Definition(index) => &self.definitions[*index].file,
        }
    }

    /// Everything that reads a node, directly or not.
    pub fn above(&self, node: &str) -> BTreeSet<&str> {
        let mut found = BTreeSet::new();
        let mut pending: Vec<_> = self.readers_of(node).iter().collect();
        while let Some(file) = pending.pop().map(|reader| self.file_of(reader)) {
            if found.insert(file) {
                pending.extend(self.readers_of(file));
            }
        }
        found
    }

    /// The deliverers that read the file that declares them.
    pub fn self_applying(&self) -> impl Iterator<Item = &Definition> {
        let applies_itself = |(index, definition): &(usize, &Definition)| {
            let mut files = self
                .above(&definition.file)
                .into_iter()
                .chain([definition.file.as_str()]);
            definition.set.is_none()
                && files.any(|file| self.readers_of(file).contains(&Reader::Definition(*index)))
        };
        self.definitions
            .iter()
            .enumerate()
            .filter(applies_itself)
            .map(|(_, definition)| definition)
    }

    pub fn files_using(&self, variable: &str) -> impl Iterator<Item = &String> {
        self.variables.get(variable).into_iter().flatten()
    }
}

/// A kustomization that does not parse today will be mended, so any word in it may be a reference.
fn words_as_resources(content: &[u8]) -> Value {
    let text = String::from_utf8_lossy(content);
    let words = text.split(|c: char| c.is_whitespace() || "[]{},\"'#".contains(c));
    json!({"resources": words.collect::<Vec<_>>()})
}

fn is_template(checkout: &Checkout, path: &str) -> bool {
    path.match_indices("templates/")
        .any(|(at, _)| checkout.has(&format!("{}{CHART_FILE}", &path[..at])))
}

fn real(checkout: &Checkout, folder: &str, reference: &str) -> Option<String> {
    checkout
        .resolve(folder, reference)
        .ok()
        .map(|resolved| resolved.path)
}

/// The node for a reference to a file, a kustomization's folder or a chart.
fn node(checkout: &Checkout, folder: &str, reference: &str) -> Option<String> {
    let path = real(checkout, folder, reference)?;
    if checkout.has(&path) {
        return Some(path);
    }
    real(checkout, &path, kustomization_in(checkout, &path)?)
}

fn chart_node(checkout: &Checkout, folder: &str, reference: &str) -> Option<String> {
    node(checkout, &real(checkout, folder, reference)?, CHART_FILE)
}

fn kustomization_reads(checkout: &Checkout, file: &str, kustomization: &Value) -> BTreeSet<String> {
    let folder = parent(file);
    let node = |reference: &str| node(checkout, folder, reference);
    let mut plugins = references::inline_plugins(kustomization);
    let mut nodes = BTreeSet::new();
    for reference in references::of_kustomization(kustomization) {
        // A URL may name this very repository.
        let by_url = || match RemoteBase::parse(&reference.path)? {
            RemoteBase::Git { path, .. } if !path.is_empty() => self::node(checkout, "", &path),
            _ => None,
        };
        let Some(read) = node(&reference.path).or_else(by_url) else {
            continue;
        };
        if reference.role == Role::Plugins {
            // A folder's configurations are taken to be in its own files.
            let in_folder =
                is_kustomization(file_name(&read)).then(|| checkout.under(parent(&read)));
            let files = in_folder.into_iter().flatten().chain([read.as_str()]);
            plugins.extend(
                files
                    .filter_map(|file| yaml::documents(&checkout.file(file).ok()??).ok())
                    .flatten(),
            );
        }
        nodes.insert(read);
    }
    nodes.extend(
        plugins
            .iter()
            .flat_map(references::of_plugin)
            .filter_map(|reference| node(&reference.path)),
    );
    for chart in references::charts(kustomization) {
        nodes.extend(chart_node(checkout, folder, &chart.folder));
        nodes.extend(chart.values_files.into_iter().filter_map(node));
    }
    // A link to a kustomization reads it.
    nodes.extend(real(checkout, "", file).filter(|real| real != file));
    nodes
}

/// Other YAML files beside `values.yaml` are values of one release or another, not the chart's.
fn chart_reads(checkout: &Checkout, folder: &str, chart: &Value) -> BTreeSet<String> {
    let own = checkout
        .under(folder)
        .filter_map(|path| below(path, folder))
        .filter_map(|name| match name.split('/').collect::<Vec<_>>()[..] {
            ["values.yaml"] | ["templates" | "files", ..] | ["charts", _, CHART_FILE] => {
                node(checkout, folder, name)
            }
            ["charts", _] => chart_node(checkout, folder, name),
            _ => None,
        });
    own.chain(local_dependencies(chart).filter_map(|path| chart_node(checkout, folder, path)))
        .collect()
}

/// The nodes that a deliverer reads, if its sources are this repository.
pub(crate) fn deliverer_reads(checkout: &Checkout, deliverer: &Object) -> BTreeSet<String> {
    let spec = &deliverer.body["spec"];
    let from_top = |path: &str| real(checkout, "", path.trim_start_matches('/'));
    let mut nodes = BTreeSet::new();
    if deliverer.deliverer() == Some(Deliverer::Kustomization)
        && (spec["path"].is_string() || spec["sourceRef"].is_object())
        && let Some(folder) = from_top(spec.text("/path"))
    {
        let scanned = || scan_like_flux(checkout, &folder);
        let taken = kustomization_in(checkout, &folder).map_or_else(scanned, |name| vec![name]);
        nodes.extend(
            taken
                .into_iter()
                .chain(spec.texts("/components"))
                .filter_map(|name| node(checkout, &folder, name)),
        );
    }
    let chart = &spec["chart"]["spec"];
    if chart.is_object() && chart.text("/sourceRef/kind") != "HelmRepository" {
        nodes.extend(
            chart["chart"]
                .as_str()
                .and_then(|path| chart_node(checkout, "", path)),
        );
        nodes.extend(
            chart
                .texts("/valuesFiles")
                .filter_map(|file| node(checkout, "", file)),
        );
    }
    for source in deliverer.argo_sources() {
        let folder = source["path"].as_str().and_then(from_top);
        for file in source.texts("/helm/valueFiles") {
            nodes.extend(
                match file
                    .split_once('/')
                    .filter(|(first, _)| first.is_empty() || first.starts_with('$'))
                {
                    Some((_, from_top)) => node(checkout, "", from_top),
                    None => folder
                        .as_ref()
                        .and_then(|folder| node(checkout, folder, file)),
                },
            );
        }
        let Some(folder) = folder else { continue };
        nodes.extend(
            source
                .texts("/kustomize/components")
                .filter_map(|path| node(checkout, &folder, path)),
        );
        nodes.extend(node(checkout, &folder, ".argocd-source.yaml"));
        if let Some(root) =
            chart_node(checkout, &folder, ".").or_else(|| node(checkout, &folder, "."))
        {
            nodes.insert(root);
        } else if let Ok(takes) = directory_filter(source) {
            let names = checkout
                .under(&folder)
                .filter_map(|path| below(path, &folder));
            nodes.extend(
                names
                    .filter(|name| is_manifest(name) && takes(name))
                    .filter_map(|name| node(checkout, &folder, name)),
            );
        }
    }
    nodes
}
