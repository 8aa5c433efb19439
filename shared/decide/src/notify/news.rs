//! What about an incident is news, and which channels are owed it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Decision, Function, Incident, IncidentPhase as Phase, IncidentStatus, MAX_TOLD, Managed,
    Notification, NotificationChannel, Outcome, RemediationPhase as Request, RemediationSummary,
    Thread, incident_condition,
};

/// How long any news waits for what may follow it.
pub(super) const SETTLE: SignedDuration = SignedDuration::from_secs(10);
/// How long news waits for a diagnosis or pull request that is on its way.
pub(super) const MAX_WAIT: SignedDuration = SignedDuration::from_secs(90);

/// What has just happened to the incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Moved,
    Closed,
}

/// Names the incident's present state. A channel hears of each name once.
pub(super) fn news_of(status: &IncidentStatus) -> String {
    let request = status.remediation.as_ref();
    let (phase, detail) = match status.phase {
        Phase::Resolved | Phase::PostMortemed => {
            // Confirmed leaves a request running, and its fate is still news.
            let later = request.filter(|request| {
                (Some(&request.since) > status.resolved_at.as_ref() || request.obstacle().is_some())
                    && decision(status) == Some(Decision::Confirmed)
            });
            (Phase::Resolved, later.and_then(request_news))
        }
        Phase::Hypothesized => {
            let is_escalated = status.outcome != Some(Outcome::Proposed);
            let detail = request.and_then(request_news);
            let detail = detail.or(is_escalated.then(|| "escalated".to_owned()));
            (Phase::Hypothesized, detail)
        }
        phase => (phase, None),
    };
    detail.map_or(phase.to_string(), |detail| format!("{phase}/{detail}"))
}

fn request_news(request: &RemediationSummary) -> Option<String> {
    let RemediationSummary { name, phase, .. } = request;
    let reason = request.reason.map_or("", stanch_api::Reason::as_str);
    // News of an obstacle begins like the news without it, which then counts as told.
    let obstacle = request.obstacle().map(|obstacle| format!("/{obstacle}"));
    let obstacle = obstacle.unwrap_or_default();
    let has_pull_request = request.pull_request_url.is_some();
    Some(match phase {
        _ if phase.is_terminal() || *phase == Request::NeedsIntervention => {
            // A second request that is refused for the same reason is no news.
            let which = if has_pull_request { name } else { reason };
            format!("{phase}/{which}")
        }
        Request::PRCreated | Request::AwaitingApproval
            if request.reminded && !request.merges_later() =>
        {
            format!("reminder/{name}{obstacle}")
        }
        _ if has_pull_request => format!("pull-request/{name}{obstacle}"),
        // However long its pull request takes, someone must hear that the fix did harm.
        _ if request.is_revert => format!("revert/{name}"),
        _ => return None,
    })
}

pub(super) fn decision(status: &IncidentStatus) -> Option<Decision> {
    status.verdict.as_ref().map(|verdict| verdict.decision)
}

/// Whether Stanch is about to have more to say.
fn is_passing(status: &IncidentStatus) -> bool {
    let news = news_of(status);
    ["Investigating", "Hypothesized"].contains(&news.as_str()) || news.contains("/revert/")
}

pub fn entry<'a>(incident: &'a Incident, channel: &str) -> Option<&'a Notification> {
    let mut entries = incident.state().notifications.iter();
    entries.find(|entry| entry.channel == channel)
}

/// Whether a channel that serves the incident should hear of its present state.
pub(super) fn wants(
    channel: &NotificationChannel,
    entry: &Notification,
    status: &IncidentStatus,
    has_just_closed: bool,
) -> bool {
    let news = news_of(status);
    let is_told = |told: &String| {
        told.strip_prefix(&news)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let is_severe = status.severity >= Some(channel.spec.min_severity());
    let (is_known, is_owed) = (!entry.told.is_empty(), entry.owed_since.is_some());
    if entry.told.iter().any(is_told) {
        false
    } else if !status.phase.is_closed() {
        // What was found under a silence is found again when it ends.
        let is_provisional = status.conditions.is_true(incident_condition::SILENCED)
            || (is_known && status.phase == Phase::Investigating);
        let is_in_digest = entry.thread.as_ref().is_some_and(|thread| thread.shared);
        is_severe && !is_provisional && !is_in_digest
    } else if channel.spec.r#type.has_threads() {
        // A first message that is still owed may have arrived, with only the reply lost.
        entry.thread.is_some() || is_owed
    } else {
        is_known
            || (is_severe
                && (has_just_closed || is_owed)
                && decision(status) != Some(Decision::Quiet))
    }
}

/// Brings the incident's debts to its channels up to date. `named` are those of its SREWatch.
pub fn announce(
    incident: &mut Incident,
    channels: &[NotificationChannel],
    named: &[String],
    change: Change,
    now: Timestamp,
) {
    for channel in channels {
        let name = channel.name_any();
        let mut entry = entry_or_new(incident, &name);
        let status = incident.state_mut();
        let serves = named.contains(&name) || (named.is_empty() && channel.spec.default);
        let has_to_close = status.phase.is_closed() && !entry.told.is_empty();
        if !((serves || has_to_close) && wants(channel, &entry, status, change == Change::Closed)) {
            (entry.owed_since, entry.due_at) = (None, None);
        } else if entry.owed_since.is_none() || change != Change::None {
            owe(status, &mut entry, now);
        }
        store(status, entry);
    }
}

/// Records that `channel` has heard of `sent`, which is the incident as it was a moment ago.
pub fn record_told(
    incident: &mut Incident,
    sent: &Incident,
    channel: &NotificationChannel,
    thread: Option<Thread>,
    now: Timestamp,
) {
    let mut entry = entry_or_new(incident, &channel.name_any());
    let news = news_of(sent.state());
    if !entry.told.contains(&news) {
        entry.told.push(news);
    }
    entry
        .told
        .drain(..entry.told.len().saturating_sub(MAX_TOLD));
    (entry.owed_since, entry.due_at, entry.thread) = (None, None, thread);
    let status = incident.state_mut();
    if wants(channel, &entry, status, false) {
        owe(status, &mut entry, now);
    }
    store(status, entry);
}

fn entry_or_new(incident: &Incident, channel: &str) -> Notification {
    entry(incident, channel).cloned().unwrap_or(Notification {
        channel: channel.to_owned(),
        ..Notification::default()
    })
}

fn owe(status: &mut IncidentStatus, entry: &mut Notification, now: Timestamp) {
    let since = entry.owed_since.get_or_insert(Time(now)).0;
    let wait = if is_passing(status) { MAX_WAIT } else { SETTLE };
    // A debt that a silence or a broken channel has let grow old starts its wait afresh.
    let latest = Some(since + MAX_WAIT).filter(|latest| *latest > now);
    let due = latest.map_or(now + wait, |latest| latest.min(now + wait));
    entry.due_at = Some(Time(due));
    status.wake_at.set(Function::Notify, due);
}

fn store(status: &mut IncidentStatus, entry: Notification) {
    let entries = &mut status.notifications;
    match entries.iter_mut().find(|old| old.channel == entry.channel) {
        Some(old) => *old = entry,
        None => entries.push(entry),
    }
    entries.retain(|entry| entry.owed_since.is_some() || !entry.told.is_empty());
    status.unsent = entries.iter().any(|entry| entry.owed_since.is_some());
    if !status.unsent {
        status.wake_at.clear(Function::Notify);
    }
}
