//! An Argo CD Application, as its repo server renders it.

use globset::Glob;
use serde_json::{Value, json};

use super::{
    Form, Layer, Pass,
    chart::{CHART_FILE, Release},
    in_namespace,
    kustomize::{amend, patches_layer},
};
use crate::{
    checkout::{join, parent},
    delivery::GitSource,
    error::{Reason, Result},
    object::{Fields, Object, scalar_text},
    yaml::{Route, Step},
};

/// One source of an Application.
struct Source<'a> {
    application: &'a Object,
    settings: Value,
    /// Where the settings are in the Application.
    at: Route,
    folder: String,
}

impl Pass<'_, '_> {
    pub fn application(&mut self, application: &Object) -> Result<Vec<Object>> {
        let namespace = application.body.text("/spec/destination/namespace");
        let mut objects: Vec<Object> = Vec::new();
        for (index, settings) in application.argo_sources().iter().enumerate() {
            let Some(source) = self.argo_source(application, index, settings)? else {
                continue;
            };
            let rendered = in_namespace(self.render_source(&source)?, namespace);
            // Of two sources that render one object, the later wins.
            objects.retain(|earlier| rendered.iter().all(|later| later.id != earlier.id));
            objects.extend(rendered);
        }
        Ok(objects)
    }

    /// `None` for a source that only lends its files to another.
    fn argo_source<'o>(
        &mut self,
        application: &'o Object,
        index: usize,
        settings: &Value,
    ) -> Result<Option<Source<'o>>> {
        let (id, path) = (&application.id, settings.text("/path"));
        let (url, chart) = (settings.text("/repoURL"), settings.text("/chart"));
        let sync = &self.status(id)["sync"];
        let (at, deployed) = match application.body.items("/spec/sources") {
            [] => (Route::keys("spec.source"), &sync["revision"]),
            _ => (
                Route::keys("spec.sources").then(Step::Index(index)),
                &sync["revisions"][index],
            ),
        };
        let folder = match GitSource::of_argo(settings) {
            Some(_) if path.is_empty() && !settings.text("/ref").is_empty() => return Ok(None),
            Some(git) => {
                let top = self.git_top(id, Some(&git), path)?;
                self.folder_of(id, &top, path)?
            }
            None => {
                let url = if url.contains("://") {
                    url.to_owned()
                } else {
                    format!("oci://{url}")
                };
                let (repository, chart) = url
                    .rsplit_once('/')
                    .filter(|_| chart.is_empty())
                    .unwrap_or((&url, chart));
                let version = scalar_text(&settings["targetRevision"]).unwrap_or_default();
                self.pull(repository, chart, &version, deployed.text(""))?
            }
        };
        let mut settings = settings.clone();
        for name in [
            ".argocd-source.yaml".to_owned(),
            format!(".argocd-source-{}.yaml", id.name),
        ] {
            if self.has(&join(&folder, &name)) {
                let path = self.resolve(&folder, &name)?;
                let content = self.read(&path, Form::ArgoApplication)?;
                merge(&mut settings, self.document(&path, &content)?);
            }
        }
        Ok(Some(Source {
            application,
            settings,
            at,
            folder,
        }))
    }

    fn render_source(&mut self, source: &Source) -> Result<Vec<Object>> {
        let Source {
            application,
            settings,
            folder,
            ..
        } = source;
        let says = |tool: &str| settings[tool].is_object();
        if says("plugin") {
            let message = format!(
                "{} is rendered by a plugin, which Stanch does not run; make the change by hand",
                application.id
            );
            return Err(Reason::Unsupported.because(message).in_file(folder));
        }
        let detect = !says("kustomize") && !says("directory");
        if says("helm") || (detect && self.has(&join(folder, CHART_FILE))) {
            return self.argo_helm(source);
        }
        if says("kustomize") || (detect && self.kustomization_file(folder).is_some()) {
            let mut options = if says("kustomize") {
                settings["kustomize"].clone()
            } else {
                json!({})
            };
            options["images"] = settings
                .texts("/kustomize/images")
                .map(image_entry)
                .collect();
            let objects = self.kustomize(
                folder,
                Some(&|kustomization| amend(kustomization, &options)),
            )?;
            self.stage
                .layers
                .push(patches_layer(None, source.at.key("kustomize"), &options));
            return Ok(objects);
        }
        let takes = directory_filter(settings).map_err(|cause| {
            Reason::RenderFailed.because(format!("{}: {cause}", application.id))
        })?;
        self.manifests(folder, &takes)
    }

    fn argo_helm(&mut self, source: &Source) -> Result<Vec<Object>> {
        let Source {
            application,
            folder,
            ..
        } = source;
        let helm = &source.settings["helm"];
        let namespace = helm.text_or(
            "/namespace",
            application.body.text("/spec/destination/namespace"),
        );
        let mut release = Release::new(
            helm.text_or("/releaseName", &application.id.name),
            namespace,
        );
        for file in helm.texts("/valueFiles") {
            let (from, file) = self.argo_file(source, file)?;
            let path = self.resolve(&from, file)?;
            if self.has(&path) || !helm.is_true("/ignoreMissingValueFiles") {
                self.values_file(&mut release, &from, file)?;
            }
        }
        // `valuesObject` hides `values` as a whole, so an override goes to the one in use.
        let (key, inline) = match (&helm["valuesObject"], helm.text("/values")) {
            (Value::Null, text) if !text.is_empty() => ("values", text.to_owned()),
            (object, _) => ("valuesObject", object.to_string()),
        };
        self.values(&mut release, inline.into_bytes().into());
        self.stage.layers.push(Layer::Values {
            file: None,
            at: source.at.key("helm").key(key),
        });

        for parameter in helm.items("/parameters") {
            let flag = if parameter.is_true("/forceString") {
                "set-string"
            } else {
                "set"
            };
            let value = scalar_text(&parameter["value"]).unwrap_or_else(|| {
                parameter["value"]
                    .as_bool()
                    .map(|flag| flag.to_string())
                    .unwrap_or_default()
            });
            let is_list = value.starts_with('{') && value.ends_with('}');
            let value = if is_list {
                value
            } else {
                value.replace("\\,", ",").replace(',', "\\,")
            };
            release
                .flags
                .push(format!("--{flag}={}={value}", parameter.text("/name")));
        }
        for parameter in helm.items("/fileParameters") {
            let (from, file) = self.argo_file(source, parameter.text("/path"))?;
            let path = self.resolve(&from, file)?;
            let content = self.read(&path, Form::HelmValues)?;
            release.flags.push(format!(
                "--set-literal={}={}",
                parameter.text("/name"),
                String::from_utf8_lossy(&content)
            ));
        }
        release.flags.extend(
            helm.texts("/apiVersions")
                .map(|version| format!("--api-versions={version}")),
        );
        release.flags.extend(
            scalar_text(&helm["kubeVersion"]).map(|version| format!("--kube-version={version}")),
        );
        let output = self.helm(folder, &release)?;
        self.objects(&output)
    }

    /// The folder that a values file is named from, and its name from there.
    fn argo_file<'f>(&mut self, source: &Source, file: &'f str) -> Result<(String, &'f str)> {
        if let Some(from_top) = file.strip_prefix('/') {
            return Ok((self.session.tree(&source.folder).1.to_owned(), from_top));
        }
        let Some((name, rest)) = file.strip_prefix('$').and_then(|file| file.split_once('/'))
        else {
            return Ok((source.folder.clone(), file));
        };
        let application = source.application;
        let lender = application
            .argo_sources()
            .iter()
            .find(|other| other.text("/ref") == name);
        let git = lender.and_then(GitSource::of_argo).ok_or_else(|| {
            Reason::RenderFailed.because(format!(
                "{} has no Git source with ref {name}",
                application.id
            ))
        })?;
        Ok((
            self.git_top(&application.id, Some(&git), parent(rest))?,
            rest,
        ))
    }
}

