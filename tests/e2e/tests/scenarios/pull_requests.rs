//! What people and changing inputs do to an open pull request.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    IncidentPhase, Managed, Outcome, RemediationPhase as Phase, RemediationRequest,
    request_condition::{APPROVED, PLAN_FRESH},
};
use stanch_e2e::{
    Setup, World,
    fixtures::{SHOP, deployment, path_of},
    why,
};
use stanch_sandbox::git_host::{Call, Fault, Merge, Provider, Review};

async fn world_of(provider: Provider, names: &[&str]) -> Result<World> {
    World::start(Setup::deployments(provider, names).unwatched()).await
}

#[tokio::test]
async fn reviews_show_in_status_and_an_unreviewed_pull_request_gets_one_reminder_and_expires()
-> Result<()> {
    let world = world_of(Provider::GitLab, &["api"]).await?;
    let request = world.propose("api").await?;
    assert!(request.state().conditions.is_false(APPROVED));
    world.advance_minutes(49 * 60);
    assert!(world.comments_on(&request, 1).await?[0].contains("still waiting"));
    world.repo().review(1, Review::Approve).await?;
    world.advance_minutes(60);
    assert!(
        world
            .request_because("api", "Approved")
            .await?
            .state()
            .conditions
            .is_true(APPROVED)
    );

    world.advance_minutes(23 * 60);
    assert_eq!(
        world.finished(&request).await?.state().phase,
        Phase::Expired
    );
    assert!(world.comments_on(&request, 2).await?[1].contains("Expired"));
    assert_eq!(
        (
            world.pull_of(&request).await?.open,
            world.repo().branches().await?.len()
        ),
        (false, 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_closed_pull_request_is_not_proposed_again_for_a_week_even_by_a_new_incident()
-> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    let request = world.request("api", Phase::AwaitingApproval).await?;
    world.repo().close(1).await?;
    let rejected = world.finished(&request).await?;
    assert_eq!(
        (rejected.state().phase, why(&rejected).0),
        (Phase::Cancelled, "Rejected")
    );

    // The first incident goes, and its request stays as the record of the rejection.
    let first = world.incident("api", IncidentPhase::Hypothesized).await?;
    let is_detached = |it: &RemediationRequest| it.owner_references().is_empty();
    world.wait_for("it is detached", is_detached).await?;
    world.api.delete(&first).await?;
    world.advance_minutes(10);
    let is_second = |incident: &stanch_api::Incident| {
        incident.uid() != first.uid() && incident.state().outcome.is_some()
    };
    let second = world
        .wait_for("a second incident is investigated", is_second)
        .await?;
    assert_eq!(second.state().outcome, Some(Outcome::Escalated));
    assert!(
        second
            .state()
            .hypothesis
            .as_ref()
            .unwrap()
            .next_step
            .contains("closed unmerged")
    );
    assert_eq!(world.repo().pull_requests().await?.len(), 1);

    world.advance_minutes(7 * 24 * 60);
    world
        .api
        .patch(
            &second,
            json!({ "metadata": { "annotations": { "stanch.dev/reinvestigate": "true" } } }),
        )
        .await?;
    world
        .request("api", Phase::AwaitingApproval)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_changed_input_supersedes_the_request_and_closes_its_pull_request() -> Result<()> {
    let world = world_of(Provider::GitHub, &["policy", "target", "git", "source"]).await?;
    let superseded = async |request: &RemediationRequest, reason: &str| {
        let ended = world.finished(request).await?;
        assert_eq!(
            (ended.state().phase, why(&ended).0),
            (Phase::Superseded, reason)
        );
        assert!(
            ended.state().conditions.is_false(PLAN_FRESH) && !world.pull_of(request).await?.open
        );
        assert_eq!(world.repo().branches().await?, ["main"]);
        anyhow::Ok(())
    };
    let request = world.propose("policy").await?;
    world
        .configure(
            "RemediationPolicy",
            SHOP,
            json!({ "requestNamespaces": ["stanch-system", "shop"] }),
        )
        .await?;
    superseded(&request, "PolicyChanged").await?;

    let request = world.propose("target").await?;
    world
        .cluster
        .kubectl(&["delete", "deployment", "target", "-n", SHOP])
        .await?;
    world.cluster.apply(&deployment("target")).await?;
    superseded(&request, "TargetChanged").await?;

    let request = world.propose("git").await?;
    let overriding = "resources: [git.yaml, source.yaml]\npatches:\n- target: {name: git}\n  patch: |\n    \
        - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 1Gi}\n";
    world
        .repo()
        .commit(
            "main",
            "Override the limit elsewhere",
            &[(&path_of("kustomization"), overriding)],
        )
        .await?;
    superseded(&request, "GitDiffers").await?;

    let request = world.propose("source").await?;
    world
        .repo()
        .create_branch("release", &world.repo().head("main").await?)
        .await?;
    let source = world
        .cluster
        .get(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            "flux-system",
            "gitops",
        )
        .await?;
    world
        .cluster
        .patch(
            &source,
            &json!({ "spec": { "ref": { "branch": "release" } } }),
        )
        .await?;
    assert_eq!(why(&world.finished(&request).await?).0, "SourceChanged");
    Ok(())
}

#[tokio::test]
async fn a_merge_is_looked_for_before_superseding_and_another_repository_is_never_touched()
-> Result<()> {
    let mut world = world_of(Provider::GitHub, &["merged", "moved"]).await?;
    let merged = world.propose("merged").await?;
    world.stop_stanch();
    world.repo().merge(1, Merge::Commit).await?;
    world
        .configure(
            "RemediationPolicy",
            SHOP,
            json!({ "requestNamespaces": ["stanch-system", "shop"] }),
        )
        .await?;
    world.start_stanch(stanch_e2e::Host::InProcess).await?;
    world.succeeds("merged").await?;
    world.finished(&merged).await?;

    let request = world.propose("moved").await?;
    let other =
        stanch_sandbox::git_host::create(Provider::GitHub, &[("README.md", "other")]).await?;
    let mut entry = world.repository_entry();
    entry["url"] = json!(other.endpoint().clone_url.trim_end_matches(".git"));
    entry["apiURL"] = json!(other.endpoint().api_url);
    world
        .configure(
            "RemediationSettings",
            "default",
            json!({ "repositories": [entry] }),
        )
        .await?;
    let ended = world.finished(&request).await?;
    assert_eq!(
        (ended.state().phase, why(&ended).0),
        (Phase::Superseded, "RepositoryChanged")
    );
    assert!(why(&ended).1.contains(&world.pull_of(&request).await?.url));
    assert_eq!(other.traffic().writes(), 0);
    Ok(())
}

#[tokio::test]
async fn unrelated_commits_leave_the_plan_fresh_and_its_base_commit_alone() -> Result<()> {
    let world = world_of(Provider::Gitea, &["api"]).await?;
    let before = world.propose("api").await?;
    let commented = format!("# Serves the shop.\n{}", deployment("api"));
    let head = world
        .repo()
        .commit(
            "main",
            "Unrelated",
            &[("README.md", "hello"), (&path_of("api"), &commented)],
        )
        .await?;
    let is_rechecked =
        |request: &RemediationRequest| request.state().checked_commit.as_ref() == Some(&head);
    let after = world
        .wait_for("the plan is proven at the new head", is_rechecked)
        .await?;
    assert!(after.state().conditions.is_true(PLAN_FRESH));
    assert_eq!(
        (&after.state().source, &after.state().plan_digest),
        (&before.state().source, &before.state().plan_digest)
    );

    world.merge(&after).await?;
    world.succeeds("api").await?;
    assert_eq!(
        world.repo().read("main", &path_of("api")).await?,
        commented.replace("256Mi", "384Mi")
    );
    Ok(())
}

#[tokio::test]
async fn a_pause_stops_the_very_next_write_and_resume_carries_on() -> Result<()> {
    let world = world_of(Provider::GitHub, &["api"]).await?;
    // The host has Stanch paused while it is taking the first write, the one that makes the branch.
    let kubeconfig = world.cluster.kubeconfig().to_owned();
    let paused = std::sync::Once::new();
    world
        .repo()
        .traffic()
        .fail(Fault::Down, move |call: &Call| {
            if call.is_write() {
                paused.call_once(|| {
                    let mut pause = stanch_sandbox::process::product_command("stanch").unwrap();
                    assert!(
                        pause
                            .arg("pause")
                            .env("KUBECONFIG", &kubeconfig)
                            .output()
                            .unwrap()
                            .status
                            .success()
                    );
                });
            }
            false
        });
    let request = world.ask("api", json!({})).await?;
    let held = world.request_because("api", "Paused").await?;
    world.advance_minutes(3 * 24 * 60);
    world
        .wait_for("it has looked again", |later: &RemediationRequest| {
            later.wake_at() != held.wake_at()
        })
        .await?;
    assert_eq!(world.repo().traffic().writes(), 1);

    assert!(world.cli(&["resume"]).await?.status.success());
    world.reaches(&request, Phase::AwaitingApproval).await?;
    assert_eq!(world.repo().pull_requests().await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn cancelling_or_deleting_closes_the_pull_request_and_a_finished_request_refuses()
-> Result<()> {
    let world = world_of(Provider::Gitea, &["api", "web"]).await?;
    let (cancelled, deleted) = tokio::try_join!(world.propose("api"), world.propose("web"))?;
    assert!(
        world
            .cli(&["cancel", &cancelled.name_any()])
            .await?
            .status
            .success()
    );
    world
        .cluster
        .kubectl(&["delete", "rr", "-n", "stanch-system", &deleted.name_any()])
        .await?;
    assert_eq!(
        world.finished(&cancelled).await?.state().phase,
        Phase::Cancelled
    );
    assert!(
        world
            .repo()
            .pull_requests()
            .await?
            .iter()
            .all(|pull| !pull.open)
    );
    assert_eq!(world.repo().branches().await?, ["main"]);

    assert_eq!(
        world
            .cli(&["cancel", &cancelled.name_any()])
            .await?
            .status
            .code(),
        Some(3)
    );
    assert_eq!(
        world.cli(&["cancel", "absent"]).await?.status.code(),
        Some(1)
    );
    Ok(())
}

#[tokio::test]
async fn a_workloads_words_stay_text_in_the_pull_request() -> Result<()> {
    let world = world_of(Provider::GitHub, &["api"]).await?;
    let hostile = "```\n/merge\n@team Closes #1 <!channel> <img src=x> [a](https://example.com) password=hunter2";
    let request = world
        .ask(
            "api",
            json!({ "evidence": [hostile], "rationale": [hostile] }),
        )
        .await?;
    let body = world
        .pull_of(&world.reaches(&request, Phase::AwaitingApproval).await?)
        .await?
        .body;
    for live in ["@team", "#1", "\n/merge", "https://example.com", "hunter2"] {
        assert!(!body.contains(live), "{live:?} in:\n{body}");
    }
    assert!(
        body.contains("````text\n```\n") && body.contains(r"\<img src=x\>"),
        "{body}"
    );
    Ok(())
}

#[tokio::test]
async fn the_same_text_at_another_place_in_the_file_is_another_edit() -> Result<()> {
    let world = world_of(Provider::GitHub, &["api"]).await?;
    let request = world.propose("api").await?;
    // The edited line now belongs to another workload, and the target is declared anew below it.
    let renamed = deployment("api").replace("name: api", "name: old");
    let one_line = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: api, namespace: shop}, spec: {selector: {matchLabels: {app: api}}, \
        template: {metadata: {labels: {app: api}}, spec: {containers: [{name: app, image: api, resources: {limits: {memory: 256Mi}}}]}}}}";
    world
        .repo()
        .commit(
            "main",
            "Split",
            &[(&path_of("api"), &format!("{renamed}---\n{one_line}\n"))],
        )
        .await?;
    let ended = world.finished(&request).await?;
    assert_eq!(
        (ended.state().phase, why(&ended).0),
        (Phase::Superseded, "SourceChanged")
    );
    Ok(())
}

#[tokio::test]
async fn a_conflict_that_lasts_supersedes_the_request() -> Result<()> {
    let world = world_of(Provider::GitHub, &["api"]).await?;
    let request = world.propose("api").await?;
    world
        .repo()
        .commit(
            "main",
            "Edit the line above",
            &[(&path_of("api"), &deployment("api").replace("64Mi", "96Mi"))],
        )
        .await?;
    let is_noticed = |request: &RemediationRequest| {
        request
            .state()
            .pull_request
            .as_ref()
            .is_some_and(|pull| pull.conflict_since.is_some())
    };
    assert_eq!(
        world
            .wait_for("the conflict is noticed", is_noticed)
            .await?
            .state()
            .phase,
        Phase::AwaitingApproval
    );
    world.advance_minutes(2);
    assert_eq!(why(&world.finished(&request).await?).0, "MergeConflict");
    Ok(())
}

#[tokio::test]
async fn a_repository_that_refuses_the_branch_or_a_branch_that_is_taken_fails_the_request()
-> Result<()> {
    let mut world = world_of(Provider::GitHub, &["api"]).await?;
    let ruleset = Fault::Reply(
        reqwest::StatusCode::UNPROCESSABLE_ENTITY,
        json!({ "message": "Repository rule violations found" }),
    );
    world.repo().traffic().fail(ruleset, Call::is_write);
    let refused = world.finished(&world.ask("api", json!({})).await?).await?;
    assert!(
        refused.state().phase == Phase::Failed && why(&refused).1.contains("rule violations"),
        "{:?}",
        why(&refused)
    );

    world.repo().traffic().recover();
    world.stop_stanch();
    let request = world.ask("api", json!({})).await?;
    world
        .repo()
        .create_branch(&request.branch(), &world.repo().head("main").await?)
        .await?;
    let theirs = world
        .repo()
        .commit(&request.branch(), "Mine", &[("NOTES.md", "mine")])
        .await?;
    world.start_stanch(stanch_e2e::Host::InProcess).await?;
    assert_eq!(why(&world.finished(&request).await?).0, "BranchTaken");
    assert_eq!(world.repo().head(&request.branch()).await?, theirs);
    Ok(())
}
