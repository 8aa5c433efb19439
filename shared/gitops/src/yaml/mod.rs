//! YAML with byte positions. Files are read through it and spliced, never written out again.

mod fragment;
#[cfg(test)]
mod properties;
mod put;
mod route;
mod tree;

pub use fragment::Fragment;
pub(crate) use fragment::scalar_for;
pub use put::put;
pub use route::{Route, Step, leaves};
use serde_json::Value;
pub use tree::YamlError;
pub(crate) use tree::{Node, parse};

/// Every document of a file.
pub fn documents(content: &[u8]) -> Result<Vec<Value>, YamlError> {
    let text = str::from_utf8(content)
        .map_err(|_| YamlError::Syntax("it is not UTF-8 text; save it as UTF-8".into()))?;
    Ok(parse(text)?.iter().map(|node| node.value()).collect())
}

/// The first document of a file, or null if it has none.
pub(crate) fn document(content: &[u8]) -> Result<Value, YamlError> {
    Ok(documents(content)?
        .into_iter()
        .find(|value| !value.is_null())
        .unwrap_or_default())
}
