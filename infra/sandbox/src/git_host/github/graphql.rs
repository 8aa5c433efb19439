//! The few fields of GitHub's GraphQL API that matter here. A query is recognised, not parsed.

use anyhow::Result;
use axum::Json;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::auth::Caller;
use super::pulls::is_allowed_method;
use super::rest::REPOSITORY_NODE;
use crate::git_host::state::{NAME, OWNER, Readiness, State};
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
    let number = pull(&input["pullRequestId"]).or(pull(&request["variables"]["id"]));
    let outcome = match (field, number) {
        _ if query.starts_with("mutation") && !caller.may("contents", true) => {
            refuse("FORBIDDEN", "Resource not accessible by integration")
        }
        ("viewer", _) => Ok(json!({"login": caller.login})),
        ("node", Some(number)) => {
            let merged = state.pull(number)?.merged.as_ref();
            Ok(json!({
                "mergeCommit": merged.filter(|_| !state.hides_merge_commits).map(|merged| json!({"oid": merged.commit})),
                "mergedBy": merged.map(|merged| json!({"login": merged.by})),
            }))
        }
        ("createCommitOnBranch", _) => create_commit(state, input)?,
        ("updateRefs", _) if input["repositoryId"] == REPOSITORY_NODE => {
            delete_ref(state, &input["refUpdates"][0])?
        }
        ("enablePullRequestAutoMerge", Some(number)) => {
            enable_auto_merge(state, caller, number, input)?
        }
        ("disablePullRequestAutoMerge", Some(number)) => {
            match state.pull_mut(number)?.auto_merge.take() {
                Some(_) => Ok(json!({"clientMutationId": null})),
                None => refuse(
                    "UNPROCESSABLE",
                    "Can't disable auto-merge for this pull request.",
                ),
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

fn create_commit(state: &mut State, input: &Value) -> Outcome {
    let branch = text(input, "/branch/branchName");
    let is_here = text(input, "/branch/repositoryNameWithOwner") == format!("{OWNER}/{NAME}");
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

fn enable_auto_merge(state: &mut State, caller: &Caller, number: u64, input: &Value) -> Outcome {
    let pull = state.pull(number)?;
    let reason = match state.readiness(pull)? {
        _ if state.thread(number)?.closed_at.is_some() => "Pull request is closed",
        _ if input["expectedHeadOid"]
            .as_str()
            .is_some_and(|head| head != pull.head()) =>
        {
            return Ok(refuse("STALE_DATA", "Head branch was modified"));
        }
        _ if !state.allows_auto_merge => {
            "Pull request Auto merge is not allowed for this repository"
        }
        _ if !is_allowed_method(state, text(input, "/mergeMethod")) => {
            "Merge method is not allowed on this repository"
        }
        Readiness::Clean => "Pull request is in clean status",
        Readiness::Unstable => "Pull request is in unstable status",
        _ if !state.rules.contains_key(&pull.base) => {
            "Protected branch rules not configured for this branch"
        }
        _ => {
            state.pull_mut(number)?.auto_merge = Some((caller.login.clone(), state.merge_method));
            return Ok(Ok(json!({"clientMutationId": null})));
        }
    };
    Ok(refuse("UNPROCESSABLE", reason))
}
