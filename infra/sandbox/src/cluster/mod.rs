//! A real cluster without nodes: etcd, API server, controller manager and scheduler.

mod control_plane;
mod crds;
mod etcd;
pub(crate) mod objects;
mod pool;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

pub use self::control_plane::client_for;
use self::control_plane::{ControlPlane, FeatureGates, Nodes};
use self::objects::{Objects, documents, reference};
use self::pool::{Lease, Member};
use crate::process::{run, tool_command};

pub struct Cluster {
    pub(crate) objects: Objects,
    url: String,
    kubeconfig: PathBuf,
    /// `None` only while it is being dropped.
    member: Mutex<Option<Member>>,
    lease: Option<Lease>,
}

impl Cluster {
    /// An empty cluster from the process's pool, with Flux's CRDs and those in the YAML `crds`.
    ///
    /// Waits while all are in use, so a test must not hold two.
    pub async fn lease(crds: &str) -> Result<Self> {
        let (lease, member, objects) = Box::pin(Lease::take(crds)).await?;
        Ok(Self::new(member, objects, Some(lease)))
    }

    /// Like [`Self::lease`], but a new cluster that is stopped when it is dropped.
    pub async fn start(crds: &str) -> Result<Self> {
        let (member, objects) = Box::pin(Member::start(crds, Nodes::StandIn)).await?;
        Ok(Self::new(member, objects, None))
    }

    /// Like [`Self::start`], but with every controller, for a [`crate::RealNode`] to join. The
    /// feature gates are set on the control plane and on that node's kubelet.
    pub async fn start_for_real_node(crds: &str, feature_gates: &[(&str, bool)]) -> Result<Self> {
        let gates = feature_gates.iter().map(|&(name, on)| (name.into(), on));
        let nodes = Nodes::Real(gates.collect());
        let (member, objects) = Box::pin(Member::start(crds, nodes)).await?;
        Ok(Self::new(member, objects, None))
    }

    /// `None` unless it is from [`Self::start_for_real_node`].
    pub(crate) async fn real_node_gates(&self) -> Option<FeatureGates> {
        match &self.plane().await.nodes {
            Nodes::StandIn => None,
            Nodes::Real(gates) => Some(gates.clone()),
        }
    }

    fn new(member: Member, objects: Objects, lease: Option<Lease>) -> Self {
        let (url, kubeconfig) = (member.plane.url.clone(), member.plane.kubeconfig.clone());
        Self {
            objects,
            url,
            kubeconfig,
            member: Mutex::new(Some(member)),
            lease,
        }
    }

    async fn plane(&self) -> MappedMutexGuard<'_, ControlPlane> {
        MutexGuard::map(self.member.lock().await, |member| {
            &mut member
                .as_mut()
                .expect("present until the cluster is dropped")
                .plane
        })
    }

    /// An admin client.
    pub fn client(&self) -> kube::Client {
        self.objects.client.clone()
    }

    /// The admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A kubeconfig for a user, who may do only what RBAC grants to that name or group.
    pub async fn user_kubeconfig(&self, user: &str, group: Option<&str>) -> Result<PathBuf> {
        self.plane().await.kubeconfig_for(user, group)
    }

    /// A kubeconfig with a real token of an existing ServiceAccount.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let body = json!({"spec": {"expirationSeconds": 86_400}}).to_string();
        let request = Request::new(format!("/api/v1/namespaces/{namespace}/serviceaccounts"))
            .create_subresource("token", name, &PostParams::default(), body.into())?;
        let reply: Value = self.objects.client.request(request).await?;
        self.plane()
            .await
            .write_kubeconfig(&json!({"token": reply["status"]["token"]}))
    }

    /// Applies YAML documents on the server. Namespaces and CRDs go first and are waited for.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        self.objects
            .apply_all(documents(yaml)?, "default", "sandbox")
            .await
            .map(drop)
    }

    /// Makes a namespace that pods can be created in at once.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.apply(&reference("v1", "Namespace", "", name).to_string())
            .await
    }

    /// One object as JSON, or an error if there is none.
    pub async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Value> {
        let object = self
            .objects
            .get(&reference(api_version, kind, namespace, name))
            .await?;
        object.with_context(|| format!("there is no {kind} {namespace}/{name}"))
    }

    /// The objects of a kind as JSON, from every namespace if `namespace` is empty.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        self.objects
            .list(&reference(api_version, kind, namespace, ""))
            .await
    }

    /// Merges `patch` into an object that [`Self::get`] returned.
    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<()> {
        self.objects.patch(object, patch).await
    }

    /// Merges `status` into the status of an object that [`Self::get`] returned.
    pub async fn patch_status(&self, object: &Value, status: &Value) -> Result<()> {
        self.objects.patch_status(object, status).await
    }

    /// Runs kubectl as the admin and returns what it printed.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        let mut command = tool_command("kubectl")?;
        // Its discovery cache would outlive the CRDs of a lease.
        let cache = crate::scratch::dir("kubectl")?;
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", cache.path())
            .args(args);
        run(command).await
    }

    /// Installs Argo CD's Application and ApplicationSet, without schemas.
    pub async fn install_argo_cd_crds(&self) -> Result<()> {
        // As in Argo CD, an Application's status is no subresource.
        let crds = vec![
            crds::schemaless("argoproj.io", "Application", &json!({})),
            crds::schemaless("argoproj.io", "ApplicationSet", &json!({"status": {}})),
        ];
        self.objects.apply_all(crds, "", "sandbox").await.map(drop)
    }

    /// Installs KEDA's ScaledObject, without a schema.
    pub async fn install_keda_crds(&self) -> Result<()> {
        let crd = crds::schemaless("keda.sh", "ScaledObject", &json!({"status": {}}));
        self.objects
            .apply_all(vec![crd], "", "sandbox")
            .await
            .map(drop)
    }

    /// Kills the controller manager and the scheduler of a cluster from [`Self::start`].
    pub async fn stop_controllers(&self) {
        self.plane().await.controllers.clear();
    }

    /// Kills the API server. It stays down until [`Self::restart_api_server`].
    pub async fn stop_api_server(&self) {
        self.plane().await.api_server.kill();
    }

    /// Kills the API server if it runs, and waits for a new one at the same address.
    pub async fn restart_api_server(&self) -> Result<()> {
        let mut plane = self.plane().await;
        plane.api_server.restart()?;
        plane.api_server_ready().await?;
        // New controllers are quicker than the old ones' back-off.
        plane.start_controllers()
    }

    /// Drops etcd's history. The API server's own cache keeps its share until it restarts.
    pub async fn compact_etcd(&self) -> Result<()> {
        let store = self.plane().await.etcd.store()?;
        store.compact().await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let (Some(lease), Some(member)) = (self.lease.take(), self.member.get_mut().take()) {
            lease.end(member);
        }
    }
}
