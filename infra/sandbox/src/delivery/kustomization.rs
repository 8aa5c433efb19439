//! Flux's Kustomization, built by Flux's own CLI.

use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value, json};

use super::controller::{Controller, Ready, text_or, version_of};
use super::inventory::{self, Health};
use super::render;
use super::source::Artifact;
use crate::cluster::objects::{Objects, reference};
use crate::process::tool_command;
use crate::{items, scratch, sha256, text};

const MANAGER: &str = "kustomize-controller";

pub async fn reconcile(controller: &mut Controller, object: &Value, artifact: Option<&Artifact>) {
    let revision = artifact.map_or("", |artifact| &artifact.revision);
    if !controller
        .memo(object)
        .is_due(format!("{} {revision}", version_of(object)))
    {
        return;
    }
    let Some(artifact) = artifact else {
        return controller
            .report(object, json!({}), Ready::without_source())
            .await;
    };
    let mut status = json!({"lastAttemptedRevision": revision});
    let ready = match deliver(controller, object, artifact, &mut status).await {
        Ok(()) => {
            status["lastAppliedRevision"] = revision.into();
            Ready::yes(
                "ReconciliationSucceeded",
                format!("Applied revision: {revision}"),
            )
        }
        Err(not_ready) => not_ready,
    };
    controller.report(object, status, ready).await;
    if !items(object, "/spec/postBuild/substituteFrom").is_empty() {
        controller.memo(object).retry();
    }
}

async fn deliver(
    controller: &mut Controller,
    object: &Value,
    artifact: &Artifact,
    status: &mut Value,
) -> Result<(), Ready> {
    let unbuilt = |error| Ready::no("BuildFailed", &error);
    let failed = |error| Ready::no("ReconciliationFailed", &error);
    let standalone = with_variables(controller, object).await.map_err(unbuilt)?;
    let digest = sha256(&format!(
        "{} {} {standalone}",
        version_of(object),
        artifact.revision
    ));
    let mut inventory = controller.memo(object).status["inventory"].clone();
    if !controller.memo(object).has_applied(&digest) {
        let built = build(&standalone, artifact).await.map_err(unbuilt)?;
        let objects = &controller.objects;
        let applied = apply(objects, built).await.map_err(failed)?;
        let previous = std::mem::replace(&mut inventory, inventory::of(&applied));
        if object["spec"]["prune"] == true {
            inventory::prune(objects, &previous, &inventory)
                .await
                .map_err(failed)?;
        }
        status["inventory"] = inventory.clone();
        controller.memo(object).applied = Some((digest, Instant::now()));
    }
    check_health(controller, object, &inventory, &artifact.revision).await
}

/// Applies namespaces and CRDs, and then the rest. Nothing of a stage is applied unless all of it
/// passes a dry run. Returns what belongs in the inventory, which includes what was skipped.
async fn apply(objects: &Objects, built: Vec<Value>) -> Result<Vec<Value>> {
    let is_definition = |object: &Value| {
        matches!(
            text(object, "/kind"),
            "Namespace" | "CustomResourceDefinition"
        )
    };
    let (definitions, rest): (Vec<_>, Vec<_>) = built.into_iter().partition(is_definition);
    let mut listed = Vec::new();
    for stage in [definitions, rest] {
        let mut wanted = Vec::new();
        for mut object in stage {
            objects.place(&mut object, "default").await?;
            if is_skipped(&object, objects.get(&object).await?.as_ref()) {
                listed.push(object);
            } else if let Some(refusal) = objects.objection(&object, MANAGER).await? {
                let reason = match refusal.reason.as_str() {
                    "" => String::new(),
                    reason => format!(" ({reason})"),
                };
                let name = inventory::path(&object);
                bail!("{name} dry-run failed{reason}: {}", refusal.message);
            } else {
                wanted.push(object);
            }
        }
        listed.extend(objects.apply_all(wanted, "default", MANAGER).await?);
    }
    Ok(listed)
}

/// Whether a label or an annotation keeps Flux from applying the object.
fn is_skipped(built: &Value, live: Option<&Value>) -> bool {
    let has = |object: &Value, name: &str, value: &str| {
        ["labels", "annotations"].iter().any(|place| {
            let key = format!("kustomize.toolkit.fluxcd.io/{name}");
            text(&object["metadata"][place][key], "").eq_ignore_ascii_case(value)
        })
    };
    let is_excluded =
        |object: &Value| has(object, "reconcile", "disabled") || has(object, "ssa", "Ignore");
    is_excluded(built)
        || live.is_some_and(|live| is_excluded(live) || has(built, "ssa", "IfNotPresent"))
}

/// The object with `substituteFrom` resolved, which `flux build --dry-run` would skip.
async fn with_variables(controller: &Controller, object: &Value) -> Result<Value> {
    let namespace = text(object, "/metadata/namespace");
    let mut standalone = reference(
        text(object, "/apiVersion"),
        "Kustomization",
        namespace,
        text(object, "/metadata/name"),
    );
    standalone["spec"] = object["spec"].clone();
    if let Some(post_build) = object["spec"].get("postBuild") {
        let mut variables = Map::new();
        for from in items(post_build, "/substituteFrom") {
            let data = controller
                .referenced_data(namespace, from)
                .await?
                .unwrap_or_default();
            variables.extend(data.as_object().cloned().unwrap_or_default());
        }
        variables.extend(
            post_build["substitute"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        standalone["spec"]["postBuild"] = json!({"substitute": variables});
    }
    Ok(standalone)
}

async fn build(object: &Value, artifact: &Artifact) -> Result<Vec<Value>> {
    let checkout = artifact.commit.check_out().await?;
    let dir = scratch::dir("kustomization")?;
    let file = dir.path().join("object.yaml");
    std::fs::write(&file, object.to_string())?;
    let mut flux = tool_command("flux")?;
    flux.args([
        "build",
        "kustomization",
        text(object, "/metadata/name"),
        "--dry-run",
    ])
    .args(["--namespace", text(object, "/metadata/namespace")])
    .args(["--path", &format!("./{}", text(object, "/spec/path"))])
    .arg("--kustomization-file")
    .arg(file);
    render::objects_from(flux, checkout.path()).await
}

async fn check_health(
    controller: &mut Controller,
    object: &Value,
    inventory: &Value,
    revision: &str,
) -> Result<(), Ready> {
    let failed = |error| Ready::no("HealthCheckFailed", &error);
    let checked = if object["spec"]["wait"] == true {
        inventory::references(inventory)
    } else {
        let named = |it| {
            reference(
                "apps/v1",
                text(it, "/kind"),
                text(it, "/namespace"),
                text(it, "/name"),
            )
        };
        items(object, "/spec/healthChecks")
            .iter()
            .map(named)
            .collect()
    };
    let limit = text_or(object, "/spec/timeout", text(object, "/spec/interval"));
    match inventory::health(controller, object, &checked, limit)
        .await
        .map_err(failed)?
    {
        Health::Good => Ok(()),
        Health::Pending => Err(Ready::progressing(format!(
            "Running health checks for revision {revision} with a timeout of {limit}"
        ))),
        Health::TimedOut(unready) => {
            let waiting = unready
                .iter()
                .map(|name| format!("{name} status: 'InProgress'"));
            let waiting = waiting.collect::<Vec<_>>().join(", ");
            let error =
                anyhow!("health check failed after {limit}: timeout waiting for: [{waiting}]");
            Err(failed(error))
        }
    }
}
