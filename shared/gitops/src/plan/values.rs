//! The Helm values that may change a field.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Planner, mark::Source, patch::Setting};
use crate::{
    change::image_parts,
    object::scalar_text,
    render::Form,
    yaml::{self, Fragment, Route, Step, leaves},
};

/// How many places in a chart's values are tried for one value.
const MAX_KEYS_TRIED: usize = 3;

impl Planner<'_, '_> {
    /// Sets of values, any of which may give the target the `wanted` fields.
    pub fn helm_values(&self, sources: &[&Source], wanted: &[Setting]) -> Vec<Vec<Setting>> {
        if sources
            .iter()
            .any(|source| source.form == Form::ChartTemplate && !source.is_text)
        {
            return self.explicit_resources(wanted).unwrap_or_default();
        }
        (0..MAX_KEYS_TRIED)
            .filter_map(|choice| self.values_settings(sources, choice))
            .collect()
    }

    /// Many charts use a preset while `resources` is empty. Filling it in replaces the whole preset.
    fn explicit_resources(&self, wanted: &[Setting]) -> Option<Vec<Vec<Setting>>> {
        let steps = &wanted.first()?.route.0;
        let at = steps
            .iter()
            .position(|step| matches!(step, Step::Named(_)))?;
        let (container, resources) = (&steps[at], &steps[..at + 2]);
        let now = Fragment::from(Route(resources.to_vec()).get(&self.target.body)?);
        let value = wanted.iter().try_fold(now, |value, setting| {
            value.with(setting.route.0.strip_prefix(resources)?, &setting.value)
        })?;

        let under = |(index, route): (usize, Route)| self.last_stage().values[index].0.join(&route);
        let mut keys: Vec<_> = self
            .empty_keys("resources")
            .into_iter()
            .map(under)
            .collect();
        let is_foreign = |step: &&Step| match step {
            Step::Key(key) => {
                *container != Step::Named(key.clone()) && !self.target.id.name.contains(key)
            }
            _ => true,
        };
        keys.sort_by_key(|route| (route.0.iter().filter(is_foreign).count(), route.clone()));
        keys.dedup();
        let likeliest = keys.into_iter().take(MAX_KEYS_TRIED);
        Some(
            likeliest
                .map(|route| {
                    vec![Setting {
                        route,
                        value: value.clone(),
                    }]
                })
                .collect(),
        )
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
        self.empty_keys("tag")
    }

    /// Each key of this name that has no value, with the number of its document.
    fn empty_keys(&self, name: &str) -> Vec<(usize, Route)> {
        let is_empty = |leaf: &Value| leaf.is_null() || leaf.is_object() || leaf == "";
        let mut keys = Vec::new();
        for (index, (_, content)) in self.last_stage().values.iter().enumerate() {
            let document = yaml::document(content).unwrap_or_default();
            let empty = leaves(&document)
                .into_iter()
                .filter(|(route, leaf)| route.ends_with(name) && is_empty(leaf));
            keys.extend(empty.map(|(route, _)| (index, route)));
        }
        keys
    }
}
