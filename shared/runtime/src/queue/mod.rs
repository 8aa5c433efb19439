//! One FIFO queue for each function, and a second for the urgent messages of some: in SQS, or in
//! memory for the one-process host.

mod memory;
mod sqs;

pub use memory::MemoryQueues;
pub use sqs::{QUEUE_URL_PREFIX, SqsQueues};
use stanch_api::{Function, Message};

#[async_trait::async_trait]
pub trait Queues: Send + Sync {
    /// Sends what it can, and hands back the rest for the caller to send again.
    async fn send(&self, to: Function, messages: Vec<Message>) -> Result<(), Unsent>;
}

/// The urgent messages and then the others, each with whether they are the urgent ones.
fn by_urgency(to: Function, messages: Vec<Message>) -> [(bool, Vec<Message>); 2] {
    let is_urgent = |message: &Message| to.has_urgent_queue() && message.is_urgent();
    let (urgent, ordinary) = messages.into_iter().partition(is_urgent);
    [(true, urgent), (false, ordinary)]
}

#[derive(Debug, thiserror::Error)]
#[error("{} messages were not sent: {cause}", messages.len())]
pub struct Unsent {
    pub messages: Vec<Message>,
    pub cause: String,
}
