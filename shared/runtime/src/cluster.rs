//! Reading and creating objects. A look-up that fails is an error, never absence.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams,
        PostParams,
    },
    core::{GroupVersionKind, ListMeta, Request},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use stanch_api::{Look, Managed, ObjectRef, RemediationSettings, names};
use tokio::sync::OnceCell;

use crate::ClusterError;

/// Covers a request with all its retries, so that one cannot use up a Lambda invocation.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_SIZE: u32 = 500;

type Result<T> = std::result::Result<T, ClusterError>;

/// Stanch's view of one cluster. A namespace of `None` means a cluster-scoped object or, in a
/// list, all namespaces.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    server: Arc<str>,
    uid: Arc<OnceCell<String>>,
}

pub(crate) fn requests_for<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(K::url_path(&(), namespace))
}

fn requests_for_kind(api_version: &str, kind: &str, namespace: Option<&str>) -> Request {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    Request::new(DynamicObject::url_path(&resource, namespace))
}

pub(crate) fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ClusterError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Cluster {
    /// Uses `KUBECONFIG`, `~/.kube/config` or the pod's service account. Makes no call yet.
    pub async fn from_environment() -> Result<Self> {
        let config = kube::Config::infer().await;
        Self::new(config.map_err(|error| ClusterError::no_config(&error))?)
    }

    pub fn new(config: kube::Config) -> Result<Self> {
        let server = config.cluster_url.to_string();
        let client = config
            .try_into()
            .map_err(|error: kube::Error| ClusterError::no_config(&error))?;
        Ok(Self::with_client(client, server.trim_end_matches('/')))
    }

    /// `server` is what errors call the API server.
    pub fn with_client(client: kube::Client, server: &str) -> Self {
        Self {
            client,
            server: server.into(),
            uid: Arc::default(),
        }
    }

    /// The underlying client, for watches and logs.
    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// Checks that the API server answers, accepts our credentials and serves every Stanch kind.
    pub async fn check_installed(&self) -> Result<()> {
        let group = Request::new(format!("/apis/{}", names::GROUP));
        let served: Value = match self
            .send(group.get("v1alpha1", &GetParams::default())?)
            .await
        {
            Err(ClusterError::NotServed(_)) => {
                return Err(ClusterError::NotServed(names::API_VERSION.into()));
            }
            other => other?,
        };
        let resources = served["resources"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        let missing = stanch_api::Kind::ALL.into_iter().find(|kind| {
            !resources
                .iter()
                .any(|resource| resource["kind"] == kind.to_string())
        });
        missing.map_or(Ok(()), |kind| {
            Err(ClusterError::NotServed(kind.to_string()))
        })
    }

    /// The cluster's identity: the UID of kube-system.
    pub async fn uid(&self) -> Result<&str> {
        let read = || async {
            let request =
                requests_for::<Namespace>(None).get("kube-system", &GetParams::default())?;
            let namespace: Namespace = self.send(request).await?;
            Ok::<_, ClusterError>(namespace.metadata.uid.unwrap_or_default())
        };
        Ok(self.uid.get_or_try_init(read).await?)
    }

    /// What people call the cluster. Only a caller that may not read its name gets none.
    pub async fn name(&self) -> Result<Option<String>> {
        let read = async {
            let settings = self.get::<RemediationSettings>(None, names::DEFAULT);
            match settings.await?.and_then(|it| it.spec.cluster_name) {
                Some(name) => Ok(name),
                None => Ok(format!("cluster-{:.8}", self.uid().await?)),
            }
        };
        match read.await {
            Err(ClusterError::Forbidden(_)) => Ok(None),
            name => name.map(Some),
        }
    }

    pub async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T> {
        Ok(serde_json::from_str(&self.send_for_text(request).await?)?)
    }

    pub async fn send_for_text(&self, request: http::Request<Vec<u8>>) -> Result<String> {
        let path = request.uri().path().to_owned();
        match tokio::time::timeout(REQUEST_TIMEOUT, self.client.request_text(request)).await {
            Ok(reply) => reply.map_err(|error| ClusterError::new(error, &self.server, &path)),
            Err(_) => Err(ClusterError::Unreachable {
                server: self.server.to_string(),
                cause: format!("no answer in {REQUEST_TIMEOUT:?}"),
            }),
        }
    }

    pub async fn get<K>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        unless_gone(
            self.send(requests_for::<K>(namespace).get(name, &GetParams::default())?)
                .await,
        )
    }

    /// The object that a message names, unless it is gone or another has taken its name.
    pub async fn look<K: Managed>(&self, look: &Look) -> Result<Option<K>> {
        let object = self.get::<K>(look.namespace.as_deref(), &look.name).await?;
        Ok(object.filter(|object| object.meta().uid.as_ref() == Some(&look.uid)))
    }

    /// The objects that match a label selector, which may be empty. One that cannot be decoded is
    /// logged and left out, so that it cannot hide the others.
    pub async fn list<K>(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.list_with(namespace, ListParams::default().labels(labels))
            .await
    }

    pub async fn list_with<K>(&self, namespace: Option<&str>, params: ListParams) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.list_pages(&requests_for::<K>(namespace), params, usize::MAX)
            .await
    }

    /// The first page of the objects in all namespaces that match a label selector: about `count`
    /// of them, and fewer only if there are no more.
    pub async fn list_some<K>(&self, labels: &str, count: usize) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let params = ListParams::default().labels(labels);
        self.list_pages(&requests_for::<K>(None), params, count)
            .await
    }

    async fn list_pages<T: DeserializeOwned>(
        &self,
        requests: &Request,
        params: ListParams,
        enough: usize,
    ) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Box<RawValue>>>,
        }
        let mut params =
            params.limit(u32::try_from(enough).map_or(PAGE_SIZE, |n| n.min(PAGE_SIZE)));
        let mut objects = Vec::new();
        loop {
            let page: Page = self.send(requests.list(&params)?).await?;
            for item in page.items.unwrap_or_default() {
                match serde_json::from_str(item.get()) {
                    Ok(object) => objects.push(object),
                    Err(error) => {
                        tracing::warn!(path = requests.url_path, problem = ?error.classify(), "skipped an object that cannot be decoded");
                    }
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() || objects.len() >= enough {
                return Ok(objects);
            }
        }
    }

    /// An object of any kind. A kind that is not installed, as KEDA's may not be, has no objects.
    pub async fn get_any(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>> {
        let request =
            requests_for_kind(api_version, kind, namespace).get(name, &GetParams::default())?;
        match self.send(request).await {
            Err(ClusterError::NotServed(_)) => Ok(None),
            other => unless_gone(other),
        }
    }

    pub async fn list_any(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<Value>> {
        let requests = requests_for_kind(api_version, kind, namespace);
        match self
            .list_pages(&requests, ListParams::default().labels(labels), usize::MAX)
            .await
        {
            Err(ClusterError::NotServed(_)) => Ok(Vec::new()),
            other => other,
        }
    }

    /// The referenced object, unless it is gone or, where the reference has a UID, was replaced.
    pub async fn resolve(&self, to: &ObjectRef) -> Result<Option<Value>> {
        let object = self
            .get_any(&to.api_version, &to.kind, to.namespace.as_deref(), &to.name)
            .await?;
        Ok(object.filter(|object| {
            to.uid
                .as_ref()
                .is_none_or(|uid| object["metadata"]["uid"] == *uid)
        }))
    }

    /// Creates an object. A name that is taken gives [`ClusterError::Conflict`].
    pub async fn create<K>(&self, object: &K) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let requests = requests_for::<K>(object.meta().namespace.as_deref());
        self.send(requests.create(&PostParams::default(), serde_json::to_vec(object)?)?)
            .await
    }

    /// Creates or updates an object by server-side apply.
    pub async fn apply<K>(&self, object: &K, manager: &str) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let (requests, name) = addressed(object);
        let params = PatchParams::apply(manager).force();
        let request = requests.patch(name, &params, &Patch::Apply(object))?;
        self.send(request).await
    }

    /// Applies a JSON merge patch to anything but status. Gives `None` if the object is gone.
    pub async fn patch<K>(&self, object: &K, patch: Value) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let (requests, name) = addressed(object);
        unless_gone(
            self.send(requests.patch(name, &PatchParams::default(), &Patch::Merge(patch))?)
                .await,
        )
    }

    /// Deletes this very object and, in the background, what it owns.
    pub async fn delete<K: Resource<DynamicType = ()>>(&self, object: &K) -> Result<()> {
        let (requests, name) = addressed(object);
        let same_object = kube::api::Preconditions {
            uid: object.meta().uid.clone(),
            resource_version: None,
        };
        let request =
            requests.delete(name, &DeleteParams::background().preconditions(same_object))?;
        unless_gone(self.send_for_text(request).await).map(drop)
    }
}

pub(crate) fn addressed<K: Resource<DynamicType = ()>>(object: &K) -> (Request, &str) {
    let meta = object.meta();
    (
        requests_for::<K>(meta.namespace.as_deref()),
        meta.name.as_deref().unwrap_or_default(),
    )
}
