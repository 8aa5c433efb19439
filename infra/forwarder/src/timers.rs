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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub function: Function,
    urgent: bool,
}

impl Queue {
    pub fn of(function: Function, urgent: bool) -> Self {
        Self {
            function,
            urgent: urgent && function.has_urgent_queue(),
        }
    }
}

#[derive(Default)]
pub struct Timers {
    objects: HashMap<Kind, HashMap<Arc<str>, Tracked>>,
    schedule: HashMap<Queue, BTreeSet<Slot>>,
    /// Looks that are sent once.
    once: HashMap<Queue, HashMap<Look, Timestamp>>,
    has_listed_incidents: bool,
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
    queue: Queue,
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
            let queue = Queue::of(function, look.urgent);
            let same = earlier
                .iter()
                .position(|timer| timer.queue == queue && timer.asked == asked);
            let fresh = Timer {
                queue,
                asked,
                next: asked,
                repeat: FIRST_REPEAT,
            };
            let timer = same.map_or(fresh, |index| earlier.swap_remove(index));
            self.schedule.entry(queue).or_default().insert((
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
        self.has_listed_incidents |= kind == Kind::Incident;
    }

    fn untrack(&mut self, kind: Kind, uid: &Arc<str>) -> Option<Tracked> {
        let tracked = self.objects.get_mut(&kind)?.remove(uid)?;
        for timer in &tracked.timers {
            self.schedule.entry(timer.queue).or_default().remove(&(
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
        let to = Queue::of(to, look.urgent);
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

    pub fn take(&mut self, to: Queue, now: Timestamp) -> Vec<Look> {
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
            let Some(timer) = timers.find(|timer| timer.queue == to && timer.asked == asked) else {
                continue;
            };
            timer.next = now + timer.repeat;
            timer.repeat = (timer.repeat * 2).min(LAST_REPEAT);
            schedule.insert((timer.next, kind, uid, asked));
            looks.insert(tracked.object.look(kind));
        }
        looks
            .into_iter()
            .map(|look| self.with_count(look))
            .collect()
    }

    /// Spares `config` a list of every open incident.
    fn with_count(&self, look: Look) -> Look {
        if look.kind != Kind::SREWatch || !self.has_listed_incidents {
            return look;
        }
        let (namespace, watch) = (look.namespace.as_deref(), names::label_value(&look.name));
        let incidents = self.objects.get(&Kind::Incident).into_iter().flatten();
        let open = incidents.filter(|(_, tracked)| tracked.object.is_open_under(namespace, &watch));
        Look {
            open_incidents: Some(open.count() as u64),
            ..look
        }
    }

    pub fn next_due(&self, to: Queue) -> Option<Timestamp> {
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
            .filter(|&second| !timers.take(Queue::of(to, false), at(second)).is_empty())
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
        assert_eq!(timers.next_due(Queue::of(Function::Verify, false)), None);
    }

    #[test]
    fn an_object_that_a_relist_lacks_is_routed_as_deleted() {
        let mut timers = Timers::default();
        let kind = Kind::RemediationRequest;
        timers.apply(kind, request(&json!({ "verify": at(10) })), at(0));
        timers.begin_list(kind);
        timers.end_list(kind, at(1));
        assert_eq!(seconds_of_looks(&mut timers, Function::Policy, 1..100), [1]);
        assert_eq!(timers.next_due(Queue::of(Function::Verify, false)), None);
    }

    fn incident(uid: usize, phase: &str, severity: &str, watch: &str) -> Routable {
        let metadata = json!({ "uid": uid.to_string(), "namespace": "shop", "labels": { names::WATCH_LABEL: watch } });
        let status = json!({ "phase": phase, "severity": severity, "wakeAt": { "triage": at(0) } });
        serde_json::from_value(json!({ "metadata": metadata, "status": status })).unwrap()
    }

    #[test]
    fn an_incident_that_turns_critical_leaves_the_line_for_the_urgent_queue() {
        let (mut timers, urgent) = (Timers::default(), Queue::of(Function::Triage, true));
        for uid in 0..500 {
            timers.apply(
                Kind::Incident,
                incident(uid, "Detected", "High", "a"),
                at(0),
            );
        }
        assert_eq!(timers.take(urgent, at(0)), []);
        let worse = incident(499, "Detected", "Critical", "a");
        timers.apply(Kind::Incident, worse, at(1));
        let taken = timers.take(urgent, at(1));
        assert!(matches!(&taken[..], [look] if look.uid == "499" && look.urgent));
    }

    #[test]
    fn a_look_at_an_srewatch_counts_its_open_incidents_once_all_are_known() {
        let mut timers = Timers::default();
        let incidents = [("Detected", "a"), ("Resolved", "a"), ("Suppressed", "b")];
        for (uid, (phase, watch)) in incidents.into_iter().enumerate() {
            timers.apply(Kind::Incident, incident(uid, phase, "Low", watch), at(0));
        }
        let look = Look::new(Kind::SREWatch, Some("shop".into()), "a".into(), "w".into());
        for expected in [None, Some(1)] {
            timers.send_once(Function::Config, look.clone(), at(0));
            let taken = timers.take(Queue::of(Function::Config, false), at(0));
            assert_eq!(taken[0].open_incidents, expected);
            timers.end_list(Kind::Incident, at(0));
        }
    }
}
