//! SQS, emulated by fauxqs.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::process::{Process, tool_command};
use crate::{items, scratch, text, tls, workspace};

/// fauxqs's own launcher would listen on every address.
const START: &str = "const { buildApp } = await import('fauxqs');
await buildApp({ logger: false }).listen({ port: Number(process.argv[1]), host: '127.0.0.1' });";

pub const MAX_RECEIVES: u32 = 5;

/// A running fauxqs.
pub struct Queues {
    pub sqs: Sqs,
    process: Process,
}

/// A client for it.
#[derive(Clone)]
pub struct Sqs {
    /// The value for `AWS_ENDPOINT_URL_SQS`.
    pub endpoint: String,
    http: reqwest::Client,
}

impl Queues {
    pub async fn start() -> Result<Self> {
        let port = scratch::free_port()?.to_string();
        let mut node = tool_command("node")?;
        node.current_dir(workspace().join(".tools/lambda"));
        node.args(["--input-type=module", "--eval", START, &port]);
        let sqs = Sqs {
            endpoint: format!("http://127.0.0.1:{port}"),
            http: tls::client()?,
        };
        let mut process = Process::spawn(node)?;
        process.ready(|| sqs.call("ListQueues", json!({}))).await?;
        Ok(Self { sqs, process })
    }

    /// Ends fauxqs, so that every call fails from now on.
    pub fn kill(&mut self) {
        self.process.kill();
    }
}

impl Sqs {
    /// Any action of the SQS API.
    pub async fn call(&self, action: &str, body: Value) -> Result<Value> {
        let request = (self.http.post(&self.endpoint))
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("AmazonSQS.{action}"));
        let response = request
            .body(body.to_string())
            .send()
            .await
            .context("fauxqs did not answer")?;
        let (status, reply) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{action} failed: {reply}");
        Ok(serde_json::from_str(&reply)?)
    }

    /// What comes before a queue's name in its URL.
    pub fn url_prefix(&self) -> String {
        format!("{}/000000000000/", self.endpoint)
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}{name}.fifo", self.url_prefix())
    }

    pub(super) fn arn(name: &str) -> String {
        format!("arn:aws:sqs:us-east-1:000000000000:{name}.fifo")
    }

    /// Creates `NAME.fifo`, which sends a message to `NAME-dead.fifo` after five receives.
    pub async fn create(&self, name: &str) -> Result<()> {
        let dead = format!("{name}-dead");
        let queue = |name, attributes| json!({"QueueName": format!("{name}.fifo"), "Attributes": attributes});
        self.call("CreateQueue", queue(&*dead, json!({"FifoQueue": "true"})))
            .await?;
        let redrive =
            json!({"deadLetterTargetArn": Self::arn(&dead), "maxReceiveCount": MAX_RECEIVES});
        let attributes = json!({"FifoQueue": "true", "VisibilityTimeout": "900", "RedrivePolicy": redrive.to_string()});
        self.call("CreateQueue", queue(name, attributes))
            .await
            .map(drop)
    }

    pub async fn send(&self, name: &str, group: &str, body: &str) -> Result<()> {
        let message = json!({
            "QueueUrl": self.url(name),
            "MessageBody": body,
            "MessageGroupId": group,
            "MessageDeduplicationId": uuid::Uuid::new_v4().to_string(),
        });
        self.call("SendMessage", message).await.map(drop)
    }

    /// Waits a while for up to `count` messages, and returns them as SQS does.
    pub async fn receive(&self, name: &str, count: u8) -> Result<Vec<Value>> {
        let request = json!({
            "QueueUrl": self.url(name),
            "MaxNumberOfMessages": count,
            "WaitTimeSeconds": 1,
            "MessageSystemAttributeNames": ["All"],
        });
        Ok(items(&self.call("ReceiveMessage", request).await?, "/Messages").to_vec())
    }

    /// The messages that wait or are in flight.
    pub async fn depth(&self, name: &str) -> Result<u64> {
        let request = json!({"QueueUrl": self.url(name), "AttributeNames": ["All"]});
        let reply = self.call("GetQueueAttributes", request).await?;
        let count = |suffix| {
            text(
                &reply,
                &format!("/Attributes/ApproximateNumberOfMessages{suffix}"),
            )
            .parse::<u64>()
        };
        Ok(count("")? + count("NotVisible")?)
    }
}
