//! Argo CD's Application. It counts as Synced while Git renders what was last applied.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::argo_source::{self, sources};
use super::controller::{Controller, text_or};
use super::git::Commit;
use super::inventory;
use super::render::merge;
use crate::cluster::objects::reference;
use crate::{items, sha256, text};

pub const ARGO_NAMESPACE: &str = "argocd";
const MANAGER: &str = "argocd-controller";

/// What was last rendered for an Application, and what was last applied.
#[derive(Default)]
pub struct Comparison {
    inputs: String,
    rendered: Vec<Value>,
    inventory: Value,
    operation_state: Value,
    /// The syncs that succeeded, oldest first.
    history: Vec<Value>,
    /// The revisions whose sync failed, which automated sync does not try again.
    failed: Vec<String>,
}

pub async fn reconcile(controller: &mut Controller, application: &Value) {
    let commits = resolve(controller, application).await;
    let revisions: Vec<_> = (sources(application).iter().zip(commits.iter().flatten()))
        .map(|(source, commit)| {
            commit
                .as_ref()
                .map_or(text(source, "/targetRevision"), |it| &it.sha)
                .to_owned()
        })
        .collect();
    let inputs = json!([application["spec"], revisions]).to_string();
    // With the version, a second request for the same operation differs from the first.
    let operation = application
        .get("operation")
        .map(|_| text(application, "/metadata/resourceVersion"));
    if !controller
        .memo(application)
        .is_due(format!("{inputs} {operation:?}"))
    {
        return;
    }
    let mut comparison = std::mem::take(&mut controller.memo(application).comparison);
    let outcome = async {
        let commits = commits?;
        if comparison.inputs != inputs {
            comparison.rendered = argo_source::render(application, &commits).await?;
            comparison.inputs = inputs;
        }
        compare_and_sync(controller, application, &mut comparison, &revisions).await
    };
    let patch = outcome.await.unwrap_or_else(|error| {
        let condition = json!({"type": "ComparisonError", "message": format!("{error:#}")});
        json!({"status": {"sync": {"status": "Unknown"}, "conditions": [condition]}})
    });
    let mut expected = application.clone();
    merge(&mut expected, &patch);
    let is_written =
        expected == *application || controller.objects.patch(application, &patch).await.is_ok();
    let memo = controller.memo(application);
    memo.comparison = comparison;
    if !is_written || patch["status"]["health"]["status"] != "Healthy" {
        memo.retry();
    }
}

async fn resolve(controller: &mut Controller, application: &Value) -> Result<Vec<Option<Commit>>> {
    let mut commits = Vec::new();
    for source in sources(application) {
        let (url, revision) = (
            text(source, "/repoURL"),
            text_or(source, "/targetRevision", "HEAD"),
        );
        commits.push(match source.get("chart") {
            Some(_) => None,
            None => Some(controller.repositories.resolve(url, revision, None).await?),
        });
    }
    Ok(commits)
}

/// Returns the patch for the Application.
async fn compare_and_sync(
    controller: &mut Controller,
    application: &Value,
    comparison: &mut Comparison,
    revisions: &[String],
) -> Result<Value> {
    let spec = &application["spec"];
    let (compared, at) = match spec.get("sources") {
        Some(sources) => (json!({"sources": sources}), json!({"revisions": revisions})),
        None => (
            json!({"source": spec["source"]}),
            json!({"revision": revisions[0]}),
        ),
    };
    let mut patch = json!({"status": {"conditions": [], "sync": at}});
    let automated = &spec["syncPolicy"]["automated"];
    let is_automated = automated.is_object() && automated["enabled"] != false;
    let digest = sha256(&json!([comparison.rendered, spec["destination"]]).to_string());
    let requested = application.get("operation");
    let is_new = !controller.memo(application).has_applied(&digest);
    if requested.is_some() || is_automated && is_new && comparison.failed != revisions {
        let mut result = at.clone();
        merge(&mut result, &compared);
        if sync(controller, application, comparison, result).await? {
            controller.memo(application).applied = Some((digest.clone(), Instant::now()));
            comparison.failed.clear();
        } else {
            comparison.failed = revisions.to_vec();
        }
        comparison.operation_state["operation"] = requested
            .cloned()
            .unwrap_or_else(|| json!({"sync": at, "initiatedBy": {"automated": true}}));
        if requested.is_some() {
            patch["operation"] = Value::Null;
        }
    }
    let memo = controller.memo(application);
    let sync = if memo.has_applied(&digest) {
        "Synced"
    } else {
        "OutOfSync"
    };
    let status = &mut patch["status"];
    let has_synced = memo.applied.is_some();
    if !comparison.operation_state.is_null() {
        status["operationState"] = comparison.operation_state.clone();
        status["history"] = comparison.history.clone().into();
    }
    let live = inventory::references(&comparison.inventory);
    let is_ready = inventory::unready(&controller.objects, &live)
        .await?
        .is_empty();
    let resource = |object: &Value| {
        let (group, version) = inventory::group_and_version(object);
        let mut resource = json!({"version": version, "kind": object["kind"], "name": object["metadata"]["name"], "status": sync});
        for (field, value) in [
            ("group", group),
            ("namespace", text(object, "/metadata/namespace")),
        ] {
            if !value.is_empty() {
                resource[field] = value.into();
            }
        }
        resource
    };
    status["resources"] = live.iter().map(resource).collect();
    status["health"]["status"] = match (has_synced, is_ready) {
        (false, _) => "Missing",
        (true, false) => "Progressing",
        (true, true) => "Healthy",
    }
    .into();
    status["sync"]["status"] = sync.into();
    status["sync"]["comparedTo"] = compared;
    status["sync"]["comparedTo"]["destination"] = spec["destination"].clone();
    Ok(patch)
}

