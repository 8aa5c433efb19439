//! One workload's signals: those that wait to be sent, and a few that were, for context.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{Origin, Signal, Source};

/// With these, a message stays under SQS's 1 MiB whatever the names and texts.
const MAX_SOURCES_PER_MESSAGE: usize = 500;
const MAX_SIGNALS_PER_MESSAGE: usize = 24;
/// A symptom may be under its threshold at first, so for this long all its sources go each time.
const YOUTH: SignedDuration = SignedDuration::from_mins(2);
/// After that, this many stay, for as long as they stand or new ones keep coming.
const KEPT_SOURCES: usize = 32;
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(15);
/// A source, and its share of the object that it is about.
const SOURCE_BYTES: usize = size_of::<Held>() + 48;

pub type Stands<'a> = &'a dyn Fn(Origin, &Source) -> bool;

/// Sorted by shape.
#[derive(Default)]
pub struct Batch(Vec<Entry>);

struct Entry {
    /// Its sources are in `held`.
    signal: Signal,
    /// Sorted by id.
    held: Vec<Held>,
    born: Timestamp,
    unsent: usize,
}

struct Held {
    source: Source,
    unsent: bool,
}

impl Entry {
    fn bytes(&self) -> usize {
        let shape = &self.signal.shape;
        size_of::<Self>()
            + 128
            + self.signal.message.len()
            + shape.symptom.len()
            + self.held.len() * SOURCE_BYTES
    }
}

impl Batch {
    /// Merges a signal in. Gives the bytes that it added, and whether its shape was new.
    pub fn add(&mut self, mut signal: Signal, now: Timestamp) -> (usize, bool) {
        let sources = std::mem::take(&mut signal.sources);
        let found = self
            .0
            .binary_search_by(|entry| entry.signal.shape.cmp(&signal.shape));
        let (index, mut bytes) = match found {
            Ok(index) => {
                let entry = &mut self.0[index];
                let kept = &mut entry.signal;
                // Age is judged from the earliest sighting that `detect` has yet to hear of.
                kept.observed_at = if entry.unsent > 0 {
                    kept.observed_at.min(signal.observed_at)
                } else {
                    signal.observed_at
                };
                signal.secrets.retain(|kind| !kept.secrets.contains(kind));
                kept.secrets.append(&mut signal.secrets);
                kept.message = signal.message;
                (index, 0)
            }
            Err(index) => {
                let entry = Entry {
                    signal,
                    held: Vec::with_capacity(1),
                    born: now,
                    unsent: 0,
                };
                let bytes = entry.bytes();
                self.0.reserve_exact(usize::from(self.0.len() < 16));
                self.0.insert(index, entry);
                (index, bytes)
            }
        };
        let entry = &mut self.0[index];
        for source in sources {
            match entry
                .held
                .binary_search_by_key(&source.id, |held| held.source.id)
            {
                Ok(at) => {
                    let held = &mut entry.held[at];
                    entry.unsent += usize::from(!held.unsent);
                    held.unsent = true;
                    if source.count >= held.source.count {
                        held.source = source;
                    }
                }
                Err(at) => {
                    entry.held.insert(
                        at,
                        Held {
                            source,
                            unsent: true,
                        },
                    );
                    entry.unsent += 1;
                    bytes += SOURCE_BYTES;
                }
            }
        }
        (bytes, found.is_err())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Entry::bytes).sum()
    }

    /// When the oldest unsent signal was seen.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        let waiting = self.0.iter().filter(|entry| entry.unsent > 0);
        waiting.map(|entry| entry.signal.observed_at).min()
    }

    /// One message's worth: what is unsent, and with `reminder` also what still stands.
    pub fn take(&mut self, reminder: Option<Stands>) -> Vec<Signal> {
        let (mut signals, mut room) = (Vec::new(), MAX_SOURCES_PER_MESSAGE);
        let (news, known): (Vec<_>, Vec<_>) = self.0.iter_mut().partition(|entry| entry.unsent > 0);
        let standing = known.into_iter().filter(|entry| {
            reminder.is_some_and(|stands| {
                entry
                    .held
                    .iter()
                    .any(|held| stands(entry.signal.shape.origin, &held.source))
            })
        });
        for entry in news
            .into_iter()
            .chain(standing)
            .take(MAX_SIGNALS_PER_MESSAGE)
        {
            let (unsent, sent): (Vec<_>, Vec<_>) =
                entry.held.iter_mut().partition(|held| held.unsent);
            let mut sources = Vec::new();
            for held in unsent.into_iter().chain(sent).take(room) {
                entry.unsent -= usize::from(held.unsent);
                held.unsent = false;
                sources.push(held.source.clone());
            }
            room -= sources.len();
            signals.push(Signal {
                sources,
                ..entry.signal.clone()
            });
            if room == 0 {
                break;
            }
        }
        signals
    }

    /// Forgets what has been sent and is no longer of use. With `tight`, all but one standing source.
    pub fn trim(&mut self, stands: Stands, tight: bool, now: Timestamp) {
        self.0.retain_mut(|entry| {
            let origin = entry.signal.shape.origin;
            let stale = now > entry.signal.observed_at + KEPT_FOR;
            if entry.unsent > 0 || (!tight && now < entry.born + YOUTH) {
                // Unless memory is short, what was sent stays beside what was not.
                entry.held.retain(|held| held.unsent || !tight);
                return true;
            }
            if tight || stale {
                entry.held.retain(|held| stands(origin, &held.source));
            }
            entry.held.sort_by_cached_key(|held| {
                std::cmp::Reverse((stands(origin, &held.source), held.source.last))
            });
            entry.held.truncate(if tight { 1 } else { KEPT_SOURCES });
            entry.held.sort_unstable_by_key(|held| held.source.id);
            entry.held.shrink_to_fit();
            !entry.held.is_empty()
        });
        self.0.shrink_to_fit();
    }
}
