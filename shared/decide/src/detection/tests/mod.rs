//! Detection from end to end, on objects held in memory.

mod classes;
mod episodes;
mod fingerprints;
mod kubelet;
mod owners;
mod pods;
mod storms;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use stanch_api::{
    Decision, DetectionPolicySpec, Incident, IncidentPhase, Managed, Severity, SignalClass,
    Verdict, names,
};

use super::{
    episode::{self, Step},
    replay::{self, Dump},
    seen::Seen,
    storm,
};

const START: i64 = 1_800_000_000;
const HASH: &str = "7d9f8b6c54";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

fn uid(name: &str) -> String {
    let hash = names::sha256_hex(name.as_bytes());
    [
        &hash[..8],
        &hash[8..12],
        &hash[12..16],
        &hash[16..20],
        &hash[20..32],
    ]
    .join("-")
}

/// Merges `more` into `base`, as a JSON merge patch does.
fn with(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = with(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

fn object(api_version: &str, kind: &str, name: &str, more: Value) -> Value {
    let metadata = json!({ "name": name, "namespace": "shop", "uid": uid(name), "creationTimestamp": at(-3600) });
    with(
        json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata }),
        more,
    )
}

fn owned_by(owner: &Value, object: Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference = json!({ "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true });
    with(
        object,
        json!({ "metadata": { "ownerReferences": [reference] } }),
    )
}

fn pod_spec(limit: &str) -> Value {
    json!({ "containers": [{ "name": "app", "image": "shop/web:2", "resources": { "limits": { "memory": limit } } }] })
}

fn deployment(replicas: u32, ready: u32) -> Value {
    let spec = json!({ "replicas": replicas, "template": { "spec": pod_spec("256Mi") } });
    object(
        "apps/v1",
        "Deployment",
        "web",
        json!({ "spec": spec, "status": { "replicas": replicas, "readyReplicas": ready } }),
    )
}

fn replica_set() -> Value {
    let spec = json!({ "spec": deployment(1, 1)["spec"] });
    owned_by(
        &deployment(1, 1),
        object("apps/v1", "ReplicaSet", &format!("web-{HASH}"), spec),
    )
}

/// A pod of the Deployment, which started an hour ago, with this status for its container.
fn pod(number: u32, container: Value) -> Value {
    let container = with(json!({ "name": "app" }), container);
    let status =
        json!({ "phase": "Running", "startTime": at(-3600), "containerStatuses": [container] });
    let spec = with(pod_spec("256Mi"), json!({ "nodeName": "n1" }));
    owned_by(
        &replica_set(),
        object(
            "v1",
            "Pod",
            &format!("web-{HASH}-{number:05}"),
            json!({ "spec": spec, "status": status }),
        ),
    )
}

fn running(since: i64, ready: bool) -> Value {
    json!({ "ready": ready, "started": true, "state": { "running": { "startedAt": at(since) } } })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({ "state": { "waiting": { "reason": reason, "message": message } } })
}

fn ended(reason: &str, code: i32, second: i64) -> Value {
    json!({ "terminated": { "reason": reason, "exitCode": code, "finishedAt": at(second) } })
}

fn backing_off(reason: &str, code: i32, second: i64) -> Value {
    with(
        waiting("CrashLoopBackOff", ""),
        json!({ "restartCount": 1, "lastState": ended(reason, code, second) }),
    )
}

fn restarted(reason: &str, code: i32, second: i64) -> Value {
    with(
        running(second + 1, true),
        json!({ "restartCount": 1, "lastState": ended(reason, code, second) }),
    )
}

/// A Warning that began a minute before the start and last occurred at it.
fn event(about: &Value, reason: &str, message: &str, count: u32) -> Value {
    let metadata = &about["metadata"];
    let mut involved = json!({ "apiVersion": about["apiVersion"], "kind": about["kind"], "name": metadata["name"], "uid": metadata["uid"] });
    involved["namespace"] = metadata["namespace"].as_str().unwrap_or_default().into();
    if matches!(reason, "BackOff" | "Unhealthy" | "Failed") {
        involved["fieldPath"] = "spec.containers{app}".into();
    }
    json!({
        "kind": "Event", "type": "Warning", "involvedObject": involved, "reason": reason, "message": message,
        "metadata": { "namespace": metadata["namespace"].as_str().unwrap_or("default"), "uid": uid(&format!("{metadata}{message}")) },
        "count": count, "firstTimestamp": at(-60), "lastTimestamp": at(0),
    })
}

fn dump(objects: &[Value]) -> Dump {
    let mut dump = Dump::default();
    for object in objects.iter().cloned() {
        if object["kind"] == "Event" {
            dump.events.push(serde_json::from_value(object).unwrap());
        } else {
            let [api_version, kind] =
                ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
            dump.objects
                .push(Seen::decode(api_version, kind, &object).unwrap());
        }
    }
    dump
}

/// `detect`, with its incidents in a list.
#[derive(Default)]
struct Detector {
    incidents: Vec<Incident>,
    policy: DetectionPolicySpec,
    second: i64,
    /// How long signals spend in the queue.
    delay: i64,
}

impl Detector {
    fn seeing(objects: &[Value]) -> Self {
        let mut detector = Self::default();
        detector.see(objects);
        detector
    }

    /// Takes in every symptom of these objects, beside a Deployment that has three of four pods ready.
    fn see(&mut self, objects: &[Value]) -> &mut Self {
        let all = [&[deployment(4, 3), replica_set()], objects].concat();
        let (signals, snapshot) = dump(&all).signals(at(self.second));
        let now = at(self.second + self.delay);
        for fault in replay::faults(&signals, &snapshot, self.policy.clone(), now) {
            let fault = self.folded(fault, now);
            let index = match episode::step(&fault, &self.incidents, now) {
                Step::Skip => continue,
                Step::Count(index) => index,
                Step::Open(incident) => {
                    self.incidents.push(*incident);
                    self.incidents.len() - 1
                }
            };
            let others = self.incidents.clone();
            episode::count_into(
                &mut self.incidents[index],
                &fault,
                &others,
                SignedDuration::from_mins(30),
                now,
            );
        }
        self
    }

    fn folded(&self, fault: super::Fault, now: Timestamp) -> super::Fault {
        let is_minor = |incident: &&Incident| {
            incident.state().severity == Some(Severity::Low) && !incident.state().phase.is_closed()
        };
        let open = self.incidents.iter().filter(is_minor).count();
        let folded = storm::fold(&fault, open, "");
        match folded.filter(|_| storm::may_fold(&fault, &self.incidents, now)) {
            Some(folded) => storm::widen(folded, &self.incidents, open, "", now),
            None => fault,
        }
    }

    fn at(&mut self, second: i64) -> &mut Self {
        self.second = second;
        self
    }

    fn resolve(&mut self, decision: Decision) -> &mut Self {
        let status = self.incidents.last_mut().unwrap().state_mut();
        status.phase = IncidentPhase::Resolved;
        status.verdict = Some(Verdict {
            decision,
            by: None,
            note: None,
        });
        status.resolved_at = Some(Time(at(self.second)));
        self
    }

    /// The class and count of each incident.
    fn summary(&self) -> Vec<(SignalClass, u64)> {
        let one = |incident: &Incident| {
            (
                incident.spec.signal_class.unwrap(),
                incident.state().count.unwrap(),
            )
        };
        self.incidents.iter().map(one).collect()
    }

    fn severity(&self) -> Severity {
        self.incidents[0].state().severity.unwrap()
    }
}
