//! The text of a kustomize patch that sets values in one object.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    object::{Fields, Object},
    yaml::{Fragment, Route, Step},
};

/// A value to put in an object or a document.
#[derive(Clone)]
pub(super) struct Setting {
    pub route: Route,
    pub value: Fragment,
}

/// Patches to try, the most readable first. `name` is the object's name where the patch applies.
pub(super) fn patches(object: &Object, name: &str, settings: &[Setting]) -> Vec<Fragment> {
    let operations = settings
        .iter()
        .map(|setting| json_operations(&object.body, setting));
    let json = operations
        .collect::<Option<Vec<_>>>()
        .map(|all| Fragment::List(all.concat()));
    strategic_merge(object, name, settings)
        .into_iter()
        .chain(json)
        .collect()
}

fn strategic_merge(object: &Object, name: &str, settings: &[Setting]) -> Option<Fragment> {
    let mut patch = Fragment::map([
        ("apiVersion", object.body.text("/apiVersion").into()),
        ("kind", object.id.kind.as_str().into()),
        ("metadata", Fragment::map([("name", name.into())])),
    ]);
    // kustomize moves the items that a patch names to the front, so those before are named too.
    let mut named: BTreeMap<&[Step], &[Value]> = BTreeMap::new();
    for Setting { route, .. } in settings {
        for (at, step) in route.0.iter().enumerate() {
            match step {
                Step::Key(_) => {}
                Step::Named(_) => {
                    let items = Route(route.0[..at].to_vec())
                        .get(&object.body)?
                        .as_array()?;
                    let needed = &items[..=step.position(items)?];
                    let longest = named.entry(&route.0[..at]).or_default();
                    *longest = std::cmp::max_by_key(*longest, needed, |items| items.len());
                }
                Step::Index(_) | Step::Append => return None,
            }
        }
    }
    for (list, items) in named {
        let stubs = items
            .iter()
            .map(|item| Fragment::map([("name", item.text("/name").into())]));
        patch = patch.with(list, &Fragment::List(stubs.collect()))?;
    }
    settings.iter().try_fold(patch, |patch, setting| {
        patch.with(&setting.route.0, &setting.value)
    })
}

/// An item is addressed by its index, so a `test` makes sure that it is still the one meant.
fn json_operations(object: &Value, setting: &Setting) -> Option<Vec<Fragment>> {
    let operation = |name: &str, pointer: &str, value| {
        Fragment::map([
            ("op", name.into()),
            ("path", pointer.into()),
            ("value", value),
        ])
    };
    let mut operations = Vec::new();
    let mut pointer = String::new();
    let mut parent = object;
    for (at, step) in setting.route.0.iter().enumerate() {
        pointer.push('/');
        pointer.push_str(&match step {
            Step::Key(key) => key.replace('~', "~0").replace('/', "~1"),
            Step::Append => "-".into(),
            _ => step.position(parent.as_array()?)?.to_string(),
        });
        if let Step::Named(name) = step {
            operations.push(operation(
                "test",
                &format!("{pointer}/name"),
                name.as_str().into(),
            ));
        }
        let Some(child) = step.get(parent).filter(|child| !child.is_null()) else {
            operations.push(operation(
                "add",
                &pointer,
                Fragment::nested(&setting.route.0[at + 1..], &setting.value)?,
            ));
            return Some(operations);
        };
        parent = child;
    }
    operations.push(operation("replace", &pointer, setting.value.clone()));
    Some(operations)
}
