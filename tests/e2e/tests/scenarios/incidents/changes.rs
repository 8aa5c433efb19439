//! What follows when something around an incident changes: a policy, a recreated workload, a review, a pause.

use std::future::ready;

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    Decision, Function, Incident, IncidentPhase as Phase, Managed, Reason, RemediationPhase,
    RemediationRequest, incident_condition::SUBJECT_REPLACED,
};
use stanch_e2e::{
    Setup, World,
    fixtures::{POLICY, SHOP, deployment},
};
use stanch_sandbox::{
    git_host::{Provider, REVIEWER, Review},
    model::{Call, Reply, ScriptedModel},
    tls,
};

use super::support::{Guarded, add_channel, all_sent, posts, told};

async fn kill(world: &World, name: &str) -> Result<()> {
    world.rolled_out(name).await?;
    world.node.oom_kill(SHOP, name, "app")
}

async fn advised(world: &World, name: &str, advice: &str) -> Result<Incident> {
    let says_it = |incident: &Incident| {
        let found = incident.state().hypothesis.as_ref();
        incident.spec.subject.name == name && found.is_some_and(|h| h.next_step.contains(advice))
    };
    let what = format!("the next step for {name} has {advice:?}");
    world.wait_for(&what, says_it).await
}

async fn stanch(world: &World, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8(world.cli(arguments).await?.stdout)?)
}

