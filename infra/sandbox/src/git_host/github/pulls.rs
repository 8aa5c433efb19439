//! GitHub's REST API for pull requests.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::auth::Caller;
use super::rest::{created, invalid, issue, tagged};
use super::{not_found, routing};
use crate::git_host::state::{Feature, OWNER, Pull, Readiness, State};
use crate::git_host::traffic::message;
use crate::git_host::{Call, Merge, Review};
use crate::{sha256, text};

/// A pull request as lists and webhooks show it.
pub fn summary(state: &State, number: u64) -> Result<Value> {
    let (thread, pull) = (state.thread(number)?, state.pull(number)?);
    let merged = pull.merged.as_ref();
    let trial_merge = &sha256(pull.head())[..40];
    let mut summary = issue(state, thread);
    summary["node_id"] = format!("PR_{number}").into();
    summary["head"] = json!({"ref": pull.branch, "sha": pull.head(), "repo": {"id": if pull.is_from_fork { 2 } else { 1 }}});
    summary["base"] =
        json!({"ref": pull.base, "sha": state.git.head(&pull.base), "repo": {"id": 1}});
    summary["merged_at"] = merged.map_or(Value::Null, |_| summary["closed_at"].clone());
    summary["merge_commit_sha"] = merged
        .filter(|_| !state.has(Feature::LateMergeCommits))
        .map_or(trial_merge, |merged| &merged.commit)
        .into();
    summary["auto_merge"] = pull
        .auto_merge
        .as_ref()
        .filter(|_| !pull.is_queued)
        .map(|(by, _)| json!({"enabled_by": {"login": by}}))
        .into();
    summary["draft"] = pull.is_draft.into();
    summary["requested_reviewers"] = pull
        .reviewers
        .iter()
        .map(|name| json!({"login": name}))
        .collect();
    Ok(summary)
}

fn detail(state: &State, number: u64) -> Result<Value> {
    let pull = state.pull(number)?;
    let readiness = state.assessment(state.thread(number)?, pull)?;
    let mut detail = summary(state, number)?;
    detail["merged"] = pull.merged.is_some().into();
    detail["mergeable"] = readiness
        .map(|readiness| readiness != Readiness::Conflict)
        .into();
    detail["mergeable_state"] = match readiness {
        None => "unknown",
        Some(Readiness::Conflict) => "dirty",
        Some(Readiness::NeedsApproval | Readiness::NeedsChecks) => "blocked",
        Some(Readiness::Draft) => "draft",
        Some(Readiness::Behind) => "behind",
        Some(Readiness::Unstable) => "unstable",
        Some(Readiness::Clean) => "clean",
    }
    .into();
    Ok(detail)
}

pub fn answer(state: &mut State, caller: &Caller, call: &Call, path: &[&str]) -> Result<Response> {
    let body = call.json();
    let number = path
        .first()
        .and_then(|number| number.parse().ok())
        .filter(|number| state.pull(*number).is_ok());
    Ok(match (call.method.as_str(), number, path) {
        ("GET", _, []) => {
            // Without an owner the filter is ignored. The fork here belongs to the same owner.
            let head = call.query("head");
            let branch = head.strip_prefix(&format!("{OWNER}:"));
            let listed = state.pulls().rev().filter(|(thread, pull)| {
                branch.is_none_or(|branch| branch == pull.branch)
                    && (thread.closed_at.is_none() || call.query("state") == "all")
            });
            call.page(
                &state.origin,
                &listed
                    .map(|(thread, _)| summary(state, thread.number))
                    .collect::<Result<Vec<_>>>()?,
            )
        }
        ("POST", _, []) => open(state, caller, &body)?,
        ("GET", Some(number), [_]) => {
            let detail = detail(state, number)?;
            state.pull_mut(number)?.is_assessed = true;
            tagged(call, &detail)
        }
        ("PATCH", Some(number), [_]) if state.pull(number)?.merged.is_some() => {
            invalid("state cannot be changed")
        }
        ("PATCH", Some(number), [_]) if body["state"] == "closed" => {
            state.close(number)?;
            Json(detail(state, number)?).into_response()
        }
        ("GET", Some(number), [_, "reviews"]) => {
            call.page(&state.origin, &reviews(state.pull(number)?))
        }
        ("GET", Some(number), [_, "reviews", id, "comments"]) => {
            let review = state.pull(number)?.reviews.get(id.parse::<usize>()?);
            let comments = review.into_iter().flat_map(|review| &review.comments);
            let listed: Vec<_> = comments.map(|text| json!({"body": text})).collect();
            call.page(&state.origin, &listed)
        }
        ("POST", Some(number), [_, "requested_reviewers"]) => {
            routing::request_reviews(state, caller, number, &body)?
        }
        ("PUT", Some(number), [_, "merge"]) => merge(state, caller, number, &body)?,
        _ => not_found(),
    })
}

