//! A Flux HelmRelease, as helm-controller renders it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Layer, Pass, chart::Release, flux::PLACEHOLDER, in_namespace};
use crate::{
    checkout::join,
    error::{Reason, Result},
    object::{Fields, Object, ObjectId, release_name, scalar_text},
    yaml::Route,
};

impl Pass<'_, '_> {
    pub fn helm_release(&mut self, flux: &Object) -> Result<Vec<Object>> {
        let spec = &flux.body["spec"];
        let namespace = spec.text_or("/targetNamespace", &flux.id.namespace);
        let mut release = Release::new(&release_name(flux), namespace);
        let folder = self.release_chart(flux, &mut release)?;
        // Flux packs a chart's values files into it, so they are no layer of the release.
        release.last_file = None;
        self.stage.layers = vec![
            Layer::Values {
                file: None,
                at: Route::keys("spec.values"),
            },
            Layer::PostRenderers,
        ];

        for reference in spec.items("/valuesFrom") {
            let key = reference.text_or("/valuesKey", "values.yaml");
            let data = self
                .config_map(flux, reference)
                .map(|data| data[key].as_str());
            match (reference.text("/targetPath"), data) {
                ("", Some(Some(values))) => self.values(&mut release, values.as_bytes().into()),
                ("", _) | (_, Some(None)) => {}
                (path, value) => {
                    let value = value.flatten().unwrap_or(PLACEHOLDER);
                    release
                        .flags
                        .push(format!("--set={path}={}", value.trim_matches(['"', '\''])));
                }
            }
        }
        if spec["values"].is_object() {
            self.values(&mut release, spec["values"].to_string().into_bytes().into());
        }
        let mut output = self.helm(&folder, &release)?;
        for renderer in spec.items("/postRenderers") {
            output = self.post_render(&output, &renderer["kustomize"])?;
        }
        Ok(in_namespace(self.objects(&output)?, namespace))
    }

    /// The chart's folder. The values files that Flux packs into it go to `release`.
    fn release_chart(&mut self, flux: &Object, release: &mut Release) -> Result<String> {
        let deployed = self.status(&flux.id).text("/history/0/chartVersion");
        let (owner, template) = match flux
            .body
            .pointer("/spec/chartRef")
            .map(|to| flux.reference(to))
        {
            None => (flux, &flux.body["spec"]["chart"]["spec"]),
            Some(id) if id.kind == "HelmChart" => {
                let chart = self.source(&flux.id, &id)?;
                (chart, &chart.body["spec"])
            }
            Some(id) => return self.oci_chart(self.source(&flux.id, &id)?),
        };
        let (name, source) = (
            template.text("/chart"),
            owner.reference(&template["sourceRef"]),
        );
        let (folder, top) = if source.kind == "HelmRepository" {
            let url = repository_url(self.source(&flux.id, &source)?);
            let version = scalar_text(&template["version"]).unwrap_or_default();
            let folder = self.pull(&url, name, &version, deployed)?;
            (folder.clone(), folder)
        } else {
            let folder = self.flux_folder(&flux.id, &source, name)?;
            if template.text("/reconcileStrategy") != "Revision" {
                self.stage.frozen = Some(folder.clone());
            }
            let top = self.session.tree(&folder).1.to_owned();
            (folder, top)
        };
        for file in template.texts("/valuesFiles") {
            let path = self.resolve(&top, file)?;
            if self.has(&path) || !template.is_true("/ignoreMissingValuesFiles") {
                self.values_file(release, &top, file)?;
            }
        }
        if !release.flags.is_empty() && self.has(&join(&folder, "values.yaml")) {
            // They take the place of the chart's own values.
            let defaults = self.resolve(&folder, "values.yaml")?;
            self.write(&defaults, &b"{}"[..]);
        }
        Ok(folder)
    }

    fn oci_chart(&mut self, source: &Object) -> Result<String> {
        let url = repository_url(source);
        let (repository, name) = url.rsplit_once('/').unwrap_or((&url, ""));
        let reference = &source.body["spec"]["ref"];
        let version = ["digest", "semver", "tag"]
            .iter()
            .find_map(|key| scalar_text(&reference[key]));
        let fetched = self
            .status(&source.id)
            .text("/artifact/revision")
            .split('@')
            .next();
        self.pull(
            repository,
            name,
            version.as_deref().unwrap_or("latest"),
            fetched.unwrap_or_default(),
        )
    }

    fn post_render(&mut self, manifests: &str, kustomize: &Value) -> Result<Arc<str>> {
        let file = self.input_path("kustomization.yaml");
        let folder = crate::checkout::parent(&file);
        let patches = kustomize.items("/patches").iter();
        let patches: Vec<_> = patches
            .map(|patch| json!({"patch": patch["patch"], "target": patch["target"]}))
            .collect();
        self.write_json(&file, &json!({"resources": ["chart.yaml"], "patches": patches, "images": kustomize["images"]}));
        self.write(&join(folder, "chart.yaml"), manifests.as_bytes());
        self.build(folder)
    }
}

impl<'a> Pass<'a, '_> {
    fn source(&self, release: &ObjectId, id: &ObjectId) -> Result<&'a Object> {
        let missing = || {
            Reason::RenderFailed.because(format!(
                "{release} takes its chart from {id}, which was not found"
            ))
        };
        self.lookup(id).ok_or_else(missing)
    }
}

fn repository_url(source: &Object) -> String {
    let url = source.body.text("/spec/url").trim_end_matches('/');
    if source.body.is_true("/spec/insecure") {
        return url.replacen("oci://", crate::remote::PLAIN_OCI, 1);
    }
    url.to_owned()
}
