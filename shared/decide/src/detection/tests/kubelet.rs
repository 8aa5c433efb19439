//! The habits of a real kubelet and of the real HPA controller that the recordings do not vary.

use SignalClass as C;

use super::*;
use crate::detection::class_now;

fn conditions(all: &[(&str, &str, &str, i64)]) -> Value {
    let one = |&(r#type, status, reason, since): &(&str, &str, &str, i64)| json!({ "type": r#type, "status": status, "reason": reason, "lastTransitionTime": at(since) });
    json!({ "status": { "conditions": all.iter().map(one).collect::<Vec<_>>() } })
}

fn with_container(pod: Value, more: Value) -> Value {
    let container = with(pod["spec"]["containers"][0].clone(), more);
    with(pod, json!({ "spec": { "containers": [container] } }))
}

fn classes(objects: &[Value]) -> Vec<C> {
    let summary = Detector::seeing(objects).summary();
    summary.into_iter().map(|(class, _)| class).collect()
}

#[test]
fn an_unconfirmed_kill_and_the_oom_kill_that_follows_are_one_incident_about_memory() {
    let mut detector = Detector::seeing(&[pod(1, restarted("Error", 137, -5))]);
    assert_eq!(class_now(&detector.incidents[0]), Some(C::CrashLoop));
    detector
        .at(60)
        .see(&[pod(1, backing_off("OOMKilled", 137, 60))]);
    assert_eq!(detector.summary(), [(C::CrashLoop, 2)]);
    assert_eq!(class_now(&detector.incidents[0]), Some(C::Memory));

    let mut own_crash = Detector::seeing(&[pod(1, backing_off("Error", 2, -5))]);
    own_crash.see(&[pod(2, backing_off("OOMKilled", 137, 0))]);
    assert_eq!(own_crash.summary(), [(C::CrashLoop, 1), (C::Memory, 1)]);
}

#[test]
fn a_kill_is_a_probes_only_if_the_kubelet_said_so_during_that_run() {
    let mut status = restarted("Error", 137, -5);
    status["lastState"]["terminated"]["startedAt"] = json!(at(-40));
    let killed = with_container(pod(1, status), json!({ "livenessProbe": {} }));
    for (message, second, container, expected) in [
        (
            "Container app failed liveness probe, will be restarted",
            -10,
            "app",
            C::Probe,
        ),
        (
            "Container app failed liveness probe, will be restarted",
            -900,
            "app",
            C::CrashLoop,
        ),
        (
            "Container proxy failed liveness probe, will be restarted",
            -10,
            "proxy",
            C::CrashLoop,
        ),
        ("Stopping container app", -10, "app", C::CrashLoop),
    ] {
        let said = json!({
            "type": "Normal", "firstTimestamp": at(second), "lastTimestamp": at(second),
            "involvedObject": { "fieldPath": format!("spec.containers{{{container}}}") },
        });
        let killing = with(event(&killed, "Killing", message, 1), said);
        assert_eq!(
            classes(&[killing, killed.clone()]),
            [expected],
            "{message} at {second}"
        );
    }
}

#[test]
fn a_container_that_stopped_with_its_sandbox_is_no_crash_until_it_backs_off() {
    let sandbox = |status, since| conditions(&[("PodReadyToStartContainers", status, "", since)]);
    for (container, sandbox, expected) in [
        (restarted("Error", 137, -60), sandbox("True", -10), vec![]),
        (
            with(restarted("Error", 143, -60), json!({ "restartCount": 5 })),
            sandbox("False", -10),
            vec![],
        ),
        (
            restarted("Error", 137, -60),
            sandbox("True", -3000),
            vec![C::CrashLoop],
        ),
        (
            backing_off("Error", 137, -60),
            sandbox("True", -10),
            vec![C::CrashLoop],
        ),
        (
            restarted("OOMKilled", 137, -60),
            sandbox("True", -10),
            vec![C::Memory],
        ),
    ] {
        let pod = with(pod(1, container), sandbox);
        assert_eq!(classes(std::slice::from_ref(&pod)), expected, "{pod}");
    }
}

#[test]
fn a_jobs_container_is_silent_while_retries_remain() {
    for (policy, limit, restarts, expected) in [
        ("OnFailure", 6, 4, vec![]),
        ("OnFailure", 6, 5, vec![C::CrashLoop]),
        ("OnFailure", 1_000_000, 9, vec![C::CrashLoop]),
        // Only a container's own restart rules restart it in such a pod, and they know no limit.
        ("Never", 0, 2, vec![]),
        ("Never", 0, 5, vec![C::CrashLoop]),
    ] {
        let job = object(
            "batch/v1",
            "Job",
            "task",
            json!({ "spec": { "backoffLimit": limit } }),
        );
        let status = with(
            backing_off("Error", 1, -5),
            json!({ "restartCount": restarts }),
        );
        let pod = with(
            owned_by(&job, pod(1, status)),
            json!({ "spec": { "restartPolicy": policy } }),
        );
        let back_off = event(
            &pod,
            "BackOff",
            "Back-off restarting failed container app",
            4,
        );
        assert_eq!(
            classes(&[job, pod, back_off]),
            expected,
            "{policy} {limit} {restarts}"
        );
    }
}

#[test]
fn a_parallel_jobs_pods_use_up_its_retries_together() {
    let job = object(
        "batch/v1",
        "Job",
        "task",
        json!({ "spec": { "backoffLimit": 6 } }),
    );
    let failing = |(number, restarts): (u32, u32)| {
        let status = with(
            backing_off("Error", 1, -5),
            json!({ "restartCount": restarts }),
        );
        with(
            owned_by(&job, pod(number, status)),
            json!({ "spec": { "restartPolicy": "OnFailure" } }),
        )
    };
    for (restarts, expected) in [([2, 1, 1], vec![]), ([2, 2, 1], vec![C::CrashLoop])] {
        let objects: Vec<_> = (0..)
            .zip(restarts)
            .map(failing)
            .chain([job.clone()])
            .collect();
        assert_eq!(classes(&objects), expected, "{restarts:?}");
    }
}

#[test]
fn a_signal_that_has_just_ended_many_containers_waits_for_their_restart() {
    let stopped = |number| {
        pod(
            number,
            json!({ "restartCount": 4, "state": ended("Error", 137, 0) }),
        )
    };
    assert_eq!(classes(&(0..12).map(stopped).collect::<Vec<_>>()), []);
}

#[test]
fn a_daemon_sets_pod_is_current_until_its_template_changes() {
    for (template_generation, expected) in [("1", vec![C::CrashLoop]), ("2", vec![])] {
        let metadata = json!({ "generation": 3, "annotations": { "deprecated.daemonset.template.generation": template_generation } });
        let set = object(
            "apps/v1",
            "DaemonSet",
            "agent",
            json!({ "metadata": metadata, "spec": { "template": { "spec": pod_spec("512Mi") } } }),
        );
        let label = json!({ "metadata": { "labels": { "pod-template-generation": "1" } } });
        let pod = with(owned_by(&set, pod(1, backing_off("Error", 1, 0))), label);
        assert_eq!(classes(&[set, pod]), expected);
    }
}

#[test]
fn a_refusal_of_a_rollout_that_was_undone_opens_nothing() {
    let undone = with(replica_set(), json!({ "spec": { "replicas": 0 } }));
    assert_eq!(
        classes(&[
            event(&undone, "FailedCreate", "exceeded quota: team", 3),
            undone
        ]),
        []
    );
}

#[test]
fn an_eviction_takes_in_only_a_wait_that_the_pressure_explains() {
    let evicted = json!({ "status": { "phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory.", "startTime": at(-60) } });
    for (obstacles, incidents) in [
        (
            "3 node(s) had untolerated taint {node.kubernetes.io/memory-pressure: }",
            1,
        ),
        ("3 node(s) had untolerated taint(s)", 1),
        ("1 node(s) had untolerated taint(s), 2 Insufficient cpu", 2),
    ] {
        let mut waits = conditions(&[("PodScheduled", "False", "Unschedulable", -600)]);
        waits["status"]["conditions"][0]["message"] =
            format!("0/3 nodes are available: {obstacles}. preemption: none").into();
        let mut detector = Detector::seeing(&[with(pod(1, json!({})), evicted.clone())]);
        assert_eq!(
            detector
                .see(&[with(pod(2, json!({})), waits)])
                .incidents
                .len(),
            incidents,
            "{obstacles}"
        );
    }
}

#[test]
fn a_container_that_its_own_policy_leaves_down_is_a_fault() {
    let down = pod(1, json!({ "state": ended("Error", 1, -60) }));
    assert_eq!(classes(std::slice::from_ref(&down)), []);
    let never = with_container(down, json!({ "restartPolicy": "Never" }));
    assert_eq!(classes(&[never]), [C::CrashLoop]);
}

#[test]
fn only_a_scant_limit_makes_a_failed_sandbox_or_mount_a_memory_fault() {
    let killed = "runc create failed: container init was OOM-killed (memory limit too low?)";
    let unexplained = "OCI runtime create failed: procReady not received";
    let full = "write token: no space left on device";
    for (limit, reason, message, expected) in [
        ("4Mi", "FailedCreatePodSandBox", killed, C::Memory),
        ("256Mi", "FailedCreatePodSandBox", killed, C::Node),
        ("4Mi", "FailedCreatePodSandBox", "no IP address", C::Node),
        ("4Mi", "FailedCreatePodSandBox", unexplained, C::Memory),
        (
            "4Mi",
            "FailedCreatePodSandBox",
            "failed to start sandbox container task",
            C::Memory,
        ),
        ("16Mi", "FailedCreatePodSandBox", unexplained, C::Node),
        ("512m", "FailedMount", full, C::Memory),
        ("4Mi", "FailedMount", full, C::Volume),
        ("4Mi", "MemoryLimitTooLow", "so they say", C::Other),
    ] {
        let pending = json!({ "spec": pod_spec(limit), "status": { "phase": "Pending" } });
        let pod = with(pod(1, waiting("ContainerCreating", "")), pending);
        assert_eq!(
            classes(&[event(&pod, reason, message, 3), pod]),
            [expected],
            "{limit} {message}"
        );
    }
}

#[test]
fn an_eviction_from_a_workload_that_is_being_deleted_opens_nothing() {
    let evicted =
        json!({ "status": { "phase": "Failed", "reason": "Evicted", "startTime": at(-60) } });
    let deleted = with(
        deployment(4, 3),
        json!({ "metadata": { "deletionTimestamp": at(0) } }),
    );
    assert_eq!(classes(&[deleted, with(pod(1, json!({})), evicted)]), []);
}

#[test]
fn a_stateful_sets_broken_pod_is_a_fault_though_its_image_has_been_replaced() {
    let mut template = pod_spec("512Mi");
    template["containers"][0]["image"] = "shop/web:3".into();
    for (policy, expected) in [("OrderedReady", vec![C::CrashLoop]), ("Parallel", vec![])] {
        let spec = json!({ "podManagementPolicy": policy, "template": { "spec": template } });
        let set = object(
            "apps/v1",
            "StatefulSet",
            "db",
            json!({ "spec": spec, "status": { "updateRevision": "db-new" } }),
        );
        let outdated =
            json!({ "metadata": { "labels": { "controller-revision-hash": "db-old" } } });
        let pod = with(owned_by(&set, pod(1, backing_off("Error", 1, 0))), outdated);
        assert_eq!(classes(&[set, pod]), expected, "{policy}");
    }
}

#[test]
fn a_system_oom_that_a_restarted_kubelet_repeats_counts_once() {
    let node = with(
        object("v1", "Node", "n1", json!({})),
        json!({ "metadata": { "namespace": null } }),
    );
    let first = event(
        &node,
        "SystemOOM",
        "System OOM encountered, victim process: app, pid: 4837",
        1,
    );
    let again = with(
        first.clone(),
        json!({ "metadata": { "uid": uid("again") }, "lastTimestamp": at(90) }),
    );
    assert_eq!(
        Detector::seeing(&[first]).at(90).see(&[again]).summary(),
        [(C::Node, 1)]
    );
}

#[test]
fn an_autoscalers_stale_conditions_make_no_ceiling_and_hide_no_lost_target() {
    let hpa = |able, active, current: Option<u32>| {
        let all = conditions(&[
            ("AbleToScale", able, "", -600),
            ("ScalingActive", active, "", -600),
            ("ScalingLimited", "True", "TooManyReplicas", -600),
        ]);
        let mut hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", all);
        hpa["spec"]["maxReplicas"] = 5.into();
        if let Some(count) = current {
            hpa["status"]["currentReplicas"] = count.into();
        }
        hpa
    };
    assert_eq!(classes(&[hpa("True", "True", Some(5))]), [C::Autoscaler]);
    for stale in [
        hpa("True", "False", Some(5)),
        hpa("False", "True", Some(5)),
        hpa("True", "True", None),
    ] {
        assert_eq!(classes(std::slice::from_ref(&stale)), [], "{stale}");
    }
    let lost = hpa("False", "True", Some(5));
    let detector = Detector::seeing(&[
        event(
            &lost,
            "FailedGetScale",
            "deployments/scale.apps \"web\" not found",
            3,
        ),
        lost,
    ]);
    let reasons: Vec<_> = detector
        .incidents
        .iter()
        .map(|incident| &incident.spec.reason)
        .collect();
    assert_eq!(reasons, ["FailedGetScale"]);
}

#[test]
fn a_container_that_has_exited_is_not_reported_for_its_readiness_probe() {
    for (state, expected) in [
        (
            json!({ "running": { "startedAt": at(-600) } }),
            vec![C::Probe],
        ),
        (ended("Error", 2, -5), vec![]),
    ] {
        let pod = pod(1, json!({ "state": state, "ready": false }));
        let failed = event(
            &pod,
            "Unhealthy",
            "Readiness probe failed: connection refused",
            6,
        );
        let failed = with(failed, json!({ "firstTimestamp": at(-90) }));
        assert_eq!(classes(&[failed, pod]), expected, "{state}");
    }
}

#[test]
fn a_pod_that_has_preempted_others_may_wait_for_them_to_stop() {
    for (nominated, since, expected) in [
        ("", -60, vec![C::Scheduling]),
        ("n1", -60, vec![]),
        ("n1", -400, vec![C::Scheduling]),
    ] {
        let mut waits = conditions(&[("PodScheduled", "False", "Unschedulable", since)]);
        waits["status"]["nominatedNodeName"] = nominated.into();
        waits["spec"] = json!({ "nodeName": "" });
        let pod = with(pod(1, json!({})), waits);
        assert_eq!(classes(&[pod]), expected, "{nominated} {since}");
    }
}

#[test]
fn only_a_new_node_is_excused_for_a_csi_node_that_it_has_yet_to_make() {
    for (created, expected) in [(-65, vec![]), (-9000, vec![C::Node])] {
        let mut waits = conditions(&[("Ready", "False", "KubeletNotReady", -60)]);
        waits["status"]["conditions"][0]["message"] =
            "failed to initialize CSINode: nodes \"n1\" not found".into();
        let metadata =
            json!({ "metadata": { "namespace": null, "creationTimestamp": at(created) } });
        let node = with(object("v1", "Node", "n1", waits), metadata);
        assert_eq!(classes(&[node]), expected, "{created}");
    }
}

#[test]
fn an_allocation_that_the_api_server_repairs_is_a_fault_only_if_it_keeps_coming() {
    let service = object("v1", "Service", "web", json!({}));
    let said = "Cluster IP [IPv4]: 10.0.0.1 is not allocated; repairing";
    for (count, expected) in [(1, vec![]), (12, vec![C::Other])] {
        let warning = event(&service, "ClusterIPNotAllocated", said, count);
        assert_eq!(classes(&[warning]), expected, "{count}");
    }
}
