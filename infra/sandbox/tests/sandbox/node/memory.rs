use anyhow::Result;
use serde_json::json;

use super::Rig;

#[tokio::test]
async fn a_container_that_outgrows_its_limit_is_killed_until_it_backs_off() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "{needsMemory: 256Mi, logs: [one, two]}", "", "")
        .await?;
    rig.until("web", "app/ready", true).await?;
    assert_eq!(rig.cluster.kubectl(&["logs", "web"]).await?, "one\ntwo\n");
    assert!(
        rig.cluster
            .kubectl(&["logs", "web", "--previous"])
            .await
            .is_err()
    );

    rig.node
        .behave("default", "web", "{needsMemory: 257Mi, backOff: 20s}")?;

    rig.until("web", "app/restartCount", 1).await?;
    rig.advance(10);
    let status = rig
        .until("web", "app/state/waiting/reason", "CrashLoopBackOff")
        .await?;
    let container = &status["containerStatuses"][0];
    assert_eq!(container["restartCount"], 1);
    assert_eq!(container["lastState"]["terminated"]["reason"], "OOMKilled");
    assert_eq!(
        rig.cluster
            .kubectl(&["logs", "web", "--previous", "--tail=1"])
            .await?,
        "two\n"
    );
    rig.event(
        "BackOff",
        "Back-off restarting failed container app in pod web_default(",
    )
    .await?;
    rig.advance(10);
    rig.until("web", "app/restartCount", 2).await?;
    rig.cluster
        .kubectl(&["delete", "pod", "web", "--timeout=2m"])
        .await
        .map(drop)
}

#[tokio::test]
async fn the_largest_container_is_killed_when_the_pod_outgrows_its_own_limit() -> Result<()> {
    let rig = Rig::new().await?;
    let limit = "resources: {limits: {memory: 100Mi}}";
    let shared =
        format!("{limit}, initContainers: [{{name: cache, image: c, restartPolicy: Always}}]");
    let both = "[{needsMemory: 70Mi}, {container: cache, needsMemory: 40Mi}]";
    rig.unlimited_pod("fits", "needsMemory: 100Mi", "", limit)
        .await?;
    rig.unlimited_pod("alone", "needsMemory: 101Mi", "", limit)
        .await?;
    rig.unlimited_pod(
        "shared",
        both,
        "resources: {limits: {memory: 96Mi}}",
        &shared,
    )
    .await?;

    rig.app("fits", "ready", true).await?;
    rig.app("alone", "state/terminated/reason", "OOMKilled")
        .await?;
    let status = rig
        .until("shared", "app/state/terminated/reason", "OOMKilled")
        .await?;
    let cache = &status["initContainerStatuses"][0];
    assert_eq!(
        json!([cache["ready"], cache["restartCount"]]),
        json!([true, 0])
    );
    Ok(())
}

#[tokio::test]
async fn a_parent_whose_child_is_killed_exits_with_its_own_code() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "{needsMemory: 200Mi, exitCodeOnOom: 1}", "", "")
        .await?;
    rig.app("web", "ready", true).await?;

    rig.node.behave("default", "web", "needsMemory: 300Mi")?;

    let app = rig
        .app("web", "state/terminated/reason", "OOMKilled")
        .await?;
    assert_eq!(app["state"]["terminated"]["exitCode"], 1);
    Ok(())
}

#[tokio::test]
async fn a_tiny_limit_fails_before_the_program_starts() -> Result<()> {
    let rig = Rig::new().await?;
    let limit = |memory| format!("resources: {{limits: {{memory: {memory}}}}}");
    let unlimited = "initContainers: [{name: migrate, image: m}]";
    rig.unlimited_pod("small", "{}", &limit("4Mi"), "").await?;
    rig.unlimited_pod("milli", "{}", &limit("512m"), "").await?;
    rig.unlimited_pod("beside", "{}", &limit("4Mi"), unlimited)
        .await?;

    let killed = "process: container init was OOM-killed (memory limit too low?): unknown";
    rig.event("FailedCreatePodSandBox", killed).await?;
    rig.event("FailedMount", "/ca.crt: no space left on device")
        .await?;
    for pod in ["small", "milli"] {
        let status = rig
            .until(pod, "app/state/waiting/reason", "ContainerCreating")
            .await?;
        assert_eq!(status["phase"], "Pending");
        assert_eq!(status["containerStatuses"][0]["lastState"], json!({}));
        assert!(status["podIP"].is_null());
    }
    rig.app("beside", "lastState/terminated/reason", "StartError")
        .await?;
    rig.event("Failed", killed).await
}
