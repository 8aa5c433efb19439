//! The host without AWS: the forwarder and every function in one process, over queues in memory.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context as _;
use axum::{
    body::Bytes,
    extract::{DefaultBodyLimit, rejection::BytesRejection},
    http::{HeaderMap, Method, Uri},
};
use stanch_api::Function;
use stanch_runtime::{
    Clock, Cluster, Context, Handler,
    queue::{MemoryQueues, Queues},
};
use stanch_webhook::{Call, MAX_BODY_BYTES, TOO_LARGE};
use tokio::net::TcpListener;

#[derive(Default)]
pub struct Options {
    pub forwarder: stanch_forwarder::Options,
    /// Where the webhook is served, if anywhere.
    pub webhook: Option<TcpListener>,
    /// A function's own client, where it is not to share the forwarder's.
    pub identities: BTreeMap<Function, Cluster>,
}

/// The same functions that the Lambda binaries wrap.
pub fn handlers(cluster: &Cluster, clock: &Clock) -> [Handler; 8] {
    handlers_in(|function| Context {
        function,
        cluster: cluster.clone(),
        clock: clock.clone(),
    })
}

fn handlers_in(context: impl Fn(Function) -> Context) -> [Handler; 8] {
    [
        Handler::new(context(Function::Detect), stanch_detect::handle),
        Handler::new(context(Function::Triage), stanch_triage::handle),
        Handler::new(context(Function::Investigate), stanch_investigate::handle),
        Handler::new(context(Function::Policy), stanch_policy::handle),
        Handler::new(context(Function::PullRequest), stanch_pull_request::handle),
        Handler::new(context(Function::Verify), stanch_verify::handle),
        Handler::new(context(Function::Notify), stanch_notify::handle),
        Handler::new(context(Function::Config), stanch_config::handle),
    ]
}

/// Runs until it is dropped.
pub async fn run(cluster: Cluster, clock: Clock, options: Options) -> anyhow::Result<()> {
    let context = |function| Context {
        function,
        cluster: options
            .identities
            .get(&function)
            .unwrap_or(&cluster)
            .clone(),
        clock: clock.clone(),
    };
    let queues: Arc<dyn Queues> = Arc::new(MemoryQueues::new(handlers_in(context)));
    let webhook = serve_webhook(
        options.webhook,
        context(Function::Webhook),
        Arc::clone(&queues),
    );
    tokio::try_join!(
        stanch_forwarder::run(cluster, queues, clock, options.forwarder),
        webhook
    )
    .map(drop)
}

async fn serve_webhook(
    listener: Option<TcpListener>,
    context: Context,
    queues: Arc<dyn Queues>,
) -> anyhow::Result<()> {
    let Some(listener) = listener else {
        return Ok(());
    };
    let on_call = move |method: Method,
                        uri: Uri,
                        headers: HeaderMap,
                        body: Result<Bytes, BytesRejection>| async move {
        // Reading fails otherwise only when the caller is gone.
        let Ok(body) = body else {
            return TOO_LARGE;
        };
        let call = Call {
            method: &method,
            path: uri.path(),
            headers: &headers,
            body: &body,
        };
        stanch_webhook::handle(&context, &*queues, call).await
    };
    let router = axum::Router::new()
        .fallback(on_call)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    axum::serve(listener, router)
        .await
        .context("cannot serve the webhook")
}
