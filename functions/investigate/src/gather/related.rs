//! The objects around a workload that its class of fault calls for.

use futures::future::try_join_all;
use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{ConfigMap, Node, NodeStatus, PersistentVolume, PersistentVolumeClaim},
};
use kube::api::{ListParams, ObjectMeta};
use stanch_api::SignalClass as Class;
use stanch_decide::evidence::{Facts, pod, text};

use super::{Result, claim_names, reader::Reader};

const MAX_CONFIG_MAPS: usize = 16;

pub(super) async fn read(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    let class = facts.class();
    // These name a symptom whose cause may be of any other class.
    let broad = matches!(
        class,
        Class::Rollout | Class::Job | Class::Alert | Class::Other
    );
    let needs = |classes: &[Class]| broad || classes.contains(&class);
    nodes(reader, facts).await?;
    if reader.namespace.is_none() {
        return Ok(());
    }
    if needs(&[Class::Scheduling, Class::Volume]) {
        storage(reader, facts).await?;
    }
    if needs(&[Class::ContainerConfig, Class::Volume]) {
        config_maps(reader, facts).await?;
    }
    if needs(&[Class::Quota]) {
        facts.quotas = reader.all(reader.namespace).await?.unwrap_or_default();
    }
    match class {
        Class::Autoscaler => autoscaler(reader, facts).await,
        Class::Delivery => source(reader, facts).await,
        _ => Ok(()),
    }
}

async fn nodes(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    let subject = facts.subject.as_ref().filter(|s| s["kind"] == "Node");
    if let Some(node) = subject {
        facts.nodes = vec![slim(serde_json::from_value(node.clone())?)];
    } else if let Some(name) = facts.spec().and_then(|spec| spec.node_name.as_ref()) {
        let node = reader.allowed(reader.cluster.get(None, name).await)?;
        facts.nodes.extend(node.flatten().map(slim));
    } else if facts.pod().is_some() {
        let keep = |page: Vec<Node>| facts.nodes.extend(page.into_iter().map(slim));
        if !reader.pages(None, ListParams::default(), keep).await? {
            facts.nodes.clear();
        }
    }
    Ok(())
}

/// Most of a Node is its list of images and its annotations.
fn slim(node: Node) -> Node {
    Node {
        metadata: ObjectMeta {
            name: node.metadata.name,
            labels: node.metadata.labels,
            ..ObjectMeta::default()
        },
        spec: node.spec,
        status: node.status.map(|status| NodeStatus {
            allocatable: status.allocatable,
            conditions: status.conditions,
            ..NodeStatus::default()
        }),
    }
}

async fn storage(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    for name in claim_names(facts) {
        let read = reader.cluster.get(reader.namespace, &name).await;
        let Some(claim): Option<Option<PersistentVolumeClaim>> = reader.allowed(read)? else {
            continue;
        };
        let spec = claim.as_ref().and_then(|claim| claim.spec.as_ref());
        if let Some(volume) = spec.and_then(|spec| spec.volume_name.as_ref()) {
            let read = reader.cluster.get::<PersistentVolume>(None, volume).await;
            facts.volumes.extend(reader.allowed(read)?.flatten());
        }
        facts.claims.insert(name, claim);
    }
    if !facts.claims.is_empty() {
        facts.storage_classes = reader.all(None).await?;
    }
    Ok(())
}

/// Their keys only.
async fn config_maps(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    let names = facts.spec().map(pod::config_maps).unwrap_or_default();
    let names = names.into_iter().take(MAX_CONFIG_MAPS).map(str::to_owned);
    let reads = names.map(async |name| {
        let read = reader.cluster.get(reader.namespace, &name).await;
        let keys = |map: ConfigMap| {
            let binary = map.binary_data.unwrap_or_default().into_keys();
            let plain = map.data.unwrap_or_default().into_keys();
            plain.chain(binary).collect()
        };
        let found = reader.allowed(read)?;
        Result::Ok(found.map(|map| (name, map.map(keys))))
    });
    let found = try_join_all(reads).await?;
    facts.config_maps = found.into_iter().flatten().collect();
    Ok(())
}

async fn autoscaler(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    let subject = &facts.incident.subject;
    let of_keda = facts.subject.as_ref().map(|s| &s["status"]["hpaName"]);
    let all = reader.all::<HorizontalPodAutoscaler>(reader.namespace);
    facts.autoscaler = all.await?.into_iter().flatten().find(|hpa| {
        let name = hpa.metadata.name.as_deref().unwrap_or_default();
        let target = hpa.spec.as_ref().map(|spec| &spec.scale_target_ref);
        match subject.kind.as_str() {
            "HorizontalPodAutoscaler" => name == subject.name,
            "ScaledObject" => of_keda.is_some_and(|own| own == name),
            kind => target.is_some_and(|t| t.kind == kind && t.name == subject.name),
        }
    });
    Ok(())
}

/// A Flux object's source, where it is in the same namespace.
async fn source(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    const KINDS: [&str; 5] = [
        "GitRepository",
        "OCIRepository",
        "HelmRepository",
        "HelmChart",
        "Bucket",
    ];
    let places = [
        "/spec/sourceRef",
        "/spec/chartRef",
        "/spec/chart/spec/sourceRef",
    ];
    let subject = facts.subject.as_ref();
    let Some(to) = places.iter().find_map(|place| subject?.pointer(place)) else {
        return Ok(());
    };
    let (kind, name) = (text(&to["kind"]), text(&to["name"]));
    let is_here = to["namespace"].as_str().or(reader.namespace) == reader.namespace;
    if is_here && KINDS.contains(&kind) {
        let api = "source.toolkit.fluxcd.io/v1";
        let read = reader.cluster.get_any(api, kind, reader.namespace, name);
        facts.source = reader.allowed(read.await)?.flatten();
    }
    Ok(())
}
