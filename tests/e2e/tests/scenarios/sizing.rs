//! What the memory rule proposes, and when it hands over to a person.

use anyhow::Result;
use serde_json::json;
use stanch_api::{
    Action, IncidentPhase, Managed, Outcome, RemediationPhase as Phase, RemediationRequest,
};
use stanch_e2e::{
    Setup, World,
    fixtures::{POLICY, SHOP, deployment, path_of},
};
use stanch_sandbox::git_host::Provider;

/// Kills the container once, and expects an escalation that says `expected`, and no request.
async fn escalates(world: &World, name: &str, expected: &str) -> Result<String> {
    world.rolled_out(name).await?;
    world.node.oom_kill(SHOP, name, "app")?;
    let incident = world.incident(name, IncidentPhase::Hypothesized).await?;
    let hypothesis = incident.state().hypothesis.as_ref().unwrap();
    let said = format!("{} {}", hypothesis.cause, hypothesis.next_step);
    assert!(
        incident.state().outcome == Some(Outcome::Escalated) && said.contains(expected),
        "{name}: {said}"
    );
    assert!(world.all::<RemediationRequest>().await?.is_empty());
    Ok(said)
}

async fn world_with(manifests: &[String]) -> Result<World> {
    let world = World::watching().await?;
    world
        .cluster
        .apply(&format!("{POLICY}\n---\n{}", manifests.join("\n---\n")))
        .await?;
    Ok(world)
}

#[tokio::test]
async fn a_size_that_breaks_a_limit_range_or_quota_or_fits_no_node_is_not_requested() -> Result<()>
{
    let world = world_with(&[
        deployment("range"),
        deployment("quota"),
        deployment("node").replace("64Mi", "256Mi"),
    ])
    .await?;
    for name in ["range", "quota", "node"] {
        world.rolled_out(name).await?;
    }
    let node = world.cluster.get("v1", "Node", "", "node-1").await?;
    world
        .cluster
        .patch_status(&node, &json!({ "allocatable": { "memory": "380Mi" } }))
        .await?;
    escalates(
        &world,
        "node",
        "no node that it may run on has more than 380Mi",
    )
    .await?;

    world.cluster.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: shop}, spec: {hard: {limits.memory: 1Gi}}}").await?;
    let quota = world
        .cluster
        .get("v1", "ResourceQuota", SHOP, "team")
        .await?;
    world
        .cluster
        .patch_status(
            &quota,
            &json!({ "hard": quota["spec"]["hard"], "used": { "limits.memory": "768Mi" } }),
        )
        .await?;
    escalates(
        &world,
        "quota",
        "the ResourceQuota team has 256Mi of limits.memory left, and the rollout needs 384Mi",
    )
    .await?;

    world.cluster.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: caps, namespace: shop}, spec: {limits: [{type: Container, max: {memory: 300Mi}}]}}").await?;
    escalates(
        &world,
        "range",
        "the LimitRange caps allows a container at most 300Mi",
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn no_limit_a_vpa_or_the_nodes_own_shortage_escalate_with_that_reason() -> Result<()> {
    let unlimited = deployment("unlimited").replace("            limits: {memory: 256Mi}\n", "");
    let vpa_crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": "verticalpodautoscalers.autoscaling.k8s.io", "annotations": { "api-approved.kubernetes.io": "unapproved" } },
        "spec": {
            "group": "autoscaling.k8s.io", "scope": "Namespaced",
            "names": { "kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers" },
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } },
            }],
        },
    });
    let vpa = "{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: v, namespace: shop}, spec: {targetRef: {kind: Deployment, name: managed}}}";
    let world = world_with(&[
        unlimited,
        deployment("managed"),
        deployment("crowded"),
        vpa_crd.to_string(),
        vpa.into(),
    ])
    .await?;
    escalates(&world, "unlimited", "no memory limit set").await?;
    escalates(&world, "managed", "VerticalPodAutoscaler").await?;

    // What a kubelet reports as it starts is an old kill.
    world.advance_minutes(1);
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": { "name": "system-oom", "namespace": "default" },
        "involvedObject": { "kind": "Node", "name": "node-1" }, "type": "Warning", "reason": "SystemOOM",
        "message": "System OOM encountered, victim process: app, pid: 7", "lastTimestamp": format!("{:.0}", world.clock.now()),
    });
    world.cluster.apply(&event.to_string()).await?;
    escalates(&world, "crowded", "the node node-1 ran out of memory")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_limit_at_the_policys_max_is_never_lowered_and_without_a_policy_the_fix_is_spelled_out()
