//! A parsed document that remembers where each node was written.

use std::{borrow::Cow, collections::HashMap, ops::Range, rc::Rc};

use granit_parser::{Event, Options, Parser, ScalarStyle, StructureStyle};
use serde_json::{Map, Value};

use crate::error::{Error, Reason};

/// Aliases may add this much, counting a node as 16 bytes plus its text.
const MAX_BYTES_FROM_ALIASES: usize = 16 << 20;
const NODE_BYTES: usize = 16;
const MAX_DEPTH: usize = 128;
const MAX_TIGHT_COMMENTS: usize = 32;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum YamlError {
    #[error("{0}")]
    Syntax(String),
    #[error("its aliases expand to more than {} MiB, or it nests deeper than {MAX_DEPTH} levels", MAX_BYTES_FROM_ALIASES >> 20)]
    TooLarge,
}

impl YamlError {
    pub fn refusal(&self, file: &str) -> Error {
        let reason = match self {
            Self::Syntax(_) => Reason::RenderFailed,
            Self::TooLarge => Reason::LimitExceeded,
        };
        reason
            .because(format!("cannot read {file}: {self}"))
            .in_file(file)
    }
}

pub(crate) struct Node {
    /// Quotes included; anchors, tags and the header of a block scalar not.
    pub(super) span: Range<usize>,
    pub(super) shape: Shape,
    /// With aliases expanded.
    bytes: usize,
    depth: usize,
}

