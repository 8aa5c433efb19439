//! Clusters that are emptied and used again, which costs far less than starting one.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, ensure};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::control_plane::{ControlPlane, Nodes, client_for};
use super::crds::Installed;
use super::objects::{Objects, reference};
use crate::{eventually, lock};

/// Keys that a reset leaves to the API server, or to [`Installed::restore`].
const LEFT_ALONE: [&str; 6] = [
    "/registry/apiextensions.k8s.io/",
    "/registry/apiregistration.k8s.io/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/configmaps/kube-system/extension-apiserver-",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/ranges/",
];

static IDLE: Mutex<Vec<Member>> = Mutex::new(Vec::new());
static PLACES: LazyLock<Semaphore> = LazyLock::new(|| {
    let chosen = std::env::var("STANCH_SANDBOX_CLUSTERS")
        .ok()
        .and_then(|count| count.parse().ok());
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Semaphore::new(chosen.map_or((2 * cores).min(8), NonZero::get))
});

pub struct Member {
    pub plane: ControlPlane,
    crds: Installed,
    /// The keys of the objects that a new cluster has.
    pristine: HashSet<String>,
}

impl Member {
    pub async fn start(crds: &str, nodes: Nodes) -> Result<(Self, Objects)> {
        let mut plane = ControlPlane::start(nodes).await?;
        let objects = Objects::new(client_for(&plane.kubeconfig).await?);
        let mut installed = Installed::default();
        // The garbage collector looks for new kinds only twice a minute, so the CRDs come first.
        installed.restore(&objects, crds).await?;
        plane.start_controllers()?;
        for name in ["default", "kube-system", "kube-public", "kube-node-lease"] {
            let namespace = reference("v1", "Namespace", "", name);
            plane.controllers[0]
                .ready(|| objects.usable(&namespace))
                .await?;
        }
        let pristine = plane.etcd.store()?.keys().await?.into_iter().collect();
        Ok((
            Self {
                plane,
                crds: installed,
                pristine,
            },
            objects,
        ))
    }

    /// Deletes in etcd itself, which no finalizer or admission policy can hold up. The API server
    /// and the controllers see ordinary deletions.
    async fn reset(mut self, crds: &str) -> Result<(Self, Objects)> {
        ensure!(
            self.plane.api_server.exit_status().is_none(),
            "the API server was left stopped"
        );
        let store = self.plane.etcd.store()?;
        let pristine = &self.pristine;
        let sweep = || async {
            let mut keys = store.keys().await?;
            keys.retain(|key| {
                !pristine.contains(key) && !LEFT_ALONE.iter().any(|kept| key.starts_with(kept))
            });
            // With the namespaces gone first, controllers cannot replace what goes after them.
            keys.sort_by_key(|key| !key.starts_with("/registry/namespaces/"));
            store.delete(&keys).await?;
            anyhow::Ok(keys)
        };
        sweep().await?;
        let objects = Objects::new(client_for(&self.plane.kubeconfig).await?);
        self.crds.restore(&objects, crds).await?;
        // The controllers have caught up once they answer a change made after the sweep.
        let account = reference("v1", "ServiceAccount", "default", "default");
        objects.delete(&account).await?;
        let namespace = reference("v1", "Namespace", "", "default");
        self.plane.controllers[0]
            .ready(|| objects.usable(&namespace))
            .await?;
        eventually("the cluster is empty", || async {
            let keys = sweep().await?;
            ensure!(keys.is_empty(), "these came back: {keys:?}");
            Ok(())
        })
        .await?;
        Ok((self, objects))
    }
}

/// A place in the pool.
pub struct Lease {
    _place: SemaphorePermit<'static>,
}

impl Lease {
    pub async fn take(crds: &str) -> Result<(Self, Member, Objects)> {
        let lease = Self {
            _place: PLACES.acquire().await?,
        };
        let idle = lock(&IDLE).pop();
        if let Some(member) = idle {
            match member.reset(crds).await {
                Ok((member, objects)) => return Ok((lease, member, objects)),
                Err(error) => eprintln!("sandbox: replacing a cluster: {error:#}"),
            }
        }
        let (member, objects) = Member::start(crds, Nodes::StandIn).await?;
        Ok((lease, member, objects))
    }

    pub fn end(self, member: Member) {
        lock(&IDLE).push(member);
        drop(self);
    }
}
