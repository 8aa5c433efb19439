//! What one channel sends now, out of all that it is owed.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{
    Function, Incident, Managed, NotificationChannel, SentDigest, SentPage, Severity, Silence,
    Thread, names,
};

use super::{
    is_rate_limited,
    news::{entry, has_turned_critical, is_deleted, is_failing, is_over, is_urgent, wants},
    pages,
};

/// Storms come in gusts, so a digest waits this long after the last of its incidents fell due.
const LULL: SignedDuration = SignedDuration::from_secs(20);
/// The longest that a digest waits for its storm to end.
const GATHER: SignedDuration = SignedDuration::from_mins(1);
/// Updates to open alerts and issues wake nobody, so they are only paced. GitHub allows 80 writes
/// a minute and PagerDuty about 120.
const MAX_FOLLOW_UPS: usize = 10;
const FOLLOW_UP_PAUSE: SignedDuration = SignedDuration::from_secs(20);
/// Lets the incidents that fall due together wake the channel once.
const WAKE_DELAY: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A page, a new issue or a new message.
    Open,
    /// Later news, which wakes nobody.
    Update,
    /// Closes an alert or issue. One that is shared stays open while it covers another incident.
    End,
}

#[derive(Debug)]
pub struct Message<'a> {
    pub purpose: Purpose,
    /// The oldest debt first.
    pub incidents: Vec<&'a Incident>,
    pub thread: Thread,
    /// False where a later message of the round settles the debt.
    pub settles: bool,
    /// What the channel's status keeps of it, once it is sent.
    pub digest: Option<SentDigest>,
    pub page: Option<SentPage>,
}

impl<'a> Message<'a> {
    pub(super) fn new(purpose: Purpose, incidents: Vec<&'a Incident>, thread: Thread) -> Self {
        Self {
            purpose,
            incidents,
            thread,
            settles: true,
            digest: None,
            page: None,
        }
    }

    /// The thread that covers the incidents afterwards. `posted` is where Slack put a first message.
    pub fn thread_after(
        &self,
        channel: &NotificationChannel,
        posted: Option<String>,
    ) -> Option<Thread> {
        let mut thread = self.thread.clone();
        // An incident that was told in a digest starts a thread of its own with its next news.
        thread.message = posted.filter(|_| !thread.shared).or(thread.message);
        let is_kept = channel.spec.must_close() || thread.message.is_some();
        (is_kept && self.purpose != Purpose::End).then_some(thread)
    }
}

/// An incident, and when its message is due.
pub(super) type Due<'a> = (Timestamp, &'a Incident);

#[derive(Debug, Default)]
pub struct Round<'a> {
    /// In the order in which they are sent.
    pub messages: Vec<Message<'a>>,
    /// Debts that lapse with no message.
    pub dropped: Vec<&'a Incident>,
    /// Debts that wait for a silence to end.
    pub muted: Vec<&'a Incident>,
    pub again_at: Option<Timestamp>,
}

impl<'a> Round<'a> {
    pub fn plan(
        channel: &NotificationChannel,
        incidents: &'a [Incident],
        silences: &[Silence],
        now: Timestamp,
    ) -> Self {
        let (name, spec) = (channel.name_any(), &channel.spec);
        let owed = incidents.iter().filter_map(|incident| {
            let entry = entry(incident, &name)?;
            Some((entry.due_at.as_ref()?.0, entry, incident))
        });
        let mut owed: Vec<_> = owed.collect();
        owed.sort_by_key(|(_, entry, incident)| {
            let is_ordinary = !is_urgent(entry, incident);
            (is_ordinary, &entry.owed_since, &incident.metadata.uid)
        });

        let mut round = Self::default();
        let (mut urgent, mut ordinary, mut follow_ups) = (Vec::new(), Vec::new(), Vec::new());
        for (due, entry, incident) in owed {
            let ends = spec.must_close() && is_over(channel, incident);
            let is_past = (incident.state().phase.is_closed() || is_deleted(incident))
                && !(spec.is_pager() && is_failing(incident));
            // A silence must not leave an alert open.
            let silence = Silence::muting(silences, incident, now).filter(|_| !ends);
            let is_wanted = wants(channel, entry, incident, false);
            let pages_anew = spec.is_pager() && !ends && has_turned_critical(entry, incident);
            if is_past && (silence.is_some() || !is_wanted) {
                round.dropped.push(incident);
            } else if !is_wanted {
                // It has moved on, and `triage` is about to say what is owed now.
            } else if let Some(silence) = silence {
                round.look_again_at(silence.spec.until.0);
                round.muted.push(incident);
            } else if !ends && (entry.thread.is_none() || (pages_anew && due <= now)) {
                let is_urgent = is_urgent(entry, incident);
                if is_urgent {
                    &mut urgent
                } else {
                    &mut ordinary
                }
                .push((due, incident));
            } else if due > now {
                round.look_again_at(due);
            } else {
                let thread = entry.thread.clone();
                let thread = thread.unwrap_or_else(|| thread_for(incident, &name, false));
                let purpose = if ends { Purpose::End } else { Purpose::Update };
                follow_ups.push(Message::new(purpose, vec![incident], thread));
            }
        }
        if spec.is_pager() {
            pages::plan(&mut round, channel, &[urgent, ordinary].concat(), now);
            round.end_lesser_pages(&name);
        } else {
            round.plan_urgent(channel, &urgent, now);
            round.plan_ordinary(channel, &ordinary, now);
        }
        round.plan_follow_ups(follow_ups, now);
        round
    }

