//! Signals on their way to `detect`: coalesced by workload, paced by namespace, bounded in memory.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use stanch_api::{Origin, Signal, Signals};

use crate::batch::{Batch, Stands};

/// A workload's first signal goes at once. While more keep coming, the gap between its messages grows.
const FIRST_GAP: SignedDuration = SignedDuration::from_secs(1);
const LAST_GAP: SignedDuration = SignedDuration::from_secs(32);
/// However busy a workload is, a symptom that it has not shown before waits no longer than this.
const NEWS_GAP: SignedDuration = SignedDuration::from_secs(8);
/// Symptoms that still stand are sent again: soon at first, since thresholds in time pass unseen.
const FIRST_REMINDER: SignedDuration = SignedDuration::from_secs(10);
const LAST_REMINDER: SignedDuration = SignedDuration::from_mins(5);
/// A namespace gets 20 messages a second, so that its flood never fills the queue that all share.
const PACE: SignedDuration = SignedDuration::from_millis(50);
const BURST: SignedDuration = SignedDuration::from_secs(1);
const MAX_MESSAGES_AT_ONCE: usize = 10;
const AHEAD_OF_ALL: Timestamp = Timestamp::UNIX_EPOCH;

/// Above this, nothing is kept for context.
const TIGHT_BYTES: usize = 6 << 20;
/// Above this, Events are left in the cluster and fetched later, except in a quiet namespace.
const FULL_BYTES: usize = 12 << 20;
const QUIET_NAMESPACE_BYTES: usize = 16 << 10;
/// Above this, nothing at all is taken. Only hours of kills with the queue down can reach it.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlog {
    /// By namespace, and whether the signals are urgent.
    namespaces: HashMap<(String, bool), Lane>,
    bytes: usize,
}

#[derive(Default)]
struct Lane {
    workloads: HashMap<Arc<str>, Workload>,
    due: BTreeSet<(Timestamp, Arc<str>)>,
    paced_until: Timestamp,
    bytes: usize,
}

struct Workload {
    batch: Batch,
    bytes: usize,
    due: Timestamp,
    /// The earliest time for its next message, and the gap that led to it.
    not_before: Timestamp,
    gap: SignedDuration,
    remind_at: Timestamp,
    reminder: SignedDuration,
}

fn namespace_of(workload: &str) -> &str {
    workload.split('/').next().unwrap_or_default()
}

impl Backlog {
    pub fn has_room_for(&self, workload: &str, origin: Origin, urgent: bool) -> bool {
        let is_quiet = || {
            let lane = self
                .namespaces
                .get(&(namespace_of(workload).to_owned(), urgent));
            lane.is_none_or(|lane| lane.bytes < QUIET_NAMESPACE_BYTES)
        };
        self.bytes < FULL_BYTES
            || (self.bytes < MAX_BYTES && (origin == Origin::Status || is_quiet()))
    }

    /// Whether it has drained enough to take in what it had no room for.
    pub fn has_drained(&self) -> bool {
        self.bytes <= TIGHT_BYTES + (1 << 20) || self.waiting_since().is_none()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `workload` is namespace/name. Says whether anything has become due sooner.
    pub fn add(&mut self, workload: &str, signal: Signal, urgent: bool, now: Timestamp) -> bool {
        let lane = self
            .namespaces
            .entry((namespace_of(workload).to_owned(), urgent))
            .or_default();
        let name: Arc<str> = workload.into();
        let workload = lane
            .workloads
            .entry(Arc::clone(&name))
            .or_insert_with(|| Workload {
                batch: Batch::default(),
                bytes: 0,
                due: Timestamp::MAX,
                not_before: Timestamp::UNIX_EPOCH,
                gap: FIRST_GAP,
                remind_at: Timestamp::MAX,
                reminder: FIRST_REMINDER,
            });
        let origin = signal.shape.origin;
        let (bytes, is_new) = workload.batch.add(signal, now);
        workload.bytes += bytes;
        lane.bytes += bytes;
        self.bytes += bytes;
        if is_new {
            workload.reminder = FIRST_REMINDER;
            workload.remind_at = workload.remind_at.min(now + FIRST_REMINDER);
        }
        // A new symptom in status, such as a kill, goes ahead of its namespace's Events.
        let due = if is_new && origin == Origin::Status {
            AHEAD_OF_ALL
        } else if is_new {
            let last_sent = workload.not_before - workload.gap;
            now.max(workload.not_before.min(last_sent + NEWS_GAP))
        } else {
            now.max(workload.not_before)
        };
        let sooner = due < workload.due;
        if sooner {
            lane.due.remove(&(workload.due, Arc::clone(&name)));
            lane.due.insert((due, name));
            workload.due = due;
        }
        sooner
    }

    /// The messages that are due for one of the two queues, a namespace at a time.
    pub fn take(&mut self, urgent: bool, stands: Stands, now: Timestamp) -> Vec<Signals> {
        let mut lanes: Vec<_> = self
            .namespaces
            .iter_mut()
            .filter_map(|(key, lane)| (key.1 == urgent).then_some(lane))
            .filter(|lane| lane.next_due().is_some_and(|due| due <= now))
            .collect();
        lanes.sort_by_key(|lane| lane.paced_until);
        let mut messages = Vec::new();
        while !lanes.is_empty() && messages.len() < MAX_MESSAGES_AT_ONCE {
            lanes.truncate(MAX_MESSAGES_AT_ONCE - messages.len());
            lanes.retain_mut(|lane| {
                let before = lane.bytes;
                messages.extend(lane.take(urgent, stands, self.bytes > TIGHT_BYTES, now));
                self.bytes = self.bytes - before + lane.bytes;
                lane.next_due().is_some_and(|due| due <= now)
            });
        }
        self.namespaces
            .retain(|_, lane| !lane.workloads.is_empty() || lane.paced_until > now - BURST);
        messages
    }

    pub fn next_due(&self, urgent: bool) -> Option<Timestamp> {
        let lanes = self.namespaces.iter().filter(|(key, _)| key.1 == urgent);
        lanes.filter_map(|(_, lane)| lane.next_due()).min()
    }

    /// When the oldest unsent signal was seen.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        let workloads = self
            .namespaces
            .values()
            .flat_map(|lane| lane.workloads.values());
        workloads
            .filter_map(|workload| workload.batch.waiting_since())
            .min()
    }
}

