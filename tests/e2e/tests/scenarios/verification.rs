//! What happens after the merge.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    Decision, Incident, IncidentPhase, Managed, RemediationPhase as Phase, RemediationRequest,
    request_condition::{DELIVERED, VERIFIED},
};
use stanch_e2e::{
    Host, Setup, World,
    fixtures::{SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::git_host::{Fault, Provider};

async fn world_of(names: &[&str]) -> Result<World> {
    World::start(Setup::deployments(Provider::GitHub, names).unwatched()).await
}

/// Lets the timeout pass, and expects an end with that reason, one comment, and no revert.
async fn ends_without_revert(
    world: &World,
    request: &RemediationRequest,
    phase: Phase,
    reason: &str,
) -> Result<()> {
    world
        .request_because(&request.spec.target_ref.name, reason)
        .await?;
    world.advance_minutes(11);
    let ended = world.finished(request).await?;
    assert_eq!((ended.state().phase, why(&ended).0), (phase, reason));
    assert!(ended.state().conditions.is_false(VERIFIED));
    world.comments_on(request, 1).await?;
    assert!(
        world
            .all::<RemediationRequest>()
            .await?
            .iter()
            .all(|other| other.spec.revert_of.is_none())
    );
    Ok(())
}

#[tokio::test]
async fn a_later_commit_delivers_the_merge_by_ancestry_even_after_the_host_was_down() -> Result<()>
{
    let world = world_of(&["api"]).await?;
    let request = world.propose("api").await?;
    world.configure_flux(json!({ "suspend": true })).await?;
    world.merge(&request).await?;
    assert_eq!(
        world
            .request_because("api", "DeliverySuspended")
            .await?
            .state()
            .phase,
        Phase::WaitingForDelivery
    );
    let later = world
        .repo()
        .commit("main", "Later", &[("README.md", "later")])
        .await?;
    world.repo().traffic().fail(Fault::Down, |_| true);
    world.configure_flux(json!({ "suspend": false })).await?;
    let waiting = world.request_because("api", "GitHostUnavailable").await?;
    world.advance_minutes(60);
    world
        .wait_for("it has looked again", |request: &RemediationRequest| {
            request.state().deadline != waiting.state().deadline
        })
        .await?;

    world.repo().traffic().recover();
    world.skip_to_next_look(&request).await?;
    let done = world.succeeds("api").await?;
    assert!(
        done.state()
            .conditions
            .get(DELIVERED)
            .unwrap()
            .message
            .contains(&later)
    );
    assert!(world.comments_on(&done, 1).await?[0].contains("Verified"));
    Ok(())
}

#[tokio::test]
async fn a_request_passes_through_every_phase_of_a_success_in_order() -> Result<()> {
    let world = world_of(&["api"]).await?;
    let request = world.propose("api").await?;
    world.configure_flux(json!({ "suspend": true })).await?;
    world.merge(&request).await?;
    world.reaches(&request, Phase::WaitingForDelivery).await?;
    world.configure_flux(json!({ "suspend": false })).await?;
    world.succeeds("api").await?;
    world.finished(&request).await?;

    let mut events = world.cluster.list("v1", "Event", "stanch-system").await?;
    events.retain(|event| event["involvedObject"]["name"] == request.name_any());
    let mut phases: Vec<_> = events
        .iter()
        .filter_map(|event| event["reason"].as_str())
        .collect();
    phases.sort_unstable();
    assert_eq!(
        phases,
        [
            "AwaitingApproval",
            "Merged",
            "PRCreated",
            "PolicyChecked",
            "Succeeded",
            "Verifying",
            "WaitingForDelivery"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn a_ready_kustomization_with_the_old_value_live_is_not_delivery() -> Result<()> {
    let mut world = world_of(&["api"]).await?;
    let request = world.propose("api").await?;
    world.stop_stanch();
    world.merge(&request).await?;
    world
        .repo()
        .commit("main", "Undo it", &[(&path_of("api"), &deployment("api"))])
        .await?;
    world.delivered().await?;
    world.start_stanch(Host::InProcess).await?;
    assert!(
        world
            .reaches(&request, Phase::WaitingForDelivery)
            .await?
            .state()
            .conditions
            .is_false(DELIVERED)
    );
    world.advance_minutes(11);
    ends_without_revert(&world, &request, Phase::Expired, "ValueNotLive").await
}

#[tokio::test]
async fn a_kustomization_that_is_not_ready_because_the_workload_is_broken_is_still_fixed()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    world
        .configure("RemediationSettings", "default", json!({ "paused": true }))
        .await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    world
        .configure_flux(json!({ "wait": true, "timeout": "1s" }))
        .await?;
    stanch_sandbox::eventually("the Kustomization is not Ready", || async {
        let flux = world.kustomization().await?;
        anyhow::ensure!(
            flux["status"]["conditions"]
                .to_string()
                .contains("HealthCheckFailed"),
            "{flux}"
        );
        Ok(())
    })
    .await?;
    world
        .configure("RemediationSettings", "default", json!({ "paused": false }))
        .await?;
    world
        .merge(&world.request("api", Phase::AwaitingApproval).await?)
        .await?;
    world.succeeds("api").await.map(drop)
}

#[tokio::test]
async fn no_evidence_is_never_a_success_and_never_a_revert() -> Result<()> {
    let world = world_of(&["gone", "idle", "overwritten", "suspended"]).await?;
    let kubectl = async |line: &str| {
        world
            .cluster
            .kubectl(&[&["-n", SHOP], &*line.split(' ').collect::<Vec<_>>()].concat())
            .await
    };
    for (target, interference, phase, reason) in [
        (
            "idle",
            "scale deployment idle --replicas=0",
            Phase::Expired,
            "ScaledToZero",
        ),
        (
            "overwritten",
            "set resources deployment overwritten --limits=memory=200Mi",
            Phase::Expired,
            "Overwritten",
        ),
        (
            "gone",
            "delete deployment gone",
            Phase::Failed,
            "TargetGone",
        ),
    ] {
        let request = world.propose(target).await?;
        world.merge(&request).await?;
        world.request_because(target, "Holding").await?;
        kubectl(interference).await?;
        world.poll(&request).await?;
        ends_without_revert(&world, &request, phase, reason).await?;
    }
    let request = world.propose("suspended").await?;
    world.configure_flux(json!({ "suspend": true })).await?;
    world.merge(&request).await?;
    ends_without_revert(&world, &request, Phase::Expired, "DeliverySuspended").await
}

#[tokio::test]
async fn a_cron_job_gets_a_day_and_succeeds_only_once_it_has_run() -> Result<()> {
    let nightly = "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: nightly, namespace: shop}\nspec:\n  schedule: '0 3 29 2 *'\n  \
        jobTemplate:\n    spec:\n      backoffLimit: 0\n      template:\n        spec:\n          restartPolicy: Never\n          \
        containers: [{name: app, image: report, resources: {limits: {memory: 256Mi}}}]\n";
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("nightly", nightly.to_owned())],
    ))
    .await?;
    let run = async |name| {
        world
            .cluster
            .kubectl(&["-n", SHOP, "create", "job", name, "--from=cronjob/nightly"])
            .await
    };
    world.node.behave(SHOP, "nightly", "needsMemory: 300Mi")?;
    run("nightly-1").await?;
    let request = world.request("nightly", Phase::AwaitingApproval).await?;
    assert_eq!(request.spec.verification.timeout.to_string(), "24h");
    world.merge(&request).await?;
    let waiting = world.request_because("nightly", "NotYetRun").await?;
    world.advance_minutes(12 * 60);
    world
        .wait_for("it has looked again", |later: &RemediationRequest| {
            later.wake_at() != waiting.wake_at() && why(later).0 == "NotYetRun"
        })
        .await?;

    run("nightly-2").await?;
    world.skip_to_next_look(&request).await?;
    world.succeeds("nightly").await.map(drop)
}

#[tokio::test]
async fn a_lapse_starts_the_stable_time_again() -> Result<()> {
    let world = world_of(&["api"]).await?;
    let request = world
        .ask(
            "api",
            json!({ "verification": { "stableFor": "30m", "timeout": "2h" } }),
        )
        .await?;
    world
        .merge(&world.reaches(&request, Phase::AwaitingApproval).await?)
        .await?;
    let since =
        |request: &RemediationRequest| request.state().verification.as_ref()?.stable_since.clone();
    let first = since(&world.request_because("api", "Holding").await?);
    world.advance_minutes(20);
    world.node.kill(SHOP, "api", "app", 1, "Error")?;
    stanch_sandbox::eventually("the container has restarted", || async {
        let pods = world.cluster.list("v1", "Pod", SHOP).await?;
        anyhow::ensure!(
            pods.iter()
                .any(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 1)
        );
        Ok(())
    })
    .await?;
    world.rolled_out("api").await?;

    world.advance_minutes(11);
    let again = world
        .wait_for(
            "the time has started again",
            |request: &RemediationRequest| since(request) > first,
        )
        .await?;
    assert_eq!(again.state().phase, Phase::Verifying);
    world.advance_minutes(30);
    world.reaches(&request, Phase::Succeeded).await.map(drop)
}

#[tokio::test]
async fn stanchs_own_downtime_does_not_use_up_the_timeout_but_a_late_delivery_does() -> Result<()> {
    let mut world = world_of(&["api", "late"]).await?;
    let merged_while_suspended = async |world: &World, target, spec| {
        let request = world
            .reaches(&world.ask(target, spec).await?, Phase::AwaitingApproval)
            .await?;
        world.configure_flux(json!({ "suspend": true })).await?;
        world.merge(&request).await?;
        world.reaches(&request, Phase::WaitingForDelivery).await
    };
    merged_while_suspended(&world, "api", json!({})).await?;
    world.stop_stanch();
    world.configure_flux(json!({ "suspend": false })).await?;
    world.delivered().await?;
    world.advance_minutes(60);
    world.start_stanch(Host::InProcess).await?;
    world.succeeds("api").await?;

    let late = merged_while_suspended(
        &world,
        "late",
        json!({ "verification": { "stableFor": "9m" } }),
    )
    .await?;
    world.advance_minutes(3);
    world.configure_flux(json!({ "suspend": false })).await?;
    world.delivered().await?;
    world.rolled_out("late").await?;
    world.poll(&late).await?;
    world.request_because("late", "Holding").await?;
    world.advance_minutes(3);
    world
        .wait_for("it has looked again", |request: &RemediationRequest| {
            request.uid() == late.uid()
                && request
                    .wake_at()
                    .get(stanch_api::Function::Verify)
                    .is_some_and(|next| next > world.clock.now())
        })
        .await?;
    world.advance_minutes(4);
    assert_eq!(why(&world.finished(&late).await?).0, "NotStableInTime");
    Ok(())
}

#[tokio::test]
async fn the_value_that_a_reviewer_merges_is_verified_and_named() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    world.node.behave(SHOP, "api", "needsMemory: 450Mi")?;
    let request = world.request("api", Phase::AwaitingApproval).await?;
    let more = deployment("api").replace("256Mi", "512Mi");
    world.amend(&request, &path_of("api"), &more).await?;
    world.merge(&request).await?;
    world.succeeds("api").await?;

    let incident = world.incident("api", IncidentPhase::Resolved).await?;
    let verdict = incident.state().verdict.as_ref().unwrap();
    assert_eq!(
        (verdict.decision, verdict.note.as_deref()),
        (Decision::Fixed, Some("memory limit of app: 256Mi → 512Mi"))
    );
    let result = &world.comments_on(&request, 2).await?[1];
    assert!(
        result.contains("The value that held is the reviewer's"),
        "{result}"
    );
    Ok(())
}

#[tokio::test]
async fn two_containers_that_are_killed_together_are_both_fixed_in_turn() -> Result<()> {
    let proxy = "        - {name: proxy, image: proxy, resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}}\n";
    let manifest = deployment("api") + proxy;
    let world = World::start(Setup::manifests(Provider::GitHub, [("api", manifest)])).await?;
    world.rolled_out("api").await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    world.request_because("api", "TargetLocked").await?;
    for _ in ["app", "proxy"] {
        let request = world.request("api", Phase::AwaitingApproval).await?;
        world.merge(&request).await?;
        world.request_because("api", "Holding").await?;
        world.advance_minutes(1);
        world.reaches(&request, Phase::Succeeded).await?;
        world
            .wait_for("its incident is Fixed", |incident: &Incident| {
                let verdict = incident.state().verdict.as_ref();
                incident.name_any() == request.spec.incident_ref.name
                    && verdict.is_some_and(|verdict| verdict.decision == Decision::Fixed)
            })
            .await?;
    }
    assert_eq!(world.all::<Incident>().await?.len(), 2);
    world.rolled_out("api").await
}
