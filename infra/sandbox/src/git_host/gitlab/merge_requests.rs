//! GitLab's API for merge requests. Approvals outlive a push, as in the free edition.

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{created, issue, merging, not_found, number_of, routing, run_quick_actions};
use crate::git_host::state::{Feature, Readiness, State};
use crate::git_host::traffic::message;
use crate::git_host::{BOT, Call, Merge, Review};
use crate::text;

pub fn detail(state: &State, number: u64) -> Result<Value> {
    let (thread, pull) = (state.thread(number)?, state.pull(number)?);
    let readiness = state.assessment(thread, pull)?;
    let mut detail = issue(state, thread);
    detail["sha"] = pull.head().into();
    detail["source_branch"] = pull.branch.as_str().into();
    detail["target_branch"] = pull.base.as_str().into();
    detail["source_project_id"] = if pull.is_from_fork { 2 } else { 1 }.into();
    detail["target_project_id"] = 1.into();
    detail["merge_when_pipeline_succeeds"] = pull.auto_merge.is_some().into();
    detail["draft"] = pull.is_draft.into();
    detail["reviewers"] = pull
        .reviewers
        .iter()
        .map(|name| routing::account(state, name))
        .collect();
    detail["squash_on_merge"] = state.has(Feature::RequiredSquash).into();
    detail["has_conflicts"] = (readiness == Some(Readiness::Conflict)).into();
    detail["detailed_merge_status"] = match readiness {
        None if thread.closed_at.is_some() => "not_open",
        None => "checking",
        Some(Readiness::Conflict) => "conflict",
        Some(Readiness::Draft) => "draft_status",
        Some(Readiness::Behind) => "need_rebase",
        Some(Readiness::NeedsApproval) => "not_approved",
        Some(Readiness::NeedsChecks) => "ci_still_running",
        Some(Readiness::Unstable | Readiness::Clean) => "mergeable",
    }
    .into();
    let pipeline = state.checks.get(pull.head()).map(|checks| {
        let any = |wanted| checks.values().any(|state| state == wanted);
        json!({"status": if any("failure") { "failed" } else if any("pending") { "running" } else { "success" }})
    });
    detail["head_pipeline"] = pipeline.into();
    if let Some(merged) = &pull.merged {
        detail["state"] = "merged".into();
        detail["merged_at"] = detail["closed_at"].take();
        detail["merge_user"] = json!({"username": merged.by});
        // A fast-forward leaves no merge commit, and only a squashed one names what it landed.
        let field = match (state.merge_method, merged.method) {
            (Merge::Rebase, Merge::Rebase) if state.has(Feature::RebaseOnMerge) => None,
            (Merge::Rebase, Merge::Rebase | Merge::Squash) => Some("squash_commit_sha"),
            _ => Some("merge_commit_sha"),
        };
        detail["squash_on_merge"] = (field == Some("squash_commit_sha")).into();
        if let Some(field) = field.filter(|_| !state.has(Feature::LateMergeCommits)) {
            detail[field] = merged.commit.as_str().into();
        }
    }
    Ok(detail)
}

pub fn answer(state: &mut State, call: &Call, path: &[&str]) -> Result<Response> {
    let body = call.json();
    let number = path
        .first()
        .and_then(|number| number_of(state, number, false));
    Ok(match (call.method.as_str(), number, path) {
        ("GET", _, []) => {
            let listed = state
                .pulls()
                .rev()
                .filter(|(_, pull)| pull.branch == call.query("source_branch"));
            call.page(
                &state.origin,
                &listed
                    .map(|(thread, _)| detail(state, thread.number))
                    .collect::<Result<Vec<_>>>()?,
            )
        }
        ("POST", _, []) => open(state, &body)?,
        ("GET", Some(number), [_]) => {
            let detail = detail(state, number)?;
            state.pull_mut(number)?.is_assessed = true;
            Json(detail).into_response()
        }
        ("PUT", Some(number), [_]) => {
            routing::update(state, number, &body)?;
            if body["state_event"] == "close" {
                state.close(number)?;
            }
            Json(detail(state, number)?).into_response()
        }
        ("GET", Some(number), [_, "approvals"]) => {
            let approvals = state
                .pull(number)?
                .standing()
                .filter(|verdict| matches!(verdict.review, Review::Approve));
            let approvals = approvals.map(|verdict| json!({"user": {"username": verdict.reviewer}, "approved_at": verdict.at}));
            Json(json!({"approved_by": approvals.collect::<Value>()})).into_response()
        }
        ("GET", Some(number), [_, "reviewers"]) => {
            // Anyone may give a verdict, but only those who were asked are listed here.
            let pull = state.pull(number)?;
            let asked = pull
                .standing()
                .filter(|it| pull.reviewers.contains(&it.reviewer));
            let reviewers = asked.map(|verdict| {
                let word = if matches!(verdict.review, Review::Approve) {
                    "approved"
                } else {
                    "requested_changes"
                };
                json!({"user": {"username": verdict.reviewer}, "state": word})
            });
            Json(reviewers.collect::<Value>()).into_response()
        }
        ("GET", Some(number), [_, "versions"]) => {
            let versions = state.pull(number)?.versions.iter().rev();
            call.page(
                &state.origin,
                &versions
                    .map(|(head, at)| json!({"head_commit_sha": head, "created_at": at}))
                    .collect::<Vec<_>>(),
            )
        }
        ("PUT", Some(number), [_, "merge"]) => merging::merge(state, number, &body)?,
        ("POST", Some(number), [_, "cancel_merge_when_pipeline_succeeds"]) => {
            created(if state.pull_mut(number)?.cancel_auto_merge() {
                json!({"status": "success"})
            } else {
                json!({"status": "error", "message": "Can't cancel the automatic merge", "http_status": 406})
            })
        }
        _ => not_found("Merge Request"),
    })
}

fn open(state: &mut State, body: &Value) -> Result<Response> {
    let (branch, description) = (text(body, "/source_branch"), text(body, "/description"));
    if let Some(number) = state.open_pull_of(branch) {
        let reason =
            format!("Another open merge request already exists for this source branch: !{number}");
        return Ok((StatusCode::CONFLICT, Json(json!({"message": [reason]}))).into_response());
    }
    let Some(head) = state.git.head(branch) else {
        return Ok(message(
            StatusCode::BAD_REQUEST,
            "source_branch does not exist",
        ));
    };
    let title = text(body, "/title");
    if title.chars().count() > 255 {
        return Ok(message(
            StatusCode::BAD_REQUEST,
            "title is too long (maximum is 255 characters)",
        ));
    }
    let number = state.open_issue(BOT, title, description);
    state.attach_pull(number, branch, text(body, "/target_branch"), head)?;
    state.pull_mut(number)?.is_draft = title.starts_with("Draft:");
    run_quick_actions(state, number, description)?;
    Ok(created(detail(state, number)?))
}
