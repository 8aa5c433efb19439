//! Whether the CRDs, the admission policies and the pod are there.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::Value;
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_runtime::Cluster;

use super::{Checks, Health};
use crate::setup::manifests;

pub(super) const REINSTALL: &str =
    "run `helm upgrade`, or `stanch install` if Helm did not install Stanch";

/// The path of every field. The API server silently drops one that its CRD lacks.
fn fields(schema: &Value, path: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::from([path.to_owned()]);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        found.extend(fields(field, &format!("{path}.{name}")));
    }
    if let Some(items) = schema.get("items") {
        found.extend(fields(items, path));
    }
    found
}

pub(super) async fn crds(cluster: &Cluster) -> Checks {
    let wanted = stanch_api::crds::all();
    let live = try_join_all(wanted.iter().map(|crd| manifests::live(cluster, crd))).await?;
    for (wanted, live) in wanted.iter().zip(live) {
        let kind = manifests::text(&wanted["spec"]["names"]["kind"]);
        let of = |crd: &Value| {
            fields(
                &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
                kind,
            )
        };
        let served = live.as_ref().map(of).unwrap_or_default();
        if let Some(field) = of(wanted).difference(&served).next() {
            let message =
                format!("they lack {field}, so they are older than this program: {REINSTALL}");
            return Ok(vec![Health::Fault.of("CRDs", message)]);
        }
    }
    let message = format!("all {} have this version's fields", wanted.len());
    Ok(vec![Health::Ok.of("CRDs", message)])
}

pub(super) async fn admission_policies(cluster: &Cluster) -> Checks {
    const NAME: &str = "admission policies";
    for policy in manifests::admission_policies() {
        if manifests::live(cluster, &policy).await?.is_none() {
            let (kind, name) = (manifests::text(&policy["kind"]), manifests::name(&policy));
            let message = format!("the {kind} {name} is missing: {REINSTALL}");
            return Ok(vec![Health::Fault.of(NAME, message)]);
        }
    }
    Ok(vec![Health::Ok.of(NAME, "they are installed and bound")])
}

pub(super) async fn forwarder(cluster: &Cluster) -> Checks {
    const NAME: &str = "forwarder";
    let deployments: Vec<Deployment> = cluster
        .list(Some(SYSTEM_NAMESPACE), "app.kubernetes.io/part-of=stanch")
        .await?;
    let Some(deployment) = deployments.first() else {
        let message = "no Deployment runs it, so Stanch works only while `stanch run` does. The Helm chart adds one";
        return Ok(vec![Health::Warning.of(NAME, message)]);
    };
    let name = deployment.name_any();
    let ready = deployment
        .status
        .as_ref()
        .and_then(|status| status.ready_replicas);
    Ok(vec![if ready > Some(0) {
        Health::Ok.of(NAME, format!("the Deployment {name} is ready"))
    } else {
        let message = format!(
            "the Deployment {name} has no ready pod: `kubectl -n {SYSTEM_NAMESPACE} describe pods` and \
             `kubectl -n {SYSTEM_NAMESPACE} logs deploy/{name}` say why"
        );
        Health::Fault.of(NAME, message)
    }])
}
