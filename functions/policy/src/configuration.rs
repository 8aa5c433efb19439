//! Reporting whether settings and policies are usable, and waking the requests that a change affects.

use futures::future::join_all;
use jiff::SignedDuration;
use stanch_api::{
    Function, GitRepository, Managed, READY, RENDERERS_FOUND, Reason, RemediationPolicy,
    RemediationRequest, RemediationSettings, request_condition::PLAN_FRESH,
};
use stanch_decide::remediation::{Why, permission};
use stanch_forge::Access;
use stanch_redact::Redacted;
use stanch_remediation::{Setback, connect};
use stanch_requests::{open_requests, read_settings};
use stanch_runtime::{ClusterError, Context};

/// A token expires or is revoked without any change in the cluster.
const CHECK_WHILE_READY: SignedDuration = SignedDuration::from_hours(1);
const CHECK_WHILE_BROKEN: SignedDuration = SignedDuration::from_mins(2);

fn has_changed<K: Managed>(object: Option<&K>, observed: impl Fn(&K) -> Option<i64>) -> bool {
    object.is_none_or(|object| observed(object) != object.meta().generation)
}

async fn wake_requests(
    context: &Context,
    affected: impl Fn(&RemediationRequest) -> bool,
) -> Result<(), ClusterError> {
    for request in open_requests(&context.cluster).await? {
        let Some(owner) = request.state().owner().filter(|_| affected(&request)) else {
            continue;
        };
        // A refusal at that commit may have been the old settings' doing.
        let forget = |request: &mut RemediationRequest| {
            !request.state().conditions.is_true(PLAN_FRESH)
                && request.state_mut().checked_commit.take().is_some()
        };
        context.update_status(&request, forget).await?;
        context.wake(&request, owner).await?;
    }
    Ok(())
}

pub async fn check_settings(context: &Context) -> anyhow::Result<()> {
    let settings = read_settings(&context.cluster).await?;
    if has_changed(settings.as_ref(), |settings| {
        settings.state().observed_generation
    }) {
        wake_requests(context, |_| true).await?;
        for policy in context.cluster.list::<RemediationPolicy>(None, "").await? {
            context.wake(&policy, Function::Policy).await?;
        }
    }
    let Some(settings) = settings else {
        return Ok(());
    };
    let repositories = &settings.spec.repositories;
    let checks = join_all(repositories.iter().map(async |repository| {
        let Why { reason, message } = check_repository(context, repository).await.err()?.0.why;
        Some(Why::new(
            reason,
            format!("The repository {}: {message}.", repository.name),
        ))
    }));
    let problems: Vec<_> = checks.await.into_iter().flatten().collect();
    for problem in &problems {
        tracing::error!("{}", Redacted::new(&problem.message));
    }
    let now = context.now();
    let (has_renderers, reason, message) =
        match stanch_gitops::find_renderers(&stanch_gitops::Options::default()) {
            Ok(()) => (true, "Found", "kustomize and helm are on PATH.".to_owned()),
            Err(error) => (false, "NotOnPath", error.to_string()),
        };
    let record = |settings: &mut RemediationSettings| {
        settings.mark_observed();
        let status = settings.state_mut();
        status
            .conditions
            .set(RENDERERS_FOUND, has_renderers, reason, &message, now);
        if let Some(first) = problems.first() {
            let all: Vec<_> = problems
                .iter()
                .map(|problem| problem.message.as_str())
                .collect();
            status
                .conditions
                .set(READY, false, first.reason.as_str(), all.join(" "), now);
            status
                .wake_at
                .set(Function::Policy, now + CHECK_WHILE_BROKEN);
        } else if repositories.is_empty() {
            status.conditions.set(
                READY,
                true,
                "NoRepositories",
                "No repository is listed, so Stanch only diagnoses.",
                now,
            );
            status.wake_at.clear(Function::Policy);
        } else {
            status.conditions.set(
                READY,
                true,
                "Reachable",
                "Stanch can write to every repository.",
                now,
            );
            status
                .wake_at
                .set(Function::Policy, now + CHECK_WHILE_READY);
        }
        true
    };
    context.update_status(&settings, record).await?;
    Ok(())
}

async fn check_repository(context: &Context, repository: &GitRepository) -> Result<(), Setback> {
    if let Some(secret) = &repository.webhook_secret_ref {
        context.cluster.secret(secret).await?;
    }
    connect(&context.cluster, repository, Access::Write)
        .await?
        .check_access(Some(&repository.target_branch))
        .await?;
    Ok(())
}

pub async fn check_policy(context: &Context, name: &str) -> anyhow::Result<()> {
    let policy: Option<RemediationPolicy> = context.cluster.get(None, name).await?;
    if has_changed(policy.as_ref(), |policy| policy.state().observed_generation) {
        wake_requests(context, |request| request.spec.policy_ref == name).await?;
    }
    let Some(policy) = policy else {
        return Ok(());
    };
    let problem = permission::problem(&policy, read_settings(&context.cluster).await?.as_ref());
    let why = problem
        .clone()
        .unwrap_or_else(|| Why::new(Reason::Valid, "Requests can use this policy."));
    let now = context.now();
    let record = |policy: &mut RemediationPolicy| {
        policy.mark_observed();
        policy.wake_at_mut().clear(Function::Policy);
        policy.state_mut().conditions.set(
            READY,
            problem.is_none(),
            why.reason.as_str(),
            &why.message,
            now,
        );
        true
    };
    context.update_status(&policy, record).await?;
    Ok(())
}