impl Lane {
    fn next_due(&self) -> Option<Timestamp> {
        self.due.first().map(|(due, _)| self.paced_until.max(*due))
    }

    /// Serves the workload that is first in line, which may turn out to have nothing to say.
    fn take(
        &mut self,
        urgent: bool,
        stands: Stands,
        tight: bool,
        now: Timestamp,
    ) -> Option<Signals> {
        let (due, name) = self.due.pop_first()?;
        let workload = self.workloads.get_mut(&name)?;
        let reminds = workload.remind_at <= now;
        let signals = workload.batch.take(reminds.then_some(stands));
        if reminds {
            workload.reminder = (workload.reminder * 2).min(LAST_REMINDER);
            workload.remind_at = now + workload.reminder;
        }
        if !signals.is_empty() {
            // Time spent in line behind the namespace's other workloads is no sign of calm.
            let had_news_at = if due == AHEAD_OF_ALL { now } else { due };
            let is_busy = had_news_at < workload.not_before + workload.gap;
            workload.gap = if is_busy {
                (workload.gap * 2).min(LAST_GAP)
            } else {
                FIRST_GAP
            };
            workload.not_before = now + workload.gap;
            self.paced_until = self.paced_until.max(now - BURST) + PACE;
        }
        workload.batch.trim(stands, tight, now);
        self.bytes -= workload.bytes;
        workload.bytes = workload.batch.bytes();
        self.bytes += workload.bytes;
        if workload.batch.is_empty() && signals.is_empty() {
            self.workloads.remove(&name);
        } else {
            // What one message could not hold goes next, behind the namespace's other workloads.
            workload.due = if workload.batch.waiting_since().is_some() {
                now
            } else {
                workload.remind_at
            };
            self.due.insert((workload.due, Arc::clone(&name)));
        }
        (!signals.is_empty()).then(|| Signals {
            workload: name.to_string(),
            urgent,
            signals,
        })
    }
}

#[cfg(test)]
mod tests {
    use stanch_api::{About, ObjectRef, Shape, Source};

    use super::*;

