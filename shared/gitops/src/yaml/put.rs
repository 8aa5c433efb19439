//! Sets one value in a document by splicing, in the style of the text around it.

use std::{ops::Range, rc::Rc};

use serde_json::Value;

use super::{
    Fragment, Node, Route, Step, leaves, parse,
    tree::{Shape, Style, parse_part},
};

/// How many other users of an anchor may be given the old value to keep.
const MAX_ALIASES_KEPT: usize = 4;

/// `text` with `value` at `route` in its document number `document`, or `None` for a shape that
/// cannot take it. Aliases of what changed keep their old value.
pub fn put(text: &str, document: usize, route: &Route, value: &Fragment) -> Option<String> {
    let value_of = |text: &str| {
        Some(
            parse(text)
                .ok()?
                .get(document)
                .map(|root| root.value())
                .unwrap_or_default(),
        )
    };
    let before = value_of(text)?;
    let mut edited = put_once(text, document, route, value)?;
    let on_route = |other: &Route| {
        let mut at = Some(&before);
        other.0.iter().zip(&route.0).all(|(own, wanted)| {
            let here = at.and_then(|at| own.get(at).zip(wanted.get(at)));
            at = here.map(|(own, _)| own);
            here.is_some_and(|(own, wanted)| std::ptr::eq(own, wanted))
        })
    };
    let others: Vec<_> = leaves(&before)
        .into_iter()
        .filter(|(other, _)| !on_route(other))
        .collect();
    for _ in 0..=MAX_ALIASES_KEPT {
        let after = value_of(&edited)?;
        let changed = others
            .iter()
            .find(|(other, old)| other.get(&after) != Some(old));
        let Some((other, old)) = changed else {
            return differs_only_at(&before, &after, &route.0, value).then_some(edited);
        };
        edited = put_once(&edited, document, other, &(*old).into())?;
    }
    None
}

/// Whether `new` arrived at the end of `steps`, and nothing else was added on the way. A key added
/// under an anchor also shows in its aliases, which a render need not reveal.
fn differs_only_at(before: &Value, after: &Value, steps: &[Step], new: &Fragment) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        return !matches!(new, Fragment::Text(text) if after != text);
    };
    match (after, step) {
        // YAML inside a string.
        (Value::String(_), _) => before.is_string(),
        (Value::Object(fields), Step::Key(key)) => {
            let is_kept = |(own, value)| own == key || before.get(own) == Some(value);
            fields.iter().all(is_kept) && differs_only_at(&before[key], &after[key], rest, new)
        }
        (Value::Array(items), _) => {
            let old = before.as_array().map_or(&[][..], Vec::as_slice);
            let at = step.position(old).unwrap_or(old.len());
            let is_kept = |(own, item)| own == at || old.get(own) == Some(item);
            items.iter().enumerate().all(is_kept)
                && differs_only_at(&before[at], &after[at], rest, new)
        }
        _ => false,
    }
}

fn put_once(text: &str, document: usize, route: &Route, value: &Fragment) -> Option<String> {
    let writer = Writer::new(text, value);
    match parse(text)
        .ok()?
        .get(document)
        .filter(|root| !root.is_blank())
    {
        Some(root) => writer.put(root, None, &route.0),
        None => Some(writer.lines_after(text.len(), 0, &Fragment::nested(&route.0, value)?)),
    }
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    text: &'a str,
    value: &'a Fragment,
    newline: &'static str,
    list_indent: usize,
    in_flow: bool,
    json: bool,
}

impl<'a> Writer<'a> {
    fn new(text: &'a str, value: &'a Fragment) -> Self {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let first_list = text.lines().zip(text.lines().skip(1)).find(|(key, item)| {
            key.ends_with(':')
                && !key.trim_start().starts_with(['-', '#'])
                && item.trim_start().starts_with("- ")
        });
        Self {
            text,
            value,
            newline: if text.contains("\r\n") { "\r\n" } else { "\n" },
            list_indent: first_list
                .map_or(2, |(key, item)| indent(item).saturating_sub(indent(key))),
            in_flow: false,
            json: text
                .trim_start_matches('\u{feff}')
                .trim_start()
                .starts_with('{'),
        }
    }

