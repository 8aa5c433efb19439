//! The actions other than the memory limit, each from its symptom to Succeeded.

use anyhow::Result;
use serde_json::{Value, json};
use stanch_api::{IncidentPhase, Managed, Outcome, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
    merge_json, why,
};
use stanch_sandbox::{eventually, git_host::Provider};

const HPA: (&str, &str) = ("autoscaling/v2", "HorizontalPodAutoscaler");
const SCALED_OBJECT: (&str, &str) = ("keda.sh/v1alpha1", "ScaledObject");

fn hpa(name: &str) -> String {
    format!(
        "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{name: {name}, namespace: shop}}\nspec:\n  \
         scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: worker}}\n  maxReplicas: 4\n"
    )
}

/// Writes what the autoscaler's controller would: the replicas, whether it wants more, and each replica's share of the backlog.
async fn report(
    world: &World,
    name: &str,
    replicas: u32,
    limited: bool,
    average: &str,
) -> Result<()> {
    let since = format!("{:.0}", world.clock.now());
    let condition = |r#type, holds, reason| json!({ "type": r#type, "status": if holds { "True" } else { "False" }, "reason": reason, "lastTransitionTime": since });
    let status = json!({
        "currentReplicas": replicas, "desiredReplicas": replicas,
        "conditions": [
            condition("ScalingActive", true, "ValidMetricFound"),
            condition("ScalingLimited", limited, if limited { "TooManyReplicas" } else { "DesiredWithinRange" }),
        ],
        "currentMetrics": [{ "type": "External", "external": { "metric": { "name": "s0-queue" }, "current": { "averageValue": average } } }],
    });
    world
        .cluster
        .patch_status(&world.cluster.get(HPA.0, HPA.1, SHOP, name).await?, &status)
        .await
}

/// Moves the clock on until the ceiling has stood for long enough to be an incident.
async fn proposed_in_time(world: &World, target: &str) -> Result<RemediationRequest> {
    eventually("the ceiling is an incident", || async {
        world.advance_minutes(1);
        anyhow::ensure!(!world.all::<stanch_api::Incident>().await?.is_empty());
        Ok(())
    })
    .await?;
    world.request(target, Phase::AwaitingApproval).await
}

/// Asks for an action on an object by hand, and returns the reason and message with which it is denied.
async fn denial(
    world: &World,
    (api_version, kind): (&str, &str),
    name: &str,
    action: Value,
) -> Result<String> {
    let uid = &world.cluster.get(api_version, kind, SHOP, name).await?["metadata"]["uid"];
    let mut request = world.request_for("worker").await?;
    request["spec"]["action"] = action;
    merge_json(
        &mut request["spec"]["targetRef"],
        &json!({ "apiVersion": api_version, "kind": kind, "name": name, "uid": uid }),
    );
    let denied = world
        .reaches(&world.submit(request).await?, Phase::Denied)
        .await?;
    Ok(format!("{}: {}", why(&denied).0, why(&denied).1))
}

fn raise_hpa(desired: u32) -> Value {
    json!({ "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": { "previousValue": 4, "desiredValue": desired } })
}

#[tokio::test]
async fn an_hpa_at_its_maximum_is_raised_within_bounds_and_must_then_scale() -> Result<()> {
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("worker", deployment("worker")), ("hpa", hpa("scaler"))],
    ))
    .await?;
    assert!(
        denial(&world, HPA, "scaler", raise_hpa(7))
            .await?
            .starts_with("OutOfBounds: 7 is more than")
    );
    report(&world, "scaler", 4, true, "10").await?;
    let request = proposed_in_time(&world, "scaler").await?;
    world.merge(&request).await?;
    world.request_because("scaler", "StillAtOldMaximum").await?;
    assert_eq!(
        world.repo().read("main", &path_of("hpa")).await?,
        hpa("scaler").replace("maxReplicas: 4", "maxReplicas: 6")
    );

    report(&world, "scaler", 6, false, "5").await?;
    world.succeeds("scaler").await.map(drop)
}

