//! Watching for symptoms, in the namespaces that SREWatches have published.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kube::runtime::watcher::Event;
use serde::Deserialize;
use stanch_api::{Function, Kind, Look, Message, Origin, PublishedWatch, names};
use stanch_decide::detection::{
    guess_workload, is_urgent,
    observe::{self, Sighting},
    seen::{Seen, SeenEvent},
};
use tokio::sync::{Notify, watch::Sender};

use crate::{Forwarder, Outbox, index::Index, locked, watch::Target};

/// The kinds whose status can show a symptom, with their page sizes and whether they may be absent.
pub(crate) const WATCHED: [(&str, &str, u32, bool); 9] = [
    ("v1", "Pod", 50, false),
    ("v1", "Node", 50, false),
    ("apps/v1", "Deployment", 50, false),
    ("batch/v1", "Job", 50, false),
    ("autoscaling/v2", "HorizontalPodAutoscaler", 100, false),
    ("kustomize.toolkit.fluxcd.io/v1", "Kustomization", 25, true),
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease", 25, true),
    ("source.toolkit.fluxcd.io/v1", "GitRepository", 100, true),
    ("argoproj.io/v1alpha1", "Application", 25, true),
];
/// Past this many, an Event that finds no room is lost until it next repeats.
const MAX_DEFERRED: usize = 400_000;

/// By the SREWatch's UID, and without the lists of workloads.
type Published = BTreeMap<String, PublishedWatch>;

/// The Events that found no room, and whether the list that is under way has yet to show each.
type Deferred = Mutex<HashMap<u64, bool>>;

#[derive(Clone, Debug, Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

pub fn config_map_selector() -> String {
    format!("metadata.name={}", names::WATCHES_CONFIG_MAP)
}

fn warnings() -> Target {
    Target {
        fields: Some("type=Warning".into()),
        ..Target::new("v1", "Event", 200)
    }
}

fn covers(published: &Published, namespace: Option<&str>) -> bool {
    published
        .values()
        .any(|watch| watch.namespaces.covers(namespace))
}

impl Forwarder {
    pub(crate) async fn forward_signals(&self) {
        let published = Sender::default();
        let mut latest = published.subscribe();
        // Each change starts from a new list, which finds what was already failing in the new scope.
        let watches = async {
            loop {
                let scope: Published = Published::clone(&latest.borrow_and_update());
                *locked(&self.index) = Index::default();
                tokio::select! {
                    () = self.watch_for_symptoms(&scope), if !scope.is_empty() => {}
                    _ = latest.changed() => {}
                }
            }
        };
        let signals = |urgent| Signals {
            forwarder: self,
            urgent,
        };
        tokio::join!(
            self.follow_config_map(&published),
            watches,
            self.pump(Function::Detect, signals(true)),
            self.pump(Function::Detect, signals(false)),
            self.measure_backlog()
        );
    }

    async fn follow_config_map(&self, published: &Sender<Published>) {
        let target = Target {
            namespace: Some(names::SYSTEM_NAMESPACE),
            fields: Some(config_map_selector()),
            ..Target::new("v1", "ConfigMap", 1)
        };
        let on_change = |event: Event<ConfigMap>| match event {
            Event::InitApply(map) | Event::Apply(map) => {
                let entries = map.data.into_iter().filter_map(|(uid, text)| {
                    let entry: PublishedWatch = serde_json::from_str(&text).ok()?;
                    Some((
                        uid,
                        PublishedWatch {
                            workloads: Vec::new(),
                            ..entry
                        },
                    ))
                });
                let entries: Published = entries.collect();
                if *published.borrow() != entries {
                    published.send_replace(entries);
                }
            }
            // The watching goes on while `config` writes it again.
            Event::Delete(_) => {
                self.change_timers(|timers, now| timers.recheck(Kind::SREWatch, now));
            }
            Event::Init | Event::InitDone => {}
        };
        self.follow(target, on_change).await;
    }

    async fn watch_for_symptoms(&self, published: &Published) {
        let (pods_listed, deferred) = (&Notify::new(), &Deferred::default());
        let causes_listed = &tokio::sync::watch::Sender::new(false);
        let statuses = WATCHED.map(|(api_version, kind, page_size, optional)| {
            let target = Target {
                optional,
                ..Target::new(api_version, kind, page_size)
            };
            async move {
                // A stuck rollout that is told before its crashing pods would open an incident of its own.
                if !matches!(kind, "Pod" | "Node") {
                    _ = causes_listed.subscribe().wait_for(|listed| *listed).await;
                }
                self.follow(target, move |event| {
                    if kind == "Pod" && matches!(event, Event::InitDone) {
                        pods_listed.notify_one();
                    }
                    self.on_object(published, api_version, kind, event);
                })
                .await
            }
        });
        let events = async {
            // An Event is grouped by its pod's owner, which only the pod tells.
            pods_listed.notified().await;
            let live = self.follow(warnings(), |event| {
                if matches!(event, Event::InitDone) {
                    causes_listed.send_replace(true);
                }
                if let Event::InitApply(event) | Event::Apply(event) = event
                    && let Some(sighting) = self.sighting_in(published, &event)
                {
                    self.admit_or_defer(sighting, deferred);
                }
            });
            tokio::join!(live, self.catch_up(published, deferred))
        };
        tokio::join!(join_all(statuses), events);
    }

