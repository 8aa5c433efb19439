//! Failures that a request waits out, saying why.

use jiff::SignedDuration;
use stanch_decide::remediation::{Why, phases::Step, reason};
use stanch_runtime::{ClusterError, SecretError};

/// However long a host asks us to wait, we ask again after this.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

/// Something outside the request stopped a step. It decides nothing.
#[derive(Clone, Debug)]
pub struct Setback {
    pub why: Why,
    wait: Option<SignedDuration>,
}

impl Setback {
    pub fn new(reason: &str, message: &dyn std::fmt::Display) -> Self {
        Self {
            why: Why::new(reason, message.to_string()),
            wait: None,
        }
    }

    pub fn is_pause(&self) -> bool {
        self.why.reason == reason::PAUSED
    }

    /// How long to wait, if the cause says.
    pub fn wait(&self) -> Option<SignedDuration> {
        self.wait
    }

    /// Says why the request waits, and sets its next look.
    pub fn record<'a, 'b>(&self, step: &'a mut Step<'b>) -> &'a mut Step<'b> {
        step.explain(&self.why);
        match self.wait {
            Some(wait) => step.keep_time(wait * 2).look_again_in(wait),
            None => step.poll(),
        }
    }
}

impl From<stanch_forge::Error> for Setback {
    fn from(error: stanch_forge::Error) -> Self {
        let wait = match error {
            stanch_forge::Error::RateLimited { wait, .. } => Some(
                wait.try_into()
                    .map_or(LONGEST_WAIT, |wait| LONGEST_WAIT.min(wait)),
            ),
            // Resuming wakes every open request, so this is only a safety net.
            stanch_forge::Error::Paused => Some(LONGEST_WAIT),
            _ => None,
        };
        Self {
            wait,
            ..Self::new(error.reason(), &error)
        }
    }
}

impl From<SecretError> for Setback {
    fn from(error: SecretError) -> Self {
        Self::new("CredentialUnavailable", &error)
    }
}

impl From<ClusterError> for Setback {
    fn from(error: ClusterError) -> Self {
        Self::new("ClusterLookupFailed", &error)
    }
}

impl From<stanch_gitops::Error> for Setback {
    fn from(error: stanch_gitops::Error) -> Self {
        Self::new("SourceUnavailable", &error)
    }
}
