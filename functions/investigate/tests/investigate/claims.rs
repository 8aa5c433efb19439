use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use jiff::SignedDuration;
use serde_json::json;
use stanch_api::{Function, Incident, IncidentPhase, Investigator, Managed, Outcome};
use stanch_decide::claim::{HEARTBEAT, MAX_ATTEMPTS, STALE_AFTER};
use stanch_sandbox::{eventually, model::ScriptedModel};
use tokio::sync::watch;

use crate::lab::{Lab, RIDDLE, answer, questions};

/// A model that answers only while the gate is open.
pub async fn gated_model(lab: &Lab) -> Result<(ScriptedModel, Arc<watch::Sender<bool>>)> {
    let gate = Arc::new(watch::Sender::new(false));
    let shared = gate.clone();
    let model = lab.model(move |_| {
        let mut gate = shared.subscribe();
        async move {
            drop(gate.wait_for(|open| *open).await);
            answer(RIDDLE, "None", "")
        }
    });
    let model = model.await?;
    lab.endpoint(&model, json!({ "timeout": "4m" })).await?;
    Ok((model, gate))
}

pub async fn asked(model: &ScriptedModel, times: usize) -> Result<()> {
    eventually("the model is asked", || async {
        ensure!(questions(model).len() >= times, "not yet");
        Ok(())
    })
    .await
}

async fn holder(lab: &Lab, incident: &Incident) -> Result<Investigator> {
    let status = lab.current(incident).await?.status.unwrap_or_default();
    status.investigator.context("nobody holds it")
}

#[tokio::test]
async fn one_investigator_works_at_a_time_and_a_dead_one_is_taken_over() -> Result<()> {
    let lab = Lab::start().await?;
    let (model, gate) = gated_model(&lab).await?;
    lab.crashing("cart", &[RIDDLE]).await?;
    let (incident, clock) = (lab.dispatch("cart", "CrashLoop").await?, &lab.context.clock);

    // Six race for the claim. The winner outlives its first heartbeat's term, and then dies.
    let racers = try_join_all((0..6).map(|_| lab.look(&incident)));
    let meanwhile = async {
        asked(&model, 1).await?;
        let first = holder(&lab, &incident).await?;
        for _ in 0..6 {
            let before = holder(&lab, &incident).await?.heartbeat_at;
            clock.advance(HEARTBEAT);
            eventually("it beats", || async {
                ensure!(
                    holder(&lab, &incident).await?.heartbeat_at > before,
                    "not yet"
                );
                Ok(())
            })
            .await?;
        }
        lab.look(&incident).await?;
        assert_eq!(holder(&lab, &incident).await?.id, first.id);
        anyhow::Ok(())
    };
    tokio::select! {
        ended = racers => panic!("nobody waits for the model: {ended:?}"),
        checked = meanwhile => checked?,
    }
    assert_eq!(questions(&model).len(), 1);

    let waiting = lab.look(&incident).await?;
    let stale_at = holder(&lab, &incident).await?.heartbeat_at.0 + STALE_AFTER;
    assert_eq!(waiting.wake_at().get(Function::Investigate), Some(stale_at));
    clock.advance(STALE_AFTER);
    gate.send_replace(true);
    let found = lab.finding(lab.look(&incident).await?).await?;
    assert_eq!((found.by(), questions(&model).len()), ("model/scripted", 2));

    // Nothing has changed, so further messages cost nothing.
    for _ in 0..20 {
        lab.look(&incident).await?;
    }
    assert_eq!(questions(&model).len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_verdict_stops_the_investigator_and_repeated_deaths_reach_a_person() -> Result<()> {
    let lab = Lab::start().await?;
    let (model, _gate) = gated_model(&lab).await?;
    lab.crashing("cart", &[RIDDLE]).await?;

    let incident = lab.dispatch("cart", "CrashLoop").await?;
    let resolve = async {
        asked(&model, 1).await?;
        let verdict = json!({ "phase": "Resolved", "verdict": { "decision": "Rejected" } });
        lab.sandbox.patch_status(&json!(incident), &verdict).await?;
        lab.context.clock.advance(HEARTBEAT);
        Ok(())
    };
    tokio::try_join!(lab.look(&incident), resolve)?;
    let status = lab.look(&incident).await?.status.unwrap_or_default();
    assert_eq!(
        (status.phase, status.hypothesis),
        (IncidentPhase::Resolved, None)
    );
    assert!(status.wake_at.is_empty() && status.investigator.is_none());

    let incident = lab.dispatch("cart", "CrashLoop").await?;
    let long_ago = lab.context.now() - SignedDuration::from_hours(1);
    let dead =
        json!({ "id": "dead", "heartbeatAt": format!("{long_ago:.0}"), "attempt": MAX_ATTEMPTS });
    let status = json!({ "investigator": dead });
    lab.sandbox.patch_status(&json!(incident), &status).await?;
    let found = lab.finding(lab.look(&incident).await?).await?;
    assert_eq!(
        (found.by(), found.record.outcome),
        ("rule/failed", Outcome::Escalated)
    );
    Ok(())
}
