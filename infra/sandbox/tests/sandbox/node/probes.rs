use anyhow::Result;
use serde_json::json;

use super::Rig;

#[tokio::test]
async fn a_liveness_probe_kills_a_slow_start_unless_a_startup_probe_covers_it() -> Result<()> {
    let rig = Rig::new().await?;
    let liveness = "livenessProbe: {httpGet: {port: 8080, path: /healthz}}";
    let startup =
        format!("{liveness}, startupProbe: {{tcpSocket: {{port: 8080}}, failureThreshold: 30}}");
    rig.pod("bare", "startsIn: 1m", liveness, "").await?;
    rig.pod("covered", "startsIn: 1m", &startup, "").await?;
    rig.pod(
        "unready",
        "readiness: 503",
        "readinessProbe: {httpGet: {port: 80}}",
        "",
    )
    .await?;
    for pod in ["bare", "covered", "unready"] {
        rig.until(pod, "phase", "Running").await?;
    }

    rig.advance(90);

    rig.until("bare", "app/lastState/terminated/reason", "Completed")
        .await?;
    rig.event("Unhealthy", ":8080: connect: connection refused")
        .await?;
    rig.event(
        "Unhealthy",
        "Readiness probe failed: HTTP probe failed with statuscode: 503",
    )
    .await?;
    let status = rig.until("covered", "app/ready", true).await?;
    assert_eq!(status["containerStatuses"][0]["restartCount"], 0);
    Ok(())
}

#[tokio::test]
async fn a_program_that_ignores_a_probes_sigterm_is_killed_after_its_grace() -> Result<()> {
    let rig = Rig::new().await?;
    let probe = "livenessProbe: {tcpSocket: {port: 80}, failureThreshold: 1}";
    for (pod, code) in [("deaf", 137), ("java", 143)] {
        let behaviour = format!("{{liveness: Refused, exitCodeOnStop: {code}}}");
        rig.pod(pod, &behaviour, probe, "terminationGracePeriodSeconds: 5")
            .await?;
        rig.app(pod, "ready", true).await?;
    }

    rig.advance(1);
    rig.app("java", "lastState/terminated/exitCode", 143)
        .await?;
    rig.app("deaf", "restartCount", 0).await?;

    rig.advance(5);
    let app = rig
        .app("deaf", "lastState/terminated/exitCode", 137)
        .await?;
    assert_eq!(app["lastState"]["terminated"]["reason"], "Error");
    assert!(app["state"]["running"].is_object());
    Ok(())
}

#[tokio::test]
async fn probe_kills_back_off_once_they_come_faster_than_the_wait() -> Result<()> {
    let rig = Rig::new().await?;
    let probe = "livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 5}";
    rig.pod("web", "liveness: Refused", probe, "").await?;
    for restarts in 0..=3 {
        rig.app("web", "restartCount", restarts).await?;
        rig.advance(15);
    }

    let app = rig
        .app("web", "state/waiting/reason", "CrashLoopBackOff")
        .await?;
    assert_eq!(
        json!([
            app["restartCount"],
            app["lastState"]["terminated"]["exitCode"]
        ]),
        json!([3, 0])
    );
    Ok(())
}

#[tokio::test]
async fn an_exec_probe_gives_its_output_or_says_that_it_timed_out() -> Result<()> {
    let rig = Rig::new().await?;
    let probe = "readinessProbe: {exec: {command: [sleep, '8']}, timeoutSeconds: 2}";
    for (pod, answer) in [("slow", "Timeout"), ("down", "{output: no response}")] {
        rig.pod(pod, &format!("readiness: {answer}"), probe, "")
            .await?;
        rig.until(pod, "phase", "Running").await?;
    }

    rig.advance(1);

    rig.event("Unhealthy", "Readiness probe failed: no response")
        .await?;
    rig.event(
        "Unhealthy",
        "failed: command timed out: \"sleep 8\" timed out after 2s",
    )
    .await
}
