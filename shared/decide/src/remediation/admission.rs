//! Taking a request from Pending, or from NeedsIntervention, to PolicyChecked or a refusal.
//!
//! [`next`] asks for one fact at a time, the cheapest first, so a request that is denied or must
//! wait costs the Git host nothing.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{
    ConditionStatus, GitRepository, Managed, Reason, RemediationPhase as Phase, RemediationPolicy,
    RemediationRequest, RemediationSettings, names,
    request_condition::{PLAN_FRESH, POLICY_ALLOWED},
};

use super::{
    Delay, Target, Why,
    claims::Ledger,
    permission::{self, Denial, Scope},
    phases::{self, CARRY_ON, Step},
    plan,
    proof::{Basis, ProvenEdit, Unproven},
    source::Allowed,
};

/// A freed slot wakes the next in line, so this only covers a wake that was lost.
const SLOT_POLL: SignedDuration = SignedDuration::from_mins(5);

/// What this look has learnt. A field is `None` until it has been asked for.
#[derive(Default)]
pub struct Facts {
    pub policy: Option<Option<RemediationPolicy>>,
    /// With the other requests for it.
    pub target: Option<Option<(Target, Vec<RemediationRequest>)>>,
    pub settings: Option<Option<RemediationSettings>>,
    pub ledger: Option<Ledger>,
    /// The settings' entry for the repository that delivers the target.
    pub source: Option<Result<GitRepository, Unproven>>,
    pub basis: Option<Result<Basis, Unproven>>,
    pub proof: Option<Result<ProvenEdit, Unproven>>,
    /// The head of the policy's repository, for a target whose source is not known.
    pub policy_head: Option<Result<String, Unproven>>,
    /// The file there that most likely describes the target.
    pub likeliest_file: Option<Result<Option<String>, Unproven>>,
    /// What stood in the way when a slot was claimed.
    pub claim: Option<Result<(), Why>>,
}

/// Each fills the field of [`Facts`] that it is named after.
#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Policy,
    Target,
    Settings,
    Ledger,
    Source,
    Basis,
    Proof,
    PolicyHead(Box<GitRepository>),
    LikeliestFile,
}

pub enum Next {
    Read(Read),
    /// Only a request that is stored as Pending may claim a slot: see [`requeue`].
    Requeue,
    Claim,
    Finish(Outcome),
}

pub enum Outcome {
    Allowed(Box<Allowed>),
    End(Phase, Why),
    /// With what it was refused for, where only a new commit or delivery can change the answer.
    NeedsPerson(Why, Option<Basis>),
    NothingNew,
    InLine(Why),
    Delayed(Delay),
}

impl From<Read> for Next {
    fn from(read: Read) -> Self {
        Self::Read(read)
    }
}

impl From<Outcome> for Next {
    fn from(outcome: Outcome) -> Self {
        Self::Finish(outcome)
    }
}

impl From<Denial> for Next {
    fn from(denial: Denial) -> Self {
        Outcome::End(Phase::Denied, denial.into()).into()
    }
}

pub fn next(request: &RemediationRequest, facts: &Facts, now: Timestamp) -> Next {
    decide(request, facts, now).map_or_else(|next| next, Next::Finish)
}

fn decide(request: &RemediationRequest, facts: &Facts, now: Timestamp) -> Result<Outcome, Next> {
    if let Some(why) = phases::withdrawal(request, None) {
        return Ok(Outcome::End(Phase::Cancelled, why));
    }
    if let Some(why) = phases::expiry(request.state(), now) {
        return Ok(Outcome::End(Phase::Expired, why));
    }
    let policy = facts.policy.as_ref().ok_or(Read::Policy)?.as_ref();
    let policy = policy.ok_or_else(|| Denial::PolicyNotFound(request.spec.policy_ref.clone()))?;
    Scope::of(request).within(policy)?;
    let Some((target, history)) = facts.target.as_ref().ok_or(Read::Target)? else {
        return Ok(Outcome::End(
            Phase::Superseded,
            plan::target_replaced(request),
        ));
    };
    let review = permission::permit(request, policy, target, history, now)?;
    let Some(settings) = facts.settings.as_ref().ok_or(Read::Settings)? else {
        let message =
            "There are no RemediationSettings: create them, named default, with the repository.";
        return Ok(Outcome::NeedsPerson(
            Why::new(Reason::NoSettings, message),
            None,
        ));
    };
    let needs_person = request.state().phase == Phase::NeedsIntervention;
    if !needs_person
        && facts.proof.is_none()
        && let Some(obstacle) = facts.ledger.as_ref().ok_or(Read::Ledger)?.obstacle(request)
    {
        return Ok(Outcome::InLine(obstacle));
    }

    let allowed = &policy.spec.git_ops.repository_ref;
    let repository = match facts.source.as_ref().ok_or(Read::Source)? {
        Ok(repository) => repository,
        Err(Unproven::Refused(why)) if why.reason != Reason::RepositoryNotListed => {
            let mut listed = settings.spec.repositories.iter();
            return untraced(request, facts, listed.find(|it| it.name == *allowed), why);
        }
        Err(cause) => return Ok(Outcome::unproven(cause, None)),
    };
    if repository.name != *allowed {
        let (found, allowed) = (repository.name.clone(), allowed.clone());
        return Err(Denial::Repository { found, allowed }.into());
    }
    let basis = facts.basis.as_ref().ok_or(Read::Basis)?.as_ref();
    let basis = basis.map_err(|cause| Outcome::unproven(cause, None))?;
    if was_refused_for(request, basis) {
        return Ok(Outcome::NothingNew);
    }
    let proven = facts.proof.as_ref().ok_or(Read::Proof)?.as_ref();
    let proven = proven.map_err(|cause| Outcome::unproven(cause, Some(basis)))?;
    permission::permit_paths(policy, proven.edits.iter().map(|edit| edit.path.as_str()))?;

    if needs_person {
        return Err(Next::Requeue);
    }
    if let Err(obstacle) = facts.claim.as_ref().ok_or(Next::Claim)? {
        return Ok(Outcome::InLine(obstacle.clone()));
    }
    let allowed = Allowed::new(policy, repository, target, review, proven.clone());
    Ok(Outcome::Allowed(Box::new(allowed)))
}

