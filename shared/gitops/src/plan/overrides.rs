//! Edits that set a value in the target's own layer, and leave the text that sets it now alone.
//!
//! These are only proposals, the likeliest first. The proof decides.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Planner, Texts,
    mark::Source,
    patch::{Setting, patches},
};
use crate::{
    change::image_parts,
    object::{Fields, Object, scalar_text},
    render::{Form, Layer},
    yaml::{self, Fragment, Route, Step, leaves, put},
};

/// How many places in a chart's values are tried for one value.
const MAX_KEYS_TRIED: usize = 4;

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
            for values in
                (0..MAX_KEYS_TRIED).filter_map(|choice| self.values_settings(&sources, choice))
            {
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

    /// The Helm values that replace the sources. An alias gives a source more than one key, and
    /// `choice` picks among them.
    fn values_settings(&self, sources: &[&Source], choice: usize) -> Option<Vec<Setting>> {
        let keys: Vec<_> = sources.iter().map(|source| self.keys_for(source)).collect();
        keys.iter().find(|keys| keys.len() > choice)?;
        let mut texts: BTreeMap<(usize, &Route), String> = BTreeMap::new();
        let mut settings: BTreeMap<Route, Fragment> = BTreeMap::new();
        for (source, keys) in sources.iter().zip(&keys) {
            let (index, route) = keys.get(choice).or(keys.last())?;
            let (nested_under, content) = self.last_stage().values.get(*index)?;
            let document = yaml::document(content).ok()?;
            let leaf = route.get(&document)?;
            let old = || {
                scalar_text(leaf)
                    .filter(|text| !text.is_empty())
                    .unwrap_or_else(|| source.old.clone())
            };
            let text = texts.entry((*index, route)).or_insert_with(old);
            *text = text.replacen(&source.old, source.new.as_ref()?, 1);
            let is_number = leaf.is_number() && !source.is_text && text.parse::<u64>().is_ok();
            let value = if is_number {
                Fragment::Bare(text.clone())
            } else {
                Fragment::Text(text.clone())
            };

            // Helm replaces a list as a whole, so the rest of it is copied.
            let list_at = route
                .0
                .iter()
                .position(|step| matches!(step, Step::Index(_)));
            let (outer, inner) = route.0.split_at(list_at.unwrap_or(route.0.len()));
            let outer = Route(outer.to_vec());
            let whole = settings
                .entry(nested_under.join(&outer))
                .or_insert(outer.get(&document)?.into());
            *whole = whole.clone().with(inner, &value)?;
        }
        Some(
            settings
                .into_iter()
                .map(|(route, value)| Setting { route, value })
                .collect(),
        )
    }

    /// A tag that is in no values is the chart's `appVersion`, which an empty `tag` falls back to.
    fn keys_for(&self, source: &Source) -> Vec<(usize, Route)> {
        if !source.in_values.is_empty()
            || image_parts(&self.goals[source.goal].current)[1] != source.old
        {
            return source.in_values.clone();
        }
        let mut keys = Vec::new();
        for (index, (_, content)) in self.last_stage().values.iter().enumerate() {
            let document = yaml::document(content).unwrap_or_default();
            let empty_tags = leaves(&document)
                .into_iter()
                .filter(|(route, leaf)| route.ends_with("tag") && (leaf.is_null() || *leaf == ""));
            keys.extend(empty_tags.map(|(route, _)| (index, route)));
        }
        keys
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
        let mut append = |file: Option<&str>, list: Route, value: Fragment| {
            ways.extend(self.set_in_layer(
                texts,
                stage,
                file,
                &[Setting {
                    route: list.then(Step::Append),
                    value,
                }],
            ));
        };
        let layers = &self.stages[stage].layers;
        for layer in layers {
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
                        append(file.as_deref(), at.key("patches"), entry);
                    }
                    // Replacements and older kinds of patch run after `patches`, and transformers after them.
                    for entry in entries(&object.id.name)
                        .into_iter()
                        .filter(|_| file.is_some())
                    {
                        append(
                            file.as_deref(),
                            at.key("transformers"),
                            transformer(entry, &object.id.name),
                        );
                    }
                }
                Layer::PostRenderers => {
                    for entry in entries(&object.id.name) {
                        let renderer = Fragment::map([(
                            "kustomize",
                            Fragment::map([("patches", Fragment::List(vec![entry]))]),
                        )]);
                        append(None, Route::keys("spec.postRenderers"), renderer);
                    }
                }
                Layer::Values { .. } => {}
            }
        }
        ways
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
        ways.truncate(MAX_KEYS_TRIED);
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

/// An entry of `patches` as an inline entry of `transformers`.
fn transformer(entry: Fragment, name: &str) -> Fragment {
    let mut fields = vec![
        ("apiVersion".into(), "builtin".into()),
        ("kind".into(), "PatchTransformer".into()),
        ("metadata".into(), Fragment::map([("name", name.into())])),
    ];
    if let Fragment::Map(own) = entry {
        fields.extend(own);
    }
    Fragment::Map(fields).embedded()
}
