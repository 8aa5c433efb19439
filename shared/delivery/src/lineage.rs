//! Who applies an object. Anyone can set a label, so the deliverer's own status must agree.

use serde_json::{Value, json};

use crate::{
    GitSource, Objects,
    error::{Reason, Result},
    object::{Deliverer, Fields, Object, ObjectId, release_name},
    same_repository,
};

const MAX_CHAIN: usize = 8;

/// The Flux and Argo CD objects of a cluster.
pub struct Deliverers<'a>(pub &'a dyn Objects);

pub struct Lineage {
    /// The object's deliverer, then that one's, for as long as they read the same branch.
    pub chain: Vec<Object>,
    /// The first in the chain whose Git files can hold the object's values.
    pub holder: usize,
    pub git: GitSource,
}

/// The API versions to try, newest first.
fn api_versions(kind: &str) -> &'static [&'static str] {
    match kind {
        "ConfigMap" => &["v1"],
        "Kustomization" => &["kustomize.toolkit.fluxcd.io/v1"],
        "HelmRelease" => &["helm.toolkit.fluxcd.io/v2"],
        "Application" | "ApplicationSet" => &["argoproj.io/v1alpha1"],
        "GitRepository" | "HelmRepository" | "HelmChart" => &["source.toolkit.fluxcd.io/v1"],
        "OCIRepository" => &[
            "source.toolkit.fluxcd.io/v1",
            "source.toolkit.fluxcd.io/v1beta2",
        ],
        _ => &[],
    }
}

/// Items of a list may come without their type.
fn typed(mut body: Value, api_version: &str, kind: &str) -> Object {
    if let Some(fields) = body.as_object_mut() {
        fields.insert("apiVersion".into(), api_version.into());
        fields.insert("kind".into(), kind.into());
    }
    Object::new(body)
}

impl Deliverers<'_> {
    pub async fn get(&self, id: &ObjectId) -> Result<Option<Object>> {
        for version in api_versions(&id.kind) {
            if let Some(body) = self
                .0
                .get(version, &id.kind, &id.namespace, &id.name)
                .await?
            {
                return Ok(Some(typed(body, version, &id.kind)));
            }
        }
        Ok(None)
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Object>> {
        let Some(version) = api_versions(kind).first() else {
            return Ok(Vec::new());
        };
        let bodies = self.0.list(version, kind, None).await?;
        Ok(bodies
            .into_iter()
            .map(|body| typed(body, version, kind))
            .collect())
    }

    /// A Flux object's source, followed by that one's if it is a HelmChart.
    pub async fn sources(&self, deliverer: &Object) -> Result<Vec<Object>> {
        let mut sources: Vec<Object> = Vec::new();
        while sources.len() < 2
            && let Some(id) = sources.last().unwrap_or(deliverer).flux_source()
            && let Some(source) = self.get(&id).await?
        {
            sources.push(source);
        }
        Ok(sources)
    }

    /// An object's deliverer, then that one's.
    pub async fn chain_above(&self, object: &Object) -> Result<Vec<Object>> {
        let mut chain: Vec<Object> = Vec::new();
        while chain.len() < MAX_CHAIN
            && let Some(owner) = self.owner(chain.last().unwrap_or(object)).await?
            && chain.iter().all(|link| link.id != owner.id)
        {
            chain.push(owner);
        }
        Ok(chain)
    }

    /// The same for the resource that an operator has made `workload` from. Stanch may not read
    /// that, so it is looked for in every inventory, and else by the marks that the operator copied.
    pub async fn chain_above_operator(
        &self,
        workload: &Object,
        resource: &ObjectId,
    ) -> Result<Vec<Object>> {
        let owners = workload.body.items("/metadata/ownerReferences");
        let reference = owners.iter().find(|owner| owner.is_true("/controller"));
        let mut body = json!({ "metadata": workload.body["metadata"] });
        body["metadata"]["name"] = resource.name.as_str().into();
        let resource = typed(
            body,
            reference.map_or("", |it| it.text("/apiVersion")),
            &resource.kind,
        );
        for kind in ["HelmRelease", "Kustomization", "Application"] {
            let applies = |it: &Object| flux_applies(it, &resource) || argo_applies(it, &resource);
            if let Some(first) = self.list(kind).await?.into_iter().find(applies) {
                let above = self.chain_above(&first).await?;
                return Ok([vec![first], above].concat());
            }
        }
        Ok(Vec::new())
    }

    pub async fn lineage(&self, live_object: &Value) -> Result<Lineage> {
        let target = Object::new(live_object.clone());
        // Operators copy their resource's labels to what they make, so this comes first.
        if let Some(owner) = target.controller() {
            return Err(Reason::OperatorManaged.because(format!(
                "{} is made by the controller of {owner}; change that resource instead",
                target.id
            )));
        }
        let mut chain = self.chain_above(&target).await?;
        let Some(first) = chain.first() else {
            return Err(Reason::NotDelivered.because(format!(
                "no Flux Kustomization, HelmRelease or Argo CD Application lists {} among the \
                 objects it applies; deliver it from Git, or change it by hand",
                target.id
            )));
        };
        let mut gits = Vec::new();
        for link in &chain {
            gits.push(self.git_sources(link).await?);
        }
        let holder = holder(&chain, &gits).ok_or_else(|| {
            Reason::NotInGit.because(format!(
                "{} is not delivered from a Git repository, so there is nothing to open a pull \
                 request in; change the source of its artifact or values by hand",
                first.id
            ))
        })?;
        let git = gits[holder][0].clone();
        git.require_branch(&chain[holder].id)?;
        let reads_it = |at: &usize| {
            gits[*at].iter().any(|source| source.may_be(&git))
                || renders_without_git(&chain[*at], &gits[*at])
        };
        let length = holder + (holder..chain.len()).take_while(reads_it).count();
        chain.truncate(length.max(holder + 1));
        Ok(Lineage { chain, holder, git })
    }

    /// The Git sources that a deliverer reads, the likeliest to hold its values first.
    async fn git_sources(&self, deliverer: &Object) -> Result<Vec<GitSource>> {
        let mut argo: Vec<_> = deliverer.argo_sources().iter().collect();
        argo.sort_by_key(|source| source.text("/ref").is_empty());
        let flux = self.sources(deliverer).await?;
        let flux = flux
            .iter()
            .filter(|source| source.id.kind == "GitRepository");
        let argo = argo.into_iter().filter_map(GitSource::of_argo);
        Ok(argo.chain(flux.map(GitSource::of_flux)).collect())
    }

    async fn owner(&self, object: &Object) -> Result<Option<Object>> {
        if let Some(set) = object
            .controller()
            .filter(|owner| owner.kind == "ApplicationSet")
        {
            return self.get(&set).await;
        }
        for (kind, prefix) in [("HelmRelease", "helm"), ("Kustomization", "kustomize")] {
            let label = |key| object.label(&format!("{prefix}.toolkit.fluxcd.io/{key}"));
            if let (Some(namespace), Some(name)) = (label("namespace"), label("name"))
                && let Some(owner) = self.get(&ObjectId::new(kind, namespace, name)).await?
                && flux_applies(&owner, object)
            {
                return Ok(Some(owner));
            }
        }
        let Some(instance) = argo_instance(object) else {
            return Ok(None);
        };
        let applications = self.list("Application").await?;
        Ok(applications.into_iter().find(|application| {
            let ObjectId {
                namespace, name, ..
            } = &application.id;
            (instance == name || instance == format!("{namespace}_{name}"))
                && argo_applies(application, object)
        }))
    }
}

