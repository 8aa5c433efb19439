//! The Lambda host: one function behind an SQS FIFO event source with partial batch responses.

use std::{
    collections::BTreeMap,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use futures::future::join_all;
use lambda_runtime::{LambdaEvent, service_fn};
use stanch_api::{Function, Message};

use crate::{Clock, Context, Handler, access, logging};

/// The end of an invocation, kept for reporting which messages are done.
const TIME_TO_REPLY: Duration = Duration::from_secs(2);
const LONGEST_INVOCATION: Duration = Duration::from_mins(15);

/// The whole `main` of a queue-reading function.
pub fn serve<F>(function: Function, handle: fn(Context, Message) -> F) -> ExitCode
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    start(function, async |context| {
        let handler = &Handler::new(context, handle);
        let on_batch = service_fn(async |event: LambdaEvent<SqsEvent>| {
            let limit = time_to_work(event.context.deadline(), SystemTime::now());
            let response =
                handle_batch(event.payload, limit, |message| handler.call(message)).await;
            Ok::<_, lambda_runtime::Error>(response)
        });
        lambda_runtime::run(on_batch)
            .await
            .map_err(anyhow::Error::from_boxed)
    })
}

/// Sets up logs and the cluster client, and runs a function's event loop.
#[tokio::main(flavor = "current_thread")]
pub async fn start(
    function: Function,
    run: impl AsyncFnOnce(Context) -> anyhow::Result<()>,
) -> ExitCode {
    logging::init();
    crate::embedded_metrics::turn_on();
    let outcome = async {
        anyhow::ensure!(
            std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some(),
            "stanch-{function} is a Lambda function: run it under `cargo lambda watch`, or use `stanch run`"
        );
        let clock = Clock::default();
        let cluster = access::cluster_for(function, &clock).await?;
        run(Context {
            function,
            cluster,
            clock,
        })
        .await
    };
    outcome
        .await
        .map_or_else(|error| logging::give_up(&error), |()| ExitCode::SUCCESS)
}

/// Lambda never starts an invocation past its deadline, but `cargo lambda watch` reports one in 1970.
fn time_to_work(deadline: SystemTime, now: SystemTime) -> Duration {
    let left = deadline.duration_since(now).unwrap_or(LONGEST_INVOCATION);
    left.saturating_sub(TIME_TO_REPLY)
}

/// Handles the groups side by side, and each in order. After a failure the rest of that group is
/// reported as failed too, untouched, which is what keeps a FIFO group in order.
///
/// What is unfinished after `limit` fails too. If Lambda ended the invocation, the whole batch would.
async fn handle_batch<F>(
    batch: SqsEvent,
    limit: Duration,
    call: impl Fn(Message) -> F,
) -> SqsBatchResponse
where
    F: Future<Output = bool>,
{
    let deadline = tokio::time::Instant::now() + limit;
    let mut groups: BTreeMap<Option<String>, Vec<SqsMessage>> = BTreeMap::new();
    for record in batch.records {
        groups
            .entry(record.attributes.get("MessageGroupId").cloned())
            .or_default()
            .push(record);
    }
    let unfinished = groups.into_values().map(async |mut records| {
        let mut done = 0;
        for record in &records {
            match serde_json::from_str(record.body.as_deref().unwrap_or_default()) {
                Ok(message) => {
                    match tokio::time::timeout_at(deadline, call(message)).await {
                        Ok(true) => {}
                        Ok(false) => break,
                        Err(_) => {
                            tracing::error!(id = record.message_id, "the invocation ran out of time");
                            break;
                        }
                    }
                }
                Err(error) => {
                    // The error's text would quote the body, which nothing has redacted.
                    tracing::error!(id = record.message_id, problem = ?error.classify(), "not a Stanch message");
                    break;
                }
            }
            done += 1;
        }
        records.split_off(done)
    });
    let mut response = SqsBatchResponse::default();
    for record in join_all(unfinished).await.into_iter().flatten() {
        response.add_failure(record.message_id.unwrap_or_default());
    }
    response
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_bad_message_fails_with_the_rest_of_its_group_and_other_groups_go_on() {
        let look =
            |name| json!({ "look": { "kind": "Incident", "name": name, "uid": "u" } }).to_string();
        let records = [
            ("a", "a1", look("a1")),
            ("b", "b1", "not JSON".to_owned()),
            ("a", "a2", look("fails")),
            ("c", "c1", look("c1")),
            ("b", "b2", look("b2")),
            ("a", "a3", look("a3")),
            ("c", "c2", look("c2")),
        ]
        .map(|(group, id, body)| json!({ "messageId": id, "body": body, "attributes": { "MessageGroupId": group } }));
        let batch = serde_json::from_value(json!({ "Records": records })).unwrap();
        let called = RefCell::new(Vec::new());

        let response = handle_batch(batch, LONGEST_INVOCATION, |message| {
            called.borrow_mut().push(message.subject());
            std::future::ready(!message.subject().ends_with("fails"))
        })
        .await;

        let failures = ["a2", "a3", "b1", "b2"].map(|id| json!({ "itemIdentifier": id }));
        assert_eq!(json!(response), json!({ "batchItemFailures": failures }));
        assert_eq!(
            *called.borrow(),
            ["a1", "fails", "c1", "c2"].map(|name| format!("Incident {name}"))
        );
    }

    #[tokio::test]
    async fn a_message_that_outlasts_the_invocation_fails_alone() {
        let records = ["hangs", "quick"].map(|name| {
            let body = json!({ "look": { "kind": "Incident", "name": name, "uid": name } });
            json!({ "messageId": name, "body": body.to_string(), "attributes": { "MessageGroupId": name } })
        });
        let batch = serde_json::from_value(json!({ "Records": records })).unwrap();

        let response = handle_batch(batch, Duration::from_millis(1), async |message| {
            message.group() == "quick" || std::future::pending().await
        })
        .await;

        let failures = [json!({ "itemIdentifier": "hangs" })];
        assert_eq!(json!(response), json!({ "batchItemFailures": failures }));
    }

    #[test]
    fn work_ends_before_the_deadline_unless_that_is_the_emulator_s() {
        let now = SystemTime::now();
        let left = |deadline| time_to_work(deadline, now).as_secs();
        assert_eq!(left(now + Duration::from_mins(1)), 58);
        assert_eq!(left(SystemTime::UNIX_EPOCH + Duration::from_mins(10)), 898);
    }
}
