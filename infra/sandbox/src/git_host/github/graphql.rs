//! The few fields of GitHub's GraphQL API that matter here. A query is recognised, not parsed.

use anyhow::Result;
use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::auth::Caller;
use super::pulls::allowed_method;
use super::rest::REPOSITORY_NODE;
use crate::git_host::state::{Feature, OWNER, Readiness, State};
use crate::{items, text};

/// The field's value, or an error's type, which may be empty, and message.
type Outcome = Result<Result<Value, (&'static str, String)>>;

fn refuse(kind: &'static str, message: &str) -> Result<Value, (&'static str, String)> {
    Err((kind, message.into()))
}

pub fn answer(state: &mut State, caller: &Caller, request: &Value) -> Result<Response> {
    let query = text(request, "/query");
    let selection = query.split_once('{').unwrap_or_default().1.trim_start();
    let field = selection
        .split(|c: char| !c.is_ascii_alphabetic())
        .next()
        .unwrap_or_default();
    let input = &request["variables"]["input"];
    let pull = |id: &Value| {
        id.as_str()?
            .strip_prefix("PR_")?
            .parse()
            .ok()
            .filter(|number| state.pull(*number).is_ok())
    };
    let ids = [
        &input["pullRequestId"],
        &input["id"],
        &request["variables"]["id"],
    ];
    let number = ids.into_iter().find_map(pull);
    let outcome = match (field, number) {
        _ if query.starts_with("mutation") && !caller.may("contents", true) => {
            refuse("FORBIDDEN", "Resource not accessible by integration")
        }
        ("viewer", _) => Ok(json!({"login": caller.login})),
        ("node", _) if state.has(Feature::OldServer) && query.contains("MergeQueue") => refuse(
            "",
            "Field 'isMergeQueueEnabled' doesn't exist on type 'PullRequest'",
        ),
        ("node", Some(number)) => Ok(pull_request(state, number)?),
        ("createCommitOnBranch", _) => create_commit(state, input)?,
        ("updateRefs", _) if input["repositoryId"] == REPOSITORY_NODE => {
            delete_ref(state, &input["refUpdates"][0])?
        }
        ("enablePullRequestAutoMerge", Some(number)) => {
            enable_auto_merge(state, caller, number, input)?
        }
        ("enqueuePullRequest", Some(number)) => enqueue(state, caller, number, input)?,
        ("disablePullRequestAutoMerge" | "dequeuePullRequest", Some(number)) => {
            // Each undoes only its own kind of waiting.
            let pull = state.pull_mut(number)?;
            if pull.is_queued == (field == "dequeuePullRequest") && pull.cancel_auto_merge() {
                Ok(json!({"clientMutationId": null}))
            } else {
                refuse("UNPROCESSABLE", "Can't do that for this pull request.")
            }
        }
        _ => refuse("NOT_FOUND", "Could not resolve to a node"),
    };
    Ok(Json(match outcome {
        Ok(value) => json!({"data": {field: value}}),
        Err(("", message)) => json!({"errors": [{"message": message}]}),
        Err((kind, message)) => {
            json!({"data": {field: null}, "errors": [{"type": kind, "message": message}]})
        }
    })
    .into_response())
}

fn pull_request(state: &State, number: u64) -> Result<Value> {
    let pull = state.pull(number)?;
    let merged = pull.merged.as_ref();
    let shown = merged.filter(|_| !state.has(Feature::LateMergeCommits));
    let auto_merge = pull.auto_merge.as_ref().filter(|_| !pull.is_queued);
    Ok(json!({
        "merged": merged.is_some(),
        "mergeCommit": shown.map(|merged| json!({"oid": merged.commit})),
        "mergedBy": merged.map(|merged| json!({"login": merged.by})),
        "isMergeQueueEnabled": state.has(Feature::Queue),
        "isInMergeQueue": pull.is_queued,
        "autoMergeRequest": auto_merge.map(|_| json!({"enabledAt": null})),
    }))
}

fn create_commit(state: &mut State, input: &Value) -> Outcome {
    let branch = text(input, "/branch/branchName");
    let is_here =
        text(input, "/branch/repositoryNameWithOwner") == format!("{OWNER}/{}", state.name);
    let Some(head) = state.git.head(branch).filter(|_| is_here) else {
        return Ok(refuse("NOT_FOUND", "Could not resolve to a ref"));
    };
    let expected = text(input, "/expectedHeadOid");
    if head != expected {
        return Ok(refuse(
            "STALE_DATA",
            &format!(
                "Expected branch to point to \"{expected}\" but it did not. Pull and try again."
            ),
        ));
    }
    let file = |file: &Value| {
        Ok((
            text(file, "/path").to_owned(),
            BASE64_STANDARD.decode(text(file, "/contents"))?,
        ))
    };
    let files: Vec<_> = items(input, "/fileChanges/additions")
        .iter()
        .map(file)
        .collect::<Result<_>>()?;
    let message = format!(
        "{}\n\n{}",
        text(input, "/message/headline"),
        text(input, "/message/body")
    );
    let commit = state.git.commit(Some(&head), &message, &files)?;
    state.push(branch, &commit)?;
    Ok(Ok(json!({"commit": {"oid": commit}})))
}

fn delete_ref(state: &mut State, update: &Value) -> Outcome {
    let branch = text(update, "/name").trim_start_matches("refs/heads/");
    if text(update, "/afterOid") != "0".repeat(40) {
        return Ok(refuse("UNPROCESSABLE", "The stand-in only deletes refs"));
    }
    if update["beforeOid"]
        .as_str()
        .is_some_and(|before| state.git.head(branch).as_deref() != Some(before))
    {
        return Ok(refuse(
            "",
            "Something went wrong while executing your query.",
        ));
    }
    state.delete_branch(branch)?;
    Ok(Ok(json!({"clientMutationId": null})))
}

/// Why the pull request is not the one that the caller means to merge, if it is not.
fn has_changed(
    state: &State,
    number: u64,
    input: &Value,
) -> Result<Option<(&'static str, String)>> {
    let head = state.pull(number)?.head();
    Ok(if state.thread(number)?.closed_at.is_some() {
        Some(("UNPROCESSABLE", "Pull request is closed".into()))
    } else if input["expectedHeadOid"]
        .as_str()
        .is_some_and(|expected| expected != head)
    {
        Some(("STALE_DATA", "Head branch was modified".into()))
    } else {
        None
    })
}

fn enable_auto_merge(state: &mut State, caller: &Caller, number: u64, input: &Value) -> Outcome {
    if let Some(error) = has_changed(state, number, input)? {
        return Ok(Err(error));
    }
    let pull = state.pull(number)?;
    let method = if state.has(Feature::Queue) {
        Some(state.merge_method)
    } else {
        allowed_method(state, input["mergeMethod"].as_str().unwrap_or("MERGE"))
    };
    let reason = match (state.readiness(pull)?, method) {
        _ if state.has(Feature::NoAutoMerge) => {
            "Pull request Auto merge is not allowed for this repository"
        }
        (_, None) => "Merge method is not allowed on this repository",
        (Readiness::Draft, _) => "Pull request is a draft",
        (Readiness::Clean, _) => "Pull request is in clean status",
        (Readiness::Unstable, _) => "Pull request is in unstable status",
        _ if !state.rules.contains_key(&pull.base) => {
            "Protected branch rules not configured for this branch"
        }
        (_, Some(method)) => {
            state.pull_mut(number)?.auto_merge = Some((caller.login.clone(), method));
            return Ok(Ok(json!({"clientMutationId": null})));
        }
    };
    Ok(refuse("UNPROCESSABLE", reason))
}

fn enqueue(state: &mut State, caller: &Caller, number: u64, input: &Value) -> Outcome {
    if let Some(error) = has_changed(state, number, input)? {
        return Ok(Err(error));
    }
    let pull = state.pull(number)?;
    if !state.has(Feature::Queue) || pull.is_queued || !state.may_enter_queue(pull)? {
        return Ok(refuse(
            "UNPROCESSABLE",
            "Pull request cannot be added to the merge queue",
        ));
    }
    let entry = (caller.login.clone(), state.merge_method);
    let pull = state.pull_mut(number)?;
    (pull.auto_merge, pull.is_queued) = (Some(entry), true);
    Ok(Ok(json!({"clientMutationId": null})))
}
