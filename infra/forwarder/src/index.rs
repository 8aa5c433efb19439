//! The little that is remembered of each pod, and of any other object while it shows a symptom.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use stanch_api::{About, ObjectRef, Origin, Source};
use stanch_decide::detection::{
    observe::{self, Sighting, source_id},
    seen::Seen,
};

#[derive(Default)]
pub struct Index {
    objects: HashMap<u64, Known>,
    owners: Pool<ObjectRef>,
    abouts: Pool<About>,
}

struct Known {
    kind: &'static str,
    owner: Option<Arc<ObjectRef>>,
    /// Of its symptoms, so that a change to anything else sends nothing.
    digest: u64,
    /// The sources that are its present state.
    standing: Box<[u64]>,
    unwell: bool,
    /// Not yet seen in the list that is under way.
    unlisted: bool,
}

fn key(kind: &str, namespace: Option<&str>, name: &str) -> u64 {
    source_id(&[kind, namespace.unwrap_or_default(), name])
}

fn key_of(object: &ObjectRef) -> u64 {
    key(&object.kind, object.namespace.as_deref(), &object.name)
}

impl Index {
    /// Takes note of an object, and gives its symptoms if they have changed.
    pub fn apply(&mut self, kind: &'static str, object: &Seen) -> Vec<Sighting> {
        let mut sightings = observe::status(object);
        if sightings.is_empty() && kind != "Pod" {
            self.delete(kind, object);
            return sightings;
        }
        let mut digest = DefaultHasher::new();
        for sighting in &sightings {
            (sighting.source.id, sighting.standing, &sighting.message).hash(&mut digest);
        }
        // A back-off makes a crash a loop, though it is the same crash.
        for container in object.container_statuses() {
            container
                .state
                .waiting
                .as_ref()
                .map(|wait| &wait.reason)
                .hash(&mut digest);
        }
        let standing = sightings.iter().filter(|sighting| sighting.standing);
        let known = Known {
            kind,
            owner: object.owner().map(|owner| self.owners.share(owner)),
            digest: digest.finish(),
            standing: standing.map(|sighting| sighting.source.id).collect(),
            unwell: object.is_unwell(),
            unlisted: false,
        };
        let key = key(
            kind,
            object.metadata.namespace.as_deref(),
            &object.metadata.name,
        );
        if self
            .objects
            .insert(key, known)
            .is_some_and(|old| old.digest == digest.finish())
        {
            sightings.clear();
        }
        for sighting in &mut sightings {
            sighting.source.about = self.about(object.reference());
        }
        sightings
    }

    pub fn delete(&mut self, kind: &str, object: &Seen) {
        self.objects.remove(&key(
            kind,
            object.metadata.namespace.as_deref(),
            &object.metadata.name,
        ));
    }

    pub fn begin_list(&mut self, kind: &str) {
        for known in self.objects.values_mut().filter(|known| known.kind == kind) {
            known.unlisted = true;
        }
    }

    pub fn end_list(&mut self, kind: &str) {
        self.objects
            .retain(|_, known| !(known.unlisted && known.kind == kind));
    }

    pub fn size(&self) -> usize {
        self.objects.len()
    }

    pub fn about(&mut self, object: ObjectRef) -> Arc<About> {
        let owner = self
            .objects
            .get(&key_of(&object))
            .and_then(|known| known.owner.clone());
        self.abouts.share(About { object, owner })
    }

    /// Whether a symptom may still hold. Events are throttled, so one on a pod that is still unwell
    /// stands however long it has been silent.
    pub fn stands(&self, origin: Origin, source: &Source) -> bool {
        self.objects
            .get(&key_of(&source.about.object))
            .is_some_and(|known| match origin {
                Origin::Event => known.unwell,
                _ => known.standing.contains(&source.id),
            })
    }
}

/// One copy of each value, kept for as long as anything else holds it.
struct Pool<T> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            sweep_at: 0,
        }
    }
}

impl<T: Eq + Hash> Pool<T> {
    fn share(&mut self, value: T) -> Arc<T> {
        if let Some(shared) = self.values.get(&value) {
            return Arc::clone(shared);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = self.values.len() * 3 / 2 + 256;
        }
        let shared = Arc::new(value);
        self.values.insert(Arc::clone(&shared));
        shared
    }
}
