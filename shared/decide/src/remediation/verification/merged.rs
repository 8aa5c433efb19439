//! Reading from Git what became of Stanch's edit, without rendering.
//!
//! The files are compared word by word with those that Stanch pushed, so quotes, comments and
//! layout do not matter. What is read counts only once the live object, or the proof of a revert,
//! agrees with it.

use std::{collections::BTreeMap, ops::Range};

use similar::{Algorithm, DiffOp, capture_diff_slices};
use stanch_api::{Action, Edit, Quantity, SetContainerMemoryLimit};
use stanch_quantity::Bytes;

use crate::remediation::bounds::same_change;

/// The text of each edited file at one commit. It is empty where there is no such file.
pub type Files = BTreeMap<String, String>;

/// A proven edit, with the files that it was made against.
pub struct Planned<'a> {
    pub action: &'a Action,
    pub edits: &'a [Edit],
    pub base: Files,
}

/// A word that Stanch wrote, and the one that stands after the same key in a later commit.
type Rewritten = (String, Option<String>);

/// The words of a YAML text outside its comments, each with its offset.
fn words(text: &str) -> (Vec<usize>, Vec<&str>) {
    let is_between = |c: char| c.is_whitespace() || "\"'{}[],=".contains(c);
    let lines = text.lines().flat_map(|line| {
        let words = line.split(is_between).filter(|word| !word.is_empty());
        words.take_while(|word| !word.starts_with('#'))
    });
    let offset = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    lines.map(|word| (offset(word), word)).unzip()
}

fn differences(old: &str, new: &str) -> Vec<DiffOp> {
    capture_diff_slices(Algorithm::Myers, &words(old).1, &words(new).1)
}

/// How many words were removed, and how many added.
fn churn(old: &str, new: &str) -> (usize, usize) {
    let changes = differences(old, new).into_iter();
    let changes = changes.filter(|op| !matches!(op, DiffOp::Equal { .. }));
    changes.fold((0, 0), |(removed, added), op| {
        (removed + op.old_range().len(), added + op.new_range().len())
    })
}

impl Planned<'_> {
    /// A file as Stanch pushed it, and the places in it that Stanch wrote.
    fn pushed(&self, path: &str) -> Option<(String, Vec<Range<usize>>)> {
        let base = self.base.get(path)?;
        let mut edits: Vec<_> = self.edits.iter().filter(|edit| edit.path == path).collect();
        edits.sort_by_key(|edit| edit.start);
        let (mut text, mut written, mut done) = (String::new(), Vec::new(), 0);
        for edit in edits {
            text += base.get(done..edit.start)?;
            written.push(text.len()..text.len() + edit.replacement.len());
            text += &edit.replacement;
            done = edit.end;
        }
        Some((text + base.get(done..)?, written))
    }

    fn rewritten(&self, later: &Files) -> Option<Vec<Rewritten>> {
        let mut found = Vec::new();
        for path in self.base.keys() {
            let ((pushed, written), later) = (self.pushed(path)?, later.get(path)?);
            let ((offsets, ours), (_, theirs)) = (words(&pushed), words(later));
            let kept = differences(&pushed, later);
            let moved_to = |at: usize| {
                let keeps = |op: &&DiffOp| {
                    matches!(op, DiffOp::Equal { .. }) && op.old_range().contains(&at)
                };
                let op = kept.iter().find(keeps)?;
                Some(op.new_range().start + at - op.old_range().start)
            };
            for (at, (&start, word)) in offsets.iter().zip(&ours).enumerate().skip(1) {
                let overlaps = |it: &Range<usize>| it.start < start + word.len() && start < it.end;
                if written.iter().any(overlaps) {
                    let now = moved_to(at - 1).and_then(|key| theirs.get(key + 1));
                    found.push(((*word).to_owned(), now.map(|now| (*now).to_owned())));
                }
            }
        }
        Some(found)
    }

    /// The change from the planned previous value to the one in `later`. It is `None` if that is
    /// the previous value again, or cannot be found, or is none that a request could ask for.
    pub fn action_in(&self, later: &Files) -> Option<Action> {
        let rewritten = self.rewritten(later)?;
        let (previous, desired) = self.action.values();
        let mut action = self.action.clone();
        match &mut action {
            Action::SetContainerMemoryLimit(memory) => set_memory(memory, &rewritten)?,
            Action::AdjustKedaMaxReplicas(replicas) | Action::AdjustHpaMaxReplicas(replicas) => {
                let (_, now) = rewritten.iter().find(|(ours, _)| *ours == desired)?;
                let now = now.as_ref()?.parse().ok();
                replicas.desired_value = now.filter(|count| (1..=1000).contains(count))?;
            }
            Action::RollbackImage(rollback) => rollback.desired = image(&desired, &rewritten)?,
        }
        (action.values().1 != previous).then_some(action)
    }

    /// Whether the edited files went from `before` to `after` by `change` and nothing else.
    pub fn is_all_between(&self, change: &Action, before: &Files, after: &Files) -> bool {
        let is_alone = |(path, base): (&String, &String)| {
            Some(churn(base, &self.pushed(path)?.0) == churn(before.get(path)?, after.get(path)?))
        };
        self.action_in(after)
            .is_some_and(|it| same_change(&it, change))
            && self.base.iter().all(|file| is_alone(file) == Some(true))
    }

    /// Whether the merge itself brought `merged`. `ancestors` holds what the commits before it
    /// show, newest first. A rebase lands several commits, and the first of them is Stanch's own.
    pub fn came_with_merge(&self, merged: &Action, ancestors: &[Option<Action>]) -> bool {
        match ancestors.iter().position(|it| it.as_ref() != Some(merged)) {
            Some(0) => true,
            Some(at) => ancestors[at]
                .as_ref()
                .is_some_and(|it| same_change(it, self.action)),
            None => false,
        }
    }
}

