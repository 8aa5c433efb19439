//! Moving a request between phases, with the deadline and the wakes that each move implies.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    ConditionStatus, Decision, Function, Incident, Managed, Reason, RemediationPhase as Phase,
    RemediationRequest, RemediationRequestStatus,
};
use stanch_redact::Redacted;

use super::Why;

pub(super) const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const DAY: SignedDuration = SignedDuration::from_hours(24);
pub const REVIEW_TIME: SignedDuration = SignedDuration::from_hours(72);
pub const REMIND_AFTER: SignedDuration = SignedDuration::from_hours(48);
/// How long a function has to finish a step that it goes on with in the same invocation. After a
/// crash, this is when the step is taken up again.
pub const CARRY_ON: SignedDuration = SignedDuration::from_secs(30);

const SHORTEST_POLL: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_POLL: SignedDuration = SignedDuration::from_mins(5);
const MAX_MESSAGE_BYTES: usize = 4096;

/// One look at a request: the changes that it makes to the status, all at one time.
pub struct Step<'a> {
    pub status: &'a mut RemediationRequestStatus,
    pub now: Timestamp,
    verification_timeout: SignedDuration,
}

impl<'a> Step<'a> {
    pub fn on(request: &'a mut RemediationRequest, now: Timestamp) -> Self {
        request.mark_observed();
        let verification_timeout = request.spec.verification.timeout.0;
        let mut step = Self {
            status: request.state_mut(),
            now,
            verification_timeout,
        };
        if step.status.phase_since.is_none() {
            step.start_phase();
        }
        step
    }

    fn start_phase(&mut self) {
        self.status.phase_since = Some(Time(self.now));
        let allowed = match self.status.phase {
            // A slot may be held by a whole review, and then by the one before this in the line.
            Phase::Pending | Phase::NeedsIntervention => Some(WEEK),
            Phase::PolicyChecked | Phase::PRCreated => Some(DAY),
            Phase::AwaitingApproval | Phase::AutoMergeQueued => Some(REVIEW_TIME),
            Phase::WaitingForDelivery | Phase::Verifying if self.status.deadline.is_some() => {
                return;
            }
            Phase::Merged | Phase::WaitingForDelivery | Phase::Verifying => {
                Some(self.verification_timeout)
            }
            _ => None,
        };
        self.status.deadline = allowed.map(|time| Time(self.now + time));
    }

    /// Enters a phase, or stays in it with a new reason, and hands the request to its owner.
    pub fn enter(&mut self, phase: Phase, why: &Why) -> &mut Self {
        self.explain(why);
        let (from, last_owner) = (self.status.phase, self.status.owner());
        if from == phase {
            return self;
        }
        self.status.phase = phase;
        self.start_phase();
        let owner = self.status.owner();
        let wakes = &mut self.status.wake_at;
        last_owner.inspect(|&function| wakes.clear(function));
        owner.inspect(|&function| wakes.set(function, self.now));
        let frees_claim = phase.is_terminal() || phase == Phase::NeedsIntervention;
        // A Pending request may have been the one woken for a free slot, and must pass that on.
        if frees_claim && (phase.is_terminal() || from != Phase::Pending) {
            wakes.set(Function::Policy, self.now);
        }
        if frees_claim
            || matches!(
                phase,
                Phase::AwaitingApproval | Phase::AutoMergeQueued | Phase::Merged
            )
        {
            wakes.set(Function::Triage, self.now);
        }
        self
    }

    pub fn explain(&mut self, why: &Why) -> &mut Self {
        self.status.reason = Some(why.reason);
        self.status.message = Some(Redacted::new(&why.message).truncated(MAX_MESSAGE_BYTES));
        self
    }

    /// Has news that comes with no change of phase carried to the incident.
    pub fn tell_triage(&mut self) {
        self.status.wake_at.set(Function::Triage, self.now);
    }

    pub fn condition(
        &mut self,
        r#type: &str,
        holds: impl Into<ConditionStatus>,
        why: &Why,
    ) -> &mut Self {
        self.status
            .conditions
            .set(r#type, holds, why.reason.as_str(), &why.message, self.now);
        self
    }

    /// Has the owner look again at `at`, or at the deadline if that comes first.
    pub fn look_again_at(&mut self, at: Timestamp) -> &mut Self {
        let deadline = self
            .status
            .deadline
            .as_ref()
            .map(|time| time.0)
            .filter(|&time| time > self.now);
        if let Some(owner) = self.status.owner() {
            self.status
                .wake_at
                .set(owner, deadline.map_or(at, |deadline| at.min(deadline)));
        }
        self
    }

    pub fn look_again_in(&mut self, wait: SignedDuration) -> &mut Self {
        self.look_again_at(self.now + wait)
    }

    /// Looks again with back-off: the longer nothing has happened, the less often.
    pub fn poll(&mut self) -> &mut Self {
        self.look_again_in(poll_interval(self.status, self.now))
    }

    /// Keeps at least `time` before the deadline, for a wait that is not the request's fault.
    pub fn keep_time(&mut self, time: SignedDuration) -> &mut Self {
        let least = self.now + time;
        self.status.deadline = self
            .status
            .deadline
            .take()
            .map(|deadline| Time(deadline.0.max(least)));
        self
    }
}

pub fn time_in_phase(status: &RemediationRequestStatus, now: Timestamp) -> SignedDuration {
    status
        .phase_since
        .as_ref()
        .map_or(SignedDuration::ZERO, |since| now.duration_since(since.0))
}

pub fn poll_interval(status: &RemediationRequestStatus, now: Timestamp) -> SignedDuration {
    (time_in_phase(status, now) / 2).clamp(SHORTEST_POLL, LONGEST_POLL)
}

pub fn is_overdue(status: &RemediationRequestStatus, now: Timestamp) -> bool {
    status
        .deadline
        .as_ref()
        .is_some_and(|deadline| deadline.0 <= now)
}

/// Why a request that a person cancelled or deleted ends. Rejecting its `incident` cancels it too.
pub fn withdrawal(request: &RemediationRequest, incident: Option<&Incident>) -> Option<Why> {
    if !request.is_withdrawn() {
        return None;
    }
    let verdict = incident.and_then(|incident| incident.state().verdict.as_ref());
    let message = match verdict.filter(|verdict| verdict.decision == Decision::Rejected) {
        Some(verdict) => {
            let by = verdict.by.as_deref().unwrap_or("A person");
            match verdict.note.as_deref().filter(|note| !note.is_empty()) {
                Some(note) => format!("{by} rejected the incident's diagnosis: \"{note}\""),
                None => format!("{by} rejected the incident's diagnosis."),
            }
        }
        None if request.metadata.deletion_timestamp.is_some() => "The request was deleted.".into(),
        None => "The request was cancelled.".into(),
    };
    Some(Why::new(Reason::Withdrawn, message))
}

/// Why a request that has reached its deadline ends.
pub fn expiry(status: &RemediationRequestStatus, now: Timestamp) -> Option<Why> {
    let last = status.message.as_deref().unwrap_or_default();
    let message = format!(
        "The request was still {} at its deadline. {last}",
        status.phase
    );
    is_overdue(status, now).then(|| Why::new(Reason::DeadlineExceeded, message))
}

/// Whether a request is open or ended within the week for which it bears on new ones.
pub fn is_recent(status: &RemediationRequestStatus, now: Timestamp) -> bool {
    !status.phase.is_terminal() || time_in_phase(status, now) < WEEK
}
