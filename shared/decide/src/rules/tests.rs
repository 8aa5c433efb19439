//! The rules on messages as other runtimes and versions word them, and on cases that look alike.

use serde_json::{Value, from_value, json};

use super::*;
use crate::evidence::{Change, Event, Log};

pub(super) fn facts(class: &str, reason: &str, message: &str) -> Facts {
    let subject = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "cart" });
    let spec = json!({
        "fingerprint": "", "subject": subject, "reason": reason, "signalClass": class, "symptom": message,
    });
    Facts::new(from_value(spec).unwrap())
}

/// Each line is `rule <- message`; the rule `?` is one that admits it cannot tell.
fn check(class: &str, reason: &str, table: &str) {
    let rows = table
        .lines()
        .filter_map(|row| row.trim().split_once(" <- "));
    let wrong: Vec<_> = rows
        .filter_map(|(expected, message)| {
            let found = diagnose(&facts(class, reason, message));
            let rule = if found.is_sure { &found.by[5..] } else { "?" };
            (rule != expected).then(|| format!("{rule}, not {expected}: {message}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn pull_failures_are_told_apart_in_any_runtimes_words() {
    check(
        "ImagePull",
        "Failed",
        r#"
        image-not-found <- Error response from daemon: manifest for shop/cart:9 not found: manifest unknown: manifest unknown
        image-not-found <- initializing source docker://quay.io/shop/cart:9: reading manifest 9 in quay.io/shop/cart: manifest unknown
        image-not-found <- failed to pull and unpack image "r.io/cart:9": failed to resolve reference "r.io/cart:9": r.io/cart:9: not found
        image-not-found <- [rpc error: code = NotFound desc = r.io/cart:9: not found, failed to authorize: failed to fetch anonymous token: 401 Unauthorized]
        image-not-visible <- pull access denied, repository does not exist or may require authorization: server message: insufficient_scope: authorization failed
        image-unauthorized <- Error response from daemon: Head "https://r.io/v2/cart/manifests/9": denied: denied
        image-unauthorized <- failed to resolve reference "r.io/cart:9": unexpected status from HEAD request to https://r.io/v2/cart/manifests/9: 403 Forbidden
        image-unauthorized <- reading manifest 9 in r.io/cart: requested access to the resource is denied
        image-unauthorized <- pull access denied, failed to pull image: no basic auth credentials
        image-platform <- choosing image instance: no image found in image index for architecture "arm64", variant "v8", OS "linux"
        registry-unreachable <- failed to authorize: failed to fetch oauth token: Post "https://r.io/token": dial tcp 10.1.1.1:443: i/o timeout
        registry-certificate <- failed to do request: Head "https://r.io/v2/": tls: failed to verify certificate: x509: certificate signed by unknown authority
        registry-failing <- failed to authorize: failed to fetch anonymous token: unexpected status: 503 Service Unavailable
        image-disk-full <- failed to extract layer sha256:4f: write /var/lib/containerd/tmpmounts/usr/lib/x: no space left on device
        image-never-pulled <- Container image "cart:dev" is not present with pull policy of Never
        ? <- Failed to pull image "r.io/cart:9": rpc error: code = Canceled desc = context canceled
    "#,
    );
}

#[test]
fn start_failures_are_named() {
    check(
        "ContainerConfig",
        "Failed",
        r#"
        missing-key <- Error: couldn't find key api.url in ConfigMap shop/settings
        missing-object <- Error: secrets "database" not found
        command-not-found <- Error: container create failed: executable file `cartd` not found in $PATH: No such file or directory
        command-not-found <- unable to start container process: error during container init: exec: "/cartd": stat /cartd: no such file or directory
        command-not-executable <- OCI runtime create failed: starting container process caused: exec: "./start.sh": permission denied: unknown
        limit-below-runtime <- unable to start container process: container init was OOM-killed (memory limit too low?): unknown
        mount-mismatch <- error mounting "/var/lib/kubelet/pods/1/volume-subpaths/conf/app/0" to rootfs at "/etc/app.conf": not a directory: unknown
        non-numeric-user <- Error: container has runAsNonRoot and image has non-numeric user (node), cannot verify user is non-root
        ? <- Error: context deadline exceeded
    "#,
    );
}

#[test]
fn refusals_mounts_and_nodes_are_named() {
    check(
        "Rollout",
        "FailedCreate",
        r#"
        quota-full <- create Pod cart-0 in StatefulSet cart failed error: pods "cart-0" is forbidden: exceeded quota: team, requested: pods=1, used: pods=4, limited: pods=4
        webhook-down <- Error creating: Internal error occurred: failed calling webhook "inject.mesh.io": no endpoints available for service "injector"
        webhook-denied <- Error creating: admission webhook "validate.kyverno.svc-fail" denied the request: require-labels
        class-missing <- Error creating: pods "cart-" is forbidden: no PriorityClass with name urgent was found
        pod-invalid <- Error creating: Pod "cart-x" is invalid: spec.containers[0].resources.requests: Invalid value: "1Gi": must be less than or equal to memory limit
        ? <- Error creating: etcdserver: request timed out
    "#,
    );
    check(
        "Volume",
        "FailedMount",
        r#"
        missing-object <- MountVolume.SetUp failed for volume "conf" : configmap "settings" not found
        missing-key <- MountVolume.SetUp failed for volume "conf" : configmap references non-existent config key: app.yaml
        csi-driver-missing <- MountVolume.MountDevice failed for volume "pvc-1" : driver name efs.csi.aws.com not found in the list of registered CSI drivers
        storage-denied <- MountVolume.SetUp failed for volume "share" : mount failed: exit status 32 Output: mount.nfs: access denied by server while mounting nas:/x
        mount-helper-missing <- mount: /mnt: bad option; for several filesystems (e.g. nfs, cifs) you might need a /sbin/mount.<type> helper program.
        kubelet-cache <- MountVolume.SetUp failed for volume "certs" : failed to sync secret cache: timed out waiting for the condition
        ? <- Unable to attach or mount volumes: unmounted volumes=[data], unattached volumes=[data]: timed out waiting for the condition
    "#,
    );
    check(
        "Node",
        "FailedCreatePodSandBox",
        r#"
        no-pod-addresses <- failed to setup network for sandbox "a1": plugin type="aws-cni" failed (add): add cmd: failed to assign an IP address to container
        network-plugin <- failed to setup network for sandbox "a1": plugin type="calico" failed (add): error getting ClusterInformation: Unauthorized
        runtime-handler <- failed to get sandbox runtime: no runtime for "gvisor" is configured
    "#,
    );
    check(
        "Eviction",
        "Evicted",
        r"
        node-pressure <- The node was low on resource: ephemeral-storage. Container app was using 9Gi, which exceeds its request of 0.
        node-pressure <- Pod was rejected: The node had condition: [DiskPressure].
        ephemeral-storage-limit <- Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.
    ",
    );
}

#[test]
fn scheduling_scaling_and_delivery_failures_are_named() {
    check(
        "Scheduling",
        "FailedScheduling",
        r"
        nodes-full <- 0/9 nodes are available: 3 node(s) had untolerated taint {pool: gpu}, 6 Insufficient memory. preemption: 0/9 nodes are available: 9 No preemption victims found.
        taint <- 0/3 nodes are available: 3 node(s) had taint {pool: gpu}, that the pod didn't tolerate.
        too-many-pods <- 0/2 nodes are available: 2 Too many pods.
        volume-elsewhere <- 0/3 nodes are available: 1 node(s) were unschedulable, 2 node(s) didn't match PersistentVolume's node affinity.
        volume-elsewhere <- 0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had volume node affinity conflict.
        topology-spread <- 0/4 nodes are available: 4 node(s) didn't match pod topology spread constraints.
        ? <- 0/3 nodes are available: 3 node(s) had untolerated taint(s).
    ",
    );
    check(
        "Autoscaler",
        "FailedGetScale",
        r#"
        scale-target-missing <- deployments/scale.apps "cart" not found
    "#,
    );
    check(
        "Autoscaler",
        "FailedGetExternalMetric",
        r"
        request-missing <- failed to get memory utilization: missing request for memory
        metric-missing <- unable to fetch metrics from custom metrics API: the server could not find the metric requests_per_second for pods
        metrics-adapter <- the server is currently unable to handle the request (get s0-queue.external.metrics.k8s.io)
        scaler-unreachable <- error establishing connection to RabbitMQ: dial tcp: lookup rabbit on 10.0.0.10:53: no such host
    ",
    );
    check(
        "Delivery",
        "Failed",
        r#"
        hook-failed <- Helm upgrade failed for release shop/cart with chart cart@1.2.0: pre-upgrade hooks failed: timed out waiting for the condition
        health-check <- Helm upgrade failed for release shop/cart with chart cart@1.2.0: context deadline exceeded
        kind-missing <- Certificate/shop/cart dry-run failed: no matches for kind "Certificate" in version "cert-manager.io/v1"
        source-credentials <- failed to checkout and determine revision: unable to clone 'https://git.example.com/shop': authentication required
        path-missing <- Failed to load target state: rpc error: code = Unknown desc = apps/cart: app path does not exist
    "#,
    );
}

/// A container that keeps ending with `code`, `lived` seconds after it starts.
fn crashing(container: Value, code: i32, lived: i64, log: &str) -> Facts {
    let mut facts = facts("CrashLoop", "CrashLoopBackOff", "");
    let ended = jiff::Timestamp::from_second(lived).unwrap();
    let exit = json!({ "exitCode": code, "reason": "Error", "startedAt": "1970-01-01T00:00:00Z", "finishedAt": ended });
    let status = json!({
        "name": "app", "image": "", "imageID": "", "ready": false, "restartCount": 4,
        "state": { "waiting": { "reason": "CrashLoopBackOff" } }, "lastState": { "terminated": exit },
    });
    let mut pod =
        json!({ "metadata": { "name": "cart-1" }, "status": { "containerStatuses": [status] } });
    pod["spec"]["containers"] = Value::Array(vec![container]);
    facts.pods = vec![from_value(pod).unwrap()];
    facts
        .logs
        .extend(Log::new("cart-1", "app", true, log.as_bytes()));
    facts
}

pub(super) fn event(reason: &str, message: &str) -> Event {
    Event {
        kind: "Pod".into(),
        name: "cart-1".into(),
        reason: reason.into(),
        message: message.into(),
        ..Event::default()
    }
}

#[test]
fn the_same_refused_probe_has_different_causes() {
    for (ports, code, lived, log, expected) in [
        (vec![8080], 137, 60, "loading", "rule/probe-slow-start"),
        (
            vec![],
            143,
            30,
            "I0102 server.go:412] starting listeners",
            "rule/probe-slow-start",
        ),
        (
            vec![8080, 9090],
            143,
            30,
            "metrics listening on :9090",
            "rule/probe-slow-start",
        ),
        (vec![80], 143, 30, "", "rule/probe-port"),
        (
            vec![8080],
            143,
            30,
            "Server listening on port 3000",
            "rule/probe-port",
        ),
        (
            vec![8080],
            143,
            30,
            "Running on http://127.0.0.1:8080",
            "rule/probe-loopback",
        ),
        (
            vec![8080],
            143,
            30,
            "dial tcp 10.0.0.4:5432: i/o timeout",
            "rule/dependency-unreachable",
        ),
        (vec![8080], 137, 9000, "serving", "rule/probe"),
        (
            vec![8080],
            1,
            2,
            "open /conf: no such file or directory",
            "rule/file-missing",
        ),
    ] {
        let ports: Value = ports
            .iter()
            .map(|port| json!({ "containerPort": port }))
            .collect();
        let container = json!({ "name": "app", "ports": ports, "livenessProbe": { "tcpSocket": { "port": 8080 } } });
        let mut facts = crashing(container, code, lived, log);
        facts.events = vec![
            event(
                "Killing",
                "Container app failed liveness probe, will be restarted",
            ),
            event(
                "Unhealthy",
                "Liveness probe failed: dial tcp 10.1.0.7:8080: connect: connection refused",
            ),
        ];
        assert_eq!(diagnose(&facts).by, expected, "{log}");
    }
}

#[test]
fn a_rollout_is_blamed_only_for_what_it_could_have_caused() {
    let (image, address) = (
        "containers[app].image: a → b",
        "containers[app].env[DB].value changed",
    );
    let restart = "metadata.annotations.kubectl.kubernetes.io/restartedAt changed";
    for (difference, log, is_blamed, allows_rollback) in [
        (image, "bye", true, true),
        (restart, "bye", false, true),
        (image, "lookup db: no such host", false, false),
        (address, "lookup db: no such host", true, false),
    ] {
        let mut facts = crashing(json!({ "name": "app" }), 1, 2, log);
        facts.change = Some(Change {
            was_healthy: true,
            differences: vec![difference.into()],
            ..Change::default()
        });
        let found = diagnose(&facts);
        let got = (found.cause.contains(difference), found.allows_action);
        assert_eq!(got, (is_blamed, allows_rollback), "{found:?}");
    }
}

#[test]
fn any_text_gives_a_hypothesis_that_the_api_server_takes() {
    let classes = "Memory CrashLoop ImagePull ContainerConfig Probe Scheduling Volume Eviction Quota Rollout Job Autoscaler Node Delivery Alert Other";
    let long = "Insufficient é exceeded quota: couldn't find key ☃ probe:".repeat(400);
    for class in classes.split(' ') {
        for text in [
            "",
            "\"",
            ":",
            "Liveness probe",
            "secret \"\" not found",
            &long,
        ] {
            let mut facts = crashing(json!({ "name": "app" }), 1, 2, text);
            facts.incident = self::facts(class, "FailedCreate", text).incident;
            let hypothesis = diagnose(&facts).hypothesis();
            assert!(
                (1..=2048).contains(&hypothesis.cause.len()) && !hypothesis.next_step.is_empty()
            );
            assert!((1..=12).contains(&hypothesis.evidence.len()));
            assert!(hypothesis.evidence.iter().all(|line| line.len() <= 1024));
        }
    }
}
