//! Queues that drop, duplicate, delay and reorder messages, and fail or hang for their sender.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use stanch_api::{Function, Message};
use stanch_runtime::queue::{MemoryQueues, Queues, Unsent};

use crate::{injector::Injector, lock, plan::MessageFault};

const HANG: Duration = Duration::from_secs(2);

pub struct FaultyQueues {
    queues: MemoryQueues,
    injector: Arc<Injector>,
    held: Mutex<Vec<(Function, Message)>>,
}

impl FaultyQueues {
    pub fn new(queues: MemoryQueues, injector: Arc<Injector>) -> Self {
        Self {
            queues,
            injector,
            held: Mutex::default(),
        }
    }

    /// Delivers the newer half of what was held back, newest first, so that some is held for long.
    pub async fn release(&self) -> Result<(), Unsent> {
        let released = {
            let mut held = lock(&self.held);
            let half = held.len() / 2;
            held.split_off(half)
        };
        for (to, message) in released.into_iter().rev() {
            self.queues.send(to, vec![message]).await?;
        }
        Ok(())
    }

    pub fn holds_nothing(&self) -> bool {
        lock(&self.held).is_empty()
    }
}

#[async_trait::async_trait]
impl Queues for FaultyQueues {
    async fn send(&self, to: Function, messages: Vec<Message>) -> Result<(), Unsent> {
        use MessageFault::{Delay, Duplicate, Fail, Hang, LoseReply};
        let (mut sent, mut unsent, mut hangs) = (Vec::new(), Vec::new(), false);
        for message in messages {
            let fault = self.injector.message_fault(to, &message.subject());
            hangs |= fault == Some(Hang);
            if matches!(fault, Some(Duplicate | Delay)) {
                lock(&self.held).push((to, message.clone()));
            }
            if matches!(fault, Some(Fail | LoseReply | Hang)) {
                unsent.push(message.clone());
            }
            if matches!(fault, None | Some(Duplicate | LoseReply)) {
                sent.push(message);
            }
        }
        if let Err(overflow) = self.queues.send(to, sent).await {
            unsent.extend(overflow.messages);
        }
        if hangs {
            tokio::time::sleep(HANG).await;
        }
        if unsent.is_empty() {
            return Ok(());
        }
        Err(Unsent {
            messages: unsent,
            cause: "an injected fault".into(),
        })
    }
}
