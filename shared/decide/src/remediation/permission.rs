//! Whether a policy allows a request, and whether a person must review it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use stanch_api::{
    Action, ActionType, Managed, PolicyAction, Reason, RemediationPhase, RemediationPolicy,
    RemediationRequest, RemediationSettings, names::SYSTEM_NAMESPACE,
};

use super::{
    Target, Why,
    bounds::{Bounds, OutOfBounds, numbers, same_change},
    paths,
    review::{self, Review},
};
use crate::propose::rollback::{NoRollback, rollback_for};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("there is no RemediationPolicy {0}: create it, or name another in policyRef")]
    PolicyNotFound(String),
    #[error(
        "a request in {0} may only target that namespace: create it in the target's namespace or in {SYSTEM_NAMESPACE}"
    )]
    OtherNamespace(String),
    #[error(
        "the policy does not accept requests from the namespace {0}: add it to requestNamespaces"
    )]
    RequestNamespace(String),
    #[error("the policy does not cover the namespace {0}: add it to targets.namespaces")]
    TargetNamespace(String),
    #[error(
        "the target's labels do not match the policy's targets.objectSelector: label the target, or widen the selector"
    )]
    NotSelected,
    #[error("the policy does not allow {0}: add it to actions")]
    Action(ActionType),
    #[error("{0}: ask for a value within the bounds, or widen them")]
    Bounds(#[from] OutOfBounds),
    #[error(
        "KEDA owns this HorizontalPodAutoscaler and would undo the change: use AdjustKedaMaxReplicas on the ScaledObject {0}"
    )]
    OwnedByKeda(String),
    #[error("{0}: change the image by hand")]
    Rollback(#[from] NoRollback),
    #[error("the last healthy image is {0}, and a rollback may go to no other")]
    NotLastHealthy(String),
    #[error(
        "revertOf must name a request that made things worse, and the action must exactly undo it; {0} does not qualify"
    )]
    NotARevert(String),
    #[error(
        "the target is delivered from the repository {found}, but the policy allows only {allowed}: use a policy whose gitOps.repositoryRef is {found}"
    )]
    Repository { found: String, allowed: String },
    #[error(
        "the edit belongs in {0}, which none of the policy's gitOps.allowedPaths matches: add a pattern for it, or make the change by hand"
    )]
    Path(String),
}

impl From<Denial> for Why {
    fn from(denial: Denial) -> Self {
        let reason = match denial {
            Denial::PolicyNotFound(_) => Reason::PolicyNotFound,
            Denial::OtherNamespace(_) | Denial::RequestNamespace(_) => {
                Reason::RequestNamespaceNotAllowed
            }
            Denial::TargetNamespace(_) | Denial::NotSelected | Denial::OwnedByKeda(_) => {
                Reason::TargetNotAllowed
            }
            Denial::Action(_) => Reason::ActionNotAllowed,
            Denial::Bounds(_) | Denial::Rollback(_) | Denial::NotLastHealthy(_) => {
                Reason::OutOfBounds
            }
            Denial::NotARevert(_) => Reason::NotARevert,
            Denial::Repository { .. } => Reason::RepositoryNotAllowed,
            Denial::Path(_) => Reason::PathNotAllowed,
        };
        Self::new(reason, denial.to_string())
    }
}

/// Who asks for what, as far as a policy's scope is concerned.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub request_namespace: &'a str,
    pub target_namespace: &'a str,
    pub action: ActionType,
}

impl<'a> Scope<'a> {
    pub fn of(request: &'a RemediationRequest) -> Self {
        Self {
            request_namespace: request.metadata.namespace.as_deref().unwrap_or_default(),
            target_namespace: request
                .spec
                .target_ref
                .namespace
                .as_deref()
                .unwrap_or_default(),
            action: request.spec.action.r#type(),
        }
    }

    /// Needs nothing from the target, so a request learns nothing about one that it may not touch.
    pub fn within(self, policy: &RemediationPolicy) -> Result<&PolicyAction, Denial> {
        let Self {
            request_namespace: from,
            target_namespace: to,
            action,
        } = self;
        if !policy
            .spec
            .request_namespaces
            .iter()
            .any(|allowed| allowed == from)
        {
            Err(Denial::RequestNamespace(from.to_owned()))
        } else if from != SYSTEM_NAMESPACE && from != to {
            Err(Denial::OtherNamespace(from.to_owned()))
        } else if !policy
            .spec
            .targets
            .namespaces
            .iter()
            .any(|covered| covered == to)
        {
            Err(Denial::TargetNamespace(to.to_owned()))
        } else {
            policy.spec.action(action).ok_or(Denial::Action(action))
        }
    }
}