    fn on_object(
        &self,
        published: &Published,
        api_version: &str,
        kind: &'static str,
        event: Event<Seen>,
    ) {
        let mut index = locked(&self.index);
        let (size, is_live) = (index.size(), !matches!(event, Event::InitApply(_)));
        let object = match event {
            Event::Init => return index.begin_list(kind),
            Event::InitDone => return index.end_list(kind),
            Event::Delete(object) => {
                index.delete(kind, &object);
                object
            }
            Event::InitApply(mut object) | Event::Apply(mut object) => {
                if !covers(published, object.metadata.namespace.as_deref()) {
                    return;
                }
                (object.api_version, object.kind) = (api_version.to_owned(), kind.to_owned());
                for sighting in index.apply(kind, &object) {
                    if !self.admit(sighting) {
                        self.metrics.dropped.inc();
                    }
                }
                object
            }
        };
        if kind == "Pod" && is_live && index.size() != size {
            let namespace = object.metadata.namespace.as_deref();
            let has_it = |look: &Look| {
                published
                    .get(&look.uid)
                    .is_some_and(|watch| watch.namespaces.covers(namespace))
            };
            self.change_timers(|timers, now| {
                timers.pods = index.size();
                timers.recount(has_it, now);
            });
        }
    }

    fn sighting_in(&self, published: &Published, event: &SeenEvent) -> Option<Sighting> {
        let namespace =
            Some(event.involved_object.namespace.as_str()).filter(|name| !name.is_empty());
        covers(published, namespace)
            .then(|| observe::event(event, |object| locked(&self.index).about(object)))?
    }

    /// Adds a sighting to the backlog, if that has room.
    fn admit(&self, sighting: Sighting) -> bool {
        let about = &sighting.source.about;
        let workload = format!(
            "{}/{}",
            about.object.namespace.as_deref().unwrap_or_default(),
            guess_workload(about)
        );
        // Asked only of an Event: whoever admits a status holds the index.
        let is_unwell = || locked(&self.index).stands(Origin::Event, &sighting.source);
        let urgent = is_urgent(&sighting.shape, &about.object, is_unwell);
        let (mut backlog, now) = (locked(&self.backlog), self.clock.now());
        if !backlog.has_room_for(&workload, sighting.shape.origin, urgent) {
            return false;
        }
        self.metrics.count_signal(
            sighting.shape.origin == Origin::Event,
            !sighting.secrets.is_empty(),
        );
        if backlog.add(&workload, sighting.into_signal(now), urgent, now) {
            self.backlog_changed.send_replace(());
        }
        true
    }

    fn admit_or_defer(&self, sighting: Sighting, deferred: &Deferred) {
        let (id, mut deferred) = (sighting.source.id, locked(deferred));
        if self.admit(sighting) {
            deferred.remove(&id);
        } else if deferred.len() < MAX_DEFERRED || deferred.contains_key(&id) {
            deferred.insert(id, false);
        } else {
            self.metrics.dropped.inc();
        }
        self.metrics.set_deferred(deferred.len());
    }

    /// Lists the Events again for those that found no room, whenever the backlog has drained.
    async fn catch_up(&self, published: &Published, deferred: &Deferred) {
        loop {
            self.clock
                .sleep_until(self.clock.now() + SignedDuration::from_secs(5))
                .await;
            if locked(deferred).is_empty() || !locked(&self.backlog).has_drained() {
                continue;
            }
            let listed = Notify::new();
            let list = self.follow(warnings(), |event: Event<SeenEvent>| match event {
                Event::Init => locked(deferred)
                    .values_mut()
                    .for_each(|unlisted| *unlisted = true),
                Event::InitApply(event) => {
                    if locked(deferred).contains_key(&observe::event_id(&event))
                        && let Some(sighting) = self.sighting_in(published, &event)
                    {
                        self.admit_or_defer(sighting, deferred);
                    }
                }
                Event::InitDone => {
                    let mut deferred = locked(deferred);
                    let expired = deferred.extract_if(|_, unlisted| *unlisted).count();
                    self.metrics.dropped.inc_by(expired as u64);
                    self.metrics.set_deferred(deferred.len());
                    deferred.shrink_to_fit();
                    listed.notify_one();
                }
                Event::Apply(_) | Event::Delete(_) => {}
            });
            tokio::select! {
                () = list => {}
                () = listed.notified() => {}
            }
        }
    }

    async fn measure_backlog(&self) {
        loop {
            let now = self.clock.now();
            let (since, bytes) = {
                let backlog = locked(&self.backlog);
                (backlog.waiting_since(), backlog.bytes())
            };
            self.metrics.set_backlog(
                since.map_or(0, |since| now.duration_since(since).as_secs()),
                bytes,
            );
            self.clock
                .sleep_until(now + SignedDuration::from_secs(2))
                .await;
        }
    }
}

struct Signals<'a> {
    forwarder: &'a Forwarder,
    urgent: bool,
}

impl Outbox for Signals<'_> {
    fn take(&self, now: Timestamp) -> Vec<Message> {
        let index = locked(&self.forwarder.index);
        let due = locked(&self.forwarder.backlog).take(
            self.urgent,
            &|origin, source| index.stands(origin, source),
            now,
        );
        due.into_iter().map(Message::Signals).collect()
    }

    fn put_back(&self, messages: Vec<Message>, now: Timestamp) {
        for message in messages {
            if let Message::Signals(unsent) = message {
                for signal in unsent.signals {
                    locked(&self.forwarder.backlog).add(&unsent.workload, signal, self.urgent, now);
                }
            }
        }
    }

    fn next_due(&self) -> Option<Timestamp> {
        locked(&self.forwarder.backlog).next_due(self.urgent)
    }

    fn changed(&self) -> &Sender<()> {
        &self.forwarder.backlog_changed
    }
}
