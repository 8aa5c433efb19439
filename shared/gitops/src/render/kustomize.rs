//! Walks a kustomization's references, then builds it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Form, Layer, Pass,
    chart::{CHART_FILE, check_word},
    process::Renderer,
    references::{self, ChartUse, Reference, Role, field, is_key, kustomization_in, strings},
};
use crate::{
    checkout::{file_name, join, parent, shown},
    error::{Reason, Result},
    object::{Fields, Object},
    remote::{FETCHED_FILE, RemoteBase, without_credentials},
    yaml::{Route, Step},
};

const MAX_KUSTOMIZATIONS: usize = 2_000;
const MAX_NESTING: usize = 64;

/// What a deliverer does to the kustomization before it builds it.
pub(super) type Amend<'a> = &'a dyn Fn(&mut Value);

impl Pass<'_, '_> {
    pub fn kustomization_file(&self, folder: &str) -> Option<String> {
        let (tree, _, inner) = self.session.tree(folder);
        kustomization_in(tree, inner).map(|name| join(folder, name))
    }

    pub fn kustomize(&mut self, folder: &str, amend: Option<Amend>) -> Result<Vec<Object>> {
        let output = self.kustomize_text(folder, amend)?;
        self.objects(&output)
    }

    /// With `amend`, a folder that has no kustomization starts from an empty one.
    pub fn kustomize_text(&mut self, folder: &str, amend: Option<Amend>) -> Result<Arc<str>> {
        let values_layers = self.stage.layers.len();
        let kustomization = self.walk(folder, amend, 0)?;
        let file = self
            .kustomization_file(folder)
            .map(|file| self.resolve(parent(&file), file_name(&file)));
        if let Some(file) = file.transpose()? {
            self.stage.layers.insert(
                values_layers,
                patches_layer(Some(file), Route::default(), &kustomization),
            );
        }
        self.build(folder)
    }

    pub fn build(&mut self, folder: &str) -> Result<Arc<str>> {
        let mut arguments = vec![
            "build".into(),
            "--load-restrictor=LoadRestrictionsNone".into(),
            format!("./{folder}"),
        ];
        if !self.stage.values.is_empty() {
            arguments.push("--enable-helm".into());
            arguments.push(format!(
                "--helm-command={}",
                Renderer::Helm.program(self.session.options)?.display()
            ));
        }
        let file = self
            .kustomization_file(folder)
            .unwrap_or_else(|| shown(folder).to_owned());
        self.execute(Renderer::Kustomize, arguments)
            .map_err(|error| error.in_file(&self.session.describe(&file)))
    }

    /// Stages a kustomization and all that it refers to, and returns it as the renderer will see it.
    fn walk(&mut self, folder: &str, amend: Option<Amend>, depth: usize) -> Result<Value> {
        if !self.walked.insert(folder.to_owned()) && depth > 0 {
            return Ok(Value::Null);
        }
        if self.walked.len() > MAX_KUSTOMIZATIONS || depth > MAX_NESTING {
            let message = format!(
                "the root includes more than {MAX_KUSTOMIZATIONS} kustomizations, or more than {MAX_NESTING} deep"
            );
            return Err(Reason::LimitExceeded.because(message));
        }
        let mut is_ambiguous = false;
        let (file, written) = match (self.kustomization_file(folder), amend) {
            (Some(file), _) => {
                let real = self.resolve(folder, file_name(&file))?;
                let content = self.read(&real, Form::KustomizePatch)?;
                is_ambiguous = references::may_read_differently(&content);
                (real.clone(), self.document(&real, &content)?)
            }
            (None, Some(_)) => (join(folder, "kustomization.yaml"), Value::Null),
            (None, None) => {
                let folder = self.session.describe(shown(folder));
                return Err(
                    Reason::RenderFailed.because(format!("{folder} has no kustomization.yaml"))
                );
            }
        };
        let mut kustomization = if written.is_object() {
            written.clone()
        } else {
            json!({})
        };
        if let Some(amend) = amend {
            amend(&mut kustomization);
        }
        self.follow_all(folder, &file, &mut kustomization, depth)
            .map_err(|error| error.in_file(&self.session.describe(&file)))?;
        // kustomize must see exactly the references that were walked.
        if kustomization != written || is_ambiguous {
            self.write_json(&file, &kustomization);
        }
        Ok(kustomization)
    }

