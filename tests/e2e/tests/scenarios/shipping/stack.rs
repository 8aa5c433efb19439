//! template.yaml, and its functions under `cargo lambda`.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use stanch_api::{Function, Managed, READY, RemediationSettings};
use stanch_e2e::{Host, World, template::Template};
use stanch_sandbox::{process, workspace};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

#[test]
fn each_consumer_has_a_safe_queue_that_only_its_role_reads_and_the_forwarder_writes() -> Result<()>
{
    let template = Template::read()?;
    let mut sources = BTreeSet::new();
    for function in template.all("AWS::Serverless::Function") {
        let role = template.follow(&function["Role"]);
        let statement = &role["Policies"][0]["PolicyDocument"]["Statement"][0];
        let Some(events) = function["Events"].as_object() else {
            assert_eq!(statement["Action"], "sqs:SendMessage");
            continue;
        };
        let mut own = Vec::new();
        for source in events.values().map(|event| &event["Properties"]) {
            let arn = source["Queue"].as_str().context("a source has no queue")?;
            let queue = template.follow(&source["Queue"]);
            let dead = template.follow(&queue["RedrivePolicy"]["deadLetterTargetArn"]);
            for queue in [queue, dead] {
                assert!(
                    queue["FifoQueue"] == true && queue["SqsManagedSseEnabled"] == true,
                    "{arn}"
                );
            }
            assert!(
                number(&queue["VisibilityTimeout"]) > number(&function["Timeout"]),
                "{arn}"
            );
            assert_eq!(
                source["FunctionResponseTypes"],
                json!(["ReportBatchItemFailures"])
            );
            assert!(
                number(&source["ScalingConfig"]["MaximumConcurrency"]) >= 2,
                "{arn}"
            );
            own.push(arn.to_owned());
        }
        let readable = &statement["Resource"];
        assert!(
            *readable == json!(own) || json!([readable]) == json!(own),
            "{own:?}"
        );
        assert!(!statement["Action"].to_string().contains("Send"), "{own:?}");
        sources.extend(own);
    }
    assert_eq!(
        sources.len(),
        Function::CONSUMERS.len() + Function::WITH_URGENT_QUEUE.len()
    );
    let sending = &template.follow(&json!("ForwarderAccess"))["PolicyDocument"]["Statement"][0];
    assert_eq!(
        serde_json::from_value::<BTreeSet<String>>(sending["Resource"].clone())?,
        sources
    );
    Ok(())
}

#[tokio::test]
async fn cargo_lambda_invokes_each_function_with_its_sample_event() -> Result<()> {
    let mut world = World::empty().await?;
    world.start_stanch(Host::Lambda).await?;
    // With no forwarder, only a sample event can make a function act.
    world.stanch.process = None;
    assert!(world.cli(&["install"]).await?.status.success());
    let lambda = world.stanch.lambda.as_ref().context("no Lambda host")?;
    let (_, port) = lambda.url.rsplit_once(':').context("no port")?;

    for function in Function::CONSUMERS.into_iter().chain([Function::Webhook]) {
        let mut invoke = process::tool_command("cargo-lambda")?;
        invoke.args([
            "lambda",
            "invoke",
            "--invoke-address",
            "127.0.0.1",
            "--invoke-port",
            port,
        ]);
        invoke.args([&format!("stanch-{function}"), "--data-file"]);
        invoke.arg(workspace().join(format!("infra/lambda/events/{function}.json")));
        let reply: Value = serde_json::from_str(&process::run(invoke).await?)?;
        match function {
            Function::Webhook => assert_eq!(reply["statusCode"], 401),
            _ => assert_eq!(
                reply,
                json!({ "batchItemFailures": [] }),
                "{:#?}",
                lambda.logs()
            ),
        }
    }
    let settings = world.all::<RemediationSettings>().await?;
    assert!(settings[0].state().conditions.is_true(READY));
    Ok(())
}
