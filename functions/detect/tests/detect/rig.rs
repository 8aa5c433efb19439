//! A cluster with the forwarder, `detect` and `config`, and a queue that can be made to fail.
//! No other function runs, so incidents stay as `detect` leaves them.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU8, Ordering},
};

use anyhow::{Context as _, Result, ensure};
use jiff::SignedDuration;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use stanch_api::{Function, Incident, Managed, Message, SignalClass};
use stanch_forwarder::Options;
use stanch_runtime::{
    Clock, Context, Handler,
    queue::{MemoryQueues, Queues, Unsent},
};
use stanch_sandbox::{Cluster, eventually};
use tokio::{net::TcpListener, task::JoinHandle};

pub const UP: u8 = 0;
pub const DOWN: u8 = 1;
/// The last message of every other call fails.
pub const LOSSY: u8 = 2;

pub struct Tap {
    inner: MemoryQueues,
    pub mode: AtomicU8,
    calls: AtomicU8,
    pub accepted: Mutex<Vec<(Function, Message)>>,
}

#[async_trait::async_trait]
impl Queues for Tap {
    async fn send(&self, to: Function, mut messages: Vec<Message>) -> Result<(), Unsent> {
        let refused = messages.split_off(match self.mode.load(Ordering::Relaxed) {
            DOWN => 0,
            LOSSY if self.calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(2) => {
                messages.len() - 1
            }
            _ => messages.len(),
        });
        self.accepted
            .lock()
            .unwrap()
            .extend(messages.iter().map(|message| (to, message.clone())));
        if matches!(to, Function::Detect | Function::Config) {
            self.inner.send(to, messages).await?;
        }
        if refused.is_empty() {
            Ok(())
        } else {
            Err(Unsent {
                messages: refused,
                cause: "refused".into(),
            })
        }
    }
}

pub struct Rig {
    pub cluster: Cluster,
    pub context: Context,
    pub queues: Arc<Tap>,
    forwarder: JoinHandle<Result<()>>,
    address: String,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.forwarder.abort();
    }
}

impl Rig {
    /// With the namespace `shop`, and no SREWatch.
    pub async fn unwatched() -> Result<Self> {
        let crds: Vec<_> = stanch_api::crds::all()
            .iter()
            .map(Value::to_string)
            .collect();
        let cluster = Cluster::lease(&crds.join("\n---\n")).await?;
        cluster.create_namespace("stanch-system").await?;
        cluster.create_namespace("shop").await?;
        let config = kube::Config::from_custom_kubeconfig(
            Kubeconfig::read_from(cluster.kubeconfig())?,
            &KubeConfigOptions::default(),
        )
        .await?;
        let context = Context {
            function: Function::Detect,
            cluster: stanch_runtime::Cluster::new(config)?,
            clock: Clock::default(),
        };
        let handlers = [
            Handler::new(context.clone(), stanch_detect::handle),
            Handler::new(
                Context {
                    function: Function::Config,
                    ..context.clone()
                },
                stanch_config::handle,
            ),
        ];
        let queues = Arc::new(Tap {
            inner: MemoryQueues::new(handlers),
            mode: UP.into(),
            calls: 0.into(),
            accepted: Mutex::default(),
        });
        let mut rig = Self {
            cluster,
            context,
            queues,
            forwarder: tokio::spawn(async { Ok(()) }),
            address: String::new(),
        };
        rig.restart_forwarder().await?;
        Ok(rig)
    }

    pub async fn start() -> Result<Self> {
        let rig = Self::unwatched().await?;
        rig.watch("stanch-system", "all", json!({})).await?;
        rig.metric("listed{kind=\"Event\"}", |listed| listed == 1)
            .await?;
        Ok(rig)
    }

    pub async fn restart_forwarder(&mut self) -> Result<()> {
        self.forwarder.abort();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        self.address = format!("http://{}", listener.local_addr()?);
        let options = Options {
            listener: Some(listener),
            ..Options::default()
        };
        let (Context { cluster, clock, .. }, queues) = (self.context.clone(), self.queues.clone());
        self.forwarder = tokio::spawn(stanch_forwarder::run(cluster, queues, clock, options));
        Ok(())
    }

