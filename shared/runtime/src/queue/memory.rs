//! Queues in memory that keep SQS FIFO's promises: order within a group, one message of a group at
//! a time, and redelivery after a failure. Losing them only delays, since `wakeAt` stands.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use stanch_api::{Function, Message};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{Queues, Unsent};
use crate::Handler;

/// Messages that one function handles at once. It protects the API server.
const CONCURRENCY: usize = 8;
/// Messages that may wait for one function. Past it, the sender keeps and coalesces them.
const CAPACITY: usize = 1000;
const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(5),
];

/// Dropping it stops the handlers wherever they are, as a crash would.
pub struct MemoryQueues {
    queues: HashMap<Function, Arc<Queue>>,
    tasks: Mutex<JoinSet<()>>,
}

struct Queue {
    handler: Handler,
    turns: Semaphore,
    waiting: Mutex<Waiting>,
}

/// A group is listed for exactly as long as a task drains it.
#[derive(Default)]
struct Waiting {
    groups: HashMap<String, VecDeque<Message>>,
    total: usize,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MemoryQueues {
    pub fn new(handlers: impl IntoIterator<Item = Handler>) -> Self {
        let queue = |handler| {
            Arc::new(Queue {
                handler,
                turns: Semaphore::new(CONCURRENCY),
                waiting: Mutex::default(),
            })
        };
        Self {
            queues: handlers
                .into_iter()
                .map(|handler| (handler.function(), queue(handler)))
                .collect(),
            tasks: Mutex::default(),
        }
    }
}

#[async_trait::async_trait]
impl Queues for MemoryQueues {
    async fn send(&self, to: Function, mut messages: Vec<Message>) -> Result<(), Unsent> {
        let Some(queue) = self.queues.get(&to) else {
            return Err(Unsent {
                messages,
                cause: format!("{to} reads no queue"),
            });
        };
        let mut tasks = locked(&self.tasks);
        while tasks.try_join_next().is_some() {}
        let waiting = &mut *locked(&queue.waiting);
        let overflow = messages.split_off(messages.len().min(CAPACITY - waiting.total));
        for message in messages {
            let group = match waiting.groups.entry(message.group()) {
                Entry::Occupied(group) => group.into_mut(),
                Entry::Vacant(group) => {
                    tasks.spawn(Arc::clone(queue).drain(group.key().clone()));
                    group.insert(VecDeque::new())
                }
            };
            if group.back() != Some(&message) {
                group.push_back(message);
                waiting.total += 1;
            }
        }
        if overflow.is_empty() {
            return Ok(());
        }
        Err(Unsent {
            messages: overflow,
            cause: format!("the queue of {to} is full"),
        })
    }
}

impl Queue {
    async fn drain(self: Arc<Self>, group: String) {
        while let Some(message) = self.next_of(&group) {
            let mut delays = RETRY_DELAYS.into_iter();
            while !self.deliver(message.clone()).await {
                let Some(delay) = delays.next() else { break };
                tokio::time::sleep(delay).await;
            }
        }
    }

    /// Turns are fair and last one message, so a busy group cannot starve the others.
    async fn deliver(&self, message: Message) -> bool {
        let _turn = self.turns.acquire().await;
        self.handler.call(message).await
    }

    fn next_of(&self, group: &str) -> Option<Message> {
        let mut waiting = locked(&self.waiting);
        let message = waiting.groups.get_mut(group)?.pop_front();
        if message.is_some() {
            waiting.total -= 1;
        } else {
            waiting.groups.remove(group);
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use stanch_api::{Kind, Look};

    use super::*;
    use crate::{Clock, Cluster, Context};

    fn look(group: &str, name: &str) -> Message {
        Message::Look(Look {
            kind: Kind::Incident,
            namespace: None,
            name: name.into(),
            uid: group.into(),
        })
    }

    #[tokio::test]
    async fn a_failed_message_is_delivered_again_and_holds_up_only_its_group() {
        let cluster =
            Cluster::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let context = Context {
            function: Function::Triage,
            cluster,
            clock: Clock::default(),
        };
        let (report, mut handled) = tokio::sync::mpsc::unbounded_channel();
        let has_failed = AtomicBool::new(false);
        let queues = MemoryQueues::new([Handler::new(context, move |_, message: Message| {
            report.send(message.subject()).unwrap();
            let fails = message == look("a", "a1") && !has_failed.swap(true, Ordering::Relaxed);
            std::future::ready(if fails {
                Err(anyhow::anyhow!("once"))
            } else {
                Ok(())
            })
        })]);

        let messages = vec![look("a", "a1"), look("a", "a2"), look("b", "b1")];
        queues.send(Function::Triage, messages).await.unwrap();

        for name in ["a1", "b1", "a1", "a2"] {
            assert_eq!(handled.recv().await.unwrap(), format!("Incident {name}"));
        }
    }
}
