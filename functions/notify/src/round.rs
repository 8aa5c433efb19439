//! Carrying out one round of a channel's messages. A message is recorded after it is sent, so a
//! crash in between repeats it rather than loses it.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ListParams};
use stanch_api::{Incident, Managed, NotificationChannel, SentDigest, Thread};
use stanch_decide::notify::{self, Notice, Outcome, Round};
use stanch_runtime::Context;

use crate::{
    failure::{Error, Failure},
    sender::Sender,
};

const CONCURRENT_WRITES: usize = 8;

pub struct Courier<'a> {
    pub context: &'a Context,
    pub channel: &'a NotificationChannel,
    pub sender: &'a Sender,
    pub outcome: &'a mut Outcome,
}

impl Courier<'_> {
    pub async fn deliver(&mut self, round: &Round<'_>) -> Result<(), Error> {
        self.record(&round.dropped, None).await?;
        if !round.digest.is_empty() {
            self.announce(&round.digest).await?;
            self.outcome.digest = Some(SentDigest {
                at: Time(self.context.now()),
                severity: round.digest_severity(),
            });
        }
        // One message that the receiver refuses must not block the others.
        let mut refused: Option<Failure> = None;
        let singles = round.singles.iter().map(|incident| (true, *incident));
        for (is_new, incident) in singles.chain(round.follow_ups.iter().map(|i| (false, *i))) {
            let sent = if is_new {
                self.announce(&[incident]).await
            } else {
                self.follow_up(&[incident]).await
            };
            match sent {
                Err(Error::Channel(failure)) if failure.is_about_message => refused = Some(failure),
                sent => sent?,
            }
        }
        self.leave_shared_threads(&round.leaving).await?;
        refused.map_or(Ok(()), |failure| Err(failure.into()))
    }

    fn thread_of<'a>(&self, incident: &'a Incident) -> Option<&'a Thread> {
        notify::entry(incident, &self.channel.name_any())?
            .thread
            .as_ref()
    }

    async fn announce(&mut self, incidents: &[&Incident]) -> Result<(), Error> {
        let Some(thread) = Round::thread_for(incidents) else {
            return Ok(());
        };
        self.send(incidents, &thread, true).await?;
        self.outcome.announced += 1;
        let is_kept = self.channel.spec.r#type.has_threads();
        self.record(incidents, is_kept.then_some(&thread)).await
    }

    /// `incidents` have one thread.
    async fn follow_up(&mut self, incidents: &[&Incident]) -> Result<(), Error> {
        let known = incidents.first().and_then(|first| self.thread_of(first));
        let Some(thread) = known.cloned().or_else(|| Round::thread_for(incidents)) else {
            return Ok(());
        };
        self.send(incidents, &thread, false).await?;
        let is_open = incidents.iter().any(|i| !i.state().phase.is_closed());
        self.record(incidents, is_open.then_some(&thread)).await
    }

    /// A digest's alert or issue ends with the last of its incidents.
    async fn leave_shared_threads(&mut self, leaving: &[&Incident]) -> Result<(), Error> {
        if leaving.is_empty() {
            return Ok(());
        }
        let params = ListParams::default().fields(Incident::OPEN);
        let open: Vec<Incident> = self.context.cluster.list_with(None, params).await?;
        let mut by_thread = BTreeMap::<_, Vec<_>>::new();
        for &incident in leaving {
            by_thread
                .entry(self.thread_of(incident).map(|t| &t.key))
                .or_default()
                .push(incident);
        }
        for (key, incidents) in by_thread {
            if open
                .iter()
                .any(|other| self.thread_of(other).map(|t| &t.key) == key)
            {
                self.record(&incidents, None).await?;
            } else {
                self.follow_up(&incidents).await?;
            }
        }
        Ok(())
    }

    async fn send(
        &mut self,
        incidents: &[&Incident],
        thread: &Thread,
        is_first: bool,
    ) -> Result<(), Error> {
        let notice = Notice::about(incidents);
        self.sender
            .send(&notice, thread, is_first, self.context.now())
            .await?;
        self.outcome.delivered += 1;
        let incident = notice.incidents.first().map(|brief| &brief.name);
        tracing::info!(incident, incidents = incidents.len(), title = %notice.title, "sent a message");
        Ok(())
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
        written.await?;
        Ok(())
    }
}
