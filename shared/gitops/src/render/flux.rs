//! A Flux Kustomization, as kustomize-controller builds it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Pass,
    kustomize::{amend, patches_layer},
    pass::split_documents,
    scan_like_flux,
    substitute::{MAX_GROWTH_BYTES, substitute},
};
use crate::{
    checkout::{join, shown},
    delivery::GitSource,
    error::{Reason, Result},
    object::{Fields, Object, ObjectId, scalar_text},
    yaml::Route,
};

/// Stands for a value that only a Secret holds.
pub(super) const PLACEHOLDER: &str = "from-a-secret";
const SUBSTITUTE: &str = "kustomize.toolkit.fluxcd.io/substitute";

impl Pass<'_, '_> {
    pub fn flux_kustomization(&mut self, flux: &Object) -> Result<Vec<Object>> {
        let spec = &flux.body["spec"];
        let source = flux.reference(&spec["sourceRef"]);
        let folder = self.flux_folder(&flux.id, &source, spec.text("/path"))?;

        let mut settings = spec.clone();
        settings["namespace"] = spec["targetNamespace"].clone();
        if spec.is_true("/ignoreMissingComponents") {
            let exists = |path: &&str| {
                self.session
                    .resolve(&folder, path)
                    .is_ok_and(|found| self.is_folder(&found.path))
            };
            settings["components"] = spec.texts("/components").filter(exists).collect();
        }
        if self.kustomization_file(&folder).is_none() {
            let resources = self.flux_resources(&folder)?;
            if resources.is_empty() {
                return Ok(Vec::new());
            }
            settings["resources"] = resources.into();
        }
        let output = self.kustomize_text(
            &folder,
            Some(&|kustomization| amend(kustomization, &settings)),
        )?;
        self.stage
            .layers
            .push(patches_layer(None, Route::keys("spec"), spec));
        self.post_build(flux, &output)
    }

    /// The folder at `path` of a Flux source.
    pub fn flux_folder(
        &mut self,
        deliverer: &ObjectId,
        source: &ObjectId,
        path: &str,
    ) -> Result<String> {
        if source.kind != "GitRepository" {
            let message = format!(
                "{deliverer} reads {source}, which is not a Git repository; change what it is built from by hand"
            );
            return Err(Reason::NotInGit.because(message));
        }
        // The checkout was chosen by the source as the cluster has it.
        let live = self
            .recipe
            .context
            .iter()
            .find(|object| object.id == *source);
        let git = live.or_else(|| self.lookup(source)).map(GitSource::of_flux);
        let top = self.git_top(deliverer, git.as_ref(), path)?;
        self.folder_of(deliverer, &top, path)
    }

    pub fn folder_of(&mut self, deliverer: &ObjectId, top: &str, path: &str) -> Result<String> {
        let folder = self.resolve(top, path.trim_start_matches('/'))?;
        if self.is_folder(&folder) {
            return Ok(folder);
        }
        Err(Reason::NotInGit.because(format!(
            "{deliverer} reads {}, which is not in this repository",
            shown(path)
        )))
    }

    /// Files that hold no object are left out, as `.sourceignore` must do for Flux to build at all.
    fn flux_resources(&mut self, folder: &str) -> Result<Vec<String>> {
        let (tree, _, inner) = self.session.tree(folder);
        let names: Vec<_> = scan_like_flux(tree, inner)
            .into_iter()
            .map(str::to_owned)
            .collect();
        let mut resources = Vec::new();
        for name in names {
            let path = self.resolve(folder, &name)?;
            if self.is_folder(&path) || !self.manifest(&path)?.is_empty() {
                resources.push(join(".", &name));
            }
        }
        Ok(resources)
    }

    fn post_build(&mut self, flux: &Object, output: &str) -> Result<Vec<Object>> {
        let post_build = &flux.body["spec"]["postBuild"];
        let mut variables = BTreeMap::new();
        let mut add = |fields: &Value| {
            let fields = fields.as_object().into_iter().flatten();
            variables.extend(fields.filter_map(|(name, value)| {
                Some((name.clone(), scalar_text(value)?.replace('\n', "")))
            }));
        };
        let mut unknown = "";
        for reference in post_build.items("/substituteFrom") {
            match self.config_map(flux, reference) {
                Some(data) => add(data),
                None => unknown = PLACEHOLDER,
            }
        }
        add(&post_build["substitute"]);
        if variables.is_empty() && unknown.is_empty() {
            return self.objects(output);
        }
        let mut objects = Vec::new();
        for document in split_documents(output) {
            let plain = self.objects(document)?;
            let disabled = |object: &Object| {
                [object.label(SUBSTITUTE), object.annotation(SUBSTITUTE)]
                    .contains(&Some("disabled"))
            };
            if plain.iter().any(disabled) {
                objects.extend(plain);
            } else {
                let too_large = || {
                    crate::Reason::LimitExceeded.because(format!(
                        "postBuild adds more than {} MiB to one object",
                        MAX_GROWTH_BYTES >> 20
                    ))
                };
                objects.extend(
                    self.objects(
                        &substitute(document, &variables, unknown).ok_or_else(too_large)?,
                    )?,
                );
            }
        }
        Ok(objects)
    }

    /// The data of a referenced ConfigMap. `None`, with a note, for a Secret or a missing one.
    pub fn config_map<'o>(&mut self, flux: &Object, reference: &Value) -> Option<&'o Value>
    where
        Self: 'o,
    {
        let id = flux.reference(reference);
        let found = self.lookup(&id).filter(|_| id.kind == "ConfigMap");
        if id.kind == "Secret" {
            self.note(format!(
                "{id} was not read, so placeholders stand for its values"
            ));
        } else if found.is_none() && !reference.is_true("/optional") {
            self.note(format!(
                "{id} was not found, so placeholders stand for its values"
            ));
        } else {
            return Some(found.map_or(&Value::Null, |object| &object.body["data"]));
        }
        None
    }
}
