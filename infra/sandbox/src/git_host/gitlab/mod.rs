//! A stand-in for GitLab's API.

mod merge_requests;
mod repository;

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::state::{Event, ISSUES_TOKEN, NAME, OWNER, State, TOKEN, Thread};
use super::traffic::message;
use super::{BOT, Call, Merge};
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
    // The token for issues has the Guest role, and the other the Maintainer role.
    let role = match [call.header("private-token"), call.bearer()]
        .concat()
        .as_str()
    {
        TOKEN => 40,
        ISSUES_TOKEN => 10,
        _ => return Ok(message(StatusCode::UNAUTHORIZED, "401 Unauthorized")),
    };
    let project_path = format!("{OWNER}/{NAME}");
    let rest = match path.as_slice() {
        ["api", "v4", "user"] => return Ok(Json(json!({"username": BOT})).into_response()),
        ["api", "v4", "projects", project, rest @ ..] if *project == project_path => rest,
        _ => return Ok(not_found("Project")),
    };
    match rest {
        [] => Ok(Json(json!({
            "id": 1,
            "path_with_namespace": project_path,
            "default_branch": "main",
            "archived": false,
            "merge_method": if matches!(state.merge_method, Merge::Rebase) { "ff" } else { "merge" },
            "permissions": {"project_access": {"access_level": role}, "group_access": null},
        }))
        .into_response()),
        ["repository" | "merge_requests", ..] if role < 20 => Ok(message(StatusCode::FORBIDDEN, "403 Forbidden")),
        [kind @ ("issues" | "merge_requests"), number, "notes"] => notes(state, call, number, *kind == "issues"),
        ["issues", rest @ ..] => issues(state, call, rest),
        ["merge_requests", rest @ ..] => merge_requests::answer(state, call, rest),
        ["repository", rest @ ..] => repository::answer(state, call, rest),
        _ => Ok(not_found("Route")),
    }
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
    let newest_first = state.thread(number)?.comments.iter().rev();
    let listed: Vec<_> = newest_first
        .map(|(author, body)| json!({"author": {"username": author}, "body": body}))
        .collect();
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
    Ok(request
        .header("x-gitlab-event", name)
        .header("x-gitlab-token", secret)
        .json(&payload))
}
