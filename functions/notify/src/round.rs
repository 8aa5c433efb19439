//! Carrying out one round of a channel's messages. A message is recorded after it is sent, so a
//! crash in between repeats it rather than loses it.

use futures::{StreamExt, TryStreamExt, stream};
use kube::{ResourceExt, api::ListParams};
use stanch_api::{Incident, Managed, NotificationChannel, Thread};
use stanch_decide::notify::{
    self, Message, Notice, Outcome, Purpose, Round,
    index::{self, Muting},
};
use stanch_runtime::Context;

use crate::{
    debts::{CONCURRENT_WRITES, relabel},
    failure::{Error, Failure},
    sender::Sender,
};

pub struct Courier<'a> {
    pub context: &'a Context,
    /// As it was before its debts were read.
    pub channel: &'a NotificationChannel,
    pub sender: &'a Sender,
    pub outcome: &'a mut Outcome,
}

impl Courier<'_> {
    pub async fn deliver(&mut self, round: &Round<'_>) -> Result<(), Error> {
        self.record(&round.dropped, None).await?;
        if round.messages.is_empty() {
            return Ok(());
        }
        let cluster = self.context.cluster.name().await?;
        let mut claimed = self.channel.clone();
        // One message that the receiver refuses must not block the others.
        let mut refused: Option<Failure> = None;
        for message in &round.messages {
            claimed = self.claim(&claimed).await?;
            match self.send(message, cluster.as_deref()).await {
                Err(Error::Channel(failure)) if failure.is_about_message => refused = Some(failure),
                sent => sent?,
            }
        }
        refused.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Makes this the only sender, for long enough to send one message.
    async fn claim(&mut self, known: &NotificationChannel) -> Result<NotificationChannel, Error> {
        let last = self.channel.state().round.as_ref();
        let last = last.map_or(0, |round| round.number);
        let (is_ours, now) = (self.outcome.round.is_some(), self.context.now());
        let claim = |channel: &mut _| notify::claim(channel, last, is_ours, now);
        let claimed = self.context.update_status(known, claim).await?;
        let claimed = claimed.ok_or(Error::Overtaken)?;
        self.outcome.round = Some(last + 1);
        Ok(claimed)
    }

    async fn send(&mut self, message: &Message<'_>, cluster: Option<&str>) -> Result<(), Error> {
        let mut posted = None;
        if message.purpose != Purpose::End || !self.covers_others(message).await? {
            let notice = Notice::about(&message.incidents, &self.channel.name_any(), cluster);
            let now = self.context.now();
            posted = self.sender.send(&notice, message, now).await?;
            self.outcome.delivered += 1;
            let incident = notice.incidents.first().map(|brief| &brief.name);
            tracing::info!(incident, incidents = notice.incidents.len(), title = %notice.title, "sent a message");
        }
        self.outcome.count(message);
        if !message.settles {
            return Ok(());
        }
        let thread = message.thread_after(self.channel, posted);
        self.record(&message.incidents, thread.as_ref()).await
    }

    /// Whether the message's alert or issue also covers an incident that the message is not about.
    async fn covers_others(&self, message: &Message<'_>) -> Result<bool, Error> {
        if !message.thread.shared {
            return Ok(false);
        }
        let (cluster, name) = (&self.context.cluster, self.channel.name_any());
        let covered: Vec<Incident> =
            if let Some(labels) = index::thread_selector(&name, &message.thread) {
                let enough = message.incidents.len() + 1;
                cluster.list_some(&labels, enough).await?
            } else {
                let open = ListParams::default().fields(Incident::OPEN);
                cluster.list_with(None, open).await?
            };
        Ok(covered.iter().any(|other| {
            let thread = notify::entry(other, &name).and_then(|entry| entry.thread.as_ref());
            thread.is_some_and(|thread| thread.key == message.thread.key)
                && message.incidents.iter().all(|it| it.uid() != other.uid())
        }))
    }

    /// The first goes last: the thread is named after it, so until it is recorded, a repeat of the
    /// message joins the same thread.
    async fn record(&self, incidents: &[&Incident], thread: Option<&Thread>) -> Result<(), Error> {
        let Some((first, rest)) = incidents.split_first() else {
            return Ok(());
        };
        let indices = stream::iter(0..rest.len()).map(Ok);
        let record = |index: usize| self.record_one(rest[index], thread);
        indices
            .try_for_each_concurrent(CONCURRENT_WRITES, record)
            .await?;
        self.record_one(first, thread).await
    }

    async fn record_one(&self, sent: &Incident, thread: Option<&Thread>) -> Result<(), Error> {
        let now = self.context.now();
        let written = self.context.update_status(sent, |incident| {
            notify::record_told(incident, sent, self.channel, thread.cloned(), now);
            true
        });
        if let Some(written) = written.await? {
            relabel(self.context, written, Muting::Keep).await?;
        }
        Ok(())
    }
}
