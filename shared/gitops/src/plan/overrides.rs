//! Edits that set a value in the target's own layer, and leave the text that sets it now alone.
//!
//! These are only proposals, the likeliest first. The proof decides.

use serde_json::Value;

use super::{
    Planner, Texts,
    mark::Source,
    patch::{Setting, patches},
};
use crate::{
    checkout::{join, parent},
    object::{Fields, Object},
    render::{Form, Layer},
    yaml::{self, Fragment, Route, Step, put},
};

const MAX_DOCUMENTS_TRIED: usize = 4;

impl Planner<'_, '_> {
    /// Each way to reach `goals` on top of the edits in `texts`.
    pub fn overrides(&self, texts: &Texts, goals: &[usize], sources: &[Source]) -> Vec<Texts> {
        let setting = |goal: &usize| {
            let goal = &self.goals[*goal];
            let value = if goal.field.is_count() {
                Fragment::Bare
            } else {
                Fragment::Text
            };
            Setting {
                route: goal.route.clone(),
                value: value(goal.desired.clone()),
            }
        };
        let settings: Vec<_> = goals.iter().map(setting).collect();
        let sources: Vec<_> = sources
            .iter()
            .filter(|source| goals.contains(&source.goal))
            .collect();
        let last = self.stages.len() - 1;

        let mut ways = Vec::new();
        for layer in &self.last_stage().layers {
            let Layer::Values { file, at } = layer else {
                continue;
            };
            for values in self.helm_values(&sources, &settings) {
                let values: Vec<_> = values
                    .into_iter()
                    .map(|Setting { route, value }| Setting {
                        route: at.join(&route),
                        value,
                    })
                    .collect();
                ways.extend(self.set_in_layer(texts, last, file.as_deref(), &values));
            }
        }
        ways.extend(self.set_in_object(texts, last, self.target, &settings));
        ways
    }

    /// Ways to give values to an object that `stage` renders.
    fn set_in_object(
        &self,
        texts: &Texts,
        stage: usize,
        object: &Object,
        settings: &[Setting],
    ) -> Vec<Texts> {
        let mut ways = self.set_where_declared(texts, stage, object, settings);
        let twins = self.stages[stage]
            .objects
            .iter()
            .filter(|other| other.id.kind == object.id.kind && other.id.name == object.id.name);
        let namespace = (twins.count() > 1).then_some(&object.id.namespace);
        let entries = |name: &str| -> Vec<Fragment> {
            let mut target = vec![
                ("kind".into(), object.id.kind.as_str().into()),
                ("name".into(), name.into()),
            ];
            target
                .extend(namespace.map(|namespace| ("namespace".into(), namespace.as_str().into())));
            let entry = |patch: Fragment| {
                Fragment::map([
                    ("target", Fragment::Map(target.clone())),
                    ("patch", patch.embedded()),
                ])
            };
            patches(object, name, settings)
                .into_iter()
                .map(entry)
                .collect()
        };
        let append = |texts: &Texts, file: Option<&str>, list: Route, value: Fragment| {
            self.set_in_layer(
                texts,
                stage,
                file,
                &[Setting {
                    route: list.then(Step::Append),
                    value,
                }],
            )
        };
        for layer in &self.stages[stage].layers {
            match layer {
                Layer::Patches {
                    file,
                    at,
                    prefix,
                    suffix,
                } => {
                    let name = object
                        .id
                        .name
                        .strip_prefix(prefix)
                        .unwrap_or(&object.id.name);
                    for entry in entries(name.strip_suffix(suffix).unwrap_or(name)) {
                        ways.extend(append(texts, file.as_deref(), at.key("patches"), entry));
                    }
                    // Replacements, older kinds of patch and transformers all run after `patches`.
                    // Only a transformer in a file of its own can run after them.
                    let Some(file) = file else { continue };
                    let name = self.unused_name(parent(file), object);
                    for entry in entries(&object.id.name) {
                        let mut texts = texts.clone();
                        texts.insert(join(parent(file), &name), transformer(entry, &name));
                        ways.extend(append(
                            &texts,
                            Some(file),
                            at.key("transformers"),
                            name.as_str().into(),
                        ));
                    }
                }
                Layer::PostRenderers => {
                    for entry in entries(&object.id.name) {
                        let renderer = Fragment::map([(
                            "kustomize",
                            Fragment::map([("patches", Fragment::List(vec![entry]))]),
                        )]);
                        ways.extend(append(
                            texts,
                            None,
                            Route::keys("spec.postRenderers"),
                            renderer,
                        ));
                    }
                }
                Layer::Values { .. } => {}
            }
        }
        ways
    }

