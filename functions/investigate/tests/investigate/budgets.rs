use std::future::ready;

use anyhow::Result;
use futures::future::try_join_all;
use jiff::SignedDuration;
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, IncidentPhase, Look, Managed, Message, Outcome,
    incident_condition::{BUDGET_AVAILABLE, BUDGET_EXCEEDED},
};
use stanch_decide::budget::MAX_CONCURRENT_ANALYSES;
use stanch_runtime::{
    Handler,
    queue::{MemoryQueues, Queues},
};
use stanch_sandbox::{eventually, model::Reply};

use crate::{
    claims::{asked, gated_model},
    lab::{Finding, Lab, RIDDLE, answer, prompt, questions},
};

async fn dispatch_many(lab: &Lab, count: usize) -> Result<Vec<Incident>> {
    try_join_all((0..count).map(|_| lab.dispatch("cart", "CrashLoop"))).await
}

/// Investigates ten incidents at once, and again those that had to wait for a slot.
async fn rush(lab: &Lab) -> Result<Vec<Finding>> {
    let incidents = dispatch_many(lab, 10).await?;
    try_join_all(incidents.iter().map(|incident| {
        eventually("it is investigated", || async {
            lab.finding(lab.look(incident).await?).await
        })
    }))
    .await
}

fn refusals<'a>(findings: &'a [Finding]) -> Vec<&'a str> {
    let reason = |found: &'a Finding| found.condition(BUDGET_EXCEEDED);
    findings.iter().filter_map(reason).collect()
}

#[tokio::test]
async fn daily_budgets_hold_under_concurrency() -> Result<()> {
    let lab = Lab::start().await?;
    let model = lab.model(|_| ready(answer(RIDDLE, "None", ""))).await?;
    lab.crashing("cart", &[RIDDLE]).await?;
    let allow = async |analyses: u32| {
        let spec = json!({ "maxAnalysesPerDay": analyses });
        lab.set("RemediationSettings", "default", &spec).await
    };
    // To one in the morning, so that the day cannot end during the test.
    let (clock, day) = (&lab.context.clock, SignedDuration::from_hours(24));
    let midnight = stanch_decide::budget::next_day(clock.now());
    clock.advance(midnight.duration_since(clock.now()) + day / 24);

    allow(0).await?;
    let found = lab.investigate("cart", "CrashLoop").await?;
    assert_eq!(found.condition(BUDGET_EXCEEDED), Some("ModelDisabled"));
    assert!(found.incident.state().conditions.is_false(BUDGET_AVAILABLE));
    assert_eq!((found.by(), questions(&model).len()), ("rule/crash", 0));

    allow(3).await?;
    assert_eq!(refusals(&rush(&lab).await?), ["DailyAnalysesSpent"; 7]);
    assert_eq!(questions(&model).len(), 3);

    // Each analysis reserves 20,000 tokens and uses 1,100, so a fifth no longer fits.
    clock.advance(day);
    allow(100).await?;
    let tokens = json!({ "maxTokensPerInvestigation": 20_000, "maxTokensPerDay": 24_000 });
    lab.policy(tokens).await?;
    assert_eq!(refusals(&rush(&lab).await?), ["DailyTokensSpent"; 6]);
    assert_eq!(questions(&model).len(), 3 + 4);

    clock.advance(day);
    let again = lab
        .look(&lab.dispatch_again(&found.incident).await?)
        .await?;
    let again = lab.finding(again).await?;
    assert_eq!(
        (again.by(), again.condition(BUDGET_EXCEEDED)),
        ("model/scripted", None)
    );
    assert!(!again.incident.state().conditions.is_false(BUDGET_AVAILABLE));
    Ok(())
}

#[tokio::test]
async fn one_investigation_stays_within_its_tokens_even_at_a_token_a_byte() -> Result<()> {
    let lab = Lab::start().await?;
    let greedy = |call: stanch_sandbox::model::Call| {
        let input = prompt(&call).len() + 1500;
        let reply = Reply::calling(&[("list_pods", json!({ "again": input }))]);
        let mut body: Value = serde_json::from_str(&reply.body).unwrap();
        body["usage"] =
            json!({ "prompt_tokens": input, "completion_tokens": call.body["max_tokens"] });
        ready(Reply::json(200, &body))
    };
    let _model = lab.model(greedy).await?;
    let logs = vec!["a long line that says nothing of any use to anyone at all"; 190];
    lab.crashing("cart", &logs).await?;
    for allowance in [8000, 25_000, 60_000] {
        lab.policy(json!({ "maxTokensPerInvestigation": allowance }))
            .await?;
        let used = lab
            .investigate("cart", "CrashLoop")
            .await?
            .record
            .model
            .unwrap();
        assert!(
            used.calls > 0 && used.input_tokens + used.output_tokens <= allowance,
            "{used:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_model_never_delays_an_incident_that_a_rule_covers() -> Result<()> {
    let lab = Lab::start().await?;
    let (model, _gate) = gated_model(&lab).await?;
    lab.crashing("cart", &[RIDDLE]).await?;
    lab.failing("till", json!({ "needsMemory": "300Mi" }))
        .await?;
    let mut incidents = dispatch_many(&lab, 12).await?;
    incidents.push(lab.dispatch("till", "Memory").await?);

    let queues = MemoryQueues::new([Handler::new(
        lab.context.clone(),
        stanch_investigate::handle,
    )]);
    let looks = incidents.iter().map(|i| Message::Look(Look::at(i)));
    assert!(
        queues
            .send(Function::Investigate, looks.collect())
            .await
            .is_ok()
    );
    let oom = eventually("the rule answers", || async {
        lab.finding(lab.current(&incidents[12]).await?).await
    });
    assert_eq!(oom.await?.record.outcome, Outcome::Proposed);

    asked(&model, MAX_CONCURRENT_ANALYSES).await?;
    eventually("the others wait on a timer", || async {
        let mut waiting = 0;
        for incident in &incidents[..12] {
            let status = lab.current(incident).await?.status.unwrap_or_default();
            assert_eq!(status.phase, IncidentPhase::Investigating);
            let is_later = status.wake_at.get(Function::Investigate)
                > incident.wake_at().get(Function::Investigate);
            waiting += usize::from(status.investigator.is_none() && is_later);
        }
        anyhow::ensure!(waiting == 12 - MAX_CONCURRENT_ANALYSES, "{waiting} wait");
        Ok(())
    })
    .await?;
    assert_eq!(questions(&model).len(), MAX_CONCURRENT_ANALYSES);
    Ok(())
}