#[tokio::test]
async fn a_fix_is_proposed_as_soon_as_a_policy_allows_it() -> Result<()> {
    let unlimited = deployment("unlimited").replace("            limits: {memory: 256Mi}\n", "");
    let manifests = [("api", deployment("api")), ("unlimited", unlimited)];
    let mut world = World::start(Setup::manifests(Provider::GitHub, manifests)).await?;
    world.stop_stanch();
    let _stanch = Guarded::start(&world).await?;
    world.grant_secret(Function::Policy, "git").await?;
    let slack = add_channel(&world, "chat", "Slack").await?;
    let delete = ["delete", "remediationpolicy", SHOP];
    world.cluster.kubectl(&delete).await?;
    kill(&world, "api").await?;
    kill(&world, "unlimited").await?;
    advised(&world, "api", "No RemediationPolicy lets").await?;
    advised(&world, "unlimited", "Set a memory request").await?;
    told(&world, &slack, "No RemediationPolicy lets").await?;
    let first = told(&world, &slack, "Set a memory request").await?;

    world.cluster.apply(&POLICY.replace("2Gi", "256Mi")).await?;
    advised(&world, "api", "allows no raise").await?;
    let wrong_path = POLICY.replace("apps/production", "elsewhere");
    world.cluster.apply(&wrong_path).await?;
    world.request("api", RemediationPhase::Denied).await?;
    assert_eq!(told(&world, &slack, "Denied").await?, first + 1);

    world.cluster.apply(POLICY).await?;
    assert_eq!(told(&world, &slack, "Review and merge").await?, first + 2);
    let bystander = world.incident("unlimited", Phase::Hypothesized).await?;
    assert_eq!(bystander.state().analysis_records.len(), 1);
    assert_eq!(world.all::<RemediationRequest>().await?.len(), 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_models_pick_is_proposed_under_a_new_policy_without_asking_again() -> Result<()> {
    const LOG: &str = "loading the whole catalogue";
    let world = World::watching().await?;
    let answer = json!({
        "cause": "The catalogue does not fit.", "evidence": [LOG], "nextStep": "Give it more.",
        "proposedAction": "SetContainerMemoryLimit", "proposedValue": "320Mi",
    });
    let model = ScriptedModel::start(move |_| ready(Reply::saying(&answer.to_string()))).await?;
    let endpoint = json!({
        "apiVersion": "stanch.dev/v1alpha1", "kind": "LLMEndpoint", "metadata": { "name": "model" },
        "spec": { "provider": "OpenAI", "model": "scripted", "url": model.url, "caBundle": tls::ca_pem() },
    });
    world.cluster.apply(&endpoint.to_string()).await?;
    let only_model = json!({ "rules": "Disabled", "llmEndpointRef": "model" });
    world
        .configure("InvestigationPolicy", "default", only_model)
        .await?;
    let behaviour = json!({ "needsMemory": "300Mi", "logs": [LOG] });
    world.node.behave(SHOP, "api", &behaviour.to_string())?;
    world.cluster.apply(&deployment("api")).await?;
    advised(&world, "api", "No RemediationPolicy lets").await?;

    world.cluster.apply(&POLICY.replace("2Gi", "300Mi")).await?;
    let advice = "Give it more. The model's pick, SetContainerMemoryLimit, is not proposed. The model's value";
    advised(&world, "api", advice).await?;
    world.cluster.apply(POLICY).await?;
    let incident = advised(&world, "api", "Follow the pull request").await?;
    let found = incident.state().hypothesis.as_ref().context("none")?;
    assert_eq!(
        (found.by.as_str(), found.cause.as_str()),
        ("model/scripted", "The catalogue does not fit.")
    );
    let request = world.all::<RemediationRequest>().await?.remove(0).spec;
    assert!(request.approval_required && request.action.to_string().ends_with("→ 320Mi"));
    let is_question = |call: &&Call| call.body.to_string().contains(LOG);
    assert_eq!(model.calls().iter().filter(is_question).count(), 1);
    Ok(())
}

#[tokio::test]
async fn the_incident_of_a_recreated_workload_gives_way_to_the_new_one() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    world.node.behave(SHOP, "api", "needsMemory: 300Mi")?;
    let awaiting = RemediationPhase::AwaitingApproval;
    let first = world.request("api", awaiting).await?;
    let old = &first.spec.incident_ref.name;

    let mut copy = world
        .cluster
        .get("apps/v1", "Deployment", SHOP, "api")
        .await?;
    let labels = copy["metadata"]["labels"].take();
    copy["metadata"] = json!({ "name": "api", "namespace": SHOP, "labels": labels });
    let delete = ["delete", "deployment", "api", "--namespace", SHOP];
    world.cluster.kubectl(&delete).await?;
    world.cluster.apply(&copy.to_string()).await?;
    let is_second = |request: &RemediationRequest| {
        request.spec.incident_ref.name != *old && request.state().phase == awaiting
    };
    let second = world.wait_for("the new one has a fix", is_second).await?;
    let has_given_way = |incident: &Incident| {
        let (status, request) = (incident.state(), &incident.state().remediation);
        status.conditions.is_true(SUBJECT_REPLACED)
            && request.as_ref().map(|r| r.phase) == Some(RemediationPhase::Superseded)
    };
    world.wait_for("the old fix ended", has_given_way).await?;
    let ended = world.incident("api", Phase::Resolved).await?;
    let verdict = ended.state().verdict.as_ref().context("no verdict")?;
    assert_eq!(
        (&ended.name_any(), verdict.decision),
        (old, Decision::Quiet)
    );
    let new = world.incident("api", Phase::Hypothesized).await?;
    assert_eq!(new.name_any(), second.spec.incident_ref.name);
    Ok(())
}

#[tokio::test]
async fn a_request_for_changes_is_told_once_however_often_it_is_repeated() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api"])).await?;
    let slack = add_channel(&world, "chat", "Slack").await?;
    kill(&world, "api").await?;
    let awaiting = RemediationPhase::AwaitingApproval;
    let request = world.request("api", awaiting).await?;
    let first = told(&world, &slack, "Review and merge").await?;
    for objection in [Some("Find the\nleak first"), None, Some("It still leaks")] {
        let reason = if let Some(words) = objection {
            world.repo().request_changes(1, words, &[]).await?;
            Reason::ChangesRequested
        } else {
            world.repo().review(1, Review::Approve).await?;
            Reason::Approved
        };
        world.skip_to_next_look(&request).await?;
        let has_heard = |incident: &Incident| {
            let summary = incident.state().remediation.as_ref();
            summary.is_some_and(|summary| summary.reason == Some(reason))
        };
        world.wait_for("the incident has heard", has_heard).await?;
        all_sent(&world).await?;
    }

    let name = &request.spec.incident_ref.name;
    let told = posts(&world, &slack, first + 1).await?.remove(first).text;
    assert!(
        told.contains(REVIEWER) && told.contains("Find the leak first"),
        "{told}"
    );
    for arguments in [&["status"][..], &["explain", name]] {
        let shown = stanch(&world, arguments).await?;
        assert!(
            shown.contains("It still leaks") && !shown.contains("Review and merge"),
            "{shown}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_pause_lists_each_pull_request_that_the_host_may_still_merge() -> Result<()> {
    let world = World::start(Setup::deployments(Provider::GitHub, &["api", "cart"])).await?;
    let lenient = json!({ "approval": "Optional" });
    world.configure("RemediationPolicy", SHOP, lenient).await?;
    world.repo().protect("main", 0, &["ci"]).await?;
    let mut urls = Vec::new();
    for name in ["api", "cart"] {
        kill(&world, name).await?;
        world.lets_checks_start(name).await?;
        let queued = world
            .request(name, RemediationPhase::AutoMergeQueued)
            .await?;
        urls.push(queued.state().pull_request.clone().context("none")?.url);
    }
    let shown = stanch(&world, &["pause"]).await?;
    for url in urls {
        assert!(shown.contains(&format!("may still merge {url}")), "{shown}");
    }
    Ok(())
}
