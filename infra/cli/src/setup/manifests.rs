//! The chart's plain manifests. `manifests` links to their folder, so that `cargo package` takes them.

use kube::{
    api::{ApiResource, DeleteParams, DynamicObject, GetParams, Patch, PatchParams},
    core::{GroupVersionKind, Request, Resource},
};
use serde_json::Value;
use stanch_api::{crds, names};
use stanch_runtime::{Cluster, ClusterError};

/// Under another name, a chart that took these objects over could never change their fields.
const FIELD_MANAGER: &str = "helm";

fn parse(files: &[&str]) -> Vec<Value> {
    let documents =
        |file: &&str| serde_saphyr::from_multiple(file).expect("the chart's files are YAML");
    files.iter().flat_map(documents).collect()
}

pub fn roles() -> Vec<Value> {
    parse(&[
        include_str!("../../manifests/rbac.yaml"),
        include_str!("../../manifests/responder-role.yaml"),
    ])
}

pub fn admission_policies() -> Vec<Value> {
    parse(&[
        include_str!("../../manifests/admission-policy.yaml"),
        include_str!("../../manifests/config-map-policy.yaml"),
    ])
}

pub fn defaults() -> Vec<Value> {
    parse(&[include_str!("../../manifests/defaults.yaml")])
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn requests(object: &Value) -> Request {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let mut resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    // Not every plural of Stanch's follows from its kind.
    if group == names::GROUP
        && let Some(crd) = (crds::all().iter()).find(|crd| crd["spec"]["names"]["kind"] == kind)
    {
        text(&crd["spec"]["names"]["plural"]).clone_into(&mut resource.plural);
    }
    let namespace = object["metadata"]["namespace"].as_str();
    Request::new(DynamicObject::url_path(&resource, namespace))
}

fn unless_absent(reply: Result<Value, ClusterError>) -> Result<Option<Value>, ClusterError> {
    match reply {
        Err(ClusterError::NotFound(_) | ClusterError::NotServed(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// The cluster's object of the same kind and name.
pub async fn live(cluster: &Cluster, object: &Value) -> Result<Option<Value>, ClusterError> {
    let request = requests(object).get(name(object), &GetParams::default())?;
    unless_absent(cluster.send(request).await)
}

pub async fn apply(cluster: &Cluster, object: &Value) -> Result<(), ClusterError> {
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let request = requests(object).patch(name(object), &params, &Patch::Apply(object))?;
    cluster.send_for_text(request).await.map(drop)
}

pub async fn delete(cluster: &Cluster, object: &Value) -> Result<(), ClusterError> {
    let request = requests(object).delete(name(object), &DeleteParams::background())?;
    unless_absent(cluster.send(request).await).map(drop)
}
