//! The safety rules as case tables, with no cluster.

mod admission;
mod claims;
mod conventions;
mod endings;
mod merging;
mod permission;
mod sequences;
mod stored;
mod verification;
mod world;

use serde_json::{Value, from_value, json};
use stanch_api::{Managed, Reason, RemediationPhase as Phase, RemediationRequest};

use super::Target;
use crate::{triage::tests::at, workload::Workload};

/// A raise of shop/api's memory limit from 256Mi to 384Mi, which has had this status since `minute`.
fn request(name: &str, minute: i64, status: Value) -> RemediationRequest {
    let mut request = crate::triage::tests::request(name, minute, status);
    request.metadata.uid = Some(name.into());
    request.metadata.namespace = Some("shop".into());
    request.spec.target_ref.namespace = Some("shop".into());
    request
}

fn pull_request(merge_commit: Option<&str>) -> Value {
    json!({ "number": 1, "url": "https://git.example.com/1", "headSHA": "abc", "mergeCommit": merge_commit })
}

fn deployment(limit: &str, replicas: u32, available: u32, container: &Value) -> Target {
    let spec = json!({ "containers": [{ "name": "app", "resources": { "limits": { "memory": limit }, "requests": { "memory": "1Mi" } } }] });
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "api" },
        "spec": { "replicas": replicas, "template": { "spec": spec } },
        "status": { "replicas": replicas, "updatedReplicas": replicas, "availableReplicas": available },
    });
    let ready = json!({ "type": "Ready", "status": if available > 0 { "True" } else { "False" } });
    let pod = json!({ "metadata": { "name": "api-1" }, "spec": spec, "status": { "conditions": [ready], "containerStatuses": [container] } });
    let mut workload = Workload::from_object(&object).unwrap();
    workload.pods = vec![from_value(pod).unwrap(); replicas as usize];
    Target {
        workload: Some(workload),
        ..Target::bare(object)
    }
}
