//! Flux's HelmRelease, rendered by `helm template`. No release Secret is written and no hook runs.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::chart::Chart;
use super::controller::{Controller, Ready, text_or, version_of};
use super::inventory::{self, Health};
use super::render::{self, Release};
use super::source::Artifact;
use crate::cluster::objects::{documents, reference};
use crate::{items, scratch, sha256, text};

pub async fn reconcile(controller: &mut Controller, object: &Value, artifact: Option<&Artifact>) {
    let revision = artifact.map_or("", |artifact| &artifact.revision);
    if !controller
        .memo(object)
        .is_due(format!("{} {revision}", version_of(object)))
    {
        return;
    }
    if artifact.is_none() && text(object, "/spec/chart/spec/sourceRef/kind") == "GitRepository" {
        return controller
            .report(object, json!({}), Ready::without_source())
            .await;
    }
    let (mut slot, mut status) = (controller.memo(object).chart.take(), json!({}));
    let ready = match Chart::refresh(&mut slot, controller, object, artifact).await {
        Ok(chart) => {
            let outcome = deliver(controller, object, chart, &mut status).await;
            outcome.unwrap_or_else(|error| Ready::no("ReconciliationFailed", &error))
        }
        Err(error) => Ready::no("SourceNotReady", &error),
    };
    controller.memo(object).chart = slot;
    controller.report(object, status, ready).await;
    if !items(object, "/spec/valuesFrom").is_empty() {
        controller.memo(object).retry();
    }
}

async fn deliver(
    controller: &mut Controller,
    object: &Value,
    chart: &Chart,
    status: &mut Value,
) -> Result<Ready> {
    let (home, name) = (
        text(object, "/metadata/namespace"),
        text(object, "/metadata/name"),
    );
    let default_name = match text(object, "/spec/targetNamespace") {
        "" => name.to_owned(),
        target => format!("{target}-{name}"),
    };
    let mut release = Release {
        name: text_or(object, "/spec/releaseName", &default_name),
        namespace: text_or(object, "/spec/targetNamespace", home),
        chart: chart.path.clone(),
        values: Vec::new(),
        flags: Vec::new(),
    };
    gather_values(controller, object, &mut release).await?;
    let config_digest = format!(
        "sha256:{}",
        sha256(&json!([release.values, release.flags]).to_string())
    );
    let inputs = json!([
        config_digest,
        chart.metadata,
        object["spec"]["postRenderers"]
    ]);
    let digest = format!("sha256:{}", sha256(&inputs.to_string()));
    let before = controller.memo(object).status.clone();
    let mut history = items(&before, "/history").to_vec();
    *status = json!({
        "helmChart": chart.object,
        "storageNamespace": text_or(object, "/spec/storageNamespace", home),
        "lastAttemptedGeneration": object["metadata"]["generation"],
        "lastAttemptedRevision": chart.metadata["version"],
        "lastAttemptedConfigDigest": config_digest,
    });
    if !controller.memo(object).has_applied(&digest) {
        let inventory = apply(controller, object, &release).await?;
        inventory::prune(&controller.objects, &before["inventory"], &inventory).await?;
        status["inventory"] = inventory;
        controller.memo(object).applied = Some((digest.clone(), Instant::now()));
    } else if history
        .first()
        .is_some_and(|newest| newest["digest"] == digest)
    {
        return Ok(outcome_of(&history[0]));
    }

    let action = if history.is_empty() {
        "install"
    } else {
        "upgrade"
    };
    status["lastAttemptedReleaseAction"] = action.into();
    let mut checked =
        inventory::references(status.get("inventory").unwrap_or(&before["inventory"]));
    checked.retain(|_| object["spec"][action]["disableWait"] != true);
    let limit = text_or(
        &object["spec"][action],
        "/timeout",
        text_or(object, "/spec/timeout", "5m0s"),
    );
    let outcome = match inventory::health(controller, object, &checked, limit).await? {
        Health::Good => "deployed",
        Health::TimedOut(_) => "failed",
        Health::Pending => {
            return Ok(Ready::progressing(format!(
                "Running '{action}' action with timeout of {limit}"
            )));
        }
    };
    let now = controller.now();
    let newest = json!({
        "name": release.name,
        "namespace": release.namespace,
        "version": history.first().and_then(|newest| newest["version"].as_u64()).unwrap_or(0) + 1,
        "status": outcome,
        "chartName": chart.metadata["name"],
        "chartVersion": chart.metadata["version"],
        "configDigest": config_digest,
        "digest": digest,
        "firstDeployed": history.first().map_or(&*now, |newest| text(newest, "/firstDeployed")),
        "lastDeployed": now,
    });
    for earlier in history
        .iter_mut()
        .filter(|it| outcome == "deployed" && it["status"] == "deployed")
    {
        earlier["status"] = "superseded".into();
    }
    let ready = outcome_of(&newest);
    history.insert(0, newest);
    status["history"] = history.into();
    Ok(ready)
}

