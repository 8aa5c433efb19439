//! Reporting whether settings and policies are usable, and waking the requests that a change affects.

use futures::future::join_all;
use jiff::SignedDuration;
use stanch_api::{
    Function, GitRepository, Managed, READY, RENDERERS_FOUND, Reason, RemediationPolicy,
    RemediationRequest, RemediationSettings,
};
use stanch_decide::remediation::{Why, permission, proof};
use stanch_forge::{Access, Checked};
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
        let forget = |request: &mut RemediationRequest| proof::forget_failure(request.state_mut());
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
    let checks = repositories.iter().map(async |repository| {
        let checked = check_repository(context, repository).await;
        (
            repository.name.as_str(),
            checked.map_err(|setback| setback.0.why),
        )
    });
    let (is_ready, why) = readiness(&join_all(checks).await);
    if !is_ready {
        tracing::error!("{}", Redacted::new(&why.message));
    }
    let now = context.now();
    let (has_renderers, reason, message) =
        match stanch_gitops::find_renderers(&stanch_gitops::Options::default()) {
            Ok(()) => (
                true,
                Reason::Found,
                "kustomize and helm are on PATH.".to_owned(),
            ),
            Err(error) => (false, Reason::NotOnPath, error.to_string()),
        };
    let record = |settings: &mut RemediationSettings| {
        settings.mark_observed();
        let status = settings.state_mut();
        status.conditions.set(
            RENDERERS_FOUND,
            has_renderers,
            reason.as_str(),
            &message,
            now,
        );
        status
            .conditions
            .set(READY, is_ready, why.reason.as_str(), &why.message, now);
        match why.reason {
            Reason::NoRepositories => status.wake_at.clear(Function::Policy),
            Reason::Reachable => status
                .wake_at
                .set(Function::Policy, now + CHECK_WHILE_READY),
            _ => status
                .wake_at
                .set(Function::Policy, now + CHECK_WHILE_BROKEN),
        }
        true
    };
    context.update_status(&settings, record).await?;
    Ok(())
}

async fn check_repository(
    context: &Context,
    repository: &GitRepository,
) -> Result<Checked, Setback> {
    if let Some(secret) = &repository.webhook_secret_ref {
        context.cluster.secret(secret).await?;
    }
    let forge = connect(&context.cluster, repository, Access::Write).await?;
    Ok(forge.check_access(Some(&repository.target_branch)).await?)
}

/// Whether the settings are Ready, from the check of each repository. It claims only what was checked.
fn readiness(checks: &[(&str, Result<Checked, Why>)]) -> (bool, Why) {
    let problems = || {
        checks
            .iter()
            .filter_map(|(name, checked)| Some((name, checked.as_ref().err()?)))
    };
    if let Some((_, first)) = problems().next() {
        let all = problems().map(|(name, why)| format!("The repository {name}: {}.", why.message));
        return (
            false,
            Why::new(first.reason, all.collect::<Vec<_>>().join(" ")),
        );
    }
    let unchecked = checks
        .iter()
        .filter(|(_, checked)| *checked == Ok(Checked::ExceptWriting));
    let unchecked: Vec<_> = unchecked.map(|(name, _)| *name).collect();
    let why = if checks.is_empty() {
        Why::new(
            Reason::NoRepositories,
            "No repository is listed, so Stanch only diagnoses.",
        )
    } else if unchecked.is_empty() {
        Why::new(Reason::Reachable, "Stanch can write to every repository.")
    } else {
        let message = format!(
            "Stanch can read every repository. The host does not tell whether the token may write to {}, so only the first pull request will show that.",
            unchecked.join(", ")
        );
        Why::new(Reason::Reachable, message)
    };
    (true, why)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_claim_only_what_was_checked() {
        let moved = Why::new(Reason::Invalid, "it has moved");
        for (second, is_ready, words) in [
            (Ok(Checked::Fully), true, "can write to every repository"),
            (
                Ok(Checked::ExceptWriting),
                true,
                "whether the token may write to b,",
            ),
            (Err(moved), false, "The repository b: it has moved."),
        ] {
            let found = readiness(&[("a", Ok(Checked::Fully)), ("b", second)]);
            assert!(
                found.0 == is_ready && found.1.message.contains(words),
                "{found:?}"
            );
        }
    }
}
