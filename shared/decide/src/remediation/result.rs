//! What Stanch says on a pull request when its verification has ended.

use stanch_api::{Managed, RemediationPhase, RemediationRequest, request_condition::DELIVERED};
use stanch_redact::Redacted;

use super::{
    bounds::same_change,
    description::{full_name, note},
};

/// The one comment that reports how verification ended.
pub fn comment(request: &RemediationRequest, revert: Option<&RemediationRequest>) -> Redacted {
    let status = request.state();
    let heading = match status.phase {
        RemediationPhase::Succeeded => "Verified.",
        RemediationPhase::Failed => "Verification failed.",
        _ => "Not verified.",
    };
    let revert = revert.map(|revert| {
        format!(
            "It made things worse, so the request {} proposes to revert it.",
            full_name(revert)
        )
    });
    let message = status.message.as_ref().map(ToString::to_string);
    let sentences: Vec<_> = [message, whose_value(request), revert]
        .into_iter()
        .flatten()
        .collect();
    note(heading, &sentences.join(" "))
}

/// Says whose value the result is about, where someone else has pushed to the branch.
fn whose_value(request: &RemediationRequest) -> Option<String> {
    let status = request.state();
    let merged = status.verification.as_ref()?.merged.as_ref()?;
    let (proposed, value) = (request.spec.action.values().1, merged.values().1);
    let subject = match status.phase {
        RemediationPhase::Succeeded => "The value that held",
        _ if status.conditions.is_true(DELIVERED) => "The value that was checked",
        _ => "The value that was merged",
    };
    Some(if same_change(merged, &request.spec.action) {
        format!("{subject} is Stanch's own, {value}.")
    } else {
        format!("{subject} is the reviewer's ({merged}), not the {proposed} that Stanch proposed.")
    })
}
