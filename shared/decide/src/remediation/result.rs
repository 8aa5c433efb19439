//! What Stanch says on a pull request when its verification has ended.

use stanch_api::{Managed, RemediationPhase, RemediationRequest};
use stanch_redact::Redacted;

use super::description::{full_name, note};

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
            " It made things worse, so the request {} proposes to revert it.",
            full_name(revert)
        )
    });
    note(
        heading,
        &format!(
            "{}{}",
            status.message.as_deref().unwrap_or_default(),
            revert.unwrap_or_default()
        ),
    )
}
