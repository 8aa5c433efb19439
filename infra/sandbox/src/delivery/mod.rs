//! Stand-ins for the controllers that deliver a repository to the cluster: they fetch, build with
//! the real tools, apply, and report status. They correct no drift between changes.

mod controller;
mod git;
mod inventory;
mod kustomization;
mod source;

use std::collections::HashMap;

use serde_json::Value;

use self::controller::{Controller, STEP, Watched};
pub use self::git::map_url;
use crate::{Clock, Cluster, Task, text};

/// Reconciles GitRepositories and Kustomizations for as long as it is held.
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
            for object in kustomizations.all() {
                let source_ref = &object["spec"]["sourceRef"];
                if is_active(&object) && source_ref["kind"] == "GitRepository" {
                    let artifact = artifacts.get(&source::key(
                        source_ref,
                        text(&object, "/metadata/namespace"),
                    ));
                    kustomization::reconcile(&mut controller, &object, artifact).await;
                }
            }
        }
    }
}
