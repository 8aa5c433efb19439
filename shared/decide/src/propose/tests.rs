//! What the proposing rules conclude, and what verification makes of it, with no cluster.

use serde_json::{Value, from_value, json};

use super::*;
use crate::{
    evidence::Event,
    remediation::checks::{self, Subject},
    triage::tests::{at, incident},
    workload::{Autoscaler, Revision, Workload},
};

fn memory(limit: &str, request: &str) -> Value {
    let part = |size: &str| {
        if size.is_empty() {
            json!({})
        } else {
            json!({ "memory": size })
        }
    };
    json!({ "limits": part(limit), "requests": part(request) })
}

pub(super) fn spec(limit: &str) -> Value {
    json!({ "nodeName": "n1", "containers": [{ "name": "app", "image": "web:2", "resources": memory(limit, "1Mi") }] })
}

fn with_pod_resources(mut spec: Value, limit: &str, request: &str) -> Value {
    spec["resources"] = memory(limit, request);
    spec
}

pub(super) fn ended(reason: &str, code: i32, second: i64) -> Value {
    let finished = at(0) + SignedDuration::from_secs(second);
    json!({ "terminated": { "reason": reason, "exitCode": code, "finishedAt": finished } })
}

pub(super) fn pod(spec: &Value, mut status: Value) -> Value {
    status["name"] = "app".into();
    let ready = if status["ready"] == true {
        "True"
    } else {
        "False"
    };
    json!({
        "metadata": { "name": "api-1", "generation": 1, "labels": { "pod-template-hash": "new" } }, "spec": spec,
        "status": { "containerStatuses": [status], "conditions": [{ "type": "Ready", "status": ready }] },
    })
}

pub(super) fn killed(spec: &Value) -> Value {
    pod(
        spec,
        json!({ "restartCount": 1, "lastState": ended("OOMKilled", 137, 0) }),
    )
}

pub(super) fn target(template: &Value, pods: &[Value]) -> Target {
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "api", "namespace": "shop" },
        "spec": { "template": { "spec": template } }, "status": { "replicas": 1, "updatedReplicas": 1 },
    });
    let mut workload = Workload::from_object(&object).unwrap();
    workload.pods = from_value(json!(pods)).unwrap();
    Target {
        workload: Some(workload),
        ..Target::bare(object)
    }
}

