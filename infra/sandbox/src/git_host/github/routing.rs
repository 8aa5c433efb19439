//! GitHub's REST API for labels and requests for review.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::auth::Caller;
use super::rest::{created, invalid, tagged};
use super::{not_found, pulls};
use crate::git_host::Call;
use crate::git_host::state::State;
use crate::git_host::traffic::message;
use crate::items;

fn names(body: &Value, pointer: &str) -> Vec<String> {
    let names = items(body, pointer).iter().filter_map(Value::as_str);
    names.map(Into::into).collect()
}

pub fn label(state: &State, call: &Call, name: &str) -> Response {
    let found = state
        .labels
        .iter()
        .find(|label| label.eq_ignore_ascii_case(name));
    found.map_or_else(not_found, |name| tagged(call, &json!({"name": name})))
}

/// A label that does not exist is created.
pub fn add_labels(state: &mut State, number: u64, body: &Value) -> Result<Response> {
    let added = names(body, "/labels");
    state.labels.extend(added.clone());
    let labels = &mut state.pull_mut(number)?.labels;
    labels.extend(added);
    let listed: Value = labels.iter().map(|name| json!({"name": name})).collect();
    Ok(Json(listed).into_response())
}

/// One name that is refused spoils the whole request.
pub fn request_reviews(
    state: &mut State,
    caller: &Caller,
    number: u64,
    body: &Value,
) -> Result<Response> {
    let (people, teams) = (names(body, "/reviewers"), names(body, "/team_reviewers"));
    let refuse = |text| Ok(message(StatusCode::UNPROCESSABLE_ENTITY, text));
    if people.contains(&state.thread(number)?.author) {
        return refuse("Review cannot be requested from pull request author.");
    }
    if people
        .iter()
        .any(|name| !state.people().contains(&name.as_str()))
        || teams.iter().any(|name| !state.teams.contains_key(name))
    {
        return refuse("Reviews may only be requested from collaborators.");
    }
    if !teams.is_empty() && !caller.may("members", false) {
        return Ok(invalid(
            "Could not resolve to a node with the global id of 'T_1'.",
        ));
    }
    let pull = state.pull_mut(number)?;
    pull.reviewers.retain(|name| !people.contains(name));
    pull.reviewers.extend(people);
    pull.teams.extend(teams);
    Ok(created(pulls::summary(state, number)?))
}
