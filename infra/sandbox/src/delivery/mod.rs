//! Stand-ins for the controllers that deliver a repository to the cluster: they fetch, build with
//! the real tools, apply, and report status. They correct no drift between changes.

mod application;
mod argo_source;
mod chart;
mod chart_repository;
mod controller;
mod git;
mod helm_record;
mod helm_release;
mod inventory;
mod kustomization;
mod render;
mod source;

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

pub use self::chart_repository::ChartRepository;
use self::controller::{Controller, STEP, Watched};
pub use self::git::map_url;
use crate::cluster::objects::{Objects, reference};
use crate::{Clock, Cluster, Task, text};

/// Reconciles GitRepositories, Kustomizations and HelmReleases for as long as it is held.
pub struct Flux {
    _task: Task,
}

impl Flux {
    /// `clock` gives the times that it writes.
    pub fn start(cluster: &Cluster, clock: Clock) -> Self {
        Self {
            _task: Task::spawn(Self::run(Controller::new(cluster.objects.clone(), clock))),
        }
    }

    async fn run(mut controller: Controller) {
        let watch = |group, version, kind| {
            Watched::new(
                &controller.objects,
                &format!("{group}.toolkit.fluxcd.io"),
                version,
                kind,
            )
        };
        let mut sources = watch("source", "v1", "GitRepository");
        let mut kustomizations = watch("kustomize", "v1", "Kustomization");
        let mut releases = watch("helm", "v2", "HelmRelease");
        let mut artifacts = HashMap::new();
        let is_active = |object: &Value| object["spec"]["suspend"] != true;
        loop {
            tokio::time::sleep(STEP).await;
            for object in sources.all() {
                if is_active(&object)
                    && let Some(artifact) = source::reconcile(&mut controller, &object).await
                {
                    artifacts.insert(source::key(&object["metadata"], ""), artifact);
                }
            }
            let artifact = |object: &Value, source_ref: &Value| {
                let key = source::key(source_ref, text(object, "/metadata/namespace"));
                artifacts
                    .get(&key)
                    .filter(|_| source_ref["kind"] == "GitRepository")
            };
            for object in kustomizations.all() {
                if is_active(&object) {
                    let artifact = artifact(&object, &object["spec"]["sourceRef"]);
                    kustomization::reconcile(&mut controller, &object, artifact).await;
                }
            }
            for object in releases.all() {
                if is_active(&object) {
                    let artifact = artifact(&object, &object["spec"]["chart"]["spec"]["sourceRef"]);
                    helm_release::reconcile(&mut controller, &object, artifact).await;
                }
            }
        }
    }
}

/// Reconciles Applications for as long as it is held. Argo CD's own namespace is `argocd`.
pub struct ArgoCd {
    objects: Objects,
    _task: Task,
}

impl ArgoCd {
    /// Installs the CRDs and makes the namespace. `clock` gives the times that it writes.
    pub async fn start(cluster: &Cluster, clock: Clock) -> Result<Self> {
        cluster.install_argo_cd_crds().await?;
        cluster
            .create_namespace(application::ARGO_NAMESPACE)
            .await?;
        let objects = cluster.objects.clone();
        let mut applications = Watched::new(&objects, "argoproj.io", "v1alpha1", "Application");
        let mut controller = Controller::new(objects.clone(), clock);
        let task = Task::spawn(async move {
            loop {
                tokio::time::sleep(STEP).await;
                for object in applications.all() {
                    application::reconcile(&mut controller, &object).await;
                }
            }
        });
        Ok(Self {
            objects,
            _task: task,
        })
    }

    /// Asks for a sync, as `argocd app sync` does.
    pub async fn sync(&self, namespace: &str, name: &str) -> Result<()> {
        let application = reference("argoproj.io/v1alpha1", "Application", namespace, name);
        let operation = json!({"sync": {}, "initiatedBy": {"username": "admin"}});
        self.objects
            .patch(&application, &json!({"operation": operation}))
            .await
    }
}
