//! What the delivery stand-ins share: a view of their objects, and a record of what they did.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use serde_json::{Value, json};

use super::application::Comparison;
use super::chart::Chart;
use super::git::Repositories;
use crate::cluster::objects::{Objects, reference};
use crate::{Clock, Task, items, stamp, text};

pub const STEP: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The objects of one kind, kept current by a watch.
pub struct Watched {
    resource: ApiResource,
    store: Store<DynamicObject>,
    /// Each object with its JSON, which is made only when it changes.
    seen: Vec<(Arc<DynamicObject>, Arc<Value>)>,
    _task: Task,
}

impl Watched {
    pub fn new(objects: &Objects, group: &str, version: &str, kind: &str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = Api::<DynamicObject>::all_with(objects.client.clone(), &resource);
        let writer = reflector::store::Writer::new(resource.clone());
        let store = writer.as_reader();
        let events = reflector::reflector(writer, watcher(api, watcher::Config::default()));
        let task = Task::spawn(events.for_each(|event| async move {
            if event.is_err() {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }));
        Self {
            resource,
            store,
            seen: Vec::new(),
            _task: task,
        }
    }

    pub fn all(&mut self) -> Vec<Arc<Value>> {
        let to_json = |object: &Arc<DynamicObject>| {
            if let Some((_, json)) = self.seen.iter().find(|(seen, _)| Arc::ptr_eq(seen, object)) {
                return json.clone();
            }
            let mut json = json!(**object);
            json["apiVersion"] = self.resource.api_version.as_str().into();
            json["kind"] = self.resource.kind.as_str().into();
            Arc::new(json)
        };
        self.seen = self
            .store
            .state()
            .into_iter()
            .map(|object| (object.clone(), to_json(&object)))
            .collect();
        self.seen.iter().map(|(_, json)| json.clone()).collect()
    }
}

/// What was last done for an object.
#[derive(Default)]
pub struct Memo {
    /// Everything that the last attempt depended on.
    inputs: String,
    again_at: Option<Instant>,
    /// The status as it was last written, which the watch may not show yet.
    pub status: Value,
    /// What was last applied, as a digest of its inputs, and when.
    pub applied: Option<(String, Instant)>,
    /// A HelmRelease's.
    pub chart: Option<Chart>,
    /// What a HelmRelease is waiting for, and what its last good release holds.
    pub attempted: Vec<Value>,
    pub deployed: Vec<Value>,
    /// An Application's.
    pub comparison: Comparison,
}

impl Memo {
    /// Whether the inputs have changed or a retry is due. Saying yes counts as the attempt.
    pub fn is_due(&mut self, inputs: String) -> bool {
        let due = inputs != self.inputs || self.again_at.is_some_and(|time| Instant::now() >= time);
        if due {
            (self.inputs, self.again_at) = (inputs, None);
        }
        due
    }

    pub fn retry(&mut self) {
        self.again_at = Some(Instant::now() + RETRY_AFTER);
    }

    pub fn has_applied(&self, digest: &str) -> bool {
        self.applied
            .as_ref()
            .is_some_and(|applied| applied.0 == digest)
    }
}

pub struct Controller {
    pub objects: Objects,
    pub clock: Clock,
    pub repositories: Repositories,
    memos: HashMap<String, Memo>,
}

impl Controller {
    pub fn new(objects: Objects, clock: Clock) -> Self {
        Self {
            objects,
            clock,
            repositories: Repositories::default(),
            memos: HashMap::new(),
        }
    }

    pub fn now(&self) -> String {
        stamp((self.clock)())
    }

    pub fn memo(&mut self, object: &Value) -> &mut Memo {
        let uid = text(object, "/metadata/uid").to_owned();
        self.memos.entry(uid).or_insert_with(|| Memo {
            status: object["status"].clone(),
            ..Memo::default()
        })
    }

    /// The data of a ConfigMap or Secret as text, or `None` if there is no such object.
    pub async fn data(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let Some(mut object) = self
            .objects
            .get(&reference("v1", kind, namespace, name))
            .await?
        else {
            return Ok(None);
        };
        let mut data = object["data"].take();
        if kind == "Secret" {
            for value in data
                .as_object_mut()
                .into_iter()
                .flat_map(|data| data.values_mut())
            {
                *value = String::from_utf8(BASE64_STANDARD.decode(text(value, ""))?)?.into();
            }
        }
        Ok(Some(data))
    }

