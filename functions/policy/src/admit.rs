//! Doing the reads and writes that [`admission`] asks for.

use stanch_api::{Reason, RemediationRequest};
use stanch_decide::remediation::{
    admission::{self, Facts, Next, Outcome, Read},
    proof::Unproven,
};
use stanch_remediation::Setback;
use stanch_requests::{advance, read_settings, read_target, requests_for};
use stanch_runtime::{ClusterError, Context};

use crate::{
    prove::{Head, Source},
    slots,
};

pub async fn look(context: &Context, mut request: RemediationRequest) -> Result<(), ClusterError> {
    let outcome = match take_steps(context, &mut request).await {
        Ok(Some(outcome)) => outcome,
        Ok(None) => return Ok(()),
        Err(Setback(delay)) => Outcome::Delayed(delay),
    };
    let now = context.now();
    advance(context, &request, |request| outcome.record(request, now)).await?;
    if outcome.may_leave_a_slot_unused(&request) {
        slots::hand_on(context).await?;
    }
    Ok(())
}

/// Gives `None` if another look has moved the request on.
async fn take_steps(
    context: &Context,
    request: &mut RemediationRequest,
) -> Result<Option<Outcome>, Setback> {
    let mut reader = Reader::default();
    loop {
        let now = context.now();
        match admission::next(request, &reader.facts, now) {
            Next::Read(read) => reader.read(context, request, read).await?,
            Next::Requeue => {
                match advance(context, request, |request| admission::requeue(request, now)).await? {
                    Some(pending) => *request = pending,
                    None => return Ok(None),
                }
            }
            Next::Claim => reader.facts.claim = Some(slots::claim(context, request).await?),
            Next::Finish(outcome) => return Ok(Some(outcome)),
        }
    }
}

/// The facts, and the connections by which later ones are read.
#[derive(Default)]
struct Reader {
    facts: Facts,
    source: Option<Source>,
    head: Option<Head>,
}

/// The decision asks for nothing that rests on a fact it has not got.
fn known<T>(fact: Option<T>) -> Result<T, Setback> {
    fact.ok_or_else(|| Setback::new(Reason::Invalid, &"a step of the admission came too early"))
}

/// Keeps what was read for the steps that follow, and gives the decision its part of it.
fn keep<T, F>(
    read: Result<T, Unproven>,
    kept: &mut Option<T>,
    fact: impl FnOnce(&T) -> F,
) -> Result<F, Unproven> {
    read.map(|read| fact(kept.insert(read)))
}

impl Reader {
    async fn read(
        &mut self,
        context: &Context,
        request: &RemediationRequest,
        read: Read,
    ) -> Result<(), Setback> {
        let (cluster, spec, facts) = (&context.cluster, &request.spec, &mut self.facts);
        let settings = known(facts.settings.as_ref().and_then(Option::as_ref));
        let target = known(facts.target.as_ref().and_then(Option::as_ref));
        let object = target.map(|(target, _)| &target.object);
        match read {
            Read::Policy => facts.policy = Some(cluster.get(None, &spec.policy_ref).await?),
            Read::Target => {
                let (target, mut history) = tokio::try_join!(
                    read_target(cluster, &spec.target_ref, spec.action.r#type()),
                    requests_for(cluster, &spec.target_ref)
                )?;
                history.retain(|other| other.metadata.uid != request.metadata.uid);
                facts.target = Some(target.map(|target| (target, history)));
            }
            Read::Settings => facts.settings = Some(read_settings(cluster).await?),
            Read::Ledger => facts.ledger = Some(slots::ledger(context, settings?.clone()).await?),
            Read::Source => {
                let found = Source::find(cluster, settings?, object?).await;
                facts.source = Some(keep(found, &mut self.source, |it| it.repository.clone()));
            }
            Read::Basis => {
                let source = known(self.source.as_ref())?;
                let head = source.head(cluster).await;
                facts.basis = Some(keep(head, &mut self.head, |head| source.basis(head)));
            }
            Read::Proof => {
                let (source, head) = known(self.source.as_ref().zip(self.head.as_ref()))?;
                facts.proof = Some(source.prove(head, request).await);
            }
            Read::PolicyHead(repository) => {
                let head = Head::read(cluster, &repository).await;
                facts.policy_head = Some(keep(head, &mut self.head, |head| head.commit.clone()));
            }
            Read::LikeliestFile => {
                let head = known(self.head.as_ref())?;
                facts.likeliest_file = Some(head.likeliest_file(cluster, request, object?).await);
            }
        }
        Ok(())
    }
}
