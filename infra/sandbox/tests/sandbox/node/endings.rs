use anyhow::Result;
use serde_json::json;
use stanch_sandbox::node::Shutdown;

use super::Rig;
use crate::until;

#[tokio::test]
async fn a_job_completes_or_fails_as_its_container_exits() -> Result<()> {
    let rig = Rig::new().await?;
    for (name, exit_code, field) in [
        ("good", 0, "/status/succeeded"),
        ("bad", 3, "/status/failed"),
    ] {
        rig.node
            .behave("default", name, &format!("exitCode: {exit_code}"))?;
        let job = format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0,
              template: {{spec: {{restartPolicy: Never, containers: [{{name: app, image: a}}]}}}}}}}}"
        );
        rig.cluster.apply(&job).await?;
        until(&rig.cluster, ["batch/v1", "Job", "default", name], field, 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_crash_stays_terminated_for_ten_seconds_before_it_shows_as_a_back_off() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "{exitCode: 1, backOff: 1m}", "", "").await?;
    rig.event("BackOff", "restarting failed container").await?;

    rig.advance(9);
    // Its start shows that the node has seen the new time.
    rig.pod("witness", "{}", "", "").await?;
    rig.app("witness", "ready", true).await?;
    rig.app("web", "state/terminated/exitCode", 1).await?;

    rig.advance(1);
    let app = rig
        .app("web", "state/waiting/reason", "CrashLoopBackOff")
        .await?;
    assert_eq!(app["restartCount"], 1);
    rig.advance(50);
    rig.app("web", "restartCount", 2).await.map(drop)
}

#[tokio::test]
async fn the_last_state_vanishes_after_the_second_restart_until_a_back_off() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "{exitCode: 1, runsFor: 5s}", "", "").await?;
    rig.app("web", "ready", true).await?;
    rig.advance(5);
    let app = rig.app("web", "restartCount", 1).await?;
    assert_eq!(app["lastState"]["terminated"]["exitCode"], 1);
    rig.advance(5);
    rig.app("web", "state/terminated/exitCode", 1).await?;

    rig.advance(10);
    let app = rig.app("web", "restartCount", 2).await?;
    assert_eq!(json!([app["ready"], app["lastState"]]), json!([true, {}]));
    assert!(rig.cluster.kubectl(&["logs", "web", "-p"]).await.is_err());
    rig.advance(5);
    let app = rig.app("web", "state/terminated/exitCode", 1).await?;
    assert_eq!(app["lastState"], json!({}));

    rig.advance(10);
    let app = rig
        .app("web", "state/waiting/reason", "CrashLoopBackOff")
        .await?;
    assert_eq!(app["lastState"]["terminated"]["exitCode"], 1);
    Ok(())
}

#[tokio::test]
async fn a_rule_decides_whether_the_last_state_is_lost() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("lost", "{exitCode: 1, losesLastState: true}", "", "")
        .await?;
    rig.pod("kept", "{exitCode: 1, losesLastState: false}", "", "")
        .await?;
    assert_eq!(
        rig.app("lost", "restartCount", 1).await?["lastState"],
        json!({})
    );
    rig.app("kept", "restartCount", 1).await?;

    rig.advance(10);

    let app = rig.app("kept", "restartCount", 2).await?;
    assert_eq!(app["lastState"]["terminated"]["exitCode"], 1);
    Ok(())
}

#[tokio::test]
async fn an_evicted_container_is_lost_with_its_times_and_its_log() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "logs: [one]", "", "").await?;
    rig.app("web", "ready", true).await?;

    rig.node
        .evict("default", "web", "The node was low on resource: memory.")?;

    let status = rig
        .until("web", "app/state/terminated/exitCode", 137)
        .await?;
    assert_eq!(
        json!([status["phase"], status["reason"], status["message"]]),
        json!([
            "Failed",
            "Evicted",
            "The node was low on resource: memory. "
        ])
    );
    assert_eq!(status["conditions"][5]["reason"], "TerminationByKubelet");
    let app = &status["containerStatuses"][0];
    assert_eq!(
        json!([app["restartCount"], app["containerID"]]),
        json!([1, null])
    );
    for exit in [&app["state"]["terminated"], &app["lastState"]["terminated"]] {
        assert_eq!(
            json!([exit["reason"], exit["startedAt"], exit["finishedAt"]]),
            json!(["ContainerStatusUnknown", null, null])
        );
    }
    assert!(rig.cluster.kubectl(&["logs", "web"]).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_reboot_warns_and_restarts_every_container() -> Result<()> {
    let rig = Rig::new().await?;
    rig.event(
        "InvalidDiskCapacity",
        "invalid capacity 0 on image filesystem",
    )
    .await?;
    rig.pod(
        "web",
        "{}",
        "",
        "initContainers: [{name: migrate, image: m}]",
    )
    .await?;
    rig.pod("deaf", "exitCodeOnStop: 137", "", "").await?;
    let reboots = [
        (1, Shutdown::Orderly, [(0, "Completed"), (137, "Error")]),
        (2, Shutdown::PowerCut, [(255, "Unknown"), (255, "Unknown")]),
    ];
    for (count, shutdown, exits) in reboots {
        for pod in ["web", "deaf"] {
            rig.app(pod, "ready", true).await?;
        }

        rig.node.reboot("node-1", shutdown).await?;

        for (pod, (code, reason)) in ["web", "deaf"].into_iter().zip(exits) {
            let app = rig.app(pod, "state/terminated/reason", reason).await?;
            assert_eq!(app["state"]["terminated"]["exitCode"], code);
        }
        let node = rig.cluster.get("v1", "Node", "", "node-1").await?;
        let id = node["status"]["nodeInfo"]["bootID"]
            .as_str()
            .unwrap_or("none");
        rig.event(
            "Rebooted",
            &format!("Node node-1 has been rebooted, boot id: {id}"),
        )
        .await?;
        rig.advance(10);
        let status = rig.until("web", "app/restartCount", count).await?;
        assert_eq!(status["initContainerStatuses"][0]["restartCount"], count);
    }
    rig.event("SandboxChanged", "Pod sandbox changed").await?;
    rig.event(
        "FailedMount",
        "object \"default\"/\"kube-root-ca.crt\" not registered",
    )
    .await
}