    /// The data that a Flux `{kind, name, optional}` reference leads to.
    pub async fn referenced_data(&self, namespace: &str, from: &Value) -> Result<Option<Value>> {
        let (kind, name) = (text(from, "/kind"), text(from, "/name"));
        let data = self.data(kind, namespace, name).await?;
        if from["optional"] == true {
            return Ok(data);
        }
        data.map(Some)
            .with_context(|| format!("{kind} '{namespace}/{name}' not found"))
    }

    /// Writes a Flux object's status, if that changes it. Ready comes before any other conditions.
    pub async fn report(&mut self, object: &Value, changes: Value, ready: Ready) {
        let now = self.now();
        let memo = self.memo(object);
        let mut status = if memo.status.is_null() {
            json!({})
        } else {
            memo.status.clone()
        };
        let previous = items(&memo.status, "/conditions").first();
        let unchanged = previous.filter(|previous| previous["status"] == ready.status);
        let generation = &object["metadata"]["generation"];
        let condition = json!({
            "type": "Ready",
            "status": ready.status,
            "reason": ready.reason,
            "message": ready.message,
            "observedGeneration": generation,
            "lastTransitionTime": unchanged.map_or(&*now, |it| text(it, "/lastTransitionTime")),
        });
        for (field, value) in changes.as_object().into_iter().flatten() {
            status[field] = value.clone();
        }
        if ready.status != "Unknown" {
            status["observedGeneration"] = generation.clone();
        }
        if !requested_at(object).is_empty() {
            status["lastHandledReconcileAt"] = requested_at(object).into();
        }
        let others = items(&status, "/conditions").iter();
        let others = others.filter(|other| other["type"] != "Ready").cloned();
        status["conditions"] = std::iter::once(condition).chain(others).collect();
        if ready.status != "True" {
            memo.retry();
        }
        if status == memo.status {
            return;
        }
        let written = self.objects.patch_status(object, &status).await;
        if written.is_ok() && ready.status == "False" {
            // A rollback is no warning; the upgrade that failed before it is.
            let failure = condition_of(&status, "Released").filter(|it| it["status"] == "False");
            let failure = failure.unwrap_or(&status["conditions"][0]);
            self.warn(object, failure).await.ok();
        }
        let memo = self.memo(object);
        if written.is_ok() {
            memo.status = status;
        } else {
            memo.applied = None;
            memo.retry();
        }
    }

    async fn warn(&self, object: &Value, failure: &Value) -> Result<()> {
        let metadata = &object["metadata"];
        let (namespace, name) = (text(metadata, "/namespace"), text(metadata, "/name"));
        let unique = format!("{name}.{:x}", jiff::Timestamp::now().as_nanosecond());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": unique},
            "involvedObject": {
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "namespace": namespace,
                "name": name,
                "uid": metadata["uid"],
            },
            "type": "Warning",
            "reason": failure["reason"],
            "message": failure["message"],
            "count": 1,
            "firstTimestamp": self.now(),
            "lastTimestamp": self.now(),
        });
        self.objects.apply(&event, "flux").await
    }
}

pub fn condition_of<'a>(status: &'a Value, r#type: &str) -> Option<&'a Value> {
    let mut conditions = items(status, "/conditions").iter();
    conditions.find(|condition| condition["type"] == r#type)
}

/// Flux's annotation that asks for a reconciliation now.
pub fn requested_at(object: &Value) -> &str {
    text(
        object,
        "/metadata/annotations/reconcile.fluxcd.io~1requestedAt",
    )
}

/// What makes Flux look at an object again, apart from its source.
pub fn version_of(object: &Value) -> String {
    format!(
        "{} {}",
        object["metadata"]["generation"],
        requested_at(object)
    )
}

/// The string at `pointer`, or `default` if there is none.
pub fn text_or<'a>(object: &'a Value, pointer: &str, default: &'a str) -> &'a str {
    Some(text(object, pointer))
        .filter(|found| !found.is_empty())
        .unwrap_or(default)
}

/// A Flux Ready condition.
pub struct Ready {
    status: &'static str,
    reason: String,
    message: String,
}

impl Ready {
    pub fn yes(reason: &str, message: String) -> Self {
        Self {
            status: "True",
            reason: reason.into(),
            message,
        }
    }

    pub fn progressing(message: String) -> Self {
        Self {
            status: "Unknown",
            reason: "Progressing".into(),
            message,
        }
    }

    /// No failure: when both are created together, the source is only a moment behind.
    pub fn without_source() -> Self {
        Self::progressing("Source artifact not found".into())
    }

    pub fn no(reason: &str, error: &anyhow::Error) -> Self {
        Self {
            status: "False",
            reason: reason.into(),
            message: format!("{error:#}"),
        }
    }
}
