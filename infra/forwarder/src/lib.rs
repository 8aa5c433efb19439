//! The forwarder watches, trims, redacts, batches and wakes. It decides nothing and writes nothing
//! to the cluster, so it may be killed at any time, and two may run at once.

mod backlog;
mod batch;
mod index;
mod lifecycle;
mod looks;
mod metrics;
#[cfg(test)]
mod recorded;
mod server;
mod signals;
mod timers;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Event, Pod};
use kube::{Resource, api::ListParams, core::Request};
pub use prometheus_client::registry::Registry;
use stanch_api::{Function, Incident, Message, names::SYSTEM_NAMESPACE};
use stanch_redact::Redacted;
use stanch_runtime::{Clock, Cluster, queue::Queues};
use tokio::{net::TcpListener, sync::watch::Sender};

use crate::{
    backlog::Backlog, index::Index, lifecycle::Lifecycle, metrics::Metrics, timers::Timers,
};

#[derive(Default)]
pub struct Options {
    /// Where `/metrics`, `/healthz` and `/readyz` are served, if anywhere.
    pub listener: Option<TcpListener>,
    /// Metrics to serve beside the forwarder's own.
    pub registry: Registry,
}

struct Forwarder {
    cluster: Cluster,
    queues: Arc<dyn Queues>,
    clock: Clock,
    metrics: Metrics,
    lifecycle: Lifecycle,
    timers: Mutex<Timers>,
    timers_changed: Sender<()>,
    index: Mutex<Index>,
    backlog: Mutex<Backlog>,
    backlog_changed: Sender<()>,
}

/// Runs until it is dropped. It fails only at the start, on a cluster that it cannot work with.
pub async fn run(
    cluster: Cluster,
    queues: Arc<dyn Queues>,
    clock: Clock,
    options: Options,
) -> anyhow::Result<()> {
    cluster.check_installed().await?;
    tokio::try_join!(
        may_list::<Pod>(&cluster, None),
        may_list::<Event>(&cluster, None),
        may_list::<Incident>(&cluster, None),
        may_list::<ConfigMap>(&cluster, Some(SYSTEM_NAMESPACE)),
    )?;
    let Options {
        listener,
        mut registry,
    } = options;
    let forwarder = Forwarder {
        cluster,
        queues,
        clock,
        metrics: Metrics::registered_in(&mut registry),
        lifecycle: Lifecycle::registered_in(&mut registry),
        timers: Mutex::default(),
        timers_changed: Sender::default(),
        index: Mutex::default(),
        backlog: Mutex::default(),
        backlog_changed: Sender::default(),
    };
    tracing::info!("watching the cluster");
    tokio::select! {
        () = Box::pin(forwarder.forward_looks()) => Ok(()),
        () = Box::pin(forwarder.forward_signals()) => Ok(()),
        served = server::serve(listener, registry, forwarder.metrics.clone()) => served.context("cannot serve metrics"),
    }
}

async fn may_list<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> anyhow::Result<()> {
    let mut params = ListParams::default().limit(1);
    if namespace.is_some() {
        params = params.fields(&signals::config_map_selector());
    }
    let request = Request::new(K::url_path(&(), namespace)).list_metadata(&params)?;
    cluster.send_for_text(request).await?;
    Ok(())
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Messages that wait to be sent.
trait Outbox {
    fn take(&self, now: Timestamp) -> Vec<Message>;
    fn put_back(&self, messages: Vec<Message>, now: Timestamp);
    fn next_due(&self) -> Option<Timestamp>;
    /// Signalled when something may have become due sooner.
    fn changed(&self) -> &Sender<()>;
}

impl Forwarder {
    /// Sends what is due, for ever. Each queue has its own pump, so one that is full delays no other.
    async fn pump(&self, to: Function, outbox: impl Outbox) {
        const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(100);
        const LAST_RETRY: SignedDuration = SignedDuration::from_secs(5);
        let mut changed = outbox.changed().subscribe();
        let mut retry = FIRST_RETRY;
        loop {
            changed.mark_unchanged();
            let messages = outbox.take(self.clock.now());
            if messages.is_empty() {
                tokio::select! {
                    () = self.clock.sleep_until(outbox.next_due().unwrap_or(Timestamp::MAX)) => {}
                    _ = changed.changed() => {}
                }
                continue;
            }
            let taken = messages.len();
            let Err(unsent) = self.queues.send(to, messages).await else {
                self.metrics.count_sent(to, taken, 0);
                retry = FIRST_RETRY;
                // A queue in memory never makes its sender wait, and the watches need their turn.
                tokio::task::yield_now().await;
                continue;
            };
            tracing::warn!(queue = to.name(), error = %Redacted::new(unsent.to_string()), "will send again");
            self.metrics
                .count_sent(to, taken - unsent.messages.len(), unsent.messages.len());
            outbox.put_back(unsent.messages, self.clock.now());
            self.clock.sleep_until(self.clock.now() + retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }
}
