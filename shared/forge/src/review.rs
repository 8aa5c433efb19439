//! Turns a history of reviews into where things stand.

use std::collections::BTreeMap;

/// The standing of a pull request with those whose review counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// Who approved the present head commit.
    pub approved_by: Vec<String>,
    /// Who asked for changes, at any commit, and has not approved since.
    pub changes_requested_by: Vec<String>,
}

impl Review {
    pub fn is_approved(&self) -> bool {
        !self.approved_by.is_empty() && self.changes_requested_by.is_empty()
    }

    /// Takes each reviewer's last verdict from a history that is oldest first.
    pub(crate) fn from_history(history: impl IntoIterator<Item = (String, Verdict)>) -> Self {
        let mut review = Self::default();
        for (reviewer, verdict) in BTreeMap::from_iter(history) {
            match verdict {
                Verdict::ApprovedHead => review.approved_by.push(reviewer),
                Verdict::ChangesRequested => review.changes_requested_by.push(reviewer),
                Verdict::Lapsed => {}
            }
        }
        review
    }
}

pub(crate) enum Verdict {
    ApprovedHead,
    ChangesRequested,
    /// Dismissed, or an approval of an earlier commit.
    Lapsed,
}
