//! Failures that a request waits out, saying why.

use jiff::SignedDuration;
use stanch_api::Reason;

use super::{Why, phases::Step};

/// However long a host asks us to wait, we ask again after this.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

/// Something outside the request stopped a step. It decides nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delay {
    pub why: Why,
    /// How long to wait, if the cause says.
    pub wait: Option<SignedDuration>,
}

impl Delay {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            why: Why::new(reason, message),
            wait: None,
        }
    }

    pub fn paused() -> Self {
        let message = "Stanch is paused, so nothing was written; `stanch resume` carries on";
        // Resuming wakes every open request, so the wait is only a safety net.
        Self {
            wait: Some(LONGEST_WAIT),
            ..Self::new(Reason::Paused, message)
        }
    }

    pub fn lasting(self, wait: std::time::Duration) -> Self {
        let wait = SignedDuration::try_from(wait).unwrap_or(LONGEST_WAIT);
        Self {
            wait: Some(wait.min(LONGEST_WAIT)),
            ..self
        }
    }

    pub fn is_pause(&self) -> bool {
        self.why.reason == Reason::Paused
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
