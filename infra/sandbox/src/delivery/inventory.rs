//! Flux's record of what it applied, for pruning and health checks.

use anyhow::Result;
use serde_json::{Value, json};

use super::controller::Controller;
use crate::cluster::objects::{Objects, reference};
use crate::{items, text};

/// The API group, which is empty for the core one, and the version.
pub fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = text(object, "/apiVersion");
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// `KIND/NAMESPACE/NAME`, as Flux names an object in a message.
pub fn path(object: &Value) -> String {
    let parts = ["/kind", "/metadata/namespace", "/metadata/name"].map(|at| text(object, at));
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("/")
}

pub fn of(applied: &[Value]) -> Value {
    let entry = |object: &Value| {
        let (group, version) = group_and_version(object);
        let (namespace, kind) = (text(object, "/metadata/namespace"), text(object, "/kind"));
        let name = text(object, "/metadata/name").replace(':', "__");
        json!({"id": format!("{namespace}_{name}_{group}_{kind}"), "v": version})
    };
    json!({"entries": applied.iter().map(entry).collect::<Vec<_>>()})
}

pub fn references(inventory: &Value) -> Vec<Value> {
    let parse = |entry: &Value| {
        let (namespace, rest) = text(entry, "/id").split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        let version = format!("{group}/{}", text(entry, "/v"));
        Some(reference(
            version.trim_start_matches('/'),
            kind,
            namespace,
            &name.replace("__", ":"),
        ))
    };
    items(inventory, "/entries")
        .iter()
        .filter_map(parse)
        .collect()
}

/// Applies what the API server accepts, as Helm and Argo CD do. Returns all the objects, and those
/// that it refused with its words.
pub async fn apply_each(
    objects: &Objects,
    mut rendered: Vec<Value>,
    namespace: &str,
    manager: &str,
) -> Result<(Vec<Value>, Vec<(Value, String)>)> {
    let Err(error) = (objects.apply_all(rendered.clone(), namespace, manager)).await else {
        for object in &mut rendered {
            objects.place(object, namespace).await?;
        }
        return Ok((rendered, Vec::new()));
    };
    let mut refused = Vec::new();
    for object in &mut rendered {
        objects.place(object, namespace).await?;
        match objects.objection(object, manager).await? {
            Some(refusal) => refused.push((object.clone(), refusal.message)),
            None => objects.apply(object, manager).await?,
        }
    }
    if refused.is_empty() {
        return Err(error);
    }
    Ok((rendered, refused))
}

/// Deletes what `old` lists and `new` does not.
pub async fn prune(objects: &Objects, old: &Value, new: &Value) -> Result<()> {
    let is_gone = |old: &&Value| {
        items(new, "/entries")
            .iter()
            .all(|new| new["id"] != old["id"])
    };
    let gone: Vec<_> = items(old, "/entries").iter().filter(is_gone).collect();
    for object in references(&json!({"entries": gone})) {
        objects.delete(&object).await?;
    }
    Ok(())
}

pub enum Health {
    Good,
    Pending,
    /// With what [`unready`] lists.
    TimedOut(Vec<String>),
}

/// How the workloads stand that were applied for `object`, which gives them `timeout` of real time.
pub async fn health(
    controller: &mut Controller,
    object: &Value,
    workloads: &[Value],
    timeout: &str,
) -> Result<Health> {
    let unready = unready(&controller.objects, workloads).await?;
    let timeout = timeout.parse::<jiff::SignedDuration>()?.unsigned_abs();
    Ok(match &controller.memo(object).applied {
        _ if unready.is_empty() => Health::Good,
        Some((_, since)) if since.elapsed() < timeout => Health::Pending,
        _ => Health::TimedOut(unready),
    })
}

/// `KIND/NAMESPACE/NAME` of each of these workloads whose rollout is not complete.
pub async fn unready(objects: &Objects, references: &[Value]) -> Result<Vec<String>> {
    let mut unready = Vec::new();
    for reference in references {
        let kind = text(reference, "/kind");
        let (wanted, reached): (_, &[_]) = match kind {
            "Deployment" | "StatefulSet" => (
                "/spec/replicas",
                &["replicas", "updatedReplicas", "availableReplicas"],
            ),
            "DaemonSet" => (
                "/status/desiredNumberScheduled",
                &["updatedNumberScheduled", "numberAvailable"],
            ),
            _ => continue,
        };
        let live = objects.get(reference).await?.unwrap_or_default();
        let count = |pointer: &str| live.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let is_complete = !live.is_null()
            && count("/status/observedGeneration") == count("/metadata/generation")
            && reached
                .iter()
                .all(|field| count(&format!("/status/{field}")) == count(wanted));
        if !is_complete {
            unready.push(path(reference));
        }
    }
    Ok(unready)
}
