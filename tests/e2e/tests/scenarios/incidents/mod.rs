//! An incident's life after detection, and what people see of it.

mod admission;
mod changes;
mod crowds;
mod lifecycle;
mod notifications;
mod operators;
mod paging;
mod recovery;
mod secrets;
mod support;
