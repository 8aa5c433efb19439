//! Faults of real workloads, from the pod's status to the Incident.

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_api::{Function, Managed, Message, SensitiveDataFinding, Severity, SignalClass as C};
use stanch_sandbox::{Node, eventually};

use crate::rig::Rig;

#[tokio::test]
async fn each_fault_is_one_incident_and_healthy_workloads_are_silent() -> Result<()> {
    let rig = Rig::start().await?;
    let node = Node::start(&rig.cluster, rig.node_clock()).await?;
    rig.deploy("shop", "healthy", 2, "exitCodeOnStop: 137")
        .await?;
    let hungry = rig
        .deploy("shop", "hungry", 12, "{needsMemory: 300Mi, backOff: 10h}")
        .await?;
    rig.deploy("shop", "crashing", 1, "{exitCode: 1, backOff: 10h}")
        .await?;
    rig.deploy("shop", "untagged", 2, "pull: NotFound").await?;
    // The first restart has no back-off, so each container dies twice.
    let expected = [
        ("crashing", C::CrashLoop, 2),
        ("hungry", C::Memory, 24),
        ("untagged", C::ImagePull, 2),
    ];
    rig.incidents_are(&expected).await?;

    rig.deploy("shop", "healthy", 1, "{exitCodeOnStop: 137, logs: [again]}")
        .await?;
    eventually("the rollout is over", || async {
        let pods = rig
            .cluster
            .kubectl(&[
                "get",
                "pods",
                "-n",
                "shop",
                "-l",
                "app=healthy",
                "-o",
                "name",
            ])
            .await?;
        ensure!(pods.lines().count() == 1, "{pods}");
        Ok(())
    })
    .await?;
    node.register("doomed", "1", "1Gi").await?;
    node.set_condition(
        "doomed",
        "Ready",
        "Unknown",
        "NodeStatusUnknown",
        "Kubelet stopped posting node status.",
    )
    .await?;
    let incidents = rig
        .incidents_are(&[
            expected[0],
            ("doomed", C::Node, 1),
            expected[1],
            expected[2],
        ])
        .await?;

    let memory = &incidents[2];
    assert_eq!(memory.metadata.namespace.as_deref(), Some("stanch-system"));
    assert_eq!(json!(memory.spec.subject.uid), hungry["metadata"]["uid"]);
    assert_eq!(
        (
            memory.spec.reason.as_str(),
            memory.spec.container.as_deref()
        ),
        ("OOMKilled", Some("app"))
    );
    assert_eq!(memory.state().severity, Some(Severity::Critical));
    let woken = (
        Function::Triage,
        Message::Look(stanch_api::Look {
            urgent: true,
            ..stanch_api::Look::at(memory)
        }),
    );
    eventually("triage is woken", || async {
        ensure!(rig.queues.accepted.lock().unwrap().contains(&woken));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_pod_that_stays_unscheduled_is_found_with_no_further_event() -> Result<()> {
    let rig = Rig::start().await?;
    rig.deploy("shop", "homeless", 1, "").await?;
    rig.metric("signals_total{origin=\"event\"}", |events| events > 0)
        .await?;
    rig.advance(180);
    eventually("the incident is open and settled", || async {
        let incidents = rig
            .cluster
            .list("stanch.dev/v1alpha1", "Incident", "")
            .await?;
        let found: Vec<_> = incidents
            .iter()
            .map(|i| json!([i["spec"]["signalClass"], i["status"]["severity"]]))
            .collect();
        ensure!(found == [json!(["Scheduling", "High"])], "{found:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn argo_cd_and_keda_may_be_installed_later_and_an_undecodable_object_is_skipped() -> Result<()>
{
    let rig = Rig::start().await?;
    assert_eq!(rig.fetch("/healthz").await?, "ok\n");
    eventually("it is ready", || rig.fetch("/readyz")).await?;
    rig.cluster.install_argo_cd_crds().await?;
    rig.cluster.install_keda_crds().await?;
    for (name, health) in [
        ("garbled", json!(7)),
        ("degraded", json!({ "status": "Degraded" })),
    ] {
        rig.put(
            "argoproj.io/v1alpha1",
            "Application",
            "shop",
            name,
            json!({ "status": { "health": health } }),
        )
        .await?;
    }
    let scaled = rig
        .put(
            "keda.sh/v1alpha1",
            "ScaledObject",
            "shop",
            "queue",
            json!({ "spec": {} }),
        )
        .await?;
    let owner = json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "queue", "uid": scaled["metadata"]["uid"], "controller": true });
    let spec = json!({ "maxReplicas": 4, "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "worker" } });
    let autoscaler = json!({ "metadata": { "ownerReferences": [owner] }, "spec": spec });
    let autoscaler = rig
        .put(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "shop",
            "keda-hpa-queue",
            autoscaler,
        )
        .await?;
    let active = json!({ "type": "ScalingActive", "status": "True" });
    let limited = json!({ "type": "ScalingLimited", "status": "True", "reason": "TooManyReplicas", "lastTransitionTime": rig.context.now() });
    rig.cluster
        .patch_status(
            &autoscaler,
            &json!({ "currentReplicas": 4, "desiredReplicas": 4, "conditions": [active, limited] }),
        )
        .await?;
    rig.advance(20);

    rig.incidents_are(&[("degraded", C::Delivery, 1), ("queue", C::Autoscaler, 1)])
        .await?;
    rig.metric(
        "undecodable_objects_total{kind=\"Application\"}",
        |skipped| skipped > 0,
    )
    .await
}

#[tokio::test]
async fn a_secret_in_an_event_reaches_no_queue_and_opens_a_finding_without_it() -> Result<()> {
    let rig = Rig::start().await?;
    rig.warn(
        "shop",
        "web",
        "cannot reach amqp://web:s3cr3t-Pa55@broker:5672",
        1,
    )
    .await?;
    let incidents = rig.incidents_are(&[("web", C::Other, 1)]).await?;
    rig.warn(
        "shop",
        "web",
        "cannot reach amqp://web:s3cr3t-Pa55@broker:5672",
        2,
    )
    .await?;
    rig.incidents_are(&[("web", C::Other, 2)]).await?;

    let findings: Vec<SensitiveDataFinding> = rig
        .context
        .cluster
        .findings("stanch-system", &incidents[0].spec.subject)
        .await?;
    assert_eq!(
        json!(
            findings
                .iter()
                .map(|f| (&f.spec.kinds, f.is_active()))
                .collect::<Vec<_>>()
        ),
        json!([[["UrlPassword"], true]])
    );
    let everything = json!([incidents, findings, *rig.queues.accepted.lock().unwrap()]).to_string();
    assert!(!everything.contains("s3cr3t"), "{everything}");

    let finding = json!(findings[0]);
    rig.cluster
        .patch(
            &finding,
            &json!({ "spec": { "acknowledgement": { "falsePositive": true } } }),
        )
        .await?;
    let edit = rig
        .cluster
        .patch(&finding, &json!({ "spec": { "source": "Log" } }))
        .await;
    assert!(format!("{:#}", edit.unwrap_err()).contains("only acknowledgement can be edited"));
    Ok(())
}