    const NOTHING_STANDS: Stands = &|_, _| false;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap()
    }

    fn signal(origin: Origin, text: &str, id: u64, count: u32, now: Timestamp) -> Signal {
        let object = ObjectRef {
            api_version: "v1".into(),
            kind: "Pod".into(),
            namespace: None,
            name: "p".into(),
            uid: None,
        };
        Signal {
            shape: Shape {
                origin,
                reason: "Odd".into(),
                reporter: "test".into(),
                container: None,
                exit_code: None,
                symptom: text.into(),
            },
            message: text.into(),
            secrets: Vec::new(),
            severity: None,
            observed_at: now,
            sources: vec![Source {
                id,
                about: Arc::new(About {
                    object,
                    owner: None,
                }),
                count,
                first: 0,
                last: 0,
            }],
        }
    }

    fn drain(backlog: &mut Backlog, stands: Stands, now: Timestamp) -> Vec<Signals> {
        let mut messages = Vec::new();
        while backlog.next_due(false).is_some_and(|due| due <= now) {
            messages.extend(backlog.take(false, stands, now));
        }
        messages
    }

    fn sources(messages: &[Signals]) -> impl Iterator<Item = &Source> {
        messages
            .iter()
            .flat_map(|message| &message.signals)
            .flat_map(|signal| &signal.sources)
    }

    #[test]
    fn a_storm_is_coalesced_and_loses_no_source() {
        let (mut backlog, mut messages) = (Backlog::default(), Vec::new());
        for id in 0..50_000 {
            // As slowly as a small API server takes them.
            let now = at(id * 5);
            backlog.add(
                &format!("shop/w{}", id % 100),
                signal(Origin::Event, "odd", id.cast_unsigned(), 1, now),
                false,
                now,
            );
            messages.extend(drain(&mut backlog, NOTHING_STANDS, now));
        }
        for tenth in 2500..2900 {
            messages.extend(drain(&mut backlog, NOTHING_STANDS, at(tenth * 100)));
        }
        assert!(messages.len() <= 50_000 / 20, "{}", messages.len());
        assert_eq!(
            sources(&messages)
                .map(|source| source.id)
                .collect::<BTreeSet<_>>()
                .len(),
            50_000
        );
    }

    #[test]
    fn a_new_symptom_does_not_wait_behind_a_busy_workloads_repeats() {
        let mut backlog = Backlog::default();
        let mut sent_at = Vec::new();
        for second in 0..200 {
            let (now, id) = (at(second * 1000), second.cast_unsigned());
            backlog.add(
                "shop/web",
                signal(Origin::Event, "odd", id, 1, now),
                false,
                now,
            );
            if second == 152 {
                backlog.add(
                    "shop/web",
                    signal(Origin::Event, "new", id, 1, now),
                    false,
                    now,
                );
            }
            if !drain(&mut backlog, NOTHING_STANDS, now).is_empty() {
                sent_at.push(second);
            }
        }
        assert_eq!(sent_at[sent_at.len() - 6..], [102, 134, 150, 158, 162, 182]);
    }

    #[test]
    fn while_the_queue_is_down_repeats_take_no_memory_and_nothing_is_dropped_for_age() {
        let mut backlog = Backlog::default();
        backlog.add(
            "shop/web",
            signal(Origin::Event, "odd", 1, 1, at(0)),
            false,
            at(0),
        );
        let bytes = backlog.bytes();
        for count in 2..=10_000 {
            let now = at(i64::from(count) * 10_000);
            backlog.add(
                "shop/web",
                signal(Origin::Event, "odd", 1, count, now),
                false,
                now,
            );
        }
        assert_eq!(
            (backlog.bytes(), backlog.waiting_since()),
            (bytes, Some(at(0)))
        );
        let messages = drain(&mut backlog, NOTHING_STANDS, at(500_000_000));
        assert_eq!(
            sources(&messages)
                .map(|source| source.count)
                .collect::<Vec<_>>(),
            [10_000]
        );
        assert_eq!(messages[0].signals[0].observed_at, at(0));
    }

    #[test]
    fn a_namespace_that_floods_holds_up_neither_another_nor_its_own_kills() {
        let (mut backlog, text) = (Backlog::default(), "long ".repeat(200));
        let mut id = 0;
        while backlog.has_room_for("noisy/w", Origin::Event, false) {
            id += 1;
            backlog.add(
                &format!("noisy/w{id}"),
                signal(Origin::Event, &text, id, 1, at(0)),
                false,
                at(0),
            );
        }
        assert!(drain(&mut backlog, NOTHING_STANDS, at(0)).len() <= 21);
        for (workload, origin) in [("quiet/web", Origin::Event), ("noisy/web", Origin::Status)] {
            assert!(backlog.has_room_for(workload, origin, false));
            backlog.add(workload, signal(origin, "new", 0, 1, at(1)), false, at(1));
        }
        let next: BTreeSet<_> = drain(&mut backlog, NOTHING_STANDS, at(50))
            .into_iter()
            .map(|message| message.workload)
            .collect();
        assert_eq!(
            next,
            ["noisy/web".to_owned(), "quiet/web".to_owned()].into()
        );
    }

    #[test]
    fn an_urgent_signal_goes_at_once_while_the_ordinary_queue_takes_nothing() {
        let mut backlog = Backlog::default();
        for id in 0..2000 {
            let minor = signal(Origin::Event, "odd", id, 1, at(0));
            backlog.add(&format!("shop/w{id}"), minor, false, at(0));
        }
        let kill = signal(Origin::Status, "killed", 0, 1, at(1));
        backlog.add("shop/w1999", kill, true, at(1));
        let sent = backlog.take(true, NOTHING_STANDS, at(1));
        assert!(matches!(&sent[..], [one] if one.urgent && one.signals.len() == 1));
    }

    #[test]
    fn what_stands_is_sent_again_every_few_minutes_and_then_forgotten() {
        let mut backlog = Backlog::default();
        backlog.add(
            "shop/web",
            signal(Origin::Event, "odd", 1, 1, at(0)),
            false,
            at(0),
        );
        let sent = (0..1500)
            .filter(|second| !drain(&mut backlog, &|_, _| true, at(second * 1000)).is_empty());
        assert_eq!(
            sent.collect::<Vec<_>>(),
            [0, 10, 30, 70, 150, 310, 610, 910, 1210]
        );
        assert_eq!(drain(&mut backlog, NOTHING_STANDS, at(2_000_000)), []);
        assert_eq!((backlog.bytes(), backlog.next_due(false)), (0, None));
    }
}
