use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use stanch_sandbox::{Cluster, Node, eventually};

use crate::until;

struct Rig {
    node: Node,
    cluster: Cluster,
    seconds: Arc<AtomicI64>,
}

impl Rig {
    /// Its clock moves only when it is told to.
    async fn new() -> Result<Self> {
        let cluster = Cluster::lease("").await?;
        let (start, seconds) = (Timestamp::now(), Arc::new(AtomicI64::new(0)));
        let passed = seconds.clone();
        let clock = move || start + SignedDuration::from_secs(passed.load(Ordering::Relaxed));
        Ok(Self {
            node: Node::start(&cluster, Arc::new(clock)).await?,
            cluster,
            seconds,
        })
    }

    fn advance(&self, seconds: i64) {
        self.seconds.fetch_add(seconds, Ordering::Relaxed);
    }

    /// A pod with a container `app`, which has the extra fields of `container`.
    async fn pod(&self, name: &str, behaviour: &str, container: &str, spec: &str) -> Result<()> {
        let annotations = json!({stanch_sandbox::node::ANNOTATION: behaviour});
        let limits = "resources: {limits: {memory: 256Mi}}";
        let pod = format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, annotations: {annotations}}},
              spec: {{containers: [{{name: app, image: 'shop/app:2', {limits}, {container}}}], {spec}}}}}"
        );
        self.cluster.apply(&pod).await
    }

    async fn until(&self, pod: &str, field: &str, wanted: impl Into<Value>) -> Result<Value> {
        let pointer = format!("/status/{}", field.replace("app/", "containerStatuses/0/"));
        Ok(until(
            &self.cluster,
            ["v1", "Pod", "default", pod],
            &pointer,
            wanted,
        )
        .await?["status"]
            .take())
    }

    async fn event(&self, reason: &str, words: &str) -> Result<()> {
        eventually(&format!("a {reason} Event says {words}"), || async {
            let events = self.cluster.list("v1", "Event", "default").await?;
            let said: Vec<_> = events
                .iter()
                .filter(|it| it["reason"] == reason)
                .map(|it| &it["message"])
                .collect();
            ensure!(
                said.iter()
                    .any(|it| it.as_str().is_some_and(|it| it.contains(words))),
                "{said:?}"
            );
            Ok(())
        })
        .await
    }
}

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

    rig.node.behave("default", "web", "needsMemory: 257Mi")?;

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

    rig.until("bare", "app/lastState/terminated/exitCode", 137)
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
    rig.node.evict(
        "default",
        "covered",
        "The node was low on resource: memory.",
    )?;
    rig.until("covered", "reason", "Evicted").await.map(drop)
}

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
