use serde_json::{from_value, json};
use stanch_quantity::Bytes;

use super::*;

fn workload(kind: &str, spec: &Value, status: &Value) -> Workload {
    let api_version = Kind::named(kind).unwrap().api_version;
    let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": "web" }, "spec": spec, "status": status });
    Workload::from_object(&object).unwrap()
}

#[test]
fn every_kind_of_the_table_gives_its_template() {
    for kind in &KINDS {
        let mut object = json!({ "apiVersion": kind.api_version, "kind": kind.name, "metadata": { "name": "web" } });
        let template = (kind.template.split('/').skip(1)).fold(&mut object, |at, key| &mut at[key]);
        *template = json!({ "spec": { "containers": [{ "name": "app" }] } });
        let workload = Workload::from_object(&object).unwrap();
        assert!(workload.container("app").is_some(), "{}", kind.name);
    }
}

#[test]
fn an_oom_kill_is_told_by_its_label_and_its_exit_code_together() {
    let at_start = "runc create failed: container init was OOM-killed (memory limit too low?)";
    for (reason, code, message, expected) in [
        ("OOMKilled", 137, "", Some(OomKill::MainProcess)),
        ("OOMKilled", 1, "", Some(OomKill::Child { code: 1 })),
        ("OOMKilled", 0, "", None),
        ("OOMKilled", 143, "", None),
        ("Error", 137, "", None),
        ("StartError", 128, at_start, Some(OomKill::Runtime)),
        ("StartError", 128, "no such file or directory", None),
        // A program writes its own termination message.
        ("Error", 1, at_start, None),
    ] {
        let exit = Exit {
            reason,
            code,
            message,
            ..Exit::default()
        };
        assert_eq!(exit.oom_kill(), expected, "{exit:?}");
    }
}

#[test]
fn an_unfinished_rollout_is_unhealthy_only_where_it_should_finish_by_itself() {
    let half = json!({ "replicas": 2, "availableReplicas": 2, "updatedReplicas": 1 });
    for (kind, mut spec, is_healthy) in [
        ("Deployment", json!({}), false),
        ("Deployment", json!({ "paused": true }), true),
        ("StatefulSet", json!({}), false),
        (
            "StatefulSet",
            json!({ "updateStrategy": { "type": "OnDelete" } }),
            true,
        ),
        (
            "StatefulSet",
            json!({ "updateStrategy": { "rollingUpdate": { "partition": 1 } } }),
            true,
        ),
    ] {
        spec["replicas"] = 2.into();
        let health = workload(kind, &spec, &half).health(&[], Timestamp::MIN);
        assert_eq!(health.is_ok(), is_healthy, "{kind} {spec}");
    }
}

#[test]
fn an_outage_is_sized_alike_for_every_kind_that_keeps_pods_running() {
    for (desired, ready, failing, expected) in [
        (4, 4, 0, Outage::None),
        (4, 4, 1, Outage::UnderHalf),
        (4, 2, 0, Outage::Half),
        (3, 2, 1, Outage::UnderHalf),
        (1, 0, 1, Outage::Half),
        (2, 1, 2, Outage::Total),
        (0, 0, 1, Outage::None),
    ] {
        let status = json!({
            "replicas": desired, "readyReplicas": ready,
            "desiredNumberScheduled": desired, "currentNumberScheduled": desired, "numberReady": ready,
        });
        for kind in KINDS
            .iter()
            .filter(|kind| matches!(kind.runs, Runs::Always(_)))
        {
            let outage =
                workload(kind.name, &json!({ "replicas": desired }), &status).outage(failing);
            assert_eq!(outage, expected, "{} {status}", kind.name);
        }
    }
}

#[test]
fn a_kill_is_put_down_to_the_pods_limit_where_that_leaves_the_container_less_than_its_own() {
    let limits = |mi: u64| match mi {
        0 => json!({}),
        _ => json!({ "limits": { "memory": format!("{mi}Mi") } }),
    };
    let mi = |count: u64| Bytes(count * Bytes::MI.0);
    for (own, other, pod, expected) in [
        (64, 0, 0, Some(Limit::Container(mi(64)))),
        (0, 0, 64, Some(Limit::Pod(mi(64)))),
        (96, 96, 100, Some(Limit::Pod(mi(100)))),
        (64, 32, 100, Some(Limit::Container(mi(64)))),
        (0, 64, 0, None),
    ] {
        let containers = json!([{ "name": "app", "resources": limits(own) }, { "name": "cache", "resources": limits(other) }]);
        let spec =
            from_value(json!({ "containers": containers, "resources": limits(pod) })).unwrap();
        assert_eq!(Limit::of(&spec, "app"), expected, "{own} {other} {pod}");
    }
}
