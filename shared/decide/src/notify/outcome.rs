//! What a round leaves in its channel's status, and when the channel looks again.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{
    Function, Managed, NotificationChannel, READY, SendingRound, SentDigest, SentPage,
    WebhookFormat,
};
use stanch_redact::Redacted;

use super::{Message, Purpose};

/// How often an idle channel's Secrets are checked.
const CHECK_PERIOD: SignedDuration = SignedDuration::from_hours(1);
/// A silence can be lifted at any time, and nothing wakes a channel when it is.
const SILENCE_RECHECK: SignedDuration = SignedDuration::from_mins(2);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
const LAST_RETRY: SignedDuration = SignedDuration::from_mins(5);
const MAX_RECENT: usize = 64;
/// How long a sender that has stopped keeps others out. One message takes less.
const CLAIM: SignedDuration = SignedDuration::from_secs(45);

/// The reason of a failure after which even a Critical page has to wait.
pub const RATE_LIMITED: &str = "RateLimited";

/// Whether another sender is in the middle of a round.
pub fn is_claimed(channel: &NotificationChannel, now: Timestamp) -> bool {
    let round = channel.state().round.as_ref();
    round.is_some_and(|round| round.until.as_ref().is_some_and(|until| until.0 > now))
}

/// Begins the round after number `last`, or goes on with it if it `is_ours`. It refuses where
/// another sender has begun one since, because what was planned may then have been sent.
pub fn claim(channel: &mut NotificationChannel, last: u64, is_ours: bool, now: Timestamp) -> bool {
    let round = channel.state_mut().round.get_or_insert_default();
    let is_free = round.number == last + u64::from(is_ours);
    if is_free {
        *round = SendingRound {
            number: last + 1,
            until: Some(Time(now + CLAIM)),
        };
    }
    is_free
}

pub fn is_rate_limited(channel: &NotificationChannel, now: Timestamp) -> bool {
    let status = channel.state();
    status.conditions.reason(READY) == Some(RATE_LIMITED)
        && status.retry_at.as_ref().is_some_and(|at| at.0 > now)
}

/// A fault of the channel. It goes in the channel's status, and never holds a URL or a key.
#[derive(Debug)]
pub struct Failure {
    pub reason: &'static str,
    pub message: Redacted,
    /// How long the receiver asked to be left alone.
    pub wait: Option<SignedDuration>,
    /// The receiver works, and may take another message.
    pub is_about_message: bool,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self {
            reason,
            message: Redacted::new(message),
            wait: None,
            is_about_message: false,
        }
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub delivered: u64,
    /// The delivered messages that count towards a digest.
    pub announced: usize,
    pub digest: Option<SentDigest>,
    pub pages: Vec<SentPage>,
    /// The number of the round that this sender claimed.
    pub round: Option<u64>,
    /// The next `status.mutedBy`.
    pub muted_by: Option<String>,
    pub again_at: Option<Timestamp>,
    /// Whether a round ran and found nothing wrong.
    pub is_checked: bool,
    pub failure: Option<Failure>,
}

impl Outcome {
    /// Keeps what later rounds must know of a message that has gone.
    pub fn count(&mut self, message: &Message) {
        self.announced += usize::from(message.purpose == Purpose::Open);
        self.digest = message.digest.clone().or(self.digest.take());
        self.pages.extend(message.page.clone());
    }

    pub fn record(&self, channel: &mut NotificationChannel, now: Timestamp) {
        if channel.state().observed_generation != channel.metadata.generation {
            channel.state_mut().failures = None;
        }
        channel.mark_observed();
        let interval = channel.spec.digest.interval.0;
        let is_teams = channel.spec.webhook_format() == Some(WebhookFormat::Teams);
        let status = channel.state_mut();
        let round = status.round.get_or_insert_default();
        if Some(round.number) == self.round {
            round.until = None;
        }
        status.muted_by.clone_from(&self.muted_by);
        let pages = &mut status.recent_pages;
        pages.retain(|page| page.at.0 + interval > now);
        pages.extend(self.pages.iter().cloned());
        pages.drain(..pages.len().saturating_sub(MAX_RECENT));
        status.recent.retain(|sent| sent.0 + interval > now);
        status
            .recent
            .extend(std::iter::repeat_n(Time(now), self.announced));
        status
            .recent
            .drain(..status.recent.len().saturating_sub(MAX_RECENT));
        status.last_digest = self.digest.clone().or(status.last_digest.take());
        if self.delivered > 0 {
            *status.delivered.get_or_insert(0) += self.delivered;
            status.last_sent_at = Some(Time(now));
        }
        // Incidents do not wake a channel that rests after a digest, so it must look by itself.
        let rested = status.last_digest.as_ref().map(|sent| sent.at.0 + interval);
        let recheck = self.muted_by.as_ref().map(|_| now + SILENCE_RECHECK);
        let looks = [self.again_at, rested.filter(|at| *at > now), recheck];
        let mut again_at = looks
            .into_iter()
            .flatten()
            .fold(now + CHECK_PERIOD, Timestamp::min);
        if let Some(failure) = &self.failure {
            let failures = status.failures.unwrap_or(0);
            let back_off = LAST_RETRY.min(FIRST_RETRY * (1 << failures.min(16)));
            again_at = now + back_off.max(failure.wait.unwrap_or_default().min(CHECK_PERIOD));
            status.failures = Some(failures.saturating_add(1));
            status.retry_at = Some(Time(again_at));
            status
                .conditions
                .set(READY, false, failure.reason, &failure.message, now);
        } else if self.is_checked {
            (status.failures, status.retry_at) = (None, None);
            let (reason, message) = match status.last_sent_at {
                Some(_) if is_teams => (
                    "Accepted",
                    "Teams has accepted messages. It answers before its workflow runs, so only the workflow's run history shows that they were posted",
                ),
                Some(_) => (
                    "Delivered",
                    "The settings are valid, and the receiver has accepted messages",
                ),
                None => ("Valid", "The settings are valid. Nothing has been sent yet"),
            };
            status.conditions.set(READY, true, reason, message, now);
        }
        status.wake_at.set(Function::Notify, again_at);
    }
}
