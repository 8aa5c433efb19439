//! The ConfigMap that tells the forwarder what to watch. Each SREWatch has its own key and patches
//! only that, so two can never overwrite each other.

use std::collections::BTreeSet;

use anyhow::Context as _;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::{Map, Value, json};
use stanch_api::{
    PublishedWatch, SREWatch,
    names::{SYSTEM_NAMESPACE, WATCHES_CONFIG_MAP},
};
use stanch_runtime::{Cluster, ClusterError};

/// What all the lists of workloads may take together. A ConfigMap holds 1 MiB.
const WORKLOAD_BYTES: usize = 128 << 10;

pub async fn publish(
    cluster: &Cluster,
    watch: &SREWatch,
    workloads: BTreeSet<String>,
    watches: usize,
) -> anyhow::Result<()> {
    let mut bytes = 0;
    let fitting = workloads.into_iter().take_while(|workload| {
        bytes += workload.len();
        bytes <= WORKLOAD_BYTES / watches.max(4)
    });
    let entry = PublishedWatch {
        watch: format!(
            "{}/{}",
            watch.namespace().unwrap_or_default(),
            watch.name_any()
        ),
        generation: watch.metadata.generation.unwrap_or_default(),
        namespaces: watch.scope(),
        workloads: fitting.collect(),
    };
    let (key, text) = (
        watch.uid().unwrap_or_default(),
        serde_json::to_string(&entry)?,
    );
    let map = if let Some(map) = cluster
        .get::<ConfigMap>(Some(SYSTEM_NAMESPACE), WATCHES_CONFIG_MAP)
        .await?
    {
        map
    } else {
        let metadata = ObjectMeta {
            name: Some(WATCHES_CONFIG_MAP.into()),
            namespace: Some(SYSTEM_NAMESPACE.into()),
            ..ObjectMeta::default()
        };
        let empty = ConfigMap {
            metadata,
            ..ConfigMap::default()
        };
        match cluster.create(&empty).await {
            Ok(_) | Err(ClusterError::Conflict(_)) => empty,
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("cannot create a ConfigMap in {SYSTEM_NAMESPACE}"));
            }
        }
    };
    let mut changes = deleted_entries(cluster, &map).await?;
    if map.data.as_ref().and_then(|data| data.get(&key)) != Some(&text) {
        changes.insert(key, text.into());
    }
    write(cluster, &map, changes).await
}

pub async fn withdraw_deleted(cluster: &Cluster) -> anyhow::Result<()> {
    match cluster
        .get(Some(SYSTEM_NAMESPACE), WATCHES_CONFIG_MAP)
        .await?
    {
        Some(map) => write(cluster, &map, deleted_entries(cluster, &map).await?).await,
        None => Ok(()),
    }
}

/// The SREWatches are listed after the ConfigMap was read, so a new one is never taken for deleted.
async fn deleted_entries(
    cluster: &Cluster,
    map: &ConfigMap,
) -> Result<Map<String, Value>, ClusterError> {
    let watches: Vec<SREWatch> = cluster.list(None, "").await?;
    let uids: BTreeSet<_> = watches.iter().filter_map(ResourceExt::uid).collect();
    let keys = map.data.iter().flatten().map(|(key, _)| key);
    Ok(keys
        .filter(|&key| !uids.contains(key))
        .map(|key| (key.clone(), Value::Null))
        .collect())
}

async fn write(
    cluster: &Cluster,
    map: &ConfigMap,
    changes: Map<String, Value>,
) -> anyhow::Result<()> {
    if !changes.is_empty() {
        cluster.patch(map, json!({ "data": changes })).await?;
    }
    Ok(())
}
