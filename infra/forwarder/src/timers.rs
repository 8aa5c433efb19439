//! When each function is next told to look at each of Stanch's objects.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use stanch_api::{Function, Kind, Look, Routable, Route, names};

/// An entry that still stands after this long is sent again, and then ever less often.
const FIRST_REPEAT: SignedDuration = SignedDuration::from_secs(15);
const LAST_REPEAT: SignedDuration = SignedDuration::from_mins(10);
/// Changes to several objects within this time make one look at those that name them.
const RECHECK_DELAY: SignedDuration = SignedDuration::from_secs(1);
/// The least time between two counts of an SREWatch's pods and incidents.
const RECOUNT_GAP: SignedDuration = SignedDuration::from_secs(20);
const MAX_TAKEN: usize = 100;

#[derive(Default)]
pub struct Timers {
    objects: HashMap<Kind, HashMap<Arc<str>, Tracked>>,
    schedule: HashMap<Function, BTreeSet<Slot>>,
    /// Looks that are sent once.
    once: HashMap<Function, HashMap<Look, Timestamp>>,
    /// How many pods are watched. Counting them again takes longer the more there are.
    pub pods: usize,
}

/// When to send, the object, and the time that the object asked for.
type Slot = (Timestamp, Kind, Arc<str>, Timestamp);

struct Tracked {
    object: Routable,
    timers: Vec<Timer>,
    /// Not yet seen in the list that is under way.
    unlisted: bool,
    recount_at: Timestamp,
}

struct Timer {
    function: Function,
    asked: Timestamp,
    next: Timestamp,
    repeat: SignedDuration,
}

impl Timers {
    pub fn apply(&mut self, kind: Kind, mut object: Routable, now: Timestamp) {
        let look = object.look(kind);
        let uid: Arc<str> = look.uid.as_str().into();
        let old = self.untrack(kind, &uid);
        let routes = object.routes(kind, old.as_ref().map(|old| &old.object));
        let (mut earlier, recount_at) = old.map_or((Vec::new(), Timestamp::MIN), |old| {
            (old.timers, old.recount_at)
        });
        let timers = object.due(kind).into_iter().map(|(function, asked)| {
            let same = earlier
                .iter()
                .position(|timer| timer.function == function && timer.asked == asked);
            let fresh = Timer {
                function,
                asked,
                next: asked,
                repeat: FIRST_REPEAT,
            };
            let timer = same.map_or(fresh, |index| earlier.swap_remove(index));
            self.schedule.entry(function).or_default().insert((
                timer.next,
                kind,
                Arc::clone(&uid),
                asked,
            ));
            timer
        });
        let timers = timers.collect();
        self.route(&look, routes, now);
        object.shrink();
        self.objects.entry(kind).or_default().insert(
            uid,
            Tracked {
                object,
                timers,
                unlisted: false,
                recount_at,
            },
        );
    }

    pub fn delete(&mut self, kind: Kind, uid: &str, now: Timestamp) {
        if let Some(Tracked { object, .. }) = self.untrack(kind, &uid.into()) {
            self.route(&object.look(kind), object.routes_when_deleted(kind), now);
        }
    }

    pub fn begin_list(&mut self, kind: Kind) {
        for tracked in self.objects.entry(kind).or_default().values_mut() {
            tracked.unlisted = true;
        }
    }

    /// A list does not report deletions: what it lacks was deleted while nobody watched.
    pub fn end_list(&mut self, kind: Kind, now: Timestamp) {
        let objects = self.objects.entry(kind).or_default().iter();
        let gone: Vec<_> = objects
            .filter(|(_, tracked)| tracked.unlisted)
            .map(|(uid, _)| Arc::clone(uid))
            .collect();
        for uid in gone {
            self.delete(kind, &uid, now);
        }
    }

    fn untrack(&mut self, kind: Kind, uid: &Arc<str>) -> Option<Tracked> {
        let tracked = self.objects.get_mut(&kind)?.remove(uid)?;
        for timer in &tracked.timers {
            self.schedule.entry(timer.function).or_default().remove(&(
                timer.next,
                kind,
                Arc::clone(uid),
                timer.asked,
            ));
        }
        Some(tracked)
    }

    fn route(&mut self, look: &Look, routes: Vec<Route>, now: Timestamp) {
        for route in routes {
            match route {
                Route::To(function) => self.send_once(function, look.clone(), now),
                Route::Recheck(kind) => self.recheck(kind, now),
                Route::Recount { namespace, watch } => {
                    self.recount(
                        |look| {
                            look.namespace.as_ref() == Some(&namespace)
                                && names::label_value(&look.name) == watch
                        },
                        now,
                    );
                }
            }
        }
    }