    pub fn look_again_at(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |planned| planned.min(at)));
    }

    /// A fault that has turned Critical leaves its page for a new one. The old one ends first, as
    /// nothing would remember it once the new one is recorded.
    fn end_lesser_pages(&mut self, channel: &str) {
        let paged = self.messages.iter().flat_map(|it| &it.incidents);
        let ends = paged.filter_map(|incident| {
            let thread = entry(incident, channel)?.thread.clone()?;
            Some(Message {
                settles: false,
                ..Message::new(Purpose::End, vec![incident], thread)
            })
        });
        self.messages.splice(..0, merged(ends));
    }

    fn plan_follow_ups(&mut self, follow_ups: Vec<Message<'a>>, now: Timestamp) {
        let mut messages = merged(follow_ups);
        messages.sort_by_key(|message| message.purpose != Purpose::End);
        if messages.len() > MAX_FOLLOW_UPS {
            messages.truncate(MAX_FOLLOW_UPS);
            self.look_again_at(now + FOLLOW_UP_PAUSE);
        }
        self.messages.extend(messages);
    }

    /// Sends each by itself when it is due, if they are few enough for that.
    fn plan_singles(
        &mut self,
        channel: &NotificationChannel,
        owed: &[Due<'a>],
        now: Timestamp,
    ) -> bool {
        let digest = &channel.spec.digest;
        let recent = channel.state().recent.iter();
        let recent = recent.filter(|sent| sent.0 + digest.interval.0 > now);
        let are_few = owed.len() <= digest.above && recent.count() + owed.len() < 2 * digest.above;
        for single in owed.iter().filter(|_| are_few) {
            if single.0 <= now {
                self.messages.extend(opening(channel, &[*single]));
            } else {
                self.look_again_at(single.0);
            }
        }
        are_few
    }

    /// Critical faults wait for no digest and no lull. Many go as one message, with the first.
    fn plan_urgent(&mut self, channel: &NotificationChannel, owed: &[Due<'a>], now: Timestamp) {
        match owed.iter().map(|(due, _)| *due).min() {
            Some(first) if first > now => self.look_again_at(first),
            Some(_) if !self.plan_singles(channel, owed, now) => {
                self.messages.extend(opening(channel, owed));
            }
            _ => {}
        }
    }

    fn plan_ordinary(&mut self, channel: &NotificationChannel, owed: &[Due<'a>], now: Timestamp) {
        let times = || owed.iter().map(|(due, _)| *due);
        let (Some(first), Some(last)) = (times().min(), times().max()) else {
            return;
        };
        let severity = worst(owed.iter().map(|(_, incident)| *incident));
        let rested = rest_ends(channel, severity).unwrap_or(first);
        if first.max(rested) > now {
            return self.look_again_at(first.max(rested));
        }
        if self.plan_singles(channel, owed, now) {
            return;
        }
        let gathered = (last + LULL).min(first + GATHER);
        if gathered > now {
            // What is still being investigated may fall due sooner than it now says.
            return self.look_again_at(gathered);
        }
        let at = Time(now);
        self.messages
            .extend(opening(channel, owed).map(|message| Message {
                digest: Some(SentDigest { at, severity }),
                ..message
            }));
    }
}

fn opening<'a>(channel: &NotificationChannel, owed: &[Due<'a>]) -> Option<Message<'a>> {
    let thread = thread_for(owed.first()?.1, &channel.name_any(), owed.len() > 1);
    let incidents = owed.iter().map(|(_, incident)| *incident).collect();
    Some(Message::new(Purpose::Open, incidents, thread))
}

/// One message for each thread and purpose.
fn merged<'a>(messages: impl IntoIterator<Item = Message<'a>>) -> Vec<Message<'a>> {
    let mut merged: Vec<Message> = Vec::new();
    for message in messages {
        let is_same =
            |it: &&mut Message| (it.purpose, &it.thread) == (message.purpose, &message.thread);
        match merged.iter_mut().find(is_same) {
            Some(same) => same.incidents.extend(message.incidents),
            None => merged.push(message),
        }
    }
    merged
}

/// The alert or issue that a message opens. It derives from the message's first incident, so that a
/// repeat finds what an earlier attempt opened, and a relapse does not.
pub(super) fn thread_for(first: &Incident, channel: &str, shared: bool) -> Thread {
    let kind = if shared { "shared" } else { "incident" };
    let earlier = entry(first, channel).and_then(|entry| entry.threads);
    let turn = earlier.map(|count| format!("/{count}")).unwrap_or_default();
    Thread {
        key: format!(
            "{}/{kind}/{}{turn}",
            names::GROUP,
            first.uid().unwrap_or_default()
        ),
        message: None,
        since: first
            .creation_timestamp()
            .unwrap_or(Time(Timestamp::UNIX_EPOCH)),
        shared,
    }
}

/// The highest severity among those that fail. Good news is never urgent.
fn worst<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Severity {
    let failing = incidents.filter(|incident| is_failing(incident));
    let severities = failing.filter_map(|incident| incident.state().severity);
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
    let entry = entry(incident, &channel.name_any())?;
    let is_urgent = is_urgent(entry, incident);
    let may_rest = !is_urgent && entry.thread.is_none() && !channel.spec.is_pager();
    let rest = rest_ends(channel, worst([incident].into_iter())).filter(|_| may_rest);
    // The receiver may be back, and a Critical fault is worth finding out.
    let retry = channel.state().retry_at.as_ref().map(|at| at.0);
    let retry = retry.filter(|_| !is_urgent || is_rate_limited(channel, now));
    let wanted = Some(now + WAKE_DELAY).max(rest).max(retry)?;
    match channel.wake_at().get(Function::Notify) {
        // A round may be running that began before the debt did. Moving the time asks for another.
        Some(planned) if planned <= now => Some(now),
        Some(planned) if planned <= wanted => None,
        _ => Some(wanted),
    }
}
