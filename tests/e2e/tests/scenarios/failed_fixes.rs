//! A fix that fails: the next raise, a revert, or a person.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{Managed, Outcome, RemediationPhase as Phase, RemediationRequest};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::git_host::Provider;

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
        world.merge(&request).await?;
        // Any earlier, the old pod would fail too, and the change would have made nothing worse.
        world.reaches(&request, Phase::Verifying).await?;
        world.node.behave(SHOP, target, behaviour)?;
        stanch_sandbox::eventually("it is seen to be unhealthy", || async {
            world.poll(&request).await?;
            let seen = world.reaches(&request, Phase::Verifying).await?;
            anyhow::ensure!(why(&seen).0 == "WorkloadUnhealthy");
            Ok(())
        })
        .await?;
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