    pub fn send_once(&mut self, to: Function, look: Look, at: Timestamp) {
        let planned = self.once.entry(to).or_default().entry(look).or_insert(at);
        *planned = at.min(*planned);
    }

    pub fn recheck(&mut self, kind: Kind, now: Timestamp) {
        let objects = self.objects.entry(kind).or_default().values();
        for look in objects
            .map(|tracked| tracked.object.look(kind))
            .collect::<Vec<_>>()
        {
            self.send_once(Function::Config, look, now + RECHECK_DELAY);
        }
    }

    /// Has these SREWatches count their pods and incidents again, soon but not often.
    pub fn recount(&mut self, selected: impl Fn(&Look) -> bool, now: Timestamp) {
        let gap = RECOUNT_GAP
            .max(SignedDuration::from_millis(10) * self.pods.try_into().unwrap_or(i32::MAX));
        let mut looks = Vec::new();
        for tracked in self.objects.entry(Kind::SREWatch).or_default().values_mut() {
            let look = tracked.object.look(Kind::SREWatch);
            if tracked.recount_at <= now && selected(&look) {
                tracked.recount_at = (now + RECHECK_DELAY).max(tracked.recount_at + gap);
                looks.push((look, tracked.recount_at));
            }
        }
        for (look, at) in looks {
            self.send_once(Function::Config, look, at);
        }
    }

    pub fn take(&mut self, to: Function, now: Timestamp) -> Vec<Look> {
        let once = self.once.entry(to).or_default();
        let mut looks: HashSet<_> = once
            .extract_if(|_, at| *at <= now)
            .take(MAX_TAKEN)
            .map(|(look, _)| look)
            .collect();
        let schedule = self.schedule.entry(to).or_default();
        while looks.len() < MAX_TAKEN
            && schedule.first().is_some_and(|slot| slot.0 <= now)
            && let Some((_, kind, uid, asked)) = schedule.pop_first()
        {
            let Some(tracked) = self.objects.entry(kind).or_default().get_mut(&uid) else {
                continue;
            };
            let mut timers = tracked.timers.iter_mut();
            let Some(timer) = timers.find(|timer| timer.function == to && timer.asked == asked)
            else {
                continue;
            };
            timer.next = now + timer.repeat;
            timer.repeat = (timer.repeat * 2).min(LAST_REPEAT);
            schedule.insert((timer.next, kind, uid, asked));
            looks.insert(tracked.object.look(kind));
        }
        looks.into_iter().collect()
    }

    pub fn next_due(&self, to: Function) -> Option<Timestamp> {
        let scheduled = self
            .schedule
            .get(&to)
            .and_then(BTreeSet::first)
            .map(|slot| slot.0);
        let once = self
            .once
            .get(&to)
            .into_iter()
            .flat_map(HashMap::values)
            .copied();
        once.chain(scheduled).min()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn request(wake_at: &serde_json::Value) -> Routable {
        let status = json!({ "observedGeneration": 1, "phase": "Verifying", "wakeAt": wake_at });
        serde_json::from_value(
            json!({ "metadata": { "uid": "u", "generation": 1 }, "status": status }),
        )
        .unwrap()
    }

    fn seconds_of_looks(
        timers: &mut Timers,
        to: Function,
        seconds: std::ops::Range<i64>,
    ) -> Vec<i64> {
        seconds
            .filter(|&second| !timers.take(to, at(second)).is_empty())
            .collect()
    }

    #[test]
    fn an_entry_is_sent_when_due_and_again_with_back_off_until_it_changes() {
        let mut timers = Timers::default();
        let kind = Kind::RemediationRequest;
        timers.apply(kind, request(&json!({ "verify": at(10) })), at(0));
        assert_eq!(
            seconds_of_looks(&mut timers, Function::Verify, 0..30),
            [10, 25]
        );
        timers.apply(kind, request(&json!({ "verify": at(10) })), at(30));
        assert_eq!(
            seconds_of_looks(&mut timers, Function::Verify, 30..60),
            [55]
        );
        timers.apply(kind, request(&json!({ "verify": at(59) })), at(60));
        assert_eq!(
            seconds_of_looks(&mut timers, Function::Verify, 60..61),
            [60]
        );
        timers.apply(kind, request(&json!({})), at(61));
        assert_eq!(timers.next_due(Function::Verify), None);
    }

    #[test]
    fn an_object_that_a_relist_lacks_is_routed_as_deleted() {
        let mut timers = Timers::default();
        let kind = Kind::RemediationRequest;
        timers.apply(kind, request(&json!({ "verify": at(10) })), at(0));
        timers.begin_list(kind);
        timers.end_list(kind, at(1));
        assert_eq!(seconds_of_looks(&mut timers, Function::Policy, 1..100), [1]);
        assert_eq!(timers.next_due(Function::Verify), None);
    }
}
