//! An incident as a person needs it: what broke, why, and what to do. Messages and the command
//! line both show this.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_with::skip_serializing_none;
use stanch_api::{
    Incident, IncidentPhase as Phase, IncidentStatus, Managed, ObjectRef, Outcome, Reason,
    RemediationPhase as Request, RemediationSummary, Severity, SignalClass, Verdict,
    incident_condition as condition,
};
use stanch_redact::Redacted;

use super::is_failing;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Brief {
    pub namespace: String,
    pub name: String,
    pub subject: ObjectRef,
    pub container: Option<String>,
    pub reason: Redacted,
    pub signal_class: Option<SignalClass>,
    pub severity: Option<Severity>,
    pub phase: Phase,
    pub count: Option<u64>,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    pub symptom: Option<Redacted>,
    pub cause: Option<Redacted>,
    pub outcome: Option<Outcome>,
    pub change: Option<Redacted>,
    pub pull_request: Option<Redacted>,
    /// Whether that pull request is still open.
    pub pull_request_open: Option<bool>,
    pub verdict: Option<Verdict>,
    /// Whether the fault goes on. An open incident's may have stopped, and a Confirmed one's not.
    pub failing: bool,
    pub owner: Option<Redacted>,
    pub runbook: Option<String>,
    /// Whether nothing more happens until a person acts.
    pub waits_for_person: bool,
    pub next_step: Redacted,
}

impl Brief {
    pub fn of(incident: &Incident) -> Self {
        let (spec, status) = (&incident.spec, incident.state());
        let request = status.remediation.as_ref();
        let (namespace, name) = (
            incident.namespace().unwrap_or_default(),
            incident.name_any(),
        );
        let failing = is_failing(incident);
        let (waits_for_person, next_step) = match (status.phase.is_closed(), failing) {
            _ if incident.metadata.deletion_timestamp.is_some() => (
                false,
                "The incident was deleted. If the fault goes on, it opens a new one.".to_owned(),
            ),
            (true, true) => still_failing_step(incident, &namespace, &name),
            (false, false) => recovered_step(status, &namespace, &name),
            _ => next_step(status, &namespace, &name),
        };
        let ownership = status.ownership.clone().unwrap_or_default();
        let url = request.and_then(|request| request.pull_request_url.as_deref());
        Self {
            namespace,
            name,
            subject: spec.subject.clone(),
            container: spec.container.clone(),
            reason: Redacted::new(&spec.reason),
            signal_class: spec.signal_class,
            severity: status.severity,
            phase: status.phase,
            count: status.count,
            first_seen: status.first_seen.as_ref().map(|time| time.0),
            last_seen: status.last_seen.as_ref().map(|time| time.0),
            symptom: status.latest_message.clone().or(spec.symptom.clone()),
            cause: status.hypothesis.as_ref().map(|found| found.cause.clone()),
            outcome: status.outcome,
            change: request.map(|request| request.change.clone()),
            pull_request: url.map(Redacted::new),
            pull_request_open: url.and(request).map(has_open_pull_request),
            verdict: status.verdict.clone(),
            failing,
            owner: ownership.owner,
            runbook: ownership.runbook,
            waits_for_person,
            next_step: next_step.into(),
        }
    }

    /// The reason as a word. Anyone who can write an Event chooses it, and it goes into titles.
    pub fn plain_reason(&self) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
        self.reason.replace(|c| !is_plain(c), " ").trim().to_owned()
    }

    /// As in "OOMKilled on Deployment shop/checkout".
    pub fn headline(&self) -> String {
        format!("{} on {}", self.plain_reason(), self.subject)
    }
}

fn has_open_pull_request(request: &RemediationSummary) -> bool {
    use Request as R;
    request.pull_request_url.is_some()
        && !request.phase.is_terminal()
        && !matches!(
            request.phase,
            R::Merged | R::WaitingForDelivery | R::Verifying
        )
}

