//! Flux's HelmRelease, rendered by `helm template`. No release Secret is written and no hook runs.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::chart::Chart;
use super::controller::{Controller, Ready, text_or, version_of};
use super::helm_record::Record;
use super::inventory::{self, Health};
use super::render::{self, Release};
use super::source::Artifact;
use crate::cluster::objects::{documents, reference};
use crate::{items, scratch, sha256, text};

const MANAGER: &str = "helm-controller";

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
    let now = controller.now();
    let mut record = Record::new(object, &controller.memo(object).status, now);
    record.begin(&json!({
        "helmChart": chart.object,
        "storageNamespace": text_or(object, "/spec/storageNamespace", home),
        "lastAttemptedGeneration": object["metadata"]["generation"],
        "lastAttemptedRevision": chart.metadata["version"],
        "lastAttemptedConfigDigest": config_digest,
    }));
    let wanted = json!({
        "name": release.name,
        "namespace": release.namespace,
        "chartName": chart.metadata["name"],
        "chartVersion": chart.metadata["version"],
        "configDigest": config_digest,
        "digest": digest,
    });
    let is_idle = controller.memo(object).attempted.is_empty();
    let ready = if is_idle && record.is_deployed(&wanted) {
        record.in_sync();
        Ok(record.ready())
    } else if record.is_out_of_retries() {
        Ok(record.ready())
    } else {
        attempt(controller, object, &release, &wanted, &mut record).await
    };
    *status = record.status;
    ready
}

/// Starts an install or an upgrade, or looks at the one that is under way.
async fn attempt(
    controller: &mut Controller,
    object: &Value,
    release: &Release<'_>,
    wanted: &Value,
    record: &mut Record<'_>,
) -> Result<Ready> {
    let action = record.start();
    let this_attempt = format!("{} {}", wanted["digest"], record.next_version());
    let mut error = None;
    if !controller.memo(object).has_applied(&this_attempt) {
        let rendered = match manifests(object, release).await {
            Ok(rendered) => rendered,
            Err(error) => {
                record.not_stored(wanted, &format!("{error:#}"));
                return Ok(record.ready());
            }
        };
        error = apply(controller, object, release, rendered, record).await?;
        controller.memo(object).applied = Some((this_attempt, Instant::now()));
    }
    if error.is_none() {
        let mut checked = inventory::references(&record.status["inventory"]);
        checked.retain(|_| object["spec"][action]["disableWait"] != true);
        let limit = text_or(
            &object["spec"][action],
            "/timeout",
            text_or(object, "/spec/timeout", "5m0s"),
        );
        match inventory::health(controller, object, &checked, limit).await? {
            Health::Good => {}
            Health::TimedOut(_) => error = Some("context deadline exceeded".to_owned()),
            Health::Pending => {
                return Ok(Ready::progressing(format!(
                    "Running '{action}' action with timeout of {limit}"
                )));
            }
        }
    }
    let memo = controller.memo(object);
    match error {
        None => {
            memo.deployed = std::mem::take(&mut memo.attempted);
            record.succeeded(wanted);
        }
        Some(error) => {
            let last_good = memo.deployed.clone();
            if record.failed(wanted, &error) {
                if let Some(error) = apply(controller, object, release, last_good, record).await? {
                    bail!("the rollback failed: {error}");
                }
                record.rolled_back();
            }
            controller.memo(object).attempted.clear();
        }
    }
    Ok(record.ready())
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

async fn manifests(object: &Value, release: &Release<'_>) -> Result<Vec<Value>> {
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
    Ok(rendered)
}

/// Applies and prunes. Returns Helm's error if the API server refuses an object.
async fn apply(
    controller: &mut Controller,
    object: &Value,
    release: &Release<'_>,
    rendered: Vec<Value>,
    record: &mut Record<'_>,
) -> Result<Option<String>> {
    let objects = controller.objects.clone();
    if object["spec"]["install"]["createNamespace"] == true {
        let namespace = reference("v1", "Namespace", "", release.namespace);
        objects.apply_all(vec![namespace], "", MANAGER).await?;
    }
    let (applied, refused) =
        inventory::apply_each(&objects, rendered, release.namespace, MANAGER).await?;
    if let Some((refused, why)) = refused.first() {
        let (kind, name) = (text(refused, "/kind"), text(refused, "/metadata/name"));
        return Ok(Some(format!(
            "cannot patch {name:?} with kind {kind}: {why}"
        )));
    }
    let inventory = inventory::of(&applied);
    inventory::prune(&objects, &record.status["inventory"], &inventory).await?;
    record.status["inventory"] = inventory;
    controller.memo(object).attempted = applied;
    Ok(None)
}
