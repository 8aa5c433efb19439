//! What happens after the merge.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    Managed, Outcome, RemediationPhase as Phase, RemediationRequest,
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

/// Moves the clock past the deadline in steps, so that Stanch is never late for a look.
async fn runs_out_of_time(
    world: &World,
    request: &RemediationRequest,
) -> Result<RemediationRequest> {
    let mut seen = world.reaches(request, Phase::Verifying).await?;
    while !seen.state().phase.is_terminal() {
        world.advance_minutes(4);
        let has_looked = |later: &RemediationRequest| {
            later.uid() == request.uid()
                && later
                    .wake_at()
                    .get(stanch_api::Function::Verify)
                    .is_none_or(|next| next > world.clock.now())
        };
        seen = world.wait_for("it has looked again", has_looked).await?;
    }
    world.finished(request).await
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
        let flux = world
            .cluster
            .get(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                "flux-system",
                SHOP,
            )
            .await?;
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
async fn pods_that_no_longer_fit_fail_the_fix_and_get_one_reviewed_revert() -> Result<()> {
    let guaranteed = deployment("api").replace("64Mi", "256Mi");
    let world = World::start(Setup::manifests(
        Provider::GitHub,
        [("api", guaranteed.clone())],
    ))
    .await?;
    world
        .configure("RemediationPolicy", SHOP, json!({ "approval": "Optional" }))
        .await?;
    world.rolled_out("api").await?;
    // Big enough for the new pod, but not beside the old one.
    let node = world.cluster.get("v1", "Node", "", "node-1").await?;
    world
        .cluster
        .patch_status(&node, &json!({ "allocatable": { "memory": "500Mi" } }))
        .await?;
    world.node.oom_kill(SHOP, "api", "app")?;

    world.lets_checks_start("api").await?;
    let failed = world.request_because("api", "PodsPending").await?;
    runs_out_of_time(&world, &failed).await?;
    assert_eq!(world.finished(&failed).await?.state().phase, Phase::Failed);
    let revert = world.request("api", Phase::AwaitingApproval).await?;
    assert_eq!(
        (&revert.spec.revert_of, &revert.spec.action),
        (&failed.metadata.name, &failed.spec.action.inverse())
    );
    assert_eq!(revert.state().effective_approval_required, Some(true));
    assert!(world.comments_on(&failed, 1).await?[0].contains(&revert.name_any()));

    world.merge(&revert).await?;
    world.succeeds("api").await?;
    world.finished(&revert).await?;
    assert_eq!(
        world.repo().read("main", &path_of("api")).await?,
        guaranteed
    );
    assert_eq!(world.all::<RemediationRequest>().await?.len(), 2);
    let incident = world
        .wait_for(
            "the incident is there",
            |incident: &stanch_api::Incident| incident.name_any() == failed.spec.incident_ref.name,
        )
        .await?;
    assert_eq!(
        (incident.state().outcome, &incident.state().verdict),
        (Some(Outcome::Escalated), &None)
    );
    Ok(())
}

#[tokio::test]
async fn a_further_kill_fails_the_fix_and_brings_the_next_raise_until_a_leak_is_suspected()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    world
        .configure("RemediationPolicy", SHOP, json!({ "approval": "Optional" }))
        .await?;
    world.node.behave(SHOP, "api", "needsMemory: 100Gi")?;

    for limit in ["384Mi", "576Mi", "864Mi"] {
        let is_next = |request: &RemediationRequest| {
            request.spec.action.values().1 == limit && why(request).0 == "AwaitingChecks"
        };
        world
            .skip_to_next_look(&world.wait_for("the next raise is open", is_next).await?)
            .await?;
    }
    let suspects_leak = |incident: &stanch_api::Incident| {
        incident
            .state()
            .hypothesis
            .as_ref()
            .is_some_and(|h| h.next_step.contains("Suspected memory leak"))
    };
    let incident = world.wait_for("a leak is suspected", suspects_leak).await?;
    assert_eq!(incident.state().outcome, Some(Outcome::Escalated));
    let requests = world.all::<RemediationRequest>().await?;
    let mut raises: Vec<_> = requests
        .iter()
        .map(|request| {
            (
                request.spec.action.values().1,
                request.state().phase,
                why(request).0,
            )
        })
        .collect();
    raises.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(
        raises,
        ["384Mi", "576Mi", "864Mi"].map(|limit| (limit.to_owned(), Phase::Failed, "KilledAgain"))
    );
    Ok(())
}

#[tokio::test]
async fn crashing_pods_that_serve_less_get_a_revert_ahead_of_the_line_and_a_slow_start_does_not()
-> Result<()> {
    let recreated = |name| {
        (
            name,
            deployment(name).replace("  selector:", "  strategy: {type: Recreate}\n  selector:"),
        )
    };
    let world = World::start(
        Setup::manifests(
            Provider::GitHub,
            ["slow", "crashing", "waiting"].map(recreated),
        )
        .unwatched(),
    )
    .await?;
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "maxConcurrentRemediations": 1 }),
        )
        .await?;
    let fails_after = async |target, behaviour, meanwhile: Option<&str>| {
        world.rolled_out(target).await?;
        let request = world.propose(target).await?;
        if let Some(other) = meanwhile {
            world.ask(other, json!({})).await?;
        }
        world.node.behave(SHOP, target, behaviour)?;
        world.merge(&request).await?;
        world.request_because(target, "WorkloadUnhealthy").await?;
        runs_out_of_time(&world, &request).await
    };
    let probed = "          readinessProbe: {tcpSocket: {port: 80}}\n";
    world
        .repo()
        .commit(
            "main",
            "Probe",
            &[(&path_of("slow"), &(recreated("slow").1 + probed))],
        )
        .await?;
    world.delivered().await?;
    let slow = fails_after("slow", "readiness: Refused", None).await?;
    assert_eq!(
        (slow.state().phase, slow.state().made_things_worse()),
        (Phase::Failed, false)
    );

    let crashing = fails_after("crashing", "exitCode: 1", Some("waiting")).await?;
    assert_eq!(
        world
            .request("crashing", Phase::AwaitingApproval)
            .await?
            .spec
            .revert_of,
        crashing.metadata.name
    );
    assert_eq!(
        world
            .request_because("waiting", "WaitingForSlot")
            .await?
            .state()
            .phase,
        Phase::Pending
    );
    Ok(())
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
