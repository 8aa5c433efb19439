//! The boundary that keeps secrets out of everything Stanch stores or sends.
//!
//! Text is masked on suspicion, since a mask costs a diagnosis little. A finding stops a workload's
//! incidents, so only what is surely a secret is reported.
//!
//! The detectors are plain scans over bytes rather than regular expressions, so that there is
//! nothing to compile or keep in memory, and each takes linear time.

mod cards;
mod escapes;
mod labelled;
mod pem;
mod random;
mod scan;
mod terminal;
mod text;
mod tokens;
mod urls;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};

use crate::scan::{Hit, find};

/// What stands in the place of a secret.
pub const MASK: &str = "[REDACTED]";

/// Masking one secret can uncover its neighbour. Text that still yields after this many passes is
/// dropped whole, which keeps the time linear.
const MAX_PASSES: usize = 6;

/// The sort of secret that was found.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum SecretKind {
    PrivateKey,
    CloudKey,
    GitToken,
    ChatToken,
    WebhookUrl,
    Jwt,
    UrlPassword,
    AuthorizationHeader,
    ApiToken,
    Password,
    CardNumber,
}

impl fmt::Display for SecretKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Text that has passed through redaction. There is no other way to make one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Redacted(String);

impl Redacted {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self::scan(text).0
    }

    /// Redacts `text` and lists the kinds of secret that it surely held, sorted, each once.
    pub fn scan(text: impl AsRef<str>) -> (Self, Vec<SecretKind>) {
        let mut text = terminal::plain(text.as_ref());
        let mut kinds = Vec::new();
        for pass in 1..=MAX_PASSES {
            let hits = find(&text);
            if hits.is_empty() {
                break;
            }
            kinds.extend(hits.iter().filter_map(|hit| hit.kind));
            text = if pass == MAX_PASSES {
                MASK.into()
            } else {
                mask(&text, &hits).into()
            };
        }
        kinds.sort_unstable();
        kinds.dedup();
        (Self(text.into_owned()), kinds)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The start of the text, at most `max_bytes` long, cut on a character boundary.
    pub fn truncated(&self, max_bytes: usize) -> Self {
        let mut kept = &self.0[..self.0.floor_char_boundary(max_bytes)];
        if kept.len() < self.0.len() {
            // Half a mask or half a number can look like a secret, and would be masked when read
            // back, which could take the text over the limit.
            while let Some(hit) = find(kept).first() {
                kept = &kept[..hit.span.start];
            }
        }
        Self(kept.to_owned())
    }
}

fn mask(text: &str, hits: &[Hit]) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for hit in hits {
        masked.push_str(&text[copied..hit.span.start]);
        masked.push_str(MASK);
        copied = hit.span.end;
    }
    masked + &text[copied..]
}

impl Deref for Redacted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Redacted {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Redacted {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Redacted {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Redacted> for String {
    fn from(text: Redacted) -> Self {
        text.0
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whoever wrote the text may not have been Stanch, so it is redacted again.
impl<'de> Deserialize<'de> for Redacted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::new)
    }
}

impl JsonSchema for Redacted {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
