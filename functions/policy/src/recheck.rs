//! Proving a fixed plan again after the target branch has moved.
//!
//! Comparing files is not enough: a commit can override the edited line, or start to share it,
//! from a file that the plan never touches.

use jiff::SignedDuration;
use stanch_api::{Function, Managed, RemediationRequest, request_condition::PLAN_FRESH};
use stanch_decide::remediation::{Why, phases::Step, source::ProvenEdit};
use stanch_remediation::{advance, read_settings, read_target, stand_down};
use stanch_runtime::{ClusterError, Context};

use crate::prove::{Source, Unproven};

const RETRY: SignedDuration = SignedDuration::from_mins(1);

pub async fn look(context: &Context, request: &RemediationRequest) -> Result<(), ClusterError> {
    if request.wake_at().get(Function::Policy).is_none() {
        return Ok(());
    }
    let Some(outcome) = reprove(context, request).await.transpose() else {
        return stand_down(context, request).await;
    };
    let now = context.now();
    let record = |request: &mut RemediationRequest| {
        let step = &mut Step::on(request, now);
        match &outcome {
            Ok(proven) => proven.mark_fresh(step),
            Err(Unproven::Stale(why) | Unproven::Refused(why)) => {
                _ = step.condition(PLAN_FRESH, false, why)
            }
            Err(Unproven::Unrenderable(why)) => {
                step.condition(PLAN_FRESH, stanch_api::ConditionStatus::Unknown, why);
                // `pull-request` asks again at its own pace, and merges nothing meanwhile.
                return step.status.wake_at.clear(Function::Policy);
            }
            Err(Unproven::Setback(setback)) => {
                return step
                    .status
                    .wake_at
                    .set(Function::Policy, now + setback.wait().unwrap_or(RETRY));
            }
        }
        step.status.wake_at.clear(Function::Policy);
        step.look_again_at(now);
    };
    advance(context, request, record).await.map(drop)
}

/// The same edit, proven at the branch's head. `None` if an input is gone, which `pull-request` sees itself.
async fn reprove(
    context: &Context,
    request: &RemediationRequest,
) -> Result<Option<ProvenEdit>, Unproven> {
    let (cluster, spec) = (&context.cluster, &request.spec);
    let inputs = tokio::try_join!(
        read_settings(cluster),
        read_target(cluster, &spec.target_ref, spec.action.r#type())
    )?;
    let (Some(settings), Some(target)) = inputs else {
        return Ok(None);
    };
    let source = Source::find(cluster, &settings, &target).await?;
    let proven = source.prove(&source.head(cluster).await?, request).await?;
    if proven.is_same_as(&request.state().edits) {
        return Ok(Some(proven));
    }
    let message = format!("At {} the change needs a different edit.", proven.commit);
    Err(Unproven::Stale(Why::new("SourceChanged", message)))
}