    /// `key` is the key that `node` is the value of, if there is one.
    fn put(self, node: &Node, key: Option<&Node>, steps: &[Step]) -> Option<String> {
        let Some((step, rest)) = steps.split_first() else {
            return self.replace(node, key, self.value);
        };
        match (&node.shape, step) {
            (Shape::Map { items, flow }, Step::Key(name)) if !items.is_empty() => {
                let inner = Self {
                    in_flow: *flow,
                    ..self
                };
                let own = items
                    .chunks_exact(2)
                    .rfind(|pair| pair[0].text() == Some(name));
                if let Some([key, value]) = own {
                    return inner.put(value, Some(key), rest);
                }
                // A merged key is hidden as a whole by an own one, so the rest of it is copied.
                let child = Fragment::from(&node.value()[name]).with(rest, self.value)?;
                Some(inner.add(
                    node,
                    items,
                    self.column(items[0].span.start),
                    &Fragment::map([(name, child)]),
                ))
            }
            (Shape::List { items, flow }, Step::Append) if !items.is_empty() => {
                let item = Fragment::List(vec![Fragment::nested(rest, self.value)?]);
                let column = if *flow {
                    0
                } else {
                    self.dash_column(items[0].span.start)?
                };
                Some(
                    Self {
                        in_flow: *flow,
                        ..self
                    }
                    .add(node, items, column, &item),
                )
            }
            (Shape::List { items, flow }, Step::Index(_) | Step::Named(_)) => {
                let at = step.position(node.value().as_array()?)?;
                Self {
                    in_flow: *flow,
                    ..self
                }
                .put(&items[at], None, rest)
            }
            (Shape::Alias(target), Step::Key(name)) if target.value().is_object() => {
                let child = Fragment::from(&target.value()[name]).with(rest, self.value)?;
                let alias = Fragment::Bare(self.text[node.span.clone()].to_owned());
                self.replace(node, key, &Fragment::map([("<<", alias), (name, child)]))
            }
            (Shape::Scalar(_, Style::Literal), _) => {
                let body = self.line_start(node.span.start)..node.span.end;
                self.put(parse_part(self.text, body).ok()?.first()?, None, steps)
            }
            _ => self.replace(
                node,
                key,
                &Fragment::from(&node.value()).with(steps, self.value)?,
            ),
        }
    }

    fn replace(self, node: &Node, key: Option<&Node>, new: &Fragment) -> Option<String> {
        let written_as_block = matches!(
            node.shape,
            Shape::Map { flow: false, .. }
                | Shape::List { flow: false, .. }
                | Shape::Scalar(_, Style::Literal | Style::Folded)
        );
        let (span, gap) = if node.is_blank() || written_as_block {
            let after_key = key?.span.end;
            let colon = after_key + self.text[after_key..].find(':')? + 1;
            (
                colon..if written_as_block {
                    self.end_of(node)
                } else {
                    colon
                },
                " ",
            )
        } else {
            (node.span.clone(), "")
        };
        if let Some(key) = key.filter(|_| !self.in_flow && !new.is_scalar()) {
            let start = self.text[..span.start].trim_end_matches(' ').len();
            let text = self.spliced(start..span.end, "");
            let by = if matches!(new, Fragment::List(_)) {
                self.list_indent
            } else {
                2
            };
            return Some(
                Writer {
                    text: &text,
                    ..self
                }
                .lines_after(start, self.column(key.span.start) + by, new),
            );
        }
        let written = match (new, self.text[span.clone()].chars().next()) {
            (Fragment::Text(text), Some('\'')) if !text.contains('\n') => {
                format!("'{}'", text.replace('\'', "''"))
            }
            (_, first) => new.flow(self.json || first == Some('"')),
        };
        Some(self.spliced(span, &format!("{gap}{written}")))
    }

    /// Adds the one entry or item of `new` after the last of `items`.
    fn add(self, node: &Node, items: &[Rc<Node>], column: usize, new: &Fragment) -> String {
        if !self.in_flow {
            return self.lines_after(self.end_of(node), column, new);
        }
        let end = items.last().map_or(node.span.start, |last| last.span.end);
        let written = new.flow(self.json);
        self.spliced(end..end, &format!(", {}", &written[1..written.len() - 1]))
    }

    /// Inserts `new` in block style below the line that holds `position`.
    fn lines_after(self, position: usize, column: usize, new: &Fragment) -> String {
        let lines = new.lines(self.list_indent).into_iter();
        let block = lines
            .map(|line| format!("{:column$}{line}", ""))
            .collect::<Vec<_>>()
            .join(self.newline);
        let newline = self.newline;
        match self.text[position..].find('\n').map(|at| position + at + 1) {
            Some(next) => self.spliced(next..next, &format!("{block}{newline}")),
            None if self.text.is_empty() || self.text.ends_with('\n') => {
                format!("{}{block}{newline}", self.text)
            }
            None => format!("{}{newline}{block}", self.text),
        }
    }

