//! The sandbox's own tests: the scenarios can be trusted only as far as it behaves as stated.

mod cleanup;
mod cluster;
mod delivery;
mod gitea;
mod helm;
mod lambda;
mod node;
mod services;

use anyhow::{Result, ensure};
use serde_json::Value;
use stanch_sandbox::{Cluster, eventually};

/// Waits until the field at `pointer` has this value, and returns the object.
async fn until(
    cluster: &Cluster,
    [api_version, kind, namespace, name]: [&str; 4],
    pointer: &str,
    wanted: impl Into<Value>,
) -> Result<Value> {
    let wanted = wanted.into();
    eventually(
        &format!("{kind} {name} has {pointer} = {wanted}"),
        || async {
            let object = cluster.get(api_version, kind, namespace, name).await?;
            ensure!(
                object.pointer(pointer) == Some(&wanted),
                "its status is {}",
                object["status"]
            );
            Ok(object)
        },
    )
    .await
}

/// The Deployment `shop/checkout`, whose container needs 300Mi.
fn deployment(limit: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: checkout, namespace: shop}}
spec:
  selector: {{matchLabels: {{app: checkout}}}}
  template:
    metadata:
      labels: {{app: checkout}}
      annotations: {{sandbox.stanch.dev/behaviour: 'needsMemory: 300Mi'}}
    spec:
      containers:
        - name: app
          image: registry.example.com/checkout:1
          resources:
            limits:
              memory: {limit}
"
    )
}

const CHECKOUT: [&str; 4] = ["apps/v1", "Deployment", "shop", "checkout"];
const LIMIT: &str = "/spec/template/spec/containers/0/resources/limits/memory";
