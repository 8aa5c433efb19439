//! Queues in memory that keep SQS FIFO's promises: order within a group, one message of a group at
//! a time, and redelivery after a failure. Losing them only delays, since `wakeAt` stands.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use stanch_api::{Function, Message};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{Queues, Unsent, by_urgency};
use crate::Handler;

/// Messages of one queue that are handled at once. It protects the API server.
const CONCURRENCY: usize = 8;
/// Messages that may wait in one queue. Past it, the sender keeps and coalesces them.
const CAPACITY: usize = 1000;
const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(5),
];

/// Dropping it stops the handlers wherever they are, as a crash would.
pub struct MemoryQueues {
    /// By function, and whether it is the urgent one.
    queues: HashMap<(Function, bool), Arc<Queue>>,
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
                .flat_map(|handler| {
                    [false, true]
                        .map(|urgent| ((handler.function(), urgent), queue(handler.clone())))
                })
                .collect(),
            tasks: Mutex::default(),
        }
    }

    /// Gives the messages that it has no room for.
    fn enqueue(&self, queue: &Arc<Queue>, mut messages: Vec<Message>) -> Vec<Message> {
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
        overflow
    }
}

#[async_trait::async_trait]
impl Queues for MemoryQueues {
    async fn send(&self, to: Function, messages: Vec<Message>) -> Result<(), Unsent> {
        if !self.queues.contains_key(&(to, false)) {
            return Err(Unsent {
                messages,
                cause: format!("{to} reads no queue"),
            });
        }
        let overflow: Vec<_> = (by_urgency(to, messages).into_iter())
            .flat_map(|(urgent, messages)| self.enqueue(&self.queues[&(to, urgent)], messages))
            .collect();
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
        Message::Look(Look::new(Kind::Incident, None, name.into(), group.into()))
    }

    fn context() -> Context {
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        Context {
            function: Function::Triage,
            cluster: Cluster::new(config).unwrap(),
            clock: Clock::default(),
        }
    }

    #[tokio::test]
    async fn an_urgent_message_overtakes_a_queue_that_is_full_and_stuck() {
        let (report, mut handled) = tokio::sync::mpsc::unbounded_channel();
        let queues = MemoryQueues::new([Handler::new(context(), move |_, message: Message| {
            let report = report.clone();
            async move {
                if !message.is_urgent() {
                    std::future::pending::<()>().await;
                }
                Ok(report.send(message.subject())?)
            }
        })]);
        let minor = (0..=CAPACITY).map(|group| look(&group.to_string(), "minor"));
        let full = queues.send(Function::Triage, minor.collect()).await;
        assert_eq!(full.unwrap_err().messages.len(), 1);

        let critical = Message::Look(Look {
            urgent: true,
            ..Look::new(Kind::Incident, None, "critical".into(), "0".into())
        });
        queues.send(Function::Triage, vec![critical]).await.unwrap();

        let first = tokio::time::timeout(Duration::from_secs(30), handled.recv());
        assert_eq!(first.await.unwrap().unwrap(), "Incident critical");
    }

    #[tokio::test]
    async fn a_failed_message_is_delivered_again_and_holds_up_only_its_group() {
        let context = context();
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