    /// A name for a new file about an object.
    fn unused_name(&self, folder: &str, object: &Object) -> String {
        let stem = format!("{}-{}", object.id.kind, object.id.name).to_lowercase();
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut name = format!("{stem}.yaml");
        let mut number = 1;
        while self.session.checkout.has(&join(folder, &name)) {
            number += 1;
            name = format!("{stem}-{number}.yaml");
        }
        name
    }

    /// In a file's first document, or with `None` in the stage's deliverer.
    fn set_in_layer(
        &self,
        texts: &Texts,
        stage: usize,
        file: Option<&str>,
        settings: &[Setting],
    ) -> Vec<Texts> {
        match (file, stage.checked_sub(1), &self.stages[stage].deliverer) {
            (Some(file), ..) if self.closed(file).is_none() => {
                let documents = self.documents(texts, file);
                let first = documents
                    .iter()
                    .position(|document| !document.is_null())
                    .unwrap_or(0);
                Vec::from_iter(self.set_in_file(texts, file, first, settings))
            }
            (None, Some(earlier), Some(deliverer)) => {
                self.set_in_object(texts, earlier, deliverer, settings)
            }
            _ => Vec::new(),
        }
    }

    /// In a manifest or a patch that already describes the object. Later files win, so they come first.
    fn set_where_declared(
        &self,
        texts: &Texts,
        stage: usize,
        object: &Object,
        settings: &[Setting],
    ) -> Vec<Texts> {
        let mut ways = Vec::new();
        for (file, form) in self.stages[stage].files.iter().rev() {
            let may_declare = matches!(form, Form::Manifest | Form::KustomizePatch)
                && self
                    .text(texts, file)
                    .is_some_and(|text| text.contains(&object.id.kind));
            if !may_declare || self.closed(file).is_some() {
                continue;
            }
            for (index, document) in self.documents(texts, file).iter().enumerate() {
                let name = document.text("/metadata/name");
                // A longer name may come from a prefix or a suffix, unless another object has the short one.
                let renamed = || {
                    !name.is_empty()
                        && object.id.name.contains(name)
                        && !self.stages[stage]
                            .objects
                            .iter()
                            .any(|other| other.id.kind == object.id.kind && other.id.name == name)
                };
                if document.text("/kind") == object.id.kind && (name == object.id.name || renamed())
                {
                    ways.extend(self.set_in_file(texts, file, index, settings));
                }
            }
        }
        ways.truncate(MAX_DOCUMENTS_TRIED);
        ways
    }

    fn documents(&self, texts: &Texts, file: &str) -> Vec<Value> {
        self.text(texts, file)
            .and_then(|text| yaml::documents(text.as_bytes()).ok())
            .unwrap_or_default()
    }

    fn set_in_file(
        &self,
        texts: &Texts,
        file: &str,
        document: usize,
        settings: &[Setting],
    ) -> Option<Texts> {
        let set =
            |text: String, setting: &Setting| put(&text, document, &setting.route, &setting.value);
        let edited = settings.iter().try_fold(self.text(texts, file)?, set)?;
        let mut texts = texts.clone();
        texts.insert(file.to_owned(), edited);
        Some(texts)
    }
}

/// An entry of `patches` as a file for `transformers`.
fn transformer(entry: Fragment, name: &str) -> String {
    let mut fields = vec![
        ("apiVersion".into(), "builtin".into()),
        ("kind".into(), "PatchTransformer".into()),
        ("metadata".into(), Fragment::map([("name", name.into())])),
    ];
    if let Fragment::Map(own) = entry {
        fields.extend(own);
    }
    Fragment::Map(fields).lines(2).join("\n") + "\n"
}
