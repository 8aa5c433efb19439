//! Each provider's protocol, against replies in the shapes that the providers document.

use std::{future::ready, sync::Mutex};

use aws_credential_types::Credentials;
use serde_json::{Value, json};
use stanch_api::Capabilities;
use stanch_model::{Client, Credential, Ending, Form, ModelError, Question, Tool, ToolCall, Usage};
use stanch_sandbox::{
    model::{Call, Reply, ScriptedModel},
    tls,
};

const KEY: &str = "house-key";

fn client(provider: &str, model: &str, url: &str) -> Client {
    let spec = json!({
        "provider": provider, "model": model, "url": url, "region": "eu-west-1", "caBundle": tls::ca_pem(),
    });
    let credential = match provider {
        "Bedrock" => Credential::Aws(Credentials::new(
            "AKID",
            "x",
            Some("s".into()),
            None,
            "test",
        )),
        _ => Credential::Key(KEY.into()),
    };
    Client::new(&serde_json::from_value(spec).expect("a spec"), credential).expect("a client")
}

/// Asks once. The server gives `replies` in turn, and then repeats the last.
async fn exchange(
    provider: &str,
    form: Form<'_>,
    replies: Vec<Reply>,
) -> (Result<stanch_model::Reply, ModelError>, Vec<Call>) {
    let last = replies.last().cloned();
    let replies = Mutex::new(replies.into_iter().chain(last.into_iter().cycle()));
    let next = move |_| ready(replies.lock().expect("a lock").next().expect("a reply"));
    let server = ScriptedModel::start(next).await.expect("a server");
    let question = Question {
        instructions: "Diagnose.",
        prompt: &"It crashes.".into(),
        form,
        max_output_tokens: 500,
    };
    let client = client(provider, "profile/m:0", &server.url);
    let reply = client.ask(&question, Capabilities::default()).await;
    (reply, server.calls())
}

fn tools() -> [Tool; 1] {
    [Tool {
        name: "read_log",
        description: "Reads.",
        parameters: json!({ "type": "object" }),
    }]
}

fn read_log(arguments: Value) -> ToolCall {
    ToolCall {
        name: "read_log".into(),
        arguments,
    }
}

fn anthropic(content: &Value, stop_reason: &str) -> Reply {
    let usage = json!({ "input_tokens": 30, "output_tokens": 7 });
    let body = json!({ "type": "message", "content": content, "stop_reason": stop_reason, "usage": usage });
    Reply::json(200, &body)
}

fn bedrock(content: &Value, stop_reason: &str) -> Reply {
    let body = json!({
        "output": { "message": { "role": "assistant", "content": content } },
        "stopReason": stop_reason,
        "usage": { "inputTokens": 30, "outputTokens": 7, "totalTokens": 37 },
    });
    Reply::json(200, &body)
}

fn error(status: u16, code: &str, message: &str) -> Reply {
    let body = json!({ "error": { "type": code, "code": code, "message": message } });
    Reply::json(status, &body).with_header("retry-after", "0")
}

