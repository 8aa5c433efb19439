use std::{
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
};

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::json;
use stanch_api::{
    EndpointPhase as Phase, Function, LLMEndpoint, Managed, Outcome, READY,
    incident_condition::{LLM_ENDPOINT_UNAVAILABLE, NO_LLM_ENDPOINT},
};
use stanch_sandbox::model::{Reply, ScriptedModel};

use crate::lab::{Lab, RIDDLE, answer};

fn state(endpoint: &LLMEndpoint) -> (Phase, &str) {
    let status = endpoint.state();
    (status.phase, status.conditions.reason(READY).unwrap_or(""))
}

#[tokio::test]
async fn an_endpoints_phase_follows_its_checks_and_its_use() -> Result<()> {
    let lab = Lab::start().await?;
    lab.crashing("cart", &[RIDDLE]).await?;
    let status = Arc::new(AtomicU16::new(200));
    let served = status.clone();
    let model = ScriptedModel::start(move |_| {
        ready(match served.load(Ordering::SeqCst) {
            200 => answer(RIDDLE, "None", ""),
            code => Reply::json(code, &json!({ "error": "no" })).with_header("retry-after", "0"),
        })
    })
    .await?;
    let when_due = async |endpoint: &LLMEndpoint| {
        let (due, clock) = (
            lab.current(endpoint)
                .await?
                .wake_at()
                .get(Function::Investigate),
            &lab.context.clock,
        );
        clock.advance(
            due.unwrap()
                .duration_since(clock.now())
                .max(SignedDuration::ZERO),
        );
        lab.look(endpoint).await
    };
    lab.policy(json!({})).await?;
    let found = lab.investigate("cart", "CrashLoop").await?;
    assert_eq!(
        (found.by(), found.condition(NO_LLM_ENDPOINT)),
        ("rule/crash", Some("NotReady"))
    );

    let endpoint = lab
        .endpoint(&model, json!({ "apiKeySecretRef": { "name": "key" } }))
        .await?;
    assert_eq!(state(&endpoint), (Phase::NotReady, "SecretMissing"));
    let secret = r#"{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: stanch-system}, stringData: {token: "house-key\r\n"}}"#;
    lab.sandbox.apply(secret).await?;
    let endpoint = when_due(&endpoint).await?;
    assert_eq!(state(&endpoint), (Phase::Ready, "Answered"));
    assert!(
        endpoint
            .state()
            .capabilities
            .is_some_and(|can| can.tools && can.structured_output)
    );
    assert_eq!(
        model.calls()[0].headers["authorization"],
        "Bearer house-key"
    );

    let calls = model.calls().len();
    lab.look(&endpoint).await?;
    when_due(&endpoint).await?;
    assert_eq!(model.calls().len(), calls + 1, "only a due check is made");
    let again = lab
        .finding(
            lab.look(&lab.dispatch_again(&found.incident).await?)
                .await?,
        )
        .await?;
    assert_eq!(
        (again.by(), again.condition(NO_LLM_ENDPOINT)),
        ("model/scripted", None)
    );

    status.store(503, Ordering::SeqCst);
    let found = lab.investigate("cart", "CrashLoop").await?;
    assert_eq!(
        (found.by(), found.record.outcome),
        ("rule/crash", Outcome::Escalated)
    );
    assert_eq!(found.condition(LLM_ENDPOINT_UNAVAILABLE), Some("Busy"));
    assert_eq!(
        state(&lab.current(&endpoint).await?),
        (Phase::NotReady, "Busy")
    );
    let found = lab.investigate("cart", "Other").await?;
    assert_eq!(
        found.condition(LLM_ENDPOINT_UNAVAILABLE),
        Some("NoLongerReady")
    );

    status.store(401, Ordering::SeqCst);
    assert_eq!(
        state(&when_due(&endpoint).await?),
        (Phase::NotReady, "Unauthorized")
    );
    let silent = ScriptedModel::start(|_| pending()).await?;
    let endpoint = lab.endpoint(&silent, json!({ "timeout": "1s" })).await?;
    assert_eq!(state(&endpoint), (Phase::NotReady, "TimedOut"));
    lab.set(
        "RemediationSettings",
        "default",
        &json!({ "maxAnalysesPerDay": 0 }),
    )
    .await?;
    assert_eq!(
        state(&when_due(&endpoint).await?),
        (Phase::Unknown, "ModelDisabled")
    );
    Ok(())
}

#[tokio::test]
async fn the_api_server_refuses_an_endpoint_that_cannot_work() -> Result<()> {
    let lab = Lab::start().await?;
    for (spec, problem) in [
        (
            json!({ "provider": "OpenAI", "model": "m" }),
            "url is required",
        ),
        (
            json!({ "provider": "Bedrock", "model": "m" }),
            "region must be set",
        ),
        (
            json!({ "provider": "OpenAI", "model": "m", "url": "http://me:pw@127.0.0.1" }),
            "spec.url",
        ),
        (
            json!({ "provider": "OpenAI", "model": "m", "url": "http://127.0.0.1", "timeout": "5m" }),
            "between 1s and 4m",
        ),
    ] {
        let refusal = lab.set("LLMEndpoint", "bad", &spec).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(problem), "{refusal:#}");
    }
    Ok(())
}
