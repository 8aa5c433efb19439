//! From a function's exec to its first response, configured as template.yaml has it.

use std::{sync::Arc, time::Instant};

use anyhow::{Context as _, Result, ensure};
use axum::{
    Router,
    routing::{get, post},
};
use serde_json::{Value, json};
use stanch_api::{Function, Kind, Look, Message};
use stanch_e2e::template::Template;
use stanch_sandbox::{Process, binary, lambda, process::restricted_command};
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
};

use crate::{
    Scale, fleet,
    measure::{self, median, millis},
    report::Row,
};

pub async fn run(scale: Scale) -> Result<Vec<Row>> {
    let cluster = fleet::still_cluster().await?;
    let kubeconfig = std::fs::read_to_string(cluster.kubeconfig())?;
    let (mut slowest, mut empty) = (0.0, f64::NAN);
    for deployed in Template::read()?.functions()? {
        let secret =
            lambda::OneSecret::start(deployed.kubeconfig_secret, kubeconfig.clone()).await?;
        let mut function = deployed
            .binary
            .env("AWS_ENDPOINT_URL_SECRETS_MANAGER", &secret.endpoint);
        let event = first_event(&function.name);
        slowest = median_start(&function, &event, scale).await?.max(slowest);
        if function.name.ends_with(Function::Config.name()) {
            function.name = "stanch-empty-function".into();
            function.program = binary(&function.name)?;
            empty = median_start(&function, &event, scale).await?;
        }
    }
    let name = "Exec to first response, the slowest function";
    Ok(vec![Row::new(
        name,
        (slowest, "ms"),
        (empty, "an empty one"),
        25.0,
    )])
}

/// Something that the function must ask the cluster about, and then finds that it can leave.
fn first_event(function: &str) -> Value {
    let kind = match function.trim_start_matches("stanch-") {
        "webhook" => {
            let http = json!({ "method": "POST", "path": "/git" });
            return json!({ "rawPath": "/git", "headers": { "x-hub-signature-256": "sha256=00" }, "body": "{}", "isBase64Encoded": false, "requestContext": { "timeEpoch": 0, "http": http } });
        }
        "config" => Kind::DetectionPolicy,
        "notify" => Kind::NotificationChannel,
        "triage" | "investigate" => Kind::Incident,
        _ => Kind::RemediationRequest,
    };
    let message = if function.ends_with(Function::Detect.name()) {
        json!({ "signals": { "workload": "team-0/gone", "signals": [] } })
    } else {
        let namespace = matches!(kind, Kind::Incident | Kind::RemediationRequest)
            .then(|| fleet::namespace_of(0));
        let look = Look::new(kind, namespace, "gone".into(), "gone".into());
        json!(Message::Look(look))
    };
    json!({ "Records": [{ "messageId": "1", "body": message.to_string(), "attributes": { "MessageGroupId": "1" } }] })
}

async fn median_start(function: &lambda::Function, event: &Value, scale: Scale) -> Result<f64> {
    let (mut times, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..scale.of(21) {
        let (time, peak) = start_once(function, event).await?;
        times.push(time);
        memory.push(peak);
    }
    eprintln!(
        "  {}: {:.1} ms, {:.1} MiB",
        function.name,
        median(&times),
        median(&memory)
    );
    Ok(median(&times))
}

/// Serves Lambda's runtime API, with one invocation waiting. Gives milliseconds and peak MiB.
async fn start_once(function: &lambda::Function, event: &Value) -> Result<(f64, f64)> {
    let (respond, mut responses) = mpsc::unbounded_channel();
    let waiting = Arc::new(Mutex::new(Some(event.to_string())));
    let deadline = jiff::Timestamp::now().as_millisecond() + 60_000;
    let next = async move || {
        let Some(event) = waiting.lock().await.take() else {
            return std::future::pending().await;
        };
        let headers = [
            ("lambda-runtime-aws-request-id", "1".to_owned()),
            ("lambda-runtime-deadline-ms", deadline.to_string()),
        ];
        (headers, event)
    };
    let outcome = async move |body: String| _ = respond.send((Instant::now(), body));
    let api = Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/2018-06-01/runtime/invocation/1/{outcome}", post(outcome));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut command = restricted_command(&function.program)?;
    command.envs(&function.env).envs([
        (
            "AWS_LAMBDA_RUNTIME_API",
            &*listener.local_addr()?.to_string(),
        ),
        ("AWS_LAMBDA_FUNCTION_NAME", &function.name),
        ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
    ]);

    // The function exits when its runtime API goes, so that must outlive the reading of its memory.
    let mut server = tokio::task::JoinSet::new();
    server.spawn(axum::serve(listener, api).into_future());
    let started = Instant::now();
    let process = Process::spawn(command)?;
    let response = tokio::time::timeout(std::time::Duration::from_secs(30), responses.recv())
        .await
        .ok()
        .flatten();
    let (at, body) = response
        .with_context(|| format!("{} gave no response: {}", function.name, process.log()))?;
    let reply: Value = serde_json::from_str(&body)?;
    let is_handled = reply["batchItemFailures"] == json!([]) || reply["statusCode"] == 401;
    ensure!(
        is_handled,
        "{} answered {body}: {}",
        function.name,
        process.log()
    );
    Ok((millis(at - started), measure::peak_rss(process.id())?))
}
