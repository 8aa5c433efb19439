//! What a round leaves in its channel's status, and when the channel looks again.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use stanch_api::{Function, Managed, NotificationChannel, READY, SentDigest};
use stanch_redact::Redacted;

/// How often an idle channel's Secrets are checked.
const CHECK_PERIOD: SignedDuration = SignedDuration::from_hours(1);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
const LAST_RETRY: SignedDuration = SignedDuration::from_mins(5);
const MAX_RECENT: usize = 64;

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
    pub again_at: Option<Timestamp>,
    /// Whether a round ran and found nothing wrong.
    pub is_checked: bool,
    pub failure: Option<Failure>,
}

impl Outcome {
    pub fn record(&self, channel: &mut NotificationChannel, now: Timestamp) {
        if channel.state().observed_generation != channel.metadata.generation {
            channel.state_mut().failures = None;
        }
        channel.mark_observed();
        let interval = channel.spec.digest.interval.0;
        let status = channel.state_mut();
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
        let looks = [self.again_at, rested.filter(|at| *at > now)];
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
                Some(_) => (
                    "Delivered",
                    "The settings are valid, and messages have arrived",
                ),
                None => ("Valid", "The settings are valid. Nothing has been sent yet"),
            };
            status.conditions.set(READY, true, reason, message, now);
        }
        status.wake_at.set(Function::Notify, again_at);
    }
}
