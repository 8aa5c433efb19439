//! Reading the objects that signals are about, and their owners.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    core::v1::{Event, Pod},
};
use kube::{
    Resource,
    api::ListParams,
    core::{Request, Selector},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use stanch_api::{ObjectRef, Signal};
use stanch_decide::detection::{
    Snapshot, family,
    seen::{Seen, SeenEvent},
};
use stanch_runtime::{Cluster, ClusterError};

/// Past this many pods, one list of their owner's pods is cheaper than reading each.
const MAX_SINGLE_PODS: usize = 6;
const MAX_KILLS: u32 = 2000;
const CONCURRENT_READS: usize = 8;

type Result<T> = std::result::Result<T, ClusterError>;

pub async fn read(cluster: &Cluster, signals: &[Signal]) -> Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    let (pods, others): (BTreeSet<_>, _) = snapshot
        .wanted(signals)
        .into_iter()
        .partition(|object| object.kind == "Pod");
    if pods.len() > MAX_SINGLE_PODS {
        read_each(cluster, others, &mut snapshot).await?;
        list_pods(cluster, signals, &mut snapshot).await?;
    }
    loop {
        let wanted = snapshot.wanted(signals);
        if wanted.is_empty() {
            break;
        }
        read_each(cluster, wanted, &mut snapshot).await?;
    }
    read_kills(cluster, signals, &mut snapshot).await;
    for namespace in family::wanted_namespaces(&snapshot, signals) {
        read_relatives::<ReplicaSet>(cluster, Some(&namespace), "", &mut snapshot).await?;
        read_relatives::<Pod>(cluster, Some(&namespace), "", &mut snapshot).await?;
    }
    for labels in family::wanted_releases(signals) {
        read_relatives::<Deployment>(cluster, None, &labels, &mut snapshot).await?;
        read_relatives::<StatefulSet>(cluster, None, &labels, &mut snapshot).await?;
        read_relatives::<DaemonSet>(cluster, None, &labels, &mut snapshot).await?;
    }
    Ok(snapshot)
}

async fn read_relatives<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    namespace: Option<&str>,
    labels: &str,
    snapshot: &mut Snapshot,
) -> Result<()> {
    for object in list_cached::<K, Seen>(cluster, namespace, labels).await? {
        snapshot.insert_relative(&Seen {
            api_version: K::api_version(&()).into(),
            kind: K::kind(&()).into(),
            ..object
        });
    }
    Ok(())
}

/// These only name an incident better, so one that cannot be read does not hold it back.
async fn read_kills(cluster: &Cluster, signals: &[Signal], snapshot: &mut Snapshot) {
    let pods = snapshot.wanted_kills(signals);
    let selection = |pod: &ObjectRef| {
        let fields = match pod.uid.as_ref().filter(|_| pods.len() == 1) {
            Some(uid) => format!("reason=Killing,involvedObject.uid={uid}"),
            // The API server reads all of a namespace's Events for any selector.
            None => "reason=Killing".to_owned(),
        };
        (pod.namespace.clone(), fields)
    };
    for (namespace, fields) in pods.iter().map(selection).collect::<BTreeSet<_>>() {
        let params = ListParams::default().fields(&fields).limit(MAX_KILLS);
        match list::<Event, SeenEvent>(cluster, namespace.as_deref(), &params).await {
            Ok(kills) => kills
                .into_iter()
                .for_each(|kill| snapshot.insert_kill(kill)),
            Err(error) => tracing::warn!(%error, "could not read the kubelet's Killing Events"),
        }
    }
}

pub async fn read_namespaces(
    cluster: &Cluster,
    names: impl Iterator<Item = &str>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    read_each(cluster, names.map(Snapshot::namespace).collect(), snapshot).await
}

async fn read_each(
    cluster: &Cluster,
    addresses: BTreeSet<ObjectRef>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let reads = stream::iter(addresses).map(|address| async move {
        let object = cluster.resolve(&address).await?;
        Ok::<_, ClusterError>((address, object))
    });
    let found: Vec<_> = reads
        .buffer_unordered(CONCURRENT_READS)
        .try_collect()
        .await?;
    for (address, object) in found {
        if let Some(object) =
            object.and_then(|object| decode(&object, &address.api_version, &address.kind))
        {
            snapshot.insert(object);
        }
        snapshot.insert_absent(address);
    }
    Ok(())
}

async fn list_pods(cluster: &Cluster, signals: &[Signal], snapshot: &mut Snapshot) -> Result<()> {
    let sources = signals.iter().flat_map(|signal| &signal.sources);
    let owners: BTreeSet<_> = sources
        .filter_map(|source| source.about.owner.as_deref())
        .collect();
    for owner in owners {
        let selector = snapshot
            .get(owner)
            .and_then(|owner| owner.workload.as_ref()?.selector.clone());
        let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
            continue;
        };
        let (namespace, labels) = (owner.namespace.as_deref(), selector.to_string());
        // A pod that the cache lacks is read singly afterwards.
        for pod in list_cached::<Pod, Seen>(cluster, namespace, &labels).await? {
            snapshot.insert(Seen {
                api_version: "v1".into(),
                kind: "Pod".into(),
                ..pod
            });
        }
    }
    Ok(())
}

/// Lists from the API server's cache, which may be a moment behind. With an older etcd, a list that
/// is up to date decodes every object of the kind, whatever its selector.
async fn list_cached<K, T>(
    cluster: &Cluster,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<T>>
where
    K: Resource<DynamicType = ()>,
    T: DeserializeOwned,
{
    let params = ListParams::default().labels(labels).match_any();
    list::<K, T>(cluster, namespace, &params).await
}

/// Skips the items that cannot be decoded.
pub async fn list<K, T>(
    cluster: &Cluster,
    namespace: Option<&str>,
    params: &ListParams,
) -> Result<Vec<T>>
where
    K: Resource<DynamicType = ()>,
    T: DeserializeOwned,
{
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Box<RawValue>>>,
    }
    let list: List = cluster
        .send(Request::new(K::url_path(&(), namespace)).list(params)?)
        .await?;
    let items = list.items.into_iter().flatten();
    Ok(items
        .filter_map(|item| serde_json::from_str(item.get()).ok())
        .collect())
}

fn decode(object: &Value, api_version: &str, kind: &str) -> Option<Seen> {
    let decoded = Seen::decode(api_version, kind, object);
    decoded
        .inspect_err(|error| tracing::warn!(kind, problem = ?error.classify(), "skipped an object that cannot be decoded"))
        .ok()
}
