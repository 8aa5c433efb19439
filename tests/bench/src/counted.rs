//! Stanch in this process, with its invocations and its writes to the cluster counted.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{
    body::Bytes,
    http::{HeaderMap, Method, Uri},
};
use jiff::SignedDuration;
use kube::client::Body;
use stanch_api::Function;
use stanch_runtime::{
    Clock, Cluster, Context, Handler,
    queue::{MemoryQueues, Queues},
};
use tokio::{net::TcpListener, task::JoinSet};

/// Long enough for a status write to come back through the forwarder's watch.
const QUIET: Duration = Duration::from_millis(40);

/// By function. Each message is one invocation, although Lambda may put ten in one.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub invocations: BTreeMap<Function, usize>,
    pub writes: BTreeMap<Function, usize>,
}

#[derive(Default)]
struct State {
    counts: Counts,
    at_work: usize,
    last_ended: Option<Instant>,
}

#[derive(Clone, Default)]
struct Tally(Arc<Mutex<State>>);

impl Tally {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn invocation<T>(&self, function: Function, work: impl Future<Output = T>) -> T {
        *self.state().counts.invocations.entry(function).or_default() += 1;
        self.state().at_work += 1;
        let outcome = work.await;
        let mut state = self.state();
        state.at_work -= 1;
        state.last_ended = Some(Instant::now());
        outcome
    }

    fn context(
        &self,
        function: Function,
        sandbox: &stanch_sandbox::Cluster,
        clock: &Clock,
    ) -> Context {
        let (client, tally) = (sandbox.client(), self.clone());
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let is_write = request.method() != Method::GET;
            *tally.state().counts.writes.entry(function).or_default() += usize::from(is_write);
            let client = client.clone();
            async move { client.send(request).await }
        });
        Context {
            function,
            cluster: Cluster::with_client(kube::Client::new(service, "default"), sandbox.url()),
            clock: clock.clone(),
        }
    }
}

/// One function, to be called directly.
pub fn handler(function: Function, sandbox: &stanch_sandbox::Cluster) -> Handler {
    handler_in(&Tally::default().context(function, sandbox, &Clock::default()))
}

fn handler_in(context: &Context) -> Handler {
    let mut all = stanch::embedded::handlers(&context.cluster, &context.clock).into_iter();
    let found = all.find(|handler| handler.function() == context.function);
    found.expect("every function but webhook has a handler")
}

/// Runs for as long as it is held.
pub struct Counted {
    tally: Tally,
    clock: Clock,
    pub webhook_url: String,
    _tasks: JoinSet<Result<()>>,
}

impl Counted {
    pub async fn start(sandbox: &stanch_sandbox::Cluster, clock: &Clock) -> Result<Self> {
        let tally = Tally::default();
        let context = |function| tally.context(function, sandbox, clock);
        let handlers = Function::CONSUMERS.map(context).map(|context| {
            let (inner, tally) = (handler_in(&context), tally.clone());
            Handler::new(context, move |_, message| {
                let (inner, tally) = (inner.clone(), tally.clone());
                async move {
                    let is_done = tally
                        .invocation(inner.function(), inner.call(message))
                        .await;
                    ensure!(is_done, "the function failed");
                    Ok(())
                }
            })
        });
        let queues: Arc<dyn Queues> = Arc::new(MemoryQueues::new(handlers));
        let mut tasks = JoinSet::new();
        tasks.spawn(stanch_forwarder::run(
            Cluster::with_client(sandbox.client(), sandbox.url()),
            Arc::clone(&queues),
            clock.clone(),
            stanch_forwarder::Options::default(),
        ));

        let (webhook, calls) = (context(Function::Webhook), tally.clone());
        let on_call = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let call = stanch_webhook::Call {
                method: &method,
                path: uri.path(),
                headers: &headers,
                body: &body,
            };
            let handled = stanch_webhook::handle(&webhook, &*queues, call);
            calls.invocation(Function::Webhook, handled).await
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let webhook_url = format!("http://{}/git", listener.local_addr()?);
        tasks.spawn(async {
            Ok(axum::serve(listener, axum::Router::new().fallback(on_call)).await?)
        });
        Ok(Self {
            tally,
            clock: clock.clone(),
            webhook_url,
            _tasks: tasks,
        })
    }

    /// The counts since they were last taken.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.tally.state().counts)
    }

    /// Moves the clock a second at a time, and lets each second's work end, so that no poll is skipped.
    pub async fn pass_seconds(&self, seconds: usize) {
        let is_busy = || {
            let state = self.tally.state();
            state.at_work > 0 || state.last_ended.is_some_and(|at| at.elapsed() < QUIET)
        };
        let end = self.clock.now() + Duration::from_secs(seconds as u64);
        while self.clock.now() < end {
            self.clock.advance(SignedDuration::from_secs(1));
            tokio::time::sleep(Duration::from_millis(1)).await;
            while is_busy() {
                tokio::time::sleep(QUIET / 4).await;
            }
        }
    }
}

pub fn total(by_function: &BTreeMap<Function, usize>) -> f64 {
    by_function.values().sum::<usize>() as f64
}
