//! The Applications that an ApplicationSet makes, for the generators that need only the checkout.

use std::collections::{BTreeMap, BTreeSet};

use globset::{GlobBuilder, GlobMatcher};
use serde_json::{Value, json};

use super::{Form, Pass};
use crate::{
    checkout::{Checkout, Content, file_name, parent},
    error::Reason,
    object::{Fields, Object, scalar_text},
    yaml::{self, leaves},
};

const MAX_APPLICATIONS: usize = 5_000;
/// Nested matrices multiply, so the work is capped as well as its result.
const MAX_GENERATOR_RUNS: usize = 20_000;
const MAX_FILLED_BYTES: usize = 1 << 20;

/// By dotted name, as a template spells them.
type Parameters = BTreeMap<String, String>;
type Read<'a> = &'a mut dyn FnMut(&str) -> Option<Content>;

impl Pass<'_, '_> {
    pub fn application_set(&mut self, set: &Object) -> Vec<Object> {
        let checkout = self.session.checkout;
        let mut all = applications(set, checkout, &mut |path| {
            self.read(path, Form::ArgoApplication).ok()
        });
        let generators = leaves(&set.body["spec"]["generators"]);
        let amended = !set.body.text("/spec/templatePatch").is_empty()
            || generators
                .iter()
                .any(|(route, leaf)| route.has_key("template") && !leaf.text("").is_empty());
        let is_unresolved = |application: &&mut Object| {
            let mut settings = application.argo_sources().iter().flat_map(leaves);
            amended
                || application.id.name.contains("{{")
                || settings.any(|(_, leaf)| leaf.text("").contains("{{"))
        };
        // These cannot be rendered, but an edit that reaches them must still show in the proof.
        for application in all.iter_mut().filter(is_unresolved) {
            application.id.kind = "Application template".into();
            self.stage.skipped = vec![Reason::Unsupported.because(format!(
                "{} has a generator or a template that only Argo CD can evaluate; \
                 name the folder and the values files with --path and --values",
                set.id
            ))];
        }
        all
    }
}

/// What cannot be evaluated here is left as `{{…}}`.
pub(crate) fn applications(set: &Object, checkout: &Checkout, read: Read) -> Vec<Object> {
    let generators = set.body.items("/spec/generators").iter();
    let mut runs_left = MAX_GENERATOR_RUNS;
    let all: Vec<_> = generators
        .flat_map(|generator| generate(generator, checkout, read, &mut runs_left))
        .take(MAX_APPLICATIONS)
        .collect();
    let application = |parameters: &Parameters| {
        let template = fill(&set.body["spec"]["template"], parameters);
        Object::new(json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": template["metadata"]["name"], "namespace": set.id.namespace},
            "spec": template["spec"],
        }))
    };
    all.iter().map(application).collect()
}

fn generate(
    generator: &Value,
    checkout: &Checkout,
    read: Read,
    runs_left: &mut usize,
) -> Vec<Parameters> {
    let Some(left) = runs_left.checked_sub(1) else {
        return vec![Parameters::new()];
    };
    *runs_left = left;
    if let [first, second] = generator.items("/matrix/generators") {
        let mut product = Vec::new();
        for outer in generate(first, checkout, read, runs_left) {
            if product.len() == MAX_APPLICATIONS {
                break;
            }
            let inner = generate(&fill(second, &outer), checkout, read, runs_left).into_iter();
            let room = MAX_APPLICATIONS - product.len();
            product.extend(
                inner
                    .take(room)
                    .map(|inner| inner.into_iter().chain(outer.clone()).collect()),
            );
        }
        return product;
    }
    if generator["list"].is_object() {
        return generator
            .items("/list/elements")
            .iter()
            .map(flatten)
            .collect();
    }
    if !generator["git"].is_object() {
        return vec![Parameters::new()];
    }
    let folders = || {
        checkout
            .under("")
            .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]))
    };
    let mut all = Vec::new();
    for folder in matching(generator.items("/git/directories"), folders) {
        all.push(path_parameters(folder));
    }
    for file in matching(generator.items("/git/files"), || checkout.under("")) {
        let content = read(file)
            .and_then(|content| yaml::document(&content).ok())
            .unwrap_or_default();
        for element in content
            .as_array()
            .map_or(std::slice::from_ref(&content), Vec::as_slice)
        {
            let mut parameters = flatten(element);
            parameters.extend(path_parameters(parent(file)));
            parameters.insert("path.filename".into(), file_name(file).into());
            all.push(parameters);
        }
    }
    all
}

fn matching<'a, I: Iterator<Item = &'a str>>(
    rules: &[Value],
    paths: impl FnOnce() -> I,
) -> BTreeSet<&'a str> {
    let globs = |exclude: bool| -> Vec<GlobMatcher> {
        let rules = rules
            .iter()
            .filter(|rule| rule.is_true("/exclude") == exclude);
        let globs = rules.filter_map(|rule| {
            GlobBuilder::new(rule.text("/path"))
                .literal_separator(true)
                .build()
                .ok()
        });
        globs.map(|glob| glob.compile_matcher()).collect()
    };
    let (included, excluded) = (globs(false), globs(true));
    let any = |globs: &[GlobMatcher], path: &str| globs.iter().any(|glob| glob.is_match(path));
    paths()
        .filter(|path| any(&included, path) && !any(&excluded, path))
        .collect()
}

fn path_parameters(folder: &str) -> Parameters {
    let name = file_name(folder);
    let normalized = name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let whole = [
        ("path", folder),
        ("path.path", folder),
        ("path.basename", name),
        ("path.basenameNormalized", &normalized),
    ];
    let segments = folder.split('/').enumerate().flat_map(|(at, segment)| {
        [format!("path[{at}]"), format!("index .path.segments {at}")]
            .map(|key| (key, segment.to_owned()))
    });
    whole
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into_iter()
        .chain(segments)
        .collect()
}

fn flatten(element: &Value) -> Parameters {
    let scalars = leaves(element).into_iter();
    scalars
        .filter_map(|(route, leaf)| Some((route.to_string(), scalar_text(leaf)?)))
        .collect()
}

fn fill(template: &Value, parameters: &Parameters) -> Value {
    match template {
        Value::Array(items) => items.iter().map(|item| fill(item, parameters)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), fill(value, parameters)))
            .collect(),
        Value::String(text) => {
            let mut parts = text.split("{{");
            let mut filled = parts.next().unwrap_or_default().to_owned();
            for part in parts {
                let known = part.split_once("}}").and_then(|(name, rest)| {
                    Some([
                        parameters
                            .get(name.trim().trim_start_matches('.'))?
                            .as_str(),
                        rest,
                    ])
                });
                let known = known.filter(|_| filled.len() < MAX_FILLED_BYTES);
                filled.extend(known.unwrap_or(["{{", part]));
            }
            filled.into()
        }
        other => other.clone(),
    }
}
