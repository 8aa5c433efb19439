//! The digest that pins a plan to everything it was made from.

use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    GitRepository, Managed, PlanRepository, Reason, RemediationPolicy, RemediationRequest,
    RemediationSettings, names,
};

use super::{Target, Why, permission};

pub fn plan_repository(repository: &GitRepository) -> PlanRepository {
    let installation_id = repository
        .github
        .as_ref()
        .map_or(0, |app| app.installation_id);
    PlanRepository {
        url: repository.url.clone(),
        installation_id,
    }
}

/// The digest of the plan that the request's spec and status record.
pub fn digest(request: &RemediationRequest) -> String {
    let (spec, status) = (&request.spec, request.state());
    let inputs = json!([
        spec.action,
        spec.target_ref.uid,
        status.source,
        status.plan_repository,
        status.policy_uid,
        status.policy_revision,
        status.effective_approval_required,
        status.edits,
    ]);
    format!(
        "sha256:{}",
        names::sha256_hex(inputs.to_string().as_bytes())
    )
}

/// The settings entry by which the plan's own repository can be reached, whatever it is now called.
pub fn recorded_repository<'a>(
    request: &RemediationRequest,
    settings: &'a RemediationSettings,
) -> Option<&'a GitRepository> {
    let recorded = request.state().plan_repository.as_ref()?;
    settings
        .spec
        .repositories
        .iter()
        .find(|entry| entry.url == recorded.url)
}

pub fn target_replaced(request: &RemediationRequest) -> Why {
    Why::new(
        Reason::TargetChanged,
        format!("{} was deleted or replaced.", request.spec.target_ref),
    )
}

/// A pull request brings its whole history along, so merging it would restore what was dropped.
pub fn base_dropped(source: &stanch_api::ResolvedSource) -> Why {
    let (base, branch) = (&source.base_commit, &source.target_branch);
    Why::new(
        Reason::BaseDropped,
        format!(
            "The edit was made on {base}, which is no longer in the history of {branch}. Merging it would bring the dropped commits back."
        ),
    )
}

/// The input in the cluster that has changed since the plan was made, if one has.
pub fn changed_input(
    request: &RemediationRequest,
    policy: Option<&RemediationPolicy>,
    settings: Option<&RemediationSettings>,
    target: Option<&Target>,
) -> Option<Why> {
    let status = request.state();
    if status.plan_digest != Some(digest(request)) {
        return Some(Why::new(
            Reason::PlanAltered,
            "The recorded plan no longer matches its digest.",
        ));
    }
    let Some(policy) = policy.filter(|policy| {
        policy.uid() == status.policy_uid
            && Some(permission::revision(policy)) == status.policy_revision
    }) else {
        let message = format!(
            "The RemediationPolicy {} was changed or deleted.",
            request.spec.policy_ref
        );
        return Some(Why::new(Reason::PolicyChanged, message));
    };
    let source = status.source.as_ref()?;
    let mut entries = settings
        .into_iter()
        .flat_map(|settings| &settings.spec.repositories);
    let is_same_repository = entries.any(|entry| {
        entry.name == source.repository_ref
            && entry.target_branch == source.target_branch
            && Some(plan_repository(entry)) == status.plan_repository
    });
    if !is_same_repository {
        let message = format!(
            "The repository {} in the RemediationSettings was changed or removed.",
            source.repository_ref
        );
        return Some(Why::new(Reason::RepositoryChanged, message));
    }
    match target {
        None => Some(target_replaced(request)),
        Some(target) if !permission::selects(policy, &target.labels()) => Some(Why::new(
            Reason::TargetChanged,
            "The target's labels no longer match the policy's selector.",
        )),
        Some(_) => None,
    }
}
