//! Stages a Helm chart with its dependencies, and renders it.

use std::sync::Arc;

use serde_json::Value;

use super::{Form, Layer, Pass, Purpose, process::Renderer};
use crate::{
    checkout::{Checkout, Content, extension, join, parent, shown},
    error::{Reason, Result},
    object::{Fields, scalar_text},
    remote::{RemoteBase, without_credentials},
    yaml::Route,
};

pub(crate) const CHART_FILE: &str = "Chart.yaml";
const SCHEMA_FILE: &str = "values.schema.json";
const MAX_NESTING: usize = 8;
const MAX_STAGED_FILES: usize = 50_000;

pub(super) struct Release {
    name: String,
    namespace: String,
    pub flags: Vec<String>,
    /// The values file that wins, and so the likeliest to be the release's own.
    pub last_file: Option<String>,
}

impl Release {
    pub fn new(name: &str, namespace: &str) -> Self {
        let namespace = if namespace.is_empty() {
            "default"
        } else {
            namespace
        };
        Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            flags: Vec::new(),
            last_file: None,
        }
    }
}

/// Refuses a name that a renderer would read as a flag or a path.
pub(super) fn check_word(name: &str) -> Result<()> {
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains("..") {
        return Ok(());
    }
    Err(Reason::RenderFailed.because(format!(
        "{name:?} is not a valid name for a chart or a release"
    )))
}

/// The folders that a `Chart.yaml` takes dependencies from, as it spells them.
pub(crate) fn local_dependencies(chart: &Value) -> impl Iterator<Item = &str> {
    let dependencies = chart.items("/dependencies").iter();
    dependencies.filter_map(|dependency| dependency.text("/repository").strip_prefix("file://"))
}

impl Pass<'_, '_> {
    /// Adds a values file above those that the release already has.
    pub fn values_file(
        &mut self,
        release: &mut Release,
        folder: &str,
        reference: &str,
    ) -> Result<()> {
        let path = match RemoteBase::parse(reference) {
            Some(url @ RemoteBase::File(_)) => self.fetch(&url)?,
            _ => self.resolve(folder, reference)?,
        };
        let content = self.read(&path, Form::HelmValues)?;
        self.values(release, content);
        release.last_file = Some(path);
        Ok(())
    }

    /// Adds a document of values above those that the release already has.
    pub fn values(&mut self, release: &mut Release, content: Content) {
        // Helm splits the flag at commas, so the file's own name is not used.
        let path = self.input_path("values.yaml");
        self.write(&path, content.clone());
        release.flags.push(format!("--values={path}"));
        self.stage.values.push((Route::default(), content));
    }

    pub fn helm(&mut self, folder: &str, release: &Release) -> Result<Arc<str>> {
        check_word(&release.name)?;
        let chart_file = self.session.describe(&join(folder, CHART_FILE));
        self.stage_chart(folder, &Route::default(), 0)
            .map_err(|error| error.in_file(&chart_file))?;
        let own = release.last_file.clone().map(|file| Layer::Values {
            file: Some(file),
            at: Route::default(),
        });
        self.stage.layers.extend(own);
        let mut arguments = vec![
            "template".into(),
            release.name.clone(),
            format!("./{folder}"),
            format!("--namespace={}", release.namespace),
            "--skip-tests".into(),
        ];
        arguments.extend_from_slice(&release.flags);
        self.execute(Renderer::Helm, arguments)
            .map_err(|error| error.in_file(&chart_file))
    }

    /// Fetches a chart. `deployed` is the version in the cluster, if that is known.
    pub fn pull(
        &mut self,
        repository: &str,
        name: &str,
        version: &str,
        deployed: &str,
    ) -> Result<String> {
        if !repository.contains("://") {
            let message = format!(
                "the chart {name} is neither in the repository nor at a URL; give its repository's URL"
            );
            return Err(Reason::RenderFailed.because(message));
        }
        let version = crate::remote::choose_version(version, deployed);
        let label = format!(
            "chart {name} {version} of {}",
            without_credentials(repository)
        );
        self.session
            .mount(&label, |fetcher| fetcher.chart(repository, name, version))
    }

    /// Stages the chart in `folder`, whose values are nested under `keys`.
    pub fn stage_chart(&mut self, folder: &str, keys: &Route, depth: usize) -> Result<()> {
        if !self.has(&join(folder, CHART_FILE)) {
            let folder = self.session.describe(shown(folder));
            return Err(Reason::RenderFailed.because(format!("{folder} has no {CHART_FILE}")));
        }
        let mut subcharts = Vec::new();
        self.stage_chart_files(folder, "", &mut subcharts, depth)?;
        let chart = self.chart_document(folder, CHART_FILE)?;
        if self.has(&join(folder, "values.yaml")) {
            let path = self.resolve(folder, "values.yaml")?;
            self.stage.values.push((keys.clone(), self.peek(&path)?));
        }
        let mut named = Vec::new();
        for subchart in subcharts {
            named.push((
                self.chart_document(&subchart, CHART_FILE)?
                    .text("/name")
                    .to_owned(),
                subchart,
            ));
        }
        let requirements = self.chart_document(folder, "requirements.yaml")?;
        let dependencies = [
            chart.items("/dependencies"),
            requirements.items("/dependencies"),
        ]
        .concat();
        for dependency in &dependencies {
            let name = dependency.text("/name");
            if named.iter().all(|(own, _)| own != name) {
                named.push((name.to_owned(), self.build_dependency(folder, dependency)?));
            }
        }
        for (name, subchart) in &named {
            let uses = dependencies
                .iter()
                .filter(|dependency| dependency.text("/name") == name);
            let mut aliases: Vec<_> = uses
                .map(|dependency| dependency.text_or("/alias", name))
                .collect();
            if aliases.is_empty() {
                aliases.push(name);
            }
            for alias in aliases {
                self.stage_chart(subchart, &keys.key(alias), depth + 1)?;
            }
        }
        Ok(())
    }

