//! The Incident state machine: a snapshot in, the next status out.

mod gate;
#[cfg(test)]
mod health_tests;
mod metadata;
mod owned;
mod policy_change;
mod quiet;
mod recovery;
#[cfg(test)]
mod recovery_tests;
mod replaced;
mod requests;
#[cfg(test)]
pub(crate) mod tests;

pub use gate::{Endpoint, Model, needs_model};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use metadata::metadata_patch;
pub use owned::Owned;
pub use policy_change::{POLICY_CHANGED, may_be_allowed_now};
pub use quiet::{Health, is_due_for_health_check};
pub use recovery::{
    Vitals, has_relapsed, is_about_pods, is_recovered, may_relapse, needs_vitals, template_of,
};
pub use replaced::{ENDS_BY_ITSELF, LiveSubject, is_replaced, needs_subject};
pub use requests::to_cancel;
use stanch_api::{
    Decision, Function, Incident, IncidentPhase as Phase, IncidentStatus, InvestigationPolicySpec,
    MAX_TIMELINE, Managed, NotificationChannel, Outcome, RemediationPolicy, RemediationRequest,
    Silence, TimelineEntry, Verdict, incident_condition as condition, names,
};
use stanch_redact::Redacted;

use crate::notify;

/// Changes wake an incident themselves. This look only makes up for one that was missed.
const OPEN_RECHECK: SignedDuration = SignedDuration::from_hours(1);
/// The least time between an analysis that awaits evidence and the next.
const MIN_RELOOK: SignedDuration = SignedDuration::from_secs(5);
/// The reason of the Reinvestigated condition when an incident is looked at before its cooldown ends.
pub const NEW_EVIDENCE: &str = "NewEvidence";
const MAX_COOLDOWN: SignedDuration = SignedDuration::from_hours(24);
const MAX_ENTRY_BYTES: usize = 1024;

/// Everything besides the incident that decides its next step.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub policy: InvestigationPolicySpec,
    /// Read only where [`needs_model`].
    pub model: Model,
    /// The names of the active SensitiveDataFindings on the subject.
    pub findings: Vec<String>,
    pub requests: Vec<RemediationRequest>,
    pub silences: Vec<Silence>,
    pub channels: Vec<NotificationChannel>,
    /// The channels that the incident's SREWatch names.
    pub named_channels: Vec<String>,
    /// Read only where [`notify::Profile::is_needed`].
    pub profile: Option<notify::Profile>,
    /// Read only where [`is_due_for_health_check`].
    pub health: Option<Health>,
    /// Read only where [`needs_vitals`].
    pub vitals: Option<Vitals>,
    /// The [`template_of`] the subject. Read only where [`has_relapsed`].
    pub template: Option<String>,
    /// Read only where [`needs_subject`]. `None` if there is no such object, or it may not be read.
    pub subject: Option<LiveSubject>,
    /// Read only where the status has a `policyBasis`.
    pub remediation_policies: Vec<RemediationPolicy>,
}

/// Moves the incident's status on as far as one write may, and returns what has newly happened.
pub fn advance(
    incident: &mut Incident,
    around: &Surroundings,
    now: Timestamp,
) -> Vec<TimelineEntry> {
    let (was, was_recovered) = (incident.state().phase, is_recovered(incident));
    let mut step = Step {
        incident,
        around,
        now,
        happened: Vec::new(),
    };
    step.run();
    step.plan_recovery();
    let happened = step.happened;
    let change = match incident.state().phase {
        Phase::Resolved if was != Phase::Resolved => notify::Change::Closed,
        _ if happened.is_empty() => notify::Change::None,
        _ => notify::Change::Moved,
    };
    let audience = notify::Audience {
        channels: &around.channels,
        named: &around.named_channels,
        profile: around.profile.as_ref(),
    };
    notify::announce(incident, audience, change, now);
    let is_planned = incident.wake_at().get(Function::Notify).is_some();
    let is_known = !incident.state().notifications.is_empty();
    if is_recovered(incident) != was_recovered && is_known && !is_planned {
        incident.wake_at_mut().set(Function::Notify, now);
    }
    happened
}

/// `detect` creates an incident and then fills in its status. Until then there is nothing to judge.
pub fn is_unborn(incident: &Incident) -> bool {
    let status = incident.state();
    status.severity.is_none() && status.phase == Phase::Detected && status.verdict.is_none()
}