    /// The span of a block scalar runs on over the blank space after it.
    fn end_of(self, node: &Node) -> usize {
        self.text[..node.span.end].trim_end().len()
    }

    fn line_start(self, position: usize) -> usize {
        self.text[..position].rfind('\n').map_or(0, |at| at + 1)
    }

    fn column(self, position: usize) -> usize {
        self.text[self.line_start(position)..position]
            .trim_start_matches('\u{feff}')
            .len()
    }

    /// The column of the dash before the list item that starts at `position`.
    fn dash_column(self, position: usize) -> Option<usize> {
        let line = self.text[..position]
            .lines()
            .rfind(|line| line.trim_start().starts_with('-'))?;
        line.find('-')
    }

    fn spliced(self, range: Range<usize>, with: &str) -> String {
        [&self.text[..range.start], with, &self.text[range.end..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str, keys: &str) -> String {
        put(text, 0, &Route::keys(keys), &"1Gi".into()).unwrap()
    }

    fn append(text: &str) -> String {
        let item = Fragment::map([("patch", Fragment::map([("a", "b".into())]).embedded())]);
        put(text, 0, &Route::keys("patches").then(Step::Append), &item).unwrap()
    }

    #[test]
    fn a_scalar_keeps_its_quotes_and_comment() {
        assert_eq!(set("a: '1Mi' # why\n", "a"), "a: '1Gi' # why\n");
        assert_eq!(
            set("{\"a\": {\"b\": \"1Mi\"}}", "a.c"),
            "{\"a\": {\"b\": \"1Mi\", \"c\": \"1Gi\"}}"
        );
    }

    #[test]
    fn missing_keys_are_added_in_block_style() {
        assert_eq!(
            set("a:\r\n  b: 1\r\nc: 2", "a.d.e"),
            "a:\r\n  b: 1\r\n  d:\r\n    e: 1Gi\r\nc: 2"
        );
        assert_eq!(
            set("a: {} # none\nc: 2\n", "a.b"),
            "a: # none\n  b: 1Gi\nc: 2\n"
        );
        assert_eq!(set("a:\nc: 2\n", "a.b"), "a:\n  b: 1Gi\nc: 2\n");
        assert_eq!(set("# empty\n", "a.b"), "# empty\na:\n  b: 1Gi\n");
    }

    #[test]
    fn an_item_is_appended_at_the_lists_own_indent() {
        let added = "- patch: |-\n    a: b\n";
        assert_eq!(
            append("patches:\n- patch: |\n    x\n\nz: 1\n"),
            format!("patches:\n- patch: |\n    x\n{added}\nz: 1\n")
        );
        assert_eq!(
            append("resources:\n- a\n"),
            format!("resources:\n- a\npatches:\n{added}")
        );
        assert_eq!(
            append("patches: [{path: a}]"),
            "patches: [{path: a}, {patch: \"a: b\"}]"
        );
    }

    #[test]
    fn yaml_inside_a_string_is_edited_in_place() {
        assert_eq!(
            set("v: |\n  a:\n    b: 1\nz: 1\n", "v.a.c"),
            "v: |\n  a:\n    b: 1\n    c: 1Gi\nz: 1\n"
        );
    }

    #[test]
    fn an_edit_that_would_land_elsewhere_or_reach_an_alias_is_refused() {
        let inner_list = Route(vec![Step::Index(0), Step::Append]);
        for (text, route) in [
            ("a: &r\n  cpu: 1\nb: *r\n", Route::keys("a.memory")),
            ("a: &r\n  cpu: 1\nb:\n  <<: *r\n", Route::keys("a.memory")),
            ("a: {b}\n:", Route::keys("a.b")),
            ("- - x", inner_list),
        ] {
            assert_eq!(put(text, 0, &route, &"1Gi".into()), None, "{text:?}");
        }
    }

    #[test]
    fn an_anchor_and_its_aliases_part_ways() {
        let text = "a: &r\n  m: 1Mi\nb: *r\n";
        assert_eq!(
            set(text, "b.m"),
            "a: &r\n  m: 1Mi\nb:\n  <<: *r\n  m: 1Gi\n"
        );
        assert_eq!(
            set(text, "a.m"),
            "a: &r\n  m: 1Gi\nb:\n  <<: *r\n  m: 1Mi\n"
        );
    }
}