    pub fn node_clock(&self) -> stanch_sandbox::Clock {
        let clock = self.context.clock.clone();
        Arc::new(move || clock.now())
    }

    pub fn advance(&self, seconds: i64) {
        self.context
            .clock
            .advance(SignedDuration::from_secs(seconds));
    }

    pub async fn put(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        mut object: Value,
    ) -> Result<Value> {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object["metadata"]["name"] = name.into();
        if !namespace.is_empty() {
            object["metadata"]["namespace"] = namespace.into();
        }
        self.cluster.apply(&object.to_string()).await?;
        self.cluster.get(api_version, kind, namespace, name).await
    }

    pub async fn watch(&self, namespace: &str, name: &str, spec: Value) -> Result<Value> {
        self.put(
            "stanch.dev/v1alpha1",
            "SREWatch",
            namespace,
            name,
            json!({ "spec": spec }),
        )
        .await
    }

    /// A Deployment with a memory limit of 128Mi, whose pods behave as told.
    pub async fn deploy(
        &self,
        namespace: &str,
        name: &str,
        replicas: u32,
        behaviour: &str,
    ) -> Result<Value> {
        let container = json!({ "name": "app", "image": "shop/app:1", "resources": { "limits": { "memory": "128Mi" } } });
        let mut template = json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } });
        if !behaviour.is_empty() {
            template["metadata"]["annotations"] =
                json!({ "sandbox.stanch.dev/behaviour": behaviour });
        }
        let spec = json!({ "replicas": replicas, "selector": { "matchLabels": { "app": name } }, "template": template });
        self.put(
            "apps/v1",
            "Deployment",
            namespace,
            name,
            json!({ "metadata": { "labels": { "tier": name } }, "spec": spec }),
        )
        .await
    }

    /// Creates or updates the one Warning about a Service, which need not exist.
    pub async fn warn(
        &self,
        namespace: &str,
        service: &str,
        message: &str,
        count: u32,
    ) -> Result<Value> {
        let about = json!({ "apiVersion": "v1", "kind": "Service", "namespace": namespace, "name": service });
        let event = json!({ "type": "Warning", "involvedObject": about, "reason": "Odd", "message": message, "count": count, "lastTimestamp": self.context.now() });
        self.put("v1", "Event", namespace, service, event).await
    }

    /// Waits until the incidents are just these: the subject's name, the class and the count.
    pub async fn incidents_are(
        &self,
        expected: &[(&str, SignalClass, u64)],
    ) -> Result<Vec<Incident>> {
        eventually("the incidents are as expected", || async {
            let mut incidents: Vec<Incident> = self.context.cluster.list(None, "").await?;
            incidents.sort_by_key(|incident| {
                (
                    incident.spec.subject.name.clone(),
                    incident.metadata.name.clone(),
                )
            });
            let found = incidents.iter().map(|i| {
                (
                    i.spec.subject.name.as_str(),
                    i.spec.signal_class.unwrap(),
                    i.state().count.unwrap_or(0),
                )
            });
            let found: Vec<_> = found.collect();
            ensure!(found == expected, "they are {found:?}, not {expected:?}");
            Ok(incidents)
        })
        .await
    }

    pub async fn fetch(&self, path: &str) -> Result<String> {
        let reply = stanch_sandbox::tls::client()?
            .get(format!("{}{path}", self.address))
            .send()
            .await?;
        let (status, text) = (reply.status(), reply.text().await?);
        ensure!(status.is_success(), "{status}: {text}");
        Ok(text)
    }

    /// Waits until one of the forwarder's metrics passes a test.
    pub async fn metric(&self, name: &str, passes: impl Fn(u64) -> bool) -> Result<()> {
        eventually(name, || async {
            let text = self.fetch("/metrics").await?;
            let value = text.lines().find_map(|line| {
                line.strip_prefix("stanch_forwarder_")?
                    .strip_prefix(name)?
                    .strip_prefix(' ')
            });
            let value = value.context("there is no such metric")?.parse()?;
            ensure!(passes(value), "it is {value}");
            Ok(())
        })
        .await
    }
}