    /// A file of the chart, or null if it has none.
    fn chart_document(&mut self, folder: &str, name: &str) -> Result<Value> {
        if !self.has(&join(folder, name)) {
            return Ok(Value::Null);
        }
        let path = self.resolve(folder, name)?;
        self.document(&path, &self.peek(&path)?)
    }

    /// Does what `helm dependency build` would for one dependency.
    fn build_dependency(&mut self, folder: &str, dependency: &Value) -> Result<String> {
        let (name, repository) = (dependency.text("/name"), dependency.text("/repository"));
        check_word(name)?;
        let subchart = if let Some(path) = repository.strip_prefix("file://") {
            self.resolve(folder, path)?
        } else {
            let lock = self.chart_document(folder, "Chart.lock")?;
            let locked = lock
                .items("/dependencies")
                .iter()
                .find(|locked| locked["name"] == name);
            let version = |entry: &Value| scalar_text(&entry["version"]).unwrap_or_default();
            self.pull(
                repository,
                name,
                &version(dependency),
                &locked.map(version).unwrap_or_default(),
            )?
        };
        self.link(
            join(folder, &format!("charts/{name}.dependency")),
            subchart.clone(),
        );
        Ok(subchart)
    }

    /// Stages what is in `folder`, which the chart sees at `seen_at`, and lists its subcharts.
    fn stage_chart_files(
        &mut self,
        folder: &str,
        seen_at: &str,
        subcharts: &mut Vec<String>,
        depth: usize,
    ) -> Result<()> {
        if depth > MAX_NESTING
            || self.stage.files.len() + self.stage.values.len() > MAX_STAGED_FILES
        {
            let message = format!(
                "the chart's dependencies or links nest more than {MAX_NESTING} deep, or hold more than {MAX_STAGED_FILES} files"
            );
            return Err(Reason::LimitExceeded.because(message));
        }
        for name in self.names_under(folder) {
            let seen = join(seen_at, &name);
            let path = self.resolve(folder, &name)?;
            match seen.split('/').collect::<Vec<_>>()[..] {
                ["charts", inner, ..] if inner.starts_with(['.', '_']) => {}
                ["charts", _, CHART_FILE] => {
                    subcharts.push(self.resolve(folder, parent(&name))?);
                }
                ["charts", _, _, ..] => {}
                ["charts", _] if self.is_folder(&path) => subcharts.push(path),
                // Unpacked here, under our limits, so that its defaults can be marked.
                ["charts", _] if extension(&name) == "tgz" && self.has(&path) => {
                    let archive = self.peek(&path)?;
                    let label = self.session.describe(&path);
                    let unpacked = self.session.mount(&label, |_| {
                        Checkout::from_archive(&archive).map_err(|error| match error.reason() {
                            Some(_) => error,
                            None => Reason::RenderFailed.because(format!("{label}: {error}")),
                        })
                    })?;
                    self.link(join(folder, &format!("{name}.unpacked")), unpacked.clone());
                    subcharts.push(unpacked);
                }
                _ if self.is_folder(&path) => {
                    self.stage_chart_files(&path, &seen, subcharts, depth + 1)?;
                }
                [SCHEMA_FILE] => self.stage_schema(&path)?,
                ["values.yaml" | CHART_FILE] => drop(self.read(&path, Form::ChartDefault)?),
                _ => drop(self.read(&path, Form::ChartTemplate)?),
            }
        }
        Ok(())
    }

    /// Helm fetches what a schema refers to, so only one that refers to itself alone is used.
    fn stage_schema(&mut self, path: &str) -> Result<()> {
        let content = self.peek(path)?;
        let usable = self.purpose != Purpose::Marking
            && serde_json::from_slice(&content).is_ok_and(|schema| !refers_outside(&schema));
        if !usable && self.purpose != Purpose::Marking {
            let file = self.session.describe(path);
            self.note(format!(
                "{file} refers to other documents, so the values were not checked against it"
            ));
        }
        self.write(path, if usable { content } else { b"{}"[..].into() });
        Ok(())
    }
}

fn refers_outside(schema: &Value) -> bool {
    let outside = |key: &str, text: &str| match key {
        "$ref" | "$dynamicRef" | "$recursiveRef" => !text.starts_with('#'),
        "$schema" => !["http", "https"]
            .iter()
            .any(|scheme| text.starts_with(&format!("{scheme}://json-schema.org/"))),
        _ => false,
    };
    match schema {
        Value::Array(items) => items.iter().any(refers_outside),
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            value.as_str().is_some_and(|text| outside(key, text)) || refers_outside(value)
        }),
        _ => false,
    }
}
