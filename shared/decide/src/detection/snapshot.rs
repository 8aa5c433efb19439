//! The live objects that signals are checked against, and the way from an object to its workload.

use std::collections::{BTreeSet, HashMap};

use stanch_api::{About, ObjectRef, Signal};

use super::{
    explain::{may_be_kubelets_kill, may_be_stopped_by_kubelet},
    family::Family,
    mask::is_random_suffix,
    seen::{Seen, SeenEvent},
};
use crate::workload::{Kind, Memory, Updates, Workload};

/// The kinds that `detect` may read besides workloads. An Event can name any other, even a Secret,
/// which is never read.
const READABLE: [(&str, &str); 9] = [
    ("Pod", "v1"),
    ("Node", "v1"),
    ("Namespace", "v1"),
    ("HorizontalPodAutoscaler", "autoscaling/v2"),
    ("ScaledObject", "keda.sh/v1alpha1"),
    ("Kustomization", "kustomize.toolkit.fluxcd.io/v1"),
    ("HelmRelease", "helm.toolkit.fluxcd.io/v2"),
    ("GitRepository", "source.toolkit.fluxcd.io/v1"),
    ("Application", "argoproj.io/v1alpha1"),
];

pub fn api_version_of(kind: &str) -> Option<&'static str> {
    let known = READABLE.iter().find(|(known, _)| *known == kind);
    let of_workload = || Some(Kind::named(kind)?.api_version);
    known
        .map(|&(_, api_version)| api_version)
        .or_else(of_workload)
}

pub fn is_readable(api_version: &str, kind: &str) -> bool {
    use stanch_kinds::group;
    api_version_of(kind).is_some_and(|ours| group(ours) == group(api_version))
}

/// The reference in the version that `detect` reads, and without its UID.
fn address(object: &ObjectRef) -> Option<ObjectRef> {
    let api_version =
        api_version_of(&object.kind).filter(|_| is_readable(&object.api_version, &object.kind))?;
    Some(ObjectRef {
        api_version: api_version.to_owned(),
        uid: None,
        ..object.clone()
    })
}

/// The owner that the name of an object suggests, for when the object itself is gone.
fn guess_owner(object: &ObjectRef) -> Option<ObjectRef> {
    let (stem, suffix) = object.name.rsplit_once('-')?;
    let is_minute = |part: &str| part.len() >= 8 && part.bytes().all(|b| b.is_ascii_digit());
    let is_hash = |part: &str| {
        is_random_suffix(part) || (part.len() >= 5 && part.contains(|c: char| c.is_ascii_digit()))
    };
    let before = stem.rsplit_once('-').map_or("", |(_, part)| part);
    let kind = match object.kind.as_str() {
        "Job" if is_minute(suffix) => "CronJob",
        "ReplicaSet" if is_hash(suffix) => "Deployment",
        "Pod" if suffix.len() == 5 && is_minute(before) => "Job",
        "Pod" if suffix.len() == 5 && is_hash(before) => "ReplicaSet",
        _ => return None,
    };
    Some(ObjectRef {
        api_version: api_version_of(kind)?.to_owned(),
        kind: kind.to_owned(),
        namespace: object.namespace.clone(),
        name: stem.to_owned(),
        uid: None,
    })
}

/// The workload's name, as far as it can be told without asking the cluster.
pub fn guess_workload(about: &About) -> String {
    let start = about.owner.as_deref().unwrap_or(&about.object).clone();
    let chain = std::iter::successors(Some(start), guess_owner);
    chain.last().map(|top| top.name).unwrap_or_default()
}

#[derive(Default)]
pub struct Snapshot {
    /// `None` is an object that was asked for and does not exist.
    objects: HashMap<ObjectRef, Option<Seen>>,
    /// The restarts of each pod that has been read, by its owner's address and then its own name.
    restarts: HashMap<ObjectRef, HashMap<String, u32>>,
    /// The kubelets' Killing Events, by the pod's UID.
    kills: HashMap<String, Vec<SeenEvent>>,
    family: Family,
}

/// An object among its owners.
pub struct Place<'a> {
    pub object: Option<&'a Seen>,
    /// The object was asked for and does not exist.
    pub is_gone: bool,
    /// The subject does not exist, or is being deleted.
    pub is_abandoned: bool,
    /// Its ReplicaSet or Job, where that is not the top.
    pub parent: Option<&'a Seen>,
    pub top: Option<&'a Seen>,
    pub subject: ObjectRef,
}