fn reviews(pull: &Pull) -> Vec<Value> {
    let listed = pull.reviews.iter().enumerate().map(|(id, verdict)| {
        json!({
            "id": id,
            "user": {"login": verdict.reviewer},
            "state": match verdict.review {
                Review::Approve => "APPROVED",
                Review::RequestChanges => "CHANGES_REQUESTED",
            },
            "body": verdict.summary,
            "commit_id": verdict.commit,
        })
    });
    listed.collect()
}

fn open(state: &mut State, caller: &Caller, body: &Value) -> Result<Response> {
    let (branch, base) = (text(body, "/head"), text(body, "/base"));
    let Some((head, base_commit)) = state.git.head(branch).zip(state.git.head(base)) else {
        return Ok(invalid("head or base is invalid"));
    };
    Ok(if state.open_pull_of(branch).is_some() {
        invalid(&format!(
            "A pull request already exists for {OWNER}:{branch}."
        ))
    } else if state.git.ahead_by(&base_commit, &head)? == 0 {
        invalid(&format!("No commits between {base} and {branch}"))
    } else if text(body, "/body").chars().count() > 65_536 {
        invalid("body is too long (maximum is 65536 characters)")
    } else if body["draft"] == true && state.has(Feature::FreePlan) {
        invalid("Draft pull requests are not supported in this repository.")
    } else {
        let number = state.open_issue(&caller.login, text(body, "/title"), text(body, "/body"));
        state.attach_pull(number, branch, base, head)?;
        state.pull_mut(number)?.is_draft = body["draft"] == true;
        created(detail(state, number)?)
    })
}

pub fn method_name(method: Merge) -> &'static str {
    match method {
        Merge::Commit => "merge",
        Merge::Squash => "squash",
        Merge::Rebase => "rebase",
    }
}

/// The method of this name, if it is allowed.
pub fn allowed_method(state: &State, name: &str) -> Option<Merge> {
    let allowed = state
        .ruleset_methods
        .clone()
        .unwrap_or_else(|| vec![state.merge_method]);
    allowed
        .into_iter()
        .find(|method| name.eq_ignore_ascii_case(method_name(*method)))
}

fn merge(state: &mut State, caller: &Caller, number: u64, body: &Value) -> Result<Response> {
    let refuse = |reason| Ok(message(StatusCode::METHOD_NOT_ALLOWED, reason));
    let pull = state.pull(number)?;
    if body["sha"].as_str().is_some_and(|sha| sha != pull.head()) {
        return Ok(message(
            StatusCode::CONFLICT,
            "Head branch was modified. Review and try the merge again.",
        ));
    }
    let Some(method) = allowed_method(state, text(body, "/merge_method")) else {
        return refuse("That merge method is not allowed on this repository.");
    };
    match state.readiness(pull)? {
        _ if state.thread(number)?.closed_at.is_some() => refuse("Pull Request is not mergeable"),
        Readiness::Draft => refuse("Pull Request is still a draft"),
        Readiness::Conflict => refuse("Pull Request is not mergeable"),
        Readiness::NeedsApproval => {
            refuse("At least 1 approving review is required by reviewers with write access.")
        }
        Readiness::NeedsChecks | Readiness::Behind => refuse("Required status check is expected."),
        Readiness::Unstable | Readiness::Clean => {
            let sha = state.merge(number, &caller.login, method)?;
            Ok(Json(json!({"sha": sha, "merged": true})).into_response())
        }
    }
}
