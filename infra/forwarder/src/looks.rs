//! Watching Stanch's own objects, and waking the functions that they ask for.

use std::collections::HashSet;

use futures::future::join_all;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use stanch_api::{Function, Kind, Message, names};
use tokio::sync::watch::Sender;

use crate::{
    Forwarder, Outbox,
    lifecycle::Own,
    locked,
    timers::{Queue, Timers},
    watch::Target,
};

impl Forwarder {
    pub(crate) async fn forward_looks(&self) {
        let watches = Kind::ALL.map(|kind| {
            let mut target = Target::new(names::API_VERSION, &kind.to_string(), 100);
            target.resource.plural = kind.plural();
            let mut tally = self.lifecycle.tally(kind);
            self.follow(target, move |event| {
                tally.see(&event, self.clock.now());
                self.on_own_object(kind, event);
            })
        });
        let readers = Function::CONSUMERS
            .into_iter()
            .filter(|&to| to != Function::Detect);
        let queues = readers.flat_map(|to| [Queue::of(to, false), Queue::of(to, true)]);
        let pumps = queues.collect::<HashSet<_>>().into_iter().map(|to| {
            let looks = Looks {
                forwarder: self,
                to,
            };
            self.pump(to.function, looks)
        });
        tokio::join!(join_all(watches), join_all(pumps));
    }

    fn on_own_object(&self, kind: Kind, event: Event<Own>) {
        self.change_timers(|timers, now| match event {
            Event::Init => timers.begin_list(kind),
            Event::InitApply(object) | Event::Apply(object) => {
                timers.apply(kind, object.routable, now)
            }
            Event::Delete(object) => timers.delete(kind, &object.routable.look(kind).uid, now),
            Event::InitDone => timers.end_list(kind, now),
        });
    }

    pub(crate) fn change_timers(&self, change: impl FnOnce(&mut Timers, Timestamp)) {
        change(&mut locked(&self.timers), self.clock.now());
        self.timers_changed.send_replace(());
    }
}

struct Looks<'a> {
    forwarder: &'a Forwarder,
    to: Queue,
}

impl Outbox for Looks<'_> {
    fn take(&self, now: Timestamp) -> Vec<Message> {
        let looks = locked(&self.forwarder.timers).take(self.to, now);
        looks.into_iter().map(Message::Look).collect()
    }

    fn put_back(&self, messages: Vec<Message>, now: Timestamp) {
        for message in messages {
            if let Message::Look(look) = message {
                locked(&self.forwarder.timers).send_once(self.to.function, look, now);
            }
        }
    }

    fn next_due(&self) -> Option<Timestamp> {
        locked(&self.forwarder.timers).next_due(self.to)
    }

    fn changed(&self) -> &Sender<()> {
        &self.forwarder.timers_changed
    }
}
