//! Who is told what, and when.
//!
//! `triage` marks on an Incident which channels are owed a message. Each channel then collects what
//! it is owed by itself, so that it can see a flood coming and a broken one holds up no other. A
//! message is written when it is sent, from the incident as it then stands, which is how phases
//! that pass within moments make one message.

mod audience;
mod brief;
pub mod format;
pub mod index;
mod news;
mod notice;
mod outcome;
mod pages;
mod schedule;
#[cfg(test)]
mod tests;

pub use audience::{Audience, Profile};
pub use brief::Brief;
pub use news::{Change, announce, announce_deletion, entry, is_failing, record_told};
pub use notice::{Link, Notice};
pub use outcome::{Failure, Outcome, RATE_LIMITED, claim, is_claimed, is_rate_limited};
pub use schedule::{Message, Purpose, Round, next_look};
