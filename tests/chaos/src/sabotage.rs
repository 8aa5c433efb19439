//! Taking one of Stanch's idempotency guards away at a seam, to show that the campaign notices.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Guard {
    /// The high-water marks by which `detect` counts a repeated signal once.
    Marks,

    /// The hidden marker by which a comment is posted once.
    CommentMarker,
}

impl Guard {
    pub(crate) fn strip_from_status_write(self, body: &mut Value) {
        // With no marks at all, `detect` counts afresh. It is stale ones that count twice.
        if self == Self::Marks
            && let Some(status) = body.get_mut("status").and_then(Value::as_object_mut)
            && !status.get("firstSeen").is_some_and(Value::is_string)
        {
            status.remove("marks");
        }
    }
}