/// Whether `detect` crashed between making the incident and filling it in, and the symptom, which
/// would have completed it, never came again.
pub fn is_abandoned(incident: &Incident, now: Timestamp) -> bool {
    let meta = &incident.metadata;
    is_unborn(incident)
        && meta
            .annotations
            .as_ref()
            .is_some_and(|all| all.contains_key(stanch_api::names::FIRST_DETECTOR_ANNOTATION))
        && meta
            .creation_timestamp
            .as_ref()
            .is_some_and(|created| created.0 + stanch_api::HALF_MADE_FOR <= now)
}

/// Whether the incident has been kept for as long as its policy says, and may be deleted.
pub fn is_expired(incident: &Incident, around: &Surroundings, now: Timestamp) -> bool {
    let status = incident.state();
    let ends = retention_ends(status, &around.policy);
    // With no retention at all, its last message would otherwise never be sent.
    let grace = if status.unsent {
        OPEN_RECHECK
    } else {
        SignedDuration::ZERO
    };
    status.phase == Phase::PostMortemed
        && !requests::any_unfinished(&around.requests)
        && ends.is_some_and(|ends| ends + grace <= now)
}

/// Whether a changed policy, budget or endpoint moves the incident on sooner than it has planned.
pub fn is_affected(
    incident: &Incident,
    policy: &InvestigationPolicySpec,
    model: &Model,
    now: Timestamp,
) -> bool {
    let status = incident.state();
    if status.phase.is_closed() {
        return retention_ends(status, policy) < status.wake_at.get(Function::Triage);
    }
    if is_unborn(incident) || matches!(status.phase, Phase::Investigating | Phase::Hypothesized) {
        return false;
    }
    let is_blocked = status
        .conditions
        .is_true(condition::SENSITIVE_DATA_BLOCKING);
    let mut trial = Step {
        incident: &mut incident.clone(),
        around: &Surroundings {
            policy: policy.clone(),
            model: model.clone(),
            findings: Vec::from_iter(is_blocked.then(String::new)),
            ..Surroundings::default()
        },
        now,
        happened: Vec::new(),
    };
    trial.pass_gate();
    !trial.happened.is_empty()
}

/// When a closed incident leaves its present phase.
fn retention_ends(status: &IncidentStatus, policy: &InvestigationPolicySpec) -> Option<Timestamp> {
    let mut days = policy.closed_incident_retention_days;
    if status.phase == Phase::PostMortemed {
        days += policy.post_mortem_retention_days;
    }
    Some(status.resolved_at.as_ref()?.0 + SignedDuration::from_hours(24 * i64::from(days)))
}

struct Step<'a> {
    incident: &'a mut Incident,
    around: &'a Surroundings,
    now: Timestamp,
    happened: Vec<TimelineEntry>,
}

