//! A stand-in for GitHub's API.

mod auth;
mod graphql;
mod pulls;
mod rest;
mod routing;
mod schemas;

use anyhow::Result;
use aws_lc_rs::hmac;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use reqwest::RequestBuilder;
use serde_json::json;

pub use self::auth::{App, Apps};
pub use self::schemas::schema_violations;
use super::Call;
use super::state::{Event, NAME, OWNER, State};
use super::traffic::{message, moved};

fn not_found() -> Response {
    message(StatusCode::NOT_FOUND, "Not Found")
}

pub fn answer(state: &mut State, call: &Call) -> Result<Response> {
    let segments = call.segments();
    let path: Vec<&str> = segments.iter().map(String::as_str).collect();
    if call.header("user-agent").is_empty() {
        return Ok(message(
            StatusCode::FORBIDDEN,
            "Please make sure your request has a User-Agent header",
        ));
    }
    match (call.method.as_str(), path.as_slice()) {
        ("POST", ["api", "v3", "app", "installations", id, "access_tokens"]) => {
            return Ok(state.apps.mint(id, call, &state.name));
        }
        ("GET", ["codeload", commit]) if call.query("token") == rest::DOWNLOAD_TOKEN => {
            return Ok(state.git.archive(commit)?.into_response());
        }
        _ => {}
    }
    let Some(caller) = state.apps.identify(call.bearer()) else {
        return Ok(message(StatusCode::UNAUTHORIZED, "Bad credentials"));
    };
    match (call.method.as_str(), path.as_slice()) {
        ("POST", ["api", "graphql"]) => graphql::answer(state, &caller, &call.json()),
        (_, ["api", "v3", "repos", OWNER, name, rest @ ..]) if *name == state.name => {
            rest::answer(state, &caller, call, rest)
        }
        (_, ["api", "v3", "repos", OWNER, NAME, rest @ ..]) => {
            Ok(moved(call, "/api/v3/repositories/1", rest.len()))
        }
        (_, ["api", "v3", "repositories", "1", rest @ ..]) => {
            rest::answer(state, &caller, call, rest)
        }
        _ => Ok(not_found()),
    }
}

pub fn webhook(
    state: &State,
    event: &Event,
    secret: &str,
    request: RequestBuilder,
) -> Result<RequestBuilder> {
    let (name, mut payload) = match event {
        Event::Push(branch) => ("push", json!({"ref": format!("refs/heads/{branch}")})),
        Event::Pull(number) => (
            "pull_request",
            json!({"pull_request": pulls::summary(state, *number)?}),
        ),
        Event::Review(number) => (
            "pull_request_review",
            json!({"pull_request": pulls::summary(state, *number)?}),
        ),
    };
    payload["repository"] = json!({"html_url": state.web_url()});
    let body = payload.to_string();
    let signature = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        body.as_bytes(),
    );
    Ok(request
        .header("content-type", "application/json")
        .header("x-github-event", name)
        .header(
            "x-hub-signature-256",
            format!("sha256={}", hex::encode(signature)),
        )
        .body(body))
}
