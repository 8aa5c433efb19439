//! From a live object to the recipes by which its deliverers render it.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde_json::Value;
use stanch_delivery::{Deliverers, Lineage, Objects, require_updates};

use crate::{
    Clues,
    error::Result,
    object::{Deliverer, Object, ObjectId},
    render::{Head, Recipe, Repository},
};

/// Where an object comes from.
#[derive(Clone, Debug)]
pub struct Origin {
    /// As the source spells it; compare with [`crate::same_repository`].
    pub repository_url: String,
    /// `None` if Argo CD follows `HEAD`, the repository's default branch.
    pub branch: Option<String>,
    /// The Kustomization, HelmRelease or Application that applies the object.
    pub deliverer: ObjectId,
    /// Changes whenever the spec of a deliverer does, which may change what is rendered.
    pub settings_id: String,
}

impl Origin {
    fn of(Lineage { chain, git, .. }: &Lineage) -> Self {
        let specs: Value = chain.iter().map(|link| link.body["spec"].clone()).collect();
        Self {
            repository_url: git.url.clone(),
            branch: git.revision.clone(),
            deliverer: chain[0].id.clone(),
            settings_id: crate::blob_id(specs.to_string().as_bytes()),
        }
    }
}

/// The cheap part of [`trace`], which reads only the object's own chain of deliverers.
pub async fn origin(objects: &dyn Objects, live_object: &Value) -> Result<Origin> {
    Ok(Origin::of(&Deliverers(objects).lineage(live_object).await?))
}

/// What the cluster shows about the source of an object that [`trace`] refuses.
pub async fn clues(objects: &dyn Objects, live_object: &Value) -> Result<Clues> {
    let (cluster, target) = (Deliverers(objects), Object::new(live_object.clone()));
    let (subject, deliverers) = match target.controller() {
        Some(resource) => {
            let deliverers = cluster.chain_above_operator(&target, &resource).await?;
            (resource, deliverers)
        }
        None => (target.id.clone(), cluster.chain_above(&target).await?),
    };
    Ok(Clues {
        subject,
        deliverers,
        folder: None,
    })
}

/// How an object gets from Git into the cluster.
#[derive(Clone)]
pub struct Delivery {
    pub origin: Origin,
    /// The shortest first; each of the others starts one deliverer further out.
    pub(crate) recipes: Vec<Recipe>,
}

/// Leaves out the recipes, which hold Helm values and the data of ConfigMaps.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Delivery by {}", self.origin.deliverer)
    }
}

/// Finds what delivers a workload, an HPA or a ScaledObject. It needs `apiVersion` and `kind`.
pub async fn trace(objects: &dyn Objects, live_object: &Value) -> Result<Delivery> {
    let cluster = Deliverers(objects);
    let lineage = cluster.lineage(live_object).await?;
    let origin = Origin::of(&lineage);
    let Lineage { chain, holder, git } = lineage;
    let target = Object::new(live_object.clone());
    for (object, owner) in [&target].into_iter().chain(&chain[..holder]).zip(&chain) {
        require_updates(owner, object)?;
    }

    let mut context = chain.clone();
    for link in &chain {
        for id in link.config_maps() {
            context.extend(cluster.get(&id).await?);
        }
    }
    // The cluster's other deliverers show sharing that no file spells out.
    let mut peers = Vec::new();
    for kind in ["Kustomization", "HelmRelease", "Application"] {
        peers.extend(cluster.list(kind).await?);
    }
    context.extend(cluster.list("GitRepository").await?);
    let mut known: BTreeSet<_> = context.iter().map(|object| object.id.clone()).collect();
    context.extend(
        peers
            .into_iter()
            .filter(|peer| known.insert(peer.id.clone())),
    );
    for link in &chain {
        let sources = cluster.sources(link).await?.into_iter();
        context.extend(sources.filter(|source| known.insert(source.id.clone())));
    }

    let context: Arc<[Object]> = context.into();
    let recipe = |outermost: usize| Recipe {
        head: Head::Deliverer(chain[outermost].clone()),
        links: chain[..outermost]
            .iter()
            .rev()
            .map(|link| link.id.clone())
            .collect(),
        context: context.clone(),
        repository: Repository::Known(git.clone()),
    };
    // An ApplicationSet alone reads nothing that its Application does not.
    let starts = (holder..chain.len())
        .filter(|&start| chain[start].deliverer() != Some(Deliverer::ApplicationSet));
    Ok(Delivery {
        recipes: starts.map(recipe).collect(),
        origin,
    })
}
