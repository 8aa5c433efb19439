//! Reads that go on without what Stanch may not see. Any other failure fails the investigation, which
//! is then tried again.

use std::sync::{Mutex, PoisonError};

use kube::{
    Resource,
    api::{ListParams, ObjectList},
    core::Request,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use stanch_api::ObjectRef;
use stanch_runtime::{Cluster, ClusterError};

use super::Result;

const PAGE_SIZE: u32 = 200;
/// With the page size, the most objects of one kind that are looked at.
const MAX_PAGES: usize = 50;

pub(super) trait Readable: Resource<DynamicType = ()> + DeserializeOwned + Clone {}
impl<K: Resource<DynamicType = ()> + DeserializeOwned + Clone> Readable for K {}

pub(super) struct Reader<'a> {
    pub cluster: &'a Cluster,
    /// The subject's.
    pub namespace: Option<&'a str>,
    unread: Mutex<Vec<String>>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a Cluster, namespace: Option<&'a str>) -> Self {
        Self {
            cluster,
            namespace,
            unread: Mutex::default(),
        }
    }

    pub fn note(&self, problem: String) {
        let mut unread = self.unread.lock().unwrap_or_else(PoisonError::into_inner);
        if !unread.contains(&problem) {
            unread.push(problem);
        }
    }

    pub fn into_unread(self) -> Vec<String> {
        (self.unread.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if it could not be read.
    pub fn allowed<T>(&self, read: Result<T>) -> Result<Option<T>> {
        use ClusterError as E;
        match read {
            Err(error @ (E::Forbidden(_) | E::NotServed(_) | E::Malformed(_))) => {
                self.note(error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub async fn subject(&self, subject: &ObjectRef) -> Result<Option<Value>> {
        // Anyone can write an Event, and so name any kind as a subject, in any spelling.
        if subject.kind.to_lowercase().starts_with("secret") && subject.api_version == "v1" {
            return Ok(None);
        }
        let read = self.allowed(self.cluster.resolve(subject).await)?;
        if read == Some(None) {
            self.note(format!("{subject} no longer exists"));
        }
        Ok(read.flatten())
    }

    /// Hands over a list page by page, so that only what `keep` keeps is held. Says whether it was
    /// read to its end.
    pub async fn pages<K: Readable>(
        &self,
        namespace: Option<&str>,
        params: ListParams,
        mut keep: impl FnMut(Vec<K>),
    ) -> Result<bool> {
        let requests = Request::new(K::url_path(&(), namespace));
        let mut params = params.limit(PAGE_SIZE);
        for _ in 0..MAX_PAGES {
            let read = self.cluster.send(requests.list(&params)?).await;
            let Some(page): Option<ObjectList<K>> = self.allowed(read)? else {
                return Ok(false);
            };
            keep(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(true);
            }
        }
        self.note(format!("there are too many {} to read", K::plural(&())));
        Ok(false)
    }

    /// Every object of a kind that has few.
    pub async fn all<K: Readable>(&self, namespace: Option<&str>) -> Result<Option<Vec<K>>> {
        self.allowed(self.cluster.list(namespace, "").await)
    }
}
