//! Writing status and Events. A status write is how one function hands work to the next.

use k8s_openapi::{
    api::core::v1::{Event, EventSource},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Map, Value, json};
use stanch_api::{EventType, Function, Look, Managed, names};
use stanch_redact::Redacted;

use crate::{
    Cluster, ClusterError, Context,
    cluster::{addressed, unless_gone},
};

/// Every lost race means that another writer won, so this many in a row is not contention but a fault.
const MAX_CONFLICTS: usize = 20;
const MAX_EVENT_BYTES: usize = 1024;

impl Cluster {
    /// Writes the status if the object is still at the version that was read: a compare-and-swap.
    pub async fn swap_status<K: Managed>(&self, object: &K) -> Result<K, ClusterError> {
        let (requests, name) = addressed(object);
        let body = serde_json::to_vec(object)?;
        self.send(requests.replace_subresource("status", name, &PostParams::default(), body)?)
            .await
    }

    /// Like [`Self::swap_status`], but sends only what differs from `read`. Fields that another
    /// writer owns are then stored as they were, however this one would have spelt them.
    async fn swap_changes<K: Managed>(&self, read: &K, next: &K) -> Result<K, ClusterError> {
        let patch = json!({
            "metadata": { "resourceVersion": read.resource_version() },
            "status": merge_patch(&json!(read)["status"], json!(next.state())),
        });
        self.patch_status(read, patch).await
    }

    /// Applies a JSON merge patch through the status subresource.
    pub async fn patch_status<K: Managed>(
        &self,
        object: &K,
        patch: Value,
    ) -> Result<K, ClusterError> {
        let (requests, name) = addressed(object);
        let patch = Patch::Merge(patch);
        self.send(requests.patch_subresource("status", name, &PatchParams::default(), &patch)?)
            .await
    }
}

/// The JSON merge patch that turns `from` into `to`.
fn merge_patch(from: &Value, to: Value) -> Value {
    match (from, to) {
        (Value::Object(from), Value::Object(to)) => {
            let removed = from.keys().filter(|key| !to.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
            for (key, value) in to {
                let old = from.get(&key).unwrap_or(&Value::Null);
                if *old != value {
                    patch.insert(key, merge_patch(old, value));
                }
            }
            patch.into()
        }
        (_, to) => to,
    }
}

impl Context {
    /// Applies `change` to the status of `seen` and writes it, unless it changes nothing.
    ///
    /// If another writer got in first, `change` runs again on the current object. It returns false
    /// where what it decided no longer applies. The result is the object as it now stands, or `None`
    /// if `change` declined or the object is gone or has a newer spec, which brings its own message.
    pub async fn update_status<K: Managed>(
        &self,
        seen: &K,
        mut change: impl FnMut(&mut K) -> bool + Send,
    ) -> Result<Option<K>, ClusterError> {
        let mut current = seen.clone();
        for _ in 0..MAX_CONFLICTS {
            let mut next = current.clone();
            if !change(&mut next) {
                return Ok(None);
            }
            // A wake that arrived while this function was working may be about something it did not see.
            if let Some(asked) = current.wake_at().get(self.function)
                && Some(asked) != seen.wake_at().get(self.function)
                && next
                    .wake_at()
                    .get(self.function)
                    .is_none_or(|planned| asked < planned)
            {
                next.wake_at_mut().set(self.function, asked);
            }
            if next.state() == current.state() {
                return Ok(Some(current));
            }
            match self.cluster.swap_changes(&current, &next).await {
                Err(ClusterError::Conflict(_)) => {}
                Ok(written) => {
                    crate::embedded_metrics::report(&current, &written, self.now());
                    return Ok(Some(written));
                }
                failed => return unless_gone(failed),
            }
            match self.cluster.look::<K>(&Look::at(seen)).await? {
                Some(fresh) if fresh.meta().generation == seen.meta().generation => current = fresh,
                _ => return Ok(None),
            }
        }
        Err(ClusterError::Conflict(format!(
            "{} {} keeps changing",
            K::KIND,
            seen.name_any()
        )))
    }

    /// Asks `function` to look at `object` now.
    pub async fn wake<K: Managed>(
        &self,
        object: &K,
        function: Function,
    ) -> Result<(), ClusterError> {
        self.wake_at(object, function, self.now()).await
    }

    pub async fn wake_at<K: Managed>(
        &self,
        object: &K,
        function: Function,
        at: jiff::Timestamp,
    ) -> Result<(), ClusterError> {
        let patch = json!({ "status": { "wakeAt": { function.name(): at } } });
        unless_gone(self.cluster.patch_status(object, patch).await).map(drop)
    }

    /// Records a Kubernetes Event. Status holds the same facts, so a failure is only logged.
    pub async fn record_event<K: Managed>(
        &self,
        about: &K,
        r#type: EventType,
        reason: &str,
        message: &str,
    ) {
        let reporter = format!("{}/{}", names::GROUP, self.function);
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", names::dns_label(&about.name_any(), "event"))),
                // Kubernetes keeps the Events of cluster-scoped objects in `default`.
                namespace: Some(about.namespace().unwrap_or_else(|| "default".into())),
                ..ObjectMeta::default()
            },
            involved_object: about.object_ref(&()),
            type_: Some(r#type.to_string()),
            reason: Some(reason.to_owned()),
            message: Some(
                Redacted::new(message)
                    .truncated(MAX_EVENT_BYTES)
                    .to_string(),
            ),
            source: Some(EventSource {
                component: Some(reporter.clone()),
                host: None,
            }),
            reporting_component: Some(reporter),
            first_timestamp: Some(Time(self.now())),
            last_timestamp: Some(Time(self.now())),
            count: Some(1),
            ..Event::default()
        };
        if let Err(error) = self.cluster.create(&event).await {
            tracing::warn!(reason, error = %Redacted::new(error.to_string()), "could not record an Event");
        }
    }
}