pub(super) enum Shape {
    Scalar(String, Style),
    List {
        items: Vec<Rc<Node>>,
        flow: bool,
    },
    /// Keys and values in turn.
    Map {
        items: Vec<Rc<Node>>,
        flow: bool,
    },
    Alias(Rc<Node>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    Quoted,
    Literal,
    Folded,
}

struct Open {
    start: usize,
    anchor: usize,
    flow: bool,
    items: Vec<Rc<Node>>,
}

/// The root of each document.
pub(crate) fn parse(text: &str) -> Result<Vec<Rc<Node>>, YamlError> {
    parse_part(text, 0..text.len())
}

/// Parses a part of `text`, with positions in the whole.
pub(super) fn parse_part(text: &str, part: Range<usize>) -> Result<Vec<Rc<Node>>, YamlError> {
    let body = text[part.clone()].trim_start_matches('\u{feff}');
    let offset = part.end - body.len();
    let mut body = Cow::from(body);
    // The renderers' parser takes a comment with no space before it, as in `"a"# b`. Blanks of the
    // same length keep every position.
    for _ in 0..MAX_TIGHT_COMMENTS {
        let mut failed_at = None;
        let parsed = parse_at(&body, offset, &mut failed_at);
        let comment = failed_at.and_then(|at| Some((at, body.get(at..)?.lines().next()?)));
        let Some((at, line)) = comment.filter(|(_, line)| line.starts_with('#')) else {
            return parsed;
        };
        let length = line.len();
        body.to_mut()
            .replace_range(at..at + length, &" ".repeat(length));
    }
    parse_at(&body, offset, &mut None)
}

fn parse_at(
    body: &str,
    offset: usize,
    failed_at: &mut Option<usize>,
) -> Result<Vec<Rc<Node>>, YamlError> {
    // The renderers' parser descends from libyaml.
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    let mut roots = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Rc<Node>> = HashMap::new();
    let mut from_aliases = 0;
    for event in Parser::new_from_str_with_options(body, options) {
        let (event, span) = event.map_err(|cause| {
            *failed_at = cause.marker().byte_offset();
            YamlError::Syntax(cause.to_string())
        })?;
        let span = span.byte_range().unwrap_or_default();
        let span = offset + span.start..offset + span.end;
        let (node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let style = match style {
                    ScalarStyle::Plain { .. } => Style::Plain,
                    ScalarStyle::Literal { .. } => Style::Literal,
                    ScalarStyle::Folded { .. } => Style::Folded,
                    _ => Style::Quoted,
                };
                (
                    Node::new(span, Shape::Scalar(value.into_owned(), style)),
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                // An alias inside its own anchor would never end.
                let target = anchors.get(&anchor_id).ok_or(YamlError::TooLarge)?;
                from_aliases += target.bytes;
                (Node::new(span, Shape::Alias(target.clone())), 0)
            }
            Event::SequenceStart {
                style, anchor_id, ..
            }
            | Event::MappingStart {
                style, anchor_id, ..
            } => {
                let flow = style == StructureStyle::Flow;
                open.push(Open {
                    start: span.start,
                    anchor: anchor_id,
                    flow,
                    items: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open {
                    start,
                    anchor,
                    flow,
                    items,
                }) = open.pop()
                else {
                    continue;
                };
                let written = items.iter().rev().find(|item| !item.is_blank());
                let end = written
                    .filter(|_| !flow)
                    .map_or(span.end, |item| item.span.end);
                let shape = match event {
                    Event::SequenceEnd { .. } => Shape::List { items, flow },
                    _ => Shape::Map { items, flow },
                };
                (Node::new(start..end, shape), anchor)
            }
            _ => continue,
        };
        if from_aliases > MAX_BYTES_FROM_ALIASES || node.depth > MAX_DEPTH {
            return Err(YamlError::TooLarge);
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut()
            .map_or(&mut roots, |parent| &mut parent.items)
            .push(node);
    }
    Ok(roots)
}

impl Node {
    fn new(span: Range<usize>, shape: Shape) -> Rc<Self> {
        let (bytes, depth) = match &shape {
            Shape::Scalar(text, _) => (text.len(), 0),
            Shape::Alias(target) => (target.bytes, target.depth),
            Shape::List { items, .. } | Shape::Map { items, .. } => (
                items.iter().map(|item| item.bytes).sum(),
                items.iter().map(|item| item.depth).max().unwrap_or(0),
            ),
        };
        Rc::new(Self {
            span,
            shape,
            bytes: bytes + NODE_BYTES,
            depth: depth + 1,
        })
    }

    /// A value that was left out, as in `key:`.
    pub(super) fn is_blank(&self) -> bool {
        matches!(&self.shape, Shape::Scalar(text, Style::Plain) if text.is_empty() || self.span.is_empty())
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text, _) => Some(text),
            Shape::Alias(target) => target.text(),
            _ => None,
        }
    }

    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(text, Style::Plain) => plain_value(text),
            Shape::Scalar(text, _) => text.as_str().into(),
            Shape::Alias(target) => target.value(),
            Shape::List { items, .. } => items.iter().map(|item| item.value()).collect(),
            Shape::Map { items, .. } => {
                let mut fields = Map::new();
                for pair in items.chunks_exact(2) {
                    match (pair[0].text().unwrap_or_default(), pair[1].value()) {
                        ("<<", Value::Array(maps)) => {
                            for map in maps {
                                inherit(&mut fields, map);
                            }
                        }
                        ("<<", map) => inherit(&mut fields, map),
                        (key, value) => drop(fields.insert(key.to_owned(), value)),
                    }
                }
                fields.into()
            }
        }
    }
}

fn inherit(fields: &mut Map<String, Value>, from: Value) {
    if let Value::Object(from) = from {
        for (key, value) in from {
            fields.entry(key).or_insert(value);
        }
    }
}

/// A number that would not print the same again, such as `1.10`, stays text: nothing is lost.
fn plain_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-') => text
            .parse::<serde_json::Number>()
            .ok()
            .filter(|number| number.to_string() == text)
            .map_or_else(|| text.into(), Value::Number),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml::document;

    #[test]
    fn own_keys_beat_merged_ones_wherever_they_stand() {
        let text = b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}";
        assert_eq!(
            document(text).unwrap()["c"],
            json!({"x": 3, "y": 1, "z": 2})
        );
    }

    #[test]
    fn an_alias_inside_its_own_anchor_is_refused() {
        assert_eq!(document(b"a: &a [*a]"), Err(YamlError::TooLarge));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let text = format!("{}{}", "[".repeat(200), "]".repeat(200));
        assert!(document(text.as_bytes()).is_err());
    }
}
