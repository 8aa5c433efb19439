//! Folders of plain manifests.

use super::{Form, Pass, objects_in, references::kustomization_in};
use crate::{
    checkout::{Checkout, below, extension, join},
    error::{Reason, Result},
    object::Object,
};

pub(crate) fn is_manifest(path: &str) -> bool {
    matches!(extension(path), "yaml" | "yml" | "json")
}

/// What Flux takes from a folder that has no kustomization, as paths from it: every YAML file,
/// except that a folder with a kustomization of its own is taken whole.
pub(crate) fn scan_like_flux<'a>(tree: &'a Checkout, folder: &str) -> Vec<&'a str> {
    let mut found: Vec<&str> = Vec::new();
    for name in tree.under(folder).filter_map(|path| below(path, folder)) {
        let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
        let whole = folders.find(|inner| kustomization_in(tree, &join(folder, inner)).is_some());
        let entry = whole.or(matches!(extension(name), "yaml" | "yml").then_some(name));
        found.extend(entry.filter(|entry| found.last() != Some(entry)));
    }
    found
}

impl Pass<'_, '_> {
    /// The objects in the files that `wanted` accepts, by their path from `folder`.
    pub fn manifests(
        &mut self,
        folder: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let names = self.names_under(folder).into_iter();
        for name in names.filter(|name| wanted(name)) {
            if extension(&name) == "jsonnet" {
                let file = join(folder, &name);
                let message = format!(
                    "{file} is Jsonnet, which Stanch does not edit; make the change by hand"
                );
                self.stage
                    .skipped
                    .push(Reason::Unsupported.because(message).in_file(&file));
            } else if is_manifest(&name) {
                let path = self.resolve(folder, &name)?;
                objects.extend(self.manifest(&path)?);
            }
        }
        Ok(objects)
    }

    /// The objects in a file. One that does not parse matters only if the target is not found.
    pub fn manifest(&mut self, path: &str) -> Result<Vec<Object>> {
        match objects_in(&self.peek(path)?) {
            Ok(objects) if objects.is_empty() => Ok(objects),
            Ok(objects) => self.read(path, Form::Manifest).map(|_| objects),
            Err(cause) => {
                self.note(format!(
                    "{path} does not parse, and was left out of the proof"
                ));
                self.stage.skipped.push(cause.refusal(path));
                Ok(Vec::new())
            }
        }
    }
}