fn still_failing_step(incident: &Incident, namespace: &str, name: &str) -> (bool, String) {
    let status = incident.state();
    let request = status.remediation.as_ref();
    let request =
        request.filter(|r| !r.phase.is_terminal() || Some(&r.since) > status.resolved_at.as_ref());
    let advice = status
        .hypothesis
        .as_ref()
        .map(|it| it.next_step.to_string());
    let (waits, step) = request.map_or((true, advice.unwrap_or_default()), request_step);
    let page = if incident.is_marked(stanch_api::names::END_PAGE_ANNOTATION) {
        "The workload has not recovered, and a person has ended its page.".to_owned()
    } else {
        format!(
            "The workload has not recovered. A page for it stays open until it does, or until `stanch end-page -n {namespace} {name}`."
        )
    };
    (waits, format!("{step} {page}").trim_start().to_owned())
}

/// The advice of the diagnosis no longer applies. A leaked secret and a request still do.
fn recovered_step(status: &IncidentStatus, namespace: &str, name: &str) -> (bool, String) {
    let conditions = &status.conditions;
    let request = status.remediation.as_ref();
    let (waits, step) = match request.filter(|request| !request.phase.is_terminal()) {
        _ if status.phase == Phase::ManualReviewRequired || conditions.is_true(condition::HELD) => {
            next_step(status, namespace, name)
        }
        Some(request) if has_open_pull_request(request) && !request.is_revert => match request_step(
            request,
        ) {
            (true, _) if request.obstacle().is_none() => (
                true,
                "Its pull request is still open: merge it if the fault can return, or close it."
                    .to_owned(),
            ),
            step => step,
        },
        Some(request) => request_step(request),
        None => (false, "Nothing to do unless it fails again.".to_owned()),
    };
    (waits, format!("The workload has recovered. {step}"))
}

fn next_step(status: &IncidentStatus, namespace: &str, name: &str) -> (bool, String) {
    let conditions = &status.conditions;
    let said = |r#type| conditions.get(r#type).map(|c| c.message.as_str());
    let this = format!("-n {namespace} {name}");
    let by_hand = format!("Look into it, then close it with `stanch verdict {this} confirmed`.");
    let request = status.remediation.as_ref();
    let is_running = request.is_some_and(|request| !request.phase.is_terminal());
    let step = match status.phase {
        _ if status.phase.is_closed() => {
            let later =
                request.filter(|r| is_running || Some(&r.since) > status.resolved_at.as_ref());
            let step = later.map_or("Nothing more to do.".to_owned(), |r| request_step(r).1);
            return (false, step);
        }
        Phase::ManualReviewRequired if conditions.is_true(condition::SENSITIVE_DATA_BLOCKING) => {
            let why = said(condition::SENSITIVE_DATA_BLOCKING).unwrap_or_default();
            format!(
                "{why}. Rotate it, then let the investigation start with `stanch ack -n {namespace} FINDING`."
            )
        }
        _ if status.phase == Phase::ManualReviewRequired || conditions.is_true(condition::HELD) => {
            format!(
                "A person holds it. Hand it back with `stanch release {this}`, or give a verdict."
            )
        }
        _ if conditions.is_true(condition::SUBJECT_REPLACED) && !is_running => {
            let what = said(condition::SUBJECT_REPLACED).unwrap_or_default();
            let what = format!("{what}, and a fault of the new one is another incident.");
            if conditions.reason(condition::SUBJECT_REPLACED) == Some(crate::triage::ENDS_BY_ITSELF)
            {
                let end = "This one ends by itself, an hour after its last symptom.";
                return (false, format!("{what} {end}"));
            }
            format!("{what} Close this one with `stanch verdict {this} confirmed`.")
        }
        Phase::Investigating => return (false, "Stanch is investigating.".to_owned()),
        Phase::Hypothesized => return hypothesized_step(status, &by_hand),
        Phase::Suppressed if conditions.is_false(condition::BUDGET_AVAILABLE) => {
            let why = said(condition::BUDGET_AVAILABLE).unwrap_or_default();
            format!("{why}. {by_hand}")
        }
        Phase::Suppressed => {
            let why = "Its severity is below the InvestigationPolicy's minSeverityForInvestigation, \
                so it is not investigated unless it gets worse.";
            return (false, why.to_owned());
        }
        _ if conditions.is_true(condition::NO_LLM_ENDPOINT) => {
            let why = said(condition::NO_LLM_ENDPOINT).unwrap_or_default();
            format!("{why}. It is investigated as soon as the endpoint is Ready.")
        }
        _ if conditions.reason(condition::BUDGET_AVAILABLE) == Some("WithinBudget") => {
            format!(
                "No rule covers it, and the InvestigationPolicy names no LLMEndpoint. {by_hand}"
            )
        }
        _ => return (false, "Stanch is about to look at it.".to_owned()),
    };
    (true, step)
}