/// The policy's selector, or why it is invalid. An invalid one selects nothing.
fn selector(policy: &RemediationPolicy) -> Result<Selector, String> {
    let selector = policy
        .spec
        .targets
        .object_selector
        .clone()
        .unwrap_or_default();
    Selector::try_from(selector).map_err(|error| error.to_string())
}

pub fn selects(policy: &RemediationPolicy, labels: &BTreeMap<String, String>) -> bool {
    selector(policy).is_ok_and(|selector| selector.matches(labels))
}

/// Checks everything but where in Git the change lands. Gives `None` if it may merge unreviewed.
/// `history` holds the other requests for the target.
pub fn permit(
    request: &RemediationRequest,
    policy: &RemediationPolicy,
    target: &Target,
    history: &[RemediationRequest],
    now: Timestamp,
) -> Result<Option<Review>, Denial> {
    let allowed = Scope::of(request).within(policy)?;
    if !selects(policy, &target.labels()) {
        return Err(Denial::NotSelected);
    }
    if let Some(owner) = target
        .autoscaler
        .as_ref()
        .and_then(|autoscaler| autoscaler.keda_owner())
    {
        return Err(Denial::OwnedByKeda(owner.to_owned()));
    }
    if let Some(name) = &request.spec.revert_of {
        // It restores a value that Git held before, so the bounds on new values do not apply.
        let is_revert = history.iter().any(|failed| {
            failed.namespace() == request.namespace()
                && failed.name_any() == *name
                && undoes(request, failed)
        });
        return if is_revert {
            Ok(Some(Review::Revert))
        } else {
            Err(Denial::NotARevert(name.clone()))
        };
    }
    let action = &request.spec.action;
    if let (Action::RollbackImage(asked), Some(bounds)) = (action, &allowed.rollback_image) {
        let found = rollback_for(target, &asked.container, bounds.max_rollout_age, now)?.action;
        return if *asked == found {
            Ok(Some(Review::Rollback))
        } else {
            Err(Denial::NotLastHealthy(found.desired))
        };
    }
    let (bounds, (previous, desired)) = Bounds::of(allowed)
        .zip(numbers(action))
        .ok_or(Denial::Action(action.r#type()))?;
    bounds.check(previous, desired)?;
    if let Action::SetContainerMemoryLimit(memory) = action
        && let Some((previous, desired)) = memory.pod_limits()
    {
        bounds.check(previous.0, desired.0)?;
    }
    Ok(review::needed(
        request, policy, bounds, target, history, now,
    ))
}

fn undoes(revert: &RemediationRequest, failed: &RemediationRequest) -> bool {
    let changes_request = |action: &Action| matches!(action, Action::SetContainerMemoryLimit(m) if m.desired_request.is_some());
    let status = failed.state();
    status.phase == RemediationPhase::Failed
        && status.made_things_worse()
        && failed.spec.revert_of.is_none()
        && failed.spec.target_ref == revert.spec.target_ref
        && same_change(&failed.merged_action().inverse(), &revert.spec.action)
        && changes_request(failed.merged_action()) == changes_request(&revert.spec.action)
}

pub fn permit_paths<'a>(
    policy: &RemediationPolicy,
    touched: impl IntoIterator<Item = &'a str>,
) -> Result<(), Denial> {
    let patterns = &policy.spec.git_ops.allowed_paths;
    let outside = touched
        .into_iter()
        .find(|path| !paths::is_allowed(patterns, path));
    outside.map_or(Ok(()), |path| Err(Denial::Path(path.to_owned())))
}

/// The policy as `name/generation`.
pub fn revision(policy: &RemediationPolicy) -> String {
    format!(
        "{}/{}",
        policy.name_any(),
        policy.metadata.generation.unwrap_or_default()
    )
}

/// What makes a policy unusable, if anything does.
pub fn problem(policy: &RemediationPolicy, settings: Option<&RemediationSettings>) -> Option<Why> {
    let wanted = &policy.spec.git_ops.repository_ref;
    if !settings.is_some_and(|settings| {
        settings
            .spec
            .repositories
            .iter()
            .any(|entry| entry.name == *wanted)
    }) {
        let message = format!(
            "The RemediationSettings list no repository named {wanted}: add it, or correct gitOps.repositoryRef."
        );
        return Some(Why::new(Reason::UnknownRepository, message));
    }
    let invalid = selector(policy).err()?;
    Some(Why::new(
        Reason::InvalidSelector,
        format!("targets.objectSelector selects nothing: {invalid}."),
    ))
}
