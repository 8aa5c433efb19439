//! A stand-in for GitLab's API.

mod merge_requests;
mod merging;
mod repository;
mod routing;

use anyhow::Result;
use aws_lc_rs::hmac;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::state::{Event, Feature, ISSUES_TOKEN, NAME, OWNER, READ_TOKEN, State, TOKEN, Thread};
use super::traffic::{message, moved};
use super::{BOT, Call, Merge, Review};
use crate::text;

fn not_found(what: &str) -> Response {
    message(StatusCode::NOT_FOUND, &format!("404 {what} Not Found"))
}

fn created(body: Value) -> Response {
    (StatusCode::CREATED, Json(body)).into_response()
}

pub fn answer(state: &mut State, call: &Call) -> Result<Response> {
    let segments = call.segments();
    let path: Vec<&str> = segments.iter().map(String::as_str).collect();
    // The token for issues has the Guest role, and the others the Maintainer role.
    let (role, scope) = match [call.header("private-token"), call.bearer()]
        .concat()
        .as_str()
    {
        TOKEN => (40, "api"),
        READ_TOKEN => (40, "read_api"),
        ISSUES_TOKEN => (10, "api"),
        _ => return Ok(message(StatusCode::UNAUTHORIZED, "401 Unauthorized")),
    };
    if call.is_write() && scope != "api" {
        return Ok(message(StatusCode::FORBIDDEN, "insufficient_scope"));
    }
    let is_named = |project: &str, name: &str| project == format!("{OWNER}/{name}");
    let rest = match path.strip_prefix(&["api", "v4"]).unwrap_or_default() {
        ["user"] => return Ok(Json(json!({"username": BOT})).into_response()),
        ["personal_access_tokens", "self"] => {
            return Ok(Json(json!({"scopes": [scope]})).into_response());
        }
        ["users"] => return Ok(routing::users(state, call)),
        ["groups", group, "members"] => return Ok(routing::members(state, call, group)),
        ["projects", project, rest @ ..] if *project == "1" || is_named(project, &state.name) => {
            rest
        }
        ["projects", project, rest @ ..] if is_named(project, NAME) => {
            return Ok(moved(call, "/api/v4/projects/1", rest.len()));
        }
        _ => return Ok(not_found("Project")),
    };
    match rest {
        [] => Ok(Json(project(state, role)).into_response()),
        ["repository" | "merge_requests", ..] if role < 20 => {
            Ok(message(StatusCode::FORBIDDEN, "403 Forbidden"))
        }
        [kind @ ("issues" | "merge_requests"), number, "notes"] => {
            notes(state, call, number, *kind == "issues")
        }
        ["issues", rest @ ..] => issues(state, call, rest),
        ["labels"] => Ok(routing::labels(state, call)),
        ["merge_requests", rest @ ..] => merge_requests::answer(state, call, rest),
        ["merge_trains", "merge_requests", number] if call.is_write() => {
            merging::add_to_train(state, number.parse()?, &call.json())
        }
        ["repository", rest @ ..] => repository::answer(state, call, rest),
        _ => Ok(not_found("Route")),
    }
}

fn project(state: &State, role: u8) -> Value {
    json!({
        "id": 1,
        "path_with_namespace": format!("{OWNER}/{}", state.name),
        "default_branch": "main",
        "archived": false,
        "merge_method": if state.merge_method == Merge::Rebase { "ff" } else { "merge" },
        "squash_option": if state.has(Feature::RequiredSquash) { "always" } else { "default_off" },
        "merge_trains_enabled": state.has(Feature::Queue),
        "permissions": {"project_access": {"access_level": role}, "group_access": null},
    })
}

/// Carries out `/close`, the one quick action known here, if a line of `text` is that.
fn run_quick_actions(state: &mut State, number: u64, text: &str) -> Result<()> {
    if text.trim().lines().any(|line| line.trim_end() == "/close") {
        state.close(number)
    } else {
        Ok(())
    }
}

fn issue(state: &State, thread: &Thread) -> Value {
    json!({
        "id": 1000 + thread.number,
        "iid": thread.number,
        "web_url": state.url_of(thread),
        "title": thread.title,
        "description": thread.body,
        "author": {"username": thread.author},
        "state": if thread.closed_at.is_some() { "closed" } else { "opened" },
        "closed_at": thread.closed_at,
    })
}

