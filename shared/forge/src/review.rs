//! Turns a history of reviews into where things stand.

use std::collections::BTreeMap;

use stanch_redact::Redacted;

use crate::http::Api;
use crate::model::Post;
use crate::{ChangeRequest, PullRequest, Result, Review};

const MAX_QUOTED_BYTES: usize = 1000;

pub enum Verdict {
    ApprovedHead,
    /// With the review's id and summary.
    ChangesRequested(u64, String),
    /// Dismissed, or an approval of an earlier commit.
    Lapsed,
}

/// Each reviewer's last verdict, from a history that is oldest first, unless it has lapsed.
pub fn standing(history: impl IntoIterator<Item = (String, Verdict)>) -> Vec<(String, Verdict)> {
    BTreeMap::from_iter(history)
        .into_iter()
        .filter(|(_, verdict)| !matches!(verdict, Verdict::Lapsed))
        .collect()
}

pub fn change_request(by: String, words: &str) -> ChangeRequest {
    let comment = Redacted::new(words.trim()).truncated(MAX_QUOTED_BYTES);
    ChangeRequest { by, comment }
}

/// Sums the verdicts up, on a host that keeps a review's comments as GitHub does.
pub async fn with_comments(
    api: &Api,
    pull: &PullRequest,
    standing: Vec<(String, Verdict)>,
) -> Result<Review> {
    let mut review = Review::default();
    for (reviewer, verdict) in standing {
        match verdict {
            Verdict::ApprovedHead => review.approved_by.push(reviewer),
            Verdict::ChangesRequested(id, mut words) => {
                if words.trim().is_empty() {
                    let path = format!("/pulls/{}/reviews/{id}/comments", pull.number);
                    let comments: Vec<Post> = api.get(&path).json().await?;
                    let first = comments.into_iter().find_map(|comment| comment.body);
                    words = first.unwrap_or_default();
                }
                review
                    .changes_requested
                    .push(change_request(reviewer, &words));
            }
            Verdict::Lapsed => {}
        }
    }
    Ok(review)
}