/// The Ready condition that goes with the newest entry of the history.
fn outcome_of(entry: &Value) -> Ready {
    let (action, succeeded, failed) = if entry["version"] == 1 {
        ("install", "InstallSucceeded", "InstallFailed")
    } else {
        ("upgrade", "UpgradeSucceeded", "UpgradeFailed")
    };
    let release = format!("{}/{}", text(entry, "/namespace"), text(entry, "/name"));
    let chart = format!(
        "{}@{}",
        text(entry, "/chartName"),
        text(entry, "/chartVersion")
    );
    if entry["status"] == "deployed" {
        let version = &entry["version"];
        Ready::yes(
            succeeded,
            format!("Helm {action} succeeded for release {release}.v{version} with chart {chart}"),
        )
    } else {
        let error = anyhow!(
            "Helm {action} failed for release {release} with chart {chart}: context deadline exceeded"
        );
        Ready::no(failed, &error)
    }
}

async fn gather_values(
    controller: &Controller,
    object: &Value,
    release: &mut Release<'_>,
) -> Result<()> {
    for from in items(object, "/spec/valuesFrom") {
        let Some(data) = controller
            .referenced_data(text(object, "/metadata/namespace"), from)
            .await?
        else {
            continue;
        };
        let key = text_or(from, "/valuesKey", "values.yaml");
        let content = data[key]
            .as_str()
            .with_context(|| format!("key '{key}' not found in {}", from["name"]))?;
        match text(from, "/targetPath") {
            "" => release.values.extend(documents(content)?),
            path => release.flags.push(format!("--set={path}={content}")),
        }
    }
    release.values.push(object["spec"]["values"].clone());
    Ok(())
}

/// Renders and applies the release, and returns its inventory.
async fn apply(controller: &Controller, object: &Value, release: &Release<'_>) -> Result<Value> {
    let mut rendered = release.template().await?;
    for step in items(object, "/spec/postRenderers") {
        let (dir, mut kustomization) = (scratch::dir("post-render")?, step["kustomize"].clone());
        kustomization["resources"] = json!(["rendered.yaml"]);
        let yaml: Vec<_> = rendered.iter().map(Value::to_string).collect();
        std::fs::write(dir.path().join("rendered.yaml"), yaml.join("\n---\n"))?;
        std::fs::write(
            dir.path().join("kustomization.yaml"),
            kustomization.to_string(),
        )?;
        rendered = render::kustomize(dir.path()).await?;
    }
    let ownership = json!({"metadata": {
        "labels": {
            "app.kubernetes.io/managed-by": "Helm",
            "helm.toolkit.fluxcd.io/name": object["metadata"]["name"],
            "helm.toolkit.fluxcd.io/namespace": object["metadata"]["namespace"],
        },
        "annotations": {
            "meta.helm.sh/release-name": release.name,
            "meta.helm.sh/release-namespace": release.namespace,
        },
    }});
    for object in &mut rendered {
        render::merge(object, &ownership);
    }
    let objects = &controller.objects;
    if object["spec"]["install"]["createNamespace"] == true {
        objects
            .apply_all(
                vec![reference("v1", "Namespace", "", release.namespace)],
                "",
                "helm-controller",
            )
            .await?;
    }
    Ok(inventory::of(
        &objects
            .apply_all(rendered, release.namespace, "helm-controller")
            .await?,
    ))
}
