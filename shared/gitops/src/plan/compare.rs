//! The differences between two renders.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde_json::Value;

use crate::{
    object::{Object, ObjectId},
    yaml::{Route, Step},
};

const HASH_SUFFIX_LENGTH: usize = 10;

/// With an empty route, a whole object came or went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Delta {
    /// As it was called before.
    pub object: ObjectId,
    pub route: Route,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Names the place and not the values, which may be a Secret's.
impl fmt::Display for Delta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.route.0.is_empty() {
            return self.object.fmt(f);
        }
        write!(f, "{} of {}", self.route, self.object)
    }
}

pub(super) fn deltas(before: &[Object], after: &[Object]) -> Vec<Delta> {
    let mut pairs: BTreeMap<_, [Vec<&Object>; 2]> = BTreeMap::new();
    for (side, objects) in [before, after].into_iter().enumerate() {
        for object in objects {
            let key = (
                object.group(),
                &object.id.kind,
                &object.id.namespace,
                stable_name(&object.id),
            );
            pairs.entry(key).or_default()[side].push(object);
        }
    }
    let mut found = Vec::new();
    for [before, after] in pairs.values() {
        for index in 0..before.len().max(after.len()) {
            let (old, new) = (before.get(index), after.get(index));
            let Some(object) = old.or(new) else { continue };
            if !old
                .zip(new)
                .is_some_and(|(old, new)| Arc::ptr_eq(&old.body, &new.body))
            {
                let [old, new] = [old, new].map(|object| object.map(|object| &*object.body));
                compare(&object.id, &Route::default(), old, new, &mut found);
            }
        }
    }
    found
}

/// A generated ConfigMap's name ends with a hash of its content.
fn stable_name(id: &ObjectId) -> &str {
    let stem = id
        .name
        .rsplit_once('-')
        .filter(|(_, hash)| id.kind == "ConfigMap" && hash.len() == HASH_SUFFIX_LENGTH);
    stem.map_or(&id.name, |(stem, _)| stem)
}

fn compare(
    object: &ObjectId,
    route: &Route,
    old: Option<&Value>,
    new: Option<&Value>,
    found: &mut Vec<Delta>,
) {
    let children: Vec<Step> = match (old, new) {
        _ if old == new => return,
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            keys.into_iter().map(|key| Step::Key(key.clone())).collect()
        }
        // Order counts: init containers run in it.
        (Some(Value::Array(old)), Some(Value::Array(new)))
            if Step::of_items(old) == Step::of_items(new) =>
        {
            Step::of_items(old)
        }
        _ => {
            let [before, after] = [old, new].map(|value| {
                value.map(|value| {
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                })
            });
            return found.push(Delta {
                object: object.clone(),
                route: route.clone(),
                before,
                after,
            });
        }
    };
    for step in children {
        let [old, new] = [old, new].map(|value| step.get(value?));
        compare(object, &route.then(step), old, new, found);
    }
}
