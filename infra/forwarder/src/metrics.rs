//! The forwarder's own Prometheus metrics.

use std::sync::{Arc, Mutex};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use stanch_api::Function;

use crate::locked;

type By<M> = Family<[(&'static str, String); 1], M>;

#[derive(Clone, Default)]
pub struct Metrics {
    objects: By<Counter>,
    undecodable: By<Counter>,
    watch_errors: By<Counter>,
    listed: By<Gauge>,
    signals: By<Counter>,
    redacted: Counter,
    sent: By<Counter>,
    unsent: By<Counter>,
    lag: Gauge,
    backlog_bytes: Gauge,
    deferred: Gauge,
    pub dropped: Counter,
    /// The kinds without which the forwarder is not ready.
    required: Arc<Mutex<Vec<String>>>,
}

pub struct WatchMetrics {
    pub objects: Counter,
    pub undecodable: Counter,
    pub errors: Counter,
    pub listed: Gauge,
}

fn with<M: Clone + Default>(family: &By<M>, label: &'static str, value: &str) -> M {
    family.get_or_create(&[(label, value.to_owned())]).clone()
}

impl Metrics {
    pub fn registered_in(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let own = metrics.clone();
        let registry = registry.sub_registry_with_prefix("stanch_forwarder");
        registry.register("objects", "Objects and changes read", own.objects);
        registry.register(
            "undecodable_objects",
            "Objects skipped because they do not decode",
            own.undecodable,
        );
        registry.register("watch_errors", "Failed lists and watches", own.watch_errors);
        registry.register(
            "listed",
            "1 once the kind has been listed in full",
            own.listed,
        );
        registry.register(
            "signals",
            "Symptoms taken in, before coalescing",
            own.signals,
        );
        registry.register(
            "redacted_signals",
            "Symptoms whose text held a secret",
            own.redacted,
        );
        registry.register("messages", "Messages that a queue accepted", own.sent);
        registry.register(
            "send_failures",
            "Messages that a queue refused, which are sent again",
            own.unsent,
        );
        registry.register(
            "lag_seconds",
            "Age of the oldest signal that waits to be sent",
            own.lag,
        );
        registry.register(
            "backlog_bytes",
            "Estimated size of the signals in memory",
            own.backlog_bytes,
        );
        registry.register(
            "deferred_events",
            "Events left in the cluster until there is room",
            own.deferred,
        );
        registry.register(
            "dropped_signals",
            "Symptoms lost for lack of room",
            own.dropped,
        );
        metrics
    }

    pub fn of_watch(&self, kind: &str, optional: bool) -> WatchMetrics {
        let mut required = locked(&self.required);
        if !optional && !required.iter().any(|known| known == kind) {
            required.push(kind.to_owned());
        }
        WatchMetrics {
            objects: with(&self.objects, "kind", kind),
            undecodable: with(&self.undecodable, "kind", kind),
            errors: with(&self.watch_errors, "kind", kind),
            listed: with(&self.listed, "kind", kind),
        }
    }

    /// The required kinds that have never been listed in full.
    pub fn unlisted(&self) -> Vec<String> {
        let mut kinds = locked(&self.required).clone();
        kinds.retain(|kind| with(&self.listed, "kind", kind).get() == 0);
        kinds
    }

    pub fn count_signal(&self, is_event: bool, held_a_secret: bool) {
        with(
            &self.signals,
            "origin",
            if is_event { "event" } else { "status" },
        )
        .inc();
        self.redacted.inc_by(held_a_secret.into());
    }

    pub fn count_sent(&self, to: Function, sent: usize, unsent: usize) {
        with(&self.sent, "function", to.name()).inc_by(sent as u64);
        with(&self.unsent, "function", to.name()).inc_by(unsent as u64);
    }

    pub fn set_backlog(&self, lag_seconds: i64, bytes: usize) {
        self.lag.set(lag_seconds);
        self.backlog_bytes.set(bytes.try_into().unwrap_or(i64::MAX));
    }

    pub fn set_deferred(&self, events: usize) {
        self.deferred.set(events.try_into().unwrap_or(i64::MAX));
    }
}
