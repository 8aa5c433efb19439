//! Alertmanager's calls, through `webhook`.

use anyhow::Result;
use http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION};
use serde_json::json;
use stanch_api::{Managed, Severity, SignalClass};
use stanch_webhook::Call;

use crate::rig::Rig;

async fn post(rig: &Rig, authorization: &str, body: &str) -> StatusCode {
    let headers = HeaderMap::from_iter([(AUTHORIZATION, authorization.parse().unwrap())]);
    let call = Call {
        method: &Method::POST,
        path: "/alertmanager",
        headers: &headers,
        body: body.as_bytes(),
    };
    stanch_webhook::handle(&rig.context, &*rig.queues, call)
        .await
        .0
}

#[tokio::test]
async fn an_alert_needs_the_token_and_is_one_incident_however_often_it_is_sent() -> Result<()> {
    let rig = Rig::start().await?;
    rig.deploy("shop", "web", 0, "").await?;
    let alert = |name: &str, started: &str| {
        let labels = json!({ "alertname": name, "namespace": "shop", "deployment": "web", "severity": "critical" });
        let annotations = json!({ "summary": "login with password=hunter2hunter2 fails" });
        json!({ "version": "4", "alerts": [{ "status": "firing", "labels": labels, "annotations": annotations, "startsAt": started, "endsAt": "0001-01-01T00:00:00Z" }] }).to_string()
    };
    let forged = alert("Forged", "2026-05-01T10:00:00.123Z");
    assert_eq!(
        post(&rig, "Bearer open-sesame", &forged).await,
        StatusCode::UNAUTHORIZED
    );
    rig.put(
        "v1",
        "Secret",
        "stanch-system",
        "stanch-alertmanager",
        json!({ "stringData": { "token": "open-sesame\n" } }),
    )
    .await?;
    for wrong in ["", "Bearer ", "Bearer open", "Basic open-sesame"] {
        assert_eq!(post(&rig, wrong, &forged).await, StatusCode::UNAUTHORIZED);
    }
    assert_eq!(
        post(&rig, "Bearer open-sesame", "{}").await,
        StatusCode::BAD_REQUEST
    );

    for started in [
        "2026-05-01T10:00:00.123Z",
        "2026-05-01T10:00:00.123Z",
        "2026-05-01T11:00:00+01:30",
    ] {
        assert_eq!(
            post(&rig, "Bearer open-sesame", &alert("SlowLogins", started)).await,
            StatusCode::ACCEPTED
        );
    }
    let incident = rig
        .incidents_are(&[("web", SignalClass::Alert, 2)])
        .await?
        .remove(0);
    assert_eq!(
        (incident.spec.reason.as_str(), incident.state().severity),
        ("SlowLogins", Some(Severity::Critical))
    );
    assert!(incident.spec.subject.uid.is_some());
    assert!(
        !json!(*rig.queues.accepted.lock().unwrap())
            .to_string()
            .contains("hunter2")
    );
    Ok(())
}