fn hypothesized_step(status: &IncidentStatus, by_hand: &str) -> (bool, String) {
    // A request that ended before the last analysis is history.
    let request = status.remediation.as_ref().filter(|request| {
        !request.phase.is_terminal() || Some(&request.since) >= status.dispatched_at.as_ref()
    });
    let advice = status
        .hypothesis
        .as_ref()
        .map(|found| found.next_step.as_str());
    let is_escalated = status.outcome != Some(Outcome::Proposed);
    match (request, advice) {
        (Some(request), Some(advice)) if is_superseded_by_advice(request) && is_escalated => {
            (true, format!("{} {advice}", request_step(request).1))
        }
        (Some(request), _) => request_step(request),
        (None, _) if !is_escalated => (false, "Stanch is preparing a pull request.".to_owned()),
        (None, advice) => (true, advice.unwrap_or(by_hand).to_owned()),
    }
}

/// These ends are followed by a new analysis, which may fall in the same second.
fn is_superseded_by_advice(request: &RemediationSummary) -> bool {
    request.phase == Request::Superseded || request.reason == Some(Reason::KilledAgain)
}

fn request_step(request: &RemediationSummary) -> (bool, String) {
    let what = if request.is_revert { "revert" } else { "fix" };
    let why = request
        .message
        .as_deref()
        .or(request.reason.map(Reason::as_str));
    let why = why.unwrap_or("no reason was given").trim_end_matches('.');
    match request.phase {
        _ if request.obstacle().is_some() || request.merges_later() => {
            let harm = request
                .is_revert
                .then_some("The fix made things worse, and its revert is not merged.");
            let cure = (request.obstacle() == Some(Reason::ChangesRequested)).then_some(
                "Push the change to the pull request's branch and merge it, or close it to reject the fix.",
            );
            let said = request.message.as_deref().unwrap_or(why);
            let step: Vec<_> = [harm, Some(said), cure].into_iter().flatten().collect();
            (!request.merges_later(), step.join(" "))
        }
        Request::Pending | Request::PolicyChecked if request.is_revert => {
            let step = "The fix made things worse, and its revert has no pull request yet";
            (true, format!("{step}: {why}."))
        }
        Request::Pending | Request::PolicyChecked if request.message.is_some() => {
            (false, format!("The {what} has no pull request yet: {why}."))
        }
        Request::Pending | Request::PolicyChecked => {
            (false, "Stanch is preparing a pull request.".to_owned())
        }
        Request::PRCreated | Request::AwaitingApproval if request.is_revert => {
            let step =
                "The fix made things worse. Review and merge the pull request that undoes it.";
            (true, step.to_owned())
        }
        Request::PRCreated | Request::AwaitingApproval if request.reminded => {
            let step = "The pull request still waits for review, and expires without one.";
            (true, step.to_owned())
        }
        Request::PRCreated | Request::AwaitingApproval => {
            (true, "Review and merge the pull request.".to_owned())
        }
        Request::AutoMergeQueued => (
            false,
            "The pull request merges by itself once its checks pass.".to_owned(),
        ),
        Request::Merged | Request::WaitingForDelivery | Request::Verifying => (
            false,
            format!("The {what} is merged. Stanch is checking that it holds."),
        ),
        Request::Succeeded if request.is_revert => (
            true,
            "The fix was undone. The original fault needs a person.".to_owned(),
        ),
        Request::Succeeded => (true, "The fix is verified.".to_owned()),
        Request::NeedsIntervention => (true, format!("The {what} needs a person: {why}.")),
        phase => (true, format!("The {what} ended as {phase}: {why}.")),
    }
}
