//! What belongs to an object that is not a workload itself: the pods of a custom resource, and the
//! workloads of a HelmRelease. Neither takes a right to read that object.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stanch_api::{ObjectRef, Signal, SignalClass};

use super::{Snapshot, blame::Blamed, classify::class_of, is_readable, seen::Seen};
use crate::workload::{Kind, Outage};

const RELEASE_NAME: &str = "helm.toolkit.fluxcd.io/name";
const RELEASE_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

/// Each map goes by the owner's kind, namespace and name, as [`ObjectRef`] prints them.
#[derive(Default)]
pub(super) struct Family {
    /// The pods that are meant to keep running, and whether each is ready.
    pods: HashMap<String, BTreeMap<String, bool>>,
    /// The ReplicaSets, and how many pods each wants.
    sets: HashMap<String, BTreeMap<String, i32>>,
    releases: HashMap<String, BTreeSet<ObjectRef>>,
}

impl Family {
    pub fn insert(&mut self, object: &Seen) {
        let (owner, labels) = (object.owner(), &object.metadata.labels);
        match (object.kind.as_str(), owner) {
            ("Pod", Some(owner)) => {
                let stays = matches!(object.spec.restart_policy.as_str(), "" | "Always");
                if stays && !object.is_stopping() && !object.is_finished() {
                    let pods = self.pods.entry(owner.to_string()).or_default();
                    pods.insert(object.metadata.name.clone(), !object.is_unwell());
                }
            }
            ("ReplicaSet", Some(owner)) => {
                let sets = self.sets.entry(owner.to_string()).or_default();
                let wanted = object.spec.replicas.unwrap_or(1);
                sets.insert(object.reference().to_string(), wanted);
            }
            (kind, _) if Kind::named(kind).is_some_and(Kind::rolls_out) => {
                if let Some((namespace, name)) =
                    labels.get(RELEASE_NAMESPACE).zip(labels.get(RELEASE_NAME))
                {
                    let release = format!("HelmRelease {namespace}/{name}");
                    let workloads = self.releases.entry(release).or_default();
                    workloads.insert(object.reference());
                }
            }
            _ => {}
        }
    }

    /// How much of an owner is down. The pods in `failing` are, whatever their status says yet.
    pub fn outage(&self, owner: &ObjectRef, failing: &BTreeSet<String>) -> Outage {
        let count = |pods: usize| i32::try_from(pods).unwrap_or(i32::MAX);
        let owner = owner.to_string();
        let sets = || self.sets.get(&owner).into_iter().flatten();
        let parents = sets().map(|(set, _)| set).chain([&owner]);
        let pods = parents.filter_map(|parent| self.pods.get(parent)).flatten();
        let up = pods.filter(|&(name, &is_ready)| is_ready && !failing.contains(name));
        let up = count(up.count());
        let own = count(self.pods.get(&owner).map_or(0, BTreeMap::len));
        // A canary or a preview runs beside the stable set, so only the largest set is needed.
        let wanted = sets().map(|(_, &wanted)| wanted);
        let in_sets = if up == 0 {
            wanted.fold(0, i32::saturating_add)
        } else {
            wanted.max().unwrap_or(0)
        };
        Outage::of(own.saturating_add(in_sets), up)
    }

    pub fn workloads_of(&self, release: &ObjectRef) -> impl Iterator<Item = &ObjectRef> {
        self.releases
            .get(&release.to_string())
            .into_iter()
            .flatten()
    }
}

/// The namespaces whose pods and ReplicaSets tell how much of a custom resource is down.
pub fn wanted_namespaces(snapshot: &Snapshot, signals: &[Signal]) -> BTreeSet<String> {
    let abouts = signals.iter().flat_map(|signal| {
        let abouts = signal.sources.iter().map(|source| &*source.about);
        abouts.filter(|about| {
            matches!(about.object.kind.as_str(), "Pod" | "ReplicaSet")
                && class_of(&signal.shape, &about.object) != SignalClass::Other
        })
    });
    let abouts: BTreeSet<_> = abouts.collect();
    let subjects = abouts
        .into_iter()
        .map(|about| snapshot.place(about).subject);
    subjects
        .filter(|subject| !is_readable(&subject.api_version, &subject.kind))
        .filter_map(|subject| subject.namespace)
        .collect()
}

/// A label selector for the workloads of each HelmRelease that these signals wait for.
pub fn wanted_releases(signals: &[Signal]) -> BTreeSet<String> {
    let (none, mut selectors) = (Family::default(), BTreeSet::new());
    for signal in signals {
        let objects: BTreeSet<_> = signal.sources.iter().map(|s| &s.about.object).collect();
        for object in objects {
            let blamed = Blamed::by(object, &signal.shape, &signal.message, &none);
            // No label can hold a longer name, and the API server refuses a selector that has one.
            let releases = blamed.all();
            for release in releases.filter(|one| one.kind == "HelmRelease" && one.name.len() <= 63)
            {
                let (namespace, name) = (release.namespace.as_deref(), &release.name);
                let namespace = namespace.unwrap_or_default();
                selectors.insert(format!(
                    "{RELEASE_NAMESPACE}={namespace},{RELEASE_NAME}={name}"
                ));
            }
        }
    }
    selectors
}
