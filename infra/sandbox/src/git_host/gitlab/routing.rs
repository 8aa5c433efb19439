//! GitLab's API for labels, people and groups.

use anyhow::Result;
use axum::response::Response;
use serde_json::{Value, json};

use super::not_found;
use crate::git_host::state::{Feature, OWNER, State};
use crate::git_host::{BOT, Call};
use crate::items;

/// Has an account, but no access to the project.
const OUTSIDER: &str = "outsider";

pub fn account(state: &State, name: &str) -> Value {
    let position = state.people().iter().position(|known| *known == name);
    let id = position.map_or(if name == BOT { 1 } else { 2 }, |position| 10 + position);
    json!({"id": id, "username": name, "state": "active"})
}

pub fn users(state: &State, call: &Call) -> Response {
    let wanted = call.query("username");
    let mut everyone = state.people().into_iter().chain([BOT, OUTSIDER]);
    let found = everyone.find(|name| name.eq_ignore_ascii_case(&wanted));
    call.page(
        &state.origin,
        found.map(|name| account(state, name)).as_slice(),
    )
}

pub fn members(state: &State, call: &Call, group: &str) -> Response {
    let team = group.strip_prefix(&format!("{OWNER}/"));
    let Some(members) = team.and_then(|team| state.teams.get(team)) else {
        return not_found("Group");
    };
    let listed: Vec<_> = members.iter().map(|name| account(state, name)).collect();
    call.page(&state.origin, &listed)
}

pub fn labels(state: &State, call: &Call) -> Response {
    let wanted = call.query("search").to_lowercase();
    let found = state
        .labels
        .iter()
        .filter(|name| name.to_lowercase().contains(&wanted));
    let listed: Vec<_> = found.map(|name| json!({"name": name})).collect();
    call.page(&state.origin, &listed)
}

/// A label that does not exist is created. The reviewers are replaced, and one who may not review
/// is left out in silence.
pub fn update(state: &mut State, number: u64, body: &Value) -> Result<()> {
    for label in body["add_labels"]
        .as_str()
        .iter()
        .flat_map(|names| names.split(','))
    {
        state.labels.insert(label.into());
        state.pull_mut(number)?.labels.insert(label.into());
    }
    if body.get("reviewer_ids").is_some() {
        let people = state.people();
        let name_of = |id: &Value| people.iter().find(|name| account(state, name)["id"] == *id);
        let most = if state.has(Feature::FreePlan) {
            1
        } else {
            usize::MAX
        };
        let named = items(body, "/reviewer_ids")
            .iter()
            .take(most)
            .filter_map(name_of);
        state.pull_mut(number)?.reviewers = named.map(|&name| name.into()).collect();
    }
    Ok(())
}
