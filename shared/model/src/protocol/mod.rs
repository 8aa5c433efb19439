//! Each provider's request and reply. None sends a temperature, which newer models refuse.

pub(crate) mod anthropic;
pub(crate) mod bedrock;
pub(crate) mod openai;

use serde_json::Value;

use crate::{ToolCall, Usage};

const SCHEMA_NAME: &str = "answer";

fn usage(counts: &Value, input: &str, output: &str) -> Option<Usage> {
    let usage = Usage {
        input: counts[input].as_u64()?,
        output: counts[output].as_u64()?,
    };
    // A server that does not count may still send the fields.
    (usage != Usage::default()).then_some(usage)
}

fn tool_call(name: &Value, arguments: &Value) -> Option<ToolCall> {
    let encoded = arguments.as_str();
    let decoded = encoded.and_then(|text| serde_json::from_str(text).ok());
    Some(ToolCall {
        name: name.as_str()?.to_owned(),
        arguments: decoded.unwrap_or_else(|| arguments.clone()),
    })
}

fn text_of(blocks: &[Value]) -> String {
    blocks.iter().filter_map(|b| b["text"].as_str()).collect()
}
