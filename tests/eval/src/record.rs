//! Saving a scenario's watch streams, in the form that the forwarder's tests play back.

use std::{collections::BTreeSet, fs::File, io::Write, path::Path, pin::pin};

use anyhow::{Context, Result};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use crate::observe::{Case, namespace_of};

const KINDS: [(&str, &str); 9] = [
    ("", "Node"),
    ("", "Pod"),
    ("", "Event"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
];

/// Records the case's namespace while `work` lasts, and also the node if the case has it to itself.
pub async fn during<T>(
    client: &Client,
    folder: &Path,
    (index, scenario): Case<'_>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let path = folder.join(format!("{}.jsonl.gz", scenario.name));
    let file = std::fs::create_dir_all(folder).and_then(|()| File::create(&path));
    let file = file.with_context(|| path.display().to_string())?;
    let mut file = GzEncoder::new(file, Compression::best());
    let namespace = namespace_of(index);
    let is_its = |object: &Value| {
        let of_node = object["kind"] == "Node" || object["involvedObject"]["kind"] == "Node";
        object["metadata"]["namespace"] == *namespace || (of_node && scenario.runs_alone())
    };
    let mut changes = stream::select_all(KINDS.map(|(group, kind)| watch(client, group, kind)));
    let (mut known, mut work) = (BTreeSet::new(), pin!(work));
    loop {
        let (is_deleted, object) = tokio::select! {
            done = &mut work => {
                // Some faults are made by time alone, so the file says when the watch ended.
                let end = json!({ "at": Timestamp::now(), "type": "BOOKMARK", "object": {} });
                writeln!(file, "{end}")?;
                file.finish()?;
                return done;
            }
            change = changes.next() => change.context("the watches ended")??,
        };
        if is_its(&object) {
            let r#type = match known.insert(object["metadata"]["uid"].to_string()) {
                _ if is_deleted => "DELETED",
                true => "ADDED",
                false => "MODIFIED",
            };
            let line = json!({ "at": Timestamp::now(), "type": r#type, "object": object });
            writeln!(file, "{line}")?;
        }
    }
}

/// Each state of each object of a kind, and whether it was its last.
fn watch(
    client: &Client,
    group: &str,
    kind: &str,
) -> stream::BoxStream<'static, watcher::Result<(bool, Value)>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let events = watcher(api, watcher::Config::default());
    let events = events.modify(|object| object.metadata.managed_fields = None);
    let changes = events.try_filter_map(move |event| {
        let change = match event {
            watcher::Event::Apply(object) | watcher::Event::InitApply(object) => {
                Some((false, object))
            }
            watcher::Event::Delete(object) => Some((true, object)),
            watcher::Event::Init | watcher::Event::InitDone => None,
        };
        std::future::ready(Ok(change.map(|(is_deleted, object)| {
            // The items of a list do not say what they are.
            let mut object = json!(object);
            object["apiVersion"] = resource.api_version.as_str().into();
            object["kind"] = resource.kind.as_str().into();
            (is_deleted, object)
        })))
    });
    changes.boxed()
}
