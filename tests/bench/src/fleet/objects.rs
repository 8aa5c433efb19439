//! Workloads, pods and Warning Events of the size and wording that real clusters have.

use jiff::Timestamp;
use serde_json::{Value, json};
use stanch_api::names::sha256_hex;

const TEAMS: [&str; 10] = [
    "billing", "catalog", "checkout", "identity", "ledger", "mailer", "media", "search",
    "shipping", "support",
];
const ROLES: [&str; 4] = ["api", "worker", "gateway", "indexer"];

/// Reason and message. NAME, IP, HASH and NUMBER differ from one Event to the next.
pub const WARNINGS: [(&str, &str); 11] = [
    (
        "BackOff",
        "Back-off restarting failed container app in pod NAME",
    ),
    (
        "Unhealthy",
        "Readiness probe failed: Get \"http://IP:8080/ready\": dial tcp IP:8080: connect: connection refused",
    ),
    (
        "Unhealthy",
        "Liveness probe failed: HTTP probe failed with statuscode: 503",
    ),
    (
        "FailedScheduling",
        "0/NUMBER nodes are available: 3 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, NUMBER Insufficient memory. preemption: 0/NUMBER nodes are available: NUMBER No preemption victims found for incoming pod.",
    ),
    (
        "FailedMount",
        "MountVolume.SetUp failed for volume \"settings\" : failed to sync configmap cache: timed out waiting for the condition",
    ),
    (
        "Failed",
        "Failed to pull image \"registry.example.com/platform/proxy:2.11.0\": rpc error: code = DeadlineExceeded desc = failed to copy: read tcp IP:NUMBER->198.51.100.7:443: i/o timeout",
    ),
    (
        "FailedCreatePodSandBox",
        "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox \"HASH\": plugin type=\"cni\" failed (add): failed to assign an IP address to container",
    ),
    (
        "FailedKillPod",
        "error killing pod: failed to \"KillContainer\" for \"app\" with KillContainerError: \"rpc error: code = DeadlineExceeded desc = context deadline exceeded\"",
    ),
    (
        "DNSConfigForming",
        "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: IP 10.0.0.2 10.0.0.3",
    ),
    ("FailedPreStopHook", "PreStopHook failed"),
    UPSTREAM_LOST,
];
/// No status can contradict it, so every one of them counts.
pub const UPSTREAM_LOST: (&str, &str) = (
    "UpstreamUnreachable",
    "dial tcp IP:5432: i/o timeout after NUMBERms",
);

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    let found = object.pointer(pointer).and_then(Value::as_str);
    found.unwrap_or_default()
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Stands until the API server gives a real one.
fn uid(seed: &str) -> String {
    let hex = sha256_hex(seed.as_bytes());
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|part| &hex[part])
        .join("-")
}

/// In the letters of Kubernetes' generated names.
fn suffix(seed: &str, length: usize) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let hex = sha256_hex(seed.as_bytes());
    let pairs = hex.as_bytes().chunks(2).take(length);
    let letter = |pair: &[u8]| (usize::from(pair[0]) * 16 + usize::from(pair[1])) % LETTERS.len();
    pairs
        .map(|pair| char::from(LETTERS[letter(pair)]))
        .collect()
}

pub fn workload_name(index: usize) -> String {
    let (team, role) = (TEAMS[index % TEAMS.len()], ROLES[index / 10 % ROLES.len()]);
    format!("{team}-{role}{index}")
}

pub fn deployment(namespace: &str, name: &str, replicas: usize) -> Value {
    let labels = json!({ "app": name, "app.kubernetes.io/part-of": namespace, "app.kubernetes.io/version": "3.18.2" });
    let probe = |path| json!({ "httpGet": { "path": path, "port": 8080 }, "periodSeconds": 10 });
    let variables = ["LOG_LEVEL", "DATABASE_HOST", "CACHE_HOST", "QUEUE_NAME", "OTEL_SERVICE_NAME"]
        .map(|variable| json!({ "name": variable, "value": format!("{name}.{namespace}.svc.cluster.local") }));
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": name, "namespace": namespace, "labels": labels },
        "spec": {
            "replicas": replicas,
            "selector": { "matchLabels": { "app": name } },
            "template": {
                "metadata": { "labels": labels, "annotations": { "prometheus.io/scrape": "true", "checksum/settings": sha256_hex(name.as_bytes()) } },
                "spec": {
                    "nodeName": "node-1",
                    "containers": [{
                        "name": "app", "image": format!("registry.example.com/{namespace}/{name}:3.18.2"),
                        "ports": [{ "name": "http", "containerPort": 8080 }], "env": variables,
                        "resources": { "requests": { "cpu": "10m", "memory": "64Mi" }, "limits": { "memory": "256Mi" } },
                        "readinessProbe": probe("/ready"), "livenessProbe": probe("/live"),
                    }],
                },
            },
        },
    })
}