#[tokio::test]
async fn a_scaled_object_with_a_backlog_is_raised_and_its_total_backlog_must_fall() -> Result<()> {
    let scaled = "apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: queue, namespace: shop}\nspec:\n  scaleTargetRef: {name: worker}\n  maxReplicaCount: 4\n";
    let setup = Setup::manifests(
        Provider::GitHub,
        [
            ("worker", deployment("worker")),
            ("scaled", scaled.to_owned()),
        ],
    );
    let world = World::start(Setup {
        keda: true,
        ..setup
    })
    .await?;
    let object = world
        .cluster
        .get(SCALED_OBJECT.0, SCALED_OBJECT.1, SHOP, "queue")
        .await?;
    let set_ready = async |ready: &str| {
        world.cluster.patch_status(&object, &json!({ "hpaName": "keda-hpa-queue", "conditions": [{ "type": "Ready", "status": ready }] })).await
    };
    set_ready("True").await?;
    let owner = json!([{ "apiVersion": SCALED_OBJECT.0, "kind": SCALED_OBJECT.1, "name": "queue", "uid": object["metadata"]["uid"], "controller": true }]);
    world
        .cluster
        .apply(&hpa("keda-hpa-queue").replace(
            "namespace: shop",
            &format!("namespace: shop, ownerReferences: {owner}"),
        ))
        .await?;

    assert!(
        denial(&world, HPA, "keda-hpa-queue", raise_hpa(6))
            .await?
            .contains("KEDA owns")
    );
    let too_many = json!({ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "previousValue": 16, "desiredValue": 21 } });
    assert!(
        denial(&world, SCALED_OBJECT, "queue", too_many)
            .await?
            .starts_with("OutOfBounds: 21 is above")
    );

    report(&world, "keda-hpa-queue", 4, true, "1000").await?;
    let request = proposed_in_time(&world, "queue").await?;
    assert_eq!(request.spec.action.to_string(), "maxReplicaCount: 4 → 6");
    world.merge(&request).await?;
    world.request_because("queue", "BacklogNotFalling").await?;
    // A fall that rounding could explain is none.
    report(&world, "keda-hpa-queue", 4, true, "999999m").await?;
    world
        .wait_for("the same total is seen", |request: &RemediationRequest| {
            why(request).1.contains("peaked at 4000 and is 3999")
        })
        .await?;

    set_ready("False").await?;
    report(&world, "keda-hpa-queue", 6, false, "100").await?;
    world.request_because("queue", "KedaNotReady").await?;
    set_ready("True").await?;
    world.succeeds("queue").await.map(drop)
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled_goes_back_to_exactly_the_last_healthy_one_after_a_review()
-> Result<()> {
    let images = |tag| {
        format!(
            "resources: [worker.yaml]\nimages:\n  - name: registry.example.com/shop/worker\n    newTag: \"{tag}\"\n"
        )
    };
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [
            ("worker", deployment("worker")),
            ("kustomization", images("1.10")),
        ],
    ))
    .await?;
    world
        .configure("RemediationPolicy", SHOP, json!({ "approval": "Optional" }))
        .await?;
    world.rolled_out("worker").await?;
    let rollback = |desired: &str| {
        let image = |tag| format!("registry.example.com/shop/worker:{tag}");
        json!({ "type": "RollbackImage", "rollbackImage": { "container": "app", "previous": image("2.0"), "desired": image(desired) } })
    };
    let deployment_kind = ("apps/v1", "Deployment");
    assert!(
        denial(&world, deployment_kind, "worker", rollback("1.10"))
            .await?
            .contains("no earlier revision")
    );

    world
        .node
        .behave(SHOP, "worker", "{image: ':2.0', pull: NotFound}")?;
    world
        .repo()
        .commit(
            "main",
            "Release 2.0",
            &[(&path_of("kustomization"), &images("2.0"))],
        )
        .await?;
    let request = proposed_in_time(&world, "worker").await?;
    assert_eq!(request.state().effective_approval_required, Some(true));
    assert!(
        denial(&world, deployment_kind, "worker", rollback("0.9"))
            .await?
            .contains("may go to no other")
    );

    world.merge(&request).await?;
    world.succeeds("worker").await?;
    assert_eq!(
        world.repo().read("main", &path_of("kustomization")).await?,
        images("1.10")
    );
    Ok(())
}

#[tokio::test]
async fn a_crashing_rollout_is_rolled_back_only_if_nothing_but_the_image_changed() -> Result<()> {
    let recreated =
        |name| deployment(name).replace("  selector:", "  strategy: {type: Recreate}\n  selector:");
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [
            ("worker", recreated("worker")),
            ("mixed", recreated("mixed")),
        ],
    ))
    .await?;
    for name in ["worker", "mixed"] {
        world.rolled_out(name).await?;
        world
            .node
            .behave(SHOP, name, "{image: ':2.0', exitCode: 1, backOff: 1s}")?;
    }
    let (worker, mixed) = (
        recreated("worker").replace(":1.0", ":2.0"),
        recreated("mixed").replace(":1.0", ":2.0") + "          args: [--new]\n",
    );
    world
        .repo()
        .commit(
            "main",
            "Release 2.0",
            &[(&path_of("worker"), &worker), (&path_of("mixed"), &mixed)],
        )
        .await?;

    assert_eq!(
        world
            .incident("mixed", IncidentPhase::Hypothesized)
            .await?
            .state()
            .outcome,
        Some(Outcome::Escalated)
    );
    world
        .merge(&world.request("worker", Phase::AwaitingApproval).await?)
        .await?;
    world.succeeds("worker").await?;
    assert_eq!(
        world.repo().read("main", &path_of("worker")).await?,
        recreated("worker")
    );
    assert_eq!(world.all::<RemediationRequest>().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_revision_that_is_ready_between_its_crashes_is_not_rolled_back_to() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["worker"]).unwatched()).await?;
    world.rolled_out("worker").await?;
    let behaviour = "[{image: ':1.0', exitCode: 1, runsFor: 2m, backOff: 1s}, {image: ':2.0', exitCode: 1, backOff: 1s}]";
    world.node.behave(SHOP, "worker", behaviour)?;
    world.advance_minutes(2);
    let has_restarted = async |image: &str, is_ready: bool| {
        eventually("the container has restarted", || async {
            let pods = world.cluster.list("v1", "Pod", SHOP).await?;
            let mut statuses = pods
                .iter()
                .map(|pod| &pod["status"]["containerStatuses"][0]);
            anyhow::ensure!(statuses.any(|status| {
                status["image"]
                    .as_str()
                    .is_some_and(|own| own.ends_with(image))
                    && status["restartCount"].as_u64() > Some(0)
                    && status["ready"] == is_ready
            }));
            Ok(())
        })
        .await
    };
    has_restarted(":1.0", true).await?;
    let release = deployment("worker").replace(":1.0", ":2.0");
    world
        .repo()
        .commit("main", "Release 2.0", &[(&path_of("worker"), &release)])
        .await?;
    has_restarted(":2.0", false).await?;

    let image = |tag| format!("registry.example.com/shop/worker:{tag}");
    let rollback = json!({ "type": "RollbackImage", "rollbackImage": { "container": "app", "previous": image("2.0"), "desired": image("1.0") } });
    let why = denial(&world, ("apps/v1", "Deployment"), "worker", rollback).await?;
    assert!(why.contains("fails in the earlier revision too"), "{why}");
    Ok(())
}
