//! Taking a request from Pending, or from NeedsIntervention, to PolicyChecked or a refusal.

use jiff::SignedDuration;
use stanch_api::{
    ConditionStatus, GitRepository, Managed, Reason, RemediationPhase as Phase, RemediationPolicy,
    RemediationRequest,
    request_condition::{PLAN_FRESH, POLICY_ALLOWED},
};
use stanch_decide::remediation::{
    Target, Why,
    permission::{self, Denial, Scope},
    phases::{self, CARRY_ON, Step},
    plan,
    review::Review,
    source::Allowed,
};
use stanch_remediation::Setback;
use stanch_requests::{advance, read_settings, read_target, requests_for};
use stanch_runtime::{ClusterError, Context};

use crate::{
    prove::{Head, Source, Unproven},
    slots, untraced,
};

/// A freed slot wakes the next in line, so this only covers a wake that was lost.
const SLOT_POLL: SignedDuration = SignedDuration::from_mins(5);

/// Why a request does not go on to PolicyChecked now.
enum Stop {
    End(Phase, Why),
    /// With the commit and delivery that it was refused for, where only new ones can change the answer.
    NeedsPerson(Why, Option<(String, String)>),
    NothingNew,
    InLine(Why),
    Setback(Setback),
}

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Self {
        Self::End(Phase::Denied, denial.into())
    }
}

impl From<ClusterError> for Stop {
    fn from(error: ClusterError) -> Self {
        Self::Setback(error.into())
    }
}

impl Stop {
    fn of(unproven: Unproven, tried: Option<(String, String)>) -> Self {
        match unproven {
            Unproven::Stale(why) => Self::End(Phase::Superseded, why),
            Unproven::Refused(why) | Unproven::Unrenderable(why) => Self::NeedsPerson(why, tried),
            Unproven::Setback(setback) => Self::Setback(setback),
        }
    }

    fn record(&self, step: &mut Step) {
        match self {
            Self::End(Phase::Denied, why) => {
                step.enter(Phase::Denied, why)
                    .condition(POLICY_ALLOWED, false, why)
            }
            Self::End(Phase::Superseded, why) => step
                .enter(Phase::Superseded, why)
                .condition(PLAN_FRESH, false, why),
            Self::End(phase, why) => step.enter(*phase, why),
            Self::NeedsPerson(why, tried) => {
                (step.status.checked_commit, step.status.checked_delivery) = tried.clone().unzip();
                step.enter(Phase::NeedsIntervention, why)
                    .condition(POLICY_ALLOWED, ConditionStatus::Unknown, why)
                    .poll()
            }
            // A person is still needed, and the reason for that must stay in sight.
            Self::Setback(setback) if step.status.phase == Phase::NeedsIntervention => {
                match setback.0.wait {
                    Some(wait) => step.look_again_in(wait),
                    None => step.poll(),
                }
            }
            Self::NothingNew => step.poll(),
            Self::InLine(why) => step
                .enter(Phase::Pending, why)
                .condition(POLICY_ALLOWED, ConditionStatus::Unknown, why)
                .look_again_in(SLOT_POLL),
            Self::Setback(setback) => setback.0.record(step),
        };
    }
}

pub async fn look(context: &Context, mut request: RemediationRequest) -> Result<(), ClusterError> {
    let Err(stop) = admit(context, &mut request).await else {
        return Ok(());
    };
    let now = context.now();
    advance(context, &request, |request| {
        stop.record(&mut Step::on(request, now))
    })
    .await?;
    match stop {
        // It holds no slot there, and may have been woken for one that it now does not use.
        Stop::NeedsPerson(..) => slots::hand_on(context).await,
        // The slot may have been freed just before this request was seen to wait for it.
        Stop::InLine(why) if request.state().reason.as_ref() != Some(&why.reason) => {
            slots::hand_on(context).await
        }
        _ => Ok(()),
    }
}

