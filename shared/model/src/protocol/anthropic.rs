//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{text_of, tool_call, usage};
use crate::{Ending, Form, Question, Reply};

pub(crate) const VERSION: &str = "2023-06-01";

pub(crate) fn request(model: &str, question: &Question) -> Value {
    let mut body = json!({
        "model": model,
        "max_tokens": question.max_output_tokens,
        "system": question.instructions,
        "messages": [{ "role": "user", "content": question.prompt }],
    });
    match question.form {
        Form::Text => {}
        Form::TextOrTools(tools) => {
            let tools = tools.iter().map(|tool| {
                json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters })
            });
            body["tools"] = tools.collect();
        }
        Form::Json(schema) => {
            body["output_config"] =
                json!({ "format": { "type": "json_schema", "schema": schema } });
        }
    }
    body
}

pub(crate) fn reply(body: &Value) -> Option<Reply> {
    let blocks = body["content"].as_array()?;
    let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
    Some(Reply {
        text: text_of(blocks),
        tool_calls: calls
            .filter_map(|call| tool_call(&call["name"], &call["input"]))
            .collect(),
        ending: match body["stop_reason"].as_str() {
            Some("refusal") => Ending::Refused,
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Ending::CutOff,
            _ => Ending::Complete,
        },
        usage: usage(&body["usage"], "input_tokens", "output_tokens"),
    })
}
