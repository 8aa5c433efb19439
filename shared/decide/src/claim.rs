//! Who may investigate an incident: one investigator, for as long as its heartbeat goes on.

use jiff::{SignedDuration, Timestamp};
use stanch_api::{IncidentPhase, IncidentStatus};

pub const HEARTBEAT: SignedDuration = SignedDuration::from_secs(15);
/// Four heartbeats, so that a slow API server or a skewed clock does not cause a takeover.
pub const STALE_AFTER: SignedDuration = SignedDuration::from_secs(60);
/// After this many investigators have failed or died on one dispatch, a person is told.
pub const MAX_ATTEMPTS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The incident is not dispatched.
    NothingToDo,
    /// Another investigator is alive. Look again when it would be stale.
    WaitUntil(Timestamp),
    Claim {
        attempt: u32,
    },
}

pub fn turn(status: &IncidentStatus, now: Timestamp) -> Turn {
    if status.phase != IncidentPhase::Investigating {
        return Turn::NothingToDo;
    }
    let Some(other) = &status.investigator else {
        return Turn::Claim { attempt: 1 };
    };
    match other.heartbeat_at.0 + STALE_AFTER {
        stale_at if now < stale_at => Turn::WaitUntil(stale_at),
        _ => Turn::Claim {
            attempt: other.attempt.saturating_add(1),
        },
    }
}

pub fn is_held_by(status: &IncidentStatus, id: &str) -> bool {
    let holder = status.investigator.as_ref();
    status.phase == IncidentPhase::Investigating && holder.is_some_and(|holder| holder.id == id)
}
