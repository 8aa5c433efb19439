//! For generated YAML in every spelling, an edit changes one value and only the bytes it must.

use std::fmt::Write;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::Value;

use super::{Fragment, Route, Step, documents, leaves, put};
use crate::{apply_edits, edit::describe};

/// Each node carries a number that chooses how it is spelled.
#[derive(Clone, Debug)]
enum Tree {
    Scalar(u8),
    Map(u8, Vec<Tree>),
    List(u8, Vec<Tree>),
}

fn tree() -> impl Strategy<Value = Tree> {
    any::<u8>()
        .prop_map(Tree::Scalar)
        .prop_recursive(4, 24, 4, |inner| {
            let children = || (any::<u8>(), prop::collection::vec(inner.clone(), 1..4));
            prop_oneof![
                2 => children().prop_map(|(style, all)| Tree::Map(style, all)),
                1 => children().prop_map(|(style, all)| Tree::List(style, all)),
            ]
        })
}

/// Every scalar is a different quantity, so that its bytes can be found without a parser.
#[derive(Default)]
struct Speller {
    text: String,
    scalars: usize,
}

impl Speller {
    fn flow(&mut self, tree: &Tree) {
        let (children, [open, close]) = match tree {
            Tree::Scalar(style) => {
                self.scalars += 1;
                let quote = ["", "'", "\""][usize::from(style % 3)];
                return write!(self.text, "{quote}{}Mi{quote}", 100 + self.scalars).unwrap();
            }
            Tree::Map(_, children) => (children, ['{', '}']),
            Tree::List(_, children) => (children, ['[', ']']),
        };
        self.text.push(open);
        for (at, child) in children.iter().enumerate() {
            self.text.push_str(if at == 0 { "" } else { ", " });
            if open == '{' {
                write!(self.text, "k{at}: ").unwrap();
            }
            self.flow(child);
        }
        self.text.push(close);
    }

    /// Writes a value after its `key:` or `-`, which stands at `column`.
    fn value(&mut self, tree: &Tree, column: usize, after_key: bool) {
        match tree {
            Tree::Map(style, children) if style % 4 != 0 => {
                self.text
                    .push_str([" # née\n", "\n", "\n\n"][usize::from(style % 3)]);
                self.entries(children, column + 2 + usize::from(style % 5));
            }
            Tree::List(style, children) if style % 4 != 0 => {
                let column = column + if after_key && style % 3 == 0 { 0 } else { 2 };
                self.text.push('\n');
                for child in children {
                    write!(self.text, "{:column$}-", "").unwrap();
                    self.value(child, column, false);
                }
            }
            Tree::Scalar(style) | Tree::Map(style, _) | Tree::List(style, _) => {
                self.text
                    .push_str([" ", "   ", " &unused "][usize::from(style / 8 % 3)]);
                self.flow(tree);
                self.text
                    .push_str(["\n", "  # ✓ - a: b\n", " \n"][usize::from(style / 32 % 3)]);
            }
        }
    }

    fn entries(&mut self, children: &[Tree], column: usize) {
        for (at, child) in children.iter().enumerate() {
            write!(self.text, "{:column$}k{at}:", "").unwrap();
            self.value(child, column, true);
        }
    }
}

fn file() -> impl Strategy<Value = String> {
    let documents = prop::collection::vec(prop::collection::vec(tree(), 1..4), 1..3);
    (documents, any::<[bool; 3]>()).prop_map(|(documents, [crlf, bom, cut])| {
        let mut speller = Speller::default();
        for (at, document) in documents.iter().enumerate() {
            speller.text.push_str(if at == 0 { "" } else { "---\n" });
            speller.entries(document, 0);
        }
        let text = if cut {
            speller.text.trim_end()
        } else {
            &speller.text
        };
        let text = text.replace('\n', if crlf { "\r\n" } else { "\n" });
        if bom { format!("\u{feff}{text}") } else { text }
    })
}

fn all_leaves(text: &str) -> Vec<(usize, Route, Value)> {
    let documents = documents(text.as_bytes()).unwrap();
    let of = |(at, document)| {
        leaves(document)
            .into_iter()
            .map(move |(route, leaf)| (at, route, leaf.clone()))
    };
    documents.iter().enumerate().flat_map(of).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_splice_changes_only_its_own_bytes_and_one_value(text in file(), pick: Index) {
        let mut expected = all_leaves(&text);
        let (document, route, old) = pick.get_mut(&mut expected);
        let edited = put(&text, *document, route, &"2Gi".into()).unwrap();
        let (edits, _) = describe("a.yaml", Some(&text), &edited);

        let written = old.as_str().unwrap();
        prop_assert_eq!(&edited, &text.replace(written, "2Gi"));
        prop_assert_eq!(edits.iter().map(|edit| &text[edit.range.clone()]).collect::<Vec<_>>(), [written]);
        prop_assert_eq!(apply_edits(Some(text.as_bytes()), &edits).unwrap(), edited.as_bytes());
        *old = "2Gi".into();
        prop_assert_eq!(all_leaves(&edited), expected);
    }

    #[test]
    fn an_addition_keeps_every_byte_and_adds_one_value(text in file(), pick: Index, depth: Index) {
        let before = all_leaves(&text);
        let (document, route, _) = pick.get(&before);
        let at = depth.index(route.0.len());
        let step = if matches!(route.0[at], Step::Key(_)) { Step::Key("new".into()) } else { Step::Append };
        let route = Route(route.0[..at].to_vec()).then(step).key("memory");
        let edited = put(&text, *document, &route, &Fragment::from("2Gi")).unwrap();

        let mut rest = edited.bytes();
        prop_assert!(text.bytes().all(|byte| rest.any(|own| own == byte)));
        prop_assert!(!text.contains('\r') || !edited.replace("\r\n", "").contains('\n'));
        let (added, kept): (Vec<_>, Vec<_>) = all_leaves(&edited).into_iter().partition(|(.., leaf)| leaf == "2Gi");
        prop_assert_eq!(added.len(), 1);
        prop_assert_eq!(kept, before);
        let (edits, _) = describe("a.yaml", Some(&text), &edited);
        prop_assert_eq!(apply_edits(Some(text.as_bytes()), &edits).unwrap(), edited.as_bytes());
    }
}
