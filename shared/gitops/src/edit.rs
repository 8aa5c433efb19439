//! Edits as byte ranges of a known Git blob.

use std::ops::Range;

use aws_lc_rs::digest;
use serde::Serialize;
use similar::{DiffTag, TextDiff};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edit {
    /// From the top of the repository.
    pub path: String,
    /// The Git blob id of the file that `range` refers to, or `None` for a new file.
    pub blob: Option<String>,
    pub range: Range<usize>,
    pub replacement: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("{0} has changed since the edit was proven")]
    FileChanged(String),
    #[error("the edits of {0} overlap or lie outside the file")]
    BadRange(String),
}

/// The id that Git gives a file with this content.
pub fn blob_id(content: &[u8]) -> String {
    let mut hash = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", content.len()).as_bytes());
    hash.update(content);
    hex::encode(hash.finish())
}

/// Applies the edits of one file to its content, which is `None` if the file does not exist.
pub fn apply_edits<'a>(
    content: Option<&[u8]>,
    edits: impl IntoIterator<Item = &'a Edit>,
) -> Result<Vec<u8>, EditError> {
    let blob = content.map(blob_id);
    let content = content.unwrap_or_default();
    let mut edits: Vec<_> = edits.into_iter().collect();
    edits.sort_by_key(|edit| edit.range.start);
    let mut edited = Vec::with_capacity(content.len());
    let mut done = 0;
    for edit in edits {
        if edit.blob != blob {
            return Err(EditError::FileChanged(edit.path.clone()));
        }
        let kept = content
            .get(done..edit.range.start)
            .filter(|_| content.get(edit.range.clone()).is_some())
            .ok_or_else(|| EditError::BadRange(edit.path.clone()))?;
        edited.extend_from_slice(kept);
        edited.extend_from_slice(edit.replacement.as_bytes());
        done = edit.range.end;
    }
    edited.extend_from_slice(&content[done..]);
    Ok(edited)
}

/// Where an offset of `old` lies in `new`, or `None` if its line was changed or removed.
pub fn moved_offset(old: &[u8], offset: usize, new: &[u8]) -> Option<usize> {
    if offset == old.len() {
        return Some(new.len());
    }
    let [old_lines, new_lines] = [old, new].map(|text| {
        text.split_inclusive(|&byte| byte == b'\n')
            .collect::<Vec<_>>()
    });
    let length = |lines: &[&[u8]]| lines.iter().map(|line| line.len()).sum::<usize>();
    let (mut old_at, mut new_at) = (0, 0);
    for op in similar::capture_diff_slices(similar::Algorithm::Myers, &old_lines, &new_lines) {
        let old_end = old_at + length(&old_lines[op.old_range()]);
        if offset < old_end {
            return (op.tag() == DiffTag::Equal).then(|| new_at + offset - old_at);
        }
        (old_at, new_at) = (old_end, new_at + length(&new_lines[op.new_range()]));
    }
    None
}

/// The edits that turn `old` into `new`, and the same as a diff that `git apply` takes.
pub(crate) fn describe(path: &str, old: Option<&str>, new: &str) -> (Vec<Edit>, String) {
    let blob = old.map(|old| blob_id(old.as_bytes()));
    let old = old.unwrap_or_default();
    let [old_lines, new_lines] =
        [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&old_lines, &new_lines);
    let changed = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    let edits = changed.map(|op| {
        let start: usize = old_lines[..op.old_range().start]
            .iter()
            .map(|line| line.len())
            .sum();
        let removed = old_lines[op.old_range()].concat();
        let added = new_lines[op.new_range()].concat();
        let (head, tail) = common_words(&removed, &added);
        Edit {
            path: path.to_owned(),
            blob: blob.clone(),
            range: start + head..start + removed.len() - tail,
            replacement: added[head..added.len() - tail].to_owned(),
        }
    });
    // Git ends a name that holds a space with a tab.
    let end = if path.contains(' ') { "\t" } else { "" };
    let from = blob
        .as_ref()
        .map_or("/dev/null".into(), |_| format!("a/{path}{end}"));
    let to = format!("b/{path}{end}");
    (
        edits.collect(),
        format!("--- {from}\n+++ {to}\n{}", hunks(&diff)),
    )
}

/// Written out here because, to Git, only a line feed ends a line.
fn hunks(diff: &TextDiff<str>) -> String {
    let mut parts = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        parts.push(format!("{}\n", hunk.header()));
        for line in hunk.iter_changes() {
            let end = if line.value().ends_with('\n') {
                ""
            } else {
                "\n\\ No newline at end of file\n"
            };
            parts.push(format!("{}{}{end}", line.tag(), line.value()));
        }
    }
    parts.concat()
}

/// The lengths of the whole words that two texts share at their start and at their end.
fn common_words(a: &str, b: &str) -> (usize, usize) {
    fn words(text: &str) -> Vec<&str> {
        let in_word = |x: &u8| x.is_ascii_alphanumeric() || *x == b'.' || !x.is_ascii();
        let runs = text.as_bytes().chunk_by(|x, y| in_word(x) && in_word(y));
        runs.filter_map(|run| str::from_utf8(run).ok()).collect()
    }
    let (a, b) = (words(a), words(b));
    let head = a.iter().zip(&b).take_while(|(x, y)| x == y).count();
    let ends = a[head..].iter().rev().zip(b[head..].iter().rev());
    let tail = ends.take_while(|(x, y)| x == y).map(|(x, _)| x.len());
    (a[..head].concat().len(), tail.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blob_ids_are_gits() {
        assert_eq!(blob_id(b""), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
        assert_eq!(
            blob_id(b"hello\n"),
            "ce013625030ba8dba906f756967f9e9ca394464a"
        );
    }

    #[test]
    fn an_edit_covers_only_the_value() {
        let old = "é: 1\r\nmemory: \"128Mi\" # é\r\n";
        let new = old.replace("128Mi", "1Gi");
        let (edits, _) = describe("a.yaml", Some(old), &new);
        assert_eq!(&old[edits[0].range.clone()], "128Mi");
        assert_eq!(
            apply_edits(Some(old.as_bytes()), &edits).unwrap(),
            new.as_bytes()
        );
    }

    #[test]
    fn edits_apply_only_to_the_blob_they_were_proven_on() {
        let (edits, _) = describe("a.yaml", Some("a: 1\n"), "a: 2\n");
        let changed = Err(EditError::FileChanged("a.yaml".into()));
        assert_eq!(apply_edits(Some(b"b: 1\n"), &edits), changed);
        assert_eq!(apply_edits(None, &edits), changed);
    }

    #[test]
    fn overlapping_or_overlong_edits_are_refused() {
        let (edits, _) = describe("a.yaml", Some("a: 1\n"), "a: 2\n");
        let overlong = Edit {
            range: 3..99,
            ..edits[0].clone()
        };
        let bad = Err(EditError::BadRange("a.yaml".into()));
        assert_eq!(apply_edits(Some(b"a: 1\n"), [&edits[0], &edits[0]]), bad);
        assert_eq!(apply_edits(Some(b"a: 1\n"), [&overlong]), bad);
    }
}
