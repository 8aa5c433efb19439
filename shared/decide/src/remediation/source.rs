//! The plan that `policy` fixes in a request's status.

use stanch_api::{
    GitRepository, Managed, PlanRepository, Reason, RemediationPhase as Phase, RemediationPolicy,
    RemediationRequest, ResolvedSource, VerificationStatus, request_condition::POLICY_ALLOWED,
};

use super::{
    Target, Why, conventions, permission, phases::Step, plan, proof::ProvenEdit, review::Review,
    verification,
};

/// A plan that policy allows.
pub struct Allowed {
    policy_revision: String,
    policy_uid: Option<String>,
    repository: PlanRepository,
    source: ResolvedSource,
    baseline: VerificationStatus,
    review: Option<Review>,
    proven: ProvenEdit,
}

impl Allowed {
    pub fn new(
        policy: &RemediationPolicy,
        repository: &GitRepository,
        target: &Target,
        review: Option<Review>,
        proven: ProvenEdit,
    ) -> Self {
        let conventions = conventions::effective(repository, Some(policy));
        let first = proven.edits.first();
        Self {
            policy_revision: permission::revision(policy),
            policy_uid: policy.metadata.uid.clone(),
            repository: plan::plan_repository(repository),
            source: ResolvedSource {
                repository_ref: repository.name.clone(),
                target_branch: repository.target_branch.clone(),
                path: first.map(|edit| edit.path.clone()).unwrap_or_default(),
                base_commit: proven.basis.commit.clone(),
                delivered_by: Some(proven.delivered_by.clone()),
                branch_prefix: conventions.branch_prefix,
            },
            baseline: verification::baseline(target),
            review: review.or((conventions.draft == Some(true)).then_some(Review::Draft)),
            proven,
        }
    }

    /// Fixes the plan in the request's status, and hands it to `pull-request`.
    pub fn record(&self, request: &mut RemediationRequest, now: jiff::Timestamp) {
        let (revision, path) = (&self.policy_revision, &self.source.path);
        let review = self
            .review
            .map_or("it may merge unreviewed".to_owned(), |review| {
                review.to_string()
            });
        let why = Why::new(
            Reason::Allowed,
            format!("The policy {revision} allows the edit of {path}; {review}."),
        );
        let mut step = Step::on(request, now);
        step.enter(Phase::PolicyChecked, &why)
            .condition(POLICY_ALLOWED, true, &why);
        self.proven.mark_fresh(&mut step);
        let status = step.status;
        status.effective_approval_required = Some(self.review.is_some());
        status.source = Some(self.source.clone());
        status.edits.clone_from(&self.proven.edits);
        status.proof = Some(self.proven.proof.clone());
        status.plan_repository = Some(self.repository.clone());
        status.policy_revision = Some(revision.clone());
        status.policy_uid.clone_from(&self.policy_uid);
        status.verification = Some(self.baseline.clone());
        request.state_mut().plan_digest = Some(plan::digest(request));
    }
}
