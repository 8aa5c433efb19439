//! GitHub's REST API below `/repos/OWNER/NAME`, apart from pull requests.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::auth::Caller;
use super::{not_found, pulls, routing};
use crate::git_host::state::{Feature, OWNER, READ_TOKEN, State, TOKEN, Thread};
use crate::git_host::traffic::message;
use crate::git_host::{Call, Merge, REVIEWER};
use crate::{sha256, text};

pub const DOWNLOAD_TOKEN: &str = "short-lived";
pub const REPOSITORY_NODE: &str = "R_1";

/// An answer with an entity tag, or 304 if the caller has it already.
pub fn tagged(call: &Call, body: &Value) -> Response {
    let tag = format!("W/\"{}\"", sha256(&format!("{}{body}", call.bearer())));
    if call.header("if-none-match") == tag {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    ([("etag", tag)], Json(body)).into_response()
}

pub fn created(body: Value) -> Response {
    (StatusCode::CREATED, Json(body)).into_response()
}

pub fn invalid(reason: &str) -> Response {
    let body =
        json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": reason}]});
    (StatusCode::UNPROCESSABLE_ENTITY, Json(body)).into_response()
}

pub fn answer(state: &mut State, caller: &Caller, call: &Call, path: &[&str]) -> Result<Response> {
    let is_pull = |number: &str| {
        number
            .parse()
            .is_ok_and(|number| state.pull(number).is_ok())
    };
    let permission = match path {
        [] | ["collaborators" | "rules", ..] => None,
        ["pulls", _, "merge"] => Some("contents"),
        ["pulls" | "labels", ..] => Some("pull_requests"),
        ["issues", number, ..] if is_pull(number) => Some("pull_requests"),
        ["issues", ..] => Some("issues"),
        _ => Some("contents"),
    };
    if permission.is_some_and(|permission| !caller.may(permission, call.is_write())) {
        return Ok(message(
            StatusCode::FORBIDDEN,
            "Resource not accessible by integration",
        ));
    }
    match path {
        [] => {
            // The main token is a classic one. Fine-grained tokens have no scopes.
            let scopes = (call.bearer() == TOKEN).then_some([("x-oauth-scopes", "read:org, repo")]);
            Ok((scopes, tagged(call, &repository(state, caller, call))).into_response())
        }
        ["rules", "branches", ..] => Ok(rules(state, call)),
        ["labels", name] => Ok(routing::label(state, call, name)),
        ["issues", number, "labels"] if is_pull(number) => {
            routing::add_labels(state, number.parse()?, &call.json())
        }
        ["collaborators", name, "permission"] => Ok(tagged(
            call,
            &json!({"permission": if *name == REVIEWER { "write" } else { "read" }}),
        )),
        ["pulls", rest @ ..] => pulls::answer(state, caller, call, rest),
        ["issues", rest @ ..] => issues(state, caller, call, rest),
        _ => code(state, call, path),
    }
}

fn repository(state: &State, caller: &Caller, call: &Call) -> Value {
    // The role is the account's, whatever its token may do.
    let can_push = call.bearer() == READ_TOKEN || caller.may("contents", true);
    let allows = |method| state.ruleset_methods.is_some() || state.merge_method == method;
    json!({
        "id": 1,
        "node_id": REPOSITORY_NODE,
        "full_name": format!("{OWNER}/{}", state.name),
        "private": true,
        "default_branch": "main",
        "archived": false,
        "has_issues": true,
        "permissions": {"push": can_push && !caller.login.ends_with("[bot]")},
        "allow_merge_commit": allows(Merge::Commit),
        "allow_squash_merge": allows(Merge::Squash),
        "allow_rebase_merge": allows(Merge::Rebase),
    })
}

fn rules(state: &State, call: &Call) -> Response {
    if state.has(Feature::OldServer) {
        return not_found();
    }
    if state.has(Feature::FreePlan) {
        let text = "Upgrade to GitHub Pro or make this repository public to enable this feature.";
        return message(StatusCode::FORBIDDEN, text);
    }
    let rules = state.ruleset_methods.iter().flat_map(|methods| {
        let names: Vec<_> = methods.iter().copied().map(pulls::method_name).collect();
        [
            json!({"type": "deletion"}),
            json!({"type": "pull_request", "parameters": {"allowed_merge_methods": names}}),
        ]
    });
    call.page(&state.origin, &rules.collect::<Vec<_>>())
}

fn code(state: &mut State, call: &Call, path: &[&str]) -> Result<Response> {
    let git = &state.git;
    let found = match (call.method.as_str(), path) {
        ("GET", ["git", "ref", "heads", branch @ ..]) => git
            .head(&branch.join("/"))
            .map(|sha| tagged(call, &json!({"object": {"sha": sha}}))),
        ("POST", ["git", "refs"]) => return create_ref(state, &call.json()),
        ("GET", ["tarball", name]) => git.resolve(name).map(|commit| {
            // GitHub sends the caller to another host, which `localhost` stands for.
            let origin = state.origin.replace("127.0.0.1", "localhost");
            (
                StatusCode::FOUND,
                [(
                    "location",
                    format!("{origin}/codeload/{commit}?token={DOWNLOAD_TOKEN}"),
                )],
            )
                .into_response()
        }),
        ("GET", ["contents", file @ ..]) if call.header("accept").contains("raw") => git
            .read(&call.query("ref"), &file.join("/"))
            .map(IntoResponse::into_response),
        ("GET", ["git", "commits", name] | ["commits", name]) => {
            let Some(sha) = git.resolve(name) else {
                return Ok(not_found());
            };
            let parents: Value = git
                .parents(&sha)?
                .iter()
                .map(|sha| json!({"sha": sha}))
                .collect();
            let files: Value = git
                .changed_paths(&sha)?
                .iter()
                .map(|path| json!({"filename": path}))
                .collect();
            Some(tagged(
                call,
                &json!({"sha": sha, "parents": parents, "files": files}),
            ))
        }
        ("GET", ["compare", range]) => {
            let ends = range
                .split_once("...")
                .and_then(|(base, head)| git.resolve(base).zip(git.resolve(head)));
            let Some((base, head)) = ends else {
                return Ok(not_found());
            };
            let (ahead, behind) = (git.ahead_by(&base, &head)?, git.ahead_by(&head, &base)?);
            Some(tagged(
                call,
                &json!({"ahead_by": ahead, "behind_by": behind}),
            ))
        }
        _ => None,
    };
    Ok(found.unwrap_or_else(not_found))
}

fn create_ref(state: &mut State, body: &Value) -> Result<Response> {
    let refuse = |reason| Ok(message(StatusCode::UNPROCESSABLE_ENTITY, reason));
    let Some(branch) = text(body, "/ref").strip_prefix("refs/heads/") else {
        return refuse("Reference name is invalid");
    };
    let Some(sha) = state.git.resolve(text(body, "/sha")) else {
        return refuse("Object does not exist");
    };
    if state.git.head(branch).is_some() {
        return refuse("Reference already exists");
    }
    state.push(branch, &sha)?;
    Ok(created(json!({"ref": body["ref"], "object": {"sha": sha}})))
}

pub fn issue(state: &State, thread: &Thread) -> Value {
    json!({
        "number": thread.number,
        "html_url": state.url_of(thread),
        "title": thread.title,
        "body": thread.body,
        "user": {"login": thread.author},
        "state": if thread.closed_at.is_some() { "closed" } else { "open" },
        "closed_at": thread.closed_at.map(crate::stamp),
    })
}

fn issues(state: &mut State, caller: &Caller, call: &Call, path: &[&str]) -> Result<Response> {
    let body = call.json();
    let number = path
        .first()
        .and_then(|number| number.parse().ok())
        .filter(|number| state.thread(*number).is_ok());
    Ok(match (call.method.as_str(), number, path) {
        _ if text(&body, "/body").chars().count() > 65_536 => {
            invalid("body is too long (maximum is 65536 characters)")
        }
        ("GET", _, []) => {
            let (creator, since) = (call.query("creator"), call.query("since").parse().ok());
            let is_listed = |thread: &&Thread| {
                (creator.is_empty() || creator == thread.author)
                    && since <= Some(thread.closed_at.unwrap_or(thread.created_at))
                    && (thread.closed_at.is_none() || call.query("state") == "all")
            };
            let listed: Vec<_> = state
                .threads
                .iter()
                .rev()
                .filter(is_listed)
                .map(|thread| issue(state, thread))
                .collect();
            call.page(&state.origin, &listed)
        }
        ("POST", _, []) => {
            let number =
                state.open_issue(&caller.login, text(&body, "/title"), text(&body, "/body"));
            created(issue(state, state.thread(number)?))
        }
        ("PATCH", Some(number), [_]) if body["state"] == "closed" => {
            state.close(number)?;
            Json(issue(state, state.thread(number)?)).into_response()
        }
        ("GET", Some(number), [_, "comments"]) => {
            let comments = state.thread(number)?.comments.iter();
            let listed: Vec<_> = comments
                .map(|(author, body)| json!({"user": {"login": author}, "body": body}))
                .collect();
            call.page(&state.origin, &listed)
        }
        ("POST", Some(number), [_, "comments"]) => {
            state
                .thread_mut(number)?
                .comments
                .push((caller.login.clone(), text(&body, "/body").into()));
            created(body)
        }
        _ => not_found(),
    })
}