impl Step<'_> {
    fn run(&mut self) {
        self.incident.mark_observed();
        self.incident.wake_at_mut().clear(Function::Triage);
        let was = self.status().phase;
        self.note_arrival();
        // A request can finish before the investigation that made it has ended.
        let retry = (was != Phase::Investigating)
            .then(|| self.follow_requests())
            .flatten();
        self.note_recovery();
        if was.is_closed() {
            return self.retain();
        }
        if let Some(verdict) = self.status().verdict.clone().or_else(|| self.fixed()) {
            return self.resolve(verdict);
        }
        self.note_replacement();
        match was {
            Phase::Hypothesized => self.reconsider(retry),
            Phase::Investigating => {}
            _ => self.pass_gate(),
        }
        self.note_hold();
        self.look_again_at(self.now + OPEN_RECHECK);
        if let Some(verdict) = self.quiet().filter(|_| self.status().phase == was) {
            self.resolve(verdict);
        }
    }

    fn status(&self) -> &IncidentStatus {
        self.incident.state()
    }

    fn status_mut(&mut self) -> &mut IncidentStatus {
        self.incident.state_mut()
    }

    fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: impl AsRef<str>) {
        let now = self.now;
        let conditions = &mut self.status_mut().conditions;
        conditions.set(r#type, holds, reason, message, now);
    }

    /// Turns a condition false, without adding one that never held.
    fn unset(&mut self, r#type: &str, reason: &str, message: &str) {
        if self.status().conditions.is_true(r#type) {
            self.set(r#type, false, reason, message);
        }
    }

    fn look_again_at(&mut self, at: Timestamp) {
        let planned = self.status().wake_at.get(Function::Triage);
        let at = planned.map_or(at, |planned| planned.min(at)).max(self.now);
        self.incident.wake_at_mut().set(Function::Triage, at);
    }

    fn record(&mut self, reason: &str, message: impl AsRef<str>) {
        let entry = TimelineEntry {
            at: Time(self.now),
            reason: reason.to_owned(),
            message: Redacted::new(message).truncated(MAX_ENTRY_BYTES),
        };
        self.happened.push(entry.clone());
        let timeline = &mut self.status_mut().timeline;
        timeline.push(entry);
        if timeline.len() > MAX_TIMELINE {
            // The first entry says how it began.
            timeline.remove(1);
        }
    }

    fn enter(&mut self, phase: Phase, why: impl AsRef<str>) {
        self.status_mut().phase = phase;
        self.record(&phase.to_string(), why);
    }

    /// Records the phases that others have moved the incident to.
    fn note_arrival(&mut self) {
        if self.status().timeline.is_empty() {
            let spec = &self.incident.spec;
            let what = format!("{} on {}", spec.reason, spec.subject);
            self.set(condition::DETECTED, true, "SignalsReceived", &what);
            self.record(&Phase::Detected.to_string(), what);
        }
        let phase = self.status().phase;
        let phases = Phase::ALL.map(|phase| phase.to_string());
        let mut entries = self.status().timeline.iter().rev();
        let recorded = entries.find(|entry| phases.contains(&entry.reason));
        if recorded.is_some_and(|entry| entry.reason == phase.to_string()) {
            return;
        }
        let hypothesis = self.status().hypothesis.as_ref();
        let cause = hypothesis.filter(|_| phase == Phase::Hypothesized);
        let why = cause.map_or("Set by hand".into(), |found| found.cause.clone());
        self.enter(phase, why);
        if phase == Phase::Hypothesized
            && self.status().outcome == Some(Outcome::Escalated)
            && let Some((why, _)) = self.muted()
        {
            self.set(condition::SILENCED, true, "ProposalsMuted", why);
        }
    }

    /// Why no fix may be proposed, and when that ends by itself.
    fn muted(&self) -> Option<(String, Option<Timestamp>)> {
        if self.incident.is_held() {
            return Some(("a person holds the incident".to_owned(), None));
        }
        let silence = Silence::muting(&self.around.silences, self.incident, self.now)?;
        Some((silence.describe(), Some(silence.spec.until.0)))
    }

    fn note_hold(&mut self) {
        match (
            self.incident.is_held(),
            self.status().conditions.is_true(condition::HELD),
        ) {
            (true, false) => {
                let message = "A person holds the incident";
                self.set(condition::HELD, true, "HumanOverride", message);
                self.record("Held", message);
            }
            (false, true) => {
                let message = "A person released the incident";
                self.set(condition::HELD, false, "Released", message);
                self.record("Released", message);
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, why: &str) {
        self.enter(Phase::Investigating, why);
        self.unset(condition::SILENCED, "Ended", "Proposals are allowed again");
        let now = self.now;
        let status = self.status_mut();
        status.dispatched_at = Some(Time(now));
        status.investigator = None;
        status.wake_at.set(Function::Investigate, now);
    }

    fn reinvestigate(&mut self, reason: &str, why: &str) {
        self.set(condition::REINVESTIGATED, true, reason, why);
        self.dispatch(why);
    }

    /// Decides whether a Hypothesized incident is investigated again.
    fn reconsider(&mut self, retry: Option<requests::Retry>) {
        if self.incident.is_held() || is_replaced(self.incident) {
            return;
        }
        if let Some(retry) = retry {
            return self.reinvestigate(retry.reason, &retry.why);
        }
        if self.incident.is_marked(names::REINVESTIGATE_ANNOTATION) {
            return self.reinvestigate("Requested", "A person asked for a new investigation");
        }
        if requests::any_unfinished(&self.around.requests) {
            return;
        }
        if self.status().conditions.is_true(condition::SILENCED) {
            return match self.muted() {
                Some((_, until)) => until.into_iter().for_each(|at| self.look_again_at(at)),
                None => self.reinvestigate("SilenceEnded", "A fix may be proposed again"),
            };
        }
        if self.follow_policy() {
            return;
        }
        match self.early_look() {
            Some(at) if at > self.now => return self.look_again_at(at),
            Some(_) => {
                return self.reinvestigate(
                    NEW_EVIDENCE,
                    "There is evidence that the last analysis lacked",
                );
            }
            None => {}
        }
        match self.cooldown_end() {
            Some(end) if end > self.now => self.look_again_at(end),
            // Without the model, a new investigation would only overwrite its answer with none.
            Some(_) if self.can_be_investigated() => {
                *self.status_mut().reinvestigations.get_or_insert(0) += 1;
                self.reinvestigate("NewSignals", "The symptom went on after the last analysis");
            }
            _ => {}
        }
    }

    /// When an escalation that awaits evidence is due another look, if the symptom has occurred since.
    /// The waits grow, and after one cooldown of them the usual pace returns.
    fn early_look(&self) -> Option<Timestamp> {
        let status = self.status();
        let awaiting = status.conditions.get(condition::AWAITING_EVIDENCE);
        let awaiting =
            awaiting.filter(|_| status.conditions.is_true(condition::AWAITING_EVIDENCE))?;
        let analysed = status.last_analysis_time.as_ref()?.0;
        let waited = analysed.duration_since(awaiting.last_transition_time.0);
        (status.last_seen > status.dispatched_at && waited < self.around.policy.cooldown.0)
            .then(|| analysed + MIN_RELOOK.max(waited / 2))
    }

    /// When the signals that came after the last analysis are due another, if there are any.
    fn cooldown_end(&self) -> Option<Timestamp> {
        let status = self.status();
        let analysed = status.last_analysis_time.as_ref()?.0;
        let settled = match &status.remediation {
            // Whoever stopped the fix does not want it back half an hour later.
            Some(request) if request.phase == stanch_api::RemediationPhase::Cancelled => {
                return None;
            }
            Some(request) => request.since.0.max(analysed),
            None => analysed,
        };
        let cooldown = self.around.policy.cooldown.0;
        let doubled = cooldown.saturating_mul(1 << status.reinvestigations.unwrap_or(0).min(16));
        (status.last_seen.as_ref()?.0 > settled)
            .then(|| analysed + doubled.min(MAX_COOLDOWN.max(cooldown)))
    }

    fn may_resolve_itself(&self) -> bool {
        self.around.policy.auto_resolve
            && self.status().phase != Phase::ManualReviewRequired
            && !self.incident.is_held()
    }

    fn resolve(&mut self, verdict: Verdict) {
        let Verdict { decision, by, note } = &verdict;
        let by = by.as_ref().map(|by| format!(" by {by}"));
        let note = note.as_ref().map(|note| format!(": {note}"));
        let summary = [Some(decision.to_string()), by, note];
        let summary: String = summary.into_iter().flatten().collect();
        if matches!(decision, Decision::Confirmed | Decision::Rejected) {
            let reason = decision.to_string();
            self.set(condition::VERDICT_RECEIVED, true, &reason, &summary);
        }
        self.enter(Phase::Resolved, summary);
        let status = self.status_mut();
        status.verdict = Some(verdict);
        status.investigator = None;
        status.wake_at.clear(Function::Investigate);
        status.wake_at.clear(Function::Triage);
        self.plan_retention();
    }

    fn plan_retention(&mut self) -> Timestamp {
        let now = self.now;
        self.status_mut().resolved_at.get_or_insert(Time(now));
        let ends = retention_ends(self.status(), &self.around.policy).unwrap_or(now);
        let is_waiting = ends <= now
            && self.status().phase == Phase::PostMortemed
            && !is_expired(self.incident, self.around, now);
        self.look_again_at(if is_waiting { now + OPEN_RECHECK } else { ends });
        ends
    }

    fn retain(&mut self) {
        let ends = self.plan_retention();
        if self.status().phase == Phase::Resolved && ends <= self.now {
            self.enter(Phase::PostMortemed, "The retention period has passed");
            self.incident.wake_at_mut().clear(Function::Triage);
            self.plan_retention();
        }
    }
}

fn own_verdict(decision: Decision, note: String) -> Verdict {
    Verdict {
        decision,
        by: Some("stanch".into()),
        note: Some(Redacted::new(note).truncated(MAX_ENTRY_BYTES)),
    }
}
