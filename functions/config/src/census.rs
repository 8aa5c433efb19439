//! Counting what an SREWatch looks after. Only metadata is read, and a page at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::{Namespace, Pod},
};
use kube::{
    Resource, ResourceExt,
    api::ListParams,
    core::{ListMeta, Request},
};
use serde::Deserialize;
use stanch_api::{About, Candidate, Incident, Labels, Managed, SREWatch, names};
use stanch_decide::detection::{Snapshot, seen::Seen};
use stanch_runtime::{Cluster, ClusterError};

type Result<T> = std::result::Result<T, ClusterError>;

#[derive(Default)]
pub struct Census {
    pub pods: u64,
    pub workloads: BTreeSet<String>,
    /// How many of the pods that it selects each other SREWatch wins, by namespace/name.
    pub lost: BTreeMap<String, u64>,
}

pub async fn take(cluster: &Cluster, watch: &SREWatch, watches: &[SREWatch]) -> Result<Census> {
    let only = watch.scope().only;
    let namespace = only
        .as_ref()
        .filter(|names| names.len() == 1)
        .map(|names| names[0].as_str());
    let mut namespaces = HashMap::new();
    if watches
        .iter()
        .any(|watch| watch.spec.namespace_selector.is_some())
    {
        each::<Namespace>(cluster, None, |seen| {
            namespaces.insert(seen.metadata.name, seen.metadata.labels);
        })
        .await?;
    }
    let mut owners = Snapshot::default();
    if watches.iter().any(|watch| watch.spec.selector.is_some()) {
        each::<Deployment>(cluster, namespace, |seen| owners.insert(seen)).await?;
        each::<StatefulSet>(cluster, namespace, |seen| owners.insert(seen)).await?;
        each::<DaemonSet>(cluster, namespace, |seen| owners.insert(seen)).await?;
        each::<CronJob>(cluster, namespace, |seen| owners.insert(seen)).await?;
        each::<Job>(cluster, namespace, |seen| owners.insert(seen)).await?;
    }
    let (mut census, none) = (Census::default(), Labels::new());
    each::<Pod>(cluster, namespace, |pod| {
        let place = owners.place(&About {
            object: pod.reference(),
            owner: pod.owner().map(Into::into),
        });
        let namespace = pod.metadata.namespace.as_deref();
        let candidate = Candidate {
            namespace,
            namespace_labels: namespace
                .and_then(|name| namespaces.get(name))
                .unwrap_or(&none),
            labels: &[
                &pod.metadata.labels,
                &place.top.unwrap_or(&pod).metadata.labels,
            ],
        };
        match SREWatch::winner(watches, candidate) {
            Some(winner) if winner.metadata.uid == watch.metadata.uid => {
                census.pods += 1;
                census.workloads.insert(place.subject.to_string());
            }
            Some(winner) if watch.selects(candidate) => {
                let namespace = winner.namespace().unwrap_or_default();
                let name = format!("{namespace}/{}", winner.name_any());
                *census.lost.entry(name).or_default() += 1;
            }
            _ => {}
        }
    })
    .await?;
    Ok(census)
}

/// For a look that comes with no count, as before the forwarder has listed the incidents.
pub async fn open_incidents(cluster: &Cluster, watch: &SREWatch) -> Result<u64> {
    // The phase label lags, so it only spares reading the incidents that closed long ago.
    let selector = format!(
        "{}={},{} notin (Resolved,PostMortemed)",
        names::WATCH_LABEL,
        names::label_value(&watch.name_any()),
        names::PHASE_LABEL
    );
    let incidents: Vec<Incident> = cluster
        .list(watch.namespace().as_deref(), &selector)
        .await?;
    let open = incidents
        .iter()
        .filter(|one| !one.state().phase.is_closed());
    Ok(open.count() as u64)
}

async fn each<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    namespace: Option<&str>,
    mut visit: impl FnMut(Seen),
) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
        items: Option<Vec<Seen>>,
    }
    let requests = Request::new(K::url_path(&(), namespace));
    let mut params = ListParams::default().limit(500);
    loop {
        let page: Page = cluster.send(requests.list_metadata(&params)?).await?;
        for item in page.items.unwrap_or_default() {
            visit(Seen {
                api_version: K::api_version(&()).into(),
                kind: K::kind(&()).into(),
                ..item
            });
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
