//! Sending to the functions' SQS FIFO queues.

use std::{sync::Once, time::Duration};

use anyhow::Context as _;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_sqs::{
    error::{ProvideErrorMetadata, SdkError},
    types::{BatchResultErrorEntry, QueueAttributeName, SendMessageBatchRequestEntry},
};
use stanch_api::{Function, Message};

use super::{Queues, Unsent, by_urgency};
use crate::cluster_error::root_cause;

/// A function's queue is at this prefix, followed by the function's name and `.fifo`. Its urgent
/// queue has `-urgent` after the name.
pub const QUEUE_URL_PREFIX: &str = "STANCH_QUEUE_URL_PREFIX";

const MAX_BATCH_ENTRIES: usize = 10;
const MAX_BATCH_BYTES: usize = 1 << 20;
const SEND_TIMEOUT: Duration = Duration::from_secs(15);

pub struct SqsQueues {
    client: aws_sdk_sqs::Client,
    url_prefix: String,
    warn_of_fallback: Once,
}

impl SqsQueues {
    pub async fn from_environment() -> anyhow::Result<Self> {
        let url_prefix = std::env::var(QUEUE_URL_PREFIX).ok().with_context(|| {
            format!("{QUEUE_URL_PREFIX} is not set: set it to the queues' URL, up to the function's name")
        })?;
        let timeouts = TimeoutConfig::builder()
            .operation_timeout(SEND_TIMEOUT)
            .build();
        let config = aws_config::from_env().timeout_config(timeouts).load().await;
        Ok(Self::new(aws_sdk_sqs::Client::new(&config), url_prefix))
    }

    pub fn new(client: aws_sdk_sqs::Client, url_prefix: String) -> Self {
        Self {
            client,
            url_prefix,
            warn_of_fallback: Once::new(),
        }
    }

    fn url(&self, function: Function, urgent: bool) -> String {
        let suffix = if urgent { "-urgent" } else { "" };
        format!("{}{function}{suffix}.fifo", self.url_prefix)
    }

    /// Checks that every ordinary queue exists and can be reached with our credentials.
    pub async fn check(&self) -> anyhow::Result<()> {
        let checks = Function::CONSUMERS.map(async |function| {
            let url = self.url(function, false);
            let call = self.client.get_queue_attributes().queue_url(&url);
            let reply = call
                .attribute_names(QueueAttributeName::FifoQueue)
                .send()
                .await;
            reply.map_err(|error| anyhow::anyhow!(explain(&url, &error)))
        });
        futures::future::try_join_all(checks).await.map(drop)
    }

    /// Sends one batch, and gives the entries that failed.
    async fn send_batch(
        &self,
        url: &str,
        batch: &[(Message, String)],
    ) -> Result<Vec<BatchResultErrorEntry>, Failure> {
        let entries = batch.iter().enumerate().map(|(index, (message, body))| {
            SendMessageBatchRequestEntry::builder()
                .id(index.to_string())
                .message_body(body)
                .message_group_id(message.group())
                // SQS drops a repeated id for five minutes, and the same words often need saying again.
                .message_deduplication_id(uuid::Uuid::new_v4().to_string())
                .build()
        });
        let entries = entries.collect::<Result<_, _>>().map_err(|error| Failure {
            cause: error.to_string(),
            is_missing: false,
        })?;
        let reply = self
            .client
            .send_message_batch()
            .queue_url(url)
            .set_entries(Some(entries))
            .send()
            .await;
        reply.map(|reply| reply.failed).map_err(|error| Failure {
            cause: explain(url, &error),
            is_missing: error.code().is_some_and(|code| {
                ["NonExistentQueue", "QueueDoesNotExist", "AccessDenied"]
                    .iter()
                    .any(|part| code.contains(part))
            }),
        })
    }
}

struct Failure {
    cause: String,
    /// The queue does not exist, or is not among those that the sender's role names.
    is_missing: bool,
}

fn explain<E>(url: &str, error: &SdkError<E>) -> String
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let cause = error
        .message()
        .map_or_else(|| root_cause(error), str::to_owned);
    format!(
        "cannot use the queue {url} ({cause}): check {QUEUE_URL_PREFIX}, the AWS region and the credentials"
    )
}

/// JSON that SQS accepts: it refuses the two non-characters that JSON leaves unescaped.
fn body_of(message: &Message) -> String {
    let json = serde_json::json!(message).to_string();
    json.replace('\u{fffe}', r"\ufffe")
        .replace('\u{ffff}', r"\uffff")
}

/// How many of the first messages fit in one batch; at least one.
fn batch_len(pending: &[(Message, String)]) -> usize {
    let mut bytes = 0;
    let fitting = pending
        .iter()
        .take(MAX_BATCH_ENTRIES)
        .take_while(|(_, body)| {
            bytes += body.len();
            bytes <= MAX_BATCH_BYTES
        });
    fitting.count().max(1)
}

#[async_trait::async_trait]
impl Queues for SqsQueues {
    async fn send(&self, to: Function, messages: Vec<Message>) -> Result<(), Unsent> {
        let mut unsent: Option<Unsent> = None;
        for (urgent, messages) in by_urgency(to, messages) {
            if let Err(mut more) = self.send_to(to, urgent, messages).await {
                more.messages
                    .extend(unsent.into_iter().flat_map(|earlier| earlier.messages));
                unsent = Some(more);
            }
        }
        unsent.map_or(Ok(()), Err)
    }
}

impl SqsQueues {
    async fn send_to(
        &self,
        to: Function,
        mut urgent: bool,
        messages: Vec<Message>,
    ) -> Result<(), Unsent> {
        let encoded: Vec<_> = messages
            .into_iter()
            .map(|message| {
                let body = body_of(&message);
                (message, body)
            })
            .collect();
        let mut pending = encoded.as_slice();
        let mut unsent = Unsent {
            messages: Vec::new(),
            cause: String::new(),
        };
        while !pending.is_empty() {
            let url = self.url(to, urgent);
            let (batch, rest) = pending.split_at(batch_len(pending));
            let failures = match self.send_batch(&url, batch).await {
                Ok(failures) => failures,
                // The chart is upgraded before the stack, which may not have the urgent queues yet.
                Err(failure) if urgent && failure.is_missing => {
                    self.warn_of_fallback.call_once(|| {
                        tracing::warn!(
                            error = failure.cause,
                            "urgent messages wait with the others until the stack is upgraded"
                        );
                    });
                    urgent = false;
                    continue;
                }
                Err(Failure { cause, .. }) => {
                    unsent
                        .messages
                        .extend(pending.iter().map(|(message, _)| message.clone()));
                    return Err(Unsent { cause, ..unsent });
                }
            };
            for (index, (message, _)) in batch.iter().enumerate() {
                if let Some(failure) = failures
                    .iter()
                    .find(|failure| failure.id == index.to_string())
                {
                    unsent.messages.push(message.clone());
                    unsent.cause = format!("the queue {url} answered {}", failure.code);
                }
            }
            pending = rest;
        }
        if unsent.messages.is_empty() {
            Ok(())
        } else {
            Err(unsent)
        }
    }
}
