//! One look at a request that has, or is about to have, a pull request.

use std::sync::Arc;

use stanch_api::{
    Function, GitRepository, Managed, Reason, RemediationPolicy, RemediationRequest,
    RemediationSettings, ResolvedSource, request_condition::PLAN_FRESH,
};
use stanch_decide::remediation::{
    Target, Why,
    follow::{self, Ending},
    phases::{CARRY_ON, Step},
    plan,
};
use stanch_forge::{Access, Forge, PullRequest, PullRequestState};
use stanch_gitops::same_repository;
use stanch_remediation::{PauseGuard, Setback, connect};
use stanch_requests::{ClusterObjects, advance, read_settings};
use stanch_runtime::{ClusterError, Context};

use crate::{close, finalizer};

/// A request, kept current as it is written, and the repository that its plan was made for.
pub struct Session<'a> {
    pub context: &'a Context,
    pub request: &'a mut RemediationRequest,
    pub source: ResolvedSource,
    pub repository: GitRepository,
    pub forge: Arc<dyn Forge>,
    pub guard: PauseGuard<'a>,
    delivery_id: Option<String>,
}

/// Writes a step. If the request leaves this function, it keeps a wake until the finalizer is off.
pub async fn write(
    context: &Context,
    request: &mut RemediationRequest,
    change: impl Fn(&mut Step) + Send + Sync,
) -> Result<(), ClusterError> {
    let now = context.now();
    let written = advance(context, request, |request| {
        let step = &mut Step::on(request, now);
        change(step);
        if step.status.owner() != Some(Function::PullRequest) {
            step.status
                .wake_at
                .set(Function::PullRequest, now + CARRY_ON);
        }
    });
    // Going on from a status that was not written could undo what its writer decided.
    *request = written
        .await?
        .ok_or_else(|| ClusterError::Conflict("the request changed meanwhile".into()))?;
    Ok(())
}

impl Session<'_> {
    pub async fn write(&mut self, change: impl Fn(&mut Step) + Send + Sync) -> Result<(), Setback> {
        Ok(write(self.context, self.request, change).await?)
    }

    /// Whether the plan is proven at the target branch's head. If not, `policy` is asked to do that.
    pub async fn is_proven_at(&mut self, head: Option<String>) -> Result<bool, Setback> {
        let status = self.request.state();
        let was_tried = head.is_some()
            && head == status.checked_commit
            && self.delivery_id == status.checked_delivery;
        let is_proven = was_tried && status.conditions.is_true(PLAN_FRESH);
        if !was_tried && self.request.wake_at().get(Function::Policy).is_none() {
            self.write(|step| step.status.wake_at.set(Function::Policy, step.now))
                .await?;
        }
        Ok(is_proven)
    }

    async fn find_pull_request(&self) -> stanch_forge::Result<Option<PullRequest>> {
        match &self.request.state().pull_request {
            Some(known) => self.forge.pull_request(known.number).await.map(Some),
            None if finalizer::is_set(self.request) => {
                self.forge
                    .find_pull_request(&self.request.branch(), &self.source.target_branch)
                    .await
            }
            None => Ok(None),
        }
    }
}

pub async fn look(context: &Context, request: &mut RemediationRequest) -> Result<(), Setback> {
    let settings = read_settings(&context.cluster).await?;
    let paused = settings
        .as_ref()
        .is_some_and(|settings| settings.spec.paused);
    let (changed, delivery_id) = match current_inputs(context, request, settings.as_ref()).await? {
        Ok(delivery_id) => (None, delivery_id),
        Err(changed) => (Some(changed), None),
    };
    let ending = follow::ending(request, changed, paused, context.now());

    if let Some(ending) = ending
        .as_ref()
        .filter(|_| !finalizer::is_set(request) && request.state().pull_request.is_none())
    {
        return Ok(write(context, request, |step| close::record(step, ending)).await?);
    }
    let repository = settings
        .as_ref()
        .and_then(|settings| plan::recorded_repository(request, settings));
    let (Some(repository), Some(source)) = (repository.cloned(), request.state().source.clone())
    else {
        let why = Why::new(
            Reason::RepositoryChanged,
            "The repository is no longer in the RemediationSettings.",
        );
        let ending = ending.unwrap_or(Ending {
            phase: stanch_api::RemediationPhase::Superseded,
            why,
        });
        return Ok(close::abandon(
            context,
            request,
            ending,
            "its repository is no longer listed",
        )
        .await?);
    };
    let forge = connect(&context.cluster, &repository, Access::Write).await?;
    let mut session = Session {
        context,
        request,
        source,
        repository,
        forge,
        guard: PauseGuard(&context.cluster),
        delivery_id,
    };

    let pull = session.find_pull_request().await?;
    if let Some(pull) = pull
        .as_ref()
        .filter(|_| session.request.state().pull_request.is_none())
    {
        session.adopt(pull).await?;
    }
    match (pull, ending) {
        (Some(pull), _) if pull.state == PullRequestState::Merged => session.merged(&pull).await,
        (Some(pull), ending) if pull.state == PullRequestState::Closed => {
            session.found_closed(&pull, ending).await
        }
        (pull, Some(ending)) => session.close(pull, &ending).await,
        (Some(pull), None) => session.follow(&pull).await,
        (None, None) if paused => Err(stanch_forge::Error::Paused.into()),
        (None, None) => session.open().await,
    }
}

/// The input of the plan that has changed or, if none has, the id of the target's delivery.
async fn current_inputs(
    context: &Context,
    request: &RemediationRequest,
    settings: Option<&RemediationSettings>,
) -> Result<Result<Option<String>, Why>, Setback> {
    let (cluster, spec) = (&context.cluster, &request.spec);
    let (policy, object) = tokio::try_join!(
        cluster.get::<RemediationPolicy>(None, &spec.policy_ref),
        cluster.resolve(&spec.target_ref)
    )?;
    let target = object.map(Target::bare);
    let changed = plan::changed_input(request, policy.as_ref(), settings, target.as_ref());
    let status = request.state();
    let (None, Some(target), Some(source), Some(recorded)) =
        (&changed, target, &status.source, &status.plan_repository)
    else {
        return Ok(changed.map_or(Ok(None), Err));
    };
    let moved = |how: String| {
        Err(Why::new(
            Reason::SourceChanged,
            format!("The target is no longer delivered as it was: {how}."),
        ))
    };
    Ok(
        match stanch_gitops::origin(&ClusterObjects(cluster), &target.object).await {
            Ok(delivery) => {
                let is_same = same_repository(&delivery.repository_url, &recorded.url)
                    && delivery
                        .branch
                        .as_ref()
                        .is_none_or(|branch| *branch == source.target_branch)
                    && Some(delivery.deliverer.to_string()) == source.delivered_by;
                if is_same {
                    Ok(Some(delivery.settings_id))
                } else {
                    moved(format!(
                        "it now comes through {}, from another source",
                        delivery.deliverer
                    ))
                }
            }
            Err(stanch_gitops::Error::Refused(refusal)) => moved(refusal.message),
            // Unknown, so nothing merges; but a merge or a cancellation must still be seen.
            Err(stanch_gitops::Error::Transient(_)) => Ok(None),
        },
    )
}
