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
const LAST_GAP: SignedDuration = SignedDuration::from_secs(8);
/// Symptoms that still stand are sent again: soon at first, since thresholds in time pass unseen.
const FIRST_REMINDER: SignedDuration = SignedDuration::from_secs(10);
const LAST_REMINDER: SignedDuration = SignedDuration::from_mins(5);
/// A namespace gets 20 messages a second, so that its flood never fills the queue that all share.
const PACE: SignedDuration = SignedDuration::from_millis(50);
const BURST: SignedDuration = SignedDuration::from_secs(1);
const MAX_MESSAGES_AT_ONCE: usize = 10;

/// Above this, nothing is kept for context.
const TIGHT_BYTES: usize = 6 << 20;
/// Above this, Events are left in the cluster and fetched later, except in a quiet namespace.
const FULL_BYTES: usize = 12 << 20;
const QUIET_NAMESPACE_BYTES: usize = 16 << 10;
/// Above this, nothing at all is taken. Only hours of kills with the queue down can reach it.
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlog {
    namespaces: HashMap<String, Lane>,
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
    pub fn has_room_for(&self, workload: &str, origin: Origin) -> bool {
        let is_quiet = || {
            self.namespaces
                .get(namespace_of(workload))
                .is_none_or(|lane| lane.bytes < QUIET_NAMESPACE_BYTES)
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
    pub fn add(&mut self, workload: &str, signal: Signal, now: Timestamp) -> bool {
        let lane = self
            .namespaces
            .entry(namespace_of(workload).to_owned())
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
            Timestamp::UNIX_EPOCH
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

    /// The messages that are due, a namespace at a time.
    pub fn take(&mut self, stands: Stands, now: Timestamp) -> Vec<Signals> {
        let mut lanes: Vec<_> = self
            .namespaces
            .values_mut()
            .filter(|lane| lane.next_due().is_some_and(|due| due <= now))
            .collect();
        lanes.sort_by_key(|lane| lane.paced_until);
        let mut messages = Vec::new();
        while !lanes.is_empty() && messages.len() < MAX_MESSAGES_AT_ONCE {
            lanes.truncate(MAX_MESSAGES_AT_ONCE - messages.len());
            lanes.retain_mut(|lane| {
                let before = lane.bytes;
                messages.extend(lane.take(stands, self.bytes > TIGHT_BYTES, now));
                self.bytes = self.bytes - before + lane.bytes;
                lane.next_due().is_some_and(|due| due <= now)
            });
        }
        self.namespaces
            .retain(|_, lane| !lane.workloads.is_empty() || lane.paced_until > now - BURST);
        messages
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.namespaces.values().filter_map(Lane::next_due).min()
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
    fn take(&mut self, stands: Stands, tight: bool, now: Timestamp) -> Option<Signals> {
        let (_, name) = self.due.pop_first()?;
        let workload = self.workloads.get_mut(&name)?;
        let reminds = workload.remind_at <= now;
        let signals = workload.batch.take(reminds.then_some(stands));
        if reminds {
            workload.reminder = (workload.reminder * 2).min(LAST_REMINDER);
            workload.remind_at = now + workload.reminder;
        }
        if !signals.is_empty() {
            let is_busy = now < workload.not_before + workload.gap && !reminds;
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
            signals,
        })
    }
}
