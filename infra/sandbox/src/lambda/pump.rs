//! An event source mapping with `ReportBatchItemFailures`, which `cargo lambda watch` lacks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Instances;
use super::queues::Sqs;
use crate::{lock, pause, text};

/// Lambda would wait out the visibility timeout, which tests have no time for.
const RETRY_AFTER_SECONDS: u32 = 1;

/// What one function's mapping has done.
#[derive(Debug, Clone, Default)]
pub struct Traffic {
    pub invocations: u64,
    /// Invocations that ended in an error, a crash or a malformed reply.
    pub failed_invocations: u64,
    /// Messages that were left for another delivery, for any reason.
    pub failed_messages: u64,
    /// The body of every message, once for each delivery.
    pub bodies: Vec<String>,
}

pub struct Pump {
    pub sqs: Sqs,
    pub queue: String,
    pub batch_size: u8,
    pub function: Arc<Instances>,
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Pump {
    pub async fn run(self) {
        loop {
            if self.deliver_batch().await.is_err() {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }

    async fn deliver_batch(&self) -> Result<()> {
        let messages = self.sqs.receive(&self.queue, self.batch_size).await?;
        if messages.is_empty() {
            return Ok(());
        }
        pause(&self.function.delay).await;
        let records: Vec<_> = messages
            .iter()
            .map(|message| self.record(message))
            .collect();
        let ids: Vec<_> = messages
            .iter()
            .map(|message| text(message, "/MessageId"))
            .collect();
        let reply = self
            .function
            .invoke(&json!({"Records": records}))
            .await
            .ok();
        let reported = reply.as_ref().and_then(|reply| failures(reply, &ids));
        let failed = reported.as_ref().unwrap_or(&ids);
        {
            let mut traffic = lock(&self.traffic);
            traffic.invocations += 1;
            traffic.failed_invocations += u64::from(reported.is_none());
            traffic.failed_messages += failed.len() as u64;
            traffic.bodies.extend(
                messages
                    .iter()
                    .map(|message| text(message, "/Body").to_owned()),
            );
        }
        for (message, id) in messages.iter().zip(&ids) {
            let mut request = json!({"QueueUrl": self.sqs.url(&self.queue), "ReceiptHandle": message["ReceiptHandle"]});
            if failed.contains(id) {
                request["VisibilityTimeout"] = RETRY_AFTER_SECONDS.into();
                self.sqs.call("ChangeMessageVisibility", request).await?;
            } else {
                self.sqs.call("DeleteMessage", request).await?;
            }
        }
        Ok(())
    }

    fn record(&self, message: &Value) -> Value {
        json!({
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "md5OfBody": message["MD5OfBody"],
            "attributes": message["Attributes"],
            "messageAttributes": {},
            "eventSource": "aws:sqs",
            "eventSourceARN": Sqs::arn(&self.queue),
            "awsRegion": "us-east-1",
        })
    }
}

/// The ids that a reply reports as failed. `None` for a reply that fails the whole batch.
fn failures<'a>(reply: &'a Value, ids: &[&str]) -> Option<Vec<&'a str>> {
    match &reply["batchItemFailures"] {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => {
            let id = |item: &'a Value| {
                item["itemIdentifier"]
                    .as_str()
                    .filter(|id| ids.contains(id))
            };
            items.iter().map(id).collect()
        }
        _ => None,
    }
}
