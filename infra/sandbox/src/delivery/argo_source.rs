//! Rendering the sources of an Argo CD Application.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::controller::text_or;
use super::git::Commit;
use super::render::{self, Release, merge, read_yaml};
use crate::cluster::objects::documents;
use crate::{items, text};

pub fn sources(application: &Value) -> &[Value] {
    match items(application, "/spec/sources") {
        [] => std::slice::from_ref(&application["spec"]["source"]),
        several => several,
    }
}

/// `commits` has an entry for each source, which is `None` for a chart of a Helm repository.
pub async fn render(application: &Value, commits: &[Option<Commit>]) -> Result<Vec<Value>> {
    let mut fetched = Vec::new();
    for (source, commit) in sources(application).iter().zip(commits) {
        let field = |pointer| text(source, pointer);
        let files = match commit {
            Some(commit) => commit.check_out().await?,
            None => {
                render::pull_chart(field("/repoURL"), field("/chart"), field("/targetRevision"))
                    .await?
            }
        };
        fetched.push((source, files));
    }
    let mut rendered = Vec::new();
    for (source, files) in &fetched {
        // A source with neither only lends its files to the others.
        let Some(path) = source["chart"].as_str().or(source["path"].as_str()) else {
            continue;
        };
        let (dir, mut source) = (files.path().join(path), (*source).clone());
        ensure!(dir.is_dir(), "{path}: app path does not exist");
        if dir.join(".argocd-source.yaml").exists() {
            merge(&mut source, &read_yaml(&dir.join(".argocd-source.yaml"))?);
        }
        let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
        rendered.extend(if dir.join("Chart.yaml").exists() {
            helm(application, &source["helm"], dir, &fetched).await?
        } else if let Some(file) = names
            .iter()
            .map(|name| dir.join(name))
            .find(|file| file.exists())
        {
            override_kustomization(&file, &source["kustomize"])?;
            render::kustomize(&dir).await?
        } else {
            directory(&dir, &source["directory"])?
        });
    }
    Ok(rendered)
}

async fn helm(
    application: &Value,
    options: &Value,
    chart: PathBuf,
    fetched: &[(&Value, TempDir)],
) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    for file in items(options, "/valueFiles")
        .iter()
        .map(|file| text(file, ""))
    {
        let path = match file.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            Some((name, rest)) => {
                let lender = fetched.iter().find(|(source, _)| source["ref"] == name);
                lender
                    .with_context(|| format!("no source has the ref {name:?}"))?
                    .1
                    .path()
                    .join(rest)
            }
            None => chart.join(file),
        };
        if path.exists() || options["ignoreMissingValueFiles"] != true {
            values.push(read_yaml(&path)?);
        }
    }
    match options.get("valuesObject") {
        Some(object) => values.push(object.clone()),
        None => values.extend(documents(text(options, "/values"))?),
    }
    let flag = |parameter: &Value| {
        let flag = if parameter["forceString"] == true {
            "--set-string"
        } else {
            "--set"
        };
        format!(
            "{flag}={}={}",
            text(parameter, "/name"),
            text(parameter, "/value")
        )
    };
    let release = Release {
        name: text_or(options, "/releaseName", text(application, "/metadata/name")),
        namespace: text_or(application, "/spec/destination/namespace", "default"),
        chart,
        values,
        flags: items(options, "/parameters").iter().map(flag).collect(),
    };
    release.template().await
}

/// What Argo CD does through `kustomize edit`.
fn override_kustomization(file: &Path, options: &Value) -> Result<()> {
    let Some(options) = options.as_object() else {
        return Ok(());
    };
    let mut kustomization = read_yaml(file)?;
    for (field, value) in options {
        let mut list = kustomization[field].as_array().cloned().unwrap_or_default();
        kustomization[field] = match field.as_str() {
            "patches" | "components" | "replicas" => [&list, items(value, "")].concat().into(),
            "images" => {
                for image in items(value, "")
                    .iter()
                    .map(|image| image_entry(text(image, "")))
                {
                    list.retain(|earlier| earlier["name"] != image["name"]);
                    list.push(image);
                }
                list.into()
            }
            _ => value.clone(),
        };
    }
    Ok(std::fs::write(file, kustomization.to_string())?)
}

/// From `[NAME=]IMAGE[:TAG]`.
fn image_entry(image: &str) -> Value {
    let (name, image) = image
        .split_once('=')
        .map_or((None, image), |(name, image)| (Some(name), image));
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (new_name, tag) = tagged.unwrap_or((image, ""));
    json!({"name": name.unwrap_or(new_name), "newName": new_name, "newTag": tag})
}

fn directory(dir: &Path, options: &Value) -> Result<Vec<Value>> {
    let is_filtered = options.get("include").or(options.get("exclude")).is_some();
    ensure!(
        !is_filtered,
        "the Argo CD stand-in takes no include or exclude pattern"
    );
    let mut objects = Vec::new();
    for entry in std::fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() && options["recurse"] == true {
            objects.extend(directory(&path, options)?);
        } else if path
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it))
        {
            objects.extend(documents(&std::fs::read_to_string(path)?)?);
        }
    }
    objects.retain(|object| object.get("kind").is_some());
    objects.sort_by_cached_key(Value::to_string);
    Ok(objects)
}
