//! Renders what a deliverer would apply, with the real `kustomize` and `helm`.
//!
//! The renderers are no sandbox. Every reference is walked first, and only what was walked is
//! copied to the scratch folder that they run in.

mod application_set;
mod argo;
mod chart;
mod flux;
mod folder;
mod helm_release;
mod kustomize;
mod pass;
mod process;
pub(crate) mod references;
mod session;
mod substitute;
mod trail;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use application_set::applications;
pub(crate) use argo::directory_filter;
pub(crate) use chart::{CHART_FILE, local_dependencies};
pub(crate) use folder::{is_manifest, scan_like_flux};
pub(crate) use pass::objects_in;
pub use process::find_renderers;
use serde::Serialize;
pub(crate) use session::Session;

use self::{chart::Release, pass::Pass, trail::Trail};
use crate::{
    checkout::{Checkout, Content},
    delivery::{GitSource, same_repository},
    error::{Reason, Result, listed},
    object::{Deliverer, Object, ObjectId},
    yaml::Route,
};

/// Files to read in place of the checkout's.
pub(crate) type Overlay = BTreeMap<String, Content>;

/// A first render, then each deliverer that the render before it holds.
#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub head: Head,
    pub links: Vec<ObjectId>,
    /// Sources, ConfigMaps and other deliverers that the recipe itself may not render.
    pub context: Arc<[Object]>,
    pub repository: Repository,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Head {
    Deliverer(Object),
    Kustomization(String),
    Manifests {
        folder: String,
        recurse: bool,
    },
    Chart {
        folder: String,
        release: String,
        namespace: String,
        values: Vec<String>,
        set: Vec<String>,
    },
}

/// Which Git source the checkout is.
#[derive(Clone, Debug)]
pub(crate) enum Repository {
    Known(GitSource),
    /// Someone's working copy, with the URLs of its remotes.
    Clone(Vec<String>),
}

impl Repository {
    /// Whether `path` of `source` is to be found in the checkout.
    pub fn holds(&self, checkout: &Checkout, source: Option<&GitSource>, path: &str) -> bool {
        match (self, source) {
            (Self::Known(known), source) => source.is_some_and(|source| source.may_be(known)),
            (Self::Clone(_), None) => true,
            // A fork or a mirror has another URL, so a folder that is here counts too.
            (Self::Clone(remotes), Some(source)) => {
                let folder = checkout
                    .resolve("", path.trim_start_matches('/'))
                    .unwrap_or_default()
                    .path;
                let is_remote = remotes.iter().any(|url| same_repository(url, &source.url));
                is_remote
                    || if folder.is_empty() {
                        remotes.is_empty()
                    } else {
                        checkout.is_folder(&folder)
                    }
            }
        }
    }
}

/// The part that a file plays in a render.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Form {
    Manifest,
    KustomizePatch,
    /// A file that a kustomize generator puts in a ConfigMap.
    GeneratorInput,
    HelmValues,
    ChartDefault,
    ChartTemplate,
    FluxKustomization,
    HelmRelease,
    ArgoApplication,
}

/// A place that can override what lies below it.
#[derive(Clone, Debug)]
pub(crate) enum Layer {
    /// A kustomization file, or with `None` the deliverer, whose `at` has a list of `patches`.
    /// The patches see a name before `prefix` and `suffix` are added.
    Patches {
        file: Option<String>,
        at: Route,
        prefix: String,
        suffix: String,
    },
    /// Helm values at `at` of a file, or with `None` of the deliverer.
    Values {
        file: Option<String>,
        at: Route,
    },
    PostRenderers,
}

/// One render of a recipe.
#[derive(Default)]
pub(crate) struct Stage {
    pub deliverer: Option<Object>,
    pub objects: Vec<Object>,
    /// In the order of reading.
    pub files: Vec<(String, Form)>,
    /// Those, and every other path whose content the render depended on.
    looked_at: BTreeSet<String>,
    /// The most fitting first.
    pub layers: Vec<Layer>,
    /// Each document of Helm values, with the keys that it is nested under.
    pub values: Vec<(Route, Content)>,
    /// A chart folder whose edits Flux ignores until its version changes.
    pub frozen: Option<String>,
    pub notes: Vec<String>,
    /// Files that may declare objects and that could not be rendered, with the reason.
    pub skipped: Vec<crate::Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// As it would be applied. The result for an unchanged checkout is reused.
    Faithful,
    /// With markers, which a chart's schema may reject.
    Marking,
    /// A second run, to see which fields differ by chance.
    Repeat,
    /// To learn which files are read. The last stage runs no renderer, and so may have no objects.
    Listing,
}

