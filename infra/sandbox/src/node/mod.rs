//! A stand-in for nodes. It runs no container: it writes the pod status, Events and logs that a
//! kubelet would, for the behaviour that [`ANNOTATION`] or a test states.

mod behaviour;
mod boot;
mod container;
mod events;
mod kubelet;
mod logs;
mod memory;
mod pod;
mod probe;
mod references;

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::json;

pub use self::behaviour::ANNOTATION;
use self::behaviour::Rule;
pub use self::boot::Shutdown;
use self::kubelet::Kubelet;
use self::pod::Pod;
use crate::cluster::objects::reference;
use crate::tls::{self, TlsServer};
use crate::{Clock, Cluster, Task, lock, stamp};

/// Runs the pods of its nodes for as long as it is held.
pub struct Node {
    kubelet: Arc<Kubelet>,
    logs: TlsServer,
    _task: Task,
}

impl Node {
    /// Registers `node-1`, with 64 CPUs and 256Gi. Timers and written times follow `clock`.
    pub async fn start(cluster: &Cluster, clock: Clock) -> Result<Self> {
        let node = Self::without_nodes(cluster, clock).await?;
        node.register("node-1", "64", "256Gi").await?;
        Ok(node)
    }

    /// For a test that will [`Self::register`] nodes of its own size.
    pub async fn without_nodes(cluster: &Cluster, clock: Clock) -> Result<Self> {
        let kubelet = Arc::new(Kubelet {
            objects: cluster.objects.clone(),
            clock,
            nodes: Mutex::default(),
            pods: Mutex::default(),
            rules: Mutex::default(),
        });
        let logs = tls::serve(logs::router(kubelet.clone())).await?;
        let running = kubelet.clone();
        let task = Task::spawn(async move { tokio::join!(running.follow(), running.run()) });
        Ok(Self {
            kubelet,
            logs,
            _task: task,
        })
    }

    /// Adds a Ready node. Labels and taints are set on its Node object, as on any other.
    pub async fn register(&self, name: &str, cpu: &str, memory: &str) -> Result<()> {
        lock(&self.kubelet.nodes).insert(name.into());
        let mut node = reference("v1", "Node", "", name);
        node["metadata"]["labels"] =
            json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
        self.kubelet.objects.apply(&node, "kubelet").await?;
        let size =
            json!({"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pods": "30000"});
        let status = json!({
            "capacity": size,
            "allocatable": size,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs.port}},
        });
        self.kubelet.objects.patch_status(&node, &status).await?;
        self.boot(name).await?;
        self.set_condition(
            name,
            "Ready",
            "True",
            "KubeletReady",
            "kubelet is posting ready status",
        )
        .await
    }

    /// Sets one condition of a node. Its pods are not affected.
    pub async fn set_condition(
        &self,
        node: &str,
        kind: &str,
        status: &str,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        let now = stamp((self.kubelet.clock)());
        let patch = Patch::Strategic(json!({"status": {"conditions": [{
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        }]}}));
        let request = Request::new("/api/v1/nodes").patch_subresource(
            "status",
            node,
            &PatchParams::default(),
            &patch,
        )?;
        Ok(self
            .kubelet
            .objects
            .client
            .request_text(request)
            .await
            .map(drop)?)
    }

    /// Lays rules, written as in [`ANNOTATION`], over those of present and future pods.
    ///
    /// Here and below, `workload` selects the pods that are named `workload` or `workload-…`.
    pub fn behave(&self, namespace: &str, workload: &str, rules: &str) -> Result<()> {
        let rules = Rule::parse_all(rules)?.into_iter();
        lock(&self.kubelet.rules)
            .extend(rules.map(|rule| (namespace.into(), workload.into(), rule)));
        let mut pods = lock(&self.kubelet.pods);
        for pod in pods
            .values_mut()
            .filter(|pod| pod.belongs_to(namespace, workload))
        {
            self.kubelet.instruct(pod);
        }
        Ok(())
    }

    /// OOM-kills a running container once in each selected pod, whatever its limit.
    pub fn oom_kill(&self, namespace: &str, workload: &str, container: &str) -> Result<()> {
        self.kill(namespace, workload, container, 137, "OOMKilled")
    }

    /// Ends a running container once in each selected pod.
    pub fn kill(
        &self,
        namespace: &str,
        workload: &str,
        container: &str,
        exit_code: i32,
        reason: &str,
    ) -> Result<()> {
        self.affect(namespace, workload, |pod| {
            let mut running = pod.containers.iter_mut().filter(|it| it.is_running());
            let found = running.find(|it| it.spec.name == container);
            found
                .map(|it| it.kill = Some((exit_code, reason.into())))
                .is_some()
        })
    }

    /// Evicts the selected pods, as a node under pressure does.
    pub fn evict(&self, namespace: &str, workload: &str, message: &str) -> Result<()> {
        self.affect(namespace, workload, |pod| {
            pod.evict(message);
            true
        })
    }

    fn affect(
        &self,
        namespace: &str,
        workload: &str,
        act: impl Fn(&mut Pod) -> bool,
    ) -> Result<()> {
        let mut pods = lock(&self.kubelet.pods);
        let selected = pods
            .values_mut()
            .filter(|pod| pod.belongs_to(namespace, workload));
        let affected = selected.map(act).filter(|affected| *affected).count();
        ensure!(
            affected > 0,
            "nothing of that name is running in {namespace}/{workload}"
        );
        Ok(())
    }
}