-> Result<()> {
    let world = world_with(&[
        deployment("large").replace("256Mi", "3Gi"),
        deployment("uncovered"),
    ])
    .await?;
    escalates(&world, "large", "allows no raise from 3Gi").await?;

    world
        .cluster
        .kubectl(&["delete", "remediationpolicy", SHOP])
        .await?;
    let said = escalates(&world, "uncovered", "256Mi → 384Mi").await?;
    world
        .cluster
        .apply(&said[said.find("apiVersion").unwrap()..])
        .await?;
    let incident = world
        .incident("uncovered", IncidentPhase::Hypothesized)
        .await?;
    world
        .api
        .patch(
            &incident,
            json!({ "metadata": { "annotations": { "stanch.dev/reinvestigate": "true" } } }),
        )
        .await?;
    world
        .wait_for(
            "the suggested policy lets it propose",
            |request: &RemediationRequest| request.spec.target_ref.name == "uncovered",
        )
        .await
        .map(drop)
}

#[tokio::test]
async fn a_killed_sidecar_is_raised_and_the_main_container_is_not() -> Result<()> {
    let sidecar = "      initContainers:\n        - {name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {memory: 32Mi}, limits: {memory: 256Mi}}}\n";
    let manifest = deployment("api") + sidecar;
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("api", manifest.clone())],
    ))
    .await?;
    world
        .node
        .behave(SHOP, "api", "{container: proxy, needsMemory: 300Mi}")?;
    world
        .merge(&world.request("api", Phase::AwaitingApproval).await?)
        .await?;
    world.succeeds("api").await?;
    assert_eq!(
        world.repo().read("main", &path_of("api")).await?,
        deployment("api") + &sidecar.replace("256Mi", "384Mi")
    );
    Ok(())
}

#[tokio::test]
async fn a_guaranteed_pod_stays_guaranteed_and_a_fixed_heap_is_pointed_out() -> Result<()> {
    let env = "          env: [{name: JAVA_OPTS, value: '-Dkey=private -Xmx240m'}, {name: GOMEMLIMIT, value: 200MiB}]\n";
    let manifest = deployment("api").replace("64Mi", "256Mi") + env;
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("api", manifest.clone())],
    ))
    .await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    let request = world.request("api", Phase::AwaitingApproval).await?;
    assert!(
        matches!(&request.spec.action, Action::SetContainerMemoryLimit(memory) if memory.desired_request.as_ref() == Some(&memory.desired))
    );
    let pull = world.pull_of(&request).await?;
    assert!(
        ["stays Guaranteed", "-Xmx240m", "GOMEMLIMIT=200MiB"]
            .iter()
            .all(|said| pull.body.contains(said)),
        "{}",
        pull.body
    );
    assert!(!pull.body.contains("private"));
    assert_eq!(
        world.repo().read(&pull.branch, &path_of("api")).await?,
        manifest.replace("256Mi", "384Mi")
    );
    Ok(())
}

#[tokio::test]
async fn daemon_sets_and_stateful_sets_are_fixed_too() -> Result<()> {
    let of_kind = |name, kind| (name, deployment(name).replace("Deployment", kind));
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [of_kind("agent", "DaemonSet"), of_kind("db", "StatefulSet")],
    ))
    .await?;
    for name in ["agent", "db"] {
        stanch_sandbox::eventually("its pod is ready", || async {
            let pods = world.cluster.list("v1", "Pod", SHOP).await?;
            anyhow::ensure!(
                pods.iter()
                    .any(|pod| pod["metadata"]["labels"]["app"] == name
                        && pod["status"]["containerStatuses"][0]["ready"] == true)
            );
            Ok(())
        })
        .await?;
        world.node.oom_kill(SHOP, name, "app")?;
        world
            .merge(&world.request(name, Phase::AwaitingApproval).await?)
            .await?;
        world.succeeds(name).await?;
    }
    Ok(())
}