impl Snapshot {
    pub fn insert(&mut self, object: Seen) {
        self.family.insert(&object);
        let statuses = object.container_statuses();
        let restarts = statuses.fold(0, |sum: u32, one| sum.saturating_add(one.restart_count));
        if restarts > 0
            && let Some(owner) = object.owner().as_ref().and_then(address)
        {
            let of_owner = self.restarts.entry(owner).or_default();
            of_owner.insert(object.metadata.name.clone(), restarts);
        }
        if let Some(address) = address(&object.reference()) {
            self.objects.insert(address, Some(object));
        }
    }

    /// Takes in an object that only counts towards its owner or its release.
    pub fn insert_relative(&mut self, object: &Seen) {
        // What was read singly is newer than a list from the cache.
        if address(&object.reference()).is_some_and(|at| !self.objects.contains_key(&at)) {
            self.family.insert(object);
        }
    }

    pub(super) fn family(&self) -> &Family {
        &self.family
    }

    /// Records that an address which [`Self::wanted`] gave has no object.
    pub fn insert_absent(&mut self, address: ObjectRef) {
        self.objects.entry(address).or_default();
    }

    /// Keeps an Event if it says why a container was stopped.
    pub fn insert_kill(&mut self, event: SeenEvent) {
        if event.reason == "Killing" && !event.message.starts_with("Stopping container") {
            let pod = event.involved_object.uid.clone();
            self.kills.entry(pod).or_default().push(event);
        }
    }

    /// The restarts of every container in those of the owner's pods that have been read.
    pub(super) fn restarts_under(&self, owner: &ObjectRef) -> u32 {
        let pods = address(owner).and_then(|owner| self.restarts.get(&owner));
        let restarts = pods.into_iter().flat_map(HashMap::values);
        restarts.fold(0, |sum, &restarts| sum.saturating_add(restarts))
    }

    pub(super) fn kills_of(&self, pod: &Seen) -> &[SeenEvent] {
        let kills = pod
            .metadata
            .uid
            .as_ref()
            .and_then(|uid| self.kills.get(uid));
        kills.map(Vec::as_slice).unwrap_or_default()
    }

