//! Follows the pods that are bound to the stand-in's nodes, and writes what they do.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod as Object;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::behaviour::Rule;
use super::pod::{Pod, Report};
use crate::cluster::objects::Objects;
use crate::{Clock, lock};

const STEP: Duration = Duration::from_millis(50);
const WRITES_AT_ONCE: usize = 8;
const FIRST_POD_IP: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 10);

pub struct Kubelet {
    pub objects: Objects,
    pub clock: Clock,
    pub nodes: Mutex<HashSet<String>>,
    /// By UID.
    pub pods: Mutex<HashMap<String, Pod>>,
    /// What tests have stated at run time: namespace, workload and rule.
    pub rules: Mutex<Vec<(String, String, Rule)>>,
}

impl Kubelet {
    /// Gives a pod the run-time rules that name it.
    pub fn instruct(&self, pod: &mut Pod) {
        let rules = lock(&self.rules);
        let rules = rules
            .iter()
            .filter(|(namespace, name, _)| pod.belongs_to(namespace, name));
        pod.behave(&rules.map(|(_, _, rule)| rule.clone()).collect::<Vec<_>>());
    }

    pub async fn follow(&self) {
        let bound = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = pin!(watcher::watcher(
            Api::<Object>::all(self.objects.client.clone()),
            bound
        ));
        let (mut listed, mut ip) = (HashSet::new(), FIRST_POD_IP.to_bits());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.extend(object.uid());
                    self.observe(&object, &mut ip);
                }
                Ok(Event::InitDone) => lock(&self.pods).retain(|uid, _| listed.contains(uid)),
                Ok(Event::Apply(object)) => self.observe(&object, &mut ip),
                Ok(Event::Delete(object)) => {
                    lock(&self.pods).remove(&object.uid().unwrap_or_default());
                }
                // The API server is restarting.
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    fn observe(&self, object: &Object, ip: &mut u32) {
        let node = object
            .spec
            .as_ref()
            .and_then(|spec| spec.node_name.as_ref());
        if !node.is_some_and(|node| lock(&self.nodes).contains(node)) {
            return;
        }
        let mut pods = lock(&self.pods);
        let pod = pods
            .entry(object.uid().unwrap_or_default())
            .or_insert_with(|| {
                *ip += 1;
                let mut pod =
                    Pod::new(object, Ipv4Addr::from_bits(*ip).to_string(), (self.clock)());
                self.instruct(&mut pod);
                pod
            });
        if object.metadata.deletion_timestamp.is_some() {
            pod.delete();
        }
    }

    pub async fn run(&self) {
        loop {
            tokio::time::sleep(STEP).await;
            self.look_for_needs().await;
            let now = (self.clock)();
            let mut writes = Vec::new();
            for pod in lock(&self.pods).values_mut() {
                if pod.unwritten.is_none() {
                    pod.step(now);
                }
                if let Some(report) = pod.unwritten.clone() {
                    writes.push(self.write(
                        pod.namespace.clone(),
                        pod.name.clone(),
                        pod.uid.clone(),
                        report,
                    ));
                }
            }
            futures::stream::iter(writes)
                .buffer_unordered(WRITES_AT_ONCE)
                .count()
                .await;
        }
    }

    async fn look_for_needs(&self) {
        let now = (self.clock)();
        let due: Vec<_> = (lock(&self.pods).values_mut())
            .filter_map(|pod| Some((pod.needs_due(now)?, pod.uid.clone(), pod.namespace.clone())))
            .collect();
        'pods: for (needs, uid, namespace) in due {
            let mut faults = Vec::new();
            for need in needs {
                let Ok(fault) = need.fault(&self.objects, &namespace).await else {
                    continue 'pods;
                };
                faults.extend(fault.map(|fault| (need.user, fault)));
            }
            lock(&self.pods)
                .entry(uid)
                .and_modify(|pod| pod.found(&faults));
        }
    }

    async fn write(&self, namespace: String, name: String, uid: String, report: Report) {
        match self.try_write(&namespace, &name, &uid, &report).await {
            Ok(()) => {}
            Err(error) => match error.downcast_ref() {
                // The pod is gone, or another has taken its name.
                Some(kube::Error::Api(status))
                    if matches!(status.code, 404 | 409)
                        || status.message.contains("metadata.uid") => {}
                Some(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    eprintln!("sandbox: the status of pod {namespace}/{name} was refused: {error}");
                }
                _ => return,
            },
        }
        lock(&self.pods)
            .entry(uid)
            .and_modify(|pod| pod.unwritten = None);
    }

    /// Events are best effort for a kubelet too: a terminating namespace refuses them.
    async fn record(&self, events: &[&serde_json::Value]) {
        for event in events {
            self.objects.apply(event, "kubelet").await.ok();
        }
    }

    async fn try_write(
        &self,
        namespace: &str,
        name: &str,
        uid: &str,
        report: &Report,
    ) -> Result<()> {
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        // A kubelet says that it stops a container before that can end, however far the clock has jumped.
        let events = report.events.iter();
        let (kills, others): (Vec<_>, Vec<_>) =
            events.partition(|event| event["reason"] == "Killing");
        self.record(&kills).await;
        if let Some(status) = &report.status {
            let patch = Patch::Merge(json!({"metadata": {"uid": uid}, "status": status}));
            let request =
                pods.patch_subresource("status", name, &PatchParams::default(), &patch)?;
            self.objects.client.request_text(request).await?;
        }
        self.record(&others).await;
        if report.delete {
            let this_pod = Preconditions {
                uid: Some(uid.into()),
                resource_version: None,
            };
            let params = DeleteParams::default()
                .grace_period(0)
                .preconditions(this_pod);
            self.objects
                .client
                .request_text(pods.delete(name, &params)?)
                .await?;
        }
        Ok(())
    }
}
