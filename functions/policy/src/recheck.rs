//! Doing the reads that [`recheck`] asks for, when `pull-request` wants a proof renewed.

use stanch_api::{Managed, RemediationRequest};
use stanch_decide::remediation::{
    phases::Step,
    proof::{self, Basis, ProvenEdit, Unproven},
    recheck::{self, Facts, Read},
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
    let (mut facts, base) = (Facts::default(), &planned.base_commit);
    loop {
        match recheck::outcome(planned, &status.edits, &facts) {
            Ok(outcome) => return outcome.map(Some),
            Err(Read::IsBaseKept) => facts.is_base_kept = Some(head.descends_from(base).await?),
            Err(Read::Proof) => facts.proof = Some(source.prove(&head, request).await),
            Err(Read::Place(edit)) => {
                let place = head.place_of(&edit, base).await?;
                facts.places.push((edit, place));
            }
        }
    }
}
