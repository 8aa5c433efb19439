//! The forwarder, `detect`, `config` and `webhook` against a real API server.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod alerts;
mod faults;
mod outages;
mod rig;
mod watches;
