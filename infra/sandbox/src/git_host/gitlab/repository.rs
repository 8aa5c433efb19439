//! GitLab's API for branches, commits and files.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::merge_requests::detail;
use super::{created, not_found};
use crate::git_host::Call;
use crate::git_host::state::State;
use crate::git_host::traffic::message;
use crate::{items, text};

fn commit(state: &State, id: &str) -> Result<Value> {
    let shown = state.git.show(id, "%aI%n%P%n%s")?;
    let mut lines = shown.lines();
    let (date, parents, title) = (lines.next(), lines.next().unwrap_or_default(), lines.next());
    let parents: Vec<_> = parents.split_whitespace().collect();
    Ok(json!({"id": id, "parent_ids": parents, "title": title, "authored_date": date}))
}

pub fn answer(state: &mut State, call: &Call, path: &[&str]) -> Result<Response> {
    let git = &state.git;
    Ok(match (call.method.as_str(), path) {
        ("GET", ["branches"]) => call.page(
            &state.origin,
            &git.branches()?
                .iter()
                .map(|name| json!({"name": name}))
                .collect::<Vec<_>>(),
        ),
        (method, ["branches", branch]) => match (method, git.head(branch)) {
            ("GET", Some(head)) => {
                Json(json!({"name": branch, "commit": commit(state, &head)?})).into_response()
            }
            ("DELETE", Some(_)) => state
                .delete_branch(branch)
                .map(|()| StatusCode::NO_CONTENT.into_response())?,
            _ => not_found("Branch"),
        },
        ("GET", ["archive.tar.gz"]) => match git.resolve(&call.query("sha")) {
            Some(id) => git.archive(&id)?.into_response(),
            None => not_found("File"),
        },
        ("GET", ["files", file, "raw"]) => git
            .read(&call.query("ref"), file)
            .map_or_else(|| not_found("File"), IntoResponse::into_response),
        ("GET", ["commits"]) => {
            let history = git.history(&call.query("ref_name"))?;
            let listed: Result<Vec<_>> = history.iter().map(|id| commit(state, id)).collect();
            call.page(&state.origin, &listed?)
        }
        ("GET", ["commits", name, rest @ ..]) => match (git.resolve(name), rest) {
            (Some(id), []) => Json(commit(state, &id)?).into_response(),
            (Some(id), ["merge_requests"]) => {
                let related = state.pulls().filter(|(_, pull)| {
                    pull.head() == id
                        || pull
                            .merged
                            .as_ref()
                            .is_some_and(|merged| merged.commit == id)
                });
                let listed: Result<Vec<_>> = related
                    .map(|(thread, _)| detail(state, thread.number))
                    .collect();
                call.page(&state.origin, &listed?)
            }
            (Some(id), ["diff"]) => {
                let paths = git.changed_paths(&id)?.into_iter();
                call.page(
                    &state.origin,
                    &paths
                        .map(|path| json!({"old_path": path, "new_path": path}))
                        .collect::<Vec<_>>(),
                )
            }
            _ => not_found("Commit"),
        },
        ("GET", ["merge_base"]) => {
            let refs = call
                .pairs()
                .filter(|(name, _)| name == "refs[]")
                .map(|(_, name)| git.resolve(&name));
            match refs.collect::<Option<Vec<_>>>().as_deref() {
                Some([one, other]) => match git.merge_base(one, other) {
                    Some(id) => Json(commit(state, &id)?).into_response(),
                    None => not_found("Merge Base"),
                },
                _ => message(StatusCode::BAD_REQUEST, "Could not find ref"),
            }
        }
        ("POST", ["commits"]) => create_commit(state, &call.json())?,
        _ => not_found("Route"),
    })
}

fn create_commit(state: &mut State, body: &Value) -> Result<Response> {
    let refuse = |reason: &str| Ok(message(StatusCode::BAD_REQUEST, reason));
    let branch = text(body, "/branch");
    let parent = match (state.git.head(branch), body["start_sha"].as_str()) {
        (Some(_), Some(_)) => {
            return refuse(&format!(
                "A branch called '{branch}' already exists. Switch to that branch in order to make changes"
            ));
        }
        (None, None) => {
            return refuse("You can only create or edit files when you are on a branch");
        }
        (Some(head), None) => Some(head),
        (None, Some(start)) => state.git.resolve(start),
    };
    let Some(parent) = parent else {
        return refuse("Cannot find start_sha");
    };
    let mut files = Vec::new();
    for action in items(body, "/actions") {
        let (path, content) = (text(action, "/file_path"), text(action, "/content"));
        match (text(action, "/action"), state.git.read(&parent, path)) {
            ("create", Some(_)) => return refuse("A file with this name already exists"),
            ("update", None) => return refuse("A file with this name doesn't exist"),
            _ if action["encoding"] == "base64" => {
                files.push((path.to_owned(), BASE64_STANDARD.decode(content)?));
            }
            _ => files.push((path.to_owned(), content.into())),
        }
    }
    let id = state
        .git
        .commit(Some(&parent), text(body, "/commit_message"), &files)?;
    state.push(branch, &id)?;
    Ok(created(commit(state, &id)?))
}
