//! Who is told what, and when.
//!
//! `triage` marks on an Incident which channels are owed a message. Each channel then collects what
//! it is owed by itself, so that it can see a flood coming and a broken one holds up no other. A
//! message is written when it is sent, from the incident as it then stands, which is how phases
//! that pass within moments make one message.

mod brief;
pub mod format;
mod news;
mod notice;
mod outcome;
mod schedule;
#[cfg(test)]
mod tests;

pub use brief::Brief;
pub use news::{Change, announce, entry, record_told};
pub use notice::Notice;
pub use outcome::{Failure, Outcome};
pub use schedule::{Round, next_look};