fn owned_by(owner: &Value, api_version: &str, kind: &str, length: usize, index: usize) -> Value {
    let (metadata, of) = (&owner["metadata"], text(owner, "/metadata/name"));
    let name = format!("{of}-{}", suffix(&format!("{of}/{index}"), length));
    let owner_uid = metadata["uid"]
        .as_str()
        .map_or_else(|| uid(of), str::to_owned);
    json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {
            "name": name, "namespace": metadata["namespace"], "labels": metadata["labels"],
            "ownerReferences": [{ "apiVersion": "apps/v1", "kind": owner["kind"], "name": of, "uid": owner_uid, "controller": true }],
        },
    })
}

pub fn replica_set(deployment: &Value) -> Value {
    let (mut set, spec) = (
        owned_by(deployment, "apps/v1", "ReplicaSet", 10, 0),
        &deployment["spec"],
    );
    let (_, hash) = text(&set, "/metadata/name")
        .rsplit_once('-')
        .unwrap_or_default();
    let hash = hash.to_owned();
    set["metadata"]["labels"]["pod-template-hash"] = hash.into();
    set["spec"] = json!({ "replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"] });
    set
}

pub fn pod(replica_set: &Value, index: usize) -> Value {
    let (mut pod, template) = (
        owned_by(replica_set, "v1", "Pod", 5, index),
        &replica_set["spec"]["template"],
    );
    pod["metadata"]["annotations"] = template["metadata"]["annotations"].clone();
    pod["spec"] = template["spec"].clone();
    pod
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Running,
    CrashLooping,
    OomKilled,
}

pub fn pod_status(pod: &Value, health: Health) -> Value {
    let (is_ready, now) = (health == Health::Running, now());
    let id = format!(
        "containerd://{}",
        sha256_hex(text(pod, "/metadata/name").as_bytes())
    );
    let ended = |code, reason| json!({ "terminated": { "exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now, "containerID": id } });
    let backing_off = json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "back-off 10s restarting failed container=app" } });
    let (state, last, restarts) = match health {
        Health::Running => (json!({ "running": { "startedAt": now } }), json!({}), 0),
        Health::CrashLooping => (backing_off, ended(1, "Error"), 6),
        Health::OomKilled => (backing_off, ended(137, "OOMKilled"), 1),
    };
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|kind| {
        let holds = is_ready || !kind.ends_with("Ready");
        json!({ "type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now })
    });
    let image = text(pod, "/spec/containers/0/image");
    json!({
        "phase": "Running", "conditions": conditions, "startTime": now,
        "containerStatuses": [{
            "name": "app", "ready": is_ready, "started": is_ready, "restartCount": restarts, "state": state, "lastState": last,
            "image": image, "imageID": format!("{image}@sha256:{}", sha256_hex(image.as_bytes())), "containerID": id,
        }],
    })
}

/// The `index`th Event about a pod.
pub fn warning(pod: &Value, index: usize, (reason, wording): (&str, &str)) -> Value {
    let (pod_name, namespace) = (
        text(pod, "/metadata/name"),
        text(pod, "/metadata/namespace"),
    );
    let hash = sha256_hex(format!("{pod_name}/{index}").as_bytes());
    let byte = |at: usize| u8::from_str_radix(&hash[at..at + 2], 16).unwrap_or_default();
    let pod_uid = pod["metadata"]["uid"]
        .as_str()
        .map_or_else(|| uid(pod_name), str::to_owned);
    let message = wording
        .replace("NAME", &format!("{pod_name}_{namespace}({pod_uid})"))
        .replace("IP:", &format!("10.244.{}.{}:", byte(0), byte(2)))
        .replace(": IP", &format!(": 10.96.{}.{}", byte(0), byte(2)))
        .replace("NUMBER", &(u32::from(byte(4)) + 4).to_string())
        .replace("HASH", &hash);
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": { "name": format!("{pod_name}.{}", &hash[..16]), "namespace": namespace },
        "involvedObject": { "apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod_name, "uid": pod_uid, "fieldPath": "spec.containers{app}" },
        "type": "Warning", "reason": reason, "message": message, "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
        "source": { "component": "kubelet", "host": "node-1" }, "reportingComponent": "kubelet", "reportingInstance": "node-1",
    })
}
