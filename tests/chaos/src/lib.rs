//! The fault campaign: Stanch's real handlers and forwarder, with faults injected at every seam.
//!
//! `docs/reliability.md` describes the method.

mod host;
mod injector;
mod invariants;
mod outside;
mod people;
mod plan;
mod queues;
mod round;
mod sabotage;
mod stage;
mod tally;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use invariants::Violation;
pub use plan::{Plan, Story, Upheaval};
pub use round::run;
pub use sabotage::Guard;
pub use tally::Tally;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
