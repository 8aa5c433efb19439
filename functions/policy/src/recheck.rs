//! Proving a fixed plan again after the target branch has moved.
//!
//! Comparing files is not enough: a commit can override the edited line, or start to share it,
//! from a file that the plan never touches.

use jiff::SignedDuration;
use stanch_api::{
    ConditionStatus::Unknown, Function, Managed, Reason, RemediationRequest,
    request_condition::PLAN_FRESH,
};
use stanch_decide::remediation::{Target, Why, phases::Step, plan, source::ProvenEdit};
use stanch_requests::{advance, read_settings, stand_down};
use stanch_runtime::{ClusterError, Context};

use crate::prove::{Source, Unproven};

const RETRY: SignedDuration = SignedDuration::from_mins(1);

pub async fn look(context: &Context, request: &RemediationRequest) -> Result<(), ClusterError> {
    if request.wake_at().get(Function::Policy).is_none() {
        return Ok(());
    }
    let mut tried = None;
    let Some(outcome) = reprove(context, request, &mut tried).await.transpose() else {
        return stand_down(context, request).await;
    };
    let now = context.now();
    let record = |request: &mut RemediationRequest| {
        let step = &mut Step::on(request, now);
        let was = step
            .status
            .conditions
            .get(PLAN_FRESH)
            .map(|condition| condition.status);
        step.status.wake_at.clear(Function::Policy);
        match &outcome {
            Ok(proven) => proven.mark_fresh(step),
            Err(Unproven::Stale(why) | Unproven::Refused(why)) => {
                _ = step.condition(PLAN_FRESH, false, why)
            }
            Err(Unproven::Unrenderable(why)) => {
                step.condition(PLAN_FRESH, Unknown, why);
                (step.status.checked_commit, step.status.checked_delivery) = tried.clone().unzip();
            }
            Err(Unproven::Setback(setback)) => {
                step.condition(PLAN_FRESH, Unknown, &setback.0.why);
                step.status
                    .wake_at
                    .set(Function::Policy, now + setback.0.wait.unwrap_or(RETRY));
                if was == Some(Unknown) {
                    return;
                }
            }
        }
        step.look_again_at(now);
    };
    advance(context, request, record).await.map(drop)
}

/// The same edit, proven at the branch's head, which is noted in `tried` with the delivery's id.
/// `None` if an input is gone, which `pull-request` sees for itself.
async fn reprove(
    context: &Context,
    request: &RemediationRequest,
    tried: &mut Option<(String, String)>,
) -> Result<Option<ProvenEdit>, Unproven> {
    let (cluster, spec, status) = (&context.cluster, &request.spec, request.state());
    let (settings, object) =
        tokio::try_join!(read_settings(cluster), cluster.resolve(&spec.target_ref))?;
    let (Some(settings), Some(object), Some(planned)) = (settings, object, &status.source) else {
        return Ok(None);
    };
    let source = Source::find(cluster, &settings, &Target::bare(object)).await?;
    let head = source.head(cluster).await?;
    *tried = Some((head.commit.clone(), source.delivery_id().to_owned()));
    if !head.descends_from(&planned.base_commit).await? {
        return Err(Unproven::Stale(plan::base_dropped(planned)));
    }
    let proven = source.prove(&head, request).await?;
    if head
        .has_same_edits(&proven.edits, &planned.base_commit, &status.edits)
        .await?
    {
        return Ok(Some(proven));
    }
    let message = format!("At {} the change needs a different edit.", proven.commit);
    Err(Unproven::Stale(Why::new(Reason::SourceChanged, message)))
}