    /// The pods whose Killing Events may explain these signals, once they are read.
    pub fn wanted_kills(&self, signals: &[Signal]) -> Vec<ObjectRef> {
        let sources = signals.iter().flat_map(|signal| &signal.sources);
        let objects: BTreeSet<&ObjectRef> = sources.map(|source| &source.about.object).collect();
        let told: Vec<_> = signals.iter().map(|signal| &signal.shape).collect();
        let was_stopped = |pod: &&Seen| {
            let is_suspect = |shape| may_be_kubelets_kill(shape, pod);
            // Status is observed only where the signals, which mostly say the same, do not settle it.
            told.iter().any(|&shape| is_suspect(shape))
                || (may_be_stopped_by_kubelet(pod)
                    && (super::observe::status(pod).iter())
                        .any(|live| may_be_kubelets_kill(&live.shape, pod)))
        };
        let pods = objects.into_iter().filter_map(|object| self.get(object));
        pods.filter(was_stopped).map(Seen::reference).collect()
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&Seen> {
        let found = self.objects.get(&address(object)?)?.as_ref()?;
        (object.uid.is_none() || found.metadata.uid.is_none() || object.uid == found.metadata.uid)
            .then_some(found)
    }

    /// Whether the object is known not to exist.
    fn lacks(&self, object: &ObjectRef) -> bool {
        address(object).is_some_and(|address| self.objects.contains_key(&address))
            && self.get(object).is_none()
    }

    pub fn namespace(name: &str) -> ObjectRef {
        ObjectRef {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            namespace: None,
            name: name.to_owned(),
            uid: None,
        }
    }

    /// What must still be read to place these signals. Reading it may show that more is wanted.
    pub fn wanted(&self, signals: &[Signal]) -> BTreeSet<ObjectRef> {
        let sources = signals.iter().flat_map(|signal| &signal.sources);
        let abouts: BTreeSet<&About> = sources.map(|source| &*source.about).collect();
        let chains = abouts.into_iter().flat_map(|about| self.chain(about));
        let addresses = chains.filter_map(|link| address(&link));
        addresses
            .filter(|address| !self.objects.contains_key(address))
            .collect()
    }

    /// The object and its owners, upwards. It ends at a workload even if an operator owns that,
    /// since the workload is what people know and what Git is searched for.
    fn chain(&self, about: &About) -> Vec<ObjectRef> {
        let mut chain = vec![about.object.clone()];
        while let Some(link) = chain.last()
            && chain.len() < 4
            && (matches!(link.kind.as_str(), "Pod" | "HorizontalPodAutoscaler")
                || Kind::named(&link.kind).is_some_and(|kind| kind.is_intermediate))
        {
            let told = about.owner.as_deref().filter(|_| chain.len() == 1).cloned();
            let owner = match self.get(link) {
                Some(object) => object.owner(),
                None => told.or_else(|| guess_owner(link)),
            };
            let scales = |owner: &ObjectRef| {
                link.kind != "HorizontalPodAutoscaler" || owner.kind == "ScaledObject"
            };
            let Some(owner) = owner.filter(scales).and_then(ObjectRef::into_valid) else {
                break;
            };
            chain.push(owner);
        }
        chain
    }

    pub fn place(&self, about: &About) -> Place<'_> {
        let mut chain = self.chain(about);
        // A guess that the cluster does not bear out is no owner.
        while chain.len() > 1
            && chain
                .last()
                .is_some_and(|top| top.uid.is_none() && self.lacks(top))
        {
            chain.pop();
        }
        let named = chain.last().unwrap_or(&about.object);
        let top = self.get(named);
        Place {
            object: self.get(&about.object),
            is_gone: self.lacks(&about.object),
            is_abandoned: self.lacks(named)
                || top.is_some_and(|top| top.metadata.deletion_timestamp.is_some()),
            parent: chain
                .get(1)
                .filter(|_| chain.len() > 2)
                .and_then(|parent| self.get(parent)),
            top,
            subject: top
                .and_then(|top| top.reference().into_valid())
                .unwrap_or_else(|| named.clone()),
        }
    }
}

impl<'a> Place<'a> {
    /// The subject, if it is a workload.
    pub fn workload(&self) -> Option<&'a Workload> {
        self.top?.workload.as_deref()
    }

    /// The workload that made the pod itself.
    pub fn maker(&self) -> Option<&'a Workload> {
        self.parent.or(self.top)?.workload.as_deref()
    }

    /// Whether the pod comes from a template that the workload has left behind, in which this
    /// container had another image or memory limit. Templates are compared where there are two,
    /// because admission may have changed the pod.
    pub fn is_retired(&self, container: &str, is_about_memory: bool) -> bool {
        let Some(workload) = self.workload() else {
            return false;
        };
        let settings = |workload: &'a Workload| {
            let (spec, own) = (workload.spec()?, workload.container(container)?);
            let limits = (Memory::of_container(own).limit, Memory::of_pod(spec).limit);
            Some((own.image.as_deref().unwrap_or_default(), limits))
        };
        let of_pod = |pod: &'a Seen| {
            let own = pod.container(container)?;
            let limits = (
                own.resources.memory_limit(),
                pod.spec.resources.memory_limit(),
            );
            Some((own.image.as_str(), limits))
        };
        let old = match self.parent {
            Some(parent) => parent.workload.as_deref().and_then(settings),
            None => self
                .object
                .filter(|pod| workload.has_replaced(&pod.metadata.labels))
                .and_then(of_pod),
        };
        // Where old pods stay until a person acts, their faults are real, but for a kill at a limit
        // that has moved.
        let lingers = match workload.updates {
            Updates::Rolling { .. } => false,
            Updates::InOrder => self.object.is_some_and(Seen::is_unwell),
            Updates::Lazily => workload.kind.rolls_out(),
        };
        match (old, settings(workload)) {
            (Some(old), Some(new)) => {
                old != new && (!lingers || (is_about_memory && old.1 != new.1))
            }
            // The container was removed, unless admission added it.
            (Some(_), None) => self.parent.is_some() && workload.spec().is_some(),
            (None, _) => false,
        }
    }
}
