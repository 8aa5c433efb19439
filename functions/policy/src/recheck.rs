//! Proving a fixed plan again after the target branch has moved.
//!
//! Comparing files is not enough: a commit can override the edited line, or start to share it,
//! from a file that the plan never touches.

use stanch_api::{Managed, Reason, RemediationRequest};
use stanch_decide::remediation::{
    Why,
    phases::Step,
    plan,
    proof::{self, Basis, ProvenEdit, Unproven},
};
use stanch_requests::{advance, read_settings, stand_down};
use stanch_runtime::{ClusterError, Context};

use crate::prove::{Source, delayed};

pub async fn look(context: &Context, request: &RemediationRequest) -> Result<(), ClusterError> {
    if !proof::is_asked(request.state()) {
        return Ok(());
    }
    let mut tried = None;
    let Some(outcome) = reprove(context, request, &mut tried).await.transpose() else {
        return stand_down(context, request).await;
    };
    let now = context.now();
    advance(context, request, |request| {
        proof::answer(&mut Step::on(request, now), &outcome, tried.as_ref())
    })
    .await
    .map(drop)
}

/// The same edit, proven at the branch's head, which is noted in `tried`.
/// `None` if an input is gone, which `pull-request` sees for itself.
async fn reprove(
    context: &Context,
    request: &RemediationRequest,
    tried: &mut Option<Basis>,
) -> Result<Option<ProvenEdit>, Unproven> {
    let (cluster, spec, status) = (&context.cluster, &request.spec, request.state());
    let (settings, object) =
        tokio::try_join!(read_settings(cluster), cluster.resolve(&spec.target_ref))
            .map_err(delayed)?;
    let (Some(settings), Some(object), Some(planned)) = (settings, object, &status.source) else {
        return Ok(None);
    };
    let source = Source::find(cluster, &settings, &object).await?;
    let head = source.head(cluster).await?;
    *tried = Some(source.basis(&head));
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
    let message = format!("At {} the change needs a different edit.", head.commit);
    Err(Unproven::Stale(Why::new(Reason::SourceChanged, message)))
}