fn number_of(state: &State, number: &str, is_issue: bool) -> Option<u64> {
    number.parse().ok().filter(|number| {
        state
            .thread(*number)
            .is_ok_and(|thread| thread.pull.is_none() == is_issue)
    })
}

fn issues(state: &mut State, call: &Call, path: &[&str]) -> Result<Response> {
    let body = call.json();
    let number = path
        .first()
        .and_then(|number| number_of(state, number, true));
    Ok(match (call.method.as_str(), number, path) {
        ("GET", _, []) => {
            let since = call.query("updated_after").parse().ok();
            let listed = state.threads.iter().rev().filter(|thread| {
                thread.pull.is_none()
                    && since <= Some(thread.closed_at.unwrap_or(thread.created_at))
                    && (thread.author == BOT || call.query("scope") != "created_by_me")
            });
            call.page(
                &state.origin,
                &listed
                    .map(|thread| issue(state, thread))
                    .collect::<Vec<_>>(),
            )
        }
        ("POST", _, []) => {
            let number = state.open_issue(BOT, text(&body, "/title"), text(&body, "/description"));
            run_quick_actions(state, number, text(&body, "/description"))?;
            created(issue(state, state.thread(number)?))
        }
        ("PUT", Some(number), [_]) if body["state_event"] == "close" => {
            state.close(number)?;
            Json(issue(state, state.thread(number)?)).into_response()
        }
        _ => not_found("Issue"),
    })
}

fn notes(state: &mut State, call: &Call, number: &str, is_issue: bool) -> Result<Response> {
    let Some(number) = number_of(state, number, is_issue) else {
        return Ok(not_found("Noteable"));
    };
    if call.is_write() {
        let note = call.json();
        state
            .thread_mut(number)?
            .comments
            .push((BOT.into(), text(&note, "/body").into()));
        run_quick_actions(state, number, text(&note, "/body"))?;
        return Ok(created(note));
    }
    let thread = state.thread(number)?;
    let note = |author: &str, body: &str, kind: Option<&str>, is_system: bool| json!({"author": routing::account(state, author), "body": body, "type": kind, "system": is_system});
    let comments = thread.comments.iter();
    let mut listed: Vec<_> = comments
        .map(|(author, body)| note(author, body, None, false))
        .collect();
    // A review is its comments, its summary, and a note of GitLab's own.
    for verdict in thread.pull.iter().flat_map(|pull| &pull.reviews) {
        let by = &verdict.reviewer;
        listed.extend(
            verdict
                .comments
                .iter()
                .map(|text| note(by, text, Some("DiffNote"), false)),
        );
        listed
            .extend((!verdict.summary.is_empty()).then(|| note(by, &verdict.summary, None, false)));
        let event = match verdict.review {
            Review::Approve => "approved this merge request",
            Review::RequestChanges => "requested changes",
        };
        listed.push(note(by, event, None, true));
    }
    if call.query("sort") != "asc" {
        listed.reverse();
    }
    Ok(call.page(&state.origin, &listed))
}

pub fn webhook(
    state: &State,
    event: &Event,
    secret: &str,
    request: RequestBuilder,
) -> Result<RequestBuilder> {
    let (name, mut payload) = match event {
        Event::Push(branch) => (
            "Push Hook",
            json!({"object_kind": "push", "ref": format!("refs/heads/{branch}")}),
        ),
        Event::Pull(number) | Event::Review(number) => {
            let attributes = json!({"iid": number, "source_branch": state.pull(*number)?.branch});
            (
                "Merge Request Hook",
                json!({"object_kind": "merge_request", "object_attributes": attributes}),
            )
        }
    };
    payload["project"] = json!({"web_url": state.web_url()});
    let request = request.header("x-gitlab-event", name).json(&payload);
    let Some(key) = secret.strip_prefix("whsec_") else {
        return Ok(request.header("x-gitlab-token", secret));
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(key)?);
    let (id, now) = (uuid::Uuid::new_v4(), jiff::Timestamp::now().as_second());
    let signature = hmac::sign(&key, format!("{id}.{now}.{payload}").as_bytes());
    Ok(request
        .header("webhook-id", id.to_string())
        .header("webhook-timestamp", now)
        .header(
            "webhook-signature",
            format!("v1,{}", BASE64_STANDARD.encode(signature)),
        ))
}
