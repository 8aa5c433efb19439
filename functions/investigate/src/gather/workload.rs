//! Finding the subject's pods and revisions. Ownership decides, since labels can overlap.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    Resource as _,
    api::{
        apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
        batch::v1::Job,
        core::v1::Pod,
    },
};
use kube::{ResourceExt, api::ListParams, core::Selector};
use serde::Serialize;
use serde_json::{Value, json};
use stanch_decide::{
    evidence::{Change, Facts, pod, text},
    workload::{Autoscaler, History, Kind, Revision, Workload, is_ready, revision_hash},
};

use super::{
    Result,
    reader::{Readable, Reader},
};

const MAX_PODS: usize = 8;
const MAX_CONTROLLERS: usize = 2;

pub(super) async fn read(reader: &Reader<'_>, facts: &mut Facts) -> Result<()> {
    // What an unreadable resource owns can still be read, and names its owner.
    let named = &facts.incident.subject;
    let stand_in = named
        .uid
        .as_ref()
        .filter(|_| named.is_custom())
        .map(|uid| json!({ "metadata": { "uid": uid } }));
    let subject = facts.subject.clone().or(stand_in);
    let Some(subject) = subject.filter(|_| reader.namespace.is_some()) else {
        return Ok(());
    };
    let owner = match text(&subject["kind"]) {
        "Pod" => {
            let pod: Pod = serde_json::from_value(subject)?;
            (facts.pod_count, facts.ready_count) = (1, is_ready(&pod).into());
            facts.pods = vec![pod];
            return Ok(());
        }
        "HorizontalPodAutoscaler" | "ScaledObject" => {
            match Autoscaler::plain(subject).scale_target() {
                Some(target) => reader.subject(&target).await?,
                None => None,
            }
        }
        "PersistentVolumeClaim" | "Service" | "Ingress" => None,
        _ if facts.class() == stanch_api::SignalClass::Delivery => None,
        _ => Some(subject),
    };
    let Some(owner) = owner else { return Ok(()) };
    let mut workload = Workload::from_object(&owner);
    let mut family = Family::of(reader, &owner, workload.as_ref());
    let revisions = family
        .find_controllers(workload.as_ref().map(|w| w.kind))
        .await?;
    let ready = family.find_pods(facts).await?;
    facts.controllers = family.newest_controllers(&revisions);
    if let Some(workload) = &mut workload {
        workload.pods = ready;
        workload.set_revisions(revisions);
        facts.change = Change::since_last_healthy(workload);
    }
    facts.workload = workload;
    Ok(())
}

/// A workload and all that it owns, directly or not.
struct Family<'a> {
    reader: &'a Reader<'a>,
    params: ListParams,
    uids: BTreeSet<String>,
    controllers: Vec<Value>,
}

impl<'a> Family<'a> {
    fn of(reader: &'a Reader<'a>, owner: &Value, workload: Option<&Workload>) -> Self {
        // Only in the kinds that Stanch knows is a selector sure to mean the pods.
        let selector = workload.and_then(|workload| workload.selector.clone());
        let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
        let selector = selector.unwrap_or_default();
        Self {
            reader,
            params: ListParams::default().labels_from(&selector),
            uids: [text(&owner["metadata"]["uid"]).to_owned()].into(),
            controllers: Vec::new(),
        }
    }

    fn owns(&self, object: &impl ResourceExt) -> bool {
        let mut owners = object.owner_references().iter();
        owners.any(|owner| self.uids.contains(&owner.uid))
    }

    async fn owned<K: Readable>(&self) -> Result<Vec<K>> {
        let mut owned = Vec::new();
        let keep = |page: Vec<K>| owned.extend(page.into_iter().filter(|o| self.owns(o)));
        let (namespace, params) = (self.reader.namespace, self.params.clone());
        self.reader.pages(namespace, params, keep).await?;
        Ok(owned)
    }

    async fn adopt<K: Readable + Serialize>(&mut self) -> Result<Vec<K>> {
        let owned = self.owned::<K>().await?;
        self.uids.extend(owned.iter().filter_map(ResourceExt::uid));
        self.controllers.extend(owned.iter().map(|o| json!(o)));
        Ok(owned)
    }

    /// Gives the revisions.
    async fn find_controllers(&mut self, kind: Option<&Kind>) -> Result<Vec<Revision>> {
        let Some(kind) = kind else {
            // An operator's resource may own any of these, owners before what they own.
            self.adopt::<Deployment>().await?;
            self.adopt::<StatefulSet>().await?;
            self.adopt::<DaemonSet>().await?;
            self.adopt::<ReplicaSet>().await?;
            self.adopt::<Job>().await?;
            return Ok(Vec::new());
        };
        let mut revisions = Vec::new();
        match kind.makes {
            Some(ReplicaSet::KIND) => {
                let sets = self.adopt::<ReplicaSet>().await?;
                revisions.extend(
                    sets.iter()
                        .filter_map(|set| Revision::of_replica_set(kind, set)),
                );
            }
            Some(Job::KIND) => drop(self.adopt::<Job>().await?),
            _ => {}
        }
        if let History::ControllerRevisions { .. } = kind.history {
            let history = self.owned::<ControllerRevision>().await?;
            revisions.extend(
                history
                    .iter()
                    .filter_map(|r| Revision::of_controller_revision(kind, r)),
            );
        }
        Ok(revisions)
    }

    /// Fills in the pods that show the fault best, and gives one ready pod of each revision.
    async fn find_pods(&self, facts: &mut Facts) -> Result<Vec<Pod>> {
        let mut ready = BTreeMap::new();
        let keep = |page: Vec<Pod>| {
            for pod in page.into_iter().filter(|pod| self.owns(pod)) {
                facts.pod_count += 1;
                if is_ready(&pod) && pod.metadata.deletion_timestamp.is_none() {
                    facts.ready_count += 1;
                    let revision = revision_hash(&pod).cloned();
                    ready.entry(revision).or_insert_with(|| pod.clone());
                }
                facts.pods.push(pod);
            }
            let incident = &facts.incident;
            facts.pods.sort_by_cached_key(|p| pod::rank(p, incident));
            facts.pods.truncate(MAX_PODS);
        };
        let (namespace, params) = (self.reader.namespace, self.params.clone());
        self.reader.pages(namespace, params, keep).await?;
        Ok(ready.into_values().collect())
    }

    /// A rollback reuses an old ReplicaSet, so its revision counts before its age.
    fn newest_controllers(mut self, revisions: &[Revision]) -> Vec<Value> {
        self.controllers.sort_by_cached_key(|controller| {
            let meta = &controller["metadata"];
            let revision = revisions
                .iter()
                .find(|revision| meta["name"] == revision.name);
            let created = text(&meta["creationTimestamp"]).to_owned();
            std::cmp::Reverse((revision.map(|revision| revision.number), created))
        });
        self.controllers.truncate(MAX_CONTROLLERS);
        self.controllers
    }
}
