use anyhow::Result;
use serde_json::json;

use super::Rig;

#[tokio::test]
async fn init_containers_run_first_and_sidecars_end_with_the_pod() -> Result<()> {
    let rig = Rig::new().await?;
    let spec = "restartPolicy: Never, initContainers: [{name: proxy, image: p, restartPolicy: Always}, {name: migrate, image: m}]";
    rig.pod(
        "job",
        "[{container: migrate, runsFor: 5s}, {runsFor: 1m}]",
        "",
        spec,
    )
    .await?;
    let status = rig
        .until("job", "initContainerStatuses/1/started", true)
        .await?;
    assert_eq!(
        status["containerStatuses"][0]["state"]["waiting"]["reason"],
        "PodInitializing"
    );
    rig.advance(5);
    rig.until("job", "phase", "Running").await?;

    rig.node.oom_kill("default", "job", "proxy")?;
    let status = rig
        .until("job", "initContainerStatuses/0/restartCount", 1)
        .await?;
    assert_eq!(
        status["initContainerStatuses"][0]["lastState"]["terminated"]["reason"],
        "OOMKilled"
    );

    rig.advance(60);
    let status = rig.until("job", "phase", "Succeeded").await?;
    assert_eq!(
        status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"],
        0
    );
    Ok(())
}

#[tokio::test]
async fn a_container_that_cannot_start_says_why() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod(
        "pull",
        "[{image: ':2', pull: NotFound}, {image: ':3', pull: Unauthorized}]",
        "",
        "",
    )
    .await?;
    let env = "env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: url}}}]";
    rig.pod("env", "{}", env, "").await?;
    rig.pod(
        "mount",
        "{}",
        "",
        "volumes: [{name: tls, secret: {secretName: certs}}]",
    )
    .await?;

    rig.until("pull", "app/state/waiting/reason", "ImagePullBackOff")
        .await?;
    rig.event("Failed", "shop/app:2: not found").await?;
    rig.event("FailedMount", "volume \"tls\" : secret \"certs\" not found")
        .await?;
    rig.until(
        "env",
        "app/state/waiting/message",
        "configmap \"settings\" not found",
    )
    .await?;
    rig.cluster
        .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
        .await?;
    rig.advance(2);
    rig.event(
        "Failed",
        "couldn't find key url in ConfigMap default/settings",
    )
    .await?;
    rig.cluster
        .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {url: x}}")
        .await?;
    rig.advance(2);
    rig.until("env", "app/ready", true).await.map(drop)
}

#[tokio::test]
async fn a_registry_with_basic_auth_asks_for_credentials() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "pull: NoCredentials", "", "").await?;
    rig.app("web", "state/waiting/reason", "ImagePullBackOff")
        .await?;
    rig.event("Failed", "authorization failed: no basic auth credentials")
        .await
}

#[tokio::test]
async fn a_start_error_dates_from_1970_and_waits_as_a_run_error() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "startError: no such file", "", "").await?;
    rig.pod(
        "job",
        "startError: no such file",
        "",
        "restartPolicy: Never",
    )
    .await?;

    let app = rig.app("web", "restartCount", 1).await?;
    let (waiting, last) = (&app["state"]["waiting"], &app["lastState"]["terminated"]);
    assert_eq!(waiting["reason"], "RunContainerError");
    assert_eq!(waiting["message"], last["message"]);
    assert_eq!(
        json!([last["exitCode"], last["reason"], last["startedAt"]]),
        json!([128, "StartError", "1970-01-01T00:00:00Z"])
    );
    rig.event(
        "Failed",
        "error during container init: no such file: unknown",
    )
    .await?;
    rig.app("job", "state/terminated/reason", "StartError")
        .await?;

    rig.advance(10);
    rig.app("web", "restartCount", 2).await?;
    rig.advance(10);
    rig.app("web", "state/waiting/reason", "CrashLoopBackOff")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_failed_post_start_hook_is_explained_only_in_the_waiting_message() -> Result<()> {
    let rig = Rig::new().await?;
    let hook = "lifecycle: {postStart: {exec: {command: [sh, -c, register]}}}";
    rig.pod("web", "postStartError: cannot register", hook, "")
        .await?;

    let app = rig
        .app("web", "state/waiting/reason", "PostStartHookError")
        .await?;
    let message = app["state"]["waiting"]["message"].to_string();
    assert!(
        message.contains("command 'sh -c register' exited with 1: cannot register"),
        "{message}"
    );
    assert_eq!(app["lastState"]["terminated"]["reason"], "Completed");
    rig.event("FailedPostStartHook", "PostStartHook failed")
        .await?;
    let events = json!(rig.cluster.list("v1", "Event", "default").await?);
    assert!(!events.to_string().contains("cannot register"));
    Ok(())
}

#[tokio::test]
async fn a_wrong_architecture_is_named_only_in_the_log() -> Result<()> {
    let rig = Rig::new().await?;
    rig.pod("web", "wrongArchitecture: true", "command: [/server]", "")
        .await?;

    let app = rig.app("web", "restartCount", 1).await?;
    let exit = &app["state"]["terminated"];
    assert_eq!(
        json!([exit["exitCode"], exit["reason"], exit["message"]]),
        json!([255, "Error", null])
    );
    let log = rig.cluster.kubectl(&["logs", "web"]).await?;
    assert_eq!(log, "exec /server: exec format error\n");
    Ok(())
}
