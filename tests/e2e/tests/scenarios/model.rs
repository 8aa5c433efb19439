//! An incident that needs a model, through triage's branches, the cooldown and the daily budget.

use std::future::ready;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::json;
use stanch_api::{
    Incident, IncidentPhase as Phase, Managed,
    incident_condition::{BUDGET_AVAILABLE, NO_LLM_ENDPOINT},
};
use stanch_e2e::{World, fixtures};
use stanch_sandbox::{
    eventually,
    model::{Call, Reply, ScriptedModel},
    tls,
};

const LOG: &str = "the licence lapsed in March";

async fn crash(world: &World, name: &str) -> Result<()> {
    let behaviour = json!({ "exitCode": 3, "logs": [LOG], "backOff": "20s" });
    (world.node).behave(fixtures::SHOP, name, &behaviour.to_string())?;
    world.cluster.apply(&fixtures::deployment(name)).await
}

/// Lets time pass, a minute at each look, until `name` has an incident of which `holds` is true.
async fn in_time(world: &World, name: &str, holds: impl Fn(&Incident) -> bool) -> Result<Incident> {
    in_steps_of(60, world, name, holds).await
}

async fn in_steps_of(
    seconds: i64,
    world: &World,
    name: &str,
    holds: impl Fn(&Incident) -> bool,
) -> Result<Incident> {
    eventually("the incident gets there", || async {
        let mut all = world.all::<Incident>().await?;
        all.retain(|incident| incident.spec.subject.name == name);
        if let Some(found) = all.iter().find(|incident| holds(incident)) {
            return Ok(found.clone());
        }
        // Minutes that pass during an investigation would use up its time before the model is asked.
        if all.iter().all(|i| i.state().phase != Phase::Investigating) {
            world
                .clock
                .advance(jiff::SignedDuration::from_secs(seconds));
        }
        anyhow::bail!("there is {all:?}")
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standing_fault_costs_one_analysis_until_its_cooldown_and_none_past_the_budget()
-> Result<()> {
    let world = World::watching().await?;
    let answer =
        json!({ "cause": "Its licence has lapsed.", "evidence": [LOG], "nextStep": "Renew it." });
    let model = ScriptedModel::start(move |_| ready(Reply::saying(&answer.to_string()))).await?;
    let is_question = |call: &&Call| call.body.to_string().contains(LOG);
    let questions = || model.calls().iter().filter(is_question).count();
    let apply = async |kind: &str, spec| {
        let object = json!({ "apiVersion": "stanch.dev/v1alpha1", "kind": kind, "metadata": { "name": "default" }, "spec": spec });
        world.cluster.apply(&object.to_string()).await
    };
    // Just after midnight, so that the budget's day outlasts the test.
    let now = world.clock.now();
    world.advance_minutes(24 * 60 + 1 - now.as_second() / 60 % (24 * 60));
    let policy = json!({ "rules": "Disabled", "llmEndpointRef": "default", "cooldown": "12h" });
    world
        .configure("InvestigationPolicy", "default", policy)
        .await?;
    apply("RemediationSettings", json!({ "maxAnalysesPerDay": 2 })).await?;

    crash(&world, "cart").await?;
    let waiting = in_time(&world, "cart", |i| {
        i.state().conditions.is_true(NO_LLM_ENDPOINT)
    })
    .await?;
    assert_eq!(waiting.state().phase, Phase::Detected);
    let endpoint = json!({ "provider": "OpenAI", "model": "scripted", "url": model.url, "caBundle": tls::ca_pem() });
    apply("LLMEndpoint", endpoint).await?;
    let first = world.incident("cart", Phase::Hypothesized).await?;
    let explained = world.cli(&["explain", &first.name_any()]).await?;
    let explained = String::from_utf8(explained.stdout)?;
    for shown in ["Its licence has lapsed.", "scripted", "1000"] {
        ensure!(explained.contains(shown), "no {shown} in {explained}");
    }

    let count = first.state().count.unwrap_or(0);
    in_time(&world, "cart", |i| i.state().count > Some(count + 10)).await?;
    assert_eq!(questions(), 1);
    world.advance_minutes(12 * 60);
    // The investigation may begin just after a look, so one step must not use up its time.
    in_steps_of(5, &world, "cart", |i| i.state().analysis_records.len() == 2).await?;

    crash(&world, "till").await?;
    let refused = in_time(&world, "till", |i| i.state().phase == Phase::Suppressed).await?;
    assert!(refused.state().conditions.is_false(BUDGET_AVAILABLE));
    assert_eq!(questions(), 2);
    Ok(())
}
