//! What an hour costs while nothing is wrong.

use anyhow::{Result, ensure};
use serde_json::json;
use stanch_api::names::{API_VERSION, SYSTEM_NAMESPACE};
use stanch_runtime::Clock;
use stanch_sandbox::{
    eventually,
    model::{Reply, ScriptedModel},
    receiver::Receiver,
    tls,
};

use crate::{
    Scale,
    counted::{Counted, total},
    fleet::{self, REPLICAS, objects::Health},
    report::Row,
};

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let cluster = fleet::still_cluster().await?;
    let pods =
        fleet::add_workloads(&cluster, 0..scale.of(1000 / REPLICAS), |_| Health::Running).await?;
    let model = ScriptedModel::start(async |call| {
        if call.path.ends_with("/models") {
            Reply::json(200, &json!({ "data": [{ "id": "small" }] }))
        } else {
            Reply::saying("{}")
        }
    })
    .await?;
    let chat = Receiver::start().await?;
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "chat", "namespace": SYSTEM_NAMESPACE }, "stringData": { "url": chat.url } });
    cluster.apply(&secret.to_string()).await?;
    let specs = [
        (
            "LLMEndpoint",
            json!({ "provider": "OpenAI", "url": format!("{}/v1", model.url), "model": "small", "caBundle": tls::ca_pem() }),
        ),
        (
            "NotificationChannel",
            json!({ "type": "Slack", "slack": { "urlSecretRef": { "name": "chat", "key": "url" } } }),
        ),
        (
            "InvestigationPolicy",
            json!({ "llmEndpointRef": "default" }),
        ),
    ];
    for (kind, spec) in &specs {
        let object = json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": { "name": "default" }, "spec": spec });
        cluster.apply(&object.to_string()).await?;
    }
    let stanch = Counted::start(&cluster, &Clock::default()).await?;
    for (kind, _) in specs {
        eventually(&format!("the {kind} is Ready"), || async {
            let status = cluster.get(API_VERSION, kind, "", "default").await?["status"].take();
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            ensure!(
                conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"),
                "its status is {status}"
            );
            Ok(())
        })
        .await?;
    }
    stanch.pass_seconds(60).await;
    stanch.take();
    let earlier_checks = model.calls().len();

    stanch.pass_seconds(3600).await;
    let invocations = stanch.take().invocations;
    eprintln!("  {invocations:?}");
    let name = format!("Invocations in an idle hour, {} pods", pods.len());
    let checks = (
        (model.calls().len() - earlier_checks) as f64,
        "checks of the model",
    );
    Ok(vec![Row::new(
        name,
        (total(&invocations), ""),
        checks,
        100.0,
    )])
}
