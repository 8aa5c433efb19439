//! Flux's HelmChart: a chart taken from a GitRepository or a HelmRepository.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::controller::{Controller, Ready, text_or};
use super::render::{merge, pull_chart, read_yaml};
use super::source::{self, Artifact};
use crate::cluster::objects::reference;
use crate::{items, text};

const SOURCE_API: &str = "source.toolkit.fluxcd.io/v1";

pub struct Chart {
    pub path: PathBuf,
    /// Its Chart.yaml, with the version that Flux gave it.
    pub metadata: Value,
    /// `NAMESPACE/NAME` of its HelmChart.
    pub object: String,
    /// The spec and the source's revision that were last looked at.
    looked_at: (Value, String),
    _files: TempDir,
}

impl Chart {
    /// Brings `current` up to date with the release's `spec.chart`, and writes the HelmChart.
    ///
    /// As in Flux, edits in Git are ignored for as long as the chart's version stays the same.
    pub async fn refresh<'a>(
        current: &'a mut Option<Self>,
        controller: &mut Controller,
        release: &Value,
        artifact: Option<&Artifact>,
    ) -> Result<&'a Self> {
        let spec = &release["spec"]["chart"]["spec"];
        let looked_at = (
            spec.clone(),
            artifact.map(|it| it.revision.clone()).unwrap_or_default(),
        );
        if let Some(chart) = current.take_if(|chart| chart.looked_at == looked_at) {
            return Ok(current.insert(chart));
        }
        let home = text(release, "/metadata/namespace");
        let namespace = text_or(spec, "/sourceRef/namespace", home);
        let mut object = reference(
            SOURCE_API,
            "HelmChart",
            namespace,
            &format!("{home}-{}", text(release, "/metadata/name")),
        );
        object["spec"] = spec.clone();
        object["spec"]["interval"] =
            text_or(spec, "/interval", text(release, "/spec/interval")).into();
        object["spec"]["sourceRef"] =
            json!({"kind": spec["sourceRef"]["kind"], "name": spec["sourceRef"]["name"]});
        controller.objects.apply(&object, "helm-controller").await?;
        let object = controller
            .objects
            .get(&object)
            .await?
            .context("the HelmChart is gone")?;

        let (files, values_root) = fetch(controller, &object, artifact).await?;
        let path = files.path().join(text(spec, "/chart"));
        let metadata = package(&path, &values_root, &object, artifact)?;
        let (name, version) = (text(&metadata, "/name"), text(&metadata, "/version"));
        let mut status = source::artifact_status(controller, &object, version);
        status["observedChartName"] = name.into();
        status["observedSourceArtifactRevision"] = looked_at.1.as_str().into();
        let message = format!("packaged '{name}' chart with version '{version}'");
        controller
            .report(
                &object,
                status,
                Ready::yes("ChartPackageSucceeded", message),
            )
            .await;

        let unchanged = current
            .take()
            .filter(|chart| chart.looked_at.0 == *spec && chart.metadata["version"] == version);
        Ok(current.insert(if let Some(chart) = unchanged {
            Self { looked_at, ..chart }
        } else {
            let object = source::key(&object["metadata"], "");
            Self {
                path,
                metadata,
                object,
                looked_at,
                _files: files,
            }
        }))
    }
}

/// A folder that holds the chart, and the folder that `valuesFiles` start from.
async fn fetch(
    controller: &Controller,
    object: &Value,
    artifact: Option<&Artifact>,
) -> Result<(TempDir, PathBuf)> {
    let (kind, chart) = (
        text(object, "/spec/sourceRef/kind"),
        text(object, "/spec/chart"),
    );
    let (files, values_root) = match (kind, artifact) {
        (_, Some(artifact)) => (artifact.commit.check_out().await?, ""),
        ("HelmRepository", None) => {
            let name = text(object, "/spec/sourceRef/name");
            let repository = reference(SOURCE_API, kind, text(object, "/metadata/namespace"), name);
            let repository = controller.objects.get(&repository).await?;
            let repository =
                repository.with_context(|| format!("HelmRepository '{name}' not found"))?;
            (
                pull_chart(
                    text(&repository, "/spec/url"),
                    chart,
                    text(object, "/spec/version"),
                )
                .await?,
                chart,
            )
        }
        _ => bail!("the Flux stand-in takes no chart from a {kind:?}"),
    };
    let values_root = files.path().join(values_root);
    Ok((files, values_root))
}

/// Changes the chart's version and default values as Flux does, and returns its Chart.yaml.
fn package(
    chart: &Path,
    values_root: &Path,
    object: &Value,
    artifact: Option<&Artifact>,
) -> Result<Value> {
    let mut build = Vec::new();
    if let Some(artifact) = artifact.filter(|_| object["spec"]["reconcileStrategy"] == "Revision") {
        build.push(artifact.commit.sha[..12].to_owned());
    }
    if let files @ [_, ..] = items(object, "/spec/valuesFiles") {
        let mut values = json!({});
        for file in files {
            merge(&mut values, &read_yaml(&values_root.join(text(file, "")))?);
        }
        std::fs::write(chart.join("values.yaml"), values.to_string())?;
        build.push(object["metadata"]["generation"].to_string());
    }
    let mut metadata = read_yaml(&chart.join("Chart.yaml"))?;
    if !build.is_empty() {
        metadata["version"] = format!("{}+{}", text(&metadata, "/version"), build.join(".")).into();
        std::fs::write(chart.join("Chart.yaml"), metadata.to_string())?;
    }
    Ok(metadata)
}
