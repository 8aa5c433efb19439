//! Filling a real cluster as fast as its API server allows.

pub mod objects;

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_sandbox::Cluster;

use self::objects::{Health, text};

pub const REPLICAS: usize = 5;
const NAMESPACES: usize = 20;
const WRITES_AT_ONCE: usize = 32;

/// Watches the whole cluster, with every default.
pub const WATCH: &str = "
apiVersion: stanch.dev/v1alpha1
kind: SREWatch
metadata: {name: default, namespace: stanch-system}
spec: {}
";

pub fn namespace_of(workload: usize) -> String {
    format!("team-{}", workload % NAMESPACES)
}

/// A new cluster whose controllers are stopped, so that it holds what is written and does no more.
pub async fn still_cluster() -> Result<Cluster> {
    let cluster = Cluster::start(stanch_e2e::crds()).await?;
    let namespaces = (0..NAMESPACES).map(namespace_of);
    each(
        namespaces.chain([SYSTEM_NAMESPACE.to_owned()]),
        async |name| cluster.create_namespace(&name).await,
    )
    .await?;
    cluster.stop_controllers().await;
    cluster.apply(WATCH).await?;
    Ok(cluster)
}

pub async fn each<T, U>(
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> Result<U>,
) -> Result<Vec<U>> {
    let all = stream::iter(items).map(|item| work(item));
    all.buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

fn collection(object: &Value) -> Request {
    let version = text(object, "/apiVersion");
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = text(object, "/metadata/namespace");
    let kind = text(object, "/kind").to_lowercase();
    Request::new(format!("/{root}/{version}/namespaces/{namespace}/{kind}s"))
}

pub async fn create(cluster: &Cluster, object: &Value) -> Result<Value> {
    let request = collection(object).create(&PostParams::default(), serde_json::to_vec(object)?)?;
    Ok(cluster.client().request(request).await?)
}

pub async fn write_status(cluster: &Cluster, object: &Value, status: Value) -> Result<()> {
    let (name, patch) = (
        text(object, "/metadata/name"),
        Patch::Merge(json!({ "status": status })),
    );
    let request =
        collection(object).patch_subresource("status", name, &PatchParams::default(), &patch)?;
    Ok(cluster.client().request_text(request).await.map(drop)?)
}

/// Reports a kill in the pod's status, as its kubelet would.
pub async fn oom_kill(cluster: &Cluster, pod: &Value) -> Result<()> {
    write_status(cluster, pod, objects::pod_status(pod, Health::OomKilled)).await
}

/// The pods of a namespace, each with the kind that a list leaves out.
pub async fn pods_in(cluster: &Cluster, namespace: &str) -> Result<Vec<Value>> {
    let mut pods = cluster.list("v1", "Pod", namespace).await?;
    for pod in &mut pods {
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    }
    Ok(pods)
}

/// Adds Deployments with their ReplicaSets and pods to a [`still_cluster`], and gives the pods.
pub async fn add_workloads(
    cluster: &Cluster,
    indices: Range<usize>,
    health: impl Fn(usize) -> Health,
) -> Result<Vec<Value>> {
    let workloads = each(indices, async |index| {
        let name = objects::workload_name(index);
        let deployment = objects::deployment(&namespace_of(index), &name, REPLICAS);
        let deployment = create(cluster, &deployment).await?;
        let set = create(cluster, &objects::replica_set(&deployment)).await?;
        let mut pods = Vec::new();
        for replica in 0..REPLICAS {
            let pod = create(cluster, &objects::pod(&set, replica)).await?;
            write_status(cluster, &pod, objects::pod_status(&pod, health(index))).await?;
            let named = ["name", "namespace", "uid"].map(|key| (key, &pod["metadata"][key]));
            pods.push(json!({ "metadata": Value::from_iter(named.map(|(key, value)| (key, value.clone()))) }));
        }
        Ok(pods)
    });
    Ok(workloads.await?.concat())
}

/// One workload in ten is failing.
pub fn usual_health(workload: usize) -> Health {
    if workload % 10 == 3 {
        Health::CrashLooping
    } else {
        Health::Running
    }
}
