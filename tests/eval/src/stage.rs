//! Playing a scenario's steps in a namespace of the sandbox.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use stanch_sandbox::{Clock, Cluster, Node, RealNode, eventually};
use tokio::sync::Mutex;

use crate::{
    scenario::{Event, Machine, Step},
    workload::{APP, manifest},
};

/// Marks the Events that scenarios record, which [`repeat_events`] keeps up.
const SCRIPTED: &str = "sandbox.stanch.dev/scripted";

#[derive(Clone, Copy)]
pub enum AnyNode<'a> {
    StandIn(&'a Node),
    Real(&'a Mutex<RealNode>),
}

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub node: AnyNode<'a>,
    pub clock: Clock,
    pub namespace: &'a str,
}

impl Stage<'_> {
    pub async fn play(&self, steps: &[Step]) -> Result<()> {
        let mut last = Value::Null;
        for step in steps {
            match step {
                Step::Run(workload) => last = self.apply(manifest(workload)).await?,
                Step::Apply(object) => last = self.apply(object.clone()).await?,
                Step::Await(condition) => self.wait(*condition, &last).await?,
                Step::Event(event) => self.record(&last, event).await?,
                Step::Kubelet { waiting, event } => {
                    let pod = self.report_pod(waiting.as_ref()).await?;
                    if let Some(event) = event {
                        self.record(&pod, event).await?;
                    }
                }
                Step::Node {
                    name,
                    cpu,
                    condition,
                } => {
                    self.add_node(name, cpu.as_deref(), condition.as_ref())
                        .await?;
                }
                Step::LabelNamespace(labels) => {
                    let namespace = self.cluster.get("v1", "Namespace", "", self.namespace);
                    let patch = json!({ "metadata": { "labels": labels } });
                    self.cluster.patch(&namespace.await?, &patch).await?;
                }
                Step::OomKill(container) => {
                    self.stand_in()?.oom_kill(self.namespace, APP, container)?
                }
                Step::Evict(message) => self.stand_in()?.evict(self.namespace, APP, message)?,
                Step::Delete(object) => self.kubectl(&["delete", "--wait=false", object]).await?,
                Step::Resize(limit) => self.resize(limit).await?,
                Step::AwaitPod(fields) => self.wait_for_pod(fields).await?,
                Step::AwaitPods(count) => self.wait_for_pods(*count).await?,
                Step::Machine(how) => self.disturb(*how).await?,
            }
        }
        Ok(())
    }

    pub(crate) async fn get(&self, like: &Value, name: &Value) -> Result<Value> {
        let (api_version, kind) = (text(&like["apiVersion"]), text(&like["kind"]));
        (self
            .cluster
            .get(api_version, kind, self.namespace, text(name)))
        .await
    }

    async fn apply(&self, mut object: Value) -> Result<Value> {
        object["metadata"]["namespace"] = self.namespace.into();
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
            owner["uid"] = self.get(owner, &owner["name"]).await?["metadata"]["uid"].take();
        }
        let status = object.as_object_mut().and_then(|o| o.remove("status"));
        self.cluster.apply(&object.to_string()).await?;
        let applied = self.get(&object, &object["metadata"]["name"]).await?;
        if let Some(mut status) = status {
            for condition in status["conditions"].as_array_mut().into_iter().flatten() {
                condition["lastTransitionTime"] = self.now();
            }
            self.cluster.patch_status(&applied, &status).await?;
        }
        Ok(applied)
    }

    fn now(&self) -> Value {
        format!("{:.0}", (self.clock)()).into()
    }

    async fn kubectl(&self, args: &[&str]) -> Result<()> {
        let args = [&["--namespace", self.namespace], args].concat();
        self.cluster.kubectl(&args).await.map(drop)
    }

    async fn resize(&self, limit: &str) -> Result<()> {
        let container = json!({ "name": APP, "resources": { "limits": { "memory": limit } } });
        let patch = json!({ "spec": { "containers": [container] } }).to_string();
        for pod in self.pods().await? {
            let name = text(&pod["metadata"]["name"]);
            self.kubectl(&["patch", "pod", name, "--subresource=resize", "-p", &patch])
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn pods(&self) -> Result<Vec<Value>> {
        self.cluster.list("v1", "Pod", self.namespace).await
    }

    fn stand_in(&self) -> Result<&Node> {
        match self.node {
            AnyNode::StandIn(node) => Ok(node),
            AnyNode::Real(_) => bail!("this step needs the node stand-in"),
        }
    }

    async fn disturb(&self, how: Machine) -> Result<()> {
        let AnyNode::Real(node) = self.node else {
            bail!("this step needs --node real");
        };
        let mut node = node.lock().await;
        match how {
            Machine::RestartKubelet => node.restart_kubelet().await?,
            Machine::Reboot => node.reboot().await?,
            Machine::CutPower => node.cut_power(),
            Machine::Boot => node.boot().await?,
        }
        Ok(())
    }

    async fn record(&self, about: &Value, event: &Event) -> Result<()> {
        let (kind, meta) = (text(&about["kind"]), &about["metadata"]);
        let reporter = match kind {
            "Pod" => "kubelet",
            "HorizontalPodAutoscaler" => "horizontal-pod-autoscaler",
            _ => "kustomize-controller",
        };
        let name = format!("{}.{}", text(&meta["name"]), event.reason.to_lowercase());
        let mut event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": { "name": name, "labels": { SCRIPTED: "true" } },
            "involvedObject": {
                "apiVersion": about["apiVersion"], "kind": kind,
                "namespace": self.namespace, "name": meta["name"], "uid": meta["uid"],
            },
            "type": "Warning", "reason": event.reason, "message": event.message,
            "source": { "component": reporter }, "count": 1,
            "firstTimestamp": self.now(), "lastTimestamp": self.now(),
        });
        if kind == "Pod" && event["reason"] == "Failed" {
            event["involvedObject"]["fieldPath"] = format!("spec.containers{{{APP}}}").into();
        }
        self.apply(event).await.map(drop)
    }

    /// Without `waiting` the container runs and is ready, though the pod is not.
    async fn report_pod(&self, waiting: Option<&Value>) -> Result<Value> {
        let mut pod = eventually("there is a pod", || async {
            self.pods()
                .await?
                .into_iter()
                .next()
                .context("there is none")
        })
        .await?;
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        let (phase, state) = match waiting {
            Some(waiting) => ("Pending", json!({ "waiting": waiting })),
            None => ("Running", json!({ "running": { "startedAt": self.now() } })),
        };
        let condition = |name, holds| {
            let status = if holds { "True" } else { "False" };
            json!({ "type": name, "status": status, "lastTransitionTime": self.now() })
        };
        let status = json!({
            "phase": phase,
            "startTime": self.now(),
            "conditions": [
                condition("PodScheduled", true),
                condition("ContainersReady", waiting.is_none()),
                condition("Ready", false),
            ],
            "containerStatuses": [{
                "name": APP, "image": pod["spec"]["containers"][0]["image"], "imageID": "",
                "ready": waiting.is_none(), "restartCount": 0, "state": state,
            }],
        });
        self.cluster.patch_status(&pod, &status).await?;
        Ok(pod)
    }

    /// The taint is there before the node has room, so no other scenario's pod lands on it.
    async fn add_node(&self, name: &str, cpu: Option<&str>, state: Option<&Value>) -> Result<()> {
        let node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": { "name": name, "labels": { "pool": name } },
            "spec": { "taints": [{ "key": "pool", "value": name, "effect": "NoSchedule" }] },
        });
        self.apply(node).await?;
        self.stand_in()?
            .register(name, cpu.unwrap_or("4"), "16Gi")
            .await?;
        if let Some(state) = state {
            let [kind, status, reason, message] =
                ["type", "status", "reason", "message"].map(|field| text(&state[field]));
            (self
                .stand_in()?
                .set_condition(name, kind, status, reason, message))
            .await?;
        }
        Ok(())
    }
}

/// Records each scripted Event once more, as a controller does while a fault stands.
pub async fn repeat_events(cluster: &stanch_runtime::Cluster, now: jiff::Timestamp) -> Result<()> {
    let events: Vec<k8s_openapi::api::core::v1::Event> = cluster.list(None, SCRIPTED).await?;
    for event in events {
        let count = event.count.unwrap_or(1) + 1;
        let patch = json!({ "count": count, "lastTimestamp": format!("{now:.0}") });
        cluster.patch(&event, patch).await?;
    }
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