fn remedy_of(
    incident: &Incident,
    target: &Target,
    node_events: Vec<Event>,
) -> Result<Remedy, NoRemedy> {
    let policy = json!({ "metadata": { "name": "all" }, "spec": {
        "requestNamespaces": ["shop"], "targets": { "namespaces": ["shop"] },
        "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
        "actions": [
            { "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "1Mi", "max": "1Gi" } },
            { "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "max": 20 } },
            { "type": "RollbackImage", "rollbackImage": {} },
        ],
    } });
    Situation {
        incident,
        investigation: &InvestigationPolicySpec::default(),
        choice: &Choice::Rule,
        target,
        policies: &[from_value(policy).unwrap()],
        requests: &[],
        incidents: &[],
        memory: &MemoryFacts {
            node_events,
            ..MemoryFacts::default()
        },
        delivery_delay: None,
        now: at(1),
    }
    .remedy()
}

pub(super) fn about(class: &str) -> Incident {
    let mut incident = incident("api", class, "High");
    incident.spec.container = Some("app".into());
    incident
}

/// The cause, and then the change or else the next step.
fn said(remedy: &Remedy) -> String {
    let change = remedy
        .request
        .as_ref()
        .map(|request| format!("=> {}", request.action));
    format!(
        "{} {}",
        remedy.cause,
        change.as_ref().unwrap_or(&remedy.next_step)
    )
}

#[track_caller]
fn assert_says(template: &Value, pod: &Value, parts: &[&str]) {
    let target = target(template, std::slice::from_ref(pod));
    let said = said(&remedy_of(&about("Memory"), &target, Vec::new()).unwrap());
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
}

#[test]
fn a_childs_kill_is_named_raised_and_fails_verification() {
    let child = |limit| {
        pod(
            &spec(limit),
            json!({ "restartCount": 1, "lastState": ended("OOMKilled", 1, 0) }),
        )
    };
    assert_says(
        &spec("64Mi"),
        &child("64Mi"),
        &[
            "child process",
            "code 1",
            "=> memory limit of app: 64Mi → 96Mi",
        ],
    );

    let remedy = remedy_of(
        &about("Memory"),
        &target(&spec("64Mi"), &[child("64Mi")]),
        Vec::new(),
    );
    let subject = Subject {
        action: &remedy.unwrap().request.unwrap().action,
        target: &target(&spec("96Mi"), &[child("96Mi")]),
        delivered_at: at(0),
        backlog_peak: None,
        neighbours: &[],
    };
    let (_, why) = subject.run(VerificationCheck::NoNewOOMKills).unwrap_err();
    assert_eq!(why.reason, Reason::KilledAgain);
}

#[test]
fn the_node_is_blamed_only_for_a_kill_that_its_event_can_be_tied_to() {
    let event = |reason: &str, node: &str, second: i64| Event {
        name: node.into(),
        reason: reason.into(),
        message: "System OOM encountered, victim process: app, pid: 4837".into(),
        last_seen: at(0) + SignedDuration::from_secs(second),
        ..Event::default()
    };
    let oom = |second| event("SystemOOM", "n1", second);
    for (events, pods, is_the_nodes) in [
        (vec![oom(-1)], 1, true),
        (vec![oom(-60)], 1, false),
        (vec![event("SystemOOM", "n2", 0)], 1, false),
        (vec![oom(-83), oom(0)], 1, false),
        (vec![oom(0), event("Starting", "n1", 1)], 1, false),
        (vec![oom(0)], 2, false),
    ] {
        let target = target(&spec("64Mi"), &vec![killed(&spec("64Mi")); pods]);
        let remedy = remedy_of(&about("Memory"), &target, events.clone()).unwrap();
        let found = (
            remedy.cause.contains("the node n1"),
            remedy.request.is_none(),
            remedy.awaits_evidence,
        );
        assert_eq!(
            found,
            (is_the_nodes, is_the_nodes, is_the_nodes),
            "{events:?}"
        );
    }
}

#[test]
fn a_pods_own_limit_is_named_and_raised_and_never_left_below_a_containers() {
    let mut shared = with_pod_resources(spec("96Mi"), "100Mi", "16Mi");
    let cache = json!({ "name": "cache", "resources": memory("96Mi", "1Mi") });
    shared["containers"].as_array_mut().unwrap().push(cache);
    let mut follows = with_pod_resources(spec(""), "1Gi", "64Mi");
    follows["containers"][0]["resources"] = memory("64Mi", "");
    for (spec, parts) in [
        (
            with_pod_resources(spec(""), "64Mi", "16Mi"),
            [
                "pod-level memory limit of 64Mi",
                "=> memory limit of the pod: 64Mi → 96Mi",
            ],
        ),
        (
            with_pod_resources(spec(""), "64Mi", "64Mi"),
            [
                "pod-level",
                "=> memory limit and request of the pod: 64Mi → 96Mi",
            ],
        ),
        (
            shared,
            [
                "share a pod-level memory limit of 100Mi",
                "=> memory limit of the pod: 100Mi → 150Mi",
            ],
        ),
        (
            with_pod_resources(spec("64Mi"), "1Gi", "16Mi"),
            [
                "its memory limit of 64Mi",
                "=> memory limit of app: 64Mi → 96Mi",
            ],
        ),
        (
            with_pod_resources(spec("96Mi"), "100Mi", "16Mi"),
            [
                "96Mi",
                "=> memory limit of app: 96Mi → 144Mi, and of the pod: 100Mi → 148Mi",
            ],
        ),
        (
            with_pod_resources(spec("600Mi"), "800Mi", "16Mi"),
            ["600Mi", "1100Mi is above the policy's max"],
        ),
        (
            follows,
            [
                "64Mi",
                "containers would request 96Mi, and the pod's own resources allow 64Mi",
            ],
        ),
    ] {
        assert_says(&spec, &killed(&spec), &parts);
    }
}

#[test]
fn a_raise_of_the_pods_limit_is_live_only_once_the_pod_has_it() {
    let of = |limit| with_pod_resources(spec(""), limit, "16Mi");
    let before = target(&of("64Mi"), &[killed(&of("64Mi"))]);
    let action = remedy_of(&about("Memory"), &before, Vec::new())
        .unwrap()
        .request
        .unwrap()
        .action;
    assert!(
        !checks::is_live(&action, &before)
            && !checks::is_live(&action, &target(&spec("96Mi"), &[]))
    );
    assert!(checks::is_live(&action, &target(&of("96Mi"), &[])));
}

#[test]
fn a_volume_in_memory_is_named_if_it_could_fill_the_limit() {
    for (size, is_named) in [(Value::Null, true), (json!("1Mi"), false)] {
        let mut spec = spec("64Mi");
        spec["volumes"] =
            json!([{ "name": "cache", "emptyDir": { "medium": "Memory", "sizeLimit": size } }]);
        spec["containers"][0]["volumeMounts"] = json!([{ "name": "cache", "mountPath": "/cache" }]);
        let remedy = remedy_of(
            &about("Memory"),
            &target(&spec, &[killed(&spec)]),
            Vec::new(),
        )
        .unwrap();
        assert_eq!(
            remedy.cause.contains("emptyDir cache"),
            is_named,
            "{}",
            remedy.cause
        );
    }
}

#[test]
fn a_kill_at_another_limit_is_put_down_to_a_resize_unless_a_rollout_is_under_way() {
    let mut resized = killed(&spec("64Mi"));
    assert_says(&spec("128Mi"), &resized, &["at admission"]);
    resized["metadata"]["generation"] = 2.into();
    assert_says(
        &spec("128Mi"),
        &resized,
        &["at 64Mi", "was resized in place", "Undo"],
    );
    assert_says(
        &spec("32Mi"),
        &resized,
        &["was resized in place", "Even 64Mi is too little"],
    );

    let mut rolling = target(&spec("128Mi"), &[resized]);
    rolling.workload.as_mut().unwrap().replicas.updated = 0;
    let remedy = remedy_of(&about("Memory"), &rolling, Vec::new()).unwrap();
    assert!(remedy.next_step.starts_with("Let the rollout finish") && remedy.awaits_evidence);
}

#[test]
fn a_limit_too_low_for_a_sandbox_is_raised_only_while_a_pod_waits_for_one() {
    let mut incident = incident("api", "Memory", "High");
    incident.spec.reason = crate::detection::LIMIT_TOO_LOW.into();
    let creating = json!({ "state": { "waiting": { "reason": "ContainerCreating" } } });
    let running = json!({ "ready": true, "state": { "running": {} } });
    let started_and_killed = json!({ "state": ended("OOMKilled", 137, 0) });
    for (limit, status, expected) in [
        ("4Mi", &creating, Some("=> memory limit of app: 4Mi → 6Mi")),
        ("2Mi", &creating, Some("no pod starts in less than 6Mi")),
        (
            "8Mi",
            &started_and_killed,
            Some("=> memory limit of app: 8Mi → 12Mi"),
        ),
        ("4Mi", &running, None),
        ("256Mi", &creating, None),
    ] {
        let target = target(&spec(limit), &[pod(&spec(limit), status.clone())]);
        let said = remedy_of(&incident, &target, Vec::new())
            .ok()
            .as_ref()
            .map(said);
        let is_right = said
            .as_ref()
            .zip(expected)
            .map(|(said, part)| said.contains(part));
        assert!(
            is_right.unwrap_or(said.is_none() && expected.is_none()),
            "{limit}: {said:?}"
        );
    }
}

#[test]
fn a_restarted_pod_that_has_forgotten_its_crash_does_not_count_as_working() {
    let running = |restarts: i32, minute: i64| json!({ "ready": true, "restartCount": restarts, "state": { "running": { "startedAt": at(minute) } } });
    let crashed = json!({ "restartCount": 2, "lastState": ended("Error", 2, 0) });
    for (other, expected) in [
        (running(1, 0), Ok(true)),
        (running(0, 0), Err(NoRemedy::NotYet)),
        (running(1, -30), Err(NoRemedy::NotYet)),
    ] {
        let new = spec("64Mi");
        let mut target = target(
            &new,
            &[pod(&new, crashed.clone()), pod(&new, other.clone())],
        );
        let revision = |number, name: &str, image: &str| {
            let mut spec = new.clone();
            spec["containers"][0]["image"] = image.into();
            let template = from_value(json!({ "spec": spec })).unwrap();
            Revision {
                number,
                created: at(number - 5),
                template,
                name: name.into(),
            }
        };
        let revisions = [
            revision(1, "api-old", "web:1"),
            revision(2, "api-new", "web:2"),
        ];
        target.workload.as_mut().unwrap().set_revisions(revisions);
        let remedy = remedy_of(&about("CrashLoop"), &target, Vec::new());
        assert_eq!(
            remedy.map(|remedy| remedy.request.is_some()),
            expected,
            "{other}"
        );
    }
}

#[test]
fn kedas_ceiling_counts_with_a_backlog_or_a_resource_trigger_while_the_hpa_is_active() {
    let queue = |average| json!({ "type": "External", "external": { "current": { "averageValue": average } } });
    let cpu = json!({ "type": "Resource", "resource": { "name": "cpu", "current": { "averageUtilization": 180 } } });
    let mut incident = incident("api", "Autoscaler", "Medium");
    incident.spec.subject.kind = "ScaledObject".into();
    for (metric, active, expected) in [
        (queue("250"), "True", Some(true)),
        (cpu.clone(), "True", Some(false)),
        (queue("0"), "True", None),
        (cpu, "False", None),
    ] {
        let object = json!({ "kind": "ScaledObject", "spec": { "maxReplicaCount": 4 } });
        let hpa = json!({ "status": { "currentReplicas": 4, "currentMetrics": [metric], "conditions": [
            { "type": "ScalingActive", "status": active },
            { "type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas" },
        ] } });
        let target = Target {
            autoscaler: Some(Autoscaler::keda(object.clone(), Some(hpa))),
            ..Target::bare(object)
        };
        let request = remedy_of(&incident, &target, Vec::new())
            .ok()
            .and_then(|remedy| remedy.request);
        let checks_backlog = request.map(|request| {
            request
                .verification
                .checks
                .contains(&VerificationCheck::QueueBacklogDecreasing)
        });
        assert_eq!(checks_backlog, expected, "{metric} {active}");
    }
}