fn renders_without_git(link: &Object, gits: &[GitSource]) -> bool {
    gits.is_empty() && link.deliverer() != Some(Deliverer::Kustomization)
}

fn holder(chain: &[Object], gits: &[Vec<GitSource>]) -> Option<usize> {
    let follows_branch = |at: usize| {
        gits.get(at)
            .and_then(|all| all.first())
            .is_some_and(|git| !git.pinned)
    };
    let same_as_next = |at: usize| {
        let [own, next] = [at, at + 1].map(|at| gits.get(at).and_then(|all| all.first()));
        own.zip(next)
            .is_some_and(|(own, next)| same_repository(&own.url, &next.url))
    };
    for (at, link) in chain.iter().enumerate() {
        // A release's values are in the object itself, so in whatever delivers it, wherever its
        // chart is. The same goes for an Application that is pinned to someone else's repository.
        let values_are_outside = match link.deliverer() {
            Some(Deliverer::HelmRelease) => true,
            Some(Deliverer::Application) => !follows_branch(at) && !same_as_next(at),
            _ => false,
        };
        if renders_without_git(link, &gits[at]) || (values_are_outside && follows_branch(at + 1)) {
            continue;
        }
        return (!gits[at].is_empty()).then_some(at);
    }
    None
}

/// Flux still lists an object that it has been told not to update, by a label or an annotation.
pub fn require_updates(owner: &Object, object: &Object) -> Result<()> {
    if owner.deliverer() != Some(Deliverer::Kustomization) {
        return Ok(());
    }
    for (name, value) in [
        ("reconcile", "disabled"),
        ("ssa", "Ignore"),
        ("ssa", "IfNotPresent"),
    ] {
        let key = format!("kustomize.toolkit.fluxcd.io/{name}");
        let mut marks = object
            .annotation(&key)
            .into_iter()
            .chain(object.label(&key));
        if marks.any(|mark| mark.eq_ignore_ascii_case(value)) {
            return Err(Reason::NotDelivered.because(format!(
                "{} is marked {key}: {value}, so {} would not apply a change to it; remove the mark, or change it by hand",
                object.id, owner.id
            )));
        }
    }
    Ok(())
}

fn flux_applies(owner: &Object, object: &Object) -> bool {
    let ObjectId {
        kind,
        namespace,
        name,
    } = &object.id;
    let entries = owner.body.items("/status/inventory/entries");
    if entries.is_empty() && owner.deliverer() == Some(Deliverer::HelmRelease) {
        // Before Flux 2.8 a release has no inventory, and Helm's own ownership marks stand in.
        let release_namespace = owner
            .body
            .text_or("/spec/targetNamespace", &owner.id.namespace);
        return object.annotation("meta.helm.sh/release-name") == Some(&release_name(owner))
            && object.annotation("meta.helm.sh/release-namespace") == Some(release_namespace);
    }
    let id = format!("{namespace}_{name}_{}_{kind}", object.group());
    entries.iter().any(|entry| entry.text("/id") == id)
}

fn argo_instance(object: &Object) -> Option<&str> {
    let Some(tracking) = object.annotation("argocd.argoproj.io/tracking-id") else {
        let labels = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
        return labels.into_iter().find_map(|key| object.label(key));
    };
    // An annotation that names another object was copied from it.
    let ObjectId {
        kind,
        namespace,
        name,
    } = &object.id;
    tracking.strip_suffix(&format!(":{}/{kind}:{namespace}/{name}", object.group()))
}

fn argo_applies(application: &Object, object: &Object) -> bool {
    application
        .body
        .items("/status/resources")
        .iter()
        .any(|resource| {
            let id = ObjectId::new(
                resource.text("/kind"),
                resource.text("/namespace"),
                resource.text("/name"),
            );
            id == object.id && resource.text("/group") == object.group()
        })
}
