//! The way from the top of a document to one of its values.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
    /// The item of a list whose `name` is this.
    Named(String),
    /// A new item at the end of a list.
    Append,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route(pub Vec<Step>);

impl Step {
    pub fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index).filter(|index| *index < items.len()),
            Self::Named(name) => items.iter().position(|item| item["name"] == name.as_str()),
            Self::Key(_) | Self::Append => None,
        }
    }

    pub fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            _ => value.get(self.position(value.as_array()?)?),
        }
    }

    /// The steps to each item: by name where names tell them apart, otherwise by index.
    pub fn of_items(items: &[Value]) -> Vec<Self> {
        let names: Vec<_> = items
            .iter()
            .filter_map(|item| item["name"].as_str())
            .collect();
        if names.iter().collect::<BTreeSet<_>>().len() == items.len() {
            return names
                .into_iter()
                .map(|name| Self::Named(name.to_owned()))
                .collect();
        }
        (0..items.len()).map(Self::Index).collect()
    }
}

impl Route {
    /// From keys with dots between them.
    pub fn keys(dotted: &str) -> Self {
        Self(
            dotted
                .split('.')
                .map(|key| Step::Key(key.to_owned()))
                .collect(),
        )
    }

    pub fn then(&self, step: Step) -> Self {
        self.join(&Self(vec![step]))
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub fn join(&self, rest: &Self) -> Self {
        Self([self.0.as_slice(), &rest.0].concat())
    }

    pub fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(value, |value, step| step.get(value))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.0
            .iter()
            .any(|step| matches!(step, Step::Key(own) if own == key))
    }

    pub fn ends_with(&self, dotted: &str) -> bool {
        self.0.ends_with(&Self::keys(dotted).0)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if at == 0 => write!(f, "{key}"),
                Step::Key(key) => write!(f, ".{key}"),
                Step::Index(index) => write!(f, "[{index}]"),
                Step::Named(name) => write!(f, "[{name}]"),
                Step::Append => write!(f, "[+]"),
            }?;
        }
        Ok(())
    }
}

/// Every scalar and every empty collection, with list items by index.
pub fn leaves(value: &Value) -> Vec<(Route, &Value)> {
    let mut found = Vec::new();
    let mut pending = vec![(Route::default(), value)];
    while let Some((route, value)) = pending.pop() {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                pending.extend(
                    fields
                        .iter()
                        .rev()
                        .map(|(key, child)| (route.key(key), child)),
                );
            }
            Value::Array(items) if !items.is_empty() => {
                let children = items.iter().enumerate().rev();
                pending.extend(children.map(|(at, child)| (route.then(Step::Index(at)), child)));
            }
            _ => found.push((route, value)),
        }
    }
    found
}
