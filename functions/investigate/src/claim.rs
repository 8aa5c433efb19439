//! Taking, keeping and giving up the claim on an incident.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{Function, Incident, IncidentStatus, Investigator, Look, Managed};
use stanch_decide::claim::{HEARTBEAT, STALE_AFTER, Turn, is_held_by, turn};
use stanch_runtime::{ClusterError, Context};

pub(crate) struct Claim<'a> {
    context: &'a Context,
    pub id: String,
    pub attempt: u32,
    /// The incident as it was when it was claimed.
    pub incident: Incident,
}

impl<'a> Claim<'a> {
    /// `None` if there is nothing to do, or another investigator is doing it.
    pub async fn take(context: &'a Context, seen: &Incident) -> Result<Option<Self>, ClusterError> {
        let id = uuid::Uuid::new_v4().to_string();
        let mut claimed = None;
        let written = context.update_status(seen, |incident| {
            let (status, now) = (incident.state_mut(), context.now());
            claimed = None;
            match turn(status, now) {
                Turn::NothingToDo => {
                    status.investigator = None;
                    status.wake_at.clear(Function::Investigate);
                }
                Turn::WaitUntil(stale_at) => status.wake_at.set(Function::Investigate, stale_at),
                Turn::Claim { attempt } => {
                    claimed = Some(attempt);
                    beat(status, &id, attempt, now);
                }
            }
            true
        });
        let incident = written.await?;
        Ok(incident.zip(claimed).map(|(incident, attempt)| Self {
            context,
            id,
            attempt,
            incident,
        }))
    }

    /// The incident as it now stands, if the claim still holds.
    pub async fn confirm(&self) -> Result<Option<Incident>, ClusterError> {
        let look = Look::at(&self.incident);
        let current: Option<Incident> = self.context.cluster.look(&look).await?;
        Ok(current.filter(|incident| is_held_by(incident.state(), &self.id)))
    }

    /// Changes the status only while the claim holds, and says whether it did.
    async fn write(
        &self,
        change: impl Fn(&mut IncidentStatus) + Send + Sync,
    ) -> Result<bool, ClusterError> {
        match self.confirm().await? {
            Some(current) => self.write_over(&current, change).await,
            None => Ok(false),
        }
    }

    /// The same, starting from what [`Self::confirm`] gave.
    pub async fn write_over(
        &self,
        current: &Incident,
        change: impl Fn(&mut IncidentStatus) + Send + Sync,
    ) -> Result<bool, ClusterError> {
        let written = self.context.update_status(current, |incident| {
            let holds = is_held_by(incident.state(), &self.id);
            change(incident.state_mut());
            holds
        });
        Ok(written.await?.is_some())
    }

    /// Beats until the claim is lost. It counts as lost a little before another could take it, so
    /// that an investigator cut off from the API server stops before its successor starts.
    pub async fn keep_alive(&self) {
        let clock = &self.context.clock;
        let mut last_beat = clock.now();
        loop {
            clock.sleep_until(clock.now() + HEARTBEAT).await;
            let now = clock.now();
            let write = self.write(|status| beat(status, &self.id, self.attempt, now));
            match tokio::time::timeout(HEARTBEAT.unsigned_abs() / 2, write).await {
                Ok(Ok(true)) => last_beat = now,
                Ok(Ok(false)) => return,
                _ if clock.now() + HEARTBEAT * 2 >= last_beat + STALE_AFTER => return,
                _ => tracing::warn!("missed a heartbeat"),
            }
        }
    }

    /// Lets the claim go stale after `wait`, which counts as a failed attempt.
    pub async fn retry_after(&self, wait: SignedDuration) -> Result<(), ClusterError> {
        let backdated = self.context.now() + wait - STALE_AFTER;
        let change = |status: &mut _| beat(status, &self.id, self.attempt, backdated);
        self.write(change).await.map(drop)
    }

    /// Gives the incident back, to be claimed afresh after `wait`.
    pub async fn release(&self, wait: SignedDuration) -> Result<(), ClusterError> {
        let released = self.write(|status| {
            status.investigator = None;
            let at = self.context.now() + wait;
            status.wake_at.set(Function::Investigate, at);
        });
        released.await.map(drop)
    }
}

/// The timer always stands at the moment of going stale, so a takeover needs no other trigger.
fn beat(status: &mut IncidentStatus, id: &str, attempt: u32, at: Timestamp) {
    status.investigator = Some(Investigator {
        id: id.to_owned(),
        heartbeat_at: Time(at),
        attempt,
    });
    status.wake_at.set(Function::Investigate, at + STALE_AFTER);
}
