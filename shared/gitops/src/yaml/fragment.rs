//! New YAML to splice in, with its keys in the order that a person would write them.

use serde_json::Value;

use super::Step;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fragment {
    /// Quoted only where it must be.
    Text(String),
    /// A number, a boolean or an alias, written as it is.
    Bare(String),
    /// YAML inside a string, such as an inline patch.
    Embedded(Box<Fragment>),
    Map(Vec<(String, Fragment)>),
    List(Vec<Fragment>),
}

/// `text` as a scalar that every YAML 1.1 and 1.2 parser reads as that string.
pub(crate) fn scalar_for(text: &str) -> String {
    const OTHER_TYPES: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let numeric = text.starts_with(|c: char| c.is_ascii_digit())
        && (text.replace(['_', ':', '-'], "").parse::<f64>().is_ok()
            || ["0x", "0o", "0b"].iter().any(|base| text.starts_with(base)));
    let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
        && !text.ends_with(':')
        && !numeric
        && !OTHER_TYPES.contains(&text.to_ascii_lowercase().as_str());
    if plain || text == "<<" {
        text.to_owned()
    } else {
        Value::from(text).to_string()
    }
}

impl From<&str> for Fragment {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&Value> for Fragment {
    fn from(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(fields) => Self::Map(
                fields
                    .iter()
                    .map(|(key, value)| (key.clone(), value.into()))
                    .collect(),
            ),
            other => Self::Bare(other.to_string()),
        }
    }
}

impl Fragment {
    pub fn map<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::Map(fields.map(|(key, value)| (key.to_owned(), value)).into())
    }

    pub fn embedded(self) -> Self {
        Self::Embedded(Box::new(self))
    }

    /// `value` inside the collections that `steps` lead through.
    pub fn nested(steps: &[Step], value: &Self) -> Option<Self> {
        Self::Bare("null".into()).with(steps, value)
    }

    /// This with `value` at the end of `steps`, or `None` if they lead through a missing item.
    pub fn with(self, steps: &[Step], value: &Self) -> Option<Self> {
        let Some((step, rest)) = steps.split_first() else {
            return Some(value.clone());
        };
        match (self, step) {
            (Self::Map(mut fields), Step::Key(key)) => {
                match fields.iter_mut().find(|(own, _)| own == key) {
                    Some((_, child)) => *child = child.clone().with(rest, value)?,
                    None => fields.push((key.clone(), Self::nested(rest, value)?)),
                }
                Some(Self::Map(fields))
            }
            (Self::List(mut items), Step::Append) => {
                items.push(Self::nested(rest, value)?);
                Some(Self::List(items))
            }
            (Self::List(mut items), Step::Index(at)) => {
                items[*at] = items.get(*at)?.clone().with(rest, value)?;
                Some(Self::List(items))
            }
            (Self::List(items), Step::Named(name)) => {
                let field = ("name".to_owned(), name.as_str().into());
                let named =
                    |item: &Self| matches!(item, Self::Map(fields) if fields.contains(&field));
                let at = Step::Index(items.iter().position(named)?);
                Self::List(items).with(&[&[at], rest].concat(), value)
            }
            (Self::Bare(_), Step::Key(_)) => Self::Map(Vec::new()).with(steps, value),
            (Self::Bare(_), Step::Append) => Self::List(Vec::new()).with(steps, value),
            _ => None,
        }
    }

    /// On one line. With `json`, every string is quoted.
    pub fn flow(&self, json: bool) -> String {
        let string = |text: &str| {
            if json {
                Value::from(text).to_string()
            } else {
                scalar_for(text)
            }
        };
        match self {
            Self::Text(text) => string(text),
            Self::Bare(text) => text.clone(),
            Self::Embedded(inner) => string(&inner.lines(0).join("\n")),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.flow(json)).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(fields) => {
                let field = |(key, value): &(String, Self)| {
                    format!("{}: {}", string(key), value.flow(json))
                };
                format!(
                    "{{{}}}",
                    fields.iter().map(field).collect::<Vec<_>>().join(", ")
                )
            }
        }
    }

    pub fn is_scalar(&self) -> bool {
        match self {
            Self::Text(_) | Self::Bare(_) => true,
            Self::Embedded(_) => false,
            Self::List(items) => items.is_empty(),
            Self::Map(fields) => fields.is_empty(),
        }
    }

    /// In block style, with a list's dashes `list_indent` columns right of its key.
    pub fn lines(&self, list_indent: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let indented = |child: &Self, by: usize| {
            let lines = child.lines(list_indent).into_iter();
            lines.map(move |line| format!("{:by$}{line}", ""))
        };
        match self {
            _ if self.is_scalar() => lines.push(self.flow(false)),
            Self::Map(fields) => {
                for (key, value) in fields {
                    let key = scalar_for(key);
                    let (header, child, by) = match value {
                        _ if value.is_scalar() => {
                            lines.push(format!("{key}: {}", value.flow(false)));
                            continue;
                        }
                        Self::Embedded(inner) => (" |-", &**inner, 2),
                        Self::List(_) => ("", value, list_indent),
                        _ => ("", value, 2),
                    };
                    lines.push(format!("{key}:{header}"));
                    lines.extend(indented(child, by));
                }
            }
            Self::List(items) => {
                for item in items {
                    let first = lines.len();
                    lines.extend(indented(item, 2));
                    lines[first].replace_range(..1, "-");
                }
            }
            Self::Embedded(inner) => {
                lines.push("|-".into());
                lines.extend(indented(inner, 0));
            }
            Self::Text(_) | Self::Bare(_) => {}
        }
        lines
    }
}
