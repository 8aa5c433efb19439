//! Every path that a kustomization, or the configuration of one of its built-in plugins, names.

use serde_json::Value;

use super::Form;
use crate::{
    checkout::{Checkout, join},
    yaml,
};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A manifest, or a folder with a kustomization.
    Resource,
    /// A file or a folder that yields configurations of plugins.
    Plugins,
    File(Form),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub role: Role,
    pub path: String,
}

/// The name of the folder's kustomization file.
pub(crate) fn kustomization_in(tree: &Checkout, folder: &str) -> Option<&'static str> {
    FILE_NAMES
        .into_iter()
        .find(|name| tree.has(&join(folder, name)))
}

pub(crate) fn is_kustomization(file_name: &str) -> bool {
    FILE_NAMES.contains(&file_name)
}

/// The values under a key, with lists flattened. Go matches keys without regard to case.
pub(crate) fn field<'a>(value: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    let fields = value.as_object().into_iter().flatten();
    let matching = fields.filter(move |(own, _)| is_key(own, key));
    matching.flat_map(|(_, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    })
}

pub(super) fn is_key(own: &str, key: &str) -> bool {
    own.eq_ignore_ascii_case(key)
        || (!own.is_ascii() && own.to_lowercase().to_uppercase() == key.to_uppercase())
}

pub(crate) fn strings<'a>(value: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    field(value, key)
        .filter_map(Value::as_str)
        .filter(|text| !text.is_empty())
}

/// Charts are left to [`charts`], and plugin configurations written inline to [`inline_plugins`].
pub(crate) fn of_kustomization(kustomization: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let patch = Role::File(Form::KustomizePatch);
    for (role, keys) in [
        (Role::Resource, &["resources", "bases", "components"][..]),
        (Role::Plugins, &PLUGIN_KEYS),
        (
            patch,
            &["crds", "configurations", "patchesStrategicMerge", "patches"],
        ),
    ] {
        for key in keys {
            add(
                &mut found,
                role,
                strings(kustomization, key).filter(|entry| inline(entry).is_none()),
            );
        }
    }
    for key in ["patches", "patchesJson6902", "replacements", "openapi"] {
        add(
            &mut found,
            patch,
            field(kustomization, key).flat_map(|entry| strings(entry, "path")),
        );
    }
    for key in ["configMapGenerator", "secretGenerator"] {
        for generator in field(kustomization, key) {
            add_generator(&mut found, generator);
        }
    }
    found
}

/// Whether Go's YAML could read other values than we do: it decodes tags such as `!!binary`, and
/// lets a later merge key win.
pub(super) fn may_read_differently(yaml: &[u8]) -> bool {
    yaml.windows(2)
        .any(|pair| matches!(pair, b"!!" | b"!<" | b"<<"))
        || yaml.windows(4).any(|word| word == b"%TAG")
}

pub(super) const PLUGIN_KEYS: [&str; 3] = ["generators", "transformers", "validators"];

pub(crate) fn inline_plugins(kustomization: &Value) -> Vec<Value> {
    let entries = PLUGIN_KEYS
        .iter()
        .flat_map(|key| strings(kustomization, key));
    entries.filter_map(inline).flatten().collect()
}

pub(crate) fn of_plugin(configuration: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let patch = Role::File(Form::KustomizePatch);
    for key in ["path", "paths", "targetFilePath"] {
        add(
            &mut found,
            patch,
            strings(configuration, key).filter(|entry| inline(entry).is_none()),
        );
    }
    add(
        &mut found,
        patch,
        field(configuration, "replacements").flat_map(|entry| strings(entry, "path")),
    );
    add_generator(&mut found, configuration);
    found
}

/// An entry of `helmCharts`.
pub(crate) struct ChartUse<'a> {
    pub entry: &'a Value,
    pub name: &'a str,
    pub version: &'a str,
    pub repository: &'a str,
    /// Where kustomize looks for the chart before it pulls it.
    pub folder: String,
    pub values_files: Vec<&'a str>,
}

pub(crate) fn charts(kustomization: &Value) -> Vec<ChartUse<'_>> {
    let homes =
        field(kustomization, "helmGlobals").flat_map(|globals| strings(globals, "chartHome"));
    let home = homes.last().unwrap_or("charts");
    let uses = field(kustomization, "helmCharts").map(|entry| {
        let [name, version, repository] =
            ["name", "version", "repo"].map(|key| strings(entry, key).last().unwrap_or(""));
        let folder = if version.is_empty() || repository.is_empty() {
            format!("{home}/{name}")
        } else {
            format!("{home}/{name}-{version}/{name}")
        };
        let values_files = strings(entry, "valuesFile")
            .chain(strings(entry, "additionalValuesFiles"))
            .collect();
        ChartUse {
            entry,
            name,
            version,
            repository,
            folder,
            values_files,
        }
    });
    uses.collect()
}

/// The documents in an entry that holds YAML in place of a path.
/// kustomize falls back to reading such an entry as a path, so one that could lead out is a path.
fn inline(entry: &str) -> Option<Vec<Value>> {
    let lower = entry.to_ascii_lowercase();
    let leads_out = ["/", "../", "http:", "https:", "file:"]
        .iter()
        .any(|start| lower.starts_with(start));
    if leads_out || entry.contains("/../") {
        return None;
    }
    let documents = yaml::documents(entry.as_bytes()).ok()?;
    documents.iter().any(Value::is_object).then_some(documents)
}

fn add_generator(found: &mut Vec<Reference>, generator: &Value) {
    let files = strings(generator, "files")
        .map(|entry| entry.split_once('=').map_or(entry, |(_, path)| path));
    let paths = files
        .chain(strings(generator, "envs"))
        .chain(strings(generator, "env"));
    add(found, Role::File(Form::GeneratorInput), paths);
}

fn add<'a>(found: &mut Vec<Reference>, role: Role, paths: impl Iterator<Item = &'a str>) {
    found.extend(paths.map(|path| Reference {
        role,
        path: path.to_owned(),
    }));
}
