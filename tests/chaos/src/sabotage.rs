//! Taking one of Stanch's idempotency guards away at a seam, to show that the campaign notices.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Guard {
    /// The high-water marks by which `detect` counts a repeated signal once.
    Marks,
    /// The `resourceVersion` that makes a status write a compare-and-swap.
    ResourceVersion,
    /// The hidden marker by which a comment is posted once.
    CommentMarker,
}

impl Guard {
    pub(crate) fn strip_from_status_write(self, body: &mut Value) {
        let (parent, field) = match self {
            // With no marks at all, `detect` counts afresh. It is stale ones that count twice.
            Self::Marks if body["status"]["firstSeen"].is_string() => return,
            Self::Marks => ("status", "marks"),
            Self::ResourceVersion => ("metadata", "resourceVersion"),
            Self::CommentMarker => return,
        };
        if let Some(fields) = body[parent].as_object_mut() {
            fields.remove(field);
        }
    }
}