/// The checks that need nothing from Git.
async fn permit(
    context: &Context,
    request: &RemediationRequest,
) -> Result<(RemediationPolicy, Target, Option<Review>), Stop> {
    let cluster = &context.cluster;
    let spec = &request.spec;
    let policy: Option<RemediationPolicy> = cluster.get(None, &spec.policy_ref).await?;
    let policy = policy.ok_or_else(|| Denial::PolicyNotFound(spec.policy_ref.clone()))?;
    Scope::of(request).within(&policy)?;

    let target = read_target(cluster, &spec.target_ref, spec.action.r#type()).await?;
    let target =
        target.ok_or_else(|| Stop::End(Phase::Superseded, plan::target_replaced(request)))?;
    let mut history = requests_for(cluster, &spec.target_ref).await?;
    history.retain(|other| other.metadata.uid != request.metadata.uid);
    let review = permission::permit(request, &policy, &target, &history, context.now())?;
    Ok((policy, target, review))
}

fn was_refused_for(request: &RemediationRequest, tried: Option<&(String, String)>) -> bool {
    let status = request.state();
    let checked = status
        .checked_commit
        .clone()
        .zip(status.checked_delivery.clone());
    status.phase == Phase::NeedsIntervention && checked.as_ref() == tried
}

/// The refusal stands whether or not the Git host helps to name a file.
async fn stop_untraced(
    context: &Context,
    repository: Option<&GitRepository>,
    request: &RemediationRequest,
    target: &Target,
    why: Why,
) -> Stop {
    let cluster = &context.cluster;
    let Some(repository) = repository else {
        return Stop::NeedsPerson(why, None);
    };
    let status = request.state();
    let is_told =
        status.phase == Phase::NeedsIntervention && status.reason.as_ref() == Some(&why.reason);
    let without_file = |cause, tried| match cause {
        Unproven::Setback(setback) if is_told => Stop::Setback(setback),
        Unproven::Setback(_) => Stop::NeedsPerson(why.clone(), None),
        _ => Stop::NeedsPerson(why.clone(), tried),
    };
    let head = match Head::read(cluster, repository).await {
        Ok(head) => head,
        Err(cause) => return without_file(cause, None),
    };
    // There is no delivery to tell one search from the next, so the refusal's words do.
    let tried = Some((
        head.commit.clone(),
        stanch_gitops::blob_id(why.message.as_bytes()),
    ));
    if was_refused_for(request, tried.as_ref()) {
        return Stop::NothingNew;
    }
    match untraced::with_likeliest_file(cluster, (repository, &head), request, target, &why).await {
        Ok(hinted) => Stop::NeedsPerson(hinted, tried),
        Err(cause) => without_file(cause, tried),
    }
}

async fn admit(context: &Context, request: &mut RemediationRequest) -> Result<(), Stop> {
    let cluster = &context.cluster;
    if let Some(why) = phases::withdrawal(request) {
        return Err(Stop::End(Phase::Cancelled, why));
    }
    if let Some(why) = phases::expiry(request.state(), context.now()) {
        return Err(Stop::End(Phase::Expired, why));
    }
    let (policy, target, review) = permit(context, request).await?;
    let settings = read_settings(cluster).await?;
    let no_settings = || {
        Why::new(
            Reason::NoSettings,
            "There are no RemediationSettings: create them, named default, with the repository.",
        )
    };
    let settings = settings.ok_or_else(|| Stop::NeedsPerson(no_settings(), None))?;
    let needs_person = request.state().phase == Phase::NeedsIntervention;
    // Waiting costs the Git host nothing: the proof is made when it can be used.
    if !needs_person
        && let Some(obstacle) = slots::ledger(context, settings.clone())
            .await?
            .obstacle(request)
    {
        return Err(Stop::InLine(obstacle));
    }

    let allowed = &policy.spec.git_ops.repository_ref;
    let source = match Source::find(cluster, &settings, &target).await {
        Err(Unproven::Refused(why)) if why.reason != Reason::RepositoryNotListed => {
            let mut repositories = settings.spec.repositories.iter();
            let repository = repositories.find(|entry| entry.name == *allowed);
            return Err(stop_untraced(context, repository, request, &target, why).await);
        }
        found => found.map_err(|cause| Stop::of(cause, None))?,
    };
    let repository = source.repository;
    if repository.name != *allowed {
        return Err(Denial::Repository {
            found: repository.name.clone(),
            allowed: allowed.clone(),
        }
        .into());
    }
    let head = source
        .head(cluster)
        .await
        .map_err(|cause| Stop::of(cause, None))?;
    let tried = Some((head.commit.clone(), source.delivery_id().to_owned()));
    if was_refused_for(request, tried.as_ref()) {
        return Err(Stop::NothingNew);
    }
    let proven = source
        .prove(&head, request)
        .await
        .map_err(|cause| Stop::of(cause, tried))?;
    permission::permit_paths(&policy, proven.edits.iter().map(|edit| edit.path.as_str()))?;

    if needs_person {
        let (why, now) = (
            Why::new(Reason::Provable, "The edit can now be proven."),
            context.now(),
        );
        let pending = advance(context, request, |request| {
            Step::on(request, now)
                .enter(Phase::Pending, &why)
                .look_again_in(CARRY_ON);
        });
        let Some(pending) = pending.await? else {
            return Ok(());
        };
        *request = pending;
    }
    if let Some(obstacle) = slots::claim(context, request).await? {
        return Err(Stop::InLine(obstacle));
    }
    let (allowed, now) = (
        Allowed {
            policy: &policy,
            repository,
            target: &target,
            review,
            proven,
        },
        context.now(),
    );
    advance(context, request, |request| allowed.record(request, now)).await?;
    Ok(())
}
