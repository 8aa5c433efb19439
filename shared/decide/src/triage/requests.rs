//! Carrying the news of RemediationRequests to their incident.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Decision, Incident, IncidentPhase, MAX_INCIDENT_REFERENCES, Managed, Outcome, Reason,
    RemediationPhase as Phase, RemediationRequest, RemediationSummary, Verdict, request_condition,
};
use stanch_redact::Redacted;

use super::{MAX_ENTRY_BYTES, Step, own_verdict};
use crate::remediation::Why;

/// A plan that keeps going out of date is being fought over, which a person has to settle.
const MAX_SUPERSEDED: usize = 3;

/// Why a request's end calls for a new investigation at once.
pub(super) struct Retry {
    pub reason: &'static str,
    pub why: String,
}

pub(super) fn any_unfinished(requests: &[RemediationRequest]) -> bool {
    requests.iter().any(|r| !r.state().phase.is_terminal())
}

/// The requests that a Rejected verdict has yet to stop.
pub fn to_cancel<'a>(
    incident: &Incident,
    requests: &'a [RemediationRequest],
) -> impl Iterator<Item = &'a RemediationRequest> {
    let verdict = incident.state().verdict.as_ref();
    let is_rejected = verdict.is_some_and(|verdict| verdict.decision == Decision::Rejected);
    requests
        .iter()
        .filter(move |r| is_rejected && !r.state().phase.is_terminal() && !r.is_withdrawn())
}

/// A reviewer's words must not pass for lines of Stanch's own.
fn one_line(message: &str) -> Redacted {
    let words: Vec<_> = message.split_whitespace().collect();
    Redacted::new(words.join(" ")).truncated(MAX_ENTRY_BYTES)
}

/// Whether nothing has happened to a request that belongs in the timeline.
fn is_same(before: &RemediationSummary, now: &RemediationSummary) -> bool {
    let state = |r: &RemediationSummary| (r.phase, r.reminded, r.obstacle());
    let is_quoted = now.obstacle() == Some(Reason::ChangesRequested);
    before.name == now.name
        && state(before) == state(now)
        && (!is_quoted || before.message == now.message)
}

fn summarise(request: &RemediationRequest) -> RemediationSummary {
    let status = request.state();
    let pull = status.pull_request.as_ref();
    let since = status.phase_since.clone().or(request.creation_timestamp());
    // A Git host that is briefly down must not hide what the pull request waits for.
    let awaited = Why::of_condition(status, request_condition::APPROVED)
        .filter(|(_, why)| {
            status.phase == Phase::AwaitingApproval && status.reason != Some(why.reason)
        })
        .map(|(_, why)| why)
        .filter(|why| why.reason != Reason::AwaitingReview);
    let message = awaited.as_ref().map(|why| why.message.as_str());
    RemediationSummary {
        name: request.name_any(),
        change: request.merged_action().to_string().into(),
        is_revert: request.spec.revert_of.is_some(),
        phase: status.phase,
        since: since.unwrap_or(Time(jiff::Timestamp::UNIX_EPOCH)),
        reason: awaited.as_ref().map(|why| why.reason).or(status.reason),
        message: message.or(status.message.as_deref()).map(one_line),
        pull_request_url: pull.map(|pull| pull.url.clone()),
        reminded: pull.is_some_and(|pull| pull.reminded_at.is_some()),
    }
}

impl Step<'_> {
    pub(super) fn follow_requests(&mut self) -> Option<Retry> {
        self.list_requests();
        let current = self.current_request()?;
        let before = self.status_mut().remediation.replace(current.clone());
        if before.is_some_and(|before| is_same(&before, &current)) {
            return None;
        }
        let detail = current.message.as_ref().unwrap_or(&current.change);
        let mut line = format!("{}: {detail}", current.name);
        if let Some(url) = current
            .pull_request_url
            .as_ref()
            .filter(|url| !line.contains(*url))
        {
            line = format!("{line} ({url})");
        }
        let what = current.obstacle().map(|obstacle| obstacle.to_string());
        self.record(&what.unwrap_or(format!("Request{}", current.phase)), line);
        if self.status().phase != IncidentPhase::Hypothesized {
            return None;
        }
        let is_fix = current.phase == Phase::Succeeded && !current.is_revert;
        self.status_mut().outcome = Some(if current.phase.is_terminal() && !is_fix {
            Outcome::Escalated
        } else {
            Outcome::Proposed
        });
        self.retry_after(&current)
    }

    /// Adds the requests that `investigate` did not make: reverts, and people's own.
    fn list_requests(&mut self) {
        let mut requests: Vec<_> = self.around.requests.iter().collect();
        requests.sort_by_key(|r| (r.creation_timestamp(), r.spec.revert_of.is_some()));
        let newest = requests.len().saturating_sub(MAX_INCIDENT_REFERENCES);
        let names = &mut self.status_mut().remediation_requests;
        for name in requests[newest..].iter().map(|r| r.name_any()) {
            // The list takes only DNS labels, and a person's request may have any name.
            if !names.contains(&name) && name.len() <= 63 && !name.contains('.') {
                names.push(name);
            }
        }
        names.drain(..names.len().saturating_sub(MAX_INCIDENT_REFERENCES));
    }

    /// The request that is under way, or else the last to finish.
    fn current_request(&self) -> Option<RemediationSummary> {
        let mut known: Vec<_> = self.around.requests.iter().map(summarise).collect();
        if let Some(mut deleted) = self.status().remediation.clone()
            && known.iter().all(|request| request.name != deleted.name)
        {
            if !deleted.phase.is_terminal() {
                deleted.phase = Phase::Cancelled;
                deleted.since = Time(self.now);
                deleted.reason = Some(Reason::Deleted);
                deleted.message = Some("The request was deleted".into());
            }
            known.push(deleted);
        }
        let names = &self.status().remediation_requests;
        known.into_iter().max_by_key(|request| {
            let position = names.iter().position(|name| *name == request.name);
            let finished = request.phase.is_terminal().then_some(request.since.0);
            (finished.is_none(), finished, position)
        })
    }

    fn retry_after(&self, request: &RemediationSummary) -> Option<Retry> {
        let requests = self.around.requests.iter();
        let superseded = requests.filter(|r| r.state().phase == Phase::Superseded);
        let (reason, what) = match request.phase {
            _ if request.is_revert => return None,
            Phase::Failed if request.reason == Some(Reason::KilledAgain) => (
                Reason::KilledAgain.as_str(),
                "was not enough: the container was killed again",
            ),
            Phase::Superseded if superseded.count() < MAX_SUPERSEDED => {
                ("Superseded", "went out of date")
            }
            _ => return None,
        };
        let why = format!("The fix {} {what}", request.name);
        Some(Retry { reason, why })
    }

    pub(super) fn fixed(&self) -> Option<Verdict> {
        let status = self.status();
        let request = status.remediation.as_ref()?;
        let is_fixed = request.phase == Phase::Succeeded
            && !request.is_revert
            && status.dispatched_at.as_ref() <= Some(&request.since);
        (is_fixed && self.may_resolve_itself())
            .then(|| own_verdict(Decision::Fixed, request.change.to_string()))
    }
}
