//! Stanch's webhook function: turns authenticated calls into queue messages.
//!
//! It changes nothing in the cluster, and no call can lead to a change: a Git host's only makes
//! another function look for itself, and Alertmanager's can only open an incident.

mod alertmanager;
mod git;

use http::{HeaderMap, Method, StatusCode};
use stanch_redact::Redacted;
use stanch_runtime::{Context, queue::Queues};

/// Under Lambda's 6 MB, which the body has to fit in Base64.
pub const MAX_BODY_BYTES: usize = 4 << 20;

pub struct Call<'a> {
    pub method: &'a Method,
    pub path: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// A status and one line of text. It says nothing about the cluster, as anyone can call.
pub type Reply = (StatusCode, &'static str);

pub const TOO_LARGE: Reply = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB");

const UNAUTHORIZED: Reply = (
    StatusCode::UNAUTHORIZED,
    "the signature or token is missing or wrong",
);

pub async fn handle(context: &Context, queues: &dyn Queues, call: Call<'_>) -> Reply {
    let handled = match call.path.trim_end_matches('/') {
        _ if call.method != Method::POST => return (StatusCode::METHOD_NOT_ALLOWED, "use POST"),
        _ if call.body.len() > MAX_BODY_BYTES => return TOO_LARGE,
        "/alertmanager" => alertmanager::handle(context, queues, &call).await,
        "/git" => git::handle(context, queues, &call).await,
        _ => {
            return (
                StatusCode::NOT_FOUND,
                "the paths are /git and /alertmanager",
            );
        }
    };
    handled.unwrap_or_else(|error| {
        tracing::error!(error = %Redacted::new(format!("{error:#}")), "the webhook call failed");
        (StatusCode::SERVICE_UNAVAILABLE, "try again later")
    })
}