    fn follow_all(
        &mut self,
        folder: &str,
        file: &str,
        kustomization: &mut Value,
        depth: usize,
    ) -> Result<()> {
        if field(kustomization, "helmGlobals")
            .any(|globals| strings(globals, "configHome").next().is_some())
            || field(kustomization, "helmChartInflationGenerator")
                .next()
                .is_some()
        {
            return Err(unsupported(
                "helmGlobals.configHome or helmChartInflationGenerator",
            ));
        }
        for entry in references::PLUGIN_KEYS
            .iter()
            .flat_map(|key| strings(kustomization, key))
        {
            check_plain(entry.as_bytes())?;
        }
        for reference in references::of_kustomization(kustomization) {
            let path = match RemoteBase::parse(&reference.path)
                .filter(|_| !self.is_local(folder, &reference.path))
            {
                Some(base) => {
                    let path = self.fetch(&base)?;
                    replace_text(kustomization, &reference.path, &from_folder(folder, &path));
                    path
                }
                None => self.resolve(folder, &reference.path)?,
            };
            self.follow(folder, &path, reference.role, depth)?;
        }
        for configuration in references::inline_plugins(kustomization) {
            self.follow_plugin(folder, &configuration)?;
        }
        for (index, chart) in references::charts(kustomization).iter().enumerate() {
            self.follow_chart(folder, chart)?;
            if depth == 0 {
                self.chart_layer(folder, file, index, chart)?;
            }
        }
        Ok(())
    }

    /// A vendored folder may be called `github.com`.
    fn is_local(&self, folder: &str, reference: &str) -> bool {
        let resolved = self.session.resolve(folder, reference);
        !reference.contains(':') && resolved.is_ok_and(|resolved| self.has(&resolved.path))
    }

    pub fn fetch(&mut self, base: &RemoteBase) -> Result<String> {
        match base {
            RemoteBase::File(url) => {
                let top = self
                    .session
                    .mount(&without_credentials(url), |fetcher| fetcher.file(url))?;
                Ok(join(&top, FETCHED_FILE))
            }
            RemoteBase::Git { source, path } => {
                let top = self.mount_git(source)?;
                self.resolve(&top, path)
            }
        }
    }

    fn follow(&mut self, folder: &str, path: &str, role: Role, depth: usize) -> Result<()> {
        let is_folder = self.is_folder(path);
        match role {
            Role::File(form) => drop(self.read(path, form)?),
            Role::Resource if is_folder => drop(self.walk(path, None, depth + 1)?),
            Role::Resource => drop(self.read(path, Form::Manifest)?),
            Role::Plugins => {
                // A folder can patch its configurations, so only its output says what they read.
                let configurations = if is_folder {
                    self.walk(path, None, depth + 1)?;
                    self.build(path)?.as_bytes().into()
                } else {
                    self.read(path, Form::KustomizePatch)?
                };
                check_plain(&configurations)?;
                for configuration in
                    super::objects_in(&configurations).map_err(|cause| cause.refusal(path))?
                {
                    self.follow_plugin(folder, &configuration.body)?;
                }
            }
        }
        Ok(())
    }

    fn follow_plugin(&mut self, folder: &str, configuration: &Value) -> Result<()> {
        let kind = configuration.text("/kind");
        if configuration.text("/apiVersion") != "builtin"
            || kind == "HelmChartInflationGenerator"
            || kind.ends_with("List")
        {
            return Err(unsupported(&format!("the plugin {kind}")));
        }
        for Reference { path, role } in references::of_plugin(configuration) {
            if RemoteBase::parse(&path).is_some() {
                return Err(unsupported(&format!("a URL in a {kind}")));
            }
            let path = self.resolve(folder, &path)?;
            self.follow(folder, &path, role, 0)?;
        }
        Ok(())
    }