impl Session<'_> {
    pub fn render(
        &mut self,
        recipe: &Recipe,
        overlay: &Overlay,
        purpose: Purpose,
    ) -> Result<Vec<Arc<Stage>>> {
        let trail = self.trail.as_ref().filter(|_| purpose != Purpose::Repeat);
        let mut stages = trail
            .map(|trail| trail.shared_with(recipe, overlay))
            .unwrap_or_default();
        let links = [None].into_iter().chain(recipe.links.iter().map(Some));
        for link in links.skip(stages.len()) {
            let head = match (link, stages.last()) {
                (Some(id), Some(previous)) => Head::Deliverer(previous.find(id)?.clone()),
                _ => recipe.head.clone(),
            };
            let is_last = stages.len() == recipe.links.len();
            let purpose = if purpose == Purpose::Listing && !is_last {
                Purpose::Faithful
            } else {
                purpose
            };
            let stage = Pass::new(self, recipe, &stages, overlay, purpose).run(&head)?;
            stages.push(Arc::new(stage));
            if purpose == Purpose::Faithful && overlay.is_empty() {
                self.trail = Some(Trail {
                    recipe: recipe.clone(),
                    stages: stages.clone(),
                });
            }
        }
        Ok(stages)
    }
}

impl Stage {
    /// The object with exactly this namespace, or else the one that leaves it open.
    pub fn find(&self, id: &ObjectId) -> Result<&Object> {
        let mut found: Vec<_> = self
            .objects
            .iter()
            .filter(|object| object.id.may_be(id))
            .collect();
        if !id.namespace.is_empty() && found.iter().any(|object| object.id == *id) {
            found.retain(|object| object.id == *id);
        }
        match found[..] {
            [object] => Ok(object),
            [] => Err(self.skipped.first().cloned().unwrap_or_else(|| {
                let by = self
                    .deliverer
                    .as_ref()
                    .map_or("the root".into(), |by| by.id.to_string());
                let kin = self
                    .objects
                    .iter()
                    .filter(|other| other.id.kind == id.kind || other.id.name == id.name);
                let instead = match listed(kin.map(|other| other.id.to_string())) {
                    none if none.is_empty() => format!("or any other {}", id.kind),
                    some => format!("but {some}"),
                };
                Reason::TargetNotFound.because(format!("{by} does not render {id}, {instead}"))
            })),
            _ => {
                let all: Vec<_> = found.iter().map(|object| object.id.to_string()).collect();
                Err(Reason::Ambiguous.because(format!(
                    "{id} is rendered more than once: {}",
                    all.join(", ")
                )))
            }
        }
    }
}

impl Pass<'_, '_> {
    fn run(mut self, head: &Head) -> Result<Stage> {
        self.stage.objects = match head {
            Head::Kustomization(folder) => self.kustomize(folder, None)?,
            Head::Manifests { folder, recurse } => {
                self.manifests(folder, &|name| *recurse || !name.contains('/'))?
            }
            Head::Chart {
                folder,
                release,
                namespace,
                values,
                set,
            } => {
                let mut release = Release::new(release, namespace);
                for file in values {
                    self.values_file(&mut release, "", file)?;
                }
                release
                    .flags
                    .extend(set.iter().map(|pair| format!("--set={pair}")));
                let output = self.helm(folder, &release)?;
                if values.is_empty() {
                    let file = Some(self.resolve(folder, "values.yaml")?);
                    self.stage.layers.push(Layer::Values {
                        file,
                        at: Route::default(),
                    });
                }
                self.objects(&output)?
            }
            Head::Deliverer(deliverer) => {
                self.stage.deliverer = Some(deliverer.clone());
                match deliverer.deliverer() {
                    Some(Deliverer::Kustomization) => self.flux_kustomization(deliverer)?,
                    Some(Deliverer::HelmRelease) => self.helm_release(deliverer)?,
                    Some(Deliverer::Application) => self.application(deliverer)?,
                    Some(Deliverer::ApplicationSet) | None => self.application_set(deliverer),
                }
            }
        };
        self.stage.looked_at = self.looked_at.into_inner();
        Ok(self.stage)
    }
}

/// Puts objects that name no namespace in the one that their deliverer applies them to.
fn in_namespace(mut objects: Vec<Object>, namespace: &str) -> Vec<Object> {
    for object in objects
        .iter_mut()
        .filter(|object| object.id.namespace.is_empty())
    {
        namespace.clone_into(&mut object.id.namespace);
    }
    objects
}
