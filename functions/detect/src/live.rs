//! Reading the objects that signals are about, and their owners.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use kube::core::Selector;
use serde_json::Value;
use stanch_api::{ObjectRef, Signal};
use stanch_decide::detection::{Snapshot, seen::Seen};
use stanch_runtime::{Cluster, ClusterError};

/// Past this many pods, one list of their owner's pods is cheaper than reading each.
const MAX_SINGLE_PODS: usize = 6;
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
            return Ok(snapshot);
        }
        read_each(cluster, wanted, &mut snapshot).await?;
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
            object.and_then(|object| decode(object, &address.api_version, &address.kind))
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
            .and_then(|owner| owner.spec.selector.clone());
        let Some(selector) = selector.and_then(|selector| Selector::try_from(selector).ok()) else {
            continue;
        };
        for pod in cluster
            .list_any(
                "v1",
                "Pod",
                owner.namespace.as_deref(),
                &selector.to_string(),
            )
            .await?
        {
            if let Some(pod) = decode(pod, "v1", "Pod") {
                snapshot.insert(pod);
            }
        }
    }
    Ok(())
}

fn decode(object: Value, api_version: &str, kind: &str) -> Option<Seen> {
    let decoded = serde_json::from_value(object);
    let seen = decoded.inspect_err(|error| tracing::warn!(kind, problem = ?error.classify(), "skipped an object that cannot be decoded")).ok()?;
    Some(Seen {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        ..seen
    })
}
