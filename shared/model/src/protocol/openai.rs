//! Chat completions, as OpenAI, Azure, Ollama, vLLM and llama.cpp serve them.

use serde_json::{Value, json};
use stanch_api::Capabilities;

use super::{SCHEMA_NAME, text_of, tool_call, usage};
use crate::{Ending, Form, Question, Reply};

pub(crate) fn request(model: &str, question: &Question, capabilities: Capabilities) -> Value {
    let mut body = json!({
        "model": model,
        "messages": [
            { "role": "system", "content": question.instructions },
            { "role": "user", "content": question.prompt },
        ],
    });
    let limit = if capabilities.max_completion_tokens {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    body[limit] = question.max_output_tokens.into();
    match question.form {
        Form::Text => {}
        Form::TextOrTools(tools) => {
            let tools = tools.iter().map(|tool| {
                json!({ "type": "function", "function": {
                    "name": tool.name, "description": tool.description, "parameters": tool.parameters,
                } })
            });
            body["tools"] = tools.collect();
        }
        Form::Json(schema) => {
            body["response_format"] = json!({
                "type": "json_schema",
                "json_schema": { "name": SCHEMA_NAME, "strict": true, "schema": schema },
            });
        }
    }
    body
}

pub(crate) fn reply(body: &Value) -> Option<Reply> {
    let choice = body["choices"].get(0)?;
    let message = &choice["message"];
    let refusal = message["refusal"].as_str().filter(|text| !text.is_empty());
    let text = match (refusal, &message["content"]) {
        (Some(refusal), _) => refusal.to_owned(),
        (None, Value::Array(blocks)) => text_of(blocks),
        (None, content) => content.as_str().unwrap_or_default().to_owned(),
    };
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    Some(Reply {
        text,
        tool_calls: calls
            .filter_map(|call| tool_call(&call["function"]["name"], &call["function"]["arguments"]))
            .collect(),
        ending: match choice["finish_reason"].as_str() {
            _ if refusal.is_some() => Ending::Refused,
            Some("content_filter") => Ending::Refused,
            Some("length") => Ending::CutOff,
            _ => Ending::Complete,
        },
        usage: usage(&body["usage"], "prompt_tokens", "completion_tokens"),
    })
}
