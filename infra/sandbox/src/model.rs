//! A stand-in for a model's server, which answers as a test's script says.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};

use crate::{
    lock,
    tls::{self, TlsServer},
};

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    /// Null for a GET.
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.to_string(),
        }
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// An OpenAI chat completion, which counts 1,000 tokens in and 100 out.
    pub fn completion(message: &Value, finish_reason: &str) -> Self {
        let body = json!({
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "choices": [{ "index": 0, "message": message, "finish_reason": finish_reason }],
            "usage": { "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100 },
        });
        Self::json(200, &body)
    }

    pub fn saying(text: &str) -> Self {
        Self::completion(&json!({ "role": "assistant", "content": text }), "stop")
    }

    pub fn calling(tools: &[(&str, Value)]) -> Self {
        let calls = tools.iter().map(|(name, arguments)| {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            json!({ "id": "call_1", "type": "function", "function": function })
        });
        let calls: Value = calls.collect();
        let message = json!({ "role": "assistant", "content": null, "tool_calls": calls });
        Self::completion(&message, "tool_calls")
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        let headers = axum::response::AppendHeaders(self.headers);
        (status, headers, self.body).into_response()
    }
}

/// Serves any path over TLS, under [`tls::ca_pem`], until it is dropped.
pub struct ScriptedModel {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _server: TlsServer,
}

impl ScriptedModel {
    pub async fn start<F>(script: impl Fn(Call) -> F + Send + Sync + 'static) -> Result<Self>
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let (seen, script) = (calls.clone(), Arc::new(script));
        let answer = move |uri: Uri, headers: HeaderMap, body: Bytes| -> BoxFuture<Reply> {
            let call = Call {
                path: uri.path().to_owned(),
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            lock(&seen).push(call.clone());
            script(call).boxed()
        };
        let server = tls::serve(Router::new().fallback(answer)).await?;
        Ok(Self {
            url: server.url.clone(),
            calls,
            _server: server,
        })
    }

    pub fn calls(&self) -> Vec<Call> {
        lock(&self.calls).clone()
    }
}
