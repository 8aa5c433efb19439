//! Stanch's handlers and forwarder, with the gate between each function and the API server.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, bail, ensure};
use http::{Method, Request, Response, request::Parts};
use kube::client::Body;
use serde_json::Value;
use stanch_api::{Function, Message};
use stanch_e2e::World;
use stanch_runtime::{Clock, Cluster, Context, Handler, queue::MemoryQueues};
use stanch_sandbox::cluster::client_for;
use tokio::task::JoinSet;
use tower::BoxError;

use crate::{
    Violation,
    injector::{Injector, Invocation, Write},
    lock,
    queues::FaultyQueues,
};

/// Dropping it kills the forwarders and the handlers, and loses every queued message.
pub struct Host {
    pub forwarders: JoinSet<()>,
    pub queues: Arc<FaultyQueues>,
}

impl Host {
    pub async fn start(world: &World, injector: &Arc<Injector>) -> Result<Self> {
        let mut handlers = Vec::new();
        for (function, cluster) in identities(world).await? {
            let context = Context {
                function,
                cluster,
                clock: world.clock.clone(),
            };
            let injector = Arc::clone(injector);
            let handle = move |context, message| invoke(Arc::clone(&injector), context, message);
            handlers.push(Handler::new(context, handle));
        }
        let queues = FaultyQueues::new(MemoryQueues::new(handlers), Arc::clone(injector));
        let mut host = Self {
            forwarders: JoinSet::new(),
            queues: Arc::new(queues),
        };
        host.add_forwarder(world);
        Ok(host)
    }

    /// Starts it again if it fails at its start, as a kubelet would.
    pub fn add_forwarder(&mut self, world: &World) {
        let (cluster, clock) = (world.api.clone(), world.clock.clone());
        let queues = Arc::clone(&self.queues);
        self.forwarders.spawn(async move {
            loop {
                let options = stanch_forwarder::Options::default();
                let run =
                    stanch_forwarder::run(cluster.clone(), queues.clone(), clock.clone(), options);
                drop(Box::pin(run).await);
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            }
        });
    }
}

/// Each function's client, with the chart's role for it.
async fn identities(world: &World) -> Result<BTreeMap<Function, Cluster>> {
    let mut identities = BTreeMap::new();
    for function in Function::CONSUMERS {
        let group = format!("stanch:{function}");
        let kubeconfig = world.cluster.user_kubeconfig(function.name(), Some(&group));
        let client = client_for(&kubeconfig.await?).await?;
        identities.insert(function, Cluster::with_client(client, "the sandbox"));
    }
    Ok(identities)
}

/// Runs the real handler until it ends or the gate stops it. The queue then delivers the message again.
async fn invoke(injector: Arc<Injector>, context: Context, message: Message) -> Result<()> {
    let invocation = injector.begin(context.function, message.subject());
    let (client, caller) = (
        context.cluster.client().clone(),
        Arc::downgrade(&invocation),
    );
    let clock = context.clock.clone();
    let gate = tower::service_fn(move |request: Request<Body>| {
        let (injector, client, caller) = (Arc::clone(&injector), client.clone(), caller.upgrade());
        let clock = clock.clone();
        async move {
            let is_request = request.uri().path().contains("/remediationrequests/");
            let reply = call(&injector, &client, caller, request).await?;
            if is_request {
                redate_deletion(reply, &clock).await
            } else {
                Ok(reply)
            }
        }
    });
    let cluster = Cluster::with_client(kube::Client::new(gate, "default"), "the sandbox");
    let handlers = stanch::embedded::handlers(&cluster, &context.clock);
    let mut handlers = handlers.into_iter();
    let handler = handlers.find(|handler| handler.function() == context.function);
    let handler = handler.expect("every consumer has a handler");
    tokio::select! {
        biased;
        () = invocation.stop.notified() => bail!("stopped by the campaign"),
        is_done = handler.call(message) => ensure!(is_done, "the handler failed"),
    }
    Ok(())
}

async fn call(
    injector: &Injector,
    client: &kube::Client,
    caller: Option<Arc<Invocation>>,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    if let Some(caller) = &caller {
        *lock(&caller.last_call) = Instant::now();
    }
    if request.method() == Method::GET {
        return Ok(client.send(request).await?);
    }
    let (head, body) = request.into_parts();
    let mut body: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
    let (plan, path) = (&injector.plan, head.uri.path());
    if let Some(guard) = plan.without.filter(|_| path.ends_with("/status")) {
        guard.strip_from_status_write(&mut body);
    }
    let resource = resource_of(path);
    if !path.starts_with("/apis/stanch.dev/") && !["events", "configmaps"].contains(&resource) {
        injector.report(Violation::OutsidePolicy(format!("{} {path}", head.method)));
    }
    let subject = caller.as_ref().map_or("", |caller| &caller.subject);
    let write = Write {
        workload: plan.workload_in(path).or_else(|| plan.workload_in(subject)),
        seam: "cluster",
        what: describe(&head, &body),
        caller,
    };
    let request = Request::from_parts(head, Body::from(serde_json::to_vec(&body)?));
    let reply = injector.pass(write, client.send(request)).await;
    Ok(reply.ok_or("the connection was reset")??)
}

/// The API server dates a deletion by the system's time, which the clock has left far behind. Stanch
/// would take its 15 minutes for closing the pull request to be over before they began.
async fn redate_deletion(reply: Response<Body>, clock: &Clock) -> Result<Response<Body>, BoxError> {
    let (head, body) = reply.into_parts();
    let mut object: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
    if let Some(at) = object.pointer_mut("/metadata/deletionTimestamp") {
        *at = format!("{:.0}", clock.now()).into();
    }
    Ok(Response::from_parts(
        head,
        Body::from(serde_json::to_vec(&object)?),
    ))
}

fn resource_of(path: &str) -> &str {
    let mut segments = path
        .split('/')
        .skip_while(|it| !it.starts_with("v1"))
        .skip(1);
    match segments.next() {
        Some("namespaces") => segments.nth(1),
        resource => resource,
    }
    .unwrap_or_default()
}

/// Tells one write of a function from its others.
fn describe(head: &Parts, body: &Value) -> String {
    let (method, path) = (&head.method, head.uri.path());
    let resource = resource_of(path);
    match (path.ends_with("/status"), body["status"]["phase"].as_str()) {
        (true, Some(phase)) => format!("{method} {resource}/status to {phase}"),
        (true, None) => format!("{method} {resource}/status"),
        _ if body["metadata"]["finalizers"] == Value::Array(Vec::new()) => {
            format!("{method} {resource}, removing the finalizer")
        }
        _ => format!("{method} {resource}"),
    }
}
