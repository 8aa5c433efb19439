//! Amazon Bedrock's Converse API.

use serde_json::{Value, json};

use super::{SCHEMA_NAME, text_of, tool_call, usage};
use crate::{Ending, Form, Question, Reply};

pub(crate) fn request(question: &Question) -> Value {
    let mut body = json!({
        "system": [{ "text": question.instructions }],
        "messages": [{ "role": "user", "content": [{ "text": question.prompt }] }],
        "inferenceConfig": { "maxTokens": question.max_output_tokens },
    });
    match question.form {
        Form::Text => {}
        Form::TextOrTools(tools) => {
            let tools = tools.iter().map(|tool| {
                json!({ "toolSpec": {
                    "name": tool.name, "description": tool.description, "inputSchema": { "json": tool.parameters },
                } })
            });
            body["toolConfig"] = json!({ "tools": tools.collect::<Value>() });
        }
        Form::Json(schema) => {
            body["outputConfig"] = json!({ "textFormat": {
                "type": "json_schema",
                "structure": { "jsonSchema": { "name": SCHEMA_NAME, "schema": schema.to_string() } },
            } });
        }
    }
    body
}

pub(crate) fn reply(body: &Value) -> Option<Reply> {
    let ending = match body["stopReason"].as_str()? {
        "guardrail_intervened" | "content_filtered" | "refusal" => Ending::Refused,
        "max_tokens" | "model_context_window_exceeded" => Ending::CutOff,
        "malformed_tool_use" | "malformed_model_output" => Ending::Malformed,
        _ => Ending::Complete,
    };
    let blocks = body["output"]["message"]["content"].as_array();
    let blocks = blocks.map(Vec::as_slice).unwrap_or_default();
    Some(Reply {
        text: text_of(blocks),
        tool_calls: blocks
            .iter()
            .filter_map(|block| tool_call(&block["toolUse"]["name"], &block["toolUse"]["input"]))
            .collect(),
        ending,
        usage: usage(&body["usage"], "inputTokens", "outputTokens"),
    })
}
