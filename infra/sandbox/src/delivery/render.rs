//! Running the real helm and kustomize.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::git::ensure_loopback;
use crate::cluster::objects::documents;
use crate::process::{run, tool_command};
use crate::{scratch, tls};

/// A YAML file's first document, or null if it is empty.
pub fn read_yaml(path: &Path) -> Result<Value> {
    let name = path.file_name().unwrap_or_default().display();
    let yaml = std::fs::read_to_string(path).with_context(|| format!("could not read {name}"))?;
    Ok(documents(&yaml)?.into_iter().next().unwrap_or_default())
}

/// Merges maps key by key. Any other value replaces what was there.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Runs a renderer in `dir`. Errors leave out its name, which is new each time and would make
/// every repeat of a failure look like another one.
pub async fn objects_from(mut renderer: Command, dir: &Path) -> Result<Vec<Value>> {
    renderer.current_dir(dir);
    let without_dir =
        |error: anyhow::Error| anyhow!(error.to_string().replace(&*dir.to_string_lossy(), "./"));
    documents(&run(renderer).await.map_err(without_dir)?)
}

pub async fn kustomize(dir: &Path) -> Result<Vec<Value>> {
    let mut kustomize = tool_command("kustomize")?;
    kustomize.arg("build");
    objects_from(kustomize, dir).await
}

/// Downloads a chart from a Helm repository. It is the folder of its name in the one returned.
pub async fn pull_chart(url: &str, name: &str, version: &str) -> Result<TempDir> {
    ensure_loopback(url)?;
    let dir = scratch::dir("chart")?;
    let mut helm = tool_command("helm")?;
    helm.current_dir(&dir)
        .args(["pull", name, "--untar", "--repo", url, "--version", version]);
    helm.arg("--ca-file").arg(tls::ca_path());
    run(helm).await?;
    Ok(dir)
}

pub struct Release<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub chart: PathBuf,
    /// Lowest precedence first.
    pub values: Vec<Value>,
    /// Such as `--set=a.b=c`, which beat all values.
    pub flags: Vec<String>,
}

impl Release<'_> {
    pub async fn template(&self) -> Result<Vec<Value>> {
        let (dir, mut values) = (scratch::dir("values")?, json!({}));
        for layer in self.values.iter().filter(|layer| !layer.is_null()) {
            merge(&mut values, layer);
        }
        let file = dir.path().join("values.yaml");
        std::fs::write(&file, values.to_string())?;
        let mut helm = tool_command("helm")?;
        helm.args(["template", self.name, ".", "--namespace", self.namespace]);
        helm.args(["--include-crds", "--no-hooks", "--kube-version=1.34.3"]);
        helm.args(&self.flags).arg("--values").arg(file);
        objects_from(helm, &self.chart).await
    }
}
