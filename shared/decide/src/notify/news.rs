//! What about an incident is news, and which channels are owed it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Decision, Function, Incident, IncidentPhase as Phase, IncidentStatus, MAX_TOLD, Managed,
    Notification, NotificationChannel, Outcome, RemediationPhase as Request, RemediationSummary,
    Severity, Thread, WebhookFormat, incident_condition, names,
};

use super::Audience;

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

/// Whether the fault goes on. A Confirmed verdict agrees with the diagnosis, and mends nothing.
pub fn is_failing(incident: &Incident) -> bool {
    let status = incident.state();
    if is_deleted(incident) {
        false
    } else if status.phase.is_closed() {
        decision(status) == Some(Decision::Confirmed)
            && status.conditions.is_false(incident_condition::RECOVERED)
    } else {
        !status.conditions.is_true(incident_condition::RECOVERED)
    }
}

pub(super) fn is_deleted(incident: &Incident) -> bool {
    incident.metadata.deletion_timestamp.is_some()
}

/// Whether the incident has no more use for an alert or an issue on this channel.
pub(super) fn is_over(channel: &NotificationChannel, incident: &Incident) -> bool {
    if channel.spec.is_pager() {
        !is_failing(incident) || incident.is_marked(names::END_PAGE_ANNOTATION)
    } else {
        incident.state().phase.is_closed() || is_deleted(incident)
    }
}

pub(super) fn has_relapsed(entry: &Notification, incident: &Incident) -> bool {
    entry.failing == Some(false) && is_failing(incident)
}

pub(super) fn is_critical(incident: &Incident) -> bool {
    incident.state().severity == Some(Severity::Critical)
}

pub(super) fn has_turned_critical(entry: &Notification, incident: &Incident) -> bool {
    entry.severity.is_some_and(|told| told < Severity::Critical)
        && is_critical(incident)
        && is_failing(incident)
}

/// Whether the channel has yet to hear of a Critical fault. That waits for nothing.
pub(super) fn is_urgent(entry: &Notification, incident: &Incident) -> bool {
    let is_unheard = entry.told.is_empty() || entry.failing == Some(false);
    (is_unheard && is_critical(incident) && is_failing(incident))
        || has_turned_critical(entry, incident)
}

/// Whether a channel that serves the incident should hear of its present state.
pub(super) fn wants(
    channel: &NotificationChannel,
    entry: &Notification,
    incident: &Incident,
    has_just_closed: bool,
) -> bool {
    let (spec, status) = (&channel.spec, incident.state());
    let news = news_of(status);
    let is_told = entry.told.iter().any(|told| {
        told.strip_prefix(&news)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    });
    let is_severe = status.severity >= Some(spec.min_severity());
    let (is_known, is_owed) = (!entry.told.is_empty(), entry.owed_since.is_some());
    let (is_closed, is_failing) = (status.phase.is_closed(), is_failing(incident));
    // An entry from before `failing` was kept has heard of a fault, or else of its end.
    let was_failing = entry.failing.or((is_known && !is_closed).then_some(true));
    let has_turned = was_failing == Some(!is_failing) || has_turned_critical(entry, incident);
    // What was found under a silence is found again when it ends.
    let is_silenced = !is_closed && status.conditions.is_true(incident_condition::SILENCED);
    let is_fresh = !(is_told || is_silenced || (is_known && status.phase == Phase::Investigating));

    if spec.must_close() && is_over(channel, incident) {
        // A first message that is still owed may have arrived, with only the reply lost.
        entry.thread.is_some() || is_owed
    } else if spec.is_pager() && entry.thread.is_none() {
        is_severe && !is_silenced && (!is_closed || is_owed || has_relapsed(entry, incident))
    } else if is_deleted(incident) {
        entry.thread.is_some() && has_turned
    } else if !is_closed {
        // Once the workload has recovered, only its pull request can need a person.
        let request = status.remediation.as_ref();
        let matters = is_failing || request.and_then(request_news).is_some();
        is_severe && (has_turned || (is_fresh && matters))
    } else if is_known {
        // A room that has heard of the recovery need not hear, an hour on, that it has lasted.
        let is_room =
            entry.thread.is_none() && spec.webhook_format() != Some(WebhookFormat::Generic);
        let is_stale =
            is_room && was_failing == Some(false) && decision(status) == Some(Decision::Quiet);
        has_turned || (is_fresh && !is_stale)
    } else {
        is_severe && (has_just_closed || is_owed) && decision(status) != Some(Decision::Quiet)
    }
}

/// Brings the incident's debts to its channels up to date.
pub fn announce(incident: &mut Incident, audience: Audience, change: Change, now: Timestamp) {
    if let Some(profile) = audience.profile {
        incident.state_mut().ownership = Some(profile.ownership.clone());
    }
    for channel in audience.channels {
        let mut entry = entry_or_new(incident, &channel.name_any());
        // A channel that has heard of a fault hears how it ends, wherever new faults now go.
        let follows = !entry.told.is_empty()
            || audience
                .includes(channel)
                .unwrap_or(entry.owed_since.is_some());
        if !(follows && wants(channel, &entry, incident, change == Change::Closed)) {
            (entry.owed_since, entry.due_at) = (None, None);
        } else if entry.owed_since.is_none()
            || change != Change::None
            || is_urgent(&entry, incident)
        {
            owe(incident, &mut entry, now);
        }
        store(incident.state_mut(), entry);
    }
}

/// Has a deleted incident's alerts and issues closed, as far as their channels still exist.
pub fn announce_deletion(
    incident: &mut Incident,
    channels: &[NotificationChannel],
    now: Timestamp,
) {
    let entries = &mut incident.state_mut().notifications;
    entries.retain(|entry| channels.iter().any(|it| it.name_any() == entry.channel));
    let audience = Audience {
        channels,
        named: &[],
        profile: None,
    };
    announce(incident, audience, Change::None, now);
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
    if thread.is_some() && thread != entry.thread {
        *entry.threads.get_or_insert(0) += 1;
    }
    (entry.failing, entry.severity) = (Some(is_failing(sent)), sent.state().severity);
    (entry.owed_since, entry.due_at, entry.thread) = (None, None, thread);
    if wants(channel, &entry, incident, false) {
        owe(incident, &mut entry, now);
    }
    store(incident.state_mut(), entry);
}

fn entry_or_new(incident: &Incident, channel: &str) -> Notification {
    entry(incident, channel).cloned().unwrap_or(Notification {
        channel: channel.to_owned(),
        ..Notification::default()
    })
}

fn owe(incident: &mut Incident, entry: &mut Notification, now: Timestamp) {
    let since = entry.owed_since.get_or_insert(Time(now)).0;
    let due = if is_urgent(entry, incident) {
        since + SETTLE
    } else {
        let is_passing = is_passing(incident.state()) && is_failing(incident);
        let wait = if is_passing { MAX_WAIT } else { SETTLE };
        // A debt that a silence or a broken channel has let grow old starts its wait afresh.
        let latest = Some(since + MAX_WAIT).filter(|latest| *latest > now);
        latest.map_or(now + wait, |latest| latest.min(now + wait))
    };
    entry.due_at = Some(Time(due));
    // Each channel has its own time, and one that is woken early waits for the rest by itself.
    let planned = incident.wake_at().get(Function::Notify);
    let others = incident.state().notifications.iter();
    let is_shared = others
        .filter(|other| other.channel != entry.channel)
        .any(|other| other.due_at.as_ref().map(|at| at.0) == planned);
    let wake = planned.filter(|_| is_shared).map_or(due, |at| at.min(due));
    incident.wake_at_mut().set(Function::Notify, wake);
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