    fn follow_chart(&mut self, folder: &str, chart: &ChartUse) -> Result<()> {
        // These become arguments of helm. Go would choose among keys that differ only in case.
        for key in ["name", "version", "repo", "releaseName"] {
            if strings(chart.entry, key).count() > 1 {
                return Err(unsupported(&format!("a chart with two spellings of {key}")));
            }
        }
        strings(chart.entry, "releaseName")
            .chain([chart.name])
            .try_for_each(check_word)?;
        let mut home = self.resolve(folder, &chart.folder)?;
        if !self.has(&join(&home, CHART_FILE)) {
            let pulled = self.pull(chart.repository, chart.name, chart.version, "")?;
            self.link(home, pulled.clone());
            home = pulled;
        }
        self.stage_chart(&home, &Route::default(), 0)?;
        for file in &chart.values_files {
            if RemoteBase::parse(file).is_some() {
                return Err(unsupported("a URL as a chart's values file"));
            }
            let path = self.resolve(folder, file)?;
            let content = self.read(&path, Form::HelmValues)?;
            self.stage.values.push((Route::default(), content));
        }
        let inline = field(chart.entry, "valuesInline")
            .last()
            .unwrap_or(&Value::Null);
        self.stage
            .values
            .push((Route::default(), inline.to_string().into_bytes().into()));
        Ok(())
    }

    fn chart_layer(
        &mut self,
        folder: &str,
        file: &str,
        index: usize,
        chart: &ChartUse,
    ) -> Result<()> {
        if let Some(last) = chart.values_files.last() {
            let file = Some(self.resolve(folder, last)?);
            self.stage.layers.push(Layer::Values {
                file,
                at: Route::default(),
            });
        }
        let at = Route::keys("helmCharts")
            .then(Step::Index(index))
            .key("valuesInline");
        self.stage.layers.push(Layer::Values {
            file: Some(file.to_owned()),
            at,
        });
        Ok(())
    }
}

pub(super) fn patches_layer(file: Option<String>, at: Route, kustomization: &Value) -> Layer {
    let [prefix, suffix] =
        ["/namePrefix", "/nameSuffix"].map(|key| kustomization.text(key).to_owned());
    Layer::Patches {
        file,
        at,
        prefix,
        suffix,
    }
}

/// Copies a deliverer's settings into a kustomization, as Flux and Argo CD both do.
pub(super) fn amend(kustomization: &mut Value, settings: &Value) {
    for key in ["namespace", "namePrefix", "nameSuffix"] {
        if settings[key].as_str().is_some_and(|text| !text.is_empty()) {
            kustomization[key] = settings[key].clone();
        }
    }
    for key in ["resources", "patches", "components", "images"] {
        let added = settings[key].as_array().map_or(&[][..], Vec::as_slice);
        if added.is_empty() {
            continue;
        }
        let mut all: Vec<_> = field(kustomization, key)
            .filter(|entry| !entry.is_null())
            .cloned()
            .collect();
        for entry in added {
            let same = |own: &&mut Value| {
                if key == "images" {
                    own["name"] == entry["name"]
                } else {
                    key == "components" && *own == entry
                }
            };
            match all.iter_mut().find(same) {
                Some(own) => own.clone_from(entry),
                None => all.push(entry.clone()),
            }
        }
        if let Some(fields) = kustomization.as_object_mut() {
            fields.retain(|own, _| !is_key(own, key));
        }
        kustomization[key] = all.into();
    }
}

fn check_plain(configuration: &[u8]) -> Result<()> {
    if references::may_read_differently(configuration) {
        return Err(unsupported(
            "a YAML tag or merge key in a plugin's configuration",
        ));
    }
    Ok(())
}

fn unsupported(what: &str) -> crate::Error {
    Reason::Unsupported.because(format!(
        "the kustomization uses {what}, which Stanch does not run; make the change by hand"
    ))
}

/// `path`, which starts at the top, as a reference made in `folder`.
fn from_folder(folder: &str, path: &str) -> String {
    let up = folder
        .split('/')
        .filter(|part| !part.is_empty())
        .map(|_| "../");
    format!("./{}{path}", up.collect::<String>())
}

fn replace_text(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) => {
            // A generator's file may be written `key=path`.
            if let Some(key) = text
                .strip_suffix(old)
                .filter(|key| key.is_empty() || key.ends_with('='))
            {
                *text = format!("{key}{new}");
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| replace_text(item, old, new)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|item| replace_text(item, old, new)),
        _ => {}
    }
}
