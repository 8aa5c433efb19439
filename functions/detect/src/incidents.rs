//! Reading incidents. No list here returns more because more incidents exist elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use kube::{Resource, api::ListParams, core::Request};
use serde::{Deserialize, de::IgnoredAny};
use stanch_api::{Incident, Severity, names};
use stanch_decide::detection::{Fault, judge::home_of, storm};
use stanch_runtime::{Cluster, ClusterError};

use crate::live;

pub enum Freshness {
    Cached,
    Current,
}

/// The incidents of the faults' subjects, and of the workloads that they blame.
pub async fn of(
    cluster: &Cluster,
    faults: &[Fault],
    freshness: Freshness,
) -> Result<Vec<Incident>, ClusterError> {
    let mut by_namespace: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for fault in faults {
        for subject in [&fault.spec.subject].into_iter().chain(fault.blamed.all()) {
            let namespace = subject.namespace.as_deref().unwrap_or_default();
            let workloads = by_namespace.entry(namespace).or_default();
            workloads.insert(names::label_value(&subject.name));
        }
    }
    let mut incidents: Vec<Incident> = Vec::new();
    for (namespace, workloads) in by_namespace {
        let workloads = Vec::from_iter(workloads).join(",");
        let params = ListParams::default()
            .labels(&format!("{} in ({workloads})", names::WORKLOAD_LABEL))
            .fields(&format!("spec.subject.namespace={namespace}"));
        incidents.extend(match freshness {
            Freshness::Cached => {
                live::list::<Incident, Incident>(cluster, None, &params.match_any()).await?
            }
            Freshness::Current => cluster.list_with(None, params).await?,
        });
    }
    // An Incident that someone made in a third namespace must not swallow the real one.
    incidents.retain(|incident| {
        let namespace = incident.metadata.namespace.as_deref();
        namespace == Some(names::SYSTEM_NAMESPACE) || namespace == home_of(&incident.spec.subject)
    });
    Ok(incidents)
}

/// How many Low incidents an SREWatch has open, counted no further than folding needs.
pub async fn count_minor(
    cluster: &Cluster,
    (namespace, watch): &(String, String),
) -> Result<usize, ClusterError> {
    #[derive(Deserialize)]
    struct Page {
        items: Option<Vec<IgnoredAny>>,
    }
    let labels = format!(
        "{}={},{}={}",
        names::WATCH_LABEL,
        names::label_value(watch),
        names::SEVERITY_LABEL,
        Severity::Low
    );
    let params = ListParams::default()
        .labels(&labels)
        .fields(Incident::OPEN)
        .limit(storm::MAX_OPEN.try_into().unwrap_or(u32::MAX));
    let requests = Request::new(Incident::url_path(&(), Some(namespace)));
    let page: Page = cluster.send(requests.list_metadata(&params)?).await?;
    Ok(page.items.map_or(0, |items| items.len()))
}