/// Runs one sync and records how it ended. `result` names its revisions and sources.
async fn sync(
    controller: &Controller,
    application: &Value,
    comparison: &mut Comparison,
    mut result: Value,
) -> Result<bool> {
    let (objects, refused) = apply(controller, application, comparison.rendered.clone()).await?;
    let now = controller.now();
    let (phase, message) = if let Some((_, why)) = refused.first() {
        let message = format!("one or more objects failed to apply, reason: {why}");
        ("Failed", message)
    } else {
        let inventory = inventory::of(&objects);
        if application["spec"]["syncPolicy"]["automated"]["prune"] == true
            || application["operation"]["sync"]["prune"] == true
        {
            inventory::prune(&controller.objects, &comparison.inventory, &inventory).await?;
        }
        comparison.inventory = inventory;
        let mut entry = json!({"id": comparison.history.len(), "deployedAt": now});
        merge(&mut entry, &result);
        comparison.history.push(entry);
        (
            "Succeeded",
            "successfully synced (all tasks run)".to_owned(),
        )
    };
    let outcome = |object: &Value| {
        let (group, version) = inventory::group_and_version(object);
        let refusal = refused.iter().find(|(refused, _)| refused == object);
        json!({
            "group": group,
            "version": version,
            "kind": object["kind"],
            "namespace": text(object, "/metadata/namespace"),
            "name": object["metadata"]["name"],
            "status": if refusal.is_some() { "SyncFailed" } else { "Synced" },
            "message": refusal.map_or("configured", |(_, why)| why),
        })
    };
    result["resources"] = objects.iter().map(outcome).collect();
    comparison.operation_state = json!({
        "phase": phase,
        "message": message,
        "startedAt": now,
        "finishedAt": now,
        "syncResult": result,
    });
    Ok(refused.is_empty())
}

/// Applies the objects with their tracking annotation, as [`inventory::apply_each`] does.
async fn apply(
    controller: &Controller,
    application: &Value,
    mut rendered: Vec<Value>,
) -> Result<(Vec<Value>, Vec<(Value, String)>)> {
    let destination = text_or(application, "/spec/destination/namespace", "default");
    let name = text(application, "/metadata/name");
    let instance = match text(application, "/metadata/namespace") {
        ARGO_NAMESPACE => name.to_owned(),
        other => format!("{other}_{name}"),
    };
    for object in &mut rendered {
        let (group, kind) = (
            inventory::group_and_version(object).0,
            text(object, "/kind"),
        );
        let (namespace, name) = (
            text_or(object, "/metadata/namespace", destination),
            text(object, "/metadata/name"),
        );
        let id = format!("{instance}:{group}/{kind}:{namespace}/{name}");
        object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"] = id.into();
    }
    let objects = &controller.objects;
    if items(application, "/spec/syncPolicy/syncOptions").contains(&json!("CreateNamespace=true")) {
        objects
            .apply_all(
                vec![reference("v1", "Namespace", "", destination)],
                "",
                MANAGER,
            )
            .await?;
    }
    inventory::apply_each(objects, rendered, destination, MANAGER).await
}