/// A JSON merge patch.
fn merge(into: &mut Value, patch: Value) {
    match (into, patch) {
        (Value::Object(own), Value::Object(fields)) => {
            for (key, value) in fields {
                merge(own.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(_), Value::Null) => {}
        (into, patch) => *into = patch,
    }
}

/// `[name=]image[:tag][@digest]` as an entry of kustomize's `images`.
fn image_entry(setting: &str) -> Value {
    let (name, image) = setting
        .split_once('=')
        .map_or((None, setting), |(name, image)| (Some(name), image));
    let [repository, tag, digest] = crate::change::image_parts(image);
    let new_name = if name.is_some() { repository } else { "" };
    json!({"name": name.unwrap_or(repository), "newName": new_name, "newTag": tag, "digest": digest})
}

/// Which files, by their path from its folder, a source of plain manifests takes.
pub(crate) fn directory_filter(source: &Value) -> Result<impl Fn(&str) -> bool, globset::Error> {
    let glob = |pointer| match source.text(pointer) {
        "" => Ok(None),
        pattern => Glob::new(pattern).map(|glob| Some(glob.compile_matcher())),
    };
    let (include, exclude) = (glob("/directory/include")?, glob("/directory/exclude")?);
    Ok(move |name: &str| {
        (source.is_true("/directory/recurse") || !name.contains('/'))
            && include.as_ref().is_none_or(|glob| glob.is_match(name))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(name))
    })
}