#[tokio::test]
async fn openai_gets_a_strict_schema_and_a_bearer_key() {
    let schema = json!({ "type": "object" });
    let (reply, calls) = exchange("OpenAI", Form::Json(&schema), vec![Reply::saying("{}")]).await;
    assert_eq!(calls[0].path, "/v1/chat/completions");
    assert_eq!(calls[0].headers["authorization"], "Bearer house-key");
    let expected = json!({
        "model": "profile/m:0",
        "max_tokens": 500,
        "messages": [{ "role": "system", "content": "Diagnose." }, { "role": "user", "content": "It crashes." }],
        "response_format": { "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } },
    });
    assert_eq!(calls[0].body, expected);
    let (reply, input, output) = (reply.unwrap(), 1000, 100);
    assert_eq!(reply.text, "{}");
    assert_eq!(reply.usage, Some(Usage { input, output }));
}

#[tokio::test]
async fn azure_has_its_own_header_and_tool_arguments_may_be_broken() {
    let call = |arguments| json!({ "function": { "name": "read_log", "arguments": arguments } });
    let message =
        json!({ "content": null, "tool_calls": [call(r#"{"pod":"a"}"#), call(r#"{"pod"#)] });
    let replies = vec![Reply::completion(&message, "tool_calls")];
    let (reply, calls) = exchange("AzureOpenAI", Form::TextOrTools(&tools()), replies).await;
    assert_eq!(calls[0].path, "/openai/v1/chat/completions");
    assert_eq!(calls[0].headers["api-key"], KEY);
    assert_eq!(calls[0].body["tools"][0]["function"]["name"], "read_log");
    let expected = [json!({ "pod": "a" }), json!(r#"{"pod"#)].map(read_log);
    assert_eq!(reply.unwrap().tool_calls, expected);
}

#[tokio::test]
async fn anthropic_gets_its_version_and_no_temperature_or_forced_tool() {
    let content = json!([
        { "type": "thinking", "thinking": "Hm.", "signature": "x" },
        { "type": "text", "text": "Looking." },
        { "type": "tool_use", "id": "toolu_1", "name": "read_log", "input": { "pod": "a" } },
    ]);
    let replies = vec![anthropic(&content, "tool_use")];
    let (reply, calls) = exchange("Anthropic", Form::TextOrTools(&tools()), replies.clone()).await;
    assert_eq!(calls[0].path, "/v1/messages");
    assert_eq!(calls[0].headers["x-api-key"], KEY);
    assert_eq!(calls[0].headers["anthropic-version"], "2023-06-01");
    let expected = json!({
        "model": "profile/m:0", "max_tokens": 500, "system": "Diagnose.",
        "messages": [{ "role": "user", "content": "It crashes." }],
        "tools": [{ "name": "read_log", "description": "Reads.", "input_schema": { "type": "object" } }],
    });
    assert_eq!(calls[0].body, expected);
    let reply = reply.unwrap();
    assert_eq!(reply.text, "Looking.");
    assert_eq!(reply.tool_calls, [read_log(json!({ "pod": "a" }))]);
    assert_eq!(reply.usage.map(|usage| usage.input), Some(30));

    let (_, calls) = exchange("Anthropic", Form::Json(&json!({})), replies).await;
    let format = json!({ "format": { "type": "json_schema", "schema": {} } });
    assert_eq!(calls[0].body["output_config"], format);
}

#[tokio::test]
async fn bedrock_is_signed_as_the_role_and_gets_its_schema_as_a_string() {
    let tool_use = json!({ "toolUseId": "1", "name": "read_log", "input": { "pod": "a" } });
    let replies = vec![bedrock(&json!([{ "toolUse": tool_use }]), "tool_use")];
    let (reply, calls) = exchange("Bedrock", Form::TextOrTools(&tools()), replies.clone()).await;
    assert_eq!(calls[0].path, "/model/profile%2Fm:0/converse");
    let signature = calls[0].headers["authorization"].to_str().unwrap();
    assert!(signature.starts_with("AWS4-HMAC-SHA256 Credential=AKID/"));
    assert!(signature.contains("/eu-west-1/bedrock/aws4_request"));
    assert_eq!(calls[0].headers["x-amz-security-token"], "s");
    let spec = &calls[0].body["toolConfig"]["tools"][0]["toolSpec"];
    assert_eq!(spec["inputSchema"], json!({ "json": { "type": "object" } }));
    assert_eq!(calls[0].body["inferenceConfig"]["maxTokens"], 500);
    assert_eq!(reply.unwrap().tool_calls, [read_log(json!({ "pod": "a" }))]);

    let (_, calls) = exchange("Bedrock", Form::Json(&json!({})), replies).await;
    let format = &calls[0].body["outputConfig"]["textFormat"];
    assert_eq!(format["structure"]["jsonSchema"]["schema"], "{}");
}

#[tokio::test]
async fn refusals_and_cut_off_replies_are_told_from_answers() {
    use Ending::*;
    let (half, none) = (json!({ "content": "{" }), json!([]));
    let refusal = json!({ "content": null, "refusal": "I can't help with that." });
    for (provider, reply, ending) in [
        ("OpenAI", Reply::completion(&half, "length"), CutOff),
        (
            "OpenAI",
            Reply::completion(&half, "content_filter"),
            Refused,
        ),
        ("OpenAI", Reply::completion(&refusal, "stop"), Refused),
        ("Anthropic", anthropic(&none, "max_tokens"), CutOff),
        ("Anthropic", anthropic(&none, "refusal"), Refused),
        ("Anthropic", anthropic(&none, "end_turn"), Complete),
        ("Bedrock", bedrock(&none, "max_tokens"), CutOff),
        ("Bedrock", bedrock(&none, "guardrail_intervened"), Refused),
        ("Bedrock", bedrock(&none, "malformed_tool_use"), Malformed),
    ] {
        let (got, _) = exchange(provider, Form::Text, vec![reply.clone()]).await;
        assert_eq!(got.unwrap().ending, ending, "{reply:?}");
    }
}

#[tokio::test]
async fn only_passing_failures_are_retried() {
    let aws =
        |status| Reply::json(status, &json!({ "message": "no" })).with_header("retry-after", "0");
    let tomorrow = Reply::json(429, &json!({})).with_header("retry-after", "86400");
    let elsewhere = Reply::json(307, &json!({})).with_header("location", "/elsewhere");
    let huge = Reply::saying(&"x".repeat(5 << 20));
    for (provider, reply, reason, tries) in [
        (
            "OpenAI",
            error(429, "rate_limit_exceeded", "Slow down"),
            "Busy",
            3,
        ),
        (
            "OpenAI",
            error(429, "insufficient_quota", "Pay"),
            "QuotaSpent",
            1,
        ),
        ("OpenAI", tomorrow, "Busy", 1),
        (
            "OpenAI",
            error(404, "model_not_found", "No"),
            "ModelNotFound",
            1,
        ),
        (
            "OpenAI",
            error(400, "context_length_exceeded", "Long"),
            "RequestRejected",
            1,
        ),
        (
            "OpenAI",
            Reply::json(200, &json!("<html>")),
            "MalformedReply",
            1,
        ),
        ("OpenAI", huge, "MalformedReply", 1),
        (
            "Anthropic",
            error(529, "overloaded_error", "Overloaded"),
            "Busy",
            3,
        ),
        (
            "Anthropic",
            error(401, "authentication_error", "No"),
            "Unauthorized",
            1,
        ),
        ("Anthropic", elsewhere, "Misconfigured", 1),
        ("Bedrock", aws(408), "Busy", 3),
        ("Bedrock", aws(424), "Busy", 3),
        ("Bedrock", aws(403), "Unauthorized", 1),
    ] {
        let (got, calls) = exchange(provider, Form::Text, vec![reply]).await;
        assert_eq!((got.unwrap_err().reason(), calls.len()), (reason, tries));
    }
    let recovers = vec![error(503, "", "Loading model"), Reply::saying("Here.")];
    let (reply, _) = exchange("OpenAI", Form::Text, recovers).await;
    assert_eq!(reply.unwrap().text, "Here.");
}

#[tokio::test]
async fn an_error_does_not_repeat_the_key() {
    let echo = error(401, "invalid_api_key", "house-key is not known here");
    let (reply, _) = exchange("OpenAI", Form::Text, vec![echo]).await;
    let message = reply.unwrap_err().to_string();
    assert!(message.contains("is not known here") && !message.contains(KEY));
}

#[tokio::test]
async fn discovery_finds_what_a_model_accepts_and_later_checks_are_free() {
    let server = ScriptedModel::start(|call: Call| {
        ready(
            match (call.body.get("max_tokens"), call.body.get("tools")) {
                (Some(_), _) => error(400, "", "Use 'max_completion_tokens' instead."),
                (_, Some(_)) => error(400, "", "This model does not support tools"),
                _ => Reply::saying("{}"),
            },
        )
    });
    let server = server.await.unwrap();
    let client = client("OpenAI", "m", &format!("{}/gateway/v1/", server.url));
    let found = client.discover().await.unwrap();
    let expected = Capabilities {
        tools: false,
        structured_output: true,
        max_completion_tokens: true,
    };
    assert_eq!(found, expected);
    let before = server.calls().len();
    client.check(found).await.unwrap();
    let paths: Vec<_> = server.calls().into_iter().map(|call| call.path).collect();
    assert_eq!(paths[before..], ["/gateway/v1/models"]);
}

#[tokio::test]
async fn a_reply_past_the_size_limit_is_dropped() {
    let flood = Reply::saying(&"x".repeat(4 << 20));
    let (reply, _) = exchange("OpenAI", Form::Text, vec![flood]).await;
    assert!(reply.unwrap_err().to_string().contains("larger than 4 MiB"));
}
