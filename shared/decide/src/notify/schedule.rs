//! What one channel sends now, out of all that it is owed.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Function, Incident, Managed, NotificationChannel, Severity, Silence, Thread, names,
};

use super::news::{entry, wants};

/// Storms come in gusts, so a digest waits this long after the last of its incidents fell due.
const LULL: SignedDuration = SignedDuration::from_secs(20);
/// The longest that a digest waits for its storm to end.
const GATHER: SignedDuration = SignedDuration::from_mins(1);
/// A silence can be lifted at any time, and nothing wakes a channel when it is.
const SILENCE_RECHECK: SignedDuration = SignedDuration::from_mins(2);
/// Updates to open alerts and issues wake nobody, so they are only paced. GitHub allows 80 writes
/// a minute and PagerDuty about 120.
const MAX_FOLLOW_UPS: usize = 10;
const FOLLOW_UP_PAUSE: SignedDuration = SignedDuration::from_secs(20);
/// Lets the incidents that fall due together wake the channel once.
const WAKE_DELAY: SignedDuration = SignedDuration::from_millis(500);

#[derive(Debug, Default)]
pub struct Round<'a> {
    /// A message each.
    pub singles: Vec<&'a Incident>,
    /// One message for all, the oldest debt first.
    pub digest: Vec<&'a Incident>,
    /// An update to, or the end of, the incident's own alert or issue.
    pub follow_ups: Vec<&'a Incident>,
    /// Resolved incidents whose alert or issue is a digest's.
    pub leaving: Vec<&'a Incident>,
    /// Debts that lapse with no message.
    pub dropped: Vec<&'a Incident>,
    pub again_at: Option<Timestamp>,
}

impl<'a> Round<'a> {
    pub fn plan(
        channel: &NotificationChannel,
        incidents: &'a [Incident],
        silences: &[Silence],
        now: Timestamp,
    ) -> Self {
        let name = channel.name_any();
        let has_threads = channel.spec.r#type.has_threads();
        let owed = incidents.iter().filter_map(|incident| {
            let entry = entry(incident, &name)?;
            Some((entry.due_at.as_ref()?.0, entry, incident))
        });
        let mut owed: Vec<_> = owed.collect();
        owed.sort_by_key(|(_, entry, incident)| (&entry.owed_since, &incident.metadata.uid));

        let mut round = Self::default();
        let mut announcements = Vec::new();
        for (due, entry, incident) in owed {
            let is_closed = incident.state().phase.is_closed();
            // A silence must not leave an alert open.
            let silence = Silence::muting(silences, incident, now);
            let silence = silence.filter(|_| !(is_closed && has_threads));
            if is_closed && (silence.is_some() || !wants(channel, entry, incident.state(), false)) {
                round.dropped.push(incident);
            } else if !wants(channel, entry, incident.state(), false) {
                // It has moved on, and `triage` is about to say what is owed now.
            } else if let Some(silence) = silence {
                round.look_again_at(silence.spec.until.0.min(now + SILENCE_RECHECK));
            } else if !has_threads || (entry.thread.is_none() && !is_closed) {
                announcements.push((due, incident));
            } else if due > now {
                round.look_again_at(due);
            } else if entry.thread.as_ref().is_some_and(|thread| thread.shared) {
                round.leaving.push(incident);
            } else if round.follow_ups.len() < MAX_FOLLOW_UPS {
                round.follow_ups.push(incident);
            } else {
                round.look_again_at(now + FOLLOW_UP_PAUSE);
            }
        }
        round.plan_announcements(channel, &announcements, now);
        round
    }

    fn look_again_at(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |planned| planned.min(at)));
    }

    fn plan_announcements(
        &mut self,
        channel: &NotificationChannel,
        owed: &[(Timestamp, &'a Incident)],
        now: Timestamp,
    ) {
        let times = || owed.iter().map(|(due, _)| *due);
        let all = || owed.iter().map(|(_, incident)| *incident);
        let (Some(first), Some(last)) = (times().min(), times().max()) else {
            return;
        };
        let rested = rest_ends(channel, worst(all())).unwrap_or(first);
        if first.max(rested) > now {
            return self.look_again_at(first.max(rested));
        }
        let digest = &channel.spec.digest;
        let recent = channel.state().recent.iter();
        let recent = recent.filter(|sent| sent.0 + digest.interval.0 > now);
        let gathered = (last + LULL).min(first + GATHER);
        if owed.len() <= digest.above && recent.count() + owed.len() < 2 * digest.above {
            for (due, incident) in owed {
                if *due <= now {
                    self.singles.push(incident);
                } else {
                    self.look_again_at(*due);
                }
            }
        } else if gathered > now {
            // What is still being investigated may fall due sooner than it now says.
            self.look_again_at(gathered);
        } else {
            self.digest = all().collect();
        }
    }

    pub fn digest_severity(&self) -> Severity {
        worst(self.digest.iter().copied())
    }

    /// The alert or issue that a first message about `incidents` opens. It derives from the first
    /// of them, so that a repeat finds what an earlier attempt opened.
    pub fn thread_for(incidents: &[&Incident]) -> Option<Thread> {
        let first = incidents.first()?;
        let shared = incidents.len() > 1;
        let kind = if shared { "digest" } else { "incident" };
        Some(Thread {
            key: format!("{}/{kind}/{}", names::GROUP, first.uid()?),
            since: first
                .creation_timestamp()
                .unwrap_or(Time(Timestamp::UNIX_EPOCH)),
            shared,
        })
    }
}

/// The highest severity among those that are open. Good news is never urgent.
fn worst<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Severity {
    let open = incidents.filter(|incident| !incident.state().phase.is_closed());
    let severities = open.filter_map(|incident| incident.state().severity);
    severities.max().unwrap_or(Severity::Low)
}

/// When the quiet after the last digest ends for news of this severity.
fn rest_ends(channel: &NotificationChannel, severity: Severity) -> Option<Timestamp> {
    let digest = channel.state().last_digest.as_ref()?;
    (severity <= digest.severity).then(|| digest.at.0 + channel.spec.digest.interval.0)
}

/// When the channel must be woken for `incident`'s sake, unless it will look in time anyway.
pub fn next_look(
    channel: &NotificationChannel,
    incident: &Incident,
    now: Timestamp,
) -> Option<Timestamp> {
    let is_follow_up = entry(incident, &channel.name_any()).is_some_and(|e| e.thread.is_some());
    let rest = rest_ends(channel, worst([incident].into_iter())).filter(|_| !is_follow_up);
    let retry = channel.state().retry_at.as_ref().map(|at| at.0);
    let wanted = Some(now + WAKE_DELAY).max(rest).max(retry)?;
    match channel.wake_at().get(Function::Notify) {
        // A round may be running that began before the debt did. Moving the time asks for another.
        Some(planned) if planned <= now => Some(now),
        Some(planned) if planned <= wanted => None,
        _ => Some(wanted),
    }
}
