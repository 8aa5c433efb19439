//! What a plan hands back.

use serde::Serialize;

use crate::{edit::Edit, render::Form};

/// Edits that were rendered, and what they did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub edits: Vec<Edit>,
    /// Where each value was found before the edit. Empty for a field that was left out.
    pub locations: Vec<Location>,
    /// The text that sets the value was left alone, and a layer above it sets the new one.
    pub override_added: bool,
    /// The fields that were asked for.
    pub planned: Vec<Difference>,
    /// What follows from them in the same workload, such as `GOMEMLIMIT` or a checksum.
    pub derived: Vec<Difference>,
    /// What a reviewer should know about the proof, such as Secrets that it did not read.
    pub notes: Vec<String>,
    /// The edits as a unified diff.
    pub diff: String,
}

/// The text that becomes a field's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    /// From the top of the repository, or a description of a file in a remote chart or base.
    pub file: String,
    /// From 1.
    pub line: usize,
    pub value: String,
    pub form: Form,
    /// Other fields, roots and deliverers that read the same text.
    pub also_feeds: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// Such as `Deployment shop/api`.
    pub object: String,
    /// Such as `spec.template.spec.containers[app].resources.limits.memory`.
    pub path: String,
    /// `None` where the field is absent.
    pub before: Option<String>,
    pub after: Option<String>,
}