fn set_memory(memory: &mut SetContainerMemoryLimit, rewritten: &[Rewritten]) -> Option<()> {
    // What now stands wherever Stanch wrote this quantity, the largest first.
    let now = |planned: &Quantity| {
        let is_it = |(ours, _): &&Rewritten| ours.parse().ok() == Some(planned.bytes());
        let read = |(_, now): &Rewritten| {
            let text = now.as_ref().filter(|text| text.len() <= 24)?;
            let quantity: Quantity = text.parse().ok()?;
            (Bytes::MI..=Bytes::TI)
                .contains(&quantity.bytes())
                .then_some(quantity)
        };
        let mut found: Vec<_> = rewritten
            .iter()
            .filter(is_it)
            .map(read)
            .collect::<Option<_>>()?;
        found.sort_by_key(|quantity| std::cmp::Reverse(quantity.bytes()));
        found.dedup_by_key(|quantity| quantity.bytes());
        Some(found)
    };
    let values = now(&memory.desired)?;
    // No request is above its limit.
    let limit = values
        .first()
        .filter(|it| it.bytes() != memory.previous.bytes())?;
    if let Some(pod_limit) = &mut memory.desired_pod_limit {
        let [only] = now(pod_limit)?.try_into().ok()?;
        *pod_limit = only;
    }
    memory.desired = limit.clone();
    if values.len() > 1 {
        (memory.previous_request, memory.desired_request) = (None, None);
    } else if let Some(request) = &mut memory.desired_request {
        request.clone_from(limit);
    }
    Some(())
}

/// Git may hold the whole image, or its repository, tag and digest apart.
fn image(planned: &str, rewritten: &[Rewritten]) -> Option<String> {
    let mut image = planned.to_owned();
    let mut is_found = false;
    for (ours, now) in rewritten.iter().filter(|(ours, _)| !ours.ends_with(':')) {
        let is_whole_part = |&(at, _): &(usize, &str)| {
            let (before, after) = (&image[..at], &image[at + ours.len()..]);
            (before.is_empty() || before.ends_with(['/', ':', '@']))
                && (after.is_empty() || after.starts_with([':', '@']))
        };
        if let Some((at, _)) = image.rmatch_indices(ours.as_str()).find(is_whole_part) {
            image.replace_range(at..at + ours.len(), now.as_ref()?);
            is_found = true;
        }
    }
    let is_valid = image.len() <= 512
        && image.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (image.chars()).all(|c| c.is_ascii_alphanumeric() || "_./:@-".contains(c));
    (is_found && is_valid).then_some(image)
}
