//! Where a request's change goes, as the policy function resolves it.

use stanch_api::{
    Edit, GitRepository, Managed, Proof, Reason, RemediationPhase as Phase, RemediationPolicy,
    RemediationRequest, ResolvedSource,
    request_condition::{PLAN_FRESH, POLICY_ALLOWED},
};

use super::{Target, Why, permission, phases::Step, plan, review::Review, verification};

/// An edit that rendering has proven at one commit.
#[derive(Clone, Debug)]
pub struct ProvenEdit {
    pub commit: String,
    pub delivered_by: String,
    pub delivery_id: String,
    pub edits: Vec<Edit>,
    pub proof: Proof,
}

impl ProvenEdit {
    pub fn mark_fresh(&self, step: &mut Step) {
        step.condition(
            PLAN_FRESH,
            true,
            &Why::new(
                Reason::Proven,
                format!("The edit is proven at {}.", self.commit),
            ),
        );
        step.status.checked_commit = Some(self.commit.clone());
        step.status.checked_delivery = Some(self.delivery_id.clone());
    }
}

/// A plan that policy allows, complete but for its slot.
pub struct Allowed<'a> {
    pub policy: &'a RemediationPolicy,
    pub repository: &'a GitRepository,
    pub target: &'a Target,
    pub review: Option<Review>,
    pub proven: ProvenEdit,
}

impl Allowed<'_> {
    /// Fixes the plan in the request's status, and hands it to `pull-request`.
    pub fn record(&self, request: &mut RemediationRequest, now: jiff::Timestamp) {
        let ProvenEdit {
            commit,
            delivered_by,
            edits,
            proof,
            ..
        } = self.proven.clone();
        let path = edits
            .first()
            .map(|edit| edit.path.clone())
            .unwrap_or_default();
        let revision = permission::revision(self.policy);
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
        status.source = Some(ResolvedSource {
            repository_ref: self.repository.name.clone(),
            target_branch: self.repository.target_branch.clone(),
            path,
            base_commit: commit,
            delivered_by: Some(delivered_by),
            branch_prefix: None,
        });
        status.edits = edits;
        status.proof = Some(proof);
        status.plan_repository = Some(plan::plan_repository(self.repository));
        status.policy_revision = Some(revision);
        status.policy_uid.clone_from(&self.policy.metadata.uid);
        status.verification = Some(verification::baseline(self.target));
        request.state_mut().plan_digest = Some(plan::digest(request));
    }
}
