//! The labels by which a channel finds its own incidents without reading any other, and the
//! finalizer that keeps a deleted incident until its alerts and issues are closed. All of them
//! follow from `status.notifications`.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::{Map, Value, json};
use stanch_api::{Incident, Labels, Managed, Notification, Silence, Thread, names};

use super::news::{is_deleted, is_urgent};

const OWED_PREFIX: &str = "owed.stanch.dev/";
const THREAD_PREFIX: &str = "thread.stanch.dev/";
/// How long a broken channel may hold up a deletion, and so that of a namespace.
const FINALIZER_PATIENCE: SignedDuration = SignedDuration::from_mins(15);

/// The pause between two rounds, where there were more debts than one may read.
pub const NEXT_BATCH: SignedDuration = SignedDuration::from_secs(1);

/// Which of a channel's three lists a debt is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Debt {
    Urgent,
    Ordinary,
    /// A silence holds it back, so it is read again only when the silences change.
    Muted,
}

impl Debt {
    fn of(entry: &Notification, incident: &Incident) -> Option<Self> {
        let is_urgent = is_urgent(entry, incident);
        let debt = if is_urgent {
            Self::Urgent
        } else {
            Self::Ordinary
        };
        entry.owed_since.as_ref().map(|_| debt)
    }

    fn value(self) -> &'static str {
        match self {
            Self::Urgent => "urgent",
            Self::Ordinary => "ordinary",
            Self::Muted => "muted",
        }
    }

    pub fn selector(self, channel: &str) -> String {
        format!("{}={}", key(OWED_PREFIX, channel), self.value())
    }
}

pub(super) fn short_hash(text: &str) -> String {
    names::sha256_hex(text.as_bytes())[..16].to_owned()
}

/// A channel's name may be too long for a label.
fn key(prefix: &str, channel: &str) -> String {
    format!(
        "{prefix}{}",
        names::dns_label(channel, &short_hash(channel)[..8])
    )
}

/// Selects the incidents that a shared alert or issue covers. One that a digest opened before there
/// were these labels has none.
pub fn thread_selector(channel: &str, thread: &Thread) -> Option<String> {
    let label = || {
        format!(
            "{}={}",
            key(THREAD_PREFIX, channel),
            short_hash(&thread.key)
        )
    };
    (!thread.key.contains("/digest/")).then(label)
}

/// Changes whenever a silence begins, ends or is edited.
pub fn silences_in_force(silences: &[Silence], now: Timestamp) -> String {
    let active = silences.iter().filter(|silence| silence.spec.until.0 > now);
    short_hash(&json!(active.map(|it| &it.spec).collect::<Vec<_>>()).to_string())
}

/// The labels that new debts need. They are only ever added without a guard: one too many costs a
/// read, and one too few a message.
pub fn new_debts(incident: &Incident) -> impl Iterator<Item = (String, Value)> {
    incident.state().notifications.iter().filter_map(|entry| {
        let (key, debt) = (key(OWED_PREFIX, &entry.channel), Debt::of(entry, incident)?);
        (!incident.labels().contains_key(&key)).then(|| (key, debt.value().into()))
    })
}

/// Whether the receiver shows the incident as open until it is told otherwise.
fn is_open(entry: &Notification) -> bool {
    let thread = entry.thread.as_ref();
    thread.is_some_and(|thread| thread.message.is_none() || entry.failing != Some(false))
}

/// What becomes of the debts that are listed as muted.
#[derive(Clone, Copy, Debug)]
pub enum Muting<'a> {
    Keep,
    /// The incident has news, which every channel weighs afresh.
    LiftAll,
    Lift(&'a str),
    Mute(&'a str),
}

/// The merge patch that brings the labels and the finalizer in line with the status, if they are not.
pub fn patch(incident: &Incident, muting: Muting, now: Timestamp) -> Option<Value> {
    let (entries, labels) = (&incident.state().notifications, incident.labels());
    let mut wanted = Labels::new();
    for entry in entries {
        let owed = key(OWED_PREFIX, &entry.channel);
        let is_muted = match muting {
            Muting::Mute(channel) if channel == entry.channel => true,
            Muting::Lift(channel) if channel == entry.channel => false,
            Muting::LiftAll => false,
            _ => labels
                .get(&owed)
                .is_some_and(|it| it == Debt::Muted.value()),
        };
        if let Some(debt) = Debt::of(entry, incident) {
            let debt = if is_muted { Debt::Muted } else { debt };
            wanted.insert(owed, debt.value().to_owned());
        }
        if let Some(thread) = entry.thread.as_ref().filter(|thread| thread.shared) {
            wanted.insert(key(THREAD_PREFIX, &entry.channel), short_hash(&thread.key));
        }
    }
    let deleted_at = incident.metadata.deletion_timestamp.as_ref();
    let has_given_up = deleted_at.is_some_and(|at| at.0 + FINALIZER_PATIENCE <= now);
    let mut finalizers = incident.finalizers().to_vec();
    if has_given_up || !entries.iter().any(is_open) {
        finalizers.retain(|finalizer| finalizer != names::ALERT_FINALIZER);
    } else if !is_deleted(incident) && !finalizers.iter().any(|it| it == names::ALERT_FINALIZER) {
        finalizers.push(names::ALERT_FINALIZER.to_owned());
    }

    let ours = labels
        .keys()
        .filter(|key| key.starts_with(OWED_PREFIX) || key.starts_with(THREAD_PREFIX));
    let changes: Map<_, _> = ours
        .chain(wanted.keys())
        .filter(|key| labels.get(*key) != wanted.get(*key))
        .map(|key| (key.clone(), json!(wanted.get(key))))
        .collect();
    (!changes.is_empty() || finalizers != incident.finalizers()).then(|| {
        let version = incident.resource_version();
        json!({ "metadata": { "resourceVersion": version, "labels": changes, "finalizers": finalizers } })
    })
}
