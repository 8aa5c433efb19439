//! GitLab's API for merging, at once or on a merge train.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::merge_requests::detail;
use crate::git_host::state::{Feature, Readiness, State};
use crate::git_host::traffic::message;
use crate::git_host::{BOT, Merge};

/// The refusal of a request whose `sha` is not the head, or that lacks a required squash.
fn refusal(state: &State, number: u64, body: &Value) -> Result<Option<Response>> {
    let head = state.pull(number)?.head();
    Ok(if body["sha"].as_str().is_some_and(|sha| sha != head) {
        Some(message(
            StatusCode::CONFLICT,
            "SHA does not match HEAD of source branch",
        ))
    } else if state.has(Feature::RequiredSquash) && body["squash"] != true {
        Some(message(
            StatusCode::UNPROCESSABLE_ENTITY,
            "Branch cannot be merged",
        ))
    } else {
        None
    })
}

fn method(state: &State, body: &Value) -> Merge {
    if body["squash"] == true {
        Merge::Squash
    } else {
        state.merge_method
    }
}

/// It pays no heed to a train.
pub fn merge(state: &mut State, number: u64, body: &Value) -> Result<Response> {
    if let Some(refusal) = refusal(state, number, body)? {
        return Ok(refusal);
    }
    let (is_open, method) = (
        state.thread(number)?.closed_at.is_none(),
        method(state, body),
    );
    match state.readiness(state.pull(number)?)? {
        Readiness::Clean | Readiness::Unstable if is_open => {
            state.merge(number, BOT, method)?;
        }
        Readiness::NeedsApproval | Readiness::NeedsChecks
            if is_open && body["auto_merge"] == true =>
        {
            state.pull_mut(number)?.auto_merge = Some((BOT.into(), method));
        }
        _ => {
            return Ok(message(
                StatusCode::METHOD_NOT_ALLOWED,
                "405 Method Not Allowed",
            ));
        }
    }
    Ok(Json(detail(state, number)?).into_response())
}

pub fn add_to_train(state: &mut State, number: u64, body: &Value) -> Result<Response> {
    if let Some(refusal) = refusal(state, number, body)? {
        return Ok(refusal);
    }
    let pull = state.pull(number)?;
    if pull.auto_merge.is_some() {
        return Ok(message(
            StatusCode::CONFLICT,
            "Merge request is already set to Auto-Merge",
        ));
    }
    let is_ready = state.may_enter_queue(pull)?;
    let has_pipeline = state.checks.contains_key(pull.head());
    if !(state.has(Feature::Queue) && has_pipeline && (is_ready || body["auto_merge"] == true)) {
        return Ok(message(
            StatusCode::BAD_REQUEST,
            "400 Bad request - No available merge train strategy",
        ));
    }
    let entry = (BOT.into(), method(state, body));
    let pull = state.pull_mut(number)?;
    (pull.auto_merge, pull.is_queued) = (Some(entry), is_ready);
    let status = if is_ready {
        StatusCode::CREATED
    } else {
        StatusCode::ACCEPTED
    };
    Ok((status, Json(json!([]))).into_response())
}
