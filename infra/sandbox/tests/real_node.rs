//! The real node's own test. It boots a virtual machine, so it runs only when it is named:
//! `cargo test --workspace --test real_node`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use stanch_sandbox::real_node::{self, APP_IMAGE, HOST_ADDRESS, Image, Options, RealNode};
use stanch_sandbox::{Cluster, eventually};
use tokio::net::TcpListener;

const STATE: &str = "/status/containerStatuses/0/state";

/// Starts a pod that is never restarted. `container` and `spec` add to it.
async fn run(cluster: &Cluster, name: &str, mut container: Value, mut spec: Value) -> Result<()> {
    container["name"] = "app".into();
    if container["image"].is_null() {
        container["image"] = APP_IMAGE.into();
    }
    spec["containers"] = json!([container]);
    spec["restartPolicy"] = "Never".into();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    cluster.apply(&pod.to_string()).await
}

/// Waits until the JSON at `pointer` in a pod holds this text.
async fn shows(cluster: &Cluster, name: &str, pointer: &str, wanted: &str) -> Result<()> {
    eventually(&format!("{name} shows {wanted}"), || async {
        let pod = cluster.get("v1", "Pod", "default", name).await?;
        let found = pod.pointer(pointer).map(Value::to_string);
        let is_there = found.is_some_and(|found| found.contains(wanted));
        ensure!(is_there, "its status is {}", pod["status"]);
        Ok(())
    })
    .await
}

async fn containers_are_real(cluster: &Cluster, node: &RealNode, port: u16) -> Result<()> {
    let limited = json!({"limits": {"memory": "32Mi"}});
    let hungry = json!({"args": ["say", "hello", "eat", "64"], "resources": limited});
    run(cluster, "hungry", hungry, json!({})).await?;
    let script =
        format!("nc $KUBERNETES_SERVICE_HOST 443 </dev/null && wget -qO- {HOST_ADDRESS}:{port}");
    run(
        cluster,
        "caller",
        json!({"command": ["sh", "-c", script]}),
        json!({}),
    )
    .await?;
    let rules = json!([{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}]);
    let again =
        json!({"args": ["exit", "42"], "restartPolicy": "Never", "restartPolicyRules": rules});
    run(cluster, "again", again, json!({})).await?;
    let steps = ["ignoreterm", "child", "8", "spin", "10", "serve", "8080"];
    let server = json!({"args": steps, "readinessProbe": {"httpGet": {"port": 8080}}});
    let briefly = json!({"terminationGracePeriodSeconds": 2});
    run(cluster, "server", server, briefly).await?;

    shows(cluster, "hungry", STATE, "OOMKilled").await?;
    assert_eq!(
        node.logs("default", "hungry", "app", false).await?,
        "hello\n"
    );
    assert!(
        node.shell("dmesg")
            .await?
            .contains("Memory cgroup out of memory")
    );
    shows(
        cluster,
        "server",
        "/status/containerStatuses/0/ready",
        "true",
    )
    .await?;
    shows(cluster, "caller", STATE, "Completed").await?;
    assert_eq!(cluster.kubectl(&["logs", "caller"]).await?, "from loopback");
    shows(
        cluster,
        "again",
        "/status/containerStatuses/0/lastState",
        "\"exitCode\":42",
    )
    .await
}

async fn images_are_as_pushed(cluster: &Cluster, node: &RealNode) -> Result<()> {
    let app = Image::app().await?;
    let arm = Image::app_for_arm().await?.architecture("arm64");
    let arm = node.registry.push("app:arm", &arm).await?;
    run(cluster, "arm", json!({"image": arm}), json!({})).await?;
    let named = app.clone().user("nobody");
    let named = node.registry.push("app:named", &named).await?;
    let non_root = json!({"securityContext": {"runAsNonRoot": true}});
    run(cluster, "named", json!({"image": named}), non_root).await?;
    let private = node.private_registry.push("app:1.0", &app).await?;
    let private = json!({"image": private, "imagePullPolicy": "Always"});
    run(cluster, "stranger", private.clone(), json!({})).await?;
    let secret = node.private_registry.pull_secret("default", "pull");
    cluster.apply(&secret.to_string()).await?;
    run(
        cluster,
        "member",
        private,
        json!({"imagePullSecrets": [{"name": "pull"}]}),
    )
    .await?;

    shows(cluster, "stranger", STATE, "no basic auth credentials").await?;
    shows(cluster, "named", STATE, "non-numeric user (nobody)").await?;
    shows(cluster, "arm", STATE, "\"exitCode\":255").await?;
    let log = node.logs("default", "arm", "app", false).await?;
    assert!(log.contains("exec format error"), "{log}");
    shows(cluster, "member", STATE, "running").await
}

async fn the_node_stops_and_starts(cluster: &Cluster, node: &mut RealNode) -> Result<()> {
    let processes = "pidof kubelet; pidof app";
    let before = node.shell(processes).await?;
    node.restart_kubelet().await?;
    assert_ne!(
        node.shell(processes).await?.lines().next(),
        before.lines().next()
    );
    let failure = node.shell("echo no; exit 3").await.err();
    let failure = failure.context("a failed command succeeded")?.to_string();
    assert!(failure.ends_with("exited with 3: no\n"), "{failure}");

    node.reboot().await?;
    shows(cluster, "member", "/status", "imminent node shutdown").await?;
    shows(cluster, "server", STATE, "\"exitCode\":137").await?;

    run(cluster, "victim", json!({}), json!({})).await?;
    shows(cluster, "victim", STATE, "running").await?;
    node.shell("echo kept >/root/mark; sync").await?;
    node.cut_power();
    node.boot().await?;
    assert_eq!(node.shell("cat /root/mark").await?, "kept\n");
    shows(cluster, "victim", STATE, "Unknown").await?;

    cluster
        .kubectl(&["delete", "node", real_node::NAME])
        .await?;
    node.restart_kubelet().await?;
    cluster
        .get("v1", "Node", "", real_node::NAME)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_real_node_runs_pods_and_survives_what_a_test_does_to_it() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let router = axum::Router::new().fallback(async || "from loopback");
    tokio::spawn(axum::serve(listener, router).into_future());
    let began = std::time::Instant::now();
    let done = |what: &str| eprintln!("{:>6.1} s  {what}", began.elapsed().as_secs_f64());

    let cluster = Cluster::start_for_real_node("", &[("ContainerRestartRules", true)]).await?;
    done("control plane");
    let options = Options {
        servers: vec![port],
        kubelet: json!({"shutdownGracePeriod": "30s"}),
        ..Options::default()
    };
    let mut node = RealNode::start(&cluster, options).await?;
    done("node");
    containers_are_real(&cluster, &node, port).await?;
    done("containers");
    images_are_as_pushed(&cluster, &node).await?;
    done("images");
    the_node_stops_and_starts(&cluster, &mut node).await?;
    done("restarts");
    Ok(())
}
