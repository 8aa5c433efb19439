//! A Git host's call: wakes the requests that wait on the branch that it concerns.

use std::collections::BTreeMap;

use http::StatusCode;
use stanch_api::{
    Function, GitRepository, Look, Managed, Message, RemediationPhase, RemediationRequest,
};
use stanch_delivery::same_repository;
use stanch_forge::webhook::{is_authentic, parse};
use stanch_requests::{open_requests, read_settings};
use stanch_runtime::{Context, SecretError, queue::Queues};

use crate::{Call, Reply, UNAUTHORIZED};

pub async fn handle(
    context: &Context,
    queues: &dyn Queues,
    call: &Call<'_>,
) -> anyhow::Result<Reply> {
    let notice = parse(call.body);
    let settings = read_settings(&context.cluster).await?;
    let mut repositories = settings
        .map(|settings| settings.spec.repositories)
        .unwrap_or_default();
    // A call that names a repository must be signed with that repository's secret.
    repositories.retain(|entry| {
        notice
            .as_ref()
            .is_none_or(|notice| same_repository(&entry.url, &notice.repository_url))
    });
    let Some(repository) = signer_of(context, call, &repositories).await? else {
        return Ok(UNAUTHORIZED);
    };
    let Some(notice) = notice else {
        return Ok((StatusCode::OK, "nothing to do"));
    };
    let mut wakes: BTreeMap<Function, Vec<Message>> = BTreeMap::new();
    for request in open_requests(&context.cluster).await? {
        if let Some(function) = waiter(&request, repository, &notice.branch) {
            wakes
                .entry(function)
                .or_default()
                .push(Message::Look(Look::at(&request)));
        }
    }
    for (function, messages) in wakes {
        queues.send(function, messages).await?;
    }
    Ok((StatusCode::ACCEPTED, "accepted"))
}

async fn signer_of<'a>(
    context: &Context,
    call: &Call<'_>,
    repositories: &'a [GitRepository],
) -> anyhow::Result<Option<&'a GitRepository>> {
    for repository in repositories {
        let Some(reference) = &repository.webhook_secret_ref else {
            continue;
        };
        match context.cluster.secret(reference).await {
            Ok(secret)
                if is_authentic(
                    &secret,
                    |name| call.headers.get(name)?.to_str().ok(),
                    call.body,
                ) =>
            {
                return Ok(Some(repository));
            }
            Err(SecretError::Unreadable(error)) => return Err(error.into()),
            // The settings' status reports a Secret that is missing.
            _ => {}
        }
    }
    Ok(None)
}

/// The function that waits, for this request, on a change to that branch.
fn waiter(
    request: &RemediationRequest,
    repository: &GitRepository,
    branch: &str,
) -> Option<Function> {
    let status = request.state();
    let is_target_branch = branch == repository.target_branch;
    let is_concerned = match status.owner()? {
        Function::Policy => status.phase == RemediationPhase::NeedsIntervention && is_target_branch,
        Function::PullRequest => {
            status
                .plan_repository
                .as_ref()
                .is_some_and(|planned| planned.url == repository.url)
                && (is_target_branch || branch == request.branch())
        }
        _ => false,
    };
    status.owner().filter(|_| is_concerned)
}