fn was_refused_for(request: &RemediationRequest, basis: &Basis) -> bool {
    let status = request.state();
    status.phase == Phase::NeedsIntervention && Basis::last_tried(status).as_ref() == Some(basis)
}

/// Looks for a file to name in the policy's repository, the only one that the request may use. The
/// refusal stands whether or not the Git host helps with that.
fn untraced(
    request: &RemediationRequest,
    facts: &Facts,
    repository: Option<&GitRepository>,
    why: &Why,
) -> Result<Outcome, Next> {
    let Some(repository) = repository else {
        return Ok(Outcome::NeedsPerson(why.clone(), None));
    };
    let status = request.state();
    let is_told = status.phase == Phase::NeedsIntervention && status.reason == Some(why.reason);
    let without_file = |cause: &Unproven, tried| match cause {
        Unproven::Delayed(delay) if is_told => Outcome::Delayed(delay.clone()),
        Unproven::Delayed(_) => Outcome::NeedsPerson(why.clone(), None),
        _ => Outcome::NeedsPerson(why.clone(), tried),
    };
    let read_head = || Read::PolicyHead(Box::new(repository.clone()));
    let head = facts.policy_head.as_ref().ok_or_else(read_head)?.as_ref();
    let basis = Basis {
        commit: head.map_err(|cause| without_file(cause, None))?.clone(),
        // There is no delivery to tell one search from the next, so the refusal's words do.
        delivery_id: names::sha256_hex(why.message.as_bytes()),
    };
    if was_refused_for(request, &basis) {
        return Ok(Outcome::NothingNew);
    }
    let name = &repository.name;
    let hint = match facts.likeliest_file.as_ref().ok_or(Read::LikeliestFile)? {
        Ok(Some(file)) => format!("The likeliest file is {file}, in the repository {name}."),
        Ok(None) => format!("No file in the repository {name} seems to describe it."),
        Err(cause) => return Ok(without_file(cause, Some(basis))),
    };
    let hinted = Why::new(why.reason, format!("{} {hint}", why.message));
    Ok(Outcome::NeedsPerson(hinted, Some(basis)))
}

pub fn requeue(request: &mut RemediationRequest, now: Timestamp) {
    let why = Why::new(Reason::Provable, "The edit can now be proven.");
    Step::on(request, now)
        .enter(Phase::Pending, &why)
        .look_again_in(CARRY_ON);
}

impl Outcome {
    fn unproven(cause: &Unproven, tried: Option<&Basis>) -> Self {
        match cause.clone() {
            Unproven::Stale(why) => Self::End(Phase::Superseded, why),
            Unproven::Refused(why) | Unproven::Unrenderable(why) => {
                Self::NeedsPerson(why, tried.cloned())
            }
            Unproven::Delayed(delay) => Self::Delayed(delay),
        }
    }

    pub fn record(&self, request: &mut RemediationRequest, now: Timestamp) {
        let step = &mut Step::on(request, now);
        match self {
            Self::Allowed(allowed) => allowed.record(request, now),
            Self::End(phase, why) => {
                step.enter(*phase, why);
                match phase {
                    Phase::Denied => _ = step.condition(POLICY_ALLOWED, false, why),
                    Phase::Superseded => _ = step.condition(PLAN_FRESH, false, why),
                    _ => {}
                }
            }
            Self::NeedsPerson(why, tried) => {
                Basis::record(tried.as_ref(), step.status);
                step.enter(Phase::NeedsIntervention, why)
                    .condition(POLICY_ALLOWED, ConditionStatus::Unknown, why)
                    .poll();
            }
            // A person is still needed, and the reason for that must stay in sight.
            Self::Delayed(delay) if step.status.phase == Phase::NeedsIntervention => {
                step.look_again_in(
                    delay
                        .wait
                        .unwrap_or(phases::poll_interval(step.status, now)),
                );
            }
            Self::Delayed(delay) => _ = delay.record(step),
            Self::NothingNew => _ = step.poll(),
            Self::InLine(why) => {
                step.enter(Phase::Pending, why)
                    .condition(POLICY_ALLOWED, ConditionStatus::Unknown, why)
                    .look_again_in(SLOT_POLL);
            }
        }
    }

    /// Whether a slot may be free with nobody woken for it, once this is recorded over `before`.
    pub fn may_leave_a_slot_unused(&self, before: &RemediationRequest) -> bool {
        match self {
            // It holds no slot there, and may have been woken for one.
            Self::NeedsPerson(..) => true,
            // The slot may have been freed just before this request was seen to wait for it.
            Self::InLine(why) => before.state().reason != Some(why.reason),
            _ => false,
        }
    }
}
