//! Following one kind of object for ever: a page at a time, and past any object that does not decode.

use std::{borrow::Cow, fmt::Debug};

use futures::StreamExt;
use jiff::SignedDuration;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::{DynamicResourceScope, GroupVersionKind},
    runtime::watcher::{self, Error, Event},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use stanch_redact::Redacted;

use crate::Forwarder;

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
/// Also how soon a kind that is installed later, such as Flux's, is noticed.
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(15);

pub struct Target {
    pub resource: ApiResource,
    pub namespace: Option<&'static str>,
    pub fields: Option<String>,
    /// A page is the most that is ever held whole.
    pub page_size: u32,
    /// The cluster need not serve the kind.
    pub optional: bool,
}

impl Target {
    pub fn new(api_version: &str, kind: &str, page_size: u32) -> Self {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        Self {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
            namespace: None,
            fields: None,
            page_size,
            optional: false,
        }
    }
}

/// An object as kube's watcher needs it, of which only `T`'s fields are decoded.
#[derive(Clone, Debug)]
struct Trimmed<T> {
    metadata: ObjectMeta,
    body: Option<T>,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Trimmed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        struct Head {
            metadata: Version,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: Option<String>,
        }
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let head: Head = serde_json::from_str(text).unwrap_or_default();
        Ok(Self {
            metadata: ObjectMeta {
                resource_version: head.metadata.resource_version,
                ..ObjectMeta::default()
            },
            body: serde_json::from_str(text).ok(),
        })
    }
}

impl<T> Resource for Trimmed<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Forwarder {
    /// Calls `on` for every object and every change. It lists again whenever the watch has expired.
    pub(crate) async fn follow<T>(&self, target: Target, mut on: impl FnMut(Event<T>))
    where
        T: DeserializeOwned + Clone + Debug + Send + 'static,
    {
        let (client, kind) = (self.cluster.client().clone(), &target.resource.kind);
        let api: Api<Trimmed<T>> = match target.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &target.resource),
            None => Api::all_with(client, &target.resource),
        };
        let config = watcher::Config {
            field_selector: target.fields.clone(),
            ..watcher::Config::default().page_size(target.page_size)
        };
        let start = || watcher::watcher(api.clone(), config.clone()).boxed();
        let metrics = self.metrics.of_watch(kind, target.optional);
        let (mut events, mut retry) = (start(), FIRST_RETRY);
        while let Some(event) = events.next().await {
            let error = match event {
                Ok(Event::Init) => {
                    on(Event::Init);
                    continue;
                }
                Ok(event) => {
                    retry = FIRST_RETRY;
                    match decoded(event) {
                        Some(Event::InitDone) => {
                            on(Event::InitDone);
                            metrics.listed.set(1);
                        }
                        Some(event) => {
                            metrics.objects.inc();
                            on(event);
                        }
                        None if metrics.undecodable.inc() == 0 => {
                            tracing::warn!(kind, "skipping objects that cannot be decoded");
                        }
                        None => {}
                    }
                    continue;
                }
                Err(error) => error,
            };
            let code = match &error {
                Error::InitialListFailed(kube::Error::Api(status))
                | Error::WatchStartFailed(kube::Error::Api(status))
                | Error::WatchError(status) => Some(status.code),
                _ => None,
            };
            if !(target.optional && code == Some(404)) {
                metrics.errors.inc();
                tracing::warn!(kind, error = %Redacted::new(error.to_string()), "the watch failed; trying again");
            }
            // The kind was removed, or the version is too old or, after a restore of etcd, too new.
            if matches!(code, Some(404 | 410 | 504)) {
                events = start();
            }
            self.clock.sleep_until(self.clock.now() + retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }
}

fn decoded<T>(event: Event<Trimmed<T>>) -> Option<Event<T>> {
    Some(match event {
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
        Event::InitApply(object) => Event::InitApply(object.body?),
        Event::Apply(object) => Event::Apply(object.body?),
        Event::Delete(object) => Event::Delete(object.body?),
    })
}
